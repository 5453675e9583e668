"""Prepares a manual's blocks: in reading order, with included files in place, and unusual shapes made usual."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from urllib.parse import unquote, urlsplit

from isamine.grouping import grouped
from isamine.ingest.layout.boxes import unboxed
from isamine.ingest.layout.labels import key_of, known_role
from isamine.ingest.layout.names import read_title
from isamine.ingest.layout.synopses import invocation
from isamine.ingest.listings import is_code, tidy
from isamine.knowledge.documents import Block, Source

MAX_INCLUDE_DEPTH = 64
CAPTION = re.compile(r"\s*(?:Table|Figure|Fig\.) [A-Z]?[\d.–-]*\d[.:]?\s*")
_PERMALINK = re.compile(r"\s*[¶#§\ue000-\uf8ff]\s*$")
_LABEL_IN_LISTING = re.compile(r"([A-Z][a-z]+) {4,}\S.*$")
_LABEL_IN_HEADING = re.compile(r"(Syntax|Mnemonic):? ([A-Z]{2}.*)|([A-Z][A-Z\d]+) — (Syntax|Mnemonic)")
"""A label and a mnemonic that are both bold look like one heading."""


@dataclass(frozen=True, slots=True)
class Pages:
    blocks: list[Block]
    """Each document opens with a heading of level 0 that holds the name of its file."""
    strays: frozenset[str]
    """Fragments that the manual's main document leaves out, such as withdrawn chapters."""


def linked_file(link: str, origin: str) -> str:
    """The file that a link in `origin` points to. Empty if that is on the web."""
    if link.startswith("//") or ":" in link.partition("#")[0]:
        return ""
    path = unquote(urlsplit(link).path)
    return posixpath.normpath(posixpath.join(posixpath.dirname(origin), path)) if path else origin


def arrange(blocks: Sequence[Block]) -> Pages:
    files = grouped((block.source.file, block) for block in blocks)
    by_name = {posixpath.basename(file): file for file in files}

    def target(block: Block) -> str:
        if block.kind != "figure" or not block.links:
            return ""
        file = linked_file(block.links[0], block.source.file)
        # AsciiDoc resolves paths against attributes that are set elsewhere.
        return file if file in files else by_name.get(posixpath.basename(file), "") if block.style else ""

    drawings = {file for file, own in files.items() if len(own) == 1 and own[0].kind == "figure"}
    included = {target(block) for block in blocks if block.style == "include"} - {""}
    placed: set[str] = set()

    def expand(file: str, depth: int, under: int = 0) -> Iterator[Block]:
        placed.add(file)
        # An included page that has a title of the first rank is a section of the one that includes it.
        offset = under if any(block.level == 1 for block in files[file]) else 0
        for block in files[file]:
            other = target(block)
            if other in drawings:
                yield replace(files[other][0], links=block.links)
            elif block.kind == "heading":
                # Converters keep the icon of a heading's permalink, and take a bold caption for a heading.
                text = _PERMALINK.sub("", block.text)
                under = block.level + offset
                yield replace(block, text=text, level=under, kind="prose" if CAPTION.match(text) else "heading")
            elif block.kind == "prose" and block.lead.endswith("¶"):
                yield replace(block, text=_PERMALINK.sub("", block.text), lead=_PERMALINK.sub("", block.lead))
            elif block.style != "include":
                yield block
            elif other and other not in placed and depth < MAX_INCLUDE_DEPTH:
                yield from expand(other, depth + 1, under)

    ordered: list[Block] = []
    for file in sorted(files, key=lambda file: file in included):
        if file not in placed and file not in drawings:
            first = files[file][0].source
            source = Source(file, page=1) if first.page else Source(file, line=1)
            ordered += [Block("heading", _stem(file, files[file]), source), *expand(file, 0)]
    titled = {file for file, own in files.items() if any(block.level == 1 for block in own)}
    main = {block.source.file for block in blocks if block.style == "include"} & titled
    suffixes = {PurePosixPath(file).suffix for file in main}
    strays = {file for file in files.keys() - titled - included if PurePosixPath(file).suffix in suffixes}
    return Pages(_with_tables_whole(list(reshaped(ordered))), frozenset(strays))


def _stem(file: str, own: list[Block]) -> str:
    """A page that has no title of its own is known by the instructions that it opens with, or else by its file."""
    first = next((block for block in own if block.kind == "heading"), None)
    if names := _summed_up(own):
        return ", ".join(names)
    return PurePosixPath(file).stem if first is None or known_role(first.text) else ""


