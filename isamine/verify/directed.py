"""Directed tests: every pair of edge values, every pattern of equal lanes, and every value of an immediate.

Random rows meet a given corner only by luck. These meet each for certain. They depend on the term alone, so a bundle
can hold them.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from itertools import combinations, islice, product

import numpy as np
from numpy.typing import NDArray

from isamine.ir.evaluate import evaluate, lane_values
from isamine.ir.evaluate import values as term_values
from isamine.ir.operands import READ, Operand, Signature, View, narrowed, reads
from isamine.ir.rounding import is_nan
from isamine.ir.semantics import Semantics
from isamine.ir.types import Float, Int, Rows, Type
from isamine.verify import inputs
from isamine.verify.edge_values import EDGES, EXTREMES, SMALL, Words, edges, landmarks, ordinary, signless
from isamine.verify.inputs import WIDTHS, RowCell

WIDEST_IMMEDIATE = 16
_ALL_PATTERNS = 8
"""Up to so many lanes, each way for them to be equal is tried."""
_READINGS = 6
_WIDEST_NUMBER = 128
_MOST_PATTERNS = 256
_LONGEST_PERIOD = 8
_MOST_READS = 16
_DRAWS = 24

Labels = NDArray[np.int64]
"""A number for each lane of each row. Lanes with one number get one value."""


def tests(semantics: Semantics, immediates: Mapping[str, int] | None = None) -> Rows:
    """`immediates` gives the width of each operand that the manual calls one, but that is passed at run time."""
    signature, views = semantics.signature, semantics.views
    read = {op.name: tuple(dict.fromkeys(v.type for v in views if v.name == op.name)) for op in signature.inputs}
    data = [operand for operand in signature.data if operand.bits >= 8]
    masks = [operand for operand in data if read[operand.name] and all(t.bits == 1 for t in read[operand.name])]
    if any(read[operand.name] for operand in data if operand not in masks):
        data = [operand for operand in data if operand not in masks]
    if not data:
        return signature.reads.pack([])
    types = tuple((operand, _lane_types(operand, read[operand.name])) for operand in data)
    setting = _liveliest(semantics, data)
    draw = partial(_tests, signature.inputs, types, setting, tuple((immediates or {}).items()))
    batches = [draw(0), *_redrawn(semantics, draw)]
    if cells := _mixed_cells(semantics, data):
        batches += [_RowMaker(signature, dict(setting)).cell_pairs(some) for some in (cells, cells[::-1])]
    for other in _other_settings(semantics, dict(setting)):
        batches += _RowMaker(signature, other).edge_tuples({operand: some[0] for operand, some in types})
    batches += _RowMaker(signature, dict(setting)).lone_pairs(_floats_of_one_result(semantics))
    # Most edge values point outside a table, so its entries meet the other lanes while the indices are all 0.
    positions = (term.args[0] for term in semantics.terms if term.op is READ)
    indices = {view.name: 0 for view in reads(*positions).values()}
    looked_up = {operand: some[0] for operand, some in types if operand.name not in indices}
    if 0 < len(looked_up) < len(data):
        batches += _RowMaker(signature, indices | dict(setting)).edge_tuples(looked_up)
    return batches[0] if len(batches) == 1 else inputs.finish(signature, np.concatenate(batches))


def _redrawn(semantics: Semantics, draw: Callable[[int], Rows]) -> Iterator[Rows]:
    """Where a row's random values make a lane a NaN, which hides its bits, the same row with values that do not."""
    formats = [(output, output.type) for output in semantics.outputs if isinstance(output.type, Float)]

    def nans(rows: Rows) -> NDArray[np.bool_]:
        layout = semantics.signature.reads
        return np.hstack([is_nan(narrowed(lane_values(output, layout, rows)), format) for output, format in formats])

    if not formats or not any(term.op.rounds for term in semantics.terms):
        return
    hidden, credit = nans(draw(0)), 0
    for number in range(1, _DRAWS):
        places = np.flatnonzero(hidden.any(axis=1))
        rows = draw(number)[places]
        shown = hidden[places] & ~nans(rows)
        # Most of what stays hidden is a NaN by design. So draws go on while most of them show something.
        if (credit := credit + (1 if shown.any() else -1)) < 0:
            return
        hidden[places] &= ~shown
        yield rows[shown.any(axis=1)]


