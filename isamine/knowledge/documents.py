"""The blocks that every reader yields, whatever the file format."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

_Number = Annotated[int | None, Field(exclude_if=lambda number: number is None)]
"""In JSON a source has a page or a line, never both keys."""


@dataclass(frozen=True, slots=True)
class Source:
    """Where a passage stands: a page of a paged file or a line of any other, both counted from 1."""

    file: str
    page: _Number = None
    line: _Number = None

    def __str__(self) -> str:
        return f"{self.file}, page {self.page}" if self.page else f"{self.file}:{self.line}"


@dataclass(frozen=True, slots=True)
class Block:
    """One heading, paragraph, listing, table or figure."""

    kind: Literal["heading", "prose", "code", "table", "figure"]
    text: str
    source: Source
    level: int = 0
    """A heading's depth, from 1."""
    style: str = ""
    """How the format marks the block: a font, a tag, a listing's language. Equal styles look alike."""
    rows: tuple[tuple[str, ...], ...] = ()
    """A table's cells, header first, with merged cells repeated. A diagram of bits has a row for each field."""
    links: tuple[str, ...] = ()
    """The files that the block points to, as the manual spells them."""
    row_sources: tuple[Source, ...] = ()
    """Where each row stands, if the reader can tell."""
    lead: str = ""
    """The words that open a paragraph in another font, as a run-in label does. They are in `text` too."""
    marked: tuple[str, ...] = ()
    """The words of a heading that are set as code."""
