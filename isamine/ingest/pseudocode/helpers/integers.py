"""Helpers on integers and strings of bits: extension, saturation, shifts, counts and reversals."""

import re
from functools import partial, reduce

from isamine.ingest.pseudocode import conventions
from isamine.ingest.pseudocode.executor.bitstrings import Bits, Bitwise, Cut, Field, Typed, join
from isamine.ingest.pseudocode.executor.positions import Moving, Varying, repeated, side_by_side
from isamine.ingest.pseudocode.executor.values import FLOAT_DOUBT, INT, Several, Value, static, typed
from isamine.ingest.pseudocode.helpers.library import Evaluator, builtin, helper, miscalled
from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.ir import build
from isamine.ir.terms import Term
from isamine.ir.types import F32, MAX_BITS, Int

_BYTES = {"bit": 0, "nibble": 0, "byte": 1, "b": 1, "ub": 1, "h": 2, "uh": 2, "w": 4, "uw": 4, "d": 8, "ud": 8}
_HALFWORDS = {"halfword": 1, "hword": 1, "word": 2, "dword": 4, "doubleword": 4, "qword": 8, "quadword": 8}
"""The units that a manual measures by its word."""
MAX_VARYING = 512
_WIDTH = r"(?P<bits>[1-9]\d{0,2}|[bhw]|xlen)?"


