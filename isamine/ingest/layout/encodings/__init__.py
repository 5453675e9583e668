"""Gives entries their encodings, from their own diagrams and from the tables that list instructions by number."""

import re
from collections.abc import Container, Iterator, Sequence

from isamine.ingest.layout.drafts import EntryDraft, Stretch, flow
from isamine.ingest.layout.encodings.annotations import annotated, assembly_lines, plain
from isamine.ingest.layout.encodings.boxes import constant
from isamine.ingest.layout.encodings.fields import (
    OPCODE,
    drawn_word,
    is_whole,
    layout_of,
    listed,
    opcode_field,
    spelt_out,
    tidied,
    word_of,
)
from isamine.ingest.layout.encodings.formats import OpcodeTables, filled_in, listed_in
from isamine.ingest.layout.encodings.maps import spelt_cell
from isamine.ingest.layout.encodings.statements import with_stated_values
from isamine.ingest.layout.encodings.variants import attributed, lines_of, specialized
from isamine.ingest.layout.labels import key_of
from isamine.ingest.layout.names import number
from isamine.ingest.layout.numerals import stated_number
from isamine.ingest.layout.tables import body
from isamine.knowledge.documents import Block
from isamine.knowledge.entries import BitField, Encoding, Role

__all__ = ["OpcodeTables", "encodings_of", "states_encoding"]
MAX_LINE = 200
_AFTER_ASSEMBLY = re.compile(r"(.*?\S) +([01][01A-Za-z]{15,}|[01]\w{3}(?: \w{4}){3,})(?!\S)")
_STATED = re.compile(
    r"(?:^|\n)[\s•*-]*(?:(?:(\w+) )?Opcode:?|(?:Primary|Major) opcode:?|`?(?:funct\d*|opcode)`? =)"
    r" ((?:0x[\da-fA-F]+|\d+)\b(?: \([\w ]{1,9}\))?)\.?\s*(?:$|\n)"
)


def states_encoding(draft: EntryDraft) -> bool:
    blocks = draft.blocks()
    return any(
        _STATED.search(block.text) or any(_own_numbers(block, ())) or _is_word(layout_of(block)) for block in blocks
    )


def encodings_of(draft: EntryDraft, tables: OpcodeTables) -> tuple[Encoding, ...]:
    words, numbered = _own(draft, tables)
    if words := [one for word in attributed(words, draft) for one in specialized(word, draft, tables.mapped)]:
        words += [encoding for encoding in numbered if encoding.opcode is not None]
    else:
        words = _from_maps(draft, tables) or _from_lists(draft, numbered, tables) or list(_unlabelled(draft, tables))
    return tuple(with_stated_values(tables.symbols.resolved(word), draft) if word.fields else word for word in words)


def _own(draft: EntryDraft, tables: OpcodeTables) -> tuple[list[Encoding], list[Encoding]]:
    """The words that the entry lays out, and what else it says of its encoding."""
    words: list[Encoding] = []
    numbered: list[Encoding] = []
    for stretch in draft.stretches:
        labelled = stretch.role == "encoding"
        drawn = dict(_diagrams(stretch))
        for at, block in enumerate(stretch.blocks):
            if (fields := drawn.get(at)) and (labelled or _is_word(fields)):
                word = drawn_word(block, [_as_stated(field, draft) for field in fields])
                word = word.model_copy(update={"name": stretch.blocks[at - 1].text.strip()[:80] if at else ""})
                word = annotated(word, stretch.blocks, at, draft.names) if labelled else word
                if numbered and opcode_field(fields):
                    words += [filled_in(word, one) for one in numbered if one.opcode is not None] or [word]
                    numbered = []
                else:
                    words.append(word)
            elif at in drawn:
                continue
            elif spelt := list(_spelt_words(block, draft.names, stretch.role)):
                words += spelt
            elif stated := _STATED.search(block.text):
                opcode = stated_number(stated[2])
                doubtful = "" if opcode is not None else flow(stated[0])
                numbered.append(Encoding(source=block.source, format=stated[1] or "", opcode=opcode, text=doubtful))
            elif own := list(_own_numbers(block, tables.hexadecimal)):
                numbered += own
            elif labelled and block.text and block.kind != "figure":
                opcode = number(block.text.rpartition("=")[2])
                numbered.append(Encoding(source=block.source, opcode=opcode, text=block.text))
    # A page may draw one word twice, for wide screens and for narrow ones.
    return list({(word.fields, word.syntax, word.text, word.opcode): word for word in words}.values()), numbered


def _diagrams(stretch: Stretch) -> Iterator[tuple[int, list[BitField]]]:
    """The fields that each block draws. A long word is cut into several diagrams, and the first stands for them all."""
    start, word = 0, list[BitField]()
    for at, block in enumerate(stretch.blocks):
        fields = layout_of(block)
        if fields and word and (fields[-1].low == word[0].high + 1 or fields[0].high + 1 == word[-1].low):
            word = tidied([*word, *fields])
            yield at, []
        else:
            start, word = at, fields
        if word:
            yield start, word
    prose = [at for at, block in enumerate(stretch.blocks) if block.kind in ("prose", "code") and _has_bits(block)]
    if prose and (fields := listed(line for at in prose for line in stretch.blocks[at].text.splitlines())):
        yield from ((at, fields if at == prose[0] else []) for at in prose)


