"""The `search` proposer: enumerates lane functions against the device's examples, in the language model's order."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from isamine.ir import build
from isamine.ir.evaluate import values
from isamine.ir.operands import View, gather, narrowed
from isamine.ir.rolling import among, roll
from isamine.ir.semantics import Lanes, Semantics
from isamine.ir.simplify import simplify
from isamine.ir.terms import HOLE, Term, const, substitute
from isamine.ir.types import Array, Float, Int, Rows, TermError, Type
from isamine.knowledge.results import Origin
from isamine.synthesis import enumeration
from isamine.synthesis.case import Case, Plan, Proposal
from isamine.synthesis.library import Library
from isamine.synthesis.wiring import Leaf, Shape, wiring
from isamine.verify import inputs
from isamine.verify.trial import Trial

BUDGET = 60_000
"""Candidates in one enumeration."""
_SAMPLE = 64
_RESTARTS = 8
_MODES = 32
"""An immediate with at most so many values may choose between unrelated lane functions."""


class Search:
    origin: Origin = "search"

    def plan(self, cases: Sequence[Case], library: Library) -> list[Plan | None]:
        return [propose if case.trial else None for case in cases]


def propose(case: Case) -> Iterator[Proposal]:
    found, trial = wiring(case), case.trial
    if not found or not trial:
        return
    extra = inputs.generate(case.signature, 2048, trial.random("search"))
    answers = trial.observe(extra)
    while True:  # Each rejection adds examples, so the next search ends elsewhere.
        known = len(trial.inputs)
        rows, results = np.concatenate([trial.inputs, extra]), np.concatenate([trial.answers, answers])
        outputs = []
        for output in case.signature.outputs:
            searches = (
                _Search(trial, shape, rows, results, case.sketches).lanes() for shape in found.shapes[output.name][:3]
            )
            outputs.append(next(filter(None, searches), None))
        if not all(outputs):
            return
        yield Proposal(
            Semantics(case.signature, tuple(filter(None, outputs))), "Enumerated against the device's examples."
        )
        if len(trial.inputs) == known:
            return


def holes(leaves: Sequence[Leaf]) -> dict[Term, tuple[int, Type]]:
    """A hole for each way to see each leaf, with the leaf's position and that type."""
    found: dict[Term, tuple[int, Type]] = {}
    for position, leaf in enumerate(leaves):
        signs = (False,) if leaf.operand.values is not None else (True, False)
        kinds: list[Type | None] = [leaf.format, *(Int(leaf.bits, signed) for signed in signs)]
        for type in filter(None, kinds):
            found[HOLE(attr=(f"x{position}", type))] = position, type
    return found


def assembled(shape: Shape, functions: Mapping[int, Term]) -> Lanes:
    """The output whose computed lanes apply these functions to their leaves."""
    format = next((function.format for function in functions.values() if function.format), None)
    type = format or Int(shape.width)
    lanes = {lane: leaf.read(type) if leaf else build.reinterpret(type, 0) for lane, leaf in shape.moved.items()}
    for lane, leaves in shape.leaves.items():
        reads = {hole: leaves[position].read(kind) for hole, (position, kind) in holes(leaves).items()}
        body = substitute(functions[lane], reads)
        lanes[lane] = build.reinterpret(type, body) if format else body
    return simplify(Lanes(shape.output, type, roll(dict(sorted(lanes.items())), len(lanes))))


