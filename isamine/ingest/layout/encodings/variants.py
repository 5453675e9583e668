"""Gives each name of an entry its own encoding, where the entry has several diagrams or one diagram serves all."""

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from isamine.grouping import grouped
from isamine.ingest.layout.drafts import EntryDraft, flow
from isamine.ingest.layout.encodings.annotations import mnemonic_of, operands_of, plain
from isamine.ingest.layout.encodings.boxes import constant
from isamine.knowledge.entries import BitField, Encoding

Values = dict[str, int]
"""By the name of a field."""
_SETS = re.compile(r"\bsets?\b(?! to (?:zero|0))", re.IGNORECASE)
_CLEARS = re.compile(r"\bclear(?:s|ed)?\b|\bsets?\b.* to (?:zero|0)\b", re.IGNORECASE)


def lines_of(draft: EntryDraft, name: str) -> list[str]:
    return [line for line in draft.syntax if mnemonic_of(line) == name.lower()]


def attributed(words: Sequence[Encoding], draft: EntryDraft) -> list[Encoding]:
    """Diagrams that do not say whose they are stand in the order of the lines of syntax, if their operands agree."""
    if len(words) < 2 or len(draft.names) < 2:
        return [word.model_copy(update={"name": ""}) for word in words]
    spelt = {plain(name): name for name in draft.names}
    owners = [next((spelt[key] for key in map(plain, _labels(word)) if key in spelt), "") for word in words]
    names = {name.lower(): name for name in draft.names}
    lines = [line for line in draft.syntax if " " in line and mnemonic_of(line) in names]
    if not any(owners) and len(lines) == len(words) and all(map(_has_operands, words, lines)):
        owners = [names[mnemonic_of(line)] for line in lines]
    if len(set(owners)) < 2:
        owners = [""] * len(words)
    # Once every name has its own, a further diagram is that of some instruction which the entry mentions.
    served = set(owners) >= set(draft.names)
    owned = [pair for pair in zip(words, owners, strict=True) if pair[1] or pair[0].syntax or not served]
    return [word.model_copy(update={"name": owner}) for word, owner in owned]


def _labels(word: Encoding) -> list[str]:
    constants = [field.name for field in word.fields if field.value is not None]
    return [word.name, mnemonic_of(word.syntax), *constants]


def _has_operands(word: Encoding, line: str) -> bool:
    fields = {field.name.lower() for field in word.fields}
    return not word.syntax and all(operand in fields for operand in operands_of(line))


def specialized(word: Encoding, draft: EntryDraft, mapped: Mapping[str, Sequence[Encoding]]) -> list[Encoding]:
    """The word for each name that it serves, with the fields fixed that tell the names apart."""
    names = [word.name] if word.name else draft.names
    free = [field for field in word.fields if field.value is None and field.name]
    told = _in_sentences(free, draft) if len(names) > 1 else {}
    values = {
        name: told.get(name, {})
        | _in_tables(free, name, draft)
        | _in_remarks(free, name)
        | _in_syntax(free, lines_of(draft, name))
        | _in_map(word, free, mapped.get(name.lower(), ()))
        for name in names
    }
    selectors = {field for own in values.values() for field in own}
    if len(names) > 1 and not word.decode:
        selectors |= {field.name for field in free if len(field.name) == 1 and field.high == field.low}
    if not selectors:
        return [word]

    def own(name: str) -> Encoding:
        operands = {operand for line in (word.syntax, *lines_of(draft, name)) for operand in operands_of(line)}
        unknown = (field.name for field in free if field.name in selectors and field.name.lower() not in operands)
        update = {"name": name if len(names) > 1 else word.name, "unknown": tuple(dict.fromkeys(unknown))}
        return word.model_copy(update=update).with_values(values[name])

    return [own(name) for name in names]


def _in_map(word: Encoding, free: Sequence[BitField], rows: Sequence[Encoding]) -> Values:
    """What the rows of an opcode map that agree with the diagram all put in a field."""
    fitting = [row for row in rows if _agree(row, word)]
    found: Values = {}
    for name, pieces in grouped((field.name, field) for field in free).items():
        held = {sum(field.held_in(row.fixed_word) << field.offset for field in pieces) for row in fitting}
        if len(held) == 1 and all(row.fixed_mask & field.mask == field.mask for row in fitting for field in pieces):
            found[name] = held.pop()
    return found


