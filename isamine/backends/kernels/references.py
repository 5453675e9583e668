"""The right results of a problem: exact, or in double precision with the error that its type and length allow."""

from collections.abc import Mapping, Sequence
from math import prod, sqrt

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import NDArray

from isamine.backends.codegen.arguments import Array
from isamine.backends.kernels import intervals, problems
from isamine.backends.kernels.intervals import Bounds, around
from isamine.backends.kernels.nests import Access, Formula, Shape, only
from isamine.backends.kernels.problems import Attention, Contraction, Folded, Map, Problem, Reduction, Rows, Sparse
from isamine.ir import rounding
from isamine.ir.expr import postorder
from isamine.ir.integers import wrapped
from isamine.ir.terms import Term
from isamine.ir.types import F32, Float, Int, Type

Reals = NDArray[np.float64]
_ROWS = 1 << 22
"""Elements of a temporary."""


def share(type: Type, length: int) -> float:
    """How far a sum of so many values may be off, as a share of the sum of their magnitudes."""
    return (4 + 2 * sqrt(length)) * 2.0**-type.fraction if isinstance(type, Float) else 0


def _rounding(problem: Problem) -> float:
    """How far each product may be off, as a share of it."""
    kind = problem.factors[0].type if problem.departs and isinstance(problem, Contraction) else None
    return 2.0 ** -(kind.fraction + 1) if isinstance(kind, Float) else 0


def tolerance(problem: Problem) -> str:
    """What `expected` allows, in words."""
    terms = postorder([formula.term for formula in vars(problem).values() if isinstance(formula, Formula)])
    approximates = "Each exp2, log2 or tanh may be off by 2^-21." * any(term.op in intervals.ABSOLUTE for term in terms)
    match problem:
        case Map() | Reduction(op="max" | "min") | Folded(kind=Int()) | Sparse(semiring="min-plus" | "or-and"):
            text = approximates or "Exact."
        case Folded():
            bound = share(problem.kind, problem.depth) + _rounding(problem)
            text = f"A sum may be off by {bound:.1e} of its terms' magnitudes. {approximates}".strip()
        case _:
            text = "A sum of n values may be off by 4 + 2 sqrt(n) units in the last place of their magnitudes' sum."
    return text + " That holds only for finite, normal numbers." * problem.departs


def expected(problem: Problem, inputs: Sequence[Array]) -> Bounds:
    with np.errstate(all="ignore"):
        given = {tensor.name: array for tensor, array in zip(problem.inputs, inputs, strict=True)}
        if isinstance(problem, Map):
            return _formula(problem.formula, given, problem.output.shape, {})
        if isinstance(problem, Folded):
            return _folded(problem, given)
        reals = (array.astype(np.float64) for array in inputs)
        if isinstance(problem, Sparse):
            low, high = _sparse(problem, *inputs)
        elif isinstance(problem, Rows):
            low, high = _rows(problem, *reals)
        else:
            assert isinstance(problem, Attention)
            low, high = _attention(problem, *reals)
        if isinstance(format := problem.output.type, Float):
            low, high = (rounding.reals(rounding.patterns(e.astype(np.float64), format), format) for e in (low, high))
        return low, high


def view(array: Array, access: Access, extents: Shape) -> Array:
    """The elements that an access walks, with a size of 1 where it stands still."""
    if not all(extents):
        return np.zeros(extents, array.dtype)
    sizes = [extent if stride else 1 for extent, stride in zip(extents, access.strides, strict=True)]
    return as_strided(array.reshape(-1)[access.offset :], sizes, [stride * array.itemsize for stride in access.strides])


def _formula(formula: Formula, given: Mapping[str, Array], extents: Shape, known: Mapping[Term, Bounds]) -> Bounds:
    views = {hole: view(given[access.tensor.name], access, extents) for hole, access in formula.reads}
    return intervals.evaluate(formula.term, {**known, **{h: (v, v) for h, v in views.items()}}, extents)


