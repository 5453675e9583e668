"""Writes and reads the versioned files of an output folder."""

import gc
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from isamine.errors import InputError, IsamineError, check_format
from isamine.knowledge.entries import Record

Place = str | os.PathLike[str]
"""A path, as the Python API takes one."""
R = TypeVar("R", bound=Record)


class _Versioned(BaseModel):
    format: int


def write(path: Path, contents: str | bytes) -> None:
    """Replaces a file in one step, so that a reader finds the old one or the new one."""
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.unfinished")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        unfinished.write_bytes(contents.encode(errors="replace") if isinstance(contents, str) else contents)
        unfinished.replace(path)
    except OSError as error:
        unfinished.unlink(missing_ok=True)
        raise IsamineError(f"{path} cannot be written: {error.strerror}") from error


@contextmanager
def in_bulk() -> Iterator[None]:
    """For making many records. They form no cycles, and looking for those would take longer than the reading."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


def read(path: Path, kind: type[R]) -> R:
    """A record whose `format` this version knows."""
    try:
        with in_bulk():
            return kind.model_validate_json(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise InputError(f"{path} does not exist. Make it with: isamine build TARGET --out DIR") from None
    except (OSError, ValidationError):
        refuse_newer(path, kind)
        raise InputError(f"{path} is damaged or cannot be read. Build again to replace it.") from None


def refuse_newer(path: Path, kind: type[Record]) -> None:
    """Raises InputError if a later version of isamine wrote the file."""
    with suppress(OSError, ValidationError):
        with path.open("rb") as file:  # We write the format first, and a report may be large.
            first = re.match(rb'{\s*"format": ?(\d+),', head := file.read(64))
            found = int(first[1]) if first else _Versioned.model_validate_json(head + file.read()).format
        check_format(path, found, kind.model_fields["format"].default)