def _summed_up(own: list[Block]) -> list[str]:
    """The names in a table at the head of a page that has sections and no title, and one encoding."""
    headings = [block for block in own if block.kind == "heading"]
    table = next((block for block in own[:2] if block.kind == "table"), None)
    if not table or not re.fullmatch("(instruction|mnemonic|intrinsic)s?", key_of(table.rows[0][0])):
        return []
    if not headings or headings[0].level < 2 or sum(block.level <= headings[0].level for block in headings) < 2:
        return []
    if (title := read_title(headings[0].text)).shape == "alone upper" and not known_role(title.names[0]):
        return []
    if [known_role(block.text) for block in headings].count("encoding") != 1:
        return []
    lines = (line for row in table.rows[1:] for line in row[0].splitlines())
    return list(dict.fromkeys(found[1] for line in lines if (found := re.match(r"[`\s]*([A-Za-z][\w.]*)", line))))


def _with_tables_whole(blocks: list[Block]) -> list[Block]:
    """Converters end a table at each page's end. The rest repeats the header, or values of the rows before."""
    whole: list[Block] = []
    for block in blocks:
        last = whole[-1] if whole else block
        adjacent = last is not block and last.kind == block.kind == "table" and len(last.rows[0]) == len(block.rows[0])
        # Two layouts of a word may share one row of bit numbers.
        adjacent = adjacent and any(cell[:1].isalpha() for cell in last.rows[0])
        if adjacent and last.row_sources and (block.rows[0] == last.rows[0] or _fits_under(last, block.rows[0])):
            skip = int(block.rows[0] == last.rows[0])
            rows, sources = last.rows + block.rows[skip:], last.row_sources + block.row_sources[skip:]
            whole[-1] = replace(last, text=f"{last.text}\n{block.text}", rows=rows, row_sources=sources)
        else:
            whole.append(block)
    return whole


def _fits_under(table: Block, row: tuple[str, ...]) -> bool:
    recent = table.rows[1:][-20:]
    repeats = any(cell and cell == other for above in recent for cell, other in zip(row, above, strict=True))
    counts_on = row[0].isdecimal() and table.rows[-1][0].isdecimal() and not table.rows[0][0].isdecimal()
    return (repeats or counts_on) and not any(map(known_role, row))


def reshaped(blocks: Sequence[Block]) -> Iterator[Block]:
    index = level = 0
    while index < len(blocks):
        block = blocks[index]
        level = block.level if block.kind == "heading" else level
        if title := _named_page(blocks, index):
            yield title
            index += 1
        elif block.kind == "heading" and block.source.page and "←" in block.text and is_code(block.text):
            yield replace(block, kind="prose", level=0, style="")  # Code in bold looks like a heading.
        elif _wraps(blocks, index):
            yield replace(block, text=f"{block.text} {blocks[index + 1].text}")
            index += 1
        elif block.kind == "table":
            yield from unboxed(block, level + 1)
        elif block.kind == "heading" and block.source.page and (both := _LABEL_IN_HEADING.fullmatch(block.text)):
            lead, rest = both[1] or both[4], both[2] or both[3]
            yield Block("prose", f"{lead}  {rest}", block.source, lead=lead)
        elif block.kind == "code" and (label := _LABEL_IN_LISTING.match(block.text)) and known_role(label[1]):
            yield replace(block, kind="prose", style="", lead=label[1])
        elif block.kind == "code" and block.source.page and index + 1 < len(blocks) and is_indented(blocks[index + 1]):
            yield from _with_term_apart(block)
        else:
            yield block
        index += 1


def _wraps(blocks: Sequence[Block], index: int) -> bool:
    """Whether a heading on a page goes on in the next line."""
    first, second = blocks[index], blocks[min(index + 1, len(blocks) - 1)]
    alike = first.kind == second.kind == "heading" and first.style == second.style and first is not second
    return alike and bool(first.source.page and re.match(r"(?:and|or|of|to|with|from|in) ", second.text))


def _named_page(blocks: Sequence[Block], index: int) -> Block | None:
    """A man page has its title under the heading NAME, as in `name - what it does`."""
    heading = blocks[index]
    if heading.kind != "heading" or key_of(heading.text) != "name" or index + 1 == len(blocks):
        return None
    line = blocks[index + 1]
    title = read_title(line.text) if line.kind in ("prose", "code") else None
    if not title or not title.shape.startswith(("first", "alone")):
        return None
    above = blocks[index - 1]
    if above.kind == "heading" and above.level and title.names[0] in above.text:
        return None
    return replace(heading, text=" ".join(line.text.split()), level=max(heading.level - 1, 1))


def is_indented(block: Block) -> bool:
    return block.kind == "prose" and block.text.startswith("  ")


def _with_term_apart(listing: Block) -> list[Block]:
    """On a page, a line of syntax that hangs out over its description runs into the listing before it."""
    *above, last = listing.text.splitlines() or [""]
    if above and invocation(last) and last == last.lstrip() and all(line[:1] in ("", " ") for line in above):
        return [replace(listing, text=tidy("\n".join(above))), replace(listing, text=last)]
    return [listing]
