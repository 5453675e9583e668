"""The order in which proposers meet instructions: cheapest first, one of a family first, and each success spread."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from joblib import Parallel, delayed

from isamine.ir.semantics import Semantics
from isamine.knowledge.embeddings import Vectors
from isamine.progress import Progress
from isamine.synthesis import settling
from isamine.synthesis.analogy import Analogy
from isamine.synthesis.case import Case, Proposer
from isamine.synthesis.library import Library
from isamine.synthesis.manual import Manual
from isamine.synthesis.moves import Moves
from isamine.synthesis.repair import Repair
from isamine.synthesis.search import Search
from isamine.verify.devices import Device
from isamine.verify.instructions import Instruction
from isamine.verify.trial import Judgement

_FEW = 12
"""A build with fewer instructions than this is over before workers could start."""


class Rounds:
    """Holds the cases of one build. In a round, one proposer works on many of them at once."""

    def __init__(self, vectors: Mapping[str, Vectors], progress: Progress) -> None:
        self.vectors, self.progress = vectors, progress
        self.cases: dict[str, Case] = {}

    def open(self, instructions: Sequence[Instruction], device: Device, seed: int) -> None:
        self._run("Observing the device", [partial(settling.opened, each, device, seed) for each in instructions])

    def _run(self, stage: str, tasks: Sequence[Callable[[], Case]]) -> None:
        workers = -1 if max(len(tasks), len(self.cases)) >= _FEW else 1
        finished = Parallel(workers, return_as="generator", max_nbytes=None)(delayed(task)() for task in tasks)
        for done, case in enumerate(finished, 1):
            self.cases[case.name] = case
            self.progress(stage, done, len(tasks))

    def unsettled(self) -> list[Case]:
        return [case for case in self.cases.values() if case.open]

    def round(self, proposer: Proposer, cases: Iterable[Case] | None = None) -> int:
        """Lets a proposer work on some open cases, or on all, and tells how many it settled."""
        cases, before = self.unsettled() if cases is None else list(cases), len(self.unsettled())
        plans = proposer.plan(cases, Library(list(self.cases.values()), self.vectors))
        tasks = [
            partial(settling.settled, case, plan, proposer.origin)
            for case, plan in zip(cases, plans, strict=True)
            if plan
        ]
        self._run(f"Proposing: {type(proposer).__name__.lower()}", tasks)
        return before - len(self.unsettled())

    def by_family(self, proposer: Proposer, rest: bool, then: Proposer | None = None) -> None:
        """Works on the first open member of each family, spreads what was found, and perhaps goes on to the others."""
        firsts: dict[tuple[str, ...], Case] = {}
        for case in self.unsettled():
            firsts.setdefault(case.family, case)
        tried = {case.name for case in firsts.values()}
        self.round(proposer, firsts.values())
        self.spread(then)
        if rest:
            self.round(proposer, (case for case in self.unsettled() if case.name not in tried))
            self.spread(then)

    def spread(self, proposer: Proposer | None) -> None:
        while proposer and self.round(proposer):
            pass

    def settle(self, llm: Proposer | None) -> None:
        """The default schedule."""
        analogy = Analogy()
        self.by_family(Manual(), rest=True)
        self.round(Repair())
        self.round(Moves())
        self.spread(analogy)
        if llm:
            self.by_family(llm, rest=False, then=analogy)
        self.by_family(Search(), rest=True, then=analogy)
        if llm:  # Once more, now that it can be told why it was wrong.
            self.by_family(llm, rest=False, then=analogy)

    def corroborate(self, judge: Callable[[list[tuple[Instruction, Semantics]]], Mapping[str, Judgement]]) -> None:
        """Puts the drafts that no device could judge to a compiler, which can accept one but never reject it."""
        drafts = [
            (case.instruction, case.chosen.semantics) for case in self.cases.values() if case.chosen and not case.trial
        ]
        for name, judgement in judge(drafts).items() if drafts else ():
            case = self.cases[name]
            if judgement.verdict == "accepted":
                case.obstacle, case.judgement = None, judgement
            case.remarks += [judgement.reason] if judgement.reason else []
