"""Prints text safely, and shows progress where someone is watching."""

import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from isamine.progress import Progress, silent

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def say(*lines: str, file: TextIO | None = None) -> None:
    """A manual's text must not drive the terminal, nor fail on one that lacks its characters."""
    stream = file or sys.stdout
    encoding = stream.encoding or "utf-8"
    print(_CONTROL.sub("\ufffd", "\n".join(lines)).encode(encoding, "replace").decode(encoding), file=stream)


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage on a terminal, and nothing elsewhere."""
    if not sys.stderr.isatty():
        yield silent
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(stage)
            bars.update(tasks[stage], completed=done, total=total)

        yield update
