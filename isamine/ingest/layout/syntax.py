"""Finds an entry's lines of syntax, and settles its names from them and from its title."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from functools import lru_cache

from isamine.ingest.layout.drafts import Draft
from isamine.ingest.layout.labels import key_of
from isamine.ingest.layout.names import case_of, declarations, mnemonics, without_footnotes
from isamine.ingest.listings import assigns, is_prose, without_comment
from isamine.knowledge.documents import Block

_FORMS_HEADER = re.compile(r"(?:opcode\W*)?(?:instruction|mnemonic|(?:assembl\w+ )?syntax|assembly)s?")
_PLACEHOLDERS = re.compile(r"\S+\s+[\w<>{}\[\]#$%@().+-]+(?:, ?[\w<>{}\[\]#$%@().+-]+)+(?:\s+[(\[].*)?")
OPENING_BLOCKS = 4


def name_from_syntax(draft: Draft) -> None:
    """A table of forms has the last word on names, then a title that the entry bears out, then the syntax."""
    titled = draft.names
    forms = list(_tabled_forms(draft))
    lines = list(_syntax_lines(draft))
    tabled_lines = [line for name, line in forms if line != name or not lines]
    draft.syntax = list(dict.fromkeys(" ".join(line.split()) for line in [*tabled_lines, *lines]))
    assembly = [line for line in lines if not declarations(line) and not _is_intrinsic(line, draft)]
    invoked = [name for line in assembly for name in mnemonics(line)]
    if assembly and assembly[0].lstrip().startswith((".", "%")):
        invoked = []  # A directive or a register.
    echoes = [*lines, *(block.text for block in draft.blocks("encoding"))]
    if forms:
        tabled = {word for block in draft.stretches[0].blocks if block.rows for word in re.findall(r"\w+", block.text)}
        names = [name for name, _ in forms]
        names += [name for name in titled if name in tabled and len(name) > 2 and len(titled) > 1]
    elif titled and (not invoked or any(_mentions(line, name) for line in echoes for name in titled)):
        stems = tuple(name for name in titled if name in invoked)
        names = [*titled, *(name for name in invoked if name.startswith(stems) and "." not in name)]
    elif titled and not any(stretch.role == "syntax" for stretch in draft.stretches):
        names = list(titled)
    else:
        names = (
            invoked
            or list(titled)
            or [found.name for block in draft.blocks("syntax") for found in declarations(block.text)]
        )
    draft.names = tuple(dict.fromkeys(names))


def is_borne_out(draft: Draft) -> bool:
    return any(_mentions(line, name) for line in draft.syntax for name in draft.names)


def _is_intrinsic(line: str, draft: Draft) -> bool:
    stretches = [stretch for stretch in draft.stretches if "intrinsic" in stretch.label.lower()]
    return any(line in block.text for stretch in stretches for block in stretch.blocks)


def _mentions(line: str, name: str) -> bool:
    """Whether the line holds the name, perhaps as part of a macro or with options between its pieces."""
    pattern = r"\S*?".join("_?".join(map(re.escape, piece)) for piece in name.split("."))
    return bool(re.search(rf"(?<![A-Za-z\d]){pattern}(?![A-Za-z])", line, re.IGNORECASE))


def _statements(text: str) -> Iterator[str]:
    """The lines of a text, each joined to those that finish its brackets."""
    pending = ""
    for line in text.splitlines():
        pending = f"{pending} {line.strip()}" if pending else line
        if pending.count("(") <= pending.count(")"):
            yield pending
            pending = ""
    if pending:
        yield pending


def _syntax_lines(draft: Draft) -> Iterator[str]:
    for block in draft.blocks("syntax"):
        if block.kind in ("code", "prose"):
            for line in _statements(block.text):
                if without_comment(line) and not line.endswith(":") and not is_prose(line):
                    yield line
    if draft.stretches and not draft.stretches[0].label:
        for position, block in enumerate(draft.stretches[0].blocks):
            if block.kind == "code" or (block.kind == "prose" and position < OPENING_BLOCKS):
                yield from _unlabelled_syntax(block, draft.names, position)


def _unlabelled_syntax(block: Block, names: tuple[str, ...], position: int) -> list[str]:
    """Lines that invoke the title's name, or that open a section with nothing but a mnemonic and its operands."""
    lines = [line.strip() for line in block.text.splitlines() if without_comment(line)]
    if not lines or any("=>" in line or is_prose(line) or not mnemonics(line) for line in lines):
        return lines if block.kind == "code" and any(d.name in names for d in declarations(block.text)) else []
    formal = [line for line in lines if _PLACEHOLDERS.fullmatch(without_comment(line)) and not assigns(line)]
    invoking = [line for line in lines if line.startswith(names) and re.search("[ {]", line) and not assigns(line)]
    if block.kind == "prose" and not formal:
        return []
    return lines if invoking or (position < OPENING_BLOCKS and len(formal) == len(lines)) else []


def _tabled_forms(draft: Draft) -> Iterator[tuple[str, str]]:
    """Each name and line of syntax in the tables that list an entry's forms."""
    is_entry = bool(draft.names) or any(stretch.role == "operation" for stretch in draft.stretches)
    for stretch in draft.stretches:
        if stretch.role not in ("syntax", "encoding") and (stretch.label or not is_entry):
            continue
        for block in stretch.blocks:
            headers = [key_of(cell) for cell in block.rows[0]] if block.kind == "table" else []
            column = next((at for at, header in enumerate(headers) if _FORMS_HEADER.fullmatch(header)), None)
            if column is None or any("latency" in header for header in headers):
                continue
            for row in block.rows[1:]:
                if row != block.rows[0]:
                    yield from _cell_forms(row[column], draft.names, shared="opcode" in headers[column])


def _cell_forms(cell: str, titled: tuple[str, ...], *, shared: bool) -> Iterator[tuple[str, str]]:
    """Where a cell holds the opcode too, the mnemonic is the word that is most like the title."""
    text = " ".join(without_footnotes(cell).split())
    if not shared:
        lines = [line for line in cell.splitlines() if line.strip()]
        for name in mnemonics(lines[0].replace("*", "")) if lines else []:
            if not titled or case_of(name) == case_of(titled[0]) or name.lower() in map(str.lower, titled):
                yield name, text
        return

    words = [
        word for word in re.finditer(r"(?<![\w./])[A-Za-z]\w+(?![\w.])", text) if _likeness(word[0], titled) >= 0.4
    ]
    if words:
        best = max(words, key=lambda word: (not re.fullmatch(r"[\dA-F]{2}", word[0]), _likeness(word[0], titled)))
        yield best[0], text[best.start() :]


@lru_cache(maxsize=1024)
def _likeness(word: str, titled: tuple[str, ...]) -> float:
    return max((SequenceMatcher(None, word, name).ratio() for name in titled), default=0)