def _mixed_cells(semantics: Semantics, data: Sequence[Operand]) -> list[RowCell]:
    """The values that a term reads at fixed places, if some operand is not a plain row of lanes of one type."""
    names = {operand.name for operand in data}
    cells: dict[RowCell, None] = {}
    kinds: dict[str, set[tuple[Type, int]]] = {}
    for term in semantics.terms:
        if term.op is READ and (view := term.detail(View)).name in names and not reads(*term.args):
            for index in np.unique(term_values(term.args[0])).tolist():
                if cell := RowCell.read_by(semantics.signature, view, index):
                    cells[cell] = None
                    kinds.setdefault(view.name, set()).add((cell.type, index * view.stride % cell.type.bits))
    return list(cells) if any(len(kind) > 1 for kind in kinds.values()) else []


def _floats_of_one_result(semantics: Semantics) -> dict[Operand, tuple[Type, int]]:
    """For a float that comes from more than two floats: each operand's type, and how many of them it gives."""
    operands = {operand.name: operand for operand in semantics.signature.data}
    found: dict[Operand, tuple[Type, int]] = {}
    for output in (output for output in semantics.outputs if isinstance(output.type, Float)):
        views = [view for view in reads(output.body).values() if isinstance(view.type, Float) and view.name in operands]
        if len(views) > 2:
            found |= {operands[v.name]: (v.type, count) for v, count in Counter(views).items() if v.type.bits in WIDTHS}
    return found


def _lane_types(operand: Operand, read: Sequence[Type]) -> tuple[Type, ...]:
    """Those in which the term reads an operand, and the one that the manual gives it."""
    stated = [type for type in (*read, operand.element) if type and type.bits in WIDTHS and type.bits <= operand.bits]
    widest = Int(max(width for width in WIDTHS if width <= operand.bits))
    return tuple(dict.fromkeys(map(signless, stated))) or (widest,)


def _liveliest(semantics: Semantics, data: Sequence[Operand]) -> tuple[tuple[str, int], ...]:
    """The values of masks and immediates under which the data reaches most of the result.

    A corner shows nothing in a lane that is masked off, or that a shift has emptied.
    """
    signature, rng = semantics.signature, inputs.generator("liveliest")
    layout, controls = signature.reads, [operand for operand in signature.inputs if operand not in data]
    setting = {operand.name: operand.values[-1] if operand.values else Int(operand.bits).high for operand in controls}
    samples = np.repeat(inputs.uniform(signature, 2, rng)[None], len(data) + 1, axis=0)
    for changed, operand in zip(samples[1:], data, strict=True):
        changed[:, layout.columns[operand.name]] = inputs.uniform(signature, 2, rng)[:, layout.columns[operand.name]]
    # What an idle lane keeps is no sign of life.
    weights = [1 if operand.name in signature.writes.columns else 4 for operand in data]
    for operand in controls:
        values = operand.values[::-1][:256] if operand.values else (setting[operand.name], 0)
        rows = np.concatenate([samples.reshape(-1, layout.size)] * len(values))
        for name, value in setting.items():
            layout.fill(rows, name, [value])
        layout.fill(rows, operand.name, [value for value in values for _ in range(samples[..., 0].size)])
        results = evaluate(semantics, rows).reshape(len(values), len(data) + 1, -1)
        # By the square root, a little of each operand counts for more than all of one.
        reach = np.sqrt((results[:, 1:] != results[:, :1]).sum(axis=2))
        setting[operand.name] = values[int((reach @ weights).argmax())]
    return tuple(setting.items())


