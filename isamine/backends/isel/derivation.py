"""Derives a backend's selection patterns from its terms, proves them, and runs them."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import median

from isamine.backends.isel import candidates, coverage, device_checks, expansions, patterns, proposals
from isamine.backends.isel.legalization import LegalizationRule
from isamine.backends.isel.patterns import Pattern, Patterns
from isamine.backends.timing import model
from isamine.backends.timing.model import TimingModel
from isamine.cache import code_version, digest
from isamine.corpora import receipts
from isamine.knowledge.isa import Isa
from isamine.paths import scrubbed
from isamine.platform import Platform
from isamine.progress import Progress, silent

_UNWRITTEN = "the compiler cannot write its syntax"


def derive(
    platform: Platform,
    mined: Isa,
    timing: TimingModel | None,
    earlier: Patterns | None = None,
    progress: Progress = silent,
    more: Sequence[LegalizationRule] = (),
    written: bytes | None = None,
) -> Patterns:
    """The earlier patterns if nothing has changed. Expansions that a model proposed, then or now, are judged again.

    `written` is the instruction set as its file has it, if the caller has that at hand.
    """
    target, device, costs = platform.target, platform.device, model.costs(timing)
    context = digest(code_version(), target.text, target.sources, device.name, device.absence)
    timed = digest(timing and timing.model_dump_json())
    receipt, isa = receipts.write(target.path, target.text), patterns.digest(written or mined.contents)
    known = earlier if earlier and (earlier.context, earlier.receipt) == (context, receipt) else None
    # What failed is tried again, since the fault may have been the toolchain's or the device's.
    if known and (known.isa, known.timing) == (isa, timed) and not (more or known.failed):
        return known
    # The contested get no pattern, but the summary names those that they would give.
    mined = mined.model_copy(update={"instructions": mined.every, "contested": ()})
    empty = Patterns(
        isa=isa,
        context=context,
        timing=timed,
        target_path=target.path.name,
        target_text=scrubbed(target.text),
        receipt=receipt,
        device=device.name,
        proposed=tuple(dict.fromkeys((*(earlier.proposed if earlier else ()), *more))),
        device_flags=tuple(flag for flag in device.flags if re.fullmatch(patterns.DEVICE_FLAG, flag)),
    )
    # An instruction with no figure is taken for a usual one. With no model, that makes a cost a count.
    costs = defaultdict(partial(float, median(costs.values()) if costs else 1), costs)
    if mined.machine:  # Block patterns have no expansions, and their platform runs them itself.
        return platform.patterns(mined, empty, costs, progress) or empty
    passed = {_as_run(pattern) for pattern in (known or empty).patterns if pattern.ran}
    return _completed(platform, _offered(platform, mined, empty, costs, progress), passed)


def _as_run(pattern: Pattern) -> Pattern:
    """Without what makes no difference to the device."""
    return pattern.model_copy(update={"ran": False, "cost": 0})


def _offered(
    platform: Platform, mined: Isa, empty: Patterns, costs: Mapping[str, float], progress: Progress
) -> Patterns:
    """`empty` with the patterns of single instructions. If the platform writes no code, they have none."""
    if (found := platform.patterns(mined, empty, costs, progress)) is None:
        return candidates.offered(empty, list(map(candidates.Caller, mined.instructions)), costs, progress)
    used = {key for pattern in found.patterns for key in pattern.instructions}
    keys = (definition.key for definition in mined.instructions if definition.key not in used)
    return found.model_copy(update={"unused": {key: found.unused.get(key, _UNWRITTEN) for key in keys}})


def _completed(platform: Platform, empty: Patterns, passed: set[Pattern]) -> Patterns:
    """Adds the expansions, and drops whatever fails on the device. What has `passed` there is not run again."""
    barred: set[LegalizationRule] = set()
    failed: list[str] = []
    proposed = {rule: proof for rule in empty.proposed if (proof := proposals.judge(rule))}
    generator = platform.generator(empty)
    lack = generator.lack if generator else f"No code is generated for the route {empty.target.probe.get('route')}."
    single, unchecked = list(empty.patterns), lack or ("The device is absent." if platform.device.absence else "")
    while True:
        every = [*single, *expansions.expansions(single, barred, proposed)] if single else []
        # The device cannot run untested semantics, and would refute the manual's side of a dispute.
        runnable = [pattern for pattern in every if not (unchecked or pattern.untested or pattern.side == "manual")]
        todo = [number for number, pattern in enumerate(runnable) if _as_run(pattern) not in passed]
        draft = empty.model_copy(update={"patterns": tuple(runnable)})
        failures = {runnable[number]: why for number, why in device_checks.failures(draft, todo, platform).items()}
        passed.update(_as_run(pattern) for pattern in runnable if pattern not in failures)
        # An expansion may fail only because one of its instructions does.
        culprits = [pattern for pattern in failures if not pattern.identity] or list(failures)
        if not culprits:
            break
        for pattern in culprits:
            means = "an expansion" if pattern.identity else ", ".join(pattern.instructions) or "a move"
            failed.append(scrubbed(f"{pattern.operation} by {means}: {failures[pattern]}."))
            barred.update([pattern.identity] if pattern.identity else [])
        single = [pattern for pattern in single if pattern not in culprits]
    counts, missing = coverage.coverage(every)
    return empty.model_copy(
        update={
            "patterns": tuple(pattern.model_copy(update={"ran": _as_run(pattern) in passed}) for pattern in every),
            "spellings": tuple(expansions.combine_patterns(every) if every else ()),
            "coverage": tuple(counts),
            "missing": tuple(missing),
            "proposed": tuple(proposed),
            "failed": tuple(failed),
            "unchecked": scrubbed(unchecked),
        }
    )
