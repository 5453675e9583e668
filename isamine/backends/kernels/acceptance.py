"""Decides whether a kernel is right, on inputs made to catch it out. Any device's kernel is judged here."""

from collections.abc import Callable, Iterator, Sequence
from itertools import permutations
from math import prod
from typing import Literal, get_args

import numpy as np

from isamine.backends.kernels import references
from isamine.backends.kernels.intervals import Bounds
from isamine.backends.kernels.nests import Tensor, only
from isamine.backends.kernels.problems import Array, Attention, Contraction, Map, Problem, Reduction, Rows, Sparse
from isamine.backends.kernels.references import view
from isamine.ir import rounding
from isamine.ir.types import F16, Float, Int

Seed = np.random.Generator | int | None
Run = Callable[[Sequence[Sequence[Array]]], None]
"""Calls a kernel once for each list of arrays: its inputs, and last its output, which it overwrites in place.

The calls should share one process and one set of buffers, so that a stale result shows. It raises DeviceFault.
"""
Kind = Literal["ordinary", "whole", "extreme", "special"]
"""`whole` has small integers, whose sums are exact. `special` has a few infinities, NaNs and subnormals."""
KINDS: tuple[Kind, ...] = get_args(Kind)
_SUBNORMALS = 64
"""In one factor. Some processors take a hundred times as long over each."""


class KernelTrial:
    """Inputs and the results that they must give. One can judge many kernels for the same problem."""

    def __init__(self, problem: Problem, seed: Seed = None, kinds: Sequence[Kind] = KINDS) -> None:
        self.problem, rng = problem, np.random.default_rng(seed)
        with np.errstate(all="ignore"):
            made: list[tuple[str, list[Array]]] = [(kind, sample(problem, kind, rng)) for kind in kinds]
        if isinstance(problem, Reduction) and "extreme" in kinds:
            made += [("spiked", spike) for spike in spikes(problem, rng)]
        if isinstance(problem, Contraction) and "special" in kinds:
            made += [("subnormal", inputs) for inputs in subnormal_factors(problem, rng)]
        self.cases = [(kind, inputs, references.expected(problem, inputs)) for kind, inputs in made]

    def fault(self, run: Run) -> str | None:
        """Why the kernel is wrong, if it is. Raises DeviceFault."""
        calls = [[*inputs, self._poison(bounds)] for _, inputs, bounds in self.cases]
        run(calls)
        for (kind, _, bounds), (*_, output) in zip(self.cases, calls, strict=True):
            if wrong := mistake(output, bounds, signed=isinstance(self.problem, Map) and not self.problem.departs):
                return f"On {kind} inputs, {wrong}"
        return None

    def _poison(self, bounds: Bounds) -> Array:
        """An output that is wrong in every element."""
        low, output = bounds[0], self.problem.output
        if isinstance(output.type, Float):
            return np.where(np.isnan(low), 0, np.nan).astype(output.dtype)
        return np.array(low.astype(output.dtype) ^ output.dtype.type(0x55))


def mistake(output: Array, bounds: Bounds, signed: bool = False) -> str | None:
    """Names the first element that lies outside its bounds. If `signed`, an exact zero must have the right sign."""
    low, high = bounds
    with np.errstate(invalid="ignore"):
        found = output.astype(np.float64) if low.dtype == np.float64 else output.astype(low.dtype)
        right = np.less_equal(low, found) & np.less_equal(found, high)
        if signed and low is high and low.dtype == np.float64:
            right &= np.signbit(found) == np.signbit(low)
        if right.all():
            return None
        if low.dtype == np.float64:
            right |= np.isnan(found) & (np.isnan(low) | (np.equal(low, -np.inf) & np.equal(high, np.inf)))
    if right.all():
        return None
    at = np.unravel_index(np.argmin(right), right.shape)
    wanted = str(low[at]) if str(low[at]) == str(high[at]) else f"between {low[at]} and {high[at]}"
    place, count = ", ".join(map(str, at)), right.size - int(right.sum())
    return f"out[{place}] is {found[at]} and should be {wanted}. Of {right.size:,} elements, {count:,} are wrong."


def sample(problem: Problem, kind: Kind, rng: np.random.Generator) -> list[Array]:
    made = []
    for number, tensor in enumerate(problem.inputs):
        if isinstance(tensor.type, Float):
            # A scale that is infinite, a masked key that is a NaN, or an infinity before a sum has no one right result.
            plain = problem.departs or isinstance(problem, Attention) or (isinstance(problem, Rows) and number > 0)
            plain |= isinstance(problem, Contraction) and not problem.is_plain
            numbers = _floats(problem, tensor, tensor.type, "extreme" if plain and kind == "special" else kind, rng)
        else:
            numbers = _integers(tensor, tensor.type, kind, rng)
        made.append(numbers.astype(tensor.dtype).reshape(tensor.shape))
    if isinstance(problem, Sparse):
        made[:2] = _structure(problem, kind, rng)
        if problem.semiring == "or-and":
            made[2:] = [np.multiply(array, rng.random(array.shape) < 0.3) for array in made[2:]]
        if problem.semiring != "plus-times" and kind in ("whole", "extreme"):
            _decide_rows(problem, made, last=kind == "whole")
    return made