def _has_bits(block: Block) -> bool:
    return bool(re.search(r"(?:\b[Bb]its? |\[)\d", block.text[:60]))


def _is_word(fields: Sequence[BitField]) -> bool:
    """A register's diagram has fields too, but neither constant bits nor an opcode. A byte of bits may be any data."""
    whole = is_whole(fields)
    fixed = [field for field in fields if field.value or (whole and field.value == 0 and not field.name)]
    is_data = len(fixed) == len(fields) and all(field.high < 8 for field in fields)
    is_worded = sum(len(field.name.split()) > 3 for field in fields) > 2
    has_bits = sum(field.high - field.low + 1 for field in fixed) >= 4
    has_opcode = opcode_field(fields) or (whole and any(OPCODE.fullmatch(field.name.lower()) for field in fields))
    return bool(has_opcode) or (has_bits and not is_data and not is_worded)


def _own_numbers(block: Block, hexadecimal: Container[str]) -> Iterator[Encoding]:
    if block.kind != "table":
        return
    named = list(listed_in(block, hexadecimal))
    yield from named
    column = next((at for at, cell in enumerate(block.rows[0]) if key_of(cell).startswith("opcode")), None)
    if column is not None and not named:
        yield from (Encoding(source=source, text=flow(row[column])) for row, source in body(block) if row[column])


def _spelt_words(block: Block, names: Sequence[str], role: Role) -> Iterator[Encoding]:
    """Strings of bits in the cells of a table, on lines of their own, or after a line of assembly."""
    if block.kind == "table":
        lines = [(flow(row[0]), cell) for row, _ in body(block) for cell in row[1:]]
    else:
        lines = [("", line) for line in block.text.splitlines() if role in ("encoding", "syntax")]
    for caption, text in lines:
        alone = spelt_cell(text) if block.kind == "table" else spelt_out(text) if role == "encoding" else []
        after = None if alone else _AFTER_ASSEMBLY.match(text[:MAX_LINE].strip())
        if fields := alone or (after and spelt_out(after[2])):
            syntax = next(assembly_lines(flow(f"{caption} {after[1] if after else ''}"), names), "")
            if alone or syntax:
                yield word_of(block.source, fields).model_copy(
                    update={"syntax": syntax, "text": "" if syntax else caption}
                )


def _as_stated(field: BitField, draft: EntryDraft) -> BitField:
    """An entry may give the value of a field, such as a secondary opcode, on a line of its own."""
    if field.value is None and field.name and not opcode_field([field]):
        for block in draft.blocks():
            label, _, literal = block.text.strip().rpartition(" ")
            if block.kind == "prose" and key_of(label[:80]) == field.name.lower():
                return field.model_copy(update={"value": constant(literal, field.high - field.low + 1)})
    return field


def _from_maps(draft: EntryDraft, tables: OpcodeTables) -> list[Encoding]:
    """Of the rows for one mnemonic, those that have the entry's own operands, if any do."""
    found = []
    for name in draft.names:
        rows, lines = tables.mapped.get(name.lower(), []), {plain(line) for line in lines_of(draft, name)}
        rows = rows or list(filter(None, [tables.grids.word(name, lines_of(draft, name))]))
        rows = [row for row in rows if plain(row.syntax) in lines] or rows
        found += [row.model_copy(update={"name": name}) for row in {row.fields: row for row in rows}.values()]
    return found


def _from_lists(draft: EntryDraft, numbered: list[Encoding], tables: OpcodeTables) -> list[Encoding]:
    rows = [encoding for name in draft.names for encoding in tables.encodings.get(name, ())]
    captioned = {name: word for name in draft.names if (word := tables.formats.get(name)) and _is_word(word.fields)}
    rows += [word.model_copy(update={"name": name}) for name, word in captioned.items()]
    if draft.opcode is not None:
        # The row's number has been read in the radix of its column, which the cell alone does not show.
        cells = [one for one in numbered if one.source == draft.source and stated_number(one.text, "0x") is not None]
        numbered = [one for one in numbered if one.opcode != draft.opcode and one not in cells]
        # An instruction with two encodings has an entry for each.
        rows = [encoding for encoding in rows if encoding.opcode == draft.opcode]
        rows = rows or [Encoding(source=draft.source, opcode=draft.opcode)]
    known = {encoding.opcode for encoding in rows}
    laid_out = {encoding.opcode for encoding in rows if encoding.fields}
    rows = [encoding for encoding in rows if encoding.fields or encoding.opcode not in laid_out]
    return [*rows, *(encoding for encoding in numbered if encoding.opcode is None or encoding.opcode not in known)]


def _unlabelled(draft: EntryDraft, tables: OpcodeTables) -> Iterator[Encoding]:
    """A row of words as the legend has them, or a diagram of one box, which is read as a line of bits."""
    for block in draft.blocks("description", "operation"):
        place, cells = tables.opcode_place, block.rows[-1] if 0 < len(block.rows) <= 2 else ()
        if place is not None and place < len(cells) and cells[place].isdecimal():
            # An instruction of an extended set has a number of its own, after the opcode that they all share.
            opcode = number([cell for cell in cells if cell.isdecimal()][-1])
            yield Encoding(source=block.source, opcode=opcode, text=" | ".join(map(flow, cells)))
        elif block.source.page and re.fullmatch(r"\s*[01]{16,}\s*", block.text) and (bits := spelt_out(block.text)):
            yield word_of(block.source, bits)
