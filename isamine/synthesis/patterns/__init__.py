"""Derives a backend's selection patterns from its terms, proves them, runs them, and writes the compiler's files."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

from isamine.backends import exports, isa
from isamine.backends.compiler import objects, patterns
from isamine.backends.compiler.identities import Identity
from isamine.backends.compiler.patterns import Pattern, Patterns, Role, Slot
from isamine.backends.compiler.registers import room
from isamine.backends.exports.operands import written
from isamine.backends.timing import model
from isamine.corpora.target import Target, load
from isamine.errors import InputError
from isamine.ir.parser import parse
from isamine.ir.types import TermError
from isamine.knowledge import files
from isamine.progress import Progress, silent
from isamine.synthesis import recipe
from isamine.synthesis.journal import code_version, digest
from isamine.synthesis.patterns import calling, checking, coverage, matching, proofs, sequences
from isamine.synthesis.patterns.calling import Caller
from isamine.synthesis.patterns.matching import Match
from isamine.synthesis.patterns.meanings import operations
from isamine.verify import devices
from isamine.verify.assembly.settings import Settings
from isamine.verify.devices import Device
from isamine.verify.trial import APPROXIMATES

MAX_TERM = 6000
"""The characters of a term that may still be one operation on each lane."""
_LAST_RESORT = 1e4
"""Untested semantics cost so many times more, so that they only ever fill a gap."""


def derive(out: Path, target: Target | None = None, progress: Progress = silent) -> Patterns:
    """Writes `patterns.json`, and the files for MLIR and LLVM, from the folder's `isa.json` as it now stands."""
    target = target or load(recipe.read(out).target)
    device, costs = devices.connect(target), model.costs(out)
    timing = model.find(out)
    context = digest(code_version(), target.text, device.name, device.absence, timing and timing.model_dump_json())
    files.write(patterns.receipt(Target(target.path.absolute(), target.text)), "")
    if (known := _current(out)) and known.context == context:
        return known
    mined = isa.read(out)
    empty = Patterns(
        isa=patterns.digest(out),
        context=context,
        target_path=str(target.path.absolute()),
        target_text=target.text,
        device=device.name,
        device_flags=tuple(flag for flag in device.flags if re.fullmatch(patterns.DEVICE_FLAG, flag)),
    )
    found = list(_found(mined.instructions, target, progress))
    sizes = {room(o.bits) for each, _ in found for o in (*each.definition.inputs, *each.definition.outputs)}
    generates = any(each.statement or each.is_called for each, _ in found)
    held = calling.constraints(objects.plain_compiler(empty), sorted(sizes & set(calling.SIZES))) if generates else {}
    # An instruction with no figure is taken for a usual one. With no model, that makes a cost a count.
    costs = defaultdict(partial(float, median(costs.values()) if costs else 1), costs)
    single = [pattern for each, match in found if (pattern := _pattern(each, match, held, costs))]
    derived = _settled(empty.model_copy(update={"constraints": held}), single, device)
    exports.write(out, mined, derived)
    files.write(out / patterns.PATH, derived.model_dump_json())
    return derived


def _current(out: Path) -> Patterns | None:
    try:
        return patterns.read(out) if all((out / path).exists() for path in exports.PATHS) else None
    except InputError:
        return None


def _found(definitions: Sequence[isa.Definition], target: Target, progress: Progress) -> Iterator[tuple[Caller, Match]]:
    settings = target.checked(Settings, target.probe, "probe") if target.probe.get("route") == "assembly" else None
    for done, definition in enumerate(definitions):
        progress("Deriving patterns", done + 1, len(definitions))
        approximate = any(limit.startswith(APPROXIMATES) for limit in definition.limits)
        if approximate or len(written(definition).outputs) != 1 or len(definition.term) > MAX_TERM:
            continue
        if caller := calling.caller(written(definition), target.probe.get("route"), settings):
            try:
                semantics = parse(definition.term, definition.signature)
                kept = [each for each in semantics.outputs if each.operand.name == caller.definition.outputs[0].name]
                semantics = replace(semantics, outputs=tuple(kept))
                yield from ((caller, match) for match in matching.matches(semantics, caller.rest))
            except TermError:
                continue  # A lane that the term language cannot hold is none of the generic operations.


def _pattern(caller: Caller, match: Match, held: Mapping[int, str], costs: Mapping[str, float]) -> Pattern | None:
    definition, slots = caller.definition, []
    for operand in definition.inputs:
        argument = match.operands.index(operand.name) if operand.name in match.operands else None
        counts = argument == 1 and operations()[match.key].counted
        role: Role = "immediate" if operand.values is not None else "count" if counts else "lanes"
        slots.append(
            Slot(
                name=operand.name,
                bits=operand.bits,
                argument=argument,
                role=role,
                value=match.fixed.get(operand.name, operand.values[0][0] if operand.values else 0),
            )
        )
    if (code := caller.code(slots, held)) is None:
        return None
    # An operand that the operation has no use for still takes a register.
    spare = sum(slot.argument is None and slot.role == "lanes" for slot in slots)
    return Pattern(
        operation=match.key,
        instructions=(definition.key,),
        cost=(costs[definition.key] + spare / 64) * (1 if definition.verdict == "accepted" else _LAST_RESORT),
        proof=match.proof,
        departure=proofs.DEPARTURE * match.departs,
        untested=definition.verdict != "accepted",
        lanes=match.lanes,
        slots=tuple(slots),
        result=Slot(name=definition.outputs[0].name, bits=definition.outputs[0].bits),
        code=code,
    )


def _settled(empty: Patterns, single: list[Pattern], device: Device) -> Patterns:
    """Adds the sequences, and drops whatever fails on the device until nothing does."""
    barred: set[Identity] = set()
    passed: set[Pattern] = set()
    failed: list[str] = []
    runs = not device.absence and all(each.code for each in single)
    while True:
        every = [*single, *sequences.sequences(single, barred)] if single else []
        draft = empty.model_copy(update={"patterns": tuple(every)})
        # Semantics are untested because this device cannot run them.
        todo = [number for number, each in enumerate(every) if runs and not each.untested and each not in passed]
        failures = checking.failures(draft, todo, device)
        passed.update(every[number] for number in todo if number not in failures)
        # A sequence may fail only because one of its instructions does.
        blamed = [number for number in failures if not every[number].identity] or list(failures)
        if not blamed:
            break
        for each, why in ((every[number], failures[number]) for number in blamed):
            failed.append(f"{each.operation} by {'a sequence' if each.identity else each.instructions[0]}: {why}.")
            barred.update([each.identity] if each.identity else [])
        single = [each for number, each in enumerate(single) if number not in blamed]
    counts, missing = coverage.coverage(every)
    return empty.model_copy(
        update={
            "patterns": tuple(each.model_copy(update={"ran": each in passed}) for each in every),
            "spellings": tuple(sequences.spellings(every) if every else ()),
            "coverage": tuple(counts),
            "missing": tuple(missing),
            "failed": tuple(failed),
        }
    )
