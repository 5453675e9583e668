"""Measures the verifier: of an accepted term and a mutant of it, one plays the device and the other is proposed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from random import Random

from isamine.ir import build, equivalence, floats
from isamine.ir.evaluate import evaluate
from isamine.ir.operands import Signature
from isamine.ir.parser import parse
from isamine.ir.printer import show
from isamine.ir.semantics import Semantics
from isamine.ir.terms import Term, const
from isamine.ir.types import Rows
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Entry
from isamine.knowledge.results import Audit, Evidence, Fate, Mutant
from isamine.progress import Progress
from isamine.verify import workers
from isamine.verify.instructions import Instruction
from isamine.verify.mutants import CORNERS, mutant
from isamine.verify.trial import OTHER_NANS, Trial

_ROUNDS = 4
_TRIES = 4
_WRONG = ("caught", "survived")
_Outcome = tuple[str, Fate, Mutant | None]


@dataclass(frozen=True)
class Oracle:
    """A device that computes given semantics. Nothing that it says is evidence about any real one."""

    semantics: Semantics
    name: str = "the accepted semantics"
    evidence: Evidence = "none"
    absence: None = None
    flags: Sequence[str] = ()

    def run(self, instruction: Instruction, rows: Rows) -> Rows:
        return evaluate(self.semantics, rows)


def audit(accepted: Mapping[str, tuple[str, Signature]], wanted: int, seed: int, progress: Progress) -> Audit:
    """Gives each term an equal share of the wanted wrong mutants, and at least one."""
    outcomes: list[_Outcome] = []
    names = Random(seed).sample(list(accepted), len(accepted))
    missing = max(wanted, len(names))
    for round in range(_ROUNDS):  # A term such as a constant may have too few, and then the others make up for it.
        shares = Counter(names[(len(outcomes) + n) % len(names)] for n in range(missing))
        tasks = [partial(_try, name, *accepted[name], count, f"{seed} {round}") for name, count in shares.items()]
        outcomes += chain.from_iterable(workers.results(tasks, missing > 20 * workers.FEW, progress, "Auditing"))
        missing = wanted - sum(fate in _WRONG for _, fate, _ in outcomes)
    kinds = sorted({kind for kind, _, _ in outcomes})
    return Audit(
        seed=seed,
        instructions=len(accepted),
        counts={kind: dict(Counter(fate for other, fate, _ in outcomes if other == kind)) for kind in kinds},
        open=tuple(found for _, _, found in outcomes if found),
    )


def _try(name: str, term: str, signature: Signature, share: int, seed: str) -> list[_Outcome]:
    """Judges mutants of one term, until its share of them has been found to differ from it."""
    original, rng = parse(term, signature), Random(f"{seed} {name}")
    instruction = Instruction(name, Entry(names=(name,), source=Source("")), signature)
    outcomes: list[_Outcome] = []
    for kind, changed in filter(None, (mutant(original, rng) for _ in range(_TRIES * share))):
        # Either of the two may be the device's. But no test finds a device's branch on one arbitrary value.
        is_device = kind != "rare branch" and (kind in CORNERS or rng.random() < 0.5)
        device, proposal = (changed, original) if is_device else (original, changed)
        fate = _fate(Trial(instruction, Oracle(device), rng.getrandbits(32)), device, proposal)
        is_open = fate in ("survived", "undecided")
        outcomes.append((kind, fate, Mutant(name=name, kind=kind, fate=fate, term=show(changed)) if is_open else None))
        if sum(fate in _WRONG for _, fate, _ in outcomes) == share:
            break
    return outcomes


def _fate(trial: Trial, device: Semantics, proposal: Semantics) -> Fate:
    judgement = trial.judge(proposal)
    if judgement.verdict == "rejected":
        return "caught"
    if is_limited := OTHER_NANS in judgement.limits:
        device, proposal = device.mapped(_with_one_nan), proposal.mapped(_with_one_nan)
    verdict = equivalence.compare(device, proposal).verdict
    if verdict == "same":
        return "disclosed" if is_limited else "equivalent"
    if verdict == "undecided":
        return "undecided"
    return "survived" if judgement.verdict == "accepted" else "caught"


def _with_one_nan(body: Term) -> Term:
    """A lane that gives the same bits for every NaN."""
    return build.select(floats.IS_NAN(body), const(-1, body.format), body) if body.format else body
