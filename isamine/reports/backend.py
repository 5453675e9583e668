"""Writes the backend less what reviews exclude, and keeps all that is derived from it in step."""

from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from isamine.backends import isa
from isamine.backends.compiler import patterns
from isamine.backends.kernels import records
from isamine.backends.timing import mdl, model
from isamine.backends.timing.model import TimingModel
from isamine.corpora.target import Target
from isamine.errors import IsamineError
from isamine.knowledge import files
from isamine.knowledge.machines import Hazard, Side
from isamine.paths import scrubbed
from isamine.progress import Progress
from isamine.reports.report import Report
from isamine.reports.stages import Stages

if TYPE_CHECKING:
    from isamine.synthesis.llm import Llm

MINED, TIMED = Path(".mined.json"), Path(".timed.json")
"""The whole instruction set and timing model, kept while a review excludes a part, so that it can be taken back."""


def read_mined(out: Path) -> isa.Isa:
    """The instruction set, with what reviews keep out of the backend."""
    return files.read(out / MINED, isa.Isa) if (out / MINED).exists() else isa.read(out)


def read_timed(out: Path) -> TimingModel | None:
    """The timing model likewise, if the build has one."""
    return files.read(out / TIMED, TimingModel) if (out / TIMED).exists() else model.find(out)


def notices(out: Path) -> list[str]:
    """What the summary must say of the backend's files: which stages yielded nothing or little, and why."""
    from isamine.synthesis import patterns as derivation
    from isamine.synthesis.kernels import stage as kernels
    from isamine.synthesis.timing import stage as timing

    return list(map(scrubbed, (*timing.notices(out), *derivation.notices(out), *kernels.notices(out))))


def renoticed(out: Path, report: Report, stale: Collection[str]) -> Report:
    """The report with the notices of the backend as it now stands, in the place of those from before a change."""
    others = [notice for notice in report.notices if notice not in stale]
    return report.model_copy(update={"notices": tuple(dict.fromkeys((*others, *notices(out))))})


def write(
    stages: Stages,
    report: Report,
    mined: isa.Isa,
    target: Target | None,
    progress: Progress,
    llm: "Llm | None" = None,
    default_kernels: bool = False,
) -> Report:
    """Writes all of it, from the whole instruction set and the folder's whole timing model.

    `llm` is asked for the patterns that are missing. With no target, it is that of the folder's recipe.
    """
    from isamine.backends import exports
    from isamine.synthesis import patterns as derivation
    from isamine.synthesis import recipe
    from isamine.synthesis.kernels import stage as kernels
    from isamine.verify import plugins, routes

    out = stages.out
    # The recipe of someone else's folder may be refused, and that must happen before anything is written.
    target, stale, before = target or recipe.target(out), notices(out), _patterns_text(out)
    _write_sets(stages, _excluded(report), isa.sided(mined, _sides(report)), read_timed(out))
    with stages.run("patterns", patterns.PATH, *exports.PATHS):
        if stages.error("facts") and hasattr(plugins.load(target, "probe", "route", routes.__name__), "facts"):
            raise IsamineError("Code would be scheduled without the hazards, since the stage 'facts' failed.")
        derivation.derive(out, target, progress)
    if stages.error("patterns"):
        kernels.withdraw(out, "The stage 'patterns' failed.")
        return renoticed(out, report, stale)
    if llm:
        with stages.run("model's patterns"):
            derivation.propose(out, target, llm, progress)
    for stage, paths in exports.GROUPS.items():
        with stages.run(stage, *paths):
            derivation.export(out, paths)
    if default_kernels or ((out / records.LIST).exists() and (_patterns_text(out) != before or kernels.is_owed(out))):
        with stages.run("kernels"):
            kernels.run(out, skip=not default_kernels, seed=report.seed, progress=progress)
    return renoticed(out, report, stale)


def amend(stages: Stages, earlier: Report, report: Report, mined: isa.Isa, progress: Progress) -> Report:
    """Does nothing unless the reviews exclude other instructions, or take other sides, than they did before."""
    excluded = _excluded(report)
    is_changed = (excluded, _sides(report)) != (_excluded(earlier), _sides(earlier))
    if is_changed or bool(excluded) != (stages.out / MINED).exists():
        return write(stages, report, mined, None, progress)
    return report


def _patterns_text(out: Path) -> bytes | None:
    return (out / patterns.PATH).read_bytes() if (out / patterns.PATH).exists() else None


def _excluded(report: Report) -> set[str]:
    """The names and the keys of the forms that reviews exclude."""
    keys = {key for key, review in report.reviews.items() if review.decision == "exclude"}
    return keys | {form.key for each in report.instructions if each.name in keys for form in each.forms}


def _sides(report: Report) -> dict[str, Side]:
    return {key: review.side for key, review in report.reviews.items() if review.side and not review.stale}


def _write_sets(stages: Stages, excluded: set[str], mined: isa.Isa, timed: TimingModel | None) -> None:
    """The instruction set and the timing model, less what is excluded."""
    out, wholes = stages.out, {MINED: mined, TIMED: timed}
    for path, whole in wholes.items():
        if excluded and whole:
            files.write(out / path, whole.model_dump_json())
    kept = _isa_without(mined, excluded)
    files.write(out / isa.PATH, kept.model_dump_json(indent=1))
    if timed:
        timing = _timing_without(timed, excluded)
        files.write(out / model.PATH, timing.model_dump_json())
        with stages.run("MDL export", mdl.PATH):
            files.write(out / mdl.PATH, mdl.text(timing, kept))
    else:
        (out / mdl.PATH).unlink(missing_ok=True)
    for path, whole in wholes.items():
        if not (excluded and whole):
            (out / path).unlink(missing_ok=True)


def _isa_without(mined: isa.Isa, excluded: set[str]) -> isa.Isa:
    return mined.model_copy(
        update={
            "instructions": tuple(each for each in mined.instructions if excluded.isdisjoint((each.name, each.key))),
            "contested": tuple(each for each in mined.contested if excluded.isdisjoint((each.name, each.key))),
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
