"""Writes all that a build shows of itself: the backend, `report.json`, the errata and the page."""

from collections.abc import Sequence
from pathlib import Path

from isamine.backends import isa
from isamine.knowledge import files
from isamine.reports import page, report
from isamine.reports.report import Report


def check(out: Path) -> None:
    """Raises InputError if the folder holds a file that must not be replaced or cannot be obeyed."""
    files.refuse_newer(out / isa.PATH, isa.Isa)
    files.refuse_newer(out / report.PATH, Report)


def publish(out: Path, built: Report, mined: isa.Isa | None = None, manuals: Sequence[Path] = ()) -> Report:
    """Writes a locked folder's outputs, and returns the report with the folder's reviews in it."""
    if mined:
        files.write(out / isa.PATH, mined.model_dump_json(indent=1))
    report.write(out, built)
    page.write(out, built)
    return built
