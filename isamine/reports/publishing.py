"""Writes all that a build shows of itself: the backend, `report.json`, the errata and the page."""

from collections.abc import Sequence
from pathlib import Path

from isamine.backends import isa
from isamine.backends.kernels import records
from isamine.knowledge import files
from isamine.progress import Progress, silent
from isamine.reports import backend, decisions, errata, figures, material, page, report
from isamine.reports.report import Report


def check(out: Path) -> None:
    """Raises InputError if the folder holds a file that must not be replaced or cannot be obeyed."""
    files.refuse_newer(out / isa.PATH, isa.Isa)
    files.refuse_newer(out / report.PATH, Report)
    files.refuse_newer(out / records.LIST, records.Listing)
    files.refuse_newer(out / records.TUNED, records.Tunings)
    decisions.read(out)


def publish(
    out: Path,
    built: Report,
    mined: isa.Isa | None = None,
    manuals: Sequence[Path] = (),
    progress: Progress = silent,
    kernels: bool = False,
) -> Report:
    """Writes a locked folder's outputs, and returns the report with the folder's reviews in it.

    A build gives the instruction set and the manuals, and may ask for the default kernels. One who only amends the
    report gives none of that.
    """
    earlier, built = built, built.model_copy(update={"reviews": decisions.reviews(decisions.read(out), built)})
    if mined:
        backend.write(out, built, mined, kernels, progress)
    else:
        mined = backend.read_mined(out)
        backend.amend(out, earlier, built, mined, progress)
    report.write(out, built)
    errata.write(out, built)
    drawn = figures.draw(out, built, manuals)
    figures.write(out, drawn)
    page.write(out, built, material.gather(out, built, mined, drawn))
    return built
