"""The loop from a manual to a backend and its report, and the Python API to it."""

from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from isamine.backends import isa
from isamine.corpora import catalog
from isamine.corpora.target import Target, load
from isamine.errors import InputError
from isamine.ingest.layout import Hints
from isamine.ingest.manual import Summary, ingest
from isamine.knowledge import folder
from isamine.knowledge.embeddings import Vectors
from isamine.knowledge.entries import Entry, Findings
from isamine.knowledge.files import Place
from isamine.knowledge.results import Audit
from isamine.knowledge.store import Store
from isamine.progress import Progress, silent
from isamine.reports import publishing, report
from isamine.reports.report import Report
from isamine.synthesis import outcome, recipe
from isamine.synthesis.cluster import Cluster
from isamine.synthesis.exchange import Exchange
from isamine.synthesis.journal import Journal, code_version, digest
from isamine.synthesis.model import DEMO_MODEL, LanguageModel, chosen_model
from isamine.synthesis.rounds import Rounds
from isamine.synthesis.schedule import Effort, Schedule, hinted
from isamine.synthesis.timing import stage as timing
from isamine.verify import devices, routes, toolchain
from isamine.verify.audit import audit as audit_terms
from isamine.verify.devices import Device
from isamine.verify.trial import APPROXIMATES

DEMO_MANUAL = "avx2intrin.h"
STAGES = ("timing", "kernels")


def build(
    target: Place,
    out: Place,
    *,
    manuals: Sequence[Place] = (),
    only: Sequence[str] = (),
    skip: Sequence[str] = (),
    model: str | LanguageModel | None = None,
    effort: Effort | None = None,
    seed: int = 0,
    scheduler: str | None = None,
    answers: Sequence[Place] = (),
    bundle: Place | None = None,
    record: Place | None = None,
    progress: Progress = silent,
) -> Report:
    """Mines and verifies a target's instructions, and writes the backend and the report into `out`.

    `manuals` replaces the target's default manual, `only` keeps the names that match one of its globs, and `scheduler`
    is the address of a Dask cluster. For a device that is elsewhere, `bundle` is a file to write its probes to, and
    `answers` are what it returned. `record` is a file for a compact record of a device's answers.

    A build that was stopped goes on from where it was. If the language model cannot be loaded, the work of the other
    proposers is written before the error is raised.
    """
    if unknown := [stage for stage in skip if stage not in STAGES]:
        raise InputError(f"--skip takes {' and '.join(STAGES)}, not {unknown[0]}.")
    if scheduler and (answers or bundle or record):
        raise InputError("--scheduler does not go with --answers, --bundle or --record.")
    chosen, out = load(target if isinstance(target, str) else Path(target)), Path(out)
    with ExitStack() as stack:
        stack.enter_context(folder.lock(out))
        publishing.check(out)
        schedule = Schedule(out, model, effort or Effort(), progress)
        cluster = stack.enter_context(Cluster(scheduler, chosen)) if scheduler else None
        written = [Path(path) if path else None for path in (bundle, record)]
        device = cluster.device() if cluster else devices.connect(chosen)
        exchange = Exchange(chosen, device, [Path(path) for path in answers], *written)

        paths = [Path(manual) for manual in manuals] or default_manuals(chosen, progress)
        fresh = not (out / folder.STORE).exists()
        summary = ingest(paths, out, progress, chosen.checked(Hints, chosen.manual.hints, "manual", "hints"))

        context = _context(chosen, exchange.device, seed)
        journal = stack.enter_context(Journal(out, context, fresh)) if exchange.is_direct else None
        options = context, str(target), chosen.text, paths, list(only), sorted(skip), schedule.options
        if journal and journal.get(_fingerprint(out, options)):
            return report.read(out)

        findings, entries, vectors = _entries(out, only)
        request = routes.Request(entries, findings, chosen, exchange.device, progress)
        rounds = Rounds(vectors, progress, journal, cluster.run if cluster else None)
        rounds.open(exchange.admit(hinted(routes.reach(request), chosen)), exchange.device, seed)
        schedule.settle(rounds, findings.chapters, request if exchange.is_direct else None)
        rounds.corroborate(partial(routes.corroborate, request))
        cases = list(rounds.cases.values())

        notices = list(schedule.notices)
        notices += [f"Not read: {line}" for line in summary.problems]
        instructions, forms = [case.instruction for case in cases], [outcome.result(case) for case in cases]
        facts, results = routes.facts(request, instructions), outcome.by_name(forms)
        mined = isa.mined(chosen.name, instructions, forms, facts)
        notices += timing.run(request, instructions, mined, exchange, schedule.llm, out, seed, skip="timing" in skip)
        notices[:0] = exchange.finish(cases, seed, progress)
        timing_lines = 0 if "timing" in skip else timing.human_lines(request, out)
        built = Report(
            target=chosen.name,
            manuals=tuple(path.name or path.resolve().name for path in paths),
            device=exchange.device.name,
            toolchain=toolchain.version(),
            model=schedule.model_asked,
            seed=seed,
            human_lines=chosen.human_lines + schedule.human_lines(chosen.name) + timing_lines,
            driver_lines=devices.driver_lines(chosen),
            names=summary.names,
            notices=(*outcome.notices(results, exchange.device.absence), *notices),
            trusted=facts.trusted,
            command=_command(target, manuals, answers, schedule.model_name, seed),
            instructions=tuple(results),
        )
        recipe.write(
            out, recipe.Recipe.of(target, manuals, only, schedule.model_name, seed, schedule.effort, answers, skip)
        )
        built = publishing.publish(out, built, mined, paths, progress, kernels="kernels" not in skip)
        from isamine.synthesis.patterns import propose

        if not only and propose(out, chosen, schedule.llm, progress):  # A gap that `only` leaves is meant.
            built = publishing.publish(out, built, manuals=paths, progress=progress)
        if schedule.failure:
            raise schedule.failure
        if journal and not schedule.late and not any(case.faulted for case in cases):
            journal.put(_fingerprint(out, options), {"finished": True})
        if journal and not only:
            journal.prune()
        return built


