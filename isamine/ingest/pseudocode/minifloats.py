"""Floats of four and six bits, which have neither infinity nor NaN and so travel as integers."""

import numpy as np

from isamine.ir import build, floats
from isamine.ir.integers import TABLE
from isamine.ir.rounding import Mode, patterns
from isamine.ir.terms import Term
from isamine.ir.types import F32, F64, Int

MINIFLOATS = {"fp4": (2, 1), "fp6": (2, 3), "bf6": (3, 2), "e2m1": (2, 1), "e2m3": (2, 3), "e3m2": (3, 2)}
"""The exponent and fraction bits of each."""


def _magnitudes(exponent: int, fraction: int) -> list[float]:
    lowest = 2 - (1 << exponent - 1)
    codes = [divmod(code, 1 << fraction) for code in range(1 << exponent + fraction)]
    return [(bool(power) + digits / (1 << fraction)) * 2.0 ** (max(power, 1) - 1 + lowest) for power, digits in codes]


def widened(code: Term, exponent: int, fraction: int) -> Term:
    """The f32 that the code of a minifloat stands for."""
    values = np.array(_magnitudes(exponent, fraction))
    table = patterns(np.concatenate([values, -values]), F32)
    return build.reinterpret(F32, TABLE(code, attr=tuple(int(pattern) for pattern in table)))


def narrowed(number: Term, exponent: int, fraction: int, mode: Mode) -> Term:
    """The code of the minifloat that a float rounds to. It saturates, and so does a NaN."""
    wide, lowest = build.cast(F64, number), 2 - (1 << exponent - 1)
    size = build.FUNCTIONS["min"](build.absolute(wide), _magnitudes(exponent, fraction)[-1])
    power = build.FUNCTIONS["max"](build.binary("-", build.binary(">>", floats.BITS(size), 52), 1023), lowest)
    digits = build.cast(Int(8), floats.LDEXP(size, build.binary("-", fraction, power), attr="nearest"), mode=mode)
    magnitude = build.binary("+", build.binary("<<", build.binary("-", power, lowest), fraction), digits)
    sign = build.binary("<<", build.binary(">>", floats.BITS(wide), 63), exponent + fraction)
    return build.binary("|", sign, magnitude)