def _agree(one: Encoding, other: Encoding) -> bool:
    return one.width == other.width and not (one.fixed_word ^ other.fixed_word) & one.fixed_mask & other.fixed_mask


def _read(field: BitField, text: str) -> Iterator[tuple[str, int]]:
    if (value := constant(text, field.high - field.low + 1)) is not None:
        yield field.name, value


def _in_syntax(free: Sequence[BitField], lines: Sequence[str]) -> Values:
    """A line such as `addo RT,RA,RB (OE=1 Rc=0)`."""
    stated = dict(re.findall(r"(\w+) ?==? ?(\w+)", lines[0])) if len(lines) == 1 else {}
    return dict(pair for field in free for pair in _read(field, stated.get(field.name, "")))


def _in_remarks(free: Sequence[BitField], name: str) -> Values:
    """A field's own remark, such as "0 for ldx, 1 for ldy" or "ldx = 0, ldy = 1"."""
    word, value = rf"(?<![\w.]){re.escape(name)}(?![\w]|\.\w)", r"\b(\d\w*)"
    found: Values = {}
    for field in free:
        text = field.description.replace("`", "")
        is_named_first = not text[:1].isdigit()
        pair = rf"{word} ?[=:] ?{value}" if is_named_first else rf"{value} ?(?:for|=|:) ?{word}"
        stated = re.findall(rf"{pair}(?= ?(?:[,;.)]|$)| \d| [\w.]+ ?[=:])", text)
        found.update(_read(field, stated[0]) if len(stated) == 1 else ())
    return found


def _in_tables(free: Sequence[BitField], name: str, draft: EntryDraft) -> Values:
    """A table of the entry with a column for the field, and a row for the name or for what sets the name apart."""
    start, end = _shared(draft.names), _shared([other[::-1] for other in draft.names])
    apart = name[start : len(name) - end].lower()
    found: Values = {}
    for table in (block for block in draft.blocks() if block.kind == "table"):
        rows = [row for row in table.rows[1:] if any(plain("".join(cell.split()[:1])) == plain(name) for cell in row)]
        rows = rows or [row for row in table.rows[1:] if apart and plain(row[0]) == apart]
        if len(rows) == 1:
            cells = {_column_key(header): cell for header, cell in zip(table.rows[0], rows[0], strict=True)}
            found.update(pair for field in free for pair in _read(field, cells.get(_column_key(field.name), "")))
    return found


def _shared(names: Sequence[str]) -> int:
    """How many characters they all open with."""
    return len(list(takewhile(lambda letters: len(set(letters)) == 1, zip(*names, strict=False))))


def _column_key(header: str) -> str:
    """`code[4:0]` heads the field `code`, and `zz` the two bits `z`."""
    return re.sub(r"^(.)\1+$", r"\1", plain(header.partition("[")[0]))


def _in_sentences(free: Sequence[BitField], draft: EntryDraft) -> dict[str, Values]:
    """Sentences such as "The mnemonics brd and brad set the D bit". They count only if they tell all names apart."""
    bits = [field.name for field in free if field.high == field.low]
    prose = (flow(block.text) for block in draft.blocks() if block.kind == "prose" and bits)
    stated: dict[str, dict[str, int]] = {bit: {} for bit in bits}
    for sentence in (sentence for text in prose for sentence in re.split(r"(?<=\.) ", text)):
        words = set(re.findall(r"\w+(?:\.\w+)*", sentence))
        meant = [bit for bit in bits if bit in words]
        sets, clears = _SETS.search(sentence), _CLEARS.search(sentence)
        if len(meant) == 1 and "bit" in sentence.lower() and bool(sets) != bool(clears):
            stated[meant[0]] |= dict.fromkeys(words.intersection(draft.names), int(bool(sets)))
    known = {bit: _completed(bit, own, draft.names) for bit, own in stated.items() if 1 in own.values()}
    values = {name: {bit: own[name] for bit, own in known.items()} for name in draft.names}
    return values if len({tuple(own.values()) for own in values.values()}) == len(values) else {}


def _completed(bit: str, stated: Mapping[str, int], names: Sequence[str]) -> dict[str, int]:
    """A name that is not mentioned clears the bit, unless the bit's letter is what the names that set it have."""
    shortest = min(names, key=len).lower()
    lettered = {name: int(name.lower().count(bit.lower()) > shortest.count(bit.lower())) for name in names}
    return lettered if stated.items() <= lettered.items() else dict.fromkeys(names, 0) | dict(stated)
