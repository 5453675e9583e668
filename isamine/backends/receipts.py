"""Records in the user's cache which target file a backend was built with, and where that file lies.

A backend carries its target file's text but no path, since it is shared. The path matters all the same: a target may
name a command that lies beside it.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path
from pydantic import ValidationError

from isamine.corpora.target import BUILT_IN, Target, load
from isamine.errors import InputError, IsamineError
from isamine.knowledge import files
from isamine.knowledge.entries import Record


class _Receipt(Record):
    text: str
    path: Path
    from_build: Path
    """The same file as seen from the build's folder, which finds it once the two have moved together."""


def write(out: Path, target: Target) -> str:
    """Notes that the user has built with a target file, and returns the receipt's name. A built-in one needs none."""
    if target.path.parent == BUILT_IN:
        return ""
    path, folder = target.path.absolute(), out.resolve()
    name, relative = _name(path, target.text, folder), os.path.relpath(path.parent.resolve() / path.name, folder)
    files.write(_file(name), _Receipt(text=target.text, path=path, from_build=Path(relative)).model_dump_json())
    return name


def follow(out: Path, text: str, name: str) -> None:
    """Updates a receipt whose target file has moved along with the build."""
    if (receipt := _read(name, text)) and not receipt.path.exists():
        with suppress(IsamineError):
            if load(moved := Path(os.path.normpath(out.resolve() / receipt.from_build))).text == text:
                files.write(_file(name), receipt.model_copy(update={"path": moved}).model_dump_json())


def place(path: Path, text: str, name: str) -> Path:
    """Where a backend's target file lies. Raises InputError unless the user has built with it."""
    if receipt := _read(name, text):
        return receipt.path
    if not name and _file(_name(path, text)).exists():  # Format 1 has the whole path, and an empty receipt.
        return path
    raise InputError(f"The backend was not built on this machine. If you trust {path}, build it here first.")


def _read(name: str, text: str) -> _Receipt | None:
    with suppress(OSError, ValidationError):
        if (receipt := _Receipt.model_validate_json(_file(name).read_bytes())).text == text:
            return receipt
    return None


def _name(*parts: Path | str) -> str:
    return hashlib.sha256(repr(tuple(map(str, parts))).encode()).hexdigest()


def _file(name: str) -> Path:
    return user_cache_path("isamine") / "targets" / name
