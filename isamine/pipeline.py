"""The stages of a build, in order. Each takes records and gives records, and only this module writes the folder.

A stage's result is remembered by its inputs, so a change redoes only what it touches. An exception inside
`stages.contained` costs only that stage: the report names it, and `publish` raises it when all else is written.
"""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from pydantic_core import to_json

from isamine import cache
from isamine.backends import export
from isamine.backends.assembler.annotation import annotated
from isamine.backends.backend import NewBackend
from isamine.backends.isel import derivation, patterns, proposals
from isamine.backends.kernels import library, records
from isamine.backends.timing import model, printing
from isamine.backends.timing import stage as timing
from isamine.builds import decisions, exclusions, recipe, report, summary, updating
from isamine.builds.recipe import BuildOrder, Recipe, default_manuals
from isamine.builds.report import Report
from isamine.builds.stored import MINED, TIMED, Build, cited_entries, notices, quotes
from isamine.builds.updating import Kept
from isamine.builds.workspace import Workspace
from isamine.errors import InputError, IsamineError
from isamine.ingest.layout import Hints
from isamine.ingest.manual import Summary, ingest
from isamine.ingest.pseudocode.notation import Notation
from isamine.knowledge import folder, isa
from isamine.knowledge.entries import Entry
from isamine.knowledge.machines import Facts
from isamine.knowledge.results import Result
from isamine.knowledge.rewriting import without_paths
from isamine.platform import Platform, platform_of
from isamine.reports import errata, figures, page
from isamine.synthesis import definitions, notation, user, verdicts
from isamine.synthesis.bundle_exchange import Exchange
from isamine.synthesis.case import MiningCase
from isamine.synthesis.cluster import Cluster
from isamine.synthesis.journal import Journal, build_context, folder_state
from isamine.synthesis.llm_proposer import Llm
from isamine.synthesis.machine.mining import MinedMachine, mine
from isamine.synthesis.rounds import Rounds
from isamine.synthesis.strategy import Strategy, hinted
from isamine.verify.routes import Request


def run(order: BuildOrder, work: Workspace) -> Report:
    """One build, from the manual to the report."""
    with Cluster(order.scheduler, order.target) if order.scheduler else nullcontext() as cluster:
        job = connect(order, work, cluster)
        manuals = read_manuals(job)
        memo = BuildMemo(job, manuals)
        if unchanged := memo.finished_report():
            return unchanged

        mining = mine_semantics(job, manuals, memo.journal)
        mined, facts = describe_machine(job, mining)
        timed, timing_notices = model_timing(job, manuals, mining, mined)
        bundle_notices = write_bundle(job, mining)
        said = [*bundle_notices, *mining.notices, *manuals.notices, *timing_notices]
        build = summarize(job, manuals, mining, facts, mined, timed, said)

        build = apply_reviews(work, build)
        backend = derive_patterns(work, build, job.platform, job.model_for_patterns)
        export_backend(work, backend)
        build = make_kernels(work, build, backend, defaults=job.wants_default_kernels(mining.kept))
        published = publish(work, build, manuals.paths)

        if job.strategy.failure:
            raise job.strategy.failure
        memo.finish(mining)
        return published


def republish(work: Workspace, build: Build, changes: Mapping[str, decisions.Decided | None] | None = None) -> Report:
    """The stages that a review or an audit runs. The backend is made again only if what is excluded has changed."""
    if changes:
        work.files[decisions.PATH] = decisions.updated_text(work.stored.out, changes)
        work.stored.decisions = {key: new for key, new in (work.stored.decisions | dict(changes)).items() if new}
    reviewed = apply_reviews(work, build)
    excludes_any = bool(exclusions.excluded(reviewed.report))
    if exclusions.differ(build.report, reviewed.report) or excludes_any != work.stored.has(MINED):
        backend = derive_patterns(work, reviewed, platform_of(recipe.target(work.stored.out)))
        export_backend(work, backend)
        reviewed = make_kernels(work, reviewed, backend)
    return publish(work, reviewed)


