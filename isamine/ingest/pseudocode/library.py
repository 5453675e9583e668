"""The helper functions that manuals use without defining them, known by the words in their names."""

import re
from collections.abc import Callable

from isamine.ingest.pseudocode.bitstrings import Bits, Cut
from isamine.ingest.pseudocode.expressions import Evaluator, Value, static
from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.ir import build, types
from isamine.ir.types import Int

Helper = Callable[..., Value]
"""Called with the evaluator, the match of its name, and the arguments."""

_HELPERS: list[tuple[re.Pattern[str], Helper]] = []


def helper(pattern: str) -> Callable[[Helper], Helper]:
    """Registers a helper for the names that match, once lowered and rid of underscores."""

    def register(function: Helper) -> Helper:
        _HELPERS.append((re.compile(pattern), function))
        return function

    return register


def call(evaluator: Evaluator, name: str, args: list[Value]) -> Value:
    plain = name.lower().replace("_", "")
    for pattern, function in _HELPERS:
        if match := pattern.fullmatch(plain):
            try:
                return function(evaluator, match, *args)
            except TypeError:
                raise NotUnderstood(f"`{name}` is called with {len(args)} arguments") from None
    raise NotUnderstood(f"the helper `{name}` is not defined")


@helper(r"(?P<before>u|unsigned|s|signed)?sat(?:urate)?(?P<inner>[usi])?(?P<bits>[1-9]\d?)(?P<after>[us])?")
def _saturate(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    sign = name["before"] or name["inner"] or name["after"]
    sign = sign or evaluator.reading.choose("saturation", "signed", "unsigned")
    return static(build.saturate(Int(int(name["bits"]), not sign.startswith("u")), evaluator.number(value)))


@helper(r"(?:(?P<signed>sign(?:ext(?:end)?|ed)|sext)|zeroext(?:end)?|unsigned|zext)(?P<bits>[1-9]\d{0,2})?")
def _extend(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    if isinstance(value, Bits):
        return static(value.term(Int(value.width, bool(name["signed"]))))
    return value


@helper(r"trunc(?:ate)?(?P<bits>[1-9]\d{0,2})")
def _truncate(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    bits = int(name["bits"])
    return evaluator.sized(value, bits) if isinstance(value, Bits) else Cut(build.integer(value), 0, bits)


@helper(r"abs|min|max|sqrt|fma|floor|ceil|isnan")
def _same_as_ours(evaluator: Evaluator, name: re.Match[str], *values: Value) -> Value:
    result = build.FUNCTIONS[name[0]](*map(evaluator.number, values))
    if result.format:
        evaluator.doubt("it leaves the details of floating point unsaid")
    return static(result)


@helper(r"pop(?:count|cnt)|countones")
def _count_ones(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    return static(build.FUNCTIONS["popcount"](evaluator.unsigned(value)))


_TYPE = r"(?:fp?|bf|u?int|[iu])\d{1,2}"


@helper(rf"(?:convert|cvt)?(?P<source>{_TYPE})to(?P<target>{_TYPE})(?P<truncates>trunc(?:ate)?)?")
def _convert(evaluator: Evaluator, name: re.Match[str], value: Value) -> Value:
    source, target = (
        types.named(name[side].replace("fp", "f").replace("uint", "u").replace("int", "i"))
        for side in ("source", "target")
    )
    if source is None or target is None:
        raise NotUnderstood(f"`{name[0]}` converts a type that we do not know")
    evaluator.doubt("it leaves the details of a conversion unsaid")
    number = evaluator.sized(value, source.bits).term(source)
    mode = "zero" if name["truncates"] else evaluator.mode
    result = build.cast(target, number, mode=mode)
    if not isinstance(target, Int) or isinstance(source, Int):
        return result
    if evaluator.reading.choose("a float out of an integer's range", "saturates", "is marked") == "saturates":
        return result
    whole = build.FUNCTIONS["round"](number, mode=mode)
    above, below = build.binary(">=", whole, float(target.low)), build.binary("<", whole, target.high + 1)
    return build.select(build.binary("&", above, below), result, target.low or target.high)
