"""Changes the values inside nested records, wherever they stand."""

from collections.abc import Callable
from typing import TypeVar, cast

from pydantic import BaseModel

from isamine import paths

T = TypeVar("T")

_VERBATIM = frozenset({"description", "text", "old", "new", "term", "stated", "reviews"})
"""The fields that hold the manual's words, terms, or people's notes."""


def rewritten(value: T, change: Callable[[object], object], but: frozenset[str] = frozenset()) -> T:
    """A record with `change` applied to each value that is no record, tuple or dictionary, but in the named fields."""

    def walk(part: object) -> object:
        if isinstance(part, BaseModel):
            fields = {name: walk(old) for name, old in vars(part).items() if old and name not in but}
            changed = {name: new for name, new in fields.items() if new is not getattr(part, name)}
            return part.model_copy(update=changed) if changed else part
        if type(part) is tuple:
            items = tuple(map(walk, part))
            return part if items == part else items
        if isinstance(part, dict):
            values = {key: walk(old) for key, old in part.items()}
            return part if values == part else values
        return change(part)

    return cast(T, walk(value))


def without_paths(record: T) -> T:
    """A record whose messages hold no absolute path, as a compiler's error or a runner's name may."""
    return rewritten(record, lambda part: _shareable(part) if isinstance(part, str) else part, _VERBATIM)


def _shareable(text: str) -> str:
    """A folder's name need not be UTF-8, as JSON must be."""
    return paths.scrubbed(text).encode(errors="replace").decode()
