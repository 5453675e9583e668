"""The loop from a manual to a backend and its report, and the Python API to it."""

import fnmatch
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import get_args

from isamine import cache
from isamine.backends import isa
from isamine.backends.kernels import records
from isamine.backends.timing import model as timing_model
from isamine.corpora import catalog
from isamine.corpora.target import BUILT_IN, Target, load
from isamine.errors import InputError
from isamine.ingest.layout import Hints
from isamine.ingest.manual import ingest
from isamine.knowledge import files, folder
from isamine.knowledge.embeddings import Vectors
from isamine.knowledge.entries import Entry, Findings
from isamine.knowledge.files import Place
from isamine.knowledge.machines import Facts, Side
from isamine.knowledge.results import Audit, Result
from isamine.knowledge.rewriting import without_paths
from isamine.knowledge.store import Store
from isamine.progress import Progress, silent
from isamine.reports import backend, publishing, report, updating
from isamine.reports.report import Report
from isamine.reports.stages import Stages
from isamine.reports.staging import Staging
from isamine.reports.updating import Kept
from isamine.synthesis import outcome, recipe, user
from isamine.synthesis.case import Case
from isamine.synthesis.cluster import Cluster
from isamine.synthesis.exchange import Exchange
from isamine.synthesis.journal import Journal, code_version, digest
from isamine.synthesis.model import DEMO_MODEL, LanguageModel, chosen_model
from isamine.synthesis.recipe import Recipe
from isamine.synthesis.rounds import Rounds
from isamine.synthesis.schedule import Effort, Schedule, hinted
from isamine.synthesis.timing import stage as timing
from isamine.verify import devices, routes, toolchain
from isamine.verify.audit import audit as audit_terms
from isamine.verify.devices import Device
from isamine.verify.instructions import Instruction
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
    disputed: Side | None = None,
    progress: Progress = silent,
) -> Report:
    """Mines and verifies a target's instructions, and writes the backend and the report into `out`.

    `manuals` replaces the target's default manual. `only` builds the names that match one of its globs, and keeps the
    folder's other records. `scheduler` is the address of a Dask cluster. For a device that is elsewhere, `bundle` is a
    file to write its probes to, and `answers` are what it returned. `record` is a file for a compact record of a
    device's answers. `disputed` says whose side compiled code takes where the manual and a simulator disagree.

    A build that was stopped goes on from where it was. If a stage fails, or the language model cannot be loaded, all
    else is written before the error is raised. For a stage that is a StageError, which carries the report.
    """
    if unknown := [stage for stage in skip if stage not in STAGES]:
        raise InputError(f"--skip takes {' and '.join(STAGES)}, not {unknown[0]}.")
    if scheduler and (answers or bundle or record):
        raise InputError("--scheduler does not go with --answers, --bundle or --record.")
    if disputed and disputed not in get_args(Side):
        raise InputError(f"--disputed takes {' or '.join(get_args(Side))}, not {disputed}.")
    order = Order(
        target=load(target if isinstance(target, str) else Path(target)),
        manuals=tuple(map(Path, manuals)),
        only=tuple(only),
        skip=tuple(sorted(skip)),
        model=model,
        effort=effort or Effort(),
        seed=seed,
        scheduler=scheduler,
        answers=tuple(map(Path, answers)),
        bundle=Path(bundle) if bundle else None,
        record=Path(record) if record else None,
        disputed=disputed,
    )
    return run(order, Path(out), progress)


@dataclass(frozen=True, kw_only=True)
class Order:
    """What one build is asked to do. Most of it is explained at `build`."""

    target: Target
    manuals: tuple[Path, ...] = ()
    only: tuple[str, ...]
    skip: tuple[str, ...]
    model: str | LanguageModel | None
    effort: Effort
    seed: int
    scheduler: str | None = None
    answers: tuple[Path, ...]
    bundle: Path | None = None
    record: Path | None = None
    disputed: Side | None = None
    terms: Mapping[str, str] = field(default_factory=dict)
    """A person's new terms, by key. The build then works from the folder's store, and only adds to its records."""


