"""Writes the backend less what reviews exclude, and keeps all that is derived from it in step."""

from pathlib import Path

from isamine.backends import isa
from isamine.backends.kernels import records
from isamine.backends.timing import mdl, model
from isamine.backends.timing.model import TimingModel
from isamine.corpora.target import Target, load
from isamine.knowledge import files
from isamine.knowledge.machines import Hazard
from isamine.progress import Progress
from isamine.reports.report import Report

MINED, TIMED = Path(".mined.json"), Path(".timed.json")
"""The whole instruction set and timing model, kept while a review excludes a part, so that it can be taken back."""


def read_mined(out: Path) -> isa.Isa:
    """The instruction set, with what reviews keep out of the backend."""
    return files.read(out / MINED, isa.Isa) if (out / MINED).exists() else isa.read(out)


def read_timed(out: Path) -> TimingModel | None:
    """The timing model likewise, if the build has one."""
    return files.read(out / TIMED, TimingModel) if (out / TIMED).exists() else model.find(out)


def write(out: Path, report: Report, mined: isa.Isa, kernels: bool, progress: Progress) -> None:
    """For a build, which has just written the folder's recipe and its whole timing model."""
    _write(out, _excluded(report), mined, model.find(out), None, progress)
    _remake_kernels(out, kernels, report.seed, progress)


def amend(out: Path, earlier: Report, report: Report, mined: isa.Isa, progress: Progress) -> None:
    """Does nothing unless the reviews exclude other instructions than they did in the earlier report."""
    excluded = _excluded(report)
    if excluded != _excluded(earlier) or bool(excluded) != (out / MINED).exists():
        from isamine.synthesis import recipe

        # The recipe of someone else's folder may be refused, and that must happen before anything is written.
        target = load(recipe.read(out).target)
        _write(out, excluded, mined, read_timed(out), target, progress)
        _remake_kernels(out, False, report.seed, progress)


def _remake_kernels(out: Path, defaults: bool, seed: int, progress: Progress) -> None:
    """Those that the folder lists, and perhaps the default ones, from the patterns as they now are."""
    if defaults or (out / records.LIST).exists():
        from isamine.synthesis.kernels import stage

        stage.run(out, skip=not defaults, seed=seed, progress=progress)


def _excluded(report: Report) -> set[str]:
    """The names and the keys of the forms that reviews exclude."""
    keys = {key for key, review in report.reviews.items() if review.decision == "exclude"}
    return keys | {form.key for each in report.instructions if each.name in keys for form in each.forms}


def _write(
    out: Path, excluded: set[str], mined: isa.Isa, timed: TimingModel | None, target: Target | None, progress: Progress
) -> None:
    from isamine.synthesis.patterns import derive

    wholes = {MINED: mined, TIMED: timed}
    for path, whole in wholes.items():
        if excluded and whole:
            files.write(out / path, whole.model_dump_json())
    kept = _isa_without(mined, excluded)
    files.write(out / isa.PATH, kept.model_dump_json(indent=1))
    if timed:
        timing = _timing_without(timed, excluded)
        files.write(out / model.PATH, timing.model_dump_json())
        files.write(out / mdl.PATH, mdl.text(timing, kept))
    for path, whole in wholes.items():
        if not (excluded and whole):
            (out / path).unlink(missing_ok=True)
    derive(out, target, progress)


def _isa_without(mined: isa.Isa, excluded: set[str]) -> isa.Isa:
    return mined.model_copy(
        update={
            "instructions": tuple(each for each in mined.instructions if excluded.isdisjoint((each.name, each.key))),
            "encodings": {name: each for name, each in mined.encodings.items() if name not in excluded},
            "latencies": tuple(each for each in mined.latencies if each.name not in excluded),
            "hazards": tuple(filter(None, (_hazard_without(each, excluded) for each in mined.hazards))),
        }
    )


def _hazard_without(hazard: Hazard, excluded: set[str]) -> Hazard | None:
    """None if one of its sides has only excluded instructions, so that it can no longer arise."""
    after, before, involves = (
        tuple(name for name in names if name not in excluded)
        for names in (hazard.after, hazard.before, hazard.involves)
    )
    if (hazard.after and not after) or (hazard.before and not before):
        return None
    return hazard.model_copy(update={"after": after, "before": before, "involves": involves})


def _timing_without(timed: TimingModel, excluded: set[str]) -> TimingModel:
    """The figures of a machine instruction stay, unless it has the name of one that is excluded."""

    def is_kept(form: str) -> bool:
        return form.partition(" ")[0] not in excluded

    names = {key: forms for key, forms in timed.names.items() if key not in excluded}
    return timed.model_copy(
        update={
            "names": {key: forms for key, forms in names.items() if all(map(is_kept, forms))},
            "forms": {form: each for form, each in timed.forms.items() if is_kept(form)},
            "omitted": {form: why for form, why in timed.omitted.items() if is_kept(form)},
            "comparisons": tuple(each for each in timed.comparisons if is_kept(each.name) and is_kept(each.form)),
        }
    )
