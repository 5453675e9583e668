"""Reads the bit fields of an instruction word from a diagram, a table, a list or a string of bits."""

import re
from collections.abc import Container, Iterable, Sequence
from itertools import pairwise

from isamine.ingest.layout.drafts import flow
from isamine.ingest.layout.encodings.boxes import by_character, constant, fields_in, laid_down
from isamine.ingest.layout.encodings.columns import bit_columns
from isamine.ingest.layout.labels import key_of
from isamine.ingest.readers.diagrams import ESTIMATED, MAX_BITS
from isamine.knowledge.documents import Block, Source
from isamine.knowledge.entries import BitField, Encoding

MAX_DIAGRAM_ROWS = 4
OPCODE = re.compile(r"op|opc|op ?code\W*(?:n\w+)?(?: ?\(\w+\))?|(?:primary|major) opcode|funct\d*|code")
_BITS = r"(\d{1,4})(?: ?(?::|-|–|\.\.\.?|…| to ) ?(\d{1,4}))?"
_RANGE = re.compile(rf"\[?{_BITS}\]?")
_BITS_HEADER = re.compile(r"bits?(?: (?:range|positions?|field|numbers?|#))?|bit\(s\)|positions?|range")
_LOW = r"bit|lsb|lo|(low|lowest|start|first|from)( bit)?|(bit )?(position|offset)|pos|shift"
_HIGH = r"msb|hi|(high|highest|end|last|to)( bit)?"
_WIDTH = r"(bit )?(width|length|size)( \(?(in )?bits\)?)?|len|(#|no\.?|number)( of)? ?bits"
_MEANING = r"meaning|description|contents?|purpose|use|function"
_ITEM = re.compile(
    rf"[\s•*-]*(?:(?P<before>\w+):? \(?)??(?:bits? \[?|(?:inst\w*|insn|word)?\[){_BITS}[\])]* ?[:=–—-]? ?(?P<after>.*)",
    re.IGNORECASE,
)
"""An item of a list, such as `Bits 15-12: 1010`, `inst[11:8] = rd` or `imm (bits 7:0): the addend`."""


def layout_of(block: Block) -> list[BitField]:
    """The fields, most significant first. Empty unless the block lays out a word with no bit claimed twice."""
    if len(block.rows) < 2:
        return _spelt_row(block.rows[0]) if block.rows else []
    return tidied(_by_ends(block) or _by_rows(block) or _by_columns(block))


def tidied(found: Iterable[BitField]) -> list[BitField]:
    fields = sorted(found, key=lambda field: -field.high)
    if not fields or fields[0].high >= MAX_BITS:
        return []
    overlaps = sum(lower.high >= upper.low for upper, lower in pairwise(fields))
    return _merged(fields) if overlaps * 4 <= len(fields) else []


def drawn_word(block: Block, fields: Sequence[BitField]) -> Encoding:
    return word_of(block.source, fields).model_copy(update={"estimated": block.style == ESTIMATED})


