"""Gives entries their encodings, from their own diagrams and tables and from the manual's opcode tables."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from isamine.ingest.layout.drafts import Draft, flow
from isamine.ingest.layout.fields import layout_of
from isamine.ingest.layout.labels import key_of
from isamine.ingest.layout.names import number, unnumbered
from isamine.ingest.layout.outline import Outline
from isamine.ingest.layout.tables import body, cell_names, holds_names, unwrap
from isamine.knowledge.documents import Block
from isamine.knowledge.entries import BitField, Encoding

_OPCODE = re.compile(r"op|opc|op ?code\W*(?:n\w+)?(?: ?\(\w+\))?|(?:primary|major) opcode|funct\d*|code")
_STATED = re.compile(r"(?:^|\n)\s*(?:(\w+) )?Opcode:? (0x[\da-fA-F]+|\d+)\b(?: \(0x\w+\))?\.?\s*(?:$|\n)")
_CAPTION = re.compile(r"^(?:Table|Figure) [\w.-]+\s*|\s*\b(?:fields|opcodes|instructions|format|encoding)\b", re.I)


class OpcodeTables:
    """The tables that list many instructions with their numbers, each joined to the layout that it fills in."""

    def __init__(self, blocks: Sequence[Block], outline: Outline) -> None:
        self.encodings: dict[str, list[Encoding]] = defaultdict(list)
        self.formats: dict[str, Encoding] = {}
        latest: Encoding | None = None
        for index, block in enumerate(blocks):
            if block.kind == "heading" and block.level == 0:
                latest = None
            if not block.rows:
                continue
            name = _format_name(blocks, index, outline)
            if fields := layout_of(block):
                layout = _encoding(block, fields).model_copy(
                    update={"format": block.text if block.kind == "figure" else name}
                )
                self.formats[layout.format] = layout
                latest = layout if _opcode_field(fields) else latest
            elif block.kind == "table":
                for encoding in _listed(block):
                    layout_used = self.formats.get(name, latest)
                    filled = _fill(layout_used, encoding) if layout_used else encoding
                    self.encodings[encoding.name].append(filled.model_copy(update={"format": name}))

    def __contains__(self, name: object) -> bool:
        return name in self.encodings


def _format_name(blocks: Sequence[Block], index: int, outline: Outline) -> str:
    caption = unnumbered(blocks[index - 1].text)
    if not re.match(r"Table\b", caption):
        caption = "".join(outline.trail(index)[-1:])
    return flow(_CAPTION.sub("", caption))


def _listed(table: Block) -> Iterator[Encoding]:
    """A long list is often folded into several pairs of columns."""
    headers = [key_of(cell) for cell in table.rows[0]]
    numbers = [at for at, header in enumerate(headers) if _OPCODE.fullmatch(header)]
    names = [at for at, header in enumerate(headers) if re.search("name|mnemonic|instruction", header)]
    if not numbers or len(numbers) != len(names) or not holds_names(table, names[0]):
        return
    for number_column, name_column in zip(numbers, names, strict=True):
        cells = [row[number_column].strip() for row, _ in body(table)]
        base = _base([cell for cell in cells if cell])
        for (row, source), cell in zip(body(table), cells, strict=True):
            opcode = number(base + cell)
            # One number has one name, so a line break within the name is only wrapping.
            for name in cell_names(
                re.sub(r"(?<=[A-Z\d_])\s+(?=[A-Z\d_]+$)", "", row[name_column])
                if "_" in row[name_column]
                else unwrap(row[name_column])
            ):
                if opcode is not None:
                    yield Encoding(source=source, name=name, opcode=opcode)


def _base(cells: list[str]) -> str:
    """The prefix that a column of bare numbers is to be read with."""
    if all(re.fullmatch("[01]{3,}", cell) for cell in cells):
        return "0b"
    return "0x" if all(re.fullmatch("[0-9A-F]+", cell) for cell in cells) and not all(map(str.isdigit, cells)) else ""


def _opcode_field(fields: Sequence[BitField]) -> BitField | None:
    return next((field for field in fields if field.value is None and _OPCODE.fullmatch(field.name.lower())), None)


def _fill(layout: Encoding, numbered: Encoding) -> Encoding:
    """The layout with the instruction's number in its opcode field, if it fits there."""
    slot = _opcode_field(layout.fields)
    if slot is None or numbered.opcode is None or numbered.opcode >> (slot.high - slot.low + 1):
        return numbered
    fields = [
        field.model_copy(update={"value": numbered.opcode}) if field is slot else field for field in layout.fields
    ]
    return numbered.model_copy(update={"fields": tuple(fields), "width": layout.width})


def _encoding(block: Block, fields: Sequence[BitField]) -> Encoding:
    width = max(field.high for field in fields) + 1
    whole_words = 32 if width > 24 else 8
    return Encoding(source=block.source, width=-(-width // whole_words) * whole_words, fields=tuple(fields))


def states_encoding(draft: Draft) -> bool:
    return any(_STATED.search(block.text) or any(_own_numbers(block)) or _is_word(block) for block in draft.blocks())


def _is_word(block: Block) -> bool:
    """A register's diagram has fields too, but neither constant bits nor an opcode."""
    fields = layout_of(block)
    return bool(_opcode_field(fields)) or sum(f.high - f.low + 1 for f in fields if f.value) >= 4


def _own_numbers(block: Block) -> Iterator[Encoding]:
    if block.kind != "table":
        return
    listed = list(_listed(block))
    yield from listed
    column = next((at for at, cell in enumerate(block.rows[0]) if key_of(cell).startswith("opcode")), None)
    if column is not None and not listed:
        yield from (Encoding(source=source, text=flow(row[column])) for row, source in body(block) if row[column])


def encodings_of(draft: Draft, tables: OpcodeTables) -> tuple[Encoding, ...]:
    found: list[Encoding] = []
    numbered: list[Encoding] = []
    for stretch in draft.stretches:
        for block in stretch.blocks:
            if (fields := layout_of(block)) and (stretch.role == "encoding" or _is_word(block)):
                layout = _encoding(block, fields)
                found += [
                    _fill(layout, one) if one.opcode is not None else one for one in numbered if _opcode_field(fields)
                ] or [layout]
                numbered = [] if _opcode_field(fields) else numbered
            elif stated := _STATED.search(block.text):
                numbered.append(Encoding(source=block.source, format=stated[1] or "", opcode=number(stated[2])))
            elif own := list(_own_numbers(block)):
                numbered += own
            elif stretch.role == "encoding" and block.text and block.kind != "figure":
                opcode = number(block.text.rpartition("=")[2])
                numbered.append(Encoding(source=block.source, opcode=opcode, text=block.text))
    found += numbered
    if any(encoding.fields for encoding in found):
        return tuple(found)
    listed = [encoding for name in draft.names for encoding in tables.encodings.get(name, ())]
    listed += [tables.formats[name].model_copy(update={"name": name}) for name in draft.names if name in tables.formats]
    if draft.opcode is not None:
        # An instruction with two encodings has an entry for each.
        found = [encoding for encoding in found if encoding.opcode != draft.opcode]
        listed = [encoding for encoding in listed if encoding.opcode == draft.opcode]
        listed = listed or [Encoding(source=draft.source, opcode=draft.opcode)]
    known = {encoding.opcode for encoding in listed}
    return (*listed, *(encoding for encoding in found if encoding.opcode is None or encoding.opcode not in known))
