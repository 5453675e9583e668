"""Writes the backend less what reviews exclude, and keeps all that is derived from it in step."""

from pathlib import Path

from isamine.backends import isa
from isamine.backends.timing import mdl, model
from isamine.corpora.target import Target, load
from isamine.knowledge import files
from isamine.progress import Progress
from isamine.reports.report import Report
from isamine.synthesis import recipe

MINED = Path(".mined.json")
"""The whole instruction set, kept while a review excludes a part of it, so that the decision can be taken back."""


def read_mined(out: Path) -> isa.Isa:
    """The instruction set, with what reviews keep out of the backend."""
    return files.read(out / MINED, isa.Isa) if (out / MINED).exists() else isa.read(out)


def write(out: Path, report: Report, mined: isa.Isa, progress: Progress) -> None:
    """For a build, which has just written the folder's recipe."""
    _write(out, mined, _kept(report, mined), None, progress)


def amend(out: Path, report: Report, mined: isa.Isa, progress: Progress) -> None:
    """Does nothing unless the reviews now exclude other instructions than the backend lacks."""
    kept = _kept(report, mined)
    if kept != (isa.read(out) if (out / MINED).exists() else mined):
        # The recipe of someone else's folder may be refused, and that must happen before anything is written.
        _write(out, mined, kept, load(recipe.read(out).target), progress)


def _kept(report: Report, mined: isa.Isa) -> isa.Isa:
    excluded = {key for key, review in report.reviews.items() if review.decision == "exclude"}
    instructions = tuple(each for each in mined.instructions if excluded.isdisjoint((each.name, each.key)))
    encodings = {name: each for name, each in mined.encodings.items() if name not in excluded}
    return mined.model_copy(update={"instructions": instructions, "encodings": encodings})


def _write(out: Path, mined: isa.Isa, kept: isa.Isa, target: Target | None, progress: Progress) -> None:
    from isamine.synthesis.patterns import derive

    if withheld := kept != mined:
        files.write(out / MINED, mined.model_dump_json())
    files.write(out / isa.PATH, kept.model_dump_json(indent=1))
    if not withheld:
        (out / MINED).unlink(missing_ok=True)
    if (out / mdl.PATH).exists() and (timing := model.find(out)):
        files.write(out / mdl.PATH, mdl.text(timing, kept))
    derive(out, target, progress)
