"""The corrections that a target file may make to how entries are found."""

from fnmatch import fnmatchcase
from typing import Literal

from pydantic import Field

from isamine.knowledge.entries import Record, Role

Layout = Literal["sections", "records", "rows", "terms", "listings"]


class Hints(Record):
    """Every field is optional. Patterns are globs; one for a file matches any tail of its path."""

    layout: Layout | None = None
    """The only layout to take entries from."""
    labels: dict[str, Role] = Field(default_factory=dict)
    """What the manual's labels and column headers mean, where the guess is wrong."""
    names: tuple[str, ...] = ()
    """Headings that name instructions, whatever the evidence says."""
    ignore: tuple[str, ...] = ()
    """Names that are not instructions."""
    prefer: tuple[str, ...] = ()
    """Files whose entries replace those of the same name in other files."""


def matches(name: str, patterns: tuple[str, ...]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def matches_file(file: str, patterns: tuple[str, ...]) -> bool:
    return matches(f"/{file}", tuple(f"*/{pattern}" for pattern in patterns))