def _folded(problem: Folded, given: dict[str, Array]) -> Bounds:
    kept = only(problem.extents, problem.kept)
    if isinstance(problem, Reduction):
        low, high = _reduced(problem, _formula(problem.formula, given, problem.extents, {}))
    else:
        assert isinstance(problem, Contraction)
        low, high = _contracted(problem, given)
    totals: Bounds = (low.reshape(kept),) * 2 if low is high else (low.reshape(kept), high.reshape(kept))
    low, high = _formula(problem.epilogue, given, kept, {problems.total(problem.kind): totals})
    return low.reshape(problem.output.shape), high.reshape(problem.output.shape)


def _is_whole(*arrays: Array) -> bool:
    return all(np.array_equal(array, np.rint(array)) for array in arrays)


def _error(type: Type, length: int, magnitude: Array, whole: bool) -> Array:
    """Whole numbers add up exactly in any order, while they are small. So a missing term always shows on those."""
    assert isinstance(type, Float)
    return np.where(whole & np.less(magnitude, 2.0**type.fraction), 0, np.multiply(magnitude, share(type, length)))


def _reduced(problem: Reduction, ends: Bounds) -> Bounds:
    axes = tuple(problem.folded)
    if problem.op != "sum":
        pick = np.max if problem.op == "max" else np.min
        return np.asarray(pick(ends[0], axes)), np.asarray(pick(ends[1], axes))
    low, high = (np.asarray(np.sum(array, axes, keepdims=True)).reshape(-1) for array in ends)
    if isinstance(kind := problem.kind, Int):
        low, high = (wrapped(array, kind).astype(np.int64) for array in (low, high))
        return (low,) * 2 if ends[0] is ends[1] else (low, high)
    magnitude = np.maximum(*map(np.abs, ends)).sum(axes, keepdims=True).reshape(-1)
    error = _error(problem.kind, problem.depth, magnitude, _is_whole(*ends))
    error = np.add(error, np.greater(error, 0) * problem.depth * 2.0**kind.lowest_exponent)
    return around(low, error)[0], around(high, error)[1]


def _contracted(problem: Contraction, given: Mapping[str, Array]) -> Bounds:
    kind, extents = problem.kind, problem.extents
    arrays = [given[factor.tensor.name] for factor in problem.factors]
    if problem.padding:
        arrays[0] = np.pad(arrays[0], [(size, size) for size in problem.padding])

    def contract(values: Sequence[Array]) -> Array:
        views = [view(array, access, extents) for array, access in zip(values, problem.factors, strict=True)]
        lacking = [loop for loop, extent in enumerate(extents) if all(array.shape[loop] != extent for array in views)]
        words: list[object] = [x for loop in lacking for x in (np.ones(extents[loop], values[0].dtype), [loop])]
        for walked in views:
            moving = [loop for loop, extent in enumerate(extents) if walked.shape[loop] == extent]
            words += [walked.reshape([extents[loop] for loop in moving]), moving]
        return np.asarray(np.einsum(*words, problem.kept, optimize=("greedy", 1 << 30)))  # type: ignore[call-overload]

    if isinstance(kind, Int):
        fits = sum(factor.type.bits for factor in problem.factors) + problem.depth.bit_length() < 53
        exact = contract([array.astype(np.float64 if fits else np.int64) for array in arrays]).astype(np.int64)
        return (wrapped(exact.reshape(-1), kind),) * 2
    reals = [array.astype(np.float64) for array in arrays]
    sizes = [np.where(np.isfinite(array), np.abs(array), 0) for array in reals]
    error = _error(kind, problem.depth, magnitude := contract(sizes), whole := _is_whole(*reals))
    underflow = problem.depth * 2.0**kind.lowest_exponent
    rounded = np.multiply(magnitude, _rounding(problem)) + underflow
    return around(contract(reals), error if whole else np.add(error, rounded))


