"""Drops running headers and footers."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isamine.ingest.readers.pdf.lines import Item, Line

EDGE = 0.14
"""The share of a page's height, at its top and at its bottom, where they may stand."""
MAX_LINES = 4
Slot = tuple[int, int, float]


@dataclass(slots=True)
class Page:
    number: int
    height: float
    items: list[Item]


def strip_furniture(pages: Sequence[Page], body_size: float) -> None:
    """A place at the edge of many pages is furniture if the text there mostly repeats, page numbers aside."""
    texts: dict[Slot, list[set[str]]] = defaultdict(list)
    for page in pages:
        for item in (*_edge(page, top=True), *_edge(page, top=False)):
            texts[_slot(page, item)].append(_phrases(item))
    sizes = Counter(round(page.height) for page in pages)
    running = set()
    for slot, seen in texts.items():
        counts = Counter(phrase for phrases in seen for phrase in phrases)
        repeats = sum(any(counts[phrase] > 1 for phrase in phrases) for phrases in seen)
        usual = len(seen) >= max(2, 0.25 * sizes[slot[0]]) and repeats >= 0.6 * len(seen)
        constant = len(seen) >= 5 and max(counts.values()) >= 0.9 * len(seen) and len(max(counts, key=len)) > 25
        if (usual and (slot[2] <= 1.15 * body_size or max(counts.values()) > 0.8 * len(seen))) or constant:
            running.add(slot)
    for page in pages:
        dropped = set()
        for top in (True, False):
            for item in _edge(page, top=top):
                height, y, size = _slot(page, item)
                if not any((height, y + slip, size) in running for slip in (-1, 0, 1)):
                    break
                dropped.add(id(item))
        page.items = [item for item in page.items if id(item) not in dropped]


def _edge(page: Page, *, top: bool) -> Iterator[Item]:
    """The items near one edge, outermost first."""
    for item in sorted(page.items, key=lambda item: item.y, reverse=not top)[:MAX_LINES]:
        near = item.y < EDGE * page.height if top else item.y > (1 - EDGE) * page.height
        if not near or (not isinstance(item, Line) and len(item.block.rows) > 1):
            return
        yield item


def _slot(page: Page, item: Item) -> Slot:
    return round(page.height), round(item.y), item.look.size if isinstance(item, Line) else 0


def _phrases(item: Item) -> set[str]:
    texts = [run.text for run in item.runs] if isinstance(item, Line) else [item.block.text]
    phrases = {re.sub(r"\b(?:\d+|[ivxl]+)\b", "#", text.strip()) for text in texts}
    # A number beside a title is an opcode unless it is at the foot of the page, where only the page's own would be.
    return phrases - {"#"} if len(phrases) > 1 and item.y < 200 else phrases
