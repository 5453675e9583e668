"""The timing stage of a build: drafts from the manual, measures where there is silicon, and guesses at the rest."""

from collections.abc import Mapping, Sequence

from isamine.backends.timing import readers
from isamine.backends.timing.inference import comparing, documented, guesses, remote
from isamine.backends.timing.microbenchmarks import assembly_spec
from isamine.backends.timing.model import Figures, TimingModel
from isamine.corpora.target import count_tokens
from isamine.knowledge.entries import Timing
from isamine.knowledge.isa import Isa
from isamine.knowledge.rewriting import without_paths
from isamine.synthesis.bundle_exchange import Exchange
from isamine.synthesis.llm_proposer import Llm
from isamine.verify.instructions import Instruction
from isamine.verify.routes import Request

Measured = tuple[TimingModel, Mapping[str, Figures]]
"""With LLVM's figures for its forms."""


def run(
    request: Request, instructions: Sequence[Instruction], mined: Isa, exchange: Exchange, llm: Llm | None, seed: int
) -> TimingModel:
    target, definitions, rows = request.target, mined.instructions, _rows(request.findings.timings, mined)
    blank = TimingModel(target=target.name, triple=target.triple, device=request.device.name)
    keys = {definition.key: definition.name for definition in definitions}
    found = draft = documented.drafted(blank, documented.claims(rows, request.entries), keys)
    measured = request.platform.measure(request, mined, blank, seed)
    if measured := measured or _on_card(request, instructions, exchange, blank, seed):
        found, llvm = measured
        claims = documented.claims(rows, [*request.entries, *(form.split()[0] for form in found.forms)])
        sources = {definition.key: definition.source for definition in definitions}
        compared = comparing.comparisons(found, sources, claims, guesses.analogies(draft, definitions), llvm)
        found = documented.filled(found.model_copy(update={"comparisons": compared}), draft)
    # What the host has not accepted, it may not have at all.
    wanted = [definition for definition in definitions if definition.verdict == "accepted" or found.syntax is None]
    found = guesses.added(found, guesses.analogies(found, wanted))
    # A guess is no reason to load or to pay for a model that the build has had no other use for.
    if llm and not llm.failure and llm.asked and llm.is_proven:
        left = [definition for definition in wanted if definition.key not in found.names]
        found = guesses.added(found, guesses.asked(llm, target.name, left))
    return without_paths(found)


def can_extend(earlier: TimingModel) -> bool:
    """Whether an update can draw up this model again for all its instructions. A card's needs all their probes."""
    return earlier.basis == "documented" or earlier.syntax is not None


def human_tokens(timed: TimingModel) -> int:
    """What people wrote for measuring this target, and for reading its loops."""
    measuring = count_tokens(assembly_spec.path_of(timed.triple).read_text(encoding="utf-8")) if timed.syntax else 0
    return measuring + readers.human_tokens(timed.triple) * timed.can_predict


def _on_card(
    request: Request, instructions: Sequence[Instruction], exchange: Exchange, blank: TimingModel, seed: int
) -> Measured | None:
    bench = request.platform.bench(request, instructions) if remote.is_wanted(exchange) else None
    if not bench or not bench.subjects or not (found := remote.measured(blank, bench, exchange, seed)):
        return None
    lines = {key: bench.assembly(key) for key in found.forms}
    llvm = comparing.llvm_figures(blank.triple, str(request.target.device.get("architecture")), lines.values())
    bare = readers.syntax_table(blank.triple).bare
    llvm = {bare(line): figures for line, figures in llvm.items()}
    return found, {key: llvm[bare(line)] for key, line in lines.items() if bare(line) in llvm}


def _rows(tables: Sequence[Timing], mined: Isa) -> list[Timing]:
    """The manual's rows. A route may know better which of them hold for its target."""
    chosen = []
    for row in mined.latencies:
        text = row.text if row.cycles is None or documented.latency(row.text) else f"≥ {row.cycles}"
        stated = row.model_dump(include={"throughput", "variant", "source"})
        chosen.append(Timing(names=(row.name,), latency=text, **stated))
    return chosen or list(tables)