def _softmax(scores: Reals) -> tuple[Reals, Reals]:
    """The shares, and the relative error of each."""
    shifted = scores - scores.max(-1, keepdims=True, initial=-np.inf)
    powers = np.exp(shifted)
    error = share(F32, scores.shape[-1]) + 2 * intervals.RELATIVE - np.maximum(shifted, -100) * 2.0**-22
    return powers / powers.sum(-1, keepdims=True), error


def _rows(problem: Rows, x: Reals, scale: Reals | float = 1.0, shift: Reals | float = 0.0) -> Bounds:
    if problem.op == "softmax":
        shares, error = _softmax(x)
        return around(shares, shares * error + 2.0**-124)
    length = x.shape[-1]
    centres, bound = problem.op == "layernorm", share(F32, length)
    drift = bound * np.abs(x).sum(-1, keepdims=True) / length if centres else 0
    centred = x - x.sum(-1, keepdims=True) / length if centres else x
    inverse = 1 / np.sqrt(np.square(centred).sum(-1, keepdims=True) / length + problem.epsilon)
    normal = centred * inverse
    error = drift * inverse + np.abs(normal) * (bound + np.square(drift * inverse))
    return around(normal * scale + shift, error * np.abs(scale) + np.abs(shift) * 2.0**-23 + 2.0**-124)


def _attention(problem: Attention, q: Reals, k: Reals, v: Reals) -> Bounds:
    value, error = np.zeros(problem.output.shape), np.zeros(problem.output.shape)
    keys, scale = k.shape[-2], 1 / sqrt(max(q.shape[-1], 1))
    step = max(_ROWS // max(keys, 1), 1)
    for head in np.ndindex(q.shape[:-2]):
        for first in range(0, q.shape[-2], step):
            rows = (*head, slice(first, first + step))
            scores = q[rows] @ k[head].T * scale
            if problem.causal:
                scores[np.arange(keys) > np.arange(first, first + len(scores))[:, None]] = -np.inf
            drift = (np.abs(q[rows]) @ np.abs(k[head]).T).max(-1, keepdims=True, initial=0) * scale
            shares, relative = _softmax(scores)
            relative = relative + np.expm1(2 * drift * share(F32, q.shape[-1])) + share(F32, keys)
            # Matrix units take the shares in the values' own type.
            format = problem.inputs[2].type
            relative += 2.0**-format.fraction if isinstance(format, Float) else 0
            value[rows], error[rows] = shares @ v[head], (shares * relative + 2.0**-100) @ np.abs(v[head])
    return around(value, error)


def _sparse(problem: Sparse, starts: Array, columns: Array, values: Array, other: Array) -> Bounds:
    lengths = np.diff(starts)
    filled, first = np.flatnonzero(lengths), np.asarray(starts[:-1][lengths > 0], np.int64)
    used = slice(int(starts[-1]))
    table = other.reshape(len(other), prod(other.shape[1:]))
    result = np.full((len(lengths), table.shape[1]), np.inf if problem.semiring == "min-plus" else 0.0)
    magnitude = np.zeros_like(result)
    for column in range(table.shape[1] if len(filled) else 0):
        left, right = values[used], table[:, column][columns[used]]  # type: ignore[index]
        if problem.semiring == "min-plus":
            result[filled, column] = np.fmin(np.fmin.reduceat(np.add(left, right), first), np.inf)
        elif problem.semiring == "or-and":
            result[filled, column] = np.logical_or.reduceat(np.logical_and(left, right), first)
        else:
            products = np.multiply(left, right, dtype=np.float64)
            result[filled, column] = np.add.reduceat(products, first)
            magnitude[filled, column] = np.add.reduceat(np.abs(products), first)
    kind, longest = problem.output.type, int(lengths.max(initial=0))
    if problem.semiring != "plus-times" or not isinstance(kind, Float):
        return (result.reshape(problem.output.shape),) * 2
    whole = _is_whole(values, other)
    error = np.add(_error(kind, longest, magnitude, whole), 0 if whole else longest * 2.0**kind.lowest_exponent)
    return around(result.reshape(problem.output.shape), error.reshape(problem.output.shape))