def run(order: Order, out: Path, progress: Progress = silent) -> Report:
    with folder.lock(out), Staging(out) as staging, ExitStack() as stack:
        publishing.check(out)
        files.refuse_newer(out / recipe.PATH, Recipe)
        cache.check("probes", "journals")
        schedule = Schedule(out, order.model, order.effort, progress)
        schedule.terms = schedule.terms | dict(order.terms)
        cluster = stack.enter_context(Cluster(order.scheduler, order.target)) if order.scheduler else None
        device = cluster.device() if cluster else devices.connect(order.target)
        exchange = Exchange(order.target, device, order.answers, order.bundle, order.record)
        fresh = not (out / folder.STORE).exists()
        job = _Build(order, staging, schedule, exchange, progress)

        context = _context(order.target, exchange.device, order.seed)
        journal = stack.enter_context(Journal(out, context, fresh)) if exchange.is_direct else None
        options = context, job.recipe, job.manuals, order.terms, order.disputed, schedule.options
        if journal and staging.store == out and journal.get(_fingerprint(out, options)):
            return report.read(out)

        built, is_final = job.run(journal, cluster)
        staging.commit()
        job.stages.check(built)
        if schedule.failure:
            raise schedule.failure
        if journal and is_final:
            journal.put(_fingerprint(out, options), {"finished": True})
        if journal and not order.only:
            journal.prune()
        return built


def verified(order: Order, out: Path, progress: Progress = silent) -> list[Result]:
    """The records that a person's terms get on the store of a locked folder. Nothing is written there."""
    schedule = Schedule(out, order.model, order.effort, progress)
    schedule.terms = dict(order.terms)
    exchange = Exchange(order.target, devices.connect(order.target), order.answers, None, None)
    job = _Build(order, Staging(out), schedule, exchange, progress)
    findings, entries, vectors = _entries(out)
    asked = {name: entries[name] for name in _matching(entries, order.only)}
    request = routes.Request(asked, findings, order.target, exchange.device, progress)
    return outcome.by_name([outcome.result(case) for case in job.semantics(request, Rounds(vectors, progress))])


