"""Searches the ways through a datapath: an operation, then a scaling, an accumulation and a saturation.

Most vector instructions are one such way, and are far too deep for a plain enumeration. Here each operand is used
once and the stages come in their order, so a few hundred thousand candidates cover them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import product
from typing import NamedTuple

import numpy as np

from isamine.ir import build
from isamine.ir.evaluate import values
from isamine.ir.integers import XOR
from isamine.ir.operands import narrowed
from isamine.ir.terms import Term, substitute
from isamine.ir.types import Array, Float, Int, TermError
from isamine.synthesis.enumeration import agreement, marks
from isamine.synthesis.idioms import Idiom, Widths, idioms

BUDGET = 900_000
"""Candidates in one search. One with wide values counts five times."""
_PER_IDIOM = 120_000
_LARGE = 1 << 60


class Atom(NamedTuple):
    """A reading of one operand: a single lane, or several that are combined."""

    holes: tuple[Term, ...]
    operand: int
    """A bit of its own for each operand."""


@dataclass(frozen=True)
class _Pool:
    """Candidates of one kind, with their values on the sample and the operands that each has used."""

    format: Float | None
    values: Array
    used: Array
    term: Callable[[int], Term]


def _joined(pools: Sequence[_Pool], format: Float | None) -> _Pool | None:
    pools = [pool for pool in pools if pool.format is format and len(pool.used)]
    starts = np.cumsum([0, *(len(pool.used) for pool in pools)])

    def term(number: int) -> Term:
        part = int(np.searchsorted(starts, number, side="right")) - 1
        return pools[part].term(number - int(starts[part]))

    if not pools:
        return None
    return _Pool(format, np.concatenate([p.values for p in pools]), np.concatenate([p.used for p in pools]), term)


def _applied(idiom: Idiom, *args: Term) -> Term:
    return substitute(idiom.template, dict(zip(idiom.holes.values(), args, strict=True)))


def _tree(idiom: Idiom, terms: Sequence[Term]) -> Term:
    half = len(terms) // 2
    return _applied(idiom, _tree(idiom, terms[:half]), _tree(idiom, terms[half:])) if half else terms[0]


class Datapath:
    """One search, on one sample of lanes."""

    def __init__(self, known: Mapping[Term, Array], wanted: Array, widths: Widths, required: int) -> None:
        self.known, self.wanted, self.widths, self.required = known, wanted, widths, required
        self.budget = BUDGET
        self.seen: set[int] = set()
        self.operands: list[_Pool] = []
        self.counts: list[_Pool] = []

    def match(self, atoms: Sequence[Atom], combining: bool) -> Term | None:
        """A lane function that fits the sample. It starts from single lanes, or else from combined ones."""
        lanes = [(atom.holes[0], atom.operand) for atom in atoms if len(atom.holes) == 1]
        # A short signed immediate is extended to a lane's width even where the lane is unsigned.
        widest = Int(max(self.widths.operands, default=8))
        short = [(build.cast(widest, hole), used) for hole, used in lanes if hole.low < 0 and hole.width < 8]
        self.operands = self.pools([*lanes, *short])
        self.counts = self.stage("count", self.operands, remember=False)
        return next((term for pools in self.ways(atoms, combining) for term in self.matches(pools)), None)

    def ways(self, atoms: Sequence[Atom], combining: bool) -> Iterator[list[_Pool]]:
        """The candidates of each stage, as they are needed."""
        yield self.operands
        self.operands = self.operands + self.stage("prepare", self.operands)
        yield self.operands
        if combining:
            cores = self.pools(list(self.combinations(atoms)))
            yield cores
            yield self.stage("combine", cores, last=True, remember=False)
        else:
            cores = self.operands + self.stage("core", self.operands)
            yield cores
        ends = [cores]
        yield self.stage("finish", cores, last=True)
        for stage, start in (("accumulate", cores), ("special", self.operands), ("scale", cores), ("guard", cores)):
            if not (combining and stage == "special"):
                ends.append(self.stage(stage, start, last=stage != "scale"))
                yield ends[-1]
                yield self.stage("finish", ends[-1], last=True)
                scaled = ends[-1] if stage == "scale" else []
                if scaled:
                    accumulated = self.stage("accumulate", scaled, last=True)
                    yield accumulated
                    yield self.stage("finish", accumulated, last=True)

    def matches(self, pools: Sequence[_Pool]) -> Iterator[Term]:
        for pool in pools:
            fitting = agreement(pool.values, pool.format, self.wanted, self.widths.result).all(axis=1)
            for number in np.flatnonzero(fitting)[:4].tolist():
                try:
                    yield pool.term(number)
                except TermError:
                    continue

    def pools(self, terms: Sequence[tuple[Term, int]]) -> list[_Pool]:
        found = []
        for format in dict.fromkeys(term.format for term, _ in terms):
            some = [(term, used) for term, used in terms if term.format is format]
            rows = [self.stored(values(term, known=self.known), format).reshape(-1) for term, _ in some]
            table = np.stack([np.broadcast_to(row, self.wanted.shape) for row in rows])
            found.append(_Pool(format, table, np.array([used for _, used in some]), [t for t, _ in some].__getitem__))
        return found

    def stored(self, table: Array, format: Float | None) -> Array:
        if self.widths.wide and not format:
            return table.astype(object, copy=False)
        if table.dtype == object and not format:  # It keeps its sign, its low bits and its being too large.
            table = np.where(abs(table) < _LARGE, table, table % (_LARGE >> 4) + np.sign(table) * _LARGE)
        return narrowed(table)

    def combinations(self, atoms: Sequence[Atom]) -> Iterator[tuple[Term, int]]:
        """Each fold of one operand's lanes, and each sum of products of two operands' lanes in their order."""
        groups = [atom for atom in atoms if len(atom.holes) > 1]
        for group, idiom in product(groups, idioms("fold", self.widths)):
            format = next(iter(idiom.holes.values())).format
            if format is group.holes[0].format:
                yield _tree(idiom, group.holes), group.operand
            # Floats round at each step, so a sum that runs on from a first value is no tree.
            if format and group.holes[0].format and format is self.widths.result_format:
                lanes = [hole if hole.format is format else build.cast(format, hole) for hole in group.holes]
                for seed in (atom for atom in atoms if len(atom.holes) == 1 and atom.holes[0].format is format):
                    yield reduce(partial(_applied, idiom), lanes, seed.holes[0]), group.operand | seed.operand
        for one, other, idiom in product(groups, groups, idioms("product", self.widths)):
            spare, carryless = len(one.holes) - len(other.holes), idiom.template.op is XOR
            paired = spare == 1 or (spare == 0 and one.operand < other.operand)
            if one.operand != other.operand and paired and not (carryless and len(one.holes) > 2):
                parts = [_applied(idiom, *pair) for pair in zip(one.holes, other.holes, strict=False)]
                total = reduce(partial(build.binary, "^" if carryless else "+"), [*parts, *one.holes[len(parts) :]])
                yield total, one.operand | other.operand

    def stage(self, name: str, start: Sequence[_Pool], last: bool = False, remember: bool = True) -> list[_Pool]:
        """What a stage makes of some candidates. After the last one that takes operands, none may be left over."""
        formats = (None, self.widths.result_format, *self.widths.formats)
        sources = {
            kind: {format: _joined(pools, format) for format in dict.fromkeys(formats)}
            for kind, pools in (("start", start), ("operand", self.operands), ("n", self.counts))
        }
        made = []
        for idiom in idioms("fold" if name == "combine" else name, self.widths):
            kinds = ["start", *("n" if letter == "n" else "operand" for letter in list(idiom.holes)[1:])]
            pools = [sources[kind].get(hole.format) for kind, hole in zip(kinds, idiom.holes.values(), strict=True)]
            if self.budget > 0 and all(pools):
                made.append(self.apply(idiom, list(filter(None, pools)), last, remember and name != "finish"))
        return made

    def apply(self, idiom: Idiom, pools: Sequence[_Pool], last: bool, remember: bool) -> _Pool:
        picks, used = [np.arange(len(pools[0].used))], pools[0].used
        for letter, pool in zip(list(idiom.holes)[1:], pools[1:], strict=True):
            own = pool.used * (letter != "z")
            rows, columns = np.nonzero(used[:, None] & own == 0)
            picks, used = [*(pick[rows] for pick in picks), columns], used[rows] | own[columns]
        kept = np.flatnonzero(used & self.required == self.required) if last else np.arange(len(used))
        wide, format = self.widths.wide or idiom.exact, idiom.template.format
        kept = kept[: _PER_IDIOM // (5 if wide else 1)]
        self.budget -= len(kept) * (5 if wide else 1)
        table = np.zeros((0, len(self.wanted)), np.int64)
        if len(kept):
            known = {
                h: pool.values[pick[kept]] for h, pool, pick in zip(idiom.holes.values(), pools, picks, strict=True)
            }
            table = self.stored(values(idiom.template, None if wide else 64, known=known), format)
        if remember and len(kept):
            fresh = self.fresh(marks(table) + used[kept] * 8 + (format.bits if format else 0) * 4096)
            kept, table = kept[fresh], table[fresh]

        def term(number: int) -> Term:
            parts = zip(idiom.holes.values(), pools, picks, strict=True)
            return substitute(idiom.template, {hole: pool.term(int(pick[kept[number]])) for hole, pool, pick in parts})

        return _Pool(format, table, used[kept], term)

    def fresh(self, found: Array) -> list[int]:
        """The candidates that behave like none before them."""
        _, firsts = np.unique(found, return_index=True)
        firsts.sort()
        new = [
            (k, mark) for k, mark in zip(firsts.tolist(), found[firsts].tolist(), strict=True) if mark not in self.seen
        ]
        self.seen.update(mark for _, mark in new)
        return [k for k, _ in new]
