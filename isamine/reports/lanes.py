"""Chooses the lanes in which an instruction's values are shown, and sets them out as text."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from isamine.ir import types
from isamine.knowledge.results import OperandRecord, Result

_LANES_LISTED = 16
_DIGITS_LISTED = 64


def lane_types(result: Result) -> dict[str, str]:
    """For each operand, the type in which a term reads or writes it, else the manual's hint, else the result's."""
    text = "\n".join([result.term or "", *(attempt.term for attempt in result.attempts[:1])])
    names = (operand.name for operand in (*result.reads, *result.writes))
    used = {name: view[1] for name in names if (view := _views_of(name).search(text))}
    written = {operand.bits: used.get(operand.name) for operand in result.writes}
    found = {}
    for operand in (*result.reads, *result.writes):
        plain = f"u{32 if operand.bits % 32 == 0 else operand.bits}"
        options = [] if operand.values else [used.get(operand.name), operand.element, written.get(operand.bits)]
        fitting = (name for name in options if _tiles(types.named(name or ""), operand.bits))
        found[operand.name] = next(fitting, None) or plain
    return found


@lru_cache(1024)
def _views_of(operand: str) -> re.Pattern[str]:
    name = re.escape(operand)
    return re.compile(rf"{name}(?<!\w{name})\.(\w+)\[")


def _tiles(type: types.Type | None, bits: int) -> bool:
    return type is not None and type.bits % 8 == 0 and bits % type.bits == 0


def typed(result: Result) -> tuple[OperandRecord, ...]:
    """Its operands, each with the type of its lanes."""
    kinds = lane_types(result)
    operands = (*result.reads, *result.writes)
    return tuple(OperandRecord(name=own.name, bits=own.bits, element=kinds[own.name]) for own in operands)


def counterexample(result: Result) -> str:
    """The input on which the device contradicts the manual, as a table."""
    if (found := result.counterexample) is None:
        return ""
    return table(typed(result), found.inputs, {"device": found.device, "manual": found.claimed})


def table(operands: Sequence[OperandRecord], inputs: Mapping[str, str], sides: Mapping[str, Mapping[str, str]]) -> str:
    """The inputs, two sides' outputs, and the lanes in which those differ. The highest lane comes first."""
    kinds = {operand.name: operand.element or "" for operand in operands}
    sizes = {operand.name: operand.bits for operand in operands}

    def split(name: str, value: str) -> list[str]:
        number, type = int(value, 16), types.named(kinds.get(name, ""))
        if type is None:
            return [f"{number:x}"]
        lanes = [number >> low & (1 << type.bits) - 1 for low in range(0, sizes[name], type.bits)]
        return [f"{lane:0{-(-type.bits // 4)}x}" for lane in lanes]

    (one, first), (other, second) = sides.items()
    rows = [(name, split(name, value)) for name, value in inputs.items()]
    notes = []
    for name in [name for name in first if first[name] != second[name]] or first:
        ours, theirs = split(name, first[name]), split(name, second[name])
        rows += [(f"{name}, {one}", ours), (f"{name}, {other}", theirs)]
        if differing := [str(lane) for lane in range(len(ours)) if ours[lane] != theirs[lane]]:
            more = f" and {len(differing) - _LANES_LISTED} more" if len(differing) > _LANES_LISTED else ""
            listed = ", ".join(differing[:_LANES_LISTED])
            notes.append(f"{name} differs in lane{'s' * (len(differing) > 1)} {listed}{more}")
    width = max((len(label) for label, _ in rows), default=0)
    return "\n".join([*(f"{label:{width}}  {_spelt(lanes)}" for label, lanes in rows), *notes])


def _spelt(lanes: Sequence[str]) -> str:
    """Every lane, or only those that are not zero where the operand is too wide for a line and they are few."""
    busy = [f"{lane} in lane {place}" for place, lane in enumerate(lanes) if int(lane, 16)]
    if sum(map(len, lanes)) <= _DIGITS_LISTED or len(busy) > _LANES_LISTED // 2:
        return " ".join(reversed(lanes))
    return ", ".join([*busy, "0 in the others" if busy else "0 in every lane"])
