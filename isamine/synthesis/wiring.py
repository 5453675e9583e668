"""Learns from the device which input bytes reach which result bits, and so how an instruction is cut into lanes."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isamine.ir import build
from isamine.ir.operands import Operand
from isamine.ir.terms import Term
from isamine.ir.types import Float, Int, Type
from isamine.synthesis.case import Case
from isamine.verify import inputs
from isamine.verify.trial import Trial

MAX_BYTES = 1024
"""Wider inputs are not traced, since the work grows with the square of the width."""
MAX_LEAVES = 6
_BASES = 64
_TRACES = 8
ZERO, COMPUTED = -1, -2


class Leaf(NamedTuple):
    """A lane of an input."""

    operand: Operand
    low: int
    bits: int

    def read(self, type: Type) -> Term:
        return build.read(self.operand, type, self.low, stride=1)

    @property
    def format(self) -> Float | None:
        element = self.operand.element
        return element if isinstance(element, Float) and element.bits == self.bits else None


@dataclass(frozen=True)
class Shape:
    """An output cut into lanes, each with the input lanes that it is computed from."""

    output: Operand
    width: int
    leaves: dict[int, tuple[Leaf, ...]]
    """For each computed lane. Immediates come last."""
    moved: dict[int, Leaf | None]
    """For each other lane, what it always copies. None stands for zero."""

    @property
    def type(self) -> Type:
        element = self.output.element
        return element if isinstance(element, Float) and element.bits == self.width else Int(self.width)


@dataclass(frozen=True)
class Wiring:
    sources: NDArray[np.int32]
    """For each combination of immediates and each result byte: the input byte that it copies, ZERO or COMPUTED."""
    shapes: dict[str, list[Shape]]
    """For each output, the likeliest first."""


def wiring(case: Case) -> Wiring | None:
    """The wiring of a case, observed once."""
    trial = case.trial
    if (
        case.wiring is None
        and trial
        and trial.signature.reads.size <= MAX_BYTES
        and inputs.combinations(trial.signature) <= 1024
    ):
        sources, reach = _trace(trial), _reach(trial)
        case.wiring = Wiring(
            sources, {each.name: list(_shapes(trial, each, sources, reach)) for each in trial.signature.outputs}
        )
    return case.wiring


def _trace(trial: Trial) -> NDArray[np.int32]:
    """Follows random bytes through the device. Eight rows make a 64-bit mark for each byte."""
    signature, count = trial.signature, inputs.combinations(trial.signature)
    rows = np.repeat(inputs.uniform(signature, _TRACES, trial.random("trace")), count, axis=0)
    inputs.set_immediates(signature, rows, np.arange(len(rows)) % count)
    marks = np.ascontiguousarray(rows[::count].T).view("<u8")[:, 0].tolist()
    origin = {marks[column]: column for column in _data_columns(trial)} | {0: ZERO}
    answers = np.ascontiguousarray(trial.observe(rows).reshape(_TRACES, -1).T).view("<u8")[:, 0]
    sources = np.array([origin.get(mark, COMPUTED) for mark in answers.tolist()], np.int32).reshape(count, -1)
    # Random bytes can look moved where edge values are not, as under a shift by a count that is mostly huge.
    numbers = inputs.combination_numbers(signature, trial.inputs)
    padded = np.pad(trial.inputs, ((0, 0), (0, 2)))
    rows_at, bytes_at = np.nonzero(np.take_along_axis(padded, sources[numbers], axis=1) != trial.answers)
    sources[numbers[rows_at], bytes_at] = COMPUTED
    return sources


def _data_columns(trial: Trial) -> list[int]:
    columns = trial.signature.reads.columns
    spans = [columns[operand.name] for operand in trial.signature.inputs if operand.values is None]
    return [column for span in spans for column in range(span.start, span.stop)]


def _reach(trial: Trial) -> NDArray[np.bool_]:
    """For each result bit, which input bytes can change it."""
    signature, columns, rng = trial.signature, _data_columns(trial), trial.random("reach")
    reach = np.zeros((signature.writes.size * 8, signature.reads.size), bool)
    if columns:
        # Edge values show what a comparison reads, and the most varied results what a shift or a mask lets through.
        variety = (np.diff(np.sort(trial.answers, axis=1), axis=1) != 0).sum(axis=1)
        bases = np.concatenate(
            [trial.inputs[:_BASES], trial.inputs[np.argsort(-variety, kind="stable")[: _BASES // 2]]]
        )
        if signature.immediates:  # Large immediates tend to clear the result.
            inputs.set_immediates(
                signature, bases[::2], np.arange(len(bases[::2])) % min(inputs.combinations(signature), 8)
            )
        rows = np.tile(bases, (len(columns), 1, 1))
        for number, column in enumerate(columns):
            flips = np.where(
                rng.random(len(bases)) < 0.5, 1 << rng.integers(8, size=len(bases)), rng.integers(1, 256, len(bases))
            )
            rows[number, :, column] ^= flips.astype(np.uint8)
        answers = trial.observe(inputs.finish(signature, rows.reshape(-1, signature.reads.size)))
        changed = np.bitwise_or.reduce(answers.reshape(len(columns), len(bases), -1) ^ trial.observe(bases), axis=1)
        reach[:, columns] = np.unpackbits(changed, axis=1, bitorder="little").T
    return reach


def _shapes(trial: Trial, output: Operand, sources: NDArray[np.int32], reach: NDArray[np.bool_]) -> Iterator[Shape]:
    columns = trial.signature.writes.columns[output.name]
    reach, sources = reach[columns.start * 8 :][: output.bits], sources[:, columns]
    widths = [width for width in (1, 8, 16, 32, 64) if output.bits % width == 0]
    by_width = {width: np.logical_or.reduceat(reach, np.arange(0, output.bits, width)) for width in widths}

    def rank(width: int) -> tuple[bool, int, bool, int]:
        """Lanes should share no input bytes but those that all of them read. Then, the fewer the better."""
        live = by_width[width][by_width[width].any(axis=1)]
        readers = live.sum(axis=0)
        alike = len(live) > 1 and (live == live[0]).all()
        overlapping = bool(alike or ((readers > 1) & (readers < len(live))).any())
        stated = output.element is not None and output.element.bits == width
        return overlapping, int(live.sum(axis=1).max(initial=0)) if not overlapping else 0, not stated, -width

    for width in sorted(widths, key=rank)[:2]:
        moved = {
            lane: copied
            for lane in range(output.bits // width)
            for copied in _copied(trial, sources, by_width[width], lane, width)
        }
        computed = [lane for lane in range(output.bits // width) if lane not in moved]
        found: list[dict[int, tuple[Leaf, ...]]] = []
        for widest in (64, max(width, 8), max(width // 2, 8)):
            leaves = {lane: _leaves(trial, by_width[width][lane], widest) for lane in computed}
            # A result that no operand reaches comes from state that the probe does not see.
            if leaves not in found and all(0 < len(each) <= MAX_LEAVES for each in leaves.values()):
                found.append(leaves)
                yield Shape(output, width, leaves, moved)


def _copied(
    trial: Trial, sources: NDArray[np.int32], reach: NDArray[np.bool_], lane: int, width: int
) -> list[Leaf | None]:
    """What a lane copies under every immediate: one item, or none if it is computed."""
    if width < 8:
        return [] if reach[lane].any() else [None]
    picked = sources[:, lane * width // 8 : (lane + 1) * width // 8]
    if (picked == ZERO).all() and not reach[lane].any():
        return [None]
    first = int(picked[0, 0])
    if first < 0 or (picked != first + np.arange(width // 8)).any() or reach[lane].sum() > width // 8:
        return []
    operand, start = locate(trial, first)
    return [Leaf(operand, (first - start) * 8, width)] if first - start + width // 8 <= operand.size else []


def locate(trial: Trial, column: int) -> tuple[Operand, int]:
    """The operand that holds a byte of the row, and the column where it starts."""
    layout = trial.signature.reads
    operand = next(each for each in layout.operands if column < layout.columns[each.name].stop)
    return operand, layout.columns[operand.name].start


def _leaves(trial: Trial, reach: NDArray[np.bool_], widest: int) -> tuple[Leaf, ...]:
    """The fewest and then the narrowest input lanes that hold the bytes which reach an output lane."""
    leaves = []
    for operand in trial.signature.inputs:
        bits = np.flatnonzero(reach[trial.signature.reads.columns[operand.name]]) * 8
        sizes = [size for size in (8, 16, 32, 64) if size <= min(widest, operand.bits)] or [operand.bits]
        if operand.element and (isinstance(operand.element, Float) or operand.element.bits == operand.bits):
            sizes = [operand.element.bits]
        size = min(sizes, key=lambda size: len(set(bits // size)))
        leaves += [Leaf(operand, int(lane) * size, size) for lane in sorted(set(bits // size))]
    return (*leaves, *(Leaf(operand, 0, operand.bits) for operand in trial.signature.immediates))
