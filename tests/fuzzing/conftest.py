"""A seeded fuzzer that mutates good input. For a longer run, set ISAMINE_FUZZ to `TIMES` or to `TIMES:SEED`."""

import os
import random
import re
import resource
import signal
from contextlib import contextmanager, suppress

import psutil
import pytest

SECONDS, BYTES = 10, 2 << 30
"""Of processor time and of further memory, for one input."""
HOSTILE = [
    *("", " ", "\n", "\0", "\r", "\t", "\\", '"', "'", "`", "é", "²", "٣", "←", "\u2028", "\ufeff", "#", "//", "/*"),
    *("0", "-1", "1.5", "1e999", "0x", "1_", "4096", "16384", "65536", "4294967296", "9" * 30, "9" * 5000),
    *("(" * 3000, "[" * 3000, "{" * 3000, "-" * 3000, " " * 20_000, "a" * 20_000, "a." * 3000, "1+" * 3000),
    *("**", "<<", ">>", "/", "%", ":", ",", ";", "...", "[]", "()", "{}"),
]
VALUES = [None, True, -1, 0, 1, 2**31, 2**62, 10**30, 0.5, "", "é\0", "(", "../x", "x" * 5000, [], [[]], [0, 2**40], {}]


class Hung(BaseException):
    """No handler in the product may take this for a fault of its own."""


@contextmanager
def bounded():
    def stop(*_):
        raise Hung

    limits, handler = resource.getrlimit(resource.RLIMIT_AS), signal.signal(signal.SIGPROF, stop)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + BYTES, limits[1]))
    signal.setitimer(signal.ITIMER_PROF, SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, handler)
        resource.setrlimit(resource.RLIMIT_AS, limits)


def tokens(text):
    return re.findall(r"\w+|\s+|[^\w\s]", text)


def mutated_text(chance, text, samples):
    """Mostly one token for another of its kind, since such text gets past the parser and into what runs it."""
    pieces = tokens(text)
    for _ in range(chance.choice([1, 1, 1, 2, 4])):
        others, at = tokens(chance.choice(samples)), chance.randrange(len(pieces))
        start, end = chance.randrange(len(others)), at + chance.randint(1, 12)
        first = pieces[at][:1]
        akin = [each for each in others if (each[0].isalpha(), each[0].isdigit()) == (first.isalpha(), first.isdigit())]
        pieces[at:end] = chance.choice(
            [
                [chance.choice(akin or others), *pieces[at + 1 : end]],
                [chance.choice(akin or others), *pieces[at + 1 : end]],
                [chance.choice(HOSTILE), *pieces[at + 1 : end]],
                [chance.choice(HOSTILE), *pieces[at:end]],
                [*others[start : start + 8], *pieces[at:end]],
                pieces[at:end] * chance.choice([2, 2, 50]),
                pieces[at + 1 : end] or [""],
            ]
        )
    return "".join(pieces)[: chance.choice([None] * 19 + [chance.randrange(len(text))])]


def mutated_value(chance, value):
    """JSON or TOML data with one part replaced or taken out."""
    if not isinstance(value, dict | list) or not value or chance.random() < 0.03:
        return chance.choice(VALUES)
    changed = value.copy()
    key = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del changed[key]
    else:
        changed[key] = mutated_value(chance, value[key])
    return changed


@pytest.fixture
def fuzz():
    """`read` must take each sample. It must take each mutant too, or else raise `refusal`, within the bounds."""
    times, _, seed = os.environ.get("ISAMINE_FUZZ", "1").partition(":")

    def run(read, samples, refusal, count):
        for sample in samples:
            read(sample)
        chance, faults = random.Random(seed), {}
        for _ in range(count * int(times)):
            sample = chance.choice(samples)
            mutant = mutated_text(chance, sample, samples) if isinstance(sample, str) else mutated_value(chance, sample)
            try:
                with bounded(), suppress(refusal):
                    read(mutant)
            except (Exception, Hung):
                caught = pytest.ExceptionInfo.from_current()
                ours = [each for each in caught.traceback if "isamine" in str(each.path)] or caught.traceback
                shown = re.sub(r"(.{1,12}?)\1{20,}", r"<\1, repeated>", repr(mutant))[:600]
                place = f"{caught.typename} at {ours[-1].path}:{ours[-1].lineno + 1}"
                faults.setdefault(place, f"{str(caught.value)[:200]}\n{shown}")
        assert not faults, "\n\n".join(f"{place}: {how}" for place, how in faults.items())

    return run