def ingest_manuals(manuals: Sequence[Place], out: Place, *, progress: Progress = silent) -> Summary:
    """Finds the instructions of any manuals, and leaves them in `out`, ready to be searched."""
    return ingest([Path(manual) for manual in manuals], Path(out), progress)


def audit(directory: Place, *, mutants: int = 2000, seed: int = 0, progress: Progress = silent) -> Audit:
    """Counts the wrong mutants of a build's accepted semantics that the verifier would let through.

    The figure is added to the report. Approximations are left out, since their limits admit any term that is near.
    """
    out = Path(directory)
    built = report.read(out)
    with folder.lock(out):
        accepted = {
            each.key: (each.term, each.signature)
            for each in isa.read(out).instructions
            if each.verdict == "accepted" and not any(limit.startswith(APPROXIMATES) for limit in each.limits)
        }
        if not accepted:
            raise InputError(f"The backend in {out} has no accepted semantics to audit.")
        found = audit_terms(accepted, mutants, seed, progress)
        publishing.publish(out, built.model_copy(update={"audit": found}))
        return found


def demo(out: Place, *, model: str | None = None, progress: Progress = silent) -> Report:
    """Builds the host's backend from one header that comes with the toolchain, with a small language model."""
    manual = toolchain.headers() / DEMO_MANUAL
    name, local = chosen_model(model, DEMO_MODEL), Effort(endpoint="")
    return build("x86", out, manuals=[manual], skip=STAGES, model=name, effort=local, progress=progress)


def default_manuals(target: Target, progress: Progress) -> list[Path]:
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


def _command(
    target: Place, manuals: Sequence[Place], answers: Sequence[Place], model: str, seed: int
) -> tuple[str, ...]:
    given = [
        word
        for option, paths in (("--manual", manuals), ("--answers", answers))
        for path in paths
        for word in (option, str(path))
    ]
    return "isamine", "build", str(target), *given, "--model", model, "--seed", str(seed)


def _context(target: Target, device: Device, seed: int) -> str:
    """A digest of what every step of a build depends on."""
    settings = target.toolchain, target.probe, target.device, target.elements, seed
    return digest(code_version(), toolchain.version(), device.name, device.evidence, device.absence, settings)


def _fingerprint(out: Path, options: object) -> str:
    """Changes with the options and with any file of the folder, be it the store, an output or a user's addition."""
    present = sorted(path for path in out.rglob("*") if path.is_file() and path.name != folder.LOCK)
    return digest(options, [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in present])
