"""Positions and extents that depend on the operands: counters under a mask, and slices with moving ends."""

from isamine.ingest.pseudocode.bitstrings import Bits, Cut
from isamine.ir import build
from isamine.ir.integers import AND, EQ, POPCOUNT
from isamine.ir.operands import READ, View
from isamine.ir.rolling import linear
from isamine.ir.simplify import linear_form
from isamine.ir.terms import Term, const
from isamine.ir.types import Int


def counted(condition: Term, after: Term, before: Term) -> Term | None:
    """A counter that steps when one bit of a mask is set, as a count of bits rather than a chain of conditions."""
    bit = condition.args[0] if condition.op is EQ and condition.args[1].value == 1 else condition
    if bit.op is not READ or after.format or before.format:
        return None
    view, index = bit.detail(View), bit.args[0].value
    varying, step = linear_form(build.binary("-", after, before))
    if view.type != Int(1) or index is None or view.bits > 64 or varying or not step:
        return None
    whole = READ(const(0), attr=View(view.name, view.bits, Int(view.bits), view.bits))
    factors, constant = linear_form(before)
    mask = 1 << index * view.stride
    for part, factor in list(factors.items()):
        if factor == step and part.op is POPCOUNT and part.args[0].op is AND:
            source, earlier = part.args[0].args
            if source is whole and earlier.value is not None and not earlier.value & mask:
                mask |= earlier.value
                del factors[part]
    return linear({**factors, POPCOUNT(AND(whole, const(mask))): step}, constant)


def _ones_below(end: int | Term, width: int) -> Term:
    return build.binary("-", build.binary("<<", 1, build.FUNCTIONS["min"](end, width)), 1)


def between(bits: Bits, high: int | Term, low: int | Term) -> Term:
    """The number in a slice whose width varies."""
    kept = build.binary("&", bits.unsigned(), _ones_below(build.binary("+", high, 1), bits.width))
    return build.binary(">>", kept, low)


def replaced(bits: Bits, high: int | Term, low: int | Term, value: Term) -> Bits:
    """The bits, as one number, with a slice whose width varies replaced."""
    end = build.binary("+", high, 1)
    width = max(bits.width, end.high)
    return _inserted(bits, build.binary("&", _ones_below(end, width), build.binary("<<", -1, low)), value, low, width)


def placed(bits: Bits, low: Term, value: Bits, width: int) -> Bits:
    """So many bits, as one number, with a value put where the data says. Lane by lane it would be far larger."""
    return _inserted(bits, build.binary("<<", (1 << value.width) - 1, low), value.unsigned(), low, width)


def _inserted(bits: Bits, mask: Term, value: Term, low: int | Term, width: int) -> Bits:
    kept = build.binary("&", bits.slice(0, width).unsigned(), build.invert(mask))
    return Cut(build.binary("|", kept, build.binary("&", build.binary("<<", value, low), mask)), 0, width)
