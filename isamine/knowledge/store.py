"""The SQLite store of what was found in a set of manuals."""

import sqlite3
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Self, TypeVar

import numpy as np

from isamine.errors import InputError, IsamineError
from isamine.knowledge import folder
from isamine.knowledge.embeddings import Vectors, chosen_model, embed
from isamine.knowledge.entries import Chapter, Entry, Findings, Record, Timing
from isamine.progress import Progress, silent

_R = TypeVar("_R", bound=Record)

_SCHEMA = f"""
PRAGMA application_id = {folder.APPLICATION_ID};
PRAGMA user_version = {folder.FORMAT};
PRAGMA journal_mode = OFF;
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE entries (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE entry_vectors (id INTEGER PRIMARY KEY, vector BLOB NOT NULL);
CREATE TABLE names (name TEXT NOT NULL, entry INTEGER NOT NULL);
CREATE INDEX names_by_name ON names (name COLLATE NOCASE);
CREATE TABLE chapters (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
CREATE TABLE timings (id INTEGER PRIMARY KEY, record TEXT NOT NULL);
"""


class Store:
    """A folder's store, open for reading. Records come in the manual's order."""

    def __init__(self, directory: Path, connection: sqlite3.Connection) -> None:
        self.directory = directory
        self._connection = connection

    @classmethod
    def open(cls, directory: Path) -> Self:
        """Raises InputError where `directory` is no folder of isamine's."""
        return cls(directory, folder.connect(directory))

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def entries(self) -> list[Entry]:
        return self._records(Entry, "SELECT record FROM entries ORDER BY id")

    def named(self, name: str) -> list[Entry]:
        """The entries that define a name, spelt as the manual spells it."""
        query = "SELECT record FROM entries WHERE id IN (SELECT entry FROM names WHERE name = ?) ORDER BY id"
        return self._records(Entry, query, name)

    def chapters(self) -> list[Chapter]:
        return self._records(Chapter, "SELECT record FROM chapters ORDER BY id")

    def timings(self) -> list[Timing]:
        return self._records(Timing, "SELECT record FROM timings ORDER BY id")

    def vectors(self) -> Vectors:
        """One unit-length embedding of each entry's description, in the order of `entries`."""
        rows = self._rows("SELECT vector FROM entry_vectors ORDER BY id")
        return np.stack([np.frombuffer(row[0], dtype="<f4") for row in rows])

    def fact(self, key: str) -> str:
        """What the writer noted under a key."""
        return str(self._rows("SELECT value FROM facts WHERE key = ?", key)[0][0])

    def _records(self, kind: type[_R], query: str, *values: str | int) -> list[_R]:
        return [kind.model_validate_json(row[0]) for row in self._rows(query, *values)]

    def _rows(self, query: str, *values: str | int) -> list[sqlite3.Row]:
        try:
            return self._connection.execute(query, values).fetchall()
        except sqlite3.DatabaseError as error:
            raise InputError(f"The store in {self.directory} is damaged ({error}). Ingest the manual again.") from error


def write_store(out: Path, findings: Findings, facts: dict[str, str], progress: Progress = silent) -> None:
    """Replaces the store of a locked folder in one step, so that a reader sees the old one or the new one."""
    model = chosen_model()
    vectors = embed([entry.description or " ".join(entry.names) for entry in findings.entries], model, progress)
    unfinished = out / folder.UNFINISHED
    try:
        unfinished.unlink(missing_ok=True)
        with closing(sqlite3.connect(unfinished)) as connection:
            connection.executescript(_SCHEMA)
            _insert(connection, "facts", list((facts | {"model": model}).items()))
            _insert(connection, "entries", _numbered(findings.entries))
            _insert(connection, "entry_vectors", list(enumerate(row.astype("<f4").tobytes() for row in vectors)))
            _insert(connection, "names", [(n, i) for i, entry in enumerate(findings.entries) for n in entry.names])
            _insert(connection, "chapters", _numbered(findings.chapters))
            _insert(connection, "timings", _numbered(findings.timings))
            connection.commit()
        unfinished.replace(out / folder.STORE)
    except (OSError, sqlite3.Error) as error:
        raise IsamineError(f"The store in {out} cannot be written: {error}") from error
    finally:
        unfinished.unlink(missing_ok=True)


def _numbered(records: Iterable[Record]) -> list[tuple[int, str]]:
    return list(enumerate(record.model_dump_json(exclude_defaults=True) for record in records))


def _insert(connection: sqlite3.Connection, table: str, rows: Sequence[Sequence[str | int | bytes]]) -> None:
    if rows:
        connection.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", rows)
