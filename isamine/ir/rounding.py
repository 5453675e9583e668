"""Correctly rounded floating-point arithmetic over arrays, in every format and rounding mode."""

from collections.abc import Callable
from typing import Literal, get_args

import numpy as np
from numpy.typing import NDArray

from isamine.ir.types import F16, F32, F64, Array, Float

Mode = Literal["nearest", "down", "up", "zero", "away"]
"""`nearest` sends a tie to the even neighbour, and `away` to the one farther from zero."""
MODES: tuple[Mode, ...] = get_args(Mode)
Reals = NDArray[np.float64]


def reals(patterns: Array, format: Float) -> Reals:
    """The numbers that bit patterns stand for. Every format fits a double exactly."""
    return patterns.astype(f"<i{format.bits // 8}").view(format.dtype).astype(np.float64)


def is_nan(patterns: Array, format: Float) -> NDArray[np.bool_]:
    return patterns & format.magnitude > format.infinity


def integral(values: Reals, mode: Mode) -> Reals:
    """Rounds to whole numbers, keeping the sign of zero."""
    if mode == "away":
        whole = np.trunc(values)
        return np.where(np.abs(values - whole) >= 0.5, whole + np.sign(values), whole)
    return np.asarray({"nearest": np.rint, "down": np.floor, "up": np.ceil, "zero": np.trunc}[mode](values))


def patterns(values: Reals, format: Float, mode: Mode = "nearest") -> Array:
    """Rounds doubles to a format."""
    if format is not F64 and not (mode == "nearest" and format in (F32, F16)):
        # Rounding is done here, since ml_dtypes goes through float32 and so would round twice.
        step = np.maximum(np.frexp(values)[1] - 1, format.lowest_exponent) - format.fraction
        rounded = np.ldexp(integral(np.ldexp(values, -step), mode), step)
        inward = {"zero": True, "down": values > 0, "up": values < 0}.get(mode, False)
        largest = reals(np.array([format.infinity - format.ieee]), format)[0]
        overflow = np.copysign(np.where(inward & np.isfinite(values), largest, np.inf), values)
        values = np.where(np.abs(rounded) > largest, overflow, rounded)
    return values.astype(format.dtype).view(f"<i{format.bits // 8}").astype(np.int64)


def _sum_to_odd(a: Reals, b: Reals, mode: Mode) -> Reals:
    """A sum whose last bit is set if it is inexact, so that rounding it to a narrower format rounds only once."""
    total = -(-a - b) if mode == "down" else a + b  # Rounding down, a cancelled sum is -0.
    partner = total - a
    error = (a - (total - partner)) + (b - partner)
    move = np.isfinite(total) & (error != 0) & (total.view(np.int64) & 1 == 0)
    return np.where(move, np.nextafter(total, np.copysign(np.inf, error)), total)


_NATIVE: dict[str, Callable[..., Reals]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "sqrt": np.sqrt,
}


def arithmetic(name: str, format: Float, mode: Mode, *args: Reals) -> Array:
    """The patterns of `add`, `sub`, `mul`, `div`, `sqrt` or `fma`, rounded once."""
    if format is F64:
        native = mode == "nearest" and name in _NATIVE
        return patterns(_NATIVE[name](*args) if native else _with_mpfr(name, mode, *args), F64)
    # A double holds a product of narrower floats exactly, and enough of a quotient or root to round it rightly.
    if name == "fma":
        exact = _sum_to_odd(args[0] * args[1], args[2], mode)
    elif name in ("add", "sub"):
        exact = _sum_to_odd(args[0], args[1] if name == "add" else -args[1], mode)
    else:
        exact = _NATIVE[name](*args)
    return patterns(exact, format, mode)


def scaled(values: Reals, powers: Array, format: Float, mode: Mode) -> Array:
    """The patterns of `values * 2**powers`."""
    if format is not F64 or mode == "nearest":
        most = 4000 if format is F64 else 600
        return patterns(np.ldexp(values, np.clip(powers, -most, most).astype(np.int64)), format, mode)
    return patterns(_with_mpfr("ldexp", mode, values, np.clip(powers, -4000, 4000).astype(np.float64)), F64)


def _with_mpfr(name: str, mode: Mode, *args: Reals) -> Reals:
    import gmpy2

    context = gmpy2.ieee(64)
    context.round = {"down": gmpy2.RoundDown, "up": gmpy2.RoundUp, "zero": gmpy2.RoundToZero}.get(mode, 0)

    def ldexp(value: float, power: float) -> object:
        return context.mul(value, gmpy2.mpfr(2) ** int(power))

    function = ldexp if name == "ldexp" else getattr(context, name)
    return np.asarray(np.frompyfunc(function, len(args), 1)(*args), np.float64)