def _other_settings(semantics: Semantics, setting: Mapping[str, int]) -> Iterator[dict[str, int]]:
    """Where an immediate chooses the lanes, any two reads need a value of it that gives each a lane of its own."""
    signature = semantics.signature
    for immediate, output in product(signature.immediates, semantics.outputs):
        values = [setting[immediate.name], *(immediate.values or ())[:256]]
        rows = signature.reads.pack([[setting.get(name, 0) for name in signature.reads.columns]] * len(values))
        operands = signature.reads.split(signature.reads.fill(rows, immediate.name, values))
        lanes = {read: view for read, view in reads(output.body).items() if view.name not in setting}
        if len(lanes) > _MOST_READS or not any(reads(*read.args) for read in lanes):
            continue
        shape = len(values), output.count
        starts = [
            (v, np.broadcast_to(term_values(r.args[0], None, operands), shape) * v.stride) for r, v in lanes.items()
        ]
        inside = [(view.name, start, (start >= 0) & (start < view.bits)) for view, start in starts]
        apart = [p & q & ((x != y) | (m != n)) for (m, x, p), (n, y, q) in combinations(inside, 2)]
        wanted = np.hstack([*apart, *(is_inside for _, _, is_inside in inside)]).astype(bool)
        wanted &= ~wanted[0]
        while wanted.any():
            best = int(wanted.sum(axis=1).argmax())
            yield {**setting, immediate.name: values[best]}
            wanted &= ~wanted[best]


@lru_cache(32)
def _tests(
    operands: tuple[Operand, ...],
    types: tuple[tuple[Operand, tuple[Type, ...]], ...],
    setting: tuple[tuple[str, int], ...],
    immediates: tuple[tuple[str, int], ...],
    draw: int,
) -> Rows:
    signature, own = Signature(operands, ()), dict(types)
    maker = _RowMaker(signature, dict(setting), draw)
    alike = [tuple(some[min(k, len(some) - 1)] for some in own.values()) for k in range(_READINGS)]
    choices = list(dict.fromkeys([*alike, *islice(product(*own.values()), _READINGS)]))[:_READINGS]
    readings = [dict(zip(own, choice, strict=True)) for choice in choices]
    widths = [width for width in WIDTHS if any(operand.bits >= width for operand in own)]
    # The device may cut an operand into other lanes than the term does.
    uniform = [{op: Int(width) if op.bits >= width else some[0] for op, some in own.items()} for width in widths]
    batches = [batch for reading in readings for batch in maker.edge_tuples(reading)]
    batches += [maker.edge_pairs(reading) for reading in uniform if reading not in readings]
    batches += [batch for reading in uniform for batch in maker.equal_lanes(reading)]
    masks = [operand for operand in signature.data if operand not in own]
    for mask, width in product(masks, WIDTHS):
        batches += [maker.partitioned({mask: Int(width)}, [mask])] if 1 < mask.bits / width <= _ALL_PATTERNS else []
    batches += [batch for operand, some in own.items() for batch in maker.landmarks(operand, some)]
    batches += maker.every_value(readings[0], dict(immediates))
    rows = inputs.finish(signature, np.concatenate(batches))
    rows.flags.writeable = False
    return rows


