"""The user's cache. Each file has a checksum beside it, so one that is damaged counts as absent and is made again."""

import os
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from platformdirs import user_cache_path

from isamine.errors import IsamineError


def root() -> Path:
    return user_cache_path("isamine")


@contextmanager
def writing() -> Iterator[None]:
    """Explains a failure to write in the cache."""
    try:
        yield
    except OSError as error:
        raise IsamineError(
            f"The cache {root()} cannot be written: {error.strerror}. Set XDG_CACHE_HOME to a folder that can."
        ) from error


def folder(name: str) -> Path:
    """One of the cache's folders, which is made if need be."""
    with writing():
        (root() / name).mkdir(parents=True, exist_ok=True)
    return root() / name


def check(*names: str) -> None:
    """Raises IsamineError unless files can be made in these folders."""
    for name in names:
        with writing():
            TemporaryFile(dir=folder(name)).close()


def checksum_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.sum")


def read(path: Path) -> bytes | None:
    """What `write` or `keep` put there, unless it has changed since."""
    with suppress(OSError):
        if checksum_path(path).read_bytes() == _checksum(data := path.read_bytes()):
            return data
    return None


def has(path: Path) -> bool:
    """If not, the caller is about to make it, so this raises IsamineError where the folder cannot be written."""
    if read(path) is not None:
        return True
    if not os.access(path.parent, os.W_OK):
        with writing():
            TemporaryFile(dir=path.parent).close()
    return False


def write(path: Path, data: bytes | str, mode: int = 0o644) -> None:
    """Replaces a file in one step, so that other processes may be reading or running it."""
    data = data.encode(errors="replace") if isinstance(data, str) else data
    with writing():
        path.parent.mkdir(parents=True, exist_ok=True)
        _replace(checksum_path(path), _checksum(data), 0o644)
        _replace(path, data, mode)


def keep(made: Path, path: Path) -> None:
    """Moves in a file that a tool has made in a scratch folder of the cache."""
    with writing():
        _replace(checksum_path(path), _checksum(made.read_bytes()), 0o644)
        made.replace(path)


def _checksum(data: bytes) -> bytes:
    return b"%d %08x" % (len(data), zlib.crc32(data))


def _replace(path: Path, data: bytes, mode: int) -> None:
    unfinished = path.with_name(f".{path.name}.{os.getpid()}.{threading.get_native_id()}.unfinished")
    try:
        unfinished.write_bytes(data)
        unfinished.chmod(mode)
        unfinished.replace(path)
    finally:
        unfinished.unlink(missing_ok=True)
