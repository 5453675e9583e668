"""Finds in a folder's store the entry that each record of a report cites."""

from pathlib import Path

from isamine.knowledge import folder
from isamine.knowledge.entries import Encoding, Entry
from isamine.knowledge.store import Store
from isamine.reports.report import Report


def cited(directory: Path, report: Report) -> dict[str, Entry]:
    """By name. A report that was copied without its store, or outlived a new ingest, has none."""
    if not (directory / folder.STORE).is_file():
        return {}
    sources = {each.name: each.source for each in report.instructions}
    with Store.open(directory) as store:
        return {name: entry for entry in store.entries() for name in entry.names if sources.get(name) == entry.source}


def encodings(name: str, entry: Entry) -> list[Encoding]:
    return [each for each in entry.encodings if each.name in ("", name)]
