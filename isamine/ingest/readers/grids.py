"""Lays out table cells that span rows and columns, as HTML and AsciiDoc write them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from isamine.knowledge.documents import Block, Source

MAX_SPAN = 256


class Cell(NamedTuple):
    text: str
    across: int = 1
    down: int = 1


class Grid:
    """Rows under construction. A merged cell is repeated in each place that it covers."""

    def __init__(self) -> None:
        self.rows: list[tuple[str, ...]] = []
        self.sources: list[Source] = []
        self._hanging: dict[int, tuple[str, int]] = {}

    @property
    def taken(self) -> int:
        """The places in the next row that cells from above will fill."""
        return len(self._hanging)

    def add(self, cells: Iterable[Cell], source: Source) -> None:
        row = {column: text for column, (text, _) in self._hanging.items()}
        self._hanging = {column: (text, left - 1) for column, (text, left) in self._hanging.items() if left > 1}
        column = 0
        for cell in cells:
            for _ in range(min(cell.across, MAX_SPAN)):
                while column in row:
                    column += 1
                row[column] = cell.text
                if cell.down > 1:
                    self._hanging[column] = (cell.text, cell.down - 1)
        if row:
            self.rows.append(tuple(row.get(column, "") for column in range(max(row) + 1)))
            self.sources.append(source)


def table(rows: Sequence[Sequence[str]], sources: Sequence[Source], links: Iterable[str] = ()) -> Block:
    """The block of a table, with its rows padded to one width."""
    width = max(map(len, rows))
    cells = tuple((*row, *[""] * (width - len(row))) for row in rows)
    text = "\n".join(" | ".join(" ".join(cell.split()) for cell in row) for row in cells)
    return Block("table", text, sources[0], rows=cells, row_sources=tuple(sources), links=tuple(dict.fromkeys(links)))
