"""The values of each type at which operations go wrong, as bit patterns."""

from collections.abc import Collection
from functools import cache

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from isamine.ir.rounding import patterns
from isamine.ir.types import Float, Int, Type

Words = NDArray[np.uint64]
EDGES, EXTREMES = 23, 7
"""How many edge values a type has, and how many of the first are extremes. Orthogonal arrays need both to be prime."""
SMALL = range(-128, 256)


@cache
def edges(type: Type) -> Words:
    """The bit patterns of a type's edge values, the extremes first."""
    top = 1 << type.bits - 1
    if isinstance(type, Int):
        half, thirds = 1 << type.bits // 2, (1 << type.bits) // 3
        values = [0, -1, 1, top, top - 1, top + 1, 2, -2, top - 2, top // 2, thirds, ~thirds]
        values += [type.bits - 1, type.bits, type.bits + 1, -type.bits]
        values += [half - 1, half, -half, half // 2 - 1, half // 2, -half // 2, -half // 2 - 1]
    else:
        with np.errstate(all="ignore"):
            one, *others = patterns(np.array([1, 2, 0.5, 2.5, -1.5, 2.0**31, 2.0**63]), type).tolist()
        infinity, normal = type.infinity, 2 * type.quiet
        values = [0, top, one, infinity, top | infinity, type.nan, 1, top | one, top | 1, 3, normal - 1, normal]
        values += [infinity - 1, top | infinity - 1, top | type.nan | 1, infinity + 1, one + 1, *others]
    return _words(values, type.bits)


@cache
def landmarks(type: Type) -> Words:
    """Small integers, powers of two with their neighbours, and floats with few bits set. Ties of rounding are here."""
    if isinstance(type, Float):
        one, steps = int(edges(type)[2]), [low << bit for bit in range(type.fraction) for low in (1, 3)]
        values = [base + step for base in (0, one) for step in steps]
    else:
        near = [(1 << bit) + step for bit in range(8, type.bits) for step in (-1, 0, 1, 3)]
        values = [*SMALL, *near, *(-value for value in near)]
    return np.unique(_words(values, type.bits))


def ordinary(type: Type) -> Words:
    """Floats of either sign that are neither large nor small."""
    return classes(type)[-1]


def specials(format: Float) -> list[int]:
    """One float of each class, with either sign."""
    sizes = [0, 1, format.quiet * 7, format.infinity - 1, format.infinity, format.infinity + 1, format.nan + 1]
    return [size | sign for size in sizes for sign in (0, format.pattern.low)]


def signless(type: Type) -> Type:
    """Signed and unsigned integers have the same edge values."""
    return type if isinstance(type, Float) else Int(type.bits)


def _words(values: Collection[int], bits: int = 64) -> Words:
    return np.array([value % (1 << bits) for value in values], np.uint64)


def around(values: Collection[int]) -> Words:
    """Each value and its two neighbours."""
    return _words(_near(values))


def _near(values: Collection[int]) -> list[int]:
    return [value + step for value in values for step in (-1, 0, 1)]


@cache
def classes(type: Type) -> tuple[Words, ...]:
    """Classes of values that a type's operations treat specially. Each class is as likely as any other."""
    top = 1 << type.bits - 1
    powers = [1 << bit for bit in range(type.bits)]
    if isinstance(type, Int):
        sizes = [size for size in (8, 16, 32, 64) if size < type.bits]
        return (
            _words([0, 0, 1, -1, top, top - 1]),
            around([0, top, 2, -2]),
            around([sign * power for power in powers for sign in (1, -1)]),
            around([0, *(sign << size - half for size in sizes for half in (0, 1) for sign in (1, -1))]),
            _words(range(2 * type.bits + 2)),
            _words(range(-9, 18)),
            _words([power | low for power in powers for low in (1, 3, 5)]),  # Small to a reader of too few bits.
        )
    special = [0, 1, type.quiet * 2 - 1, type.quiet * 2, type.infinity - 1, type.infinity]
    nans = [type.nan, type.magnitude, min(type.infinity + 1, type.magnitude), min(type.nan + 5, type.magnitude)]
    exponents = [7, 8, 10, 11, 15, 16, 23, 24, 31, 32, 52, 53, 63, 64, 127, 128, -14, -24, -25, -126, -149, -150]
    with np.errstate(all="ignore"):
        quarters = patterns(np.arange(40) / 4, type).tolist()
        limits = _near(patterns(2.0 ** np.array(exponents), type).tolist())
        ordinary = patterns(np.exp(np.random.default_rng(0).normal(0, 3, 2048)), type).tolist()
    binades = _near(range(type.quiet * 2, type.infinity, type.quiet * 2))
    kinds = (special, special + nans, quarters, _near(quarters[1:]), limits, binades, ordinary)
    return tuple(_words([value & type.magnitude | sign for value in kind for sign in (0, top)]) for kind in kinds)


@cache
def pool(type: Type) -> Words:
    """The classes, each repeated to the same length."""
    return np.concatenate([np.resize(kind, max(map(len, classes(type)))) for kind in classes(type)])


def corners(type: Type, depths: NDArray[np.int64], constants: Collection[int], rng: Generator) -> Words:
    """A value for each depth: at 0 an extreme, at 1 that or one near a constant, and at 2 any edge value too."""
    type = signless(type)
    pools = classes(type)[0], around([0, *constants]), pool(type)
    return np.asarray(np.choose(rng.integers(depths + 1), [rng.choice(some, len(depths)) for some in pools]))
