"""Gathers from a build's folder what the page shows beside the report."""

from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from isamine.backends import isa
from isamine.backends.compiler import patterns
from isamine.backends.kernels import records
from isamine.backends.timing import model
from isamine.errors import InputError
from isamine.knowledge.entries import Entry
from isamine.reports import backend
from isamine.reports.citing import cited_entries as cited_entries
from isamine.reports.figures import Figures
from isamine.reports.report import Report


class Material(NamedTuple):
    entries: dict[str, Entry]
    mined: isa.Isa
    figures: Figures
    timing: model.TimingModel | None
    patterns: patterns.Patterns | None
    kernels: records.Listing | None


def gather(out: Path, report: Report, mined: isa.Isa, figures: Figures) -> Material:
    selected = None
    with suppress(InputError):  # The build has none, or they are of another instruction set.
        selected = patterns.read(out)
    timing, kernels = backend.read_timed(out), records.listing(out)
    return Material(
        cited_entries(out, report),
        mined,
        figures,
        timing if timing and (timing.forms or timing.verdict != "untested") else None,
        selected if selected and (selected.patterns or selected.failed) else None,
        kernels if kernels and kernels.kernels else None,
    )