class _RowMaker:
    """Makes rows with the masks and immediates at one setting. A reading gives each other operand its lanes' type."""

    def __init__(self, signature: Signature, setting: Mapping[str, int], draw: int = 0) -> None:
        self.signature, self.setting, self.rng = signature, setting, inputs.generator("directed", *[draw] * bool(draw))

    def rows(self, count: int, reading: Mapping[Operand, Type], lanes: Mapping[Operand, Words]) -> Rows:
        """An operand that `lanes` leaves out is random."""
        rows, columns = inputs.uniform(self.signature, count, self.rng), self.signature.reads.columns
        for name, value in self.setting.items():
            self.signature.reads.fill(rows, name, [value])
        for operand, values in lanes.items():
            type = reading[operand]
            filled = np.broadcast_to(values, (count, _count(operand, type))).astype(f"<u{type.bits // 8}", order="C")
            rows[:, columns[operand.name]] = filled.view(np.uint8)[:, : operand.size]
        return rows

    def orthogonal(self, reading: Mapping[Operand, Type], order: int, strength: int, places: Sequence[Labels]) -> Rows:
        """Any `strength` lanes with different places take every combination of the first `order` edge values.

        A row is a polynomial over the integers modulo `order`, and a lane holds its value at the lane's place.
        """
        coefficients = np.array(list(product(range(order), repeat=strength)))
        lanes = {
            operand: edges(type)[coefficients @ (place % order) ** np.arange(strength)[:, None] % order]
            for (operand, type), place in zip(reading.items(), places, strict=True)
        }
        return self.rows(len(coefficients), reading, lanes)

    def edge_pairs(self, reading: Mapping[Operand, Type]) -> Rows:
        """In any two lanes that lie near each other, of one operand or of two."""
        return self.orthogonal(reading, EDGES, 2, _places(reading))

    def cell_pairs(self, cells: Sequence[RowCell]) -> Rows:
        """Pairs in cells of unlike types. Where cells overlap, the later one counts."""
        rows, (offset, slope) = self.rows(EDGES**2, {}, {}), np.divmod(np.arange(EDGES**2), EDGES)
        for place, cell in enumerate(cells):
            rows = cell.put(rows, edges(cell.type)[(offset + slope * place) % EDGES])
        return rows

    def edge_tuples(self, reading: Mapping[Operand, Type]) -> Iterator[Rows]:
        """Pairs in any two lanes at all, and triples of extremes in lanes that lie near each other."""
        places = _places(reading)
        yield self.edge_pairs(reading)
        if max(place[-1] for place in places) >= EDGES:
            yield self.orthogonal(reading, EDGES, 2, [place // EDGES for place in places])
        if sum(map(len, places)) > 2:
            yield self.orthogonal(reading, EXTREMES, 3, places)

    def lone_pairs(self, read: Mapping[Operand, tuple[Type, int]]) -> Iterator[Rows]:
        """Pairs beside ordinary floats. A third edge value may make the result a NaN, which hides its other bits."""
        reading = {operand: type for operand, (type, _) in read.items()}
        periods = {op: min(1 << (n - 1).bit_length(), _LONGEST_PERIOD, _count(op, t)) for op, (t, n) in read.items()}
        groups = [(op, slice(first, None, period)) for op, period in periods.items() for first in range(period)]
        offset, slope = np.divmod(np.arange(EDGES**2)[:, None], EDGES)
        for pair in combinations(groups, 2):
            lanes = {op: self.rng.choice(ordinary(t), (EDGES**2, _count(op, t))) for op, t in reading.items()}
            for number, (operand, group) in enumerate(pair):
                places = 2 * np.arange(lanes[operand][:, group].shape[1]) + number
                lanes[operand][:, group] = edges(reading[operand])[(offset + slope * places) % EDGES]
            yield self.rows(EDGES**2, reading, lanes)

    def equal_lanes(self, reading: Mapping[Operand, Type]) -> Iterator[Rows]:
        """Lanes that equal others of their operand, lanes of two values, and lanes that equal another operand's."""
        yield self.orthogonal(reading, EXTREMES, 2, [np.array([number]) for number in range(len(reading))])
        for count in sorted({_count(operand, type) for operand, type in reading.items()}):
            alike = [operand for operand, type in reading.items() if _count(operand, type) == count]
            type, subsets = reading[alike[0]], _subsets(count)
            if count > 1:
                yield self.partitioned(reading, alike)
                extremes = edges(type)[: 5 if count <= 4 else 2]
                plain = self.distinct((len(subsets), 1))
                for one, other in combinations([*extremes, plain], 2):
                    yield self.rows(len(subsets), reading, dict.fromkeys(alike, np.where(subsets, one, other)))
            for first, second in list(combinations(alike, 2))[:3]:
                values = self.distinct(subsets.shape)
                changed = values ^ np.uint64(1) << self.rng.integers(type.bits, size=subsets.shape, dtype=np.uint64)
                yield self.rows(len(subsets), reading, {first: values, second: np.where(subsets, values, changed)})

    def partitioned(self, reading: Mapping[Operand, Type], alike: Sequence[Operand]) -> Rows:
        """Patterns of equal lanes in operands that have the same number of them."""
        count = _count(alike[0], reading[alike[0]])
        # The bytes of what the manual says is one number are no lanes, and their patterns are thousands.
        most = 4 if all(map(is_scalar, alike)) else _ALL_PATTERNS
        labels = _partitions(count) if count <= most else _few_partitions(count)
        drawn = {operand: np.take_along_axis(self.distinct(labels.shape), labels, 1) for operand in alike}
        return self.rows(len(labels), reading, drawn)

    def distinct(self, shape: tuple[int, ...]) -> Words:
        """Random values that differ within a row, even in their lowest byte."""
        low = self.rng.integers(256, size=(shape[0], 1)) + (2 * self.rng.integers(128) + 1) * np.arange(shape[1])
        high = self.rng.integers(1 << 56, size=shape, dtype=np.uint64)
        return np.asarray(high << np.uint64(8) | (low % 256).astype(np.uint64))

    def landmarks(self, operand: Operand, types: Sequence[Type]) -> Iterator[Rows]:
        """Each landmark in every lane of each type, and each small number in the operand as a whole."""
        for type in types:
            marks = landmarks(type)
            positions = np.arange(len(marks))[:, None] + np.arange(_count(operand, type))
            yield self.rows(len(marks), {operand: type}, {operand: marks[positions % len(marks)]})
        if Int(operand.bits) not in types and operand.bits <= _WIDEST_NUMBER:
            small = list(map(Int(operand.bits).wrap, SMALL))
            yield self.signature.reads.fill(self.rows(len(small), {}, {}), operand.name, small)

    def every_value(self, reading: Mapping[Operand, Type], immediates: Mapping[str, int]) -> Iterator[Rows]:
        """Each value of an immediate, beside random lanes and beside each edge value."""
        for operand in self.signature.inputs:
            bits = min(immediates.get(operand.name, 0), operand.bits, WIDEST_IMMEDIATE)
            signed = range(-(1 << bits) // 2 * (bits < operand.bits), 1 << bits)
            values = [value % (1 << operand.bits) for value in (signed if bits else operand.values or ())]
            short = values if bits <= 8 else range(256)
            for offset in range(-1, EDGES) if values else ():
                others, chosen = (reading.items(), short) if offset >= 0 else ((), values)
                lanes = {op: edges(type)[(offset + np.arange(_count(op, type))) % EDGES] for op, type in others}
                yield self.signature.reads.fill(self.rows(len(chosen), reading, lanes), operand.name, chosen)


def is_scalar(operand: Operand) -> bool:
    return operand.element is not None and operand.element.bits == operand.bits


def _count(operand: Operand, type: Type) -> int:
    return -(-operand.bits // type.bits)


def _places(reading: Mapping[Operand, Type]) -> list[Labels]:
    """A number for each lane of each operand. Those of lane 0 come first, then those of lane 1."""
    return [np.arange(_count(*item)) * len(reading) + number for number, item in enumerate(reading.items())]


@cache
def _partitions(count: int) -> Labels:
    """Every way for some lanes to be equal."""
    found = [[0]]
    for _ in range(count - 1):
        found = [[*labels, label] for labels in found for label in range(max(labels) + 2)]
    return np.array(found)


@cache
def _few_partitions(count: int) -> Labels:
    """Runs, repetitions, a mirror image, and each two lanes equal, or as many of those as the limit allows."""
    lanes = np.arange(count)
    steps = [1 << power for power in range(count.bit_length())]
    regular = [*(lanes // step for step in steps), *(lanes % step for step in steps), np.minimum(lanes, lanes[::-1])]
    pairs = sorted(combinations(range(count), 2), key=lambda pair: (pair[1] - pair[0]).bit_count())[:_MOST_PATTERNS]
    return np.array([*regular, *(np.where(lanes == second, first, lanes) for first, second in pairs)])


@cache
def _subsets(count: int) -> NDArray[np.bool_]:
    """Every set of a few lanes. Of more: each lane alone, each run from the start, strides, and their complements."""
    lanes = np.arange(count)
    if count <= _ALL_PATTERNS:
        return np.asarray(np.arange(1 << count)[:, None] >> lanes & 1 == 1)
    strides = lanes >> np.arange(count.bit_length())[:, None] & 1 == 1
    ends = lanes[:: -(-count // 16), None]
    some = np.concatenate([lanes == lanes[:_MOST_PATTERNS, None], lanes < ends, strides])
    return np.concatenate([some, ~some])
