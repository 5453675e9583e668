"""`exp2`, `log2` and `tanh` on `f32`, as polynomials in generic operations."""

from collections.abc import Callable
from functools import cache
from math import e, inf, log2, sqrt

import numpy as np
from numpy.typing import NDArray

from isamine.backends.compiler import graph
from isamine.backends.compiler.graph import Node
from isamine.backends.kernels.arithmetic import Arithmetic, recast

Reals = NDArray[np.float64]
LOG2_E = log2(e)
_ROUNDS = 1.5 * 2**23 + 126
"""A sum with this holds the nearest whole number in its low bits, as the exponent of half its power of two."""
_SMALL = 0.55


def _growth(f: Reals) -> Reals:
    return np.asarray(2 * np.expm1(f / LOG2_E) / f)


def _slope(f: Reals) -> Reals:
    return np.log1p(f) * LOG2_E / f


def _flattening(square: Reals) -> Reals:
    return np.tanh(np.sqrt(square)) / np.sqrt(square)


@cache
def _coefficients(function: Callable[[Reals], Reals], low: float, high: float, degree: int) -> list[float]:
    """Those of the polynomial through Chebyshev's points, the highest first. The points are moved off 0."""
    points = (low + high) / 2 + (high - low) / 2 * np.cos(np.pi * (np.arange(degree + 1) + 0.5) / (degree + 1)) + 1e-9
    return [float(each) for each in np.polyfit(points, function(points), degree)]


def _polynomial(do: Arithmetic, x: Node, coefficients: list[float]) -> Node:
    value = graph.number(coefficients[0], x.type, x.lanes)
    for each in coefficients[1:]:
        value = do.multiply_add(x, value, each)
    return value


def falling(do: Arithmetic, x: Node) -> Node:
    """`exp2` of what is 129 at most. A result below the least normal number is 0."""
    x = do("greater", -126, x)
    rounded = do("addf", x, _ROUNDS)
    rest = do("subf", x, do("subf", rounded, _ROUNDS))
    twice = _polynomial(do, rest, [*_coefficients(_growth, -0.5, 0.5, 4), 2])
    return do("mulf", twice, recast(do("shli", do.bits(rounded), 23), x.type))


def _exp2(do: Arithmetic, x: Node) -> Node:
    return falling(do, do("lesser", 129, x))


def _log2(do: Arithmetic, x: Node) -> Node:
    is_small, least = do("folt", x, 2.0**-126), graph.pattern(sqrt(0.5), x.type)
    shifted = do("subi", do.bits(do("select", is_small, do("mulf", x, 2.0**23), x)), least)
    power = do.apply("sitofp", x.type, do("shrsi", shifted, 23))
    rest = do("subf", recast(do("addi", do("andi", shifted, (1 << 23) - 1), least), x.type), 1)
    slope = _polynomial(do, rest, _coefficients(_slope, sqrt(0.5) - 1, sqrt(2) - 1, 8))
    value = do.multiply_add(rest, slope, do("select", is_small, do("subf", power, 23), power))
    beyond = do("select", do("foeq", x, 0), -inf, do("sqrt", x))
    return do("select", do("andi", do("fogt", x, 0), do("folt", x, inf)), value, beyond)


def _tanh(do: Arithmetic, x: Node) -> Node:
    size = do("absf", x)
    far = do("subf", 1, do("divf", 2, do("addf", _exp2(do, do("mulf", size, 2 * LOG2_E)), 1)))
    near = do("mulf", size, _polynomial(do, do("mulf", x, x), _coefficients(_flattening, 0, _SMALL**2, 4)))
    return do("copysign", do("select", do("folt", size, _SMALL), near, far), x)


FUNCTIONS = {"exp2": _exp2, "log2": _log2, "tanh": _tanh}