def word_of(source: Source, fields: Sequence[BitField]) -> Encoding:
    """A layout that leaves bits out may also have left out those at the top."""
    width = max(field.high for field in fields) + 1
    starts_with_opcode = any(field.high == width - 1 and field.value is not None for field in fields)
    is_plain = not any(field.description for field in fields)
    unit = 8 if width <= 24 or (is_whole(fields) and (is_plain or starts_with_opcode)) else 32
    return Encoding(source=source, width=-(-width // unit) * unit, fields=tuple(fields))


def is_whole(fields: Sequence[BitField]) -> bool:
    """Whether each bit, down to 0, is in exactly one field."""
    return bool(fields) and fields[-1].low == 0 and all(a.low == b.high + 1 for a, b in pairwise(fields))


def opcode_field(fields: Sequence[BitField], format_name: str = "") -> BitField | None:
    """A word that holds two instructions has a field for each, and the format's name says which is meant."""
    free = {field.name.lower(): field for field in reversed(fields) if field.value is None}
    lettered = [free.get(f"op{word}") for word in re.findall(r"\w+", format_name.lower())]
    plain = [field for name, field in free.items() if OPCODE.fullmatch(name)]
    either = [field for name, field in free.items() if re.fullmatch("op[a-z]", name)]
    return next(filter(None, [*lettered, *plain, *either]), None)


def _merged(fields: list[BitField]) -> list[BitField]:
    """A constant that is drawn a bit to a box is one field."""
    merged = fields[:1]
    for before, field in pairwise(fields):
        last = merged[-1]
        single = before.high == before.low == field.high + 1 == field.low + 1
        if single and not last.name and not field.name and last.value is not None and field.value is not None:
            merged[-1] = last.model_copy(update={"low": field.low, "value": last.value * 2 + field.value})
        else:
            merged.append(field)
    return merged


def spelt_out(text: str) -> list[BitField]:
    """The fields of a word that is written a character to a bit, as in `0110nnnnmmmm0011`."""
    bits = re.sub(r"[ _]", "", text.strip()[:200])
    if len(bits) not in (8, 16, 24, 32, 48, 64) or not re.fullmatch(r"[01A-Za-z?-]+", bits):
        return []
    pieces = by_character(bits)
    singles = sum(piece.width == 1 and piece.value is None for piece in pieces)
    if sum(bit in "01" for bit in bits) < 3 or singles > len(bits) / 4:
        return []
    return laid_down(pieces, len(bits) - 1)


def _spelt_row(cells: Sequence[str]) -> list[BitField]:
    """A cell such as `rA` is a name, and says nothing of its width, unless all the cells are equally long."""
    named = any(cell.isalpha() and len(set(cell)) > 1 for cell in cells) and len(set(map(len, cells))) > 1
    return [] if named else spelt_out(" ".join(cells))


def listed(lines: Iterable[str]) -> list[BitField]:
    """The fields of a list that gives each its bits. Empty unless they make a whole word."""
    fields: list[BitField] = []
    for item in filter(None, (_ITEM.fullmatch(line.replace("`", "")) for line in lines)):
        ends = int(item[2]), int(item[3] or item[2])
        high, low = max(ends), min(ends)
        if high >= MAX_BITS:
            return []
        label, remark = item["before"], item["after"].strip(" .")
        if not label:
            label, remark, *_ = *re.split(r" ?[=:,(] ?| [–—-] ", remark, maxsplit=1), ""
        if constant(label, high - low + 1) is not None:
            remark = ""
        fields += fields_in(label, high, low, remark.rstrip(")"))
    fields = tidied(fields)
    return fields if len(fields) > 1 and is_whole(fields) and fields[0].high % 8 == 7 else []


def _by_rows(block: Block) -> list[BitField]:
    """A row for each field. The lines under a range, or rows with no name, list the field's values."""
    headers = [key_of(cell) for cell in block.rows[0]]
    bits = next((at for at, header in enumerate(headers) if _BITS_HEADER.fullmatch(header)), None)
    names = next((at for at, header in enumerate(headers) if re.search("field|name", header) and at != bits), None)
    if bits is None or names is None:
        return []
    fields: list[BitField] = []
    for row in block.rows[1:]:
        if not (label := flow(row[names])):
            continue
        remark = flow(" ".join(cell for at, cell in enumerate(row) if at not in (bits, names)))
        for piece in re.split(r"(?<=\]), ?(?=\[)", row[bits].strip()):
            if match := _RANGE.match(piece):
                ends = int(match[1]), int(match[2] or match[1])
                fields += fields_in(label, max(ends), min(ends), remark)
    return list({(field.name, field.high, field.low): field for field in fields}.values())


def _by_ends(block: Block) -> list[BitField]:
    """A row for each field, with its two ends in two columns, or else one end and its width."""
    headers = [key_of(cell) for cell in block.rows[0]]

    def column(pattern: str, but: Container[int | None] = ()) -> int | None:
        return next((at for at, header in enumerate(headers) if re.fullmatch(pattern, header) and at not in but), None)

    low, high, width = column(_LOW), column(_HIGH), column(_WIDTH)
    other = width if high is None else high
    names = column(".*(field|name).*", (low, other))
    names = column(_MEANING) if names is None else names
    if low is None or other is None or names is None:
        return []
    if not all(re.fullmatch(r"\d{1,4}", row[at].strip(), re.ASCII) for row in block.rows[1:] for at in (low, other)):
        return []
    spans = [(int(row[low]), int(row[other])) for row in block.rows[1:]]
    if high is None:
        is_top = all(start for start, _ in spans) and any(start + 1 == count for start, count in spans)
        spans = [(start, start + (1 - count if is_top else count - 1)) for start, count in spans]
    fields: list[BitField] = []
    for row, ends in zip(block.rows[1:], spans, strict=True):
        remark = flow(" ".join(cell for at, cell in enumerate(row) if at not in (low, high, width, names)))
        is_empty = min(ends) < 0 or (high is None and not int(row[other]))
        fields += [] if is_empty else fields_in(flow(row[names]), max(ends), min(ends), remark)
    has_tiny_opcode = any(OPCODE.fullmatch(field.name.lower()) and field.high - field.low < 2 for field in fields)
    counts_bytes = has_tiny_opcode and not any(re.search("bit|[lm]sb", header) for header in headers)
    return [] if counts_bytes else fields


def _by_columns(block: Block) -> list[BitField]:
    """A column for each field, or for each bit, under a header of bit numbers. It may be part of a longer word."""
    found = bit_columns(block) if len(block.rows) <= MAX_DIAGRAM_ROWS else None
    if not found or len(found.rows) != 1 or len(found.places) < len(block.rows[0]):
        return []
    return found.fields(block.rows[found.rows[0]])
