"""The timing stage of a build: measures the host if it is the target, and otherwise drafts from the manual."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from isamine.backends.isa import Definition, Isa
from isamine.backends.timing import mdl, model
from isamine.backends.timing.model import TimingModel
from isamine.corpora.target import Target
from isamine.errors import InputError
from isamine.ir.parser import parse
from isamine.ir.types import Float
from isamine.knowledge import files
from isamine.knowledge.entries import Timing
from isamine.synthesis.timing import comparing, documented, measured
from isamine.verify.devices.host import Host
from isamine.verify.routes import Request, intrinsic
from isamine.verify.timing import dialect, forms
from isamine.verify.timing.clock import CROWDED, Clock
from isamine.verify.timing.dialect import Dialect
from isamine.verify.timing.loops import Writer
from isamine.verify.toolchain import Compiler

_PATIENCE = range(45, 241)
"""The seconds that the stage may wait for a free core: one for every eight forms, within these limits."""


def run(request: Request, mined: Isa, out: Path, seed: int, *, skip: bool = False) -> list[str]:
    """Writes `timing.json` and `target.mdl`, or removes stale ones if skipped. Gives notices for the report."""
    files.refuse_newer(out / model.PATH, TimingModel)
    if skip:
        for path in (model.PATH, mdl.PATH):
            (out / path).unlink(missing_ok=True)
        return []
    blank = TimingModel(
        target=request.target.name,
        triple=request.target.toolchain.triple,
        device=request.device.name,
        basis="documented",
        verdict="untested",
        units=(),
        classes=(),
        forms={},
    )
    rows = _rows(request.findings.timings, mined)
    if spoken := _dialect(request):
        found = _measured(request, mined, blank.model_copy(update={"basis": "measured"}), spoken, seed)
        claims = documented.claims(rows, [*found.names, *(form.split()[0] for form in found.forms)])
        sources = {each.key: each.source for each in mined.instructions}
        found = found.model_copy(update={"comparisons": comparing.comparisons(found, spoken, sources, claims)})
    else:
        keys = {each.key: each.name for each in mined.instructions}
        found = documented.drafted(blank, documented.claims(rows, request.entries), keys)
        reason = "Its figures are the manual's." if found.forms else "The manual has no timing table."
        found = found.model_copy(update={"reason": f"Nothing was measured. {reason}"})
    files.write(out / model.PATH, found.model_dump_json())
    files.write(out / mdl.PATH, mdl.text(found, mined))
    return [f"The timing model is inconclusive. {found.reason}"] if found.verdict == "inconclusive" else []


def human_lines(request: Request) -> int:
    """The hand-written lines that measuring this target takes."""
    path = dialect.path_of(request.target.toolchain.triple)
    lines = path.read_text(encoding="utf-8").splitlines() if _dialect(request) else []
    return sum(bool(line.strip()) and not line.startswith("#") for line in lines)


def _dialect(request: Request) -> Dialect | None:
    """None unless probes run on this very processor. A simulator's time is never a measurement."""
    device, target = request.device, request.target
    here = isinstance(device, Host) and not device.absence and target.probe.get("route") == "intrinsic"
    return dialect.load(target.toolchain.triple) if here else None


def _rows(tables: Sequence[Timing], mined: Isa) -> list[Timing]:
    """The manual's rows. A route may know better which of them hold for its target."""
    chosen = [
        Timing(
            names=(each.name,),
            latency="" if each.cycles is None else str(each.cycles),
            throughput=each.throughput,
            variant=each.variant,
            source=each.source,
        )
        for each in mined.latencies
    ]
    return chosen or list(tables)


def _measured(request: Request, mined: Isa, blank: TimingModel, spoken: Dialect, seed: int) -> TimingModel:
    target, device = request.target, request.device
    compiler = Compiler(blank.triple, (*device.flags, *target.toolchain.flags))
    accepted = {each.key: each for each in mined.instructions if each.verdict == "accepted"}
    calls = [(each.declaration, each.inputs) for each in accepted.values() if each.declaration]
    request.progress(measured.STAGE, 0, 1)
    made = forms.compiled(calls, _prelude(target), compiler, spoken)
    seen = sorted({form for each in made.values() for form in each})
    words = sorted({word for entry in request.entries.values() for word in forms.mentioned(entry)})

    kept = compiler.cached("timing", device.name, _code(), *seen, *words).with_suffix(".json")
    found = None
    with suppress(InputError):
        found = files.read(kept, TimingModel).model_copy(update={"target": blank.target})
    if found is None:
        clock = Clock(device, blank.triple, spoken)
        widest = max(spoken.syntax.kinds, key=lambda name: spoken.syntax.kinds[name].bytes)
        stated = [line for entry in request.entries.values() for line in entry.syntax]
        opcodes = forms.candidates(clock, seen, words, decorated=any(widest in each for each in (*seen, *stated)))
        runnable, omitted = forms.observed(clock, opcodes)
        clock.patience = min(max(len(runnable) // 8, _PATIENCE[0]), _PATIENCE[-1])
        writer = Writer(spoken, _fills(accepted, made))
        blank = blank.model_copy(update={"omitted": omitted, "registers": clock.registers})
        floor = None
        # If the core turns out to be faster than it ever seemed, it was shared all along.
        while found is None or floor is None or clock.floor * CROWDED < floor:
            floor = clock.floor
            found = measured.infer(blank, clock, writer, runnable, seed, request.progress)
        if clock.patience > 0:
            files.write(kept, found.model_dump_json())
    names = {name: each for name, each in made.items() if all(form in found.forms for form in each)}
    return found.model_copy(update={"names": names})


def _prelude(target: Target) -> str:
    settings = target.checked(intrinsic.Settings, target.probe, "probe")
    return "\n".join([*(f"#include <{header}>" for header in ("stdint.h", *settings.include)), settings.prelude])


def _fills(accepted: Mapping[str, Definition], made: Mapping[str, Sequence[str]]) -> dict[str, int]:
    """For each mnemonic whose semantics read floats, the number just above 1 in that format, in every lane.

    A chain of sums, products or roots of it stays normal for long, and no operand is a power of two.
    """
    fills: dict[str, int] = {}
    for name, each in made.items():
        if len(each) == 1 and (mnemonic := each[0].split()[0]) not in fills and name in accepted:
            terms = parse(accepted[name].term, accepted[name].signature).terms
            if isinstance(format := next((term.format for term in terms if term.format), None), Float):
                one = (1 << format.bits - format.fraction - 2) - 1 << format.fraction
                fills[mnemonic] = sum(one + 1 << low for low in range(0, 64, format.bits))
    return fills


def _code() -> str:
    """A digest of all that a measurement is made with."""
    root = Path(__file__).parents[2]
    paths = sorted([*root.glob("*/timing/*.*"), *root.glob("verify/templates/timing*")])
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
