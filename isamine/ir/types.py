"""The types of terms: integers of any width, and binary floating-point formats."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from numpy.typing import NDArray

from isamine.errors import InputError

Array = NDArray[np.int64]
"""The values of a term over a batch. Those that need more than 64 bits are Python integers in an object array."""

Rows = NDArray[np.uint8]
"""A batch of inputs or of results: a row each, its operands side by side, little-endian."""

MAX_BITS = 1 << 14
"""No value is wider. This bounds the time that a term from a manual or a model can take."""


class TermError(InputError):
    """A term is ill-typed, too large, or not in the text form."""


@dataclass(frozen=True, slots=True)
class Int:
    """A two's-complement or unsigned integer."""

    bits: int
    signed: bool = False

    @property
    def low(self) -> int:
        return -(1 << self.bits - 1) if self.signed else 0

    @property
    def high(self) -> int:
        return (1 << self.bits - self.signed) - 1

    @property
    def pattern(self) -> "Int":
        """The integer type that carries its values, as a float has one."""
        return self

    def wrap(self, value: int) -> int:
        return (value - self.low) % (1 << self.bits) + self.low

    def __str__(self) -> str:
        return f"{'i' if self.signed else 'u'}{self.bits}"


@dataclass(frozen=True, eq=False)
class Float:
    """A floating-point format. Its values are carried as bit patterns, so that moving one keeps a NaN's payload."""

    name: str
    bits: int
    fraction: int
    numpy_name: str
    ieee: bool = True
    """False for a format that has no infinity and spends its top exponent on numbers."""

    @cached_property
    def dtype(self) -> np.dtype[np.generic]:
        if not hasattr(np, self.numpy_name):
            import ml_dtypes  # noqa: F401  It teaches NumPy the narrow formats, and is slow to load.
        return np.dtype(self.numpy_name)

    @property
    def lowest_exponent(self) -> int:
        """That of the smallest normal number."""
        return 2 - (1 << self.bits - self.fraction - 2)

    @cached_property
    def pattern(self) -> Int:
        return Int(self.bits, signed=True)

    @property
    def magnitude(self) -> int:
        """Every bit but the sign."""
        return self.pattern.high

    @property
    def infinity(self) -> int:
        """The largest magnitude that is not a NaN."""
        return self.magnitude >> self.fraction << self.fraction if self.ieee else self.magnitude - 1

    @property
    def quiet(self) -> int:
        return 1 << self.fraction - 1

    @property
    def nan(self) -> int:
        return self.infinity | self.quiet if self.ieee else self.magnitude

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[object, ...]:
        return named, (self.name,)


Type = Int | Float

F64 = Float("f64", 64, 52, "float64")
F32 = Float("f32", 32, 23, "float32")
F16 = Float("f16", 16, 10, "float16")
BF16 = Float("bf16", 16, 7, "bfloat16")
E5M2 = Float("e5m2", 8, 2, "float8_e5m2")
E4M3 = Float("e4m3", 8, 3, "float8_e4m3fn", ieee=False)
FLOATS = {format.name: format for format in (F64, F32, F16, BF16, E5M2, E4M3)}


@lru_cache(256)
def named(name: str) -> Type | None:
    """The type spelled `name`, such as `u8`, `i32` or `bf16`."""
    if match := re.fullmatch(r"([iu])([1-9][0-9]{0,3})", name):
        return Int(int(match[2]), signed=match[1] == "i")
    return FLOATS.get(name)


def signed_bits(low: int, high: int) -> int:
    """The two's-complement width that holds every value from `low` to `high`."""
    return max(high if high >= 0 else ~high, low if low >= 0 else ~low).bit_length() + 1
