"""The container of bundles and answers: a zip archive whose comment is the SHA-256 of every byte before it."""

import hashlib
import os
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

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
    archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, 4 if len(data) > 1 << 14 else 9)


def put_rows(archive: zipfile.ZipFile, parts: Iterable[NDArray[np.uint8]]) -> list[str]:
    """The names of some runs of rows. A name is a hash, so what many probes share is stored once.

    Rows are stored column by column, in which order exponents, flags and counters shrink to little.
    """
    names = []
    for data in (part.T.tobytes() for part in parts if part.size):
        names.append(hashlib.sha256(data).hexdigest()[:20])
        if f"rows/{names[-1]}" not in archive.NameToInfo:
            put(archive, f"rows/{names[-1]}", data)
    return names


def parts(archive: zipfile.ZipFile, names: Sequence[str], width: int) -> list[NDArray[np.uint8]]:
    return [np.frombuffer(archive.read(f"rows/{name}"), np.uint8).reshape(width, -1).T for name in names]


def joined(runs: Sequence[NDArray[np.uint8]], count: int, width: int) -> NDArray[np.uint8]:
    """Rows of no width are not stored, so their number has to be told."""
    return np.ascontiguousarray(np.concatenate(runs)) if runs else np.zeros((count, width), np.uint8)