class _Build:
    """The stages of one build. Making it reads the manuals, and `run` does the rest."""

    def __init__(
        self, order: Order, staging: Staging, schedule: Schedule, exchange: Exchange, progress: Progress
    ) -> None:
        self.order, self.staging, self.schedule, self.exchange = order, staging, schedule, exchange
        self.progress, self.stages, target = progress, Stages(staging.path), order.target
        self.earlier = updating.earlier(staging.out)
        if self.earlier:
            updating.check(self.earlier, target.name, exchange.device, answered=bool(order.answers))
        self.manuals: list[Path] = []
        self.manual_names = self.earlier.report.manuals if self.earlier else ()
        self.notices: list[str] = []
        if not order.terms:
            self.manuals = list(order.manuals) or default_manuals(target, progress)
            self.manual_names = tuple(path.name or path.resolve().name for path in self.manuals)
            hints = target.checked(Hints, target.manual.hints, "manual", "hints")
            summary = ingest(self.manuals, staging.out, progress, hints, into=staging.path)
            self.notices += [f"Not read: {line}" for line in summary.problems]
        self.recipe = Recipe.of(
            target,
            order.manuals,
            order.only,
            schedule.model_name,
            order.seed,
            schedule.effort,
            order.answers,
            order.skip,
        )

    def run(self, journal: Journal | None, cluster: Cluster | None) -> tuple[Report, bool]:
        """The report, and whether the same build would get no further another time."""
        order, earlier, exchange = self.order, self.earlier, self.exchange
        findings, entries, vectors = _entries(self.staging.store)
        wanted, kept = _matching(entries, order.only), Kept()
        if earlier and order.only and not order.terms:
            kept = updating.kept(earlier, wanted, entries, self.manual_names, exchange.device)
        wanted.update(kept.outdated)
        asked = {name: entry for name, entry in entries.items() if name in wanted}
        request = routes.Request(asked, findings, order.target, exchange.device, self.progress)
        rounds = Rounds(vectors, self.progress, journal, cluster.run if cluster else None)
        cases = self.semantics(request, rounds)

        forms = [outcome.result(case) for case in cases]
        if earlier and order.terms:
            forms, kept = updating.improved(earlier, forms, order.terms)
        results = updating.results(kept, forms, list(entries))
        request = replace(
            request, entries={result.name: entries[result.name] for result in results if result.name in entries}
        )
        instructions, facts = [case.instruction for case in cases], Facts()
        with self.stages.run("facts"):
            facts = routes.facts(request, instructions)
        side = order.disputed or (earlier.mined.side if earlier and earlier.mined and kept.results else None)
        changed = [rounds.cases[form.key].instruction for form in forms]
        mined = isa.mined(order.target.name, changed, forms, facts, side)
        mined = without_paths(updating.instruction_set(kept, mined, results))

        self.staging.fill()
        self._timing(request, instructions, mined, kept)
        timing_lines = timing.human_lines(request, self.staging.path) if timing_model.find(self.staging.path) else 0
        with self.stages.run("bundle" if order.bundle else "record"):
            self.notices[:0] = exchange.finish(cases, order.seed, self.progress)
        built = self._report(results, len(entries), facts, mined, timing_lines)
        built = self._publish(built, mined, kept)
        return built, not self.schedule.late and not any(case.faulted for case in cases)

    def semantics(self, request: routes.Request, rounds: Rounds) -> list[Case]:
        exchange = self.exchange
        rounds.open(exchange.admit(hinted(routes.reach(request), request.target)), exchange.device, self.order.seed)
        self.schedule.settle(rounds, request.findings.chapters, request if exchange.is_direct else None)
        with self.stages.run("corroboration"):
            rounds.corroborate(partial(routes.corroborate, request))
        self.notices[:0] = [*rounds.notices, *self.schedule.notices]
        return list(rounds.cases.values())

    def _timing(self, request: routes.Request, instructions: Sequence[Instruction], mined: isa.Isa, kept: Kept) -> None:
        """Leaves the whole timing model in its file. An update or `--skip` keeps an earlier one that still holds."""
        out, path, skip = self.staging.path, timing_model.PATH, "timing" in self.order.skip
        timed, untimed = None, list[str]()
        if self.earlier and (skip or kept.results):
            timed = updating.timing(self.earlier, mined, self.manual_names, self.exchange.device)
            untimed = updating.added(self.earlier, mined)
        for stale in (path, backend.TIMED):
            (out / stale).unlink(missing_ok=True)
        has_news = untimed or self.order.bundle or self.order.answers
        if not skip and (timed is None or (has_news and timing.can_extend(timed))):
            with self.stages.run("timing", path):
                timing.run(request, instructions, mined, self.exchange, self.schedule.llm, out, self.order.seed)
        new = timing_model.find(out)
        if timed and (new is None or timed.verdict == "accepted" != new.verdict):
            files.write(out / path, timed.model_dump_json())
            self.notices += [f"{updating.UNTIMED} {len(untimed):,} instructions."] * bool(untimed)

    def _report(self, results: Sequence[Result], names: int, facts: Facts, mined: isa.Isa, timing_lines: int) -> Report:
        target, device, earlier = self.order.target, self.exchange.device, self.earlier
        audited = earlier and earlier.mined and _accepted(earlier.mined) == _accepted(mined)
        return Report(
            target=target.name,
            manuals=self.manual_names,
            device=device.name,
            toolchain=toolchain.version(),
            model=self.schedule.model_asked,
            seed=self.order.seed,
            human_lines=target.human_lines + self.schedule.human_lines(target.name) + timing_lines,
            driver_lines=devices.driver_lines(target),
            names=names,
            notices=(*outcome.notices(results, device.absence), *_barren(results), *self.notices),
            trusted=facts.trusted,
            audit=earlier.report.audit if earlier and audited else None,
            command=_command(self.order, self.schedule.model_name),
            instructions=tuple(results),
        )

    def _publish(self, built: Report, mined: isa.Isa, kept: Kept) -> Report:
        order, out, made, earlier = self.order, self.staging.path, self.recipe, self.earlier
        default_kernels = "kernels" not in order.skip
        if earlier and kept.results:
            added_lines = user.human_lines(self.schedule.terms) - user.human_lines(user.read(out))
            built = updating.report(earlier, built, kept, added_lines)
            if earlier.recipe:
                made = earlier.recipe.updated(made, manuals=not order.terms)
                default_kernels &= "kernels" in earlier.recipe.skip or not (out / records.LIST).exists()
        if order.terms:
            user.write(out, self.schedule.terms)
        recipe.write(out, made)
        llm = None if order.only else self.schedule.llm  # A gap that `only` leaves is meant.
        built = publishing.reviewed(out, built)
        built = backend.write(self.stages, built, mined, order.target, self.progress, llm, default_kernels)
        return publishing.show(self.stages, built, mined, self.manuals)