def _decide_rows(problem: Sparse, made: list[Array], last: bool) -> None:
    """Makes each row's last entry, or its first, the only one that counts."""
    starts = made[0].astype(np.int64)
    places = (starts[1:] - 1 if last else starts[:-1])[starts[1:] > starts[:-1]]
    if problem.semiring == "or-and":
        made[2][:], made[3][:] = 0, 1
    made[2][places] = 1 if problem.semiring == "or-and" else -(2.0**40)


def spikes(problem: Reduction, rng: np.random.Generator) -> Iterator[list[Array]]:
    """For an extreme: level inputs with one element that stands out. Random ones would hide a part that is skipped."""
    if problem.op == "sum" or not problem.formula.reads or not all(problem.extents):
        return
    access, last, folded = problem.formula.accesses[0], problem.depth - 1, only(problem.extents, problem.folded)
    for place in {0, last, last // 2, *(max(last - int(rng.integers(n, 4 * n)), 0) for n in (1, 4, 16, 64))}:
        made: list[Array] = [np.full(tensor.shape, 5, tensor.dtype) for tensor in problem.inputs]
        walked = view(made[problem.inputs.index(access.tensor)], access, problem.extents)
        sizes = zip(np.unravel_index(place, folded), folded, walked.shape, strict=True)
        walked[tuple(at if min(some) > 1 else slice(None) for at, *some in sizes)] = 9 if problem.op == "max" else 1
        yield made


def subnormal_factors(problem: Contraction, rng: np.random.Generator) -> Iterator[list[Array]]:
    """One factor has only zeros and a few subnormals, and the other is huge. Ordinary values would hide a flush."""
    names = [tensor.name for tensor in problem.inputs]
    places = [names.index(factor.tensor.name) for factor in problem.factors]
    if problem.departs or not problem.is_plain or not all(problem.extents):
        return
    for small, large in permutations(places):
        narrow, wide = problem.inputs[small].type, problem.inputs[large].type
        if isinstance(narrow, Float) and isinstance(wide, Float):
            made = sample(problem, "whole", rng)
            made[large] = np.ldexp(made[large].astype(np.float64), -wide.lowest_exponent - 8).astype(made[large].dtype)
            made[small] = np.zeros_like(made[small])
            subnormals = rounding.reals(rng.integers(1, 1 << narrow.fraction, _SUBNORMALS), narrow)
            np.put(made[small], rng.integers(made[small].size, size=_SUBNORMALS), subnormals)
            yield made


def _integers(tensor: Tensor, type: Int, kind: Kind, rng: np.random.Generator) -> Array:
    size = prod(tensor.shape)
    if kind == "whole":
        return rng.integers(-3 * type.signed, 4, size)
    if kind == "extreme":
        edges = [type.low, type.low, type.high, type.high, type.high - 1, type.high // 2 + 1, 0, 1, -type.signed]
        return rng.choice(np.array(edges, tensor.dtype), size)
    if kind == "special":
        return np.full(size, type.low or type.high, tensor.dtype)
    return np.frombuffer(rng.bytes(tensor.bytes), tensor.dtype)


def _floats(problem: Problem, tensor: Tensor, format: Float, kind: Kind, rng: np.random.Generator) -> Array:
    size = prod(tensor.shape)
    if kind == "whole":
        return rng.integers(-3, 4, size).astype(np.float32)
    numbers = rng.standard_normal(size, np.float64 if format.bits == 64 else np.float32)
    if kind == "extreme":
        # Sums stay finite, since the order of the terms decides whether one overflows.
        reach = 2 if format is F16 or isinstance(problem, Attention) else 16 // max(len(problem.inputs) - 1, 1)
        numbers = np.ldexp(numbers, rng.integers(-reach, reach + 1, size, np.int8)) * (rng.random(size) < 0.9)
    if kind == "special" and size:
        patterns = [format.infinity, format.infinity | format.pattern.low, format.nan, 1, format.pattern.low]
        count = min(len(patterns), size // 8 + 1)
        if isinstance(problem, Map):
            patterns += [format.infinity - 1, format.infinity - 1 | format.pattern.low, 2 * format.quiet]
            count = size // 4 + 1
            numbers = np.ldexp(numbers, rng.integers(-4, 8, size, np.int8))
        chosen = np.resize(rng.permutation(np.array(patterns, np.int64)), count)
        numbers[rng.integers(size, size=count)] = rounding.reals(chosen, format)
    return numbers


def _structure(problem: Sparse, kind: Kind, rng: np.random.Generator) -> list[Array]:
    """Rows of uneven lengths. The extremes have empty rows, a long one, and the first and last columns."""
    starts, columns, _, other = problem.inputs
    rows, width = starts.shape[0] - 1, other.shape[0]
    entries = columns.shape[0] if rows and width else 0
    owners = rng.integers(max(rows, 1), size=entries)
    chosen = rng.integers(max(width, 1), size=columns.shape)
    if kind == "extreme":
        owners, chosen = owners * (owners % 3 != 1), np.where(chosen % 2, chosen, (chosen % 4 == 0) * max(width - 1, 0))
    chosen[:entries] = chosen[:entries][np.lexsort((chosen[:entries], owners))]
    ends = np.cumsum(np.bincount(owners, minlength=rows))
    return [np.concatenate([[0], ends]).astype(starts.dtype), chosen.astype(columns.dtype)]