@dataclass(frozen=True)
class BuildJob:
    """What the stages of one build work with."""

    order: BuildOrder
    work: Workspace
    platform: Platform
    strategy: Strategy
    exchange: Exchange
    """It has the device, or stands in for one that is elsewhere."""
    cluster: Cluster | None

    def request(self, entries: Mapping[str, Entry]) -> Request:
        return Request(entries, self.work.manual.findings, self.platform, self.exchange.device, self.work.progress)

    @property
    def model_for_patterns(self) -> Llm | None:
        """The language model, if it has been of use. A pattern that `--only` leaves missing is meant to be."""
        llm = self.strategy.llm
        return llm if llm and llm.is_proven and not self.order.only else None

    def wants_default_kernels(self, kept: Kept) -> bool:
        """An update does not make them again."""
        earlier = self.work.stored.recipe if kept.results and self.work.stored.kernels else None
        return "kernels" not in self.order.skip and (earlier is None or "kernels" in earlier.skip)


def connect(order: BuildOrder, work: Workspace, cluster: Cluster | None = None) -> BuildJob:
    """Finds the platform, the proposers and the device, and refuses to replace what it could not make again."""
    cache.check("probes", "journals")
    platform = platform_of(order.target)
    strategy = Strategy(work.stored.terms | dict(order.terms), order.model, order.effort, work.progress)
    device = cluster.device() if cluster else platform.device
    exchange = Exchange(platform, device, order.answers, order.bundle, order.record)
    updating.check(work.stored, order.target.name, exchange.device, answered=bool(order.answers))
    return BuildJob(order, work, platform, strategy, exchange, cluster)


@dataclass(frozen=True)
class ReadManuals:
    paths: Sequence[Path]
    names: tuple[str, ...]
    notices: Sequence[str] = ()
    is_first: bool = False
    """Whether the folder had no store before."""


def read_manuals(job: BuildJob) -> ReadManuals:
    """Ingests the manuals, unless the store was made from them. `propose` works from the store as it is."""
    order, target, work = job.order, job.order.target, job.work
    if order.terms:
        return ReadManuals((), work.stored.report_and_isa()[0].manuals)
    paths, is_first = (
        list(order.manuals) or default_manuals(target, work.progress),
        not work.stored.has(Path(folder.STORE)),
    )
    hints = target.checked(Hints, target.manual.hints, "manual", "hints")
    problems = ingest(paths, work.stored.out, work.progress, hints, into=work.files.path).problems
    names = tuple(path.name or path.resolve().name for path in paths)
    return ReadManuals(paths, names, [f"Not read: {line}" for line in problems], is_first)


@dataclass(frozen=True)
class Mining:
    cases: Sequence[MiningCase]
    forms: Sequence[Result]
    """The new records, one for each form."""
    kept: Kept
    """The earlier records that `--only` or `propose` leaves as they are."""
    results: Sequence[Result]
    """Both together, one for each name."""
    entries: Mapping[str, Entry]
    notices: Sequence[str]
    machine: MinedMachine | None = None
    """For an accelerator, which has no cases."""


def mine_semantics(job: BuildJob, manuals: ReadManuals, journal: Journal | None = None) -> Mining:
    """Gives each instruction a verdict. The journal remembers every step."""
    order, stored, manual = job.order, job.work.stored, job.work.manual
    if machine := mine_machine(job):
        results = [without_paths(result) for result in machine.results]
        return Mining((), results, Kept(), results, manual.entries, (), machine)
    wanted, kept = manual.matching(order.only), Kept()
    if order.only and not order.terms:
        kept = updating.kept(stored, wanted, manual.entries, manuals.names, job.exchange.device)
    rounds = verify_proposals(job, wanted.union(kept.outdated), journal)
    cases = list(rounds.cases.values())
    forms = [without_paths(verdicts.result(case)) for case in cases]
    if order.terms:
        forms, kept = updating.improved(stored, forms, order.terms)
    results = updating.results(kept, forms, list(manual.entries))
    entries = manual.among({result.name for result in results})
    return Mining(cases, forms, kept, results, entries, [*rounds.notices, *job.strategy.notices])


