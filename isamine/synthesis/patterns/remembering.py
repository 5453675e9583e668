"""Keeps each instruction's matches in the user's cache.

Matching is most of the work of deriving patterns, and a review or a proposal changes only a few instructions.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from platformdirs import user_cache_path
from pydantic import TypeAdapter, ValidationError

from isamine.errors import IsamineError
from isamine.knowledge import files
from isamine.synthesis.journal import code_version, digest
from isamine.synthesis.patterns.matching import Match

Known = dict[str, list[Match]]
_STORED = TypeAdapter(tuple[str, Known])


@contextmanager
def matches(target_text: str) -> Iterator[Known]:
    """What this version of isamine has found for a target, by any key. What is added to it is kept."""
    path, known = user_cache_path("isamine") / "matches" / digest(target_text), Known()
    with suppress(OSError, ValidationError):
        version, stored = _STORED.validate_json(path.read_bytes())
        known = stored if version == code_version() else known
    before = len(known)
    yield known
    if len(known) > before:
        with suppress(IsamineError):
            files.write(path, _STORED.dump_json((code_version(), known)).decode())
