"""Measures the verifier: offers it mutants of accepted semantics, with those semantics standing in for the device."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from random import Random

from isamine.ir import smt
from isamine.ir.evaluate import evaluate
from isamine.ir.operands import Signature
from isamine.ir.parser import parse
from isamine.ir.printer import show
from isamine.ir.semantics import Semantics
from isamine.ir.types import Rows
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry
from isamine.knowledge.results import Audit, Evidence, Fate, Mutant
from isamine.progress import Progress
from isamine.verify import workers
from isamine.verify.instructions import Instruction
from isamine.verify.mutants import mutant
from isamine.verify.trial import OTHER_NANS, Trial

_ROUNDS = 4
_Outcome = tuple[str, Fate, Mutant | None]


@dataclass(frozen=True)
class _Oracle:
    """A device that computes given semantics. Nothing that it says is evidence about any real one."""

    semantics: Semantics
    name: str = "the accepted semantics"
    evidence: Evidence = "none"
    absence: None = None
    flags: Sequence[str] = ()

    def run(self, instruction: Instruction, rows: Rows) -> Rows:
        return evaluate(self.semantics, rows)


def audit(accepted: Mapping[str, tuple[str, Signature]], wanted: int, seed: int, progress: Progress) -> Audit:
    """Tries mutants, spread evenly over the terms, until so many that differ from their original have been judged."""
    outcomes: list[_Outcome] = []
    names = Random(seed).sample(list(accepted), len(accepted))
    for turn in range(_ROUNDS):
        missing = wanted - sum(fate in ("caught", "survived") for _, fate, _ in outcomes)
        shares = Counter(names[(len(outcomes) + n) % len(names)] for n in range(missing + missing // 4 * bool(turn)))
        tasks = [partial(_try, name, *accepted[name], count, f"{seed} {turn}") for name, count in shares.items()]
        finished = {}
        for number, found in workers.run(tasks, parallel=missing > 20 * workers.FEW):
            finished[number] = found
            progress("Auditing", len(finished), len(tasks))
        outcomes += [outcome for number in sorted(finished) for outcome in finished[number]]
    kinds = sorted({kind for kind, _, _ in outcomes})
    return Audit(
        seed=seed,
        instructions=len(accepted),
        counts={kind: dict(Counter(fate for each, fate, _ in outcomes if each == kind)) for kind in kinds},
        open=tuple(found for _, _, found in outcomes if found),
    )


def _try(name: str, term: str, signature: Signature, count: int, seed: str) -> list[_Outcome]:
    original, rng = parse(term, signature), Random(f"{seed} {name}")
    instruction = Instruction(name, Entry(names=(name,), source=Source("")), signature)
    trial = Trial(instruction, _Oracle(original), rng.getrandbits(32))
    examples = trial.examples
    outcomes: list[_Outcome] = []
    for kind, changed in filter(None, (mutant(original, rng) for _ in range(count))):
        trial.kept = examples  # One mutant's counterexample must not help to catch the next.
        fate = _fate(trial, original, changed)
        shown = (
            Mutant(name=name, kind=kind, fate=fate, term=show(changed)) if fate in ("survived", "undecided") else None
        )
        outcomes.append((kind, fate, shown))
    return outcomes


def _fate(trial: Trial, original: Semantics, changed: Semantics) -> Fate:
    judgement = trial.judge(changed)
    if judgement.verdict == "rejected":
        return "caught"
    if OTHER_NANS in judgement.limits:
        return "disclosed"
    answer = smt.separate(original, changed)
    if isinstance(answer, str):
        return "equivalent" if answer == "never" else "undecided"
    row = original.signature.reads.pack([answer])
    if (evaluate(original, row) == evaluate(changed, row)).all():
        return "undecided"  # The solver knows too little of one of the functions.
    return "survived" if judgement.verdict == "accepted" else "caught"
