"""Keeps a folder's records and its store in step, so that each record's passage can be shown."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from isamine.errors import InputError
from isamine.ingest.manual import Summary, ingest
from isamine.knowledge import files, folder
from isamine.knowledge.entries import Entry
from isamine.knowledge.files import Place
from isamine.knowledge.results import Result
from isamine.knowledge.store import Store
from isamine.progress import Progress, silent
from isamine.reports import report
from isamine.reports.report import Report
from isamine.reports.staging import Staging


def ingest_manuals(manuals: Sequence[Place], out: Place, *, progress: Progress = silent) -> Summary:
    """Finds the instructions of any manuals, and leaves them in `out`, ready to be searched.

    If `out` holds a build, the manuals must include all that its records cite.
    """
    out = Path(out)
    with folder.lock(out), Staging(out) as staging:
        summary = ingest([Path(manual) for manual in manuals], out, progress, into=staging.path)
        if staging.store != out and (built := readable_report(out)):
            cited = cited_entries(staging.store, built)
            if lost := [result.name for result in built.instructions if not quotes(result, cited.get(result.name))]:
                raise InputError(
                    f"{out} holds a build from {', '.join(built.manuals)}, and this would take away the entries that "
                    f"{len(lost):,} of its records cite, such as {lost[0]}. Name that manual too, or another folder. "
                    "If the manual has changed, build again."
                )
        staging.commit()
        return summary


def readable_report(out: Path) -> Report | None:
    files.refuse_newer(out / report.PATH, Report)
    with suppress(InputError):
        return report.read(out)
    return None


def cited_entries(out: Path, report: Report) -> dict[str, Entry]:
    """The entry that each name cites. A report that was copied without its store has none."""
    if not (out / folder.STORE).is_file():
        return {}
    sources = {each.name: each.source for each in report.instructions}
    with Store.open(out) as store:
        return {name: entry for entry in store.entries() for name in entry.names if sources.get(name) == entry.source}


def quotes(result: Result, entry: Entry | None) -> bool:
    """Whether a record was made from these words, in this place."""
    return entry is not None and (result.description, result.pseudocode) == (entry.description, entry.pseudocode)
