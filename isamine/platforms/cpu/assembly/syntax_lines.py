"""Finds the lines of assembly that a manual gives for each name, in all the entries that define it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from isamine.grouping import grouped
from isamine.knowledge.entries import Entry
from isamine.platforms.cpu.assembly.statements import spellings
from isamine.verify.routes import Request

_PROTOTYPE = re.compile(r"\b_\w+\s*\(")
"""A manual may list C intrinsics under the same mnemonic."""


class SyntaxLine(NamedTuple):
    entry: Entry
    text: str
    mnemonic: str
    words: tuple[str, ...]


def by_name(request: Request) -> dict[str, list[SyntaxLine]]:
    """Of two lines with the same operands, that of the entry which says most counts."""
    entries = grouped((name, entry) for entry in request.findings.entries if entry.code for name in entry.names)
    found = {}
    for name, chosen in request.entries.items():
        distinct: dict[tuple[str, tuple[str, ...]], SyntaxLine] = {}
        for line in (line for entry in (chosen, *entries.get(name, ())) for line in _lines(name, entry)):
            distinct.setdefault((line.mnemonic, line.words), line)
        found[name] = list(distinct.values())
    return found


def _lines(name: str, entry: Entry) -> Iterator[SyntaxLine]:
    """A line that stands with its own decoding is exact, and may give the name a suffix. The others sum those up."""
    exact = [line for encoding in entry.encodings if encoding.decode for line in encoding.syntax.splitlines()]
    for line in exact or [line for line in entry.syntax if not _PROTOTYPE.search(line)]:
        suffixed = re.match(rf"{re.escape(name)}[A-Za-z]*", line) if exact else None
        mnemonic = suffixed[0] if suffixed else name
        if (words := spellings(mnemonic, line)) is not None:
            yield SyntaxLine(entry, line, mnemonic, tuple(words))
