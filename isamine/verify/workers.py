"""Runs independent tasks on every core of this machine, and outlives a worker that dies."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor
from typing import TypeVar

from joblib import Parallel, delayed

from isamine.errors import IsamineError

T = TypeVar("T")

FEW = 12
"""Fewer tasks than this are over before workers could start."""
_DEATHS = 3


def run(tasks: Sequence[Callable[[], T]], parallel: bool = True) -> Iterator[tuple[int, T]]:
    """Each task's number and result, as they finish."""
    pending, deaths = dict(enumerate(tasks)), 0
    while pending:
        pool = Parallel(
            -1 if parallel else 1,
            return_as="generator_unordered",
            max_nbytes=None,
            initializer=_follow,
            initargs=(os.getpid(),),
        )
        try:
            for number, result in pool(delayed(_numbered)(number, task) for number, task in list(pending.items())):
                del pending[number]
                deaths = 0
                yield number, result
        except BrokenExecutor as error:
            deaths += 1
            if deaths == _DEATHS:
                raise IsamineError("The worker processes keep dying, perhaps for lack of memory.") from error


def _numbered(number: int, task: Callable[[], T]) -> tuple[int, T]:
    return number, task()


def _follow(parent: int) -> None:
    """Ends this worker when the build is killed, rather than leave it idle with the terminal in its hands."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.2)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