def mine_machine(job: BuildJob, is_thorough: bool = True) -> MinedMachine | None:
    """An accelerator's instructions set and read each other's state, so they are verified together, by programs."""
    order, work = job.order, job.work
    if not (route := job.platform.programs()):
        return None
    if (order.only and not order.terms) or not job.exchange.is_direct or job.cluster:
        raise InputError("An accelerator is built whole, on one machine: without --only, a bundle or a cluster.")
    manual, device = work.manual, job.exchange.device
    return mine(
        manual.entries, manual.findings, route, device, order.seed, work.progress, job.strategy.terms, is_thorough
    )


def verify_proposals(job: BuildJob, names: set[str], journal: Journal | None = None) -> Rounds:
    """Compiles probes, and puts each proposer's terms to the device, or else to a compiler."""
    manual, exchange = job.work.manual, job.exchange
    request = job.request(manual.among(names))
    rounds = Rounds(manual.vectors, job.work.progress, journal, job.cluster.run if job.cluster else None)
    rounds.open(exchange.admit(hinted(job.platform.reach(request), request.target)), exchange.device, job.order.seed)
    job.strategy.converge(rounds, manual.findings.chapters, request if exchange.is_direct else None)
    with job.work.stages.contained("corroboration"):
        rounds.corroborate(partial(job.platform.corroborate, request))
    return rounds


def describe_machine(job: BuildJob, mining: Mining) -> tuple[isa.Isa, Facts]:
    """The instruction set, and what the manual says of the whole machine."""
    if mining.machine:
        new = definitions.of_machine(job.order.target.name, mining.machine.description, job.order.disputed)
        return without_paths(new), Facts(trusted=mining.machine.trusted)
    instructions, facts = {case.name: case.instruction for case in mining.cases}, Facts()
    with job.work.stages.contained("facts"):
        facts = job.platform.facts(job.request(mining.entries), list(instructions.values())) or facts
    earlier = job.work.stored.mined if mining.kept.results else None
    believed = job.order.disputed or (earlier.side if earlier else None)
    changed = [instructions[form.key] for form in mining.forms]
    new = definitions.instruction_set(job.order.target.name, changed, mining.forms, facts, believed)
    return updating.instruction_set(mining.kept, without_paths(new), mining.results), facts


def model_timing(
    job: BuildJob, manuals: ReadManuals, mining: Mining, mined: isa.Isa
) -> tuple[model.TimingModel | None, list[str]]:
    """An update or `--skip` keeps an earlier model that still holds. The user's cache has the host's."""
    order, stored, skipped = job.order, job.work.stored, "timing" in job.order.skip
    may_keep = skipped or mining.kept.results
    earlier = updating.timing(stored, mined, manuals.names, job.exchange.device) if may_keep else None
    untimed = updating.added(stored, mined) if earlier else []
    has_news, new = untimed or order.bundle or order.answers, None
    if not skipped and (earlier is None or (has_news and timing.can_extend(earlier))):
        with job.work.stages.contained("timing"):
            request, instructions = job.request(mining.entries), [case.instruction for case in mining.cases]
            new = timing.run(request, instructions, mined, job.exchange, job.strategy.llm, order.seed)
    if earlier and (new is None or (earlier.verdict == "accepted" and new.verdict != "accepted")):
        return earlier, [f"{updating.UNTIMED} {len(untimed):,} instructions."] if untimed else []
    return new, []


def write_bundle(job: BuildJob, mining: Mining) -> list[str]:
    """For a device that is elsewhere: the probes that it has still to run, or the record of its answers."""
    with job.work.stages.contained("bundle" if job.order.bundle else "record"):
        return job.exchange.finish(mining.cases, job.order.seed, job.work.progress)
    return []


