"""Writes all that a build shows of itself: the backend, the errata, the page and `report.json`."""

from collections.abc import Sequence
from pathlib import Path

from isamine.backends import isa
from isamine.backends.compiler import patterns
from isamine.backends.kernels import records
from isamine.backends.timing import model
from isamine.knowledge import files
from isamine.knowledge.rewriting import without_paths
from isamine.progress import Progress, silent
from isamine.reports import backend, decisions, errata, figures, material, page, report
from isamine.reports.report import Report
from isamine.reports.stages import Stages


def check(out: Path) -> None:
    """Raises InputError if the folder holds a file that must not be replaced or cannot be obeyed."""
    files.refuse_newer(out / isa.PATH, isa.Isa)
    files.refuse_newer(out / report.PATH, Report)
    files.refuse_newer(out / model.PATH, model.TimingModel)
    files.refuse_newer(out / patterns.PATH, patterns.Patterns)
    records.listing(out)
    records.tunings(out)
    decisions.read(out)


def publish(
    out: Path, built: Report, mined: isa.Isa | None = None, manuals: Sequence[Path] = (), progress: Progress = silent
) -> Report:
    """Brings a locked folder's outputs into line with an amended report and with its reviews.

    Raises StageError, once all else is written, if a stage fails.
    """
    stages, earlier, built = Stages(out), built, reviewed(out, built)
    if mined:
        built = backend.write(stages, built, mined, None, progress)
    else:
        mined = backend.read_mined(out)
        built = backend.amend(stages, earlier, built, mined, progress)
    built = show(stages, built, mined, manuals)
    stages.check(built)
    return built


def reviewed(out: Path, built: Report) -> Report:
    return built.model_copy(update={"reviews": decisions.reviews(decisions.read(out), built)})


def show(stages: Stages, built: Report, mined: isa.Isa, manuals: Sequence[Path]) -> Report:
    """Writes all that lies outside the backend. The report comes last, so that it knows of every failure."""
    out, drawn = stages.out, figures.Figures()
    built = without_paths(built)
    with stages.run("errata", errata.PATH):
        errata.write(out, stages.noted(built))
    if stages.error("errata"):
        for path in (out / errata.FOLDER).glob(f"*-{'[0-9a-f]' * 8}.c"):
            path.unlink()
    with stages.run("figures", figures.PATH):
        drawn = figures.draw(out, built, manuals)
        figures.write(out, drawn)
    with stages.run("page", page.PATH):
        page.write(out, stages.noted(built), material.gather(out, built, mined, drawn))
    built = stages.noted(built)
    report.write(out, built)
    return built
