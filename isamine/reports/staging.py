"""Lets a build work beside the one that a folder holds, so that a failure or a kill leaves that one whole."""

import shutil
from pathlib import Path
from typing import Self

from isamine.errors import IsamineError
from isamine.knowledge import folder
from isamine.reports import report

FOLDER = Path(".next")
_OURS = (folder.STORE, "report.*", "errata*", "backend", "recipe.json", "proposals.json", "review.toml", ".*.json")


class Staging:
    """`path` is where to write. For a locked folder with no build in it, that is the folder itself."""

    def __init__(self, out: Path) -> None:
        self.out = out
        self.path = out / FOLDER if (out / report.PATH).exists() else out
        self._copied: dict[Path, tuple[int, int]] = {}

    def __enter__(self) -> Self:
        self.__exit__()
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.out / FOLDER, ignore_errors=True)

    @property
    def store(self) -> Path:
        """The folder with the newest store."""
        return self.path if (self.path / folder.STORE).exists() else self.out

    def fill(self) -> None:
        """Copies in the earlier build's files, but for those that have been written anew."""
        if self.path == self.out:
            return
        tops = [path for pattern in _OURS for path in self.out.glob(pattern)]
        try:
            for path in (path for top in tops for path in (top, *top.rglob("*")) if path.is_file()):
                if not (copy := self.path / path.relative_to(self.out)).exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(path, copy)
                    self._copied[copy] = _version(copy)
        except OSError as error:
            raise IsamineError(f"{self.out} cannot be written: {error.strerror}") from error

    def commit(self) -> None:
        """Makes the same changes in the folder. It only renames, so it takes an instant and needs no room."""
        if self.path == self.out:
            return
        present = {path for path in self.path.rglob("*") if path.is_file() and path.name != folder.LOCK}
        changed = [path for path in present if self._copied.get(path) != _version(path)]
        try:
            for path in sorted(changed, key=lambda path: path == self.path / report.PATH):
                (place := self.out / path.relative_to(self.path)).parent.mkdir(parents=True, exist_ok=True)
                path.replace(place)
            for path in self._copied.keys() - present:
                (self.out / path.relative_to(self.path)).unlink(missing_ok=True)
        except OSError as error:
            raise IsamineError(f"{self.out} cannot be written: {error.strerror}") from error


def _version(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_ino, status.st_mtime_ns