def summarize(
    job: BuildJob,
    manuals: ReadManuals,
    mining: Mining,
    facts: Facts,
    mined: isa.Isa,
    timed: model.TimingModel | None,
    said: Sequence[str],
) -> Build:
    """The report, and the recipe by which `propose` and `review` go on with the build."""
    order, work, strategy = job.order, job.work, job.strategy
    new = summary.report_of(order, job.platform, job.exchange.device, strategy, timed, mining.results, said)
    known = {"manuals": manuals.names, "names": len(work.manual.entries), "trusted": facts.trusted}
    stated = Notation(work.manual.findings).learnt
    machine = mining.machine
    known["notation"] = machine.learnt if machine else notation.learnt(mining.cases, strategy.conventions, stated)
    new = new.model_copy(update={**known, "audit": updating.audit(work.stored, mined)})
    new_recipe = Recipe.of(order, strategy.model_name, strategy.effort)
    if mining.kept.results:
        new = updating.report(work.stored, new, mining.kept, strategy.terms)
        if work.stored.recipe:
            new_recipe = work.stored.recipe.updated(new_recipe, manuals=not order.terms)
    work.files[recipe.PATH] = new_recipe.model_dump_json(indent=1)
    if order.terms:
        work.files[user.PATH] = user.Proposals(terms=dict(strategy.terms)).model_dump_json(indent=1)
    return Build(new, annotated(mined, work.manual.findings), timed, mining.entries)


def apply_reviews(work: Workspace, build: Build) -> Build:
    return build.reporting(reviews=decisions.reviews(work.stored.decisions, build.report))


def derive_patterns(work: Workspace, build: Build, platform: Platform, llm: Llm | None = None) -> NewBackend | None:
    """Derives, proves and runs the patterns of what reviews leave in. Patterns name what they were derived from."""
    mined, timed = exclusions.applied(build.report, build.mined, build.timed)
    written = _write_description(work, build, mined, timed)
    derive, found = partial(derivation.derive, platform, mined, timed, written=written), None
    with work.stages.contained("patterns"):
        if work.stages.error("facts") and type(platform).facts is not Platform.facts:
            raise IsamineError("Code would be scheduled without the hazards, since the stage 'facts' failed.")
        found = derive(work.stored.last_patterns, work.progress)
    if found and llm:
        with work.stages.contained("model's patterns"):
            more = list(proposals.asked(llm, found.missing, found.patterns))
            found = derive(found, work.progress, more) if more else found
    work.files[patterns.PATH] = found.model_dump_json() if found else None
    return NewBackend(platform, found, mined, timed, work.stored.tunings) if found else None


def _write_description(work: Workspace, build: Build, mined: isa.Isa, timed: model.TimingModel | None) -> bytes:
    """The instruction set and the timing model, less what reviews exclude. The whole ones are then kept aside."""
    excludes_any, files, written = bool(exclusions.excluded(build.report)), work.files, mined.contents
    files[isa.PATH], files[MINED] = written, to_json(build.mined) if excludes_any else None
    files.remove(model.PATH, printing.MDL_PATH, TIMED)
    if timed and build.timed:
        files[model.PATH] = timed.model_dump_json()
        files[TIMED] = build.timed.model_dump_json() if excludes_any else None
        with work.stages.contained("MDL export"):
            files[printing.MDL_PATH] = printing.mdl(timed, mined)
    return written


def export_backend(work: Workspace, backend: NewBackend | None) -> None:
    """The files for MLIR and LLVM. Those of the same patterns stay."""
    is_unchanged = backend and backend.patterns == work.stored.patterns
    for stage, paths in export.GROUPS.items():
        if not (is_unchanged and all(map(work.stored.has, paths))):
            work.files.remove(*paths)
            with work.stages.contained(stage):
                work.files.update(export.render(backend, paths) if backend else {})


def make_kernels(work: Workspace, build: Build, backend: NewBackend | None, *, defaults: bool = False) -> Build:
    """Fills and checks the kernel templates. A kernel whose operations have the same patterns stays."""
    earlier, found, made = work.stored.kernels, backend.patterns if backend else None, None
    are_stale = earlier and (found is None or found != work.stored.patterns or work.stored.owes_kernels)
    if earlier and (are_stale or defaults):
        made = library.withdrawn(earlier, library.FAILED if backend else "The stage 'patterns' failed.")
    if backend and (are_stale or defaults):
        with work.stages.contained("kernels"):
            remakes_all = defaults or work.stored.owes_kernels or build.timed != work.stored.timed
            before = None if remakes_all else work.stored.patterns
            changed = backend.patterns.changes_from(before) if before else None
            made = library.make(backend, earlier, defaults, build.report.seed, work.progress, changed)
            if made.error:
                raise made.error
    return list_kernels(work, replace(build, patterns=found, kernels=earlier), made)


