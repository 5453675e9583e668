"""Reads manuals into findings, and keeps those in a folder's store."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from isamine.errors import InputError
from isamine.ingest.readers import reader_for
from isamine.knowledge import folder
from isamine.knowledge.embeddings import chosen_model
from isamine.knowledge.entries import Chapter, Entry, Findings, Record
from isamine.knowledge.store import Store, write_store
from isamine.progress import Progress, silent


class Summary(Record):
    """What an ingest found, and what it could not read."""

    files: int
    entries: int
    names: int
    with_pseudocode: int
    unchanged: bool = False


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from error


def read_manuals(paths: Sequence[Path], progress: Progress = silent) -> Findings:
    """All that the manuals say, in the order given. Writes nothing."""
    entries: list[Entry] = []
    chapters: list[Chapter] = []
    for done, path in enumerate(paths, 1):
        data = _bytes(path)
        reader = reader_for(path.name)
        if reader is None:
            raise InputError(f"{path} is of no format that isamine reads")
        items = reader.read(data, path.name)
        entries += [item for item in items if isinstance(item, Entry)]
        chapters += [item for item in items if isinstance(item, Chapter)]
        progress("Reading", done, len(paths))
    if not entries:
        raise InputError(f"{paths[0]} defines no instructions")
    return Findings(entries=tuple(entries), chapters=tuple(chapters))


def ingest(paths: Sequence[Path], out: Path, progress: Progress = silent) -> Summary:
    """Leaves `out` holding exactly these manuals, read and indexed. A failure changes nothing."""
    digest = hashlib.sha256(chosen_model().encode())
    for path in [*paths, *sorted(Path(__file__).parent.rglob("*.py"))]:
        digest.update(path.name.encode() + _bytes(path))
    with folder.lock(out):
        if (out / folder.STORE).exists():
            with Store.open(out) as store:
                if store.fact("fingerprint") == digest.hexdigest():
                    return Summary.model_validate_json(store.fact("summary")).model_copy(update={"unchanged": True})
        findings = read_manuals(paths, progress)
        summary = Summary(
            files=len(paths),
            entries=len(findings.entries),
            names=len({name for entry in findings.entries for name in entry.names}),
            with_pseudocode=sum(entry.pseudocode is not None for entry in findings.entries),
        )
        write_store(out, findings, {"fingerprint": digest.hexdigest(), "summary": summary.model_dump_json()}, progress)
        return summary
