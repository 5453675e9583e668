"""Times a call on the host."""

import time
from collections.abc import Callable, Sequence
from itertools import repeat

import numpy as np

from isamine.backends.kernels.problems import Array

Clock = Callable[[int], float]
"""Runs something so many times, and gives the seconds."""
_BURST = 2e-4
_PAGE = 4096


def clock(call: Callable[[], object]) -> Clock:
    def run(times: int) -> float:
        start = time.perf_counter()
        for _ in repeat(None, times):
            call()
        return time.perf_counter() - start

    return run


def least(clocks: Sequence[Clock], seconds: float, rounds: int = 3) -> list[float]:
    """The seconds of one call of each: the least of many short bursts, since whatever disturbs one only adds time.

    They take turns, so that a slow spell of the machine falls on all.
    """
    best = [min(each(1), each(1)) for each in clocks]
    for _ in range(rounds):
        for number, each in enumerate(clocks):
            end = time.perf_counter() + seconds / rounds
            # The first burst brings the operands back into the caches.
            for burst in range(1 << 30):
                times = int(_BURST / max(best[number], 1e-8)) + 1
                best[number] = min(best[number], each(times) / times)
                if time.perf_counter() > end and (burst or len(clocks) == 1):
                    break
    return best


def aligned(arrays: Sequence[Array]) -> list[Array]:
    """Copies that start on a cache line, each at another place in a page, so that timings repeat."""
    copies = []
    for number, each in enumerate(arrays):
        room = np.empty(each.nbytes + _PAGE, np.uint8)
        start = (number * 576 - room.ctypes.data) % _PAGE
        copies.append(room[start : start + each.nbytes].view(each.dtype).reshape(each.shape))
        copies[-1][...] = each
    return copies
