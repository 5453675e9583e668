"""Reads an accelerator's operand fields, and from the words about each guesses what it is for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from isamine.knowledge.entries import BitField, Encoding, Entry, Findings
from isamine.verify.machine.model import NUMBER_BITS, REGISTER_BITS

NUMBER = "(number)"
"""Names the first field of a coprocessor's word."""
_RESERVED = re.compile(r"(?i)\W*(reserved|rsvd|res|unused|zero|mbz|sbz|0+)?\W*\d*")
_MEMORY = r"(dram|ddr|hbm|(main|host|external|system|global)[ -]memory)"
_PLACE = r"(address|line|row|register|index|slot|tile|buffer)\b"
ROLES = {
    "dataflow": r"\(\d\).*stationary|\bdataflow\b",
    "transpose": r"transpose",
    "activation": r"\brelu\b|\bactivation function",
    "narrow": r"\b0 if\b.*\btype\b.*\b1 if\b",
    "": r"\b0 if\b.*\b1 if\b|pool|padding",
    "scale": r"\bscal(e|ing)\b|\bmultiplier\b",
    "shift": r"\bshift",
    "row stride": r"\b(stride|pitch)\b.*\brows of\b",
    "memory stride": rf"{_MEMORY}.{{0,20}}\b(stride|pitch)|\b(stride|pitch)\b.*\bbytes\b|\bbytes between\b",
    "block stride": r"\bstride\b",
    "columns": r"\b(number|count) of (columns|elements|bytes)\b|\bcolumn count\b",
    "rows": r"\b(number|count) of (rows|lines)\b|\b(row|line) count\b",
    "memory address": rf"{_MEMORY}.{{0,20}}\b{_PLACE}|\baddress in {_MEMORY}",
    "address": rf"\b{_PLACE}|\b(source|destination)\b",
    "immediate": r"\b(immediate|constant|value|byte)\b",
}
"""In the order in which they are tried. A field with no role is left at 0."""


@dataclass(frozen=True)
class ProseField:
    bits: BitField
    role: str

    @property
    def text(self) -> str:
        return self.bits.description

    @property
    def summary(self) -> str:
        return _first_sentence(self.text)

    @property
    def width(self) -> int:
        return self.bits.high - self.bits.low + 1


def word_of(entry: Entry, name: str, registers: Sequence[str], manual: Mapping[str, Entry]) -> Encoding | None:
    """The layout of an instruction's word, with reserved bits at 0. A coprocessor's also has its registers' values."""
    own = [found for found in entry.encodings if found.name == name or (not found.name and name == entry.names[0])]
    if not registers:
        drawn = next((found for found in own if found.width and found.fixed_mask and not found.unknown), None)
        fields = drawn.fields if drawn else ()
        syntax = "\n".join(line for line in entry.syntax if line.partition(" ")[0].lower() == name.lower())
        zeroed = (f.model_copy(update={"value": 0}) if f.value is None and is_reserved(f) else f for f in fields)
        return drawn and drawn.model_copy(update={"fields": tuple(zeroed), "syntax": drawn.syntax or syntax})
    if not own or (number := own[0].opcode if own[0].opcode is not None else _function(own[0])) is None:
        return None
    fields = (BitField(name=NUMBER, high=NUMBER_BITS - 1, low=0, value=number), *_listed(entry, registers, manual))
    return Encoding(source=own[0].source, width=NUMBER_BITS + REGISTER_BITS * len(registers), fields=fields)


def _function(encoding: Encoding) -> int | None:
    """Of a word that is drawn whole, the fixed field that is not the core's own opcode at the low end."""
    fixed = [field for field in encoding.fields if field.value is not None and field.low]
    return max(fixed, key=lambda field: field.high - field.low).value if fixed else None


def places(registers: Sequence[str]) -> dict[int, str]:
    return {NUMBER_BITS + REGISTER_BITS * number: name for number, name in enumerate(registers)}


def is_reserved(field: BitField) -> bool:
    return not field.value and bool(_RESERVED.fullmatch(field.name))


def bit_name(bit: int, registers: Sequence[str], high: int | None = None) -> str:
    """As the manual would write some bits of a word."""
    low, register = max(((low, name) for low, name in places(registers).items() if low <= bit), default=(0, ""))
    span = f"{high - low}:{bit - low}" if high is not None and high != bit else str(bit - low)
    return f"{register}[{span}]" if register else f"bit{'s' * (':' in span)} {span}"


def _listed(entry: Entry, registers: Sequence[str], manual: Mapping[str, Entry]) -> Iterator[BitField]:
    """The fields of lines such as `rs2[47:32] = number of columns`. A line with no bits goes on from the last."""
    text = "\n".join(part.text for part in entry.parts if part.role in ("operands", "encoding", "description"))
    if (same := re.search(r"\bsame (?:encoding|format|fields) as (?:the |in |for )?(\S*\w)", text)) and (
        (other := manual.get(same[1])) and other is not entry
    ):
        yield from _listed(other, registers, {})
        return
    start = rf"^({'|'.join(map(re.escape, registers))})(?:\[(\d+)(?::(\d+))?\])? *(?:[=:|]|(?=is |must |determines ))"
    lows, taken = {name: low for low, name in places(registers).items()}, 0
    pieces = re.split(f"(?m){start}", text)[1:]
    for register, high, low, said in zip(*[iter(pieces)] * 4, strict=True):
        first, last = (int(low or high), int(high)) if high else (0, REGISTER_BITS - 1)
        fixed = re.match(r"\s*must be (?:0b)?([01]+)\b", said)
        field = BitField(
            name=f"{register}_{last}_{first}" if high else register,
            high=lows[register] + last,
            low=lows[register] + first,
            value=int(fixed[1], 2) if fixed else None,
            description=said.strip(),
        )
        if first <= last < REGISTER_BITS and not field.mask & taken:
            taken |= field.mask
            yield field


def _first_sentence(text: str) -> str:
    return re.split(r"\n|\. ", text)[0]


def with_roles(encoding: Encoding) -> list[ProseField]:
    """The operand fields, in the manual's order. Only the first sentence about each counts."""
    fields = []
    for field in (field for field in encoding.fields if field.value is None and field.name):
        said = _first_sentence(field.description).lower()
        fields.append(ProseField(field, next((role for role, words in ROLES.items() if re.search(words, said)), "")))
    return fields


@dataclass(frozen=True)
class AddressFlags:
    """The bits of a local address to which a chapter gives a meaning of their own."""

    bits: Mapping[str, int]
    """By their role: `array`, `add` or `wide`."""
    arrays: tuple[str, ...] = ()
    """The one that each value of the bit `array` picks."""


def address_flags(findings: Findings, arrays: Sequence[str]) -> AddressFlags:
    found = AddressFlags({})
    for chapter in (chapter for chapter in findings.chapters if "address" in chapter.text.lower()):
        for bit, said in re.findall(r"(?mi)^bit (\d+)\b(.*)", chapter.text):
            if not (sides := re.search(r"\b0 if (.*?)\b1 if ([^.]*)", said.lower())):
                continue
            named = [[name for name in arrays if name.lower() in side] for side in sides.groups()]
            if re.search(r"\b(accumulate|add)\b", sides[2]):
                found = replace(found, bits={**found.bits, "add": int(bit)})
            elif re.search(r"\b(scaled|narrow)", sides[1]):
                found = replace(found, bits={**found.bits, "wide": int(bit)})
            elif all(named) and named[0][0] != named[1][0]:
                found = AddressFlags({**found.bits, "array": int(bit)}, (named[0][0], named[1][0]))
    return found
