"""The container of bundles and answers: a zip archive whose comment is the SHA-256 of every byte before it."""

import hashlib
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FORMAT = 1
MANIFEST = "manifest.json"
_SEAL = 64


def _digest(path: Path) -> bytes:
    digest, left = hashlib.sha256(), path.stat().st_size - _SEAL
    with path.open("rb") as file:
        while left > 0 and (chunk := file.read(min(left, 1 << 20))):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest().encode()


def is_whole(path: Path) -> bool:
    """Whether it is as it was written. The seal shows damage and edits; it is no signature."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _SEAL, 0))
        return file.read(_SEAL) == _digest(path)


@contextmanager
def writing(path: Path) -> Iterator[zipfile.ZipFile]:
    """The file appears whole or not at all."""
    unfinished = path.with_name(f".{path.name}.unfinished")
    try:
        with zipfile.ZipFile(unfinished, "w") as archive:
            archive.comment = bytes(_SEAL)
            yield archive
        with unfinished.open("r+b") as file:
            file.seek(-_SEAL, os.SEEK_END)
            file.write(_digest(unfinished))
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)


def put(archive: zipfile.ZipFile, name: str, data: bytes) -> None:
    """Members carry no date, so that the same contents make the same file."""
    archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 1 if len(data) > 1 << 14 else 9)