def list_kernels(work: Workspace, build: Build, made: library.KernelLibrary | None) -> Build:
    """Completes the backend with any new kernels, and renews what the summary says of it."""
    if made:
        stale = build.kernels.files - made.listing.files if build.kernels else ()
        work.files.update({records.FOLDER / Path(name).name: None for name in stale})
        work.files.update({records.FOLDER / name: contents for name, contents in made.files.items()})
        work.files[records.LIST] = made.listing.model_dump_json(indent=1)
        build = replace(build, kernels=made.listing)
    outdated = work.stored.backend_notices
    others = [notice for notice in build.report.notices if notice not in outdated]
    return build.reporting(
        notices=tuple(dict.fromkeys((*others, *notices(build.timed, build.patterns, build.kernels))))
    )


def publish(work: Workspace, build: Build, manuals: Sequence[Path] = ()) -> Report:
    """Renders the errata and the page, and writes all the files. Then raises StageError if a stage has failed."""
    files, stages, drawn = work.files, work.stages, figures.PageFigures()
    head = without_paths(build.report.model_copy(update={"instructions": ()}))  # Mining has done the instructions.
    shared = head.model_copy(update={"instructions": build.report.instructions})
    files.remove(errata.PATH, errata.REPRODUCERS, figures.PATH, page.PATH)
    with stages.contained("errata"):
        files.update(errata.render(stages.noted(shared)))
    with stages.contained("figures"):
        drawn = figures.draw(shared, figures.read(work.stored.out), manuals)
        files[figures.PATH] = drawn.model_dump_json()
    with stages.contained("page"):
        files[page.PATH] = page.render(replace(build, report=stages.noted(shared)), drawn, beside=True)
    final = stages.noted(shared)
    files[report.PATH] = to_json(final, indent=1)
    files.commit()
    stages.check(final)
    return final


class BuildMemo:
    """Lets a stopped build resume, and a finished one return at once. A build from answers has no journal."""

    def __init__(self, job: BuildJob, manuals: ReadManuals) -> None:
        order, strategy, self.job, self.out = job.order, job.strategy, job, job.work.stored.out
        context = build_context(order.target, job.exchange.device, order.seed)
        self.journal = Journal(self.out, context, manuals.is_first) if job.exchange.is_direct else None
        asked = Recipe.of(order, strategy.model_name, strategy.effort)
        self.options = context, asked, manuals.paths, order.terms, order.disputed, strategy.options

    def finished_report(self) -> Report | None:
        work = self.job.work
        is_same = (
            self.journal and work.files.store == self.out and self.journal.get(folder_state(self.out, self.options))
        )
        return work.stored.report if is_same else None

    def finish(self, mining: Mining) -> None:
        if mining.machine:  # Nothing here would show that its simulator has been rebuilt.
            return
        if self.journal and not self.job.strategy.late and not any(case.faulted for case in mining.cases):
            self.journal.put(folder_state(self.out, self.options), {"finished": True})
        if self.journal and not self.job.order.only:
            self.journal.prune()


def ingest_only(work: Workspace, manuals: Sequence[Path]) -> Summary:
    """Replaces the store, unless that would take away the entries that the folder's build cites."""
    out, built = work.stored.out, work.stored.report
    found = ingest(manuals, out, work.progress, into=work.files.path)
    if built and work.files.store != out:
        cited = cited_entries(work.files.store, built)
        if lost := [result.name for result in built.instructions if not quotes(result, cited.get(result.name))]:
            raise InputError(
                f"{out} holds a build from {', '.join(built.manuals)}, and this would take away the entries that "
                f"{len(lost):,} of its records cite, such as {lost[0]}. Name that manual too, or another folder. "
                "If the manual has changed, build again."
            )
    work.files.commit()
    return found


def keep_tuning(work: Workspace, tuned: records.Tuned) -> None:
    work.files[records.TUNED] = work.stored.tunings.including(tuned).model_dump_json(indent=1)
    work.files.commit()
