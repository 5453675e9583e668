"""Writes all that a build shows of itself: the backend, `report.json`, the errata and the page."""

from collections.abc import Sequence
from pathlib import Path

from isamine.backends import isa
from isamine.knowledge import files
from isamine.reports import decisions, errata, figures, material, page, report
from isamine.reports.material import MINED
from isamine.reports.report import Report


def check(out: Path) -> None:
    """Raises InputError if the folder holds a file that must not be replaced or cannot be obeyed."""
    files.refuse_newer(out / isa.PATH, isa.Isa)
    files.refuse_newer(out / report.PATH, Report)
    decisions.read(out)


def publish(out: Path, built: Report, mined: isa.Isa | None = None, manuals: Sequence[Path] = ()) -> Report:
    """Writes a locked folder's outputs, and returns the report with the folder's reviews in it.

    A build gives the instruction set and the manuals. One who only amends the report gives neither.
    """
    built = built.model_copy(update={"reviews": decisions.reviews(decisions.read(out), built)})
    mined = mined or material.read_mined(out)
    _write_backend(out, built, mined)
    report.write(out, built)
    errata.write(out, built)
    drawn = figures.draw(out, built, manuals)
    figures.write(out, drawn)
    page.write(out, built, material.gather(out, built, mined, drawn))
    return built


def _write_backend(out: Path, built: Report, mined: isa.Isa) -> None:
    excluded = {key for key, review in built.reviews.items() if review.decision == "exclude"}
    kept = tuple(each for each in mined.instructions if excluded.isdisjoint((each.name, each.key)))
    withheld = len(kept) < len(mined.instructions)
    if withheld:
        files.write(out / MINED, mined.model_dump_json())
    files.write(out / isa.PATH, mined.model_copy(update={"instructions": kept}).model_dump_json(indent=1))
    if not withheld:
        (out / MINED).unlink(missing_ok=True)
