"""Strings of bits as pseudocode slices, joins and merges them, before anyone says which number they stand for.

Keeping them apart from terms lets a lane pass through a wide temporary and still come out as a plain read.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce
from itertools import accumulate, pairwise
from math import isfinite
from operator import attrgetter, is_

import numpy as np

from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.ir import build
from isamine.ir.integers import SELECT
from isamine.ir.operands import Operand
from isamine.ir.rolling import linear
from isamine.ir.rounding import reals
from isamine.ir.simplify import linear_form, spacing
from isamine.ir.terms import CONST, Term, const, literal
from isamine.ir.types import F64, FLOATS, MAX_BITS, Float, Int, Type

MAX_PLACES = 1024
"""The positions that an index which depends on the operands may take."""
MAX_WIDTH = MAX_BITS * MAX_PLACES
"""No text means to write so far out. Reading a string of any width could take all the memory."""

_WIDTH = attrgetter("width")

Typing = Callable[["Bits"], Type]
"""Says which type a leaf is read as."""


class Bits:
    """Some bits. Those past `width` are unset."""

    def __init__(self, width: int, sources: Sequence[Bits] = ()) -> None:
        if width > MAX_WIDTH:
            raise NotUnderstood("it writes at a position that is far out of range")
        self.width = width
        self.sources = sources
        """The bit strings that it is made from."""
        self._slices: dict[tuple[int, int], Bits] = {}
        self._terms: dict[Typing | Type, Term] = {}

    def slice(self, low: int, width: int) -> Bits:
        if low == 0 and width == self.width:
            return self
        if low >= self.width or low < 0:
            return Unset(width)
        if low + width > self.width:
            return join([self.slice(low, self.width - low), Unset(low + width - self.width)])
        if (low, width) not in self._slices:
            self._slices[low, width] = self._slice(low, width)
        return self._slices[low, width]

    def term(self, typing: Typing | Type) -> Term:
        """The number that the bits stand for."""
        if typing not in self._terms:
            self._terms[typing] = self._term(typing)
        return self._terms[typing]

    def unsigned(self) -> Term:
        return self.term(Int(self.width))

    def _slice(self, low: int, width: int) -> Bits:
        raise NotImplementedError

    def _term(self, typing: Typing | Type) -> Term:
        return self._read(typing(self) if callable(typing) else typing)

    def _read(self, type: Type) -> Term:
        raise NotImplementedError

    @property
    def parts(self) -> Sequence[Bits]:
        """Its pieces, the lowest first."""
        return (self,)


class Unset(Bits):
    """Bits that nothing has written. They read as zero."""

    def _slice(self, low: int, width: int) -> Bits:
        return Unset(width)

    def _read(self, type: Type) -> Term:
        return build.reinterpret(type, 0)


class Field(Bits):
    """Bits of an operand, from a position that may depend on other operands."""

    def __init__(self, operand: Operand, low: int | Term, width: int) -> None:
        super().__init__(width)
        self.operand, self.low = operand, low

    @property
    def is_whole_immediate(self) -> bool:
        return self.operand.values is not None and self.low == 0 and self.width == self.operand.bits

    def _slice(self, low: int, width: int) -> Bits:
        return Field(self.operand, offset(self.low, low), width)

    def _read(self, type: Type) -> Term:
        low = self.low
        if isinstance(low, Term):  # One shape for every lane, however the text came by the position.
            factors, constant = linear_form(low)
            low = build.binary("+", linear(factors, 0), constant)
        return build.read(self.operand, type, low, stride=1)


class Cut(Bits):
    """Bits of a computed number, which the named variable holds."""

    def __init__(self, number: Term, low: int, width: int, name: str = "") -> None:
        super().__init__(width)
        self.number, self.low, self.name = number, low, name

    def _slice(self, low: int, width: int) -> Bits:
        return Cut(self.number, self.low + low, width, self.name)

    def _read(self, type: Type) -> Term:
        number = self.number
        if number.format and (self.low or self.width != number.format.bits):
            number = build.reinterpret(Int(number.format.bits), number)
        return build.reinterpret(type, build.binary(">>", number, self.low) if self.low else number)


class Typed(Bits):
    """Bits whose type the text states."""

    def __init__(self, bits: Bits, type: Type) -> None:
        self.bits, self.type = bits.slice(0, type.bits), type
        super().__init__(type.bits, (self.bits,))

    def _slice(self, low: int, width: int) -> Bits:
        return self.bits.slice(low, width)

    def _term(self, typing: Typing | Type) -> Term:
        return self.bits.term(self.type if callable(typing) else typing)


class Either(Bits):
    """One of two bit strings of one width."""

    def __init__(self, condition: Term, yes: Bits, no: Bits) -> None:
        super().__init__(yes.width, (yes, no))
        self.condition, self.yes, self.no = condition, yes, no

    def _slice(self, low: int, width: int) -> Bits:
        return Either(self.condition, self.yes.slice(low, width), self.no.slice(low, width))

    def _term(self, typing: Typing | Type) -> Term:
        yes, no = self.yes.term(typing), self.no.term(typing)
        if format := yes.format or no.format:
            yes, no = self.yes.term(format), self.no.term(format)
        return build.select(self.condition, yes, no)


class Bitwise(Bits):
    """`&`, `|` or `^` of two bit strings of one width, or `~` of one."""

    def __init__(self, symbol: str, *args: Bits) -> None:
        super().__init__(args[0].width, args)
        self.symbol = symbol

    def _slice(self, low: int, width: int) -> Bits:
        return Bitwise(self.symbol, *(arg.slice(low, width) for arg in self.sources))

    def _read(self, type: Type) -> Term:
        args = [arg.unsigned() for arg in self.sources]
        return build.reinterpret(type, build.invert(*args) if self.symbol == "~" else build.binary(self.symbol, *args))


class Joined(Bits):
    """Bit strings side by side."""

    def __init__(self, parts: Sequence[Bits]) -> None:
        self.starts = list(accumulate(map(_WIDTH, parts), initial=0))
        super().__init__(self.starts[-1], parts)

    @property
    def parts(self) -> Sequence[Bits]:
        return self.sources

    def _slice(self, low: int, width: int) -> Bits:
        first, last = bisect_right(self.starts, low) - 1, bisect_right(self.starts, low + width - 1) - 1
        parts = list(self.sources[first : last + 1])
        parts[-1] = parts[-1].slice(0, low + width - self.starts[last])
        parts[0] = parts[0].slice(low - self.starts[first], parts[0].width - low + self.starts[first])
        return parts[0] if len(parts) == 1 else Joined(parts)

    def _read(self, type: Type) -> Term:
        values = [(part.unsigned(), start) for part, start in zip(self.sources, self.starts, strict=False)]
        placed = [build.binary("<<", value, start) if start else value for value, start in values if value.value != 0]
        return build.reinterpret(type, reduce(lambda a, b: build.binary("|", a, b), placed or [const(0)]))


def join(pieces: Sequence[Bits]) -> Bits:
    """Bit strings side by side, the lowest first."""
    parts: list[Bits] = []
    for piece in pieces:
        parts += piece.parts if piece.width else ()
    return parts[0] if len(parts) == 1 else Joined(parts)


def offset(base: int | Term, by: int | Term) -> int | Term:
    if isinstance(base, int) and isinstance(by, int):
        return base + by
    return base if by == 0 else by if base == 0 else build.binary("+", base, by)


def stored(number: Term | int | float, width: int, name: str = "") -> Bits:
    """A number in so many bits."""
    if isinstance(number, float):
        format_of_width(width)
    value = build.term(number)
    if value.format is F64 and width in (8, 16, 32):
        value = recast(value, partial(narrowed, format_of_width(width))) or value
    return Cut(value, 0, width, name)


def format_of_width(bits: int) -> Float:
    for format in FLOATS.values():
        if format.bits == bits:
            return format
    raise NotUnderstood(f"no float is {bits} bits wide")


def recast(value: Term, convert: Callable[[Term], Term]) -> Term | None:
    """A literal, or a choice between literals, with each converted. None for any other term."""
    if value.op is SELECT:
        yes, no = (recast(side, convert) for side in value.args[1:])
        return yes and no and build.select(value.args[0], yes, no)
    return convert(value) if value.op is CONST else None


def narrowed(format: Float, value: Term) -> Term:
    """A constant in another format. A finite one stays finite."""
    number = float(reals(np.array([literal(value)]), value.format)[0]) if value.format else float(value.low)
    largest = float(reals(np.array([format.infinity - format.ieee]), format)[0])
    return build.number(max(min(number, largest), -largest) if isfinite(number) else number, format)


def places(index: Term) -> range:
    """The values, from 0 up, that an index can take."""
    step, rest = spacing(index)
    low = max(index.low, 0)
    values = range(low + (rest - low) % (step or 1), index.high + 1, step or 1)
    return values[: MAX_PLACES + 1]


def read_at(bits: Bits, low: int | Term, width: int) -> Bits:
    """A slice whose position may depend on the operands."""
    if isinstance(low, int):
        return bits.slice(low, width)
    if isinstance(bits, Field) and (bits.width == bits.operand.bits or 0 <= low.low <= low.high <= bits.width - width):
        return Field(bits.operand, offset(bits.low, low), width)
    inside = [place for place in places(low) if place < bits.width]
    if len(inside) > 64 or not inside:
        return Cut(build.binary(">>", bits.unsigned(), low), 0, width)
    always = low.low >= 0 and low.high < bits.width
    result = bits.slice(inside.pop(), width) if always else Unset(width)
    for place in reversed(inside):
        result = Either(build.binary("==", low, place), bits.slice(place, width), result)
    return result


def write_at(bits: Bits, low: int | Term, value: Bits) -> Bits:
    """The bits with a slice replaced, grown if need be."""
    if isinstance(low, int):
        end = low + value.width
        below = [bits.slice(0, low)] if low else []
        return join([*below, value, *([bits.slice(end, bits.width - end)] if end < bits.width else [])])
    if len(places(low)) > MAX_PLACES:
        raise NotUnderstood("it writes at a position that could be almost anywhere")
    for place in places(low):
        bits = write_at(bits, place, merge(build.binary("==", low, place), value, bits.slice(place, value.width)))
    return bits


def merge(condition: Term, yes: Bits, no: Bits) -> Bits:
    """One of two bit strings, chosen piece by piece so that the pieces they share stay as they are."""
    # A loop changes one piece at a time, so nearly all of them are shared.
    ones, others = yes.parts, no.parts
    below = [*map(is_, ones, others), False].index(False)
    ones, others = ones[below:], others[below:]
    above = [*map(is_, ones[::-1], others[::-1]), False].index(False) if yes.width == no.width else 0
    ones, others = ones[: len(ones) - above], others[: len(others) - above]
    middle = _merged(condition, *(join(side) if side else Unset(0) for side in (ones, others)))
    parts = [*yes.parts[:below], *middle, *yes.parts[len(yes.parts) - above :]]
    return parts[0] if len(parts) == 1 else Joined(parts)


def _merged(condition: Term, yes: Bits, no: Bits) -> list[Bits]:
    cuts = sorted({0}.union(*(accumulate(part.width for part in side.parts) for side in (yes, no))))
    starts = [
        dict(zip(accumulate((p.width for p in side.parts), initial=0), side.parts, strict=False)) for side in (yes, no)
    ]
    pieces = []
    for low, end in pairwise(cuts):
        one, other = starts[0].get(low), starts[1].get(low)
        if one is None or one is not other:
            one, other = yes.slice(low, end - low), no.slice(low, end - low)
        same = one is other or (isinstance(one, Unset) and isinstance(other, Unset))
        pieces.append(one if same else Either(condition, one, other))
    return [part for piece in pieces for part in piece.parts]


def leaves(bits: Bits) -> Iterator[Bits]:
    """Each field, cut and unset stretch that some bits are made from."""
    seen, stack = {bits}, [bits]
    while stack:
        piece = stack.pop()
        if not piece.sources:
            yield piece
        stack += [source for source in piece.sources if source not in seen]
        seen.update(piece.sources)


def float_format(bits: Bits) -> Float | None:
    """The format of bits that are one whole float, or were until their high bits were replaced."""
    if isinstance(bits, Cut) and not bits.low:
        whole: Type | None = bits.number.format
    elif isinstance(bits, Joined) and bits.parts and isinstance(first := bits.parts[0], Cut) and not first.low:
        whole = first.number.format
    else:
        whole = bits.operand.element if isinstance(bits, Field) else None
    return whole if isinstance(whole, Float) and whole.bits == bits.width else None


def coalesced(bits: Bits) -> Bits:
    """Bits that were copied from an operand piece by piece, as the one field that they are."""
    parts = list(bits.parts)
    while any(isinstance(part, Typed) for part in parts):
        parts = [part.bits if isinstance(part, Typed) else part for part in parts]
    fields = [part for part in parts if isinstance(part, Field) and isinstance(part.low, int)]
    adjacent = all(a.operand is b.operand and b.low == offset(a.low, a.width) for a, b in pairwise(fields))
    return Field(fields[0].operand, fields[0].low, bits.width) if len(fields) == len(parts) > 0 and adjacent else bits