class _Search:
    """Covers the computed lanes of one shape with as few lane functions as it can."""

    def __init__(self, trial: Trial, shape: Shape, rows: Rows, answers: Rows, sketches: Sequence[str]) -> None:
        self.trial, self.shape, self.rows = trial, shape, rows
        self.favoured = {word for sketch in sketches for word in enumeration.words(sketch)}
        self.numbers = [
            int(number, 0)
            for text in sketches
            for number in re.findall(r"\b(?:0x[0-9a-fA-F]{1,16}|[1-9]\d{0,18})\b", text)
        ]
        view = View("", shape.output.bits, Int(shape.width, signed=True), shape.width)
        data = answers[:, trial.signature.writes.columns[shape.output.name]]
        self.wanted = gather(view, data, np.arange(shape.output.bits // shape.width)[None])
        self.rng = trial.random("sample")
        self.functions: list[Term] = []

    def lanes(self) -> Lanes | None:
        everywhere = np.ones(len(self.rows), bool)
        chosen = {}
        try:
            for lane in self.shape.leaves:
                if (function := self.function(lane, everywhere) or self.by_mode(lane)) is None:
                    return None
                chosen[lane] = function
            return assembled(self.shape, chosen)
        except TermError:
            return None

    def by_mode(self, lane: int) -> Term | None:
        """A choice, by the immediate, between lane functions."""
        signature, leaves = self.trial.signature, self.shape.leaves[lane]
        if len(signature.immediates) != 1 or len(modes := signature.immediates[0].values or ()) > _MODES:
            return None
        numbers = inputs.combination_numbers(signature, self.rows)
        served: dict[Term, set[int]] = {}
        for number, mode in enumerate(modes):
            if (function := self.function(lane, numbers == number, fixed=True)) is None:
                return None
            served.setdefault(function, set()).add(mode)
        *arms, (result, rest) = served.items()
        for function, some in reversed(arms):
            result = build.select(among(list(holes(leaves))[-1], frozenset(some), frozenset(rest)), function, result)
            rest |= some
        self.functions.append(result)
        return result

    def function(self, lane: int, rows: NDArray[np.bool_], fixed: bool = False) -> Term | None:
        """A function for one lane on some rows: one that serves elsewhere, or else a new one."""
        leaves = self.shape.leaves[lane]
        known = {hole: self.read(leaves[position], type)[rows] for hole, (position, type) in holes(leaves).items()}
        wanted = self.wanted[rows, lane]
        for function in self.functions:
            if not len(self.misses(function, known, wanted)):
                return function
        usable = {hole: array for hole, array in known.items() if not (fixed and hole is list(known)[-1])}
        if len(self.functions) > 2 * _MODES or (found := self.enumerated(usable, wanted, leaves)) is None:
            return None
        self.functions.append(found)
        return found

    def read(self, leaf: Leaf, type: Type) -> Array:
        columns = self.trial.signature.reads.columns[leaf.operand.name]
        return values(leaf.read(type), operands={leaf.operand.name: self.rows[:, columns]})[:, 0]

    def misses(self, function: Term, known: Mapping[Term, Array], wanted: Array) -> NDArray[np.int64]:
        try:
            result = np.broadcast_to(
                values(function, self.shape.width, known={h: a[None] for h, a in known.items()}), (1, len(wanted))
            )
        except TermError:  # It was made for leaves of other types.
            return np.arange(len(wanted))
        return np.flatnonzero(~enumeration.agreement(result[0], function.format, wanted, self.shape.type))

    def enumerated(self, known: Mapping[Term, Array], wanted: Array, leaves: Sequence[Leaf]) -> Term | None:
        """Enumerates on a sample, and adds to the sample whatever a match gets wrong elsewhere."""
        type = self.shape.type
        formats = frozenset(hole.format for hole in known if hole.format)
        grammar = enumeration.productions(type, frozenset([type.bits, *(leaf.bits for leaf in leaves)]), formats)
        atoms = {**{term: values(term)[0] for term in self.constants(wanted, formats)}, **known}
        # Most examples can have one dull result, as under a shift, so the sample is spread over the results.
        _, firsts = np.unique(narrowed(wanted), return_index=True)
        sample = [*self.rng.permutation(firsts)[: _SAMPLE // 2], *self.rng.permutation(len(wanted))[: _SAMPLE // 2]]
        budget = BUDGET
        for _ in range(_RESTARTS):
            picked = [(term, array[sample] if len(array) > 1 else array) for term, array in atoms.items()]
            enumerator = enumeration.Enumerator(picked, wanted[sample], type, grammar, self.favoured, budget)
            match = next(enumerator.matches(), None)
            if match is None:
                return None
            if not len(misses := self.misses(match, known, wanted)):
                return match
            sample += self.rng.permutation(misses)[:8].tolist()
            budget = max(enumerator.budget, BUDGET // 4)
        return None

    def constants(self, wanted: Array, formats: frozenset[Float]) -> list[Term]:
        """Zero and one, the sketches' numbers, and a result that the device often gives."""
        common = [value for value, count in Counter(wanted.tolist()).most_common(2) if count > len(wanted) / 8]
        numbers = dict.fromkeys([0, 1, *islice(self.numbers, 2), *common])
        return [*map(const, numbers), *(build.number(1, format) for format in sorted(formats, key=str))]