def audit(directory: Place, *, mutants: int = 2000, seed: int = 0, progress: Progress = silent) -> Audit:
    """Counts the wrong mutants of a build's accepted semantics that the verifier would let through.

    The figure is added to the report. Approximations are left out, since their limits admit any term that is near.
    """
    out = Path(directory)
    report.read(out)  # It says what is missing, before the lock makes the folder.
    with folder.lock(out):
        publishing.check(out)
        built = report.read(out)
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


def _entries(out: Path) -> tuple[Findings, dict[str, Entry], dict[str, Vectors]]:
    """The entry and the embedding for each name. Of several entries, the one that says most counts."""
    with Store.open(out) as store:
        entries, vectors, names = store.entries(), store.vectors(), store.names()
        findings = Findings(entries=tuple(entries), chapters=tuple(store.chapters()), timings=tuple(store.timings()))
    numbers = {
        name: max(among, key=lambda number: (bool(entries[number].declarations), bool(entries[number].pseudocode)))
        for name, among in names.items()
    }
    return (
        findings,
        {name: entries[n] for name, n in numbers.items()},
        {name: vectors[n] for name, n in numbers.items()},
    )


def _matching(names: Collection[str], globs: Sequence[str]) -> set[str]:
    wanted: set[str] = set()
    for glob in globs or ["*"]:
        if not (found := fnmatch.filter(names, glob)):
            raise InputError(f"No instruction of the manual matches {glob}.")
        wanted.update(found)
    return wanted


def _accepted(mined: isa.Isa) -> dict[str, str]:
    return {definition.key: definition.term for definition in mined.instructions if definition.verdict == "accepted"}


def _barren(results: Sequence[Result]) -> list[str]:
    """A sentence for the summary if no instruction has semantics."""
    forms = [form for result in results for form in report.variants(result)]
    if any(form.term for form in forms):
        return []
    reason, count = Counter(form.reason for form in forms).most_common(1)[0]
    return [f"No instruction has semantics. For {count:,} of {len(forms):,} the cause is: {reason}"]


def _command(order: Order, model: str) -> tuple[str, ...]:
    target = order.target.name if order.target.path.parent == BUILT_IN else str(order.target.path)
    options = [("--manual", str(path)) for path in order.manuals]
    options += [("--answers", str(path)) for path in order.answers]
    options += [("--disputed", order.disputed)] if order.disputed else []
    return "isamine", "build", target, *chain(*options), "--model", model, "--seed", str(order.seed)


def _context(target: Target, device: Device, seed: int) -> str:
    """A digest of what every step of a build depends on."""
    settings = (
        target.toolchain,
        target.probe,
        target.device,
        target.elements,
        seed,
        toolchain.included(target.toolchain.flags),
    )
    return digest(code_version(), toolchain.version(), device.name, device.evidence, device.absence, settings)


def _fingerprint(out: Path, options: object) -> str:
    """Changes with the options and with any file of the folder, be it the store, an output or a user's addition."""
    present = sorted(path for path in out.rglob("*") if path.is_file() and path.name != folder.LOCK)
    return digest(options, [(path, path.stat().st_size, path.stat().st_mtime_ns) for path in present])
