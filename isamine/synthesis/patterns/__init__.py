"""Derives a backend's selection patterns from its terms, proves them, runs them, and writes the compiler's files."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from statistics import median

from isamine.backends import exports, isa
from isamine.backends.compiler import generators, patterns
from isamine.backends.compiler.identities import Identity
from isamine.backends.compiler.patterns import Pattern, Patterns
from isamine.backends.timing import model
from isamine.corpora import receipts
from isamine.corpora.target import Target, load
from isamine.errors import InputError
from isamine.knowledge import files
from isamine.paths import scrubbed
from isamine.progress import Progress, silent
from isamine.synthesis import recipe
from isamine.synthesis.journal import code_version, digest
from isamine.synthesis.llm import Llm
from isamine.synthesis.patterns import calls, checking, coverage, proposals, sequences, summary
from isamine.verify import devices
from isamine.verify.devices import Device


def derive(
    out: Path, target: Target | None = None, progress: Progress = silent, more: Sequence[Identity] = ()
) -> Patterns:
    """Writes `patterns.json` from the folder's `isa.json` as it now stands.

    Sequences that a language model has proposed, now in `more` or for an earlier file, are judged again.
    """
    target = target or load(recipe.read(out).target)
    device, costs = devices.connect(target), model.costs(out)
    timing = model.find(out)
    context = digest(code_version(), target.text, device.name, device.absence, timing and timing.model_dump_json())
    receipt = receipts.write(target.path, target.text)
    # What failed is tried again, since the fault may have been the toolchain's or the device's.
    if (known := _current(out)) and (known.context, known.receipt) == (context, receipt) and not (more or known.failed):
        return known
    mined = isa.read(out)
    # The contested get no pattern, but the summary names those that they would give.
    mined = mined.model_copy(update={"instructions": mined.every, "contested": ()})
    empty = Patterns(
        isa=patterns.digest(out),
        context=context,
        target_path=target.path.name,
        target_text=scrubbed(target.text),
        receipt=receipt,
        device=device.name,
        proposed=tuple(dict.fromkeys((*_proposed(out), *more))),
        device_flags=tuple(flag for flag in device.flags if re.fullmatch(patterns.DEVICE_FLAG, flag)),
    )
    # An instruction with no figure is taken for a usual one. With no model, that makes a cost a count.
    costs = defaultdict(partial(float, median(costs.values()) if costs else 1), costs)
    derived = _settled(calls.offer(mined, empty, costs, progress), device)
    files.write(out / patterns.PATH, derived.model_dump_json())
    return derived


def export(out: Path, paths: Sequence[Path] = exports.PATHS) -> None:
    """Writes files for MLIR and LLVM from the folder's instructions and patterns."""
    exports.write(out, isa.read(out), patterns.read(out), paths)


def notices(out: Path) -> list[str]:
    """Sentences for a build's summary on the patterns that it lacks, dropped or could not check, with the causes."""
    try:
        return list(summary.sentences(patterns.read(out)))
    except InputError:
        return [f"The backend has no patterns: {patterns.PATH.as_posix()} was not written."]


def propose(out: Path, target: Target, llm: Llm | None, progress: Progress = silent) -> bool:
    """Asks a model that is already at work for the sequences that a backend lacks. Whether that changed the backend."""
    if llm is None or not (llm.asked or llm.whole):
        return False
    known = patterns.read(out)
    if found := list(proposals.asked(llm, known.missing, known.patterns)):
        derive(out, target, progress, found)
    return bool(found)


def _proposed(out: Path) -> tuple[Identity, ...]:
    try:
        return files.read(out / patterns.PATH, Patterns).proposed
    except InputError:
        return ()


def _current(out: Path) -> Patterns | None:
    try:
        return patterns.read(out)
    except InputError:
        return None


def _settled(empty: Patterns, device: Device) -> Patterns:
    """Adds the sequences, and drops whatever fails on the device until nothing does."""
    barred: set[Identity] = set()
    passed: set[Pattern] = set()
    failed: list[str] = []
    proposed = {each: proof for each in empty.proposed if (proof := proposals.judge(each))}
    generator = generators.find(empty)
    lack = generator.lack if generator else f"No code is generated for the route {empty.target.probe.get('route')}."
    single, unchecked = list(empty.patterns), lack or ("The device is absent." if device.absence else "")
    while True:
        every = [*single, *sequences.sequences(single, barred, proposed)] if single else []
        # The device cannot run untested semantics, and would refute the manual's side of a dispute.
        runnable = [pattern for pattern in every if not (unchecked or pattern.untested or pattern.side == "manual")]
        todo = [number for number, pattern in enumerate(runnable) if pattern not in passed]
        draft = empty.model_copy(update={"patterns": tuple(runnable)})
        failures = {runnable[number]: why for number, why in checking.failures(draft, todo, device).items()}
        passed.update(pattern for pattern in runnable if pattern not in failures)
        # A sequence may fail only because one of its instructions does.
        blamed = [pattern for pattern in failures if not pattern.identity] or list(failures)
        if not blamed:
            break
        for pattern in blamed:
            means = "a sequence" if pattern.identity else ", ".join(pattern.instructions) or "a move"
            failed.append(scrubbed(f"{pattern.operation} by {means}: {failures[pattern]}."))
            barred.update([pattern.identity] if pattern.identity else [])
        single = [pattern for pattern in single if pattern not in blamed]
    counts, missing = coverage.coverage(every)
    return empty.model_copy(
        update={
            "patterns": tuple(each.model_copy(update={"ran": each in passed}) for each in every),
            "spellings": tuple(sequences.spellings(every) if every else ()),
            "coverage": tuple(counts),
            "missing": tuple(missing),
            "proposed": tuple(proposed),
            "failed": tuple(failed),
            "unchecked": scrubbed(unchecked),
        }
    )
