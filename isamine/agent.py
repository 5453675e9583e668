"""The loop from a manual to a backend and its report, and the Python API to it."""

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from functools import partial
from os import PathLike
from pathlib import Path

from isamine.backends import isa
from isamine.corpora import catalog
from isamine.corpora.target import Target, load
from isamine.errors import InputError
from isamine.ingest.layout import Hints
from isamine.ingest.manual import ingest
from isamine.knowledge import files, folder
from isamine.knowledge.embeddings import Vectors
from isamine.knowledge.entries import Entry, Findings
from isamine.knowledge.store import Store
from isamine.progress import Progress, silent
from isamine.reports import page, report
from isamine.reports.report import Report
from isamine.synthesis import llm, outcome
from isamine.synthesis.model import DEMO_MODEL, LanguageModel, LocalModel, chosen_model
from isamine.synthesis.rounds import Rounds
from isamine.verify import devices, routes, toolchain

DEMO_MANUAL = "avx2intrin.h"
NO_MODEL = "none"


def build(
    target: str | PathLike[str],
    out: str | PathLike[str],
    *,
    manuals: Sequence[str | PathLike[str]] = (),
    only: Sequence[str] = (),
    model: str | LanguageModel | None = None,
    seed: int = 0,
    progress: Progress = silent,
) -> Report:
    """Mines and verifies a target's instructions, and writes the backend and the report into `out`.

    `manuals` replaces the target's default manual, and `only` keeps the names that match one of its globs. If the
    language model cannot be loaded, the work of the other proposers is written before the error is raised.
    """
    chosen, out = load(target if isinstance(target, str) else Path(target)), Path(out)
    hints = chosen.checked(Hints, chosen.manual.hints, "manual", "hints")
    device = devices.connect(chosen)
    with folder.lock(out):
        files.refuse_newer(out / isa.PATH, isa.Isa)
        files.refuse_newer(out / report.PATH, Report)
        paths = [Path(manual) for manual in manuals] or _default_manuals(chosen, progress)
        summary = ingest(paths, out, progress, hints)
        findings, entries, vectors = _entries(out, only)
        request = routes.Request(entries, findings, chosen, device, progress)
        instructions = routes.reach(request)
        proposer = _language_model(model, progress)
        rounds = Rounds(vectors, progress)
        rounds.open(instructions, device, seed)
        rounds.settle(proposer)
        rounds.corroborate(partial(routes.corroborate, request))
        forms = [outcome.result(case) for case in rounds.cases.values()]
        results = outcome.by_name(forms)
        failure = proposer and proposer.failure
        built = Report(
            target=chosen.name,
            manuals=tuple(path.name or path.resolve().name for path in paths),
            device=device.name,
            toolchain=toolchain.version(),
            model=proposer.model.name if proposer and proposer.asked else None,
            seed=seed,
            human_lines=chosen.human_lines + (llm.HUMAN_LINES if proposer and proposer.asked else 0),
            names=summary.names,
            notices=(
                *outcome.notices(results),
                *(f"Not read: {line}" for line in summary.problems),
                *([str(failure)] if failure else []),
            ),
            instructions=tuple(results),
        )
        isa.write(out, chosen.name, instructions, forms)
        report.write(out, built)
        page.write(out, built)
    if failure:
        raise failure
    return built


def demo(out: str | PathLike[str], *, model: str | None = None, progress: Progress = silent) -> Report:
    """Builds the host's backend from one header that comes with the toolchain, with a small language model."""
    manual = toolchain.headers() / DEMO_MANUAL
    return build("x86", out, manuals=[manual], model=chosen_model(model, DEMO_MODEL), progress=progress)


def _default_manuals(target: Target, progress: Progress) -> list[Path]:
    manual = target.manual
    paths = [toolchain.headers() / name for name in manual.headers]
    paths += [path for name in manual.catalog for path in catalog.locate(name, progress)]
    paths += [target.path.parent / Path(path).expanduser() for path in manual.paths]
    if not paths:
        raise InputError(f"{target.path} names no manual. Give one with --manual.")
    return paths


def _entries(out: Path, only: Iterable[str]) -> tuple[Findings, dict[str, Entry], dict[str, Vectors]]:
    """The entry and the embedding for each wanted name. Of several entries, the one that says most counts."""
    with Store.open(out) as store:
        entries, vectors, names = store.entries(), store.vectors(), store.names()
        findings = Findings(entries=tuple(entries), chapters=tuple(store.chapters()), timings=tuple(store.timings()))
    for glob in only:
        if not any(fnmatchcase(name, glob) for name in names):
            raise InputError(f"No instruction of the manual matches {glob}.")
    numbers = {
        name: max(among, key=lambda number: (bool(entries[number].declarations), bool(entries[number].pseudocode)))
        for name, among in names.items()
        if not only or any(fnmatchcase(name, glob) for glob in only)
    }
    return (
        findings,
        {name: entries[n] for name, n in numbers.items()},
        {name: vectors[n] for name, n in numbers.items()},
    )


def _language_model(model: str | LanguageModel | None, progress: Progress) -> llm.Llm | None:
    if model is not None and not isinstance(model, str):
        return llm.Llm(model)
    name = chosen_model(model)
    return None if name == NO_MODEL else llm.Llm(LocalModel(name, progress))