def unit(evaluator: Evaluator, name: str) -> int | None:
    """The bits in a byte, a word and the like."""
    if name not in _HALFWORDS:
        return {"bit": 1, "nibble": 4}.get(name) or _BYTES.get(name, 0) * 8 or None
    word = int(evaluator.reading.follows(conventions.WORD).split()[0])
    return max(word * _HALFWORDS[name] // 2, 16)  # No manual calls a byte a halfword.


def count(evaluator: Evaluator, value: Value) -> int:
    """A width or a number of copies."""
    number = build.term(evaluator.unsigned(value))
    if number.value is None or not 0 <= number.value <= MAX_BITS:
        raise evaluator.unsized("a width is not a small constant", number)
    return number.value


def _varying(evaluator: Evaluator, size: Value) -> Term | None:
    """A width that depends on the operands, and is bounded all the same."""
    number = build.term(evaluator.unsigned(size))
    return number if number.value is None and number.high <= MAX_VARYING else None


def _stated(evaluator: Evaluator, name: re.Match[str]) -> int:
    word = name["bits"] or "0"
    return int(word) if word.isdecimal() else unit(evaluator, word) or evaluator.word


@helper(r"(?P<before>u|unsigned|s|signed)?sat(?:urate)?(?P<inner>[usiq])?(?P<bits>[1-9]\d?)(?P<after>[us])?")
def _saturate(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    sign = name["before"] or name["inner"] or name["after"]
    sign = sign or evaluator.reading.choose("saturation", "signed", "unsigned")
    type = Int(int(name["bits"]) + (sign == "q"), not sign.startswith("u"))
    return static(build.saturate(type, evaluator.number(value)))


@helper(r"(?:signed|unsigned)(?P<unit>byte|word|dword|qword)saturate")
@helper(r"saturate\w*?to(?:signed|unsigned)?(?P<unit>byte|word|dword|qword)")
def _saturate_to_unit(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    type = Int(unit(evaluator, name["unit"]) or 8, re.findall("(?:un)?signed", name[0])[-1:] != ["unsigned"])
    return static(build.saturate(type, evaluator.number(value)))


@helper(r"(?:(?P<unsigned>u|unsigned)|s|signed)?sat(?:urate)?")
def _saturate_to_width(evaluator: Evaluator, name: re.Match[str], value: Value, bits: Value) -> Value:
    if not (width := count(evaluator, bits)):
        raise NotUnderstood("it saturates to no bits")
    return static(build.saturate(Int(width, not name["unsigned"]), evaluator.number(value)))


@helper(r"clamp|clip")
def _clamp(evaluator: Evaluator, name: re.Match[str], value: Value, low: Value, high: Value) -> Value:
    raised = build.FUNCTIONS["max"](evaluator.number(value), evaluator.number(low))
    return static(build.FUNCTIONS["min"](raised, evaluator.number(high)))


@helper(
    rf"(?:(?P<signed>sign(?:ext(?:end)?|ed)|s(?:ext|e|x|int)|exts)|zeroext(?:end)?|unsigned|z(?:ext|e|x)|extz){_WIDTH}"
)
def _extend(evaluator: Evaluator, name: re.Match[str], value: Value, to: Value | None = None) -> Value:
    """The number in its name is the width to extend from, or else one that is too large to matter."""
    signed, stated = bool(name["signed"]), _stated(evaluator, name)
    if to is not None and isinstance(value, int) and isinstance(to, Bits):  # The width may come first.
        value, to = to, value
    if isinstance(value, Moving):
        number = value.extended(signed)
    elif isinstance(value, Bits):
        width = min(stated or value.width, value.width)
        number = value.slice(0, width).term(Int(width, signed))
    else:
        number = build.term(value)
        type = Int(stated or MAX_BITS, signed)
        overflows = stated and not number.format and not type.low <= number.low <= number.high <= type.high
        number = build.cast(type, number) if overflows else number
    return (
        static(number)
        if to is None or _varying(evaluator, to)
        else typed(number, Int(count(evaluator, to) or 1, signed))
    )


@helper(r"trunc(?:ate)?(?P<bits>[1-9]\d{0,2})")
def _truncate(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    bits = int(name["bits"])
    return evaluator.sized(value, bits) if isinstance(value, Bits) else Cut(build.integer(value), 0, bits)


@helper(r"tobits|truncate")
def _to_bits(evaluator: Evaluator, name: re.Match[str], first: Value, second: Value) -> Value:
    bits, value = (second, first) if name[0] == "truncate" else (first, second)
    return evaluator.sized(value, count(evaluator, bits))


@helper(r"register|(?:bit|bool)(?:to(?:bool|bits?))?|bits|mask")
def _same(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    """A conversion between a number and the kind of place that holds it."""
    return value


@helper(r"abs|min|max|sqrt|fma|floor|ceil|isnan")
def _same_as_ours(evaluator: Evaluator, name: re.Match[str], *values: Value) -> Value:
    on_floats = name[0] in ("sqrt", "fma", "isnan")
    result = builtin(
        name[0],
        *(
            evaluator.as_float(v) if on_floats and not isinstance(v, int | float) else evaluator.number(v)
            for v in values
        ),
    )
    if result.format:
        evaluator.doubt(FLOAT_DOUBT)
    elif name[0] in ("floor", "ceil") and evaluator.division:
        evaluator.doubt("it rounds a quotient that may be meant to be exact")
    return static(result)


@helper(r"copysignf")
def _with_sign(evaluator: Evaluator, name: re.Match[str], size: Value, sign: Value) -> Value:
    bits = [evaluator.reinterpret(evaluator.convert(arg, F32), Int(32)) for arg in (size, sign)]
    parts = evaluator.binary("&", bits[0], F32.magnitude), evaluator.binary("&", bits[1], F32.magnitude + 1)
    return evaluator.reinterpret(evaluator.binary("|", *parts), F32)


@helper(r"pop(?:count|cnt)|count(?:ones|setbits)|bitcount|cpop")
def _count_ones(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    return static(build.FUNCTIONS["popcount"](evaluator.unsigned(value)))


@helper(
    r"c(?P<end>[lt])[zo](?P<long>ll?)?|(?:count)?(?P<side>leading|trailing)(?:zero|one)(?:s|bits|count)?"
    r"|(?P<set>high|low)estsetbit"
)
def _count_zeros(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    bits = evaluator.convert(value, Int(64 if name["long"] else 32)) if evaluator.wraps else evaluator.bits(value)
    bits = Bitwise("~", bits) if re.search("^c.o$|one", name[0]) else bits
    number, length = bits.unsigned(), build.FUNCTIONS["bit_length"]
    if name["end"] == "t" or name["side"] == "trailing" or name["set"] == "low":
        below = build.binary("&", build.invert(number), build.binary("-", number, 1))
        found = length(build.cast(Int(bits.width), below))
    else:
        found = build.binary("-", length(number), 1) if name["set"] else build.binary("-", bits.width, length(number))
    return typed(found, INT) if evaluator.wraps else static(found)


@helper(r"(?P<bytes>byteswap|bswap|rev8|bytereverse|reversebytes)|bitrev(?:erse)?|reverse(?:bits)?|brev(?P<each>8)?")
def _reverse(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    bits, size = evaluator.bits(value), 8 if name["bytes"] else 1
    if not name["each"]:
        return join([bits.slice(low, size) for low in range(0, bits.width, size)[::-1]])
    number = bits.unsigned()
    for shift, byte in ((1, 0x55), (2, 0x33), (4, 0x0F)):  # Swapping by masks keeps the term small at any width.
        mask = byte * ((1 << bits.width) // 255)
        up, down = build.binary("<<", build.binary("&", number, mask), shift), build.binary(">>", number, shift)
        number = build.binary("|", up, build.binary("&", down, mask))
    return Cut(number, 0, bits.width)


@helper(r"concat(?:enate)?|cat")
def joined(evaluator: Evaluator, name: object, *values: Value) -> Bits:
    """The first is the highest, and needs no width."""
    if not values:
        raise NotUnderstood("it joins nothing")

    def piece(value: Value, is_first: bool = False) -> Bits:
        if isinstance(value, int | Term) and not evaluator.wraps and not (number := build.term(value)).format:
            if number.low >= 0 and (is_first or number.high <= 1):
                return evaluator.sized(value, number.high.bit_length() or 1)
            return evaluator.sized(value, number.width) if is_first else evaluator.bits(value)
        return value if isinstance(value, Varying) else evaluator.bits(value)

    pieces = [piece(values[0], is_first=True), *map(piece, values[1:])]
    return reduce(side_by_side, pieces) if any(isinstance(bits, Varying) for bits in pieces) else join(pieces[::-1])


@helper(r"repl(?:icate)?(?:bits)?")
def _replicate(evaluator: Evaluator, name: re.Match[str], value: Value, times: Value) -> Value:
    bits = value if isinstance(value, Bits) else evaluator.bits(joined(evaluator, name, value))
    if bits.width == 1 and (varying := _varying(evaluator, times)):
        return repeated(bits, varying)
    copies = count(evaluator, times)
    if bits.width == 1 and copies:
        return Cut(build.negate(bits.unsigned()), 0, copies)
    return join([bits] * min(copies, MAX_BITS // max(bits.width, 1)))


@helper(r"zeros|(?P<ones>ones)")
def _filled(evaluator: Evaluator, name: re.Match[str], bits: Value | None = None) -> Value:
    return -bool(name["ones"]) if bits is None else _replicate(evaluator, name, int(bool(name["ones"])), bits)


@helper(r"is(?:all)?(?:zero(?:s|bit)|(?P<ones>ones(?:bit)?))")
def _is_filled(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    bits = evaluator.bits(value)
    return static(build.binary("==", bits.unsigned(), (1 << bits.width) - 1 if name["ones"] else 0))


@helper(r"len(?:gth)?|(?:bit)?width|sizeinbits|(?P<bytes>sizeof)")
def _length(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    element = value.operand.element if isinstance(value, Field) and value.width == value.operand.bits else None
    if element and evaluator.reading.peek(conventions.INDEX) == "an element":
        value = evaluator.sized(value, element.bits)
    return len(value.items) if isinstance(value, Several) else evaluator.width_of(value) // (8 if name["bytes"] else 1)


def rotated(bits: Bits, count: int | Term) -> Bits:
    """Toward the high end."""
    left = build.binary("%", count, bits.width)
    high = build.binary("<<", bits.unsigned(), left)
    low = build.binary(">>", bits.unsigned(), build.binary("-", bits.width, left))
    return Cut(build.binary("|", high, low), 0, bits.width)


@helper(rf"(?:(?P<left>rol|rotl|rotateleft)|ror|rotr|rotateright){_WIDTH}")
def _rotate(evaluator: Evaluator, name: re.Match[str], value: Value, count: Value) -> Value:
    amount = build.integer(evaluator.unsigned(count))
    bits = evaluator.sized(value, _stated(evaluator, name) or evaluator.width_of(value))
    result, copies = rotated(bits, amount if name["left"] else build.negate(amount)), evaluator.word // bits.width
    may_fill = name["bits"] and copies > 1 and evaluator.context.form
    fills = (
        may_fill and evaluator.reading.choose("a narrow rotation", "stays narrow", "fills a register") != "stays narrow"
    )
    return join([result] * copies) if fills else result


@helper(r"(?P<left>lsl|shl|sll|shiftleft)|(?P<signed>asr|sra|ashr|shiftrightarith\w*)|lsr|srl|lshr|shiftright")
def _shift(evaluator: Evaluator, name: re.Match[str], value: Value, count: Value) -> Value:
    if name["signed"] and not isinstance(value, Bits):
        return static(build.binary(">>", value, evaluator.unsigned(count)))
    bits = evaluator.bits(value)
    number = bits.term(Int(bits.width, bool(name["signed"])))
    return Cut(build.binary("<<" if name["left"] else ">>", number, evaluator.unsigned(count)), 0, bits.width)


@helper(r"clmul|carrylessmul(?:tiply)?|polynomialmult")
def _carryless_product(evaluator: Evaluator, name: re.Match[str], a: Value, b: Value) -> Value:
    x, y = evaluator.bits(a), evaluator.bits(b)
    rows = [build.binary("*", build.binary("<<", x.unsigned(), n), y.slice(n, 1).unsigned()) for n in range(y.width)]
    return Cut(reduce(partial(build.binary, "^"), rows), 0, x.width + y.width)


@helper(r"(?P<high>ms)w|lsw|(?P<carry>carry|borrow)(?:out|from)?")
def _half(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    """A word of a product, or the bit that a sum carries out of its operands' width."""
    number = build.integer(evaluator.number(value))
    width = evaluator.widths.get(number, evaluator.word)
    return Cut(number, width if name["high"] or name["carry"] else 0, 1 if name["carry"] else width)


@helper(r"align(?:down)?")
def _align(evaluator: Evaluator, name: re.Match[str], value: Value, size: Value) -> Value:
    number = evaluator.unsigned(value)
    return static(build.binary("-", number, build.binary("%", number, evaluator.unsigned(size))))


@helper(r"(?P<unsigned>u)?int(?P<bits>8|16|32|64)?")
def _to_integer(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    if name[0] == "uint" and isinstance(value, Bits) and not isinstance(value, Typed):
        return static(value.unsigned())
    return static(build.cast(Int(int(name["bits"] or 32), not name["unsigned"]), evaluator.number(value)))


@helper(r"rem(?:ainder)?")
def _remainder(evaluator: Evaluator, name: re.Match[str], a: Value, b: Value | None = None) -> Value:
    if b is None:  # As in `REMAINDER(x / y)`, which names the other result of a division.
        if evaluator.division is None or evaluator.division[0] is not a:
            raise miscalled(name[0], [a])
        _, a, b = evaluator.division
    return evaluator.binary("%", a, b)
