"""Turns calls of block patterns into instruction words, with configuration only where it changes.

The emitter is asked once for each form of call in each state of the configuration. Addresses are then filled in for
all such calls at once.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from isamine.backends.codegen.program import Buffer
from isamine.ir.blocks import text, updates
from isamine.ir.terms import Term
from isamine.ir.types import Array
from isamine.platforms.accelerator.codegen.catalog import BlockCatalog, BlockPattern, Unplaceable
from isamine.verify.assembly.words import OperandField
from isamine.verify.machine.emitter import Emitter, Unreachable
from isamine.verify.machine.model import Command, Image, MachineModel
from isamine.verify.machine.modes import Mode

Known = frozenset[tuple[Term, int]]
"""The configuration that is in place."""


@dataclass(frozen=True, eq=False)
class CallForm:
    """A call of a pattern, but for its addresses."""

    pattern: BlockPattern
    values: Mapping[str, int] = field(default_factory=dict)
    """The parameters that differ from the pattern's own."""
    buffers: tuple[Buffer | None, ...] = ()
    """For each port in memory, what its offset counts from."""


Call = tuple[CallForm, tuple[int, ...]]
"""With the bytes by which each port is moved."""


@dataclass(frozen=True)
class Relocation:
    """A field to which the address of a buffer is to be added, in units of `step` bytes."""

    buffer: Buffer
    slot: OperandField
    step: int


@dataclass(frozen=True)
class EncodedProgram:
    words: Image
    counts: Mapping[str, int]
    """Of each instruction."""
    relocations: Sequence[tuple[Relocation, ...]]
    relocated: Array
    """For each instruction, the number of its relocations."""


@dataclass(eq=False)
class _CommandRun:
    """The commands of one form in one state."""

    form: CallForm
    before: Known
    first: tuple[int, ...]
    commands: list[Command]
    after: dict[CallForm, "_CommandRun"]
    """What follows it, for each form."""
    known: Known
    offsets: list[tuple[int, ...]] = field(default_factory=list)


class ProgramEncoder:
    def __init__(self, catalog: BlockCatalog) -> None:
        self.catalog, self.model = catalog, MachineModel(catalog.description)
        self._modes: dict[BlockPattern, Mode] = {}
        self._addresses = {digit.name for own in catalog.patterns for port in own.ports for digit in port.address}

    @cached_property
    def _emitter(self) -> Emitter:
        return Emitter(self.model)

    @cached_property
    def _volatile(self) -> set[Term]:
        """The registers that are set anew for each call: addresses, and all that the first of a pair sets."""
        partners = {opcode.operation.follows for opcode in self.model.opcodes.values()}
        blocks = ((own.name, block) for own in self._emitter.setters for block in own.update.blocks)
        return {b.target for name, b in blocks if name in partners or b.array.name in self._addresses}

    def _mode(self, pattern: BlockPattern) -> Mode:
        if pattern not in self._modes:
            fields, state = self.model.opcodes[pattern.name].fields, self.model.state
            update = text.parse(pattern.update, state.values(), {name: own.type.bits for name, own in fields.items()})
            fixed = {fields.get(name) or updates.element(state[name]): value for name, value in pattern.fixed.items()}
            self._modes[pattern] = Mode(pattern.name, update, fixed)
        return self._modes[pattern]

    def _values(self, form: CallForm, offsets: Sequence[int]) -> dict[Term, int]:
        by_name = {**form.pattern.values, **form.values}
        for port, offset in zip(form.pattern.ports, offsets, strict=True):
            by_name |= port.aimed(offset)
        return {
            own: own.type.pattern.wrap(by_name[updates.name_of(own)]) for own in self._mode(form.pattern).parameters
        }

    def commands(
        self, form: CallForm, offsets: Sequence[int], known: Known = frozenset()
    ) -> tuple[list[Command], Known]:
        """For one call, with the configuration that it leaves. Raises Unplaceable."""
        pattern, emitter = form.pattern, self._emitter
        mode, values = self._mode(pattern), self._values(form, offsets)
        emitter.commands, emitter.known = [], dict(known)
        try:
            emitter.emit(mode, values)
        except Unreachable as error:
            raise Unplaceable(str(error)) from None
        return emitter.commands, frozenset(item for item in emitter.known.items() if item[0] not in self._volatile)

    def encode(self, calls: Sequence[Call], addresses: Mapping[Buffer, int] | None) -> EncodedProgram:
        """`addresses` are in bytes. With none, each buffer is at 0 and has relocations. Raises Unplaceable."""
        while True:  # A register that comes to be set in pieces changes how the calls before were to be written.
            pieced = len(self._emitter.pieced)
            try:
                encoded = self._encode(calls, addresses)
                if len(self._emitter.pieced) == pieced:
                    return encoded
            except Unplaceable:
                if len(self._emitter.pieced) == pieced:
                    raise

    def _encode(self, calls: Sequence[Call], addresses: Mapping[Buffer, int] | None) -> EncodedProgram:
        states: dict[Known, dict[CallForm, _CommandRun]] = {}
        known: Known = frozenset()
        following, order = states.setdefault(known, {}), []
        for form, offsets in calls:
            if not (run := following.get(form)):
                first = tuple(at + start for at, start in zip(offsets, _starts(form, addresses), strict=True))
                commands, after = self.commands(form, first, known)
                run = following[form] = _CommandRun(form, known, first, commands, states.setdefault(after, {}), after)
            run.offsets.append(offsets)
            order.append(run)
            following, known = run.after, run.known
        runs = {run: number for number, run in enumerate(run for some in states.values() for run in some.values())}
        numbers = np.fromiter(map(runs.__getitem__, order), np.int64, len(order))
        sizes = np.array([(len(self.model.encode(run.commands)), len(run.commands)) for run in runs]).reshape(-1, 2)
        ends = np.cumsum(sizes[numbers], axis=0)
        total, counts = ends[-1] if calls else (0, 0), dict[str, int]()
        words, relocated = np.zeros(total[0], np.uint8), np.zeros(total[1], np.int64)
        relocations: dict[tuple[Relocation, ...], int] = {(): 0}
        places = np.split(np.argsort(numbers, kind="stable"), np.cumsum(np.bincount(numbers))[:-1])
        for (run, number), own in zip(runs.items(), places, strict=False):
            filled, moved = self._filled(run, addresses)
            words[ends[own, :1] - np.arange(sizes[number, 0], 0, -1)] = filled
            tags = [relocations.setdefault(some, len(relocations)) for some in moved]
            relocated[ends[own, 1:] - np.arange(sizes[number, 1], 0, -1)] = tags
            for command in run.commands:
                counts[command.name] = counts.get(command.name, 0) + len(own)
        return EncodedProgram(words, counts, list(relocations), relocated)

    def _filled(
        self, run: _CommandRun, addresses: Mapping[Buffer, int] | None
    ) -> tuple[Image, list[tuple[Relocation, ...]]]:
        """The words of each call, and the relocations of each command."""
        form, ports = run.form, run.form.pattern.ports
        offsets = np.array(run.offsets, np.int64) + _starts(form, addresses)
        fields: dict[tuple[int, str], Array] = {}
        moved: list[tuple[Relocation, ...]] = [()] * len(run.commands)
        for number, port in enumerate(ports):
            if offsets[:, number].max() > port.reach or (offsets[:, number] % port.step).any():
                raise Unplaceable(f"{form.pattern.name} cannot reach so far into {port.array}")
        pieced = set(map(updates.name_of, self._emitter.pieced))
        if any(digit.name in pieced for port in ports for digit in port.address):
            return self._each(run, offsets, addresses is None), moved
        for number, port in enumerate(ports):
            if any(port.moves_with(other) for other in ports[:number]):
                continue
            buffer = form.buffers[number] if addresses is None and number < len(form.buffers) else None
            for digit in port.address:
                steps = offsets[:, number] // digit.step % digit.count
                change = -1 if steps[0] else 1
                nudged = [
                    at + change * digit.step * other.moves_with(port)
                    for at, other in zip(run.first, ports, strict=True)
                ]
                others = self.commands(form, nudged, run.before)[0]
                for place, (command, other) in enumerate(zip(run.commands, others, strict=False)):
                    for name, value in command.fields.items():
                        if slope := (other.fields.get(name, value) - value) * change:
                            fields[place, name] = fields.get((place, name), value) + slope * (steps - steps[0])
                            if buffer:
                                if len(port.address) > 1 or digit.step % slope or slope < 0:
                                    raise Unplaceable(f"the address of {form.pattern.name} is not in one field")
                                slot = self.model.opcodes[command.name].word.slots[name]
                                moved[place] += (Relocation(buffer, slot, digit.step // slope),)
        self._check(run, offsets, fields, addresses is None)
        parts = (
            self._words(command, {n: v for (at, n), v in fields.items() if at == place}, len(offsets))
            for place, command in enumerate(run.commands)
        )
        return np.concatenate(list(parts), axis=1), moved

    def _each(self, run: _CommandRun, offsets: Array, relocates: bool) -> Image:
        """The words of calls whose addresses are set in pieces. A carry between those rules out adding to a field."""
        name = run.form.pattern.name
        if relocates and any(run.form.buffers):
            raise Unplaceable(f"the address of {name} is not in one field")
        distinct, places = np.unique(offsets, axis=0, return_inverse=True)
        calls = [(self.commands(run.form, row, run.before)[0], row) for row in distinct.tolist()]
        mode = self._mode(run.form.pattern)
        if not all(len(own) == len(run.commands) and mode.allows(self._values(run.form, row)) for own, row in calls):
            raise Unplaceable(f"{name} does not take the operands that it would need")
        return np.array([np.frombuffer(self.model.encode(own), np.uint8) for own, _ in calls])[places.ravel()]

    def _check(
        self, run: _CommandRun, offsets: Array, fields: Mapping[tuple[int, str], Array], relocates: bool
    ) -> None:
        """That the emitter gives the same for the furthest call, and that the instruction allows it."""
        pattern, row = run.form.pattern, int(offsets.sum(axis=1).argmax())
        actual = self.commands(run.form, offsets[row].tolist(), run.before)[0] if row else run.commands
        filled = [
            {**own.fields, **{n: int(v[row]) for (at, n), v in fields.items() if at == place}}
            for place, own in enumerate(run.commands)
        ]
        is_moved = (relocates and port.array == self.catalog.memory for port in pattern.ports)
        places = [
            at + port.step * moved
            for at, port, moved in zip(offsets[row].tolist(), pattern.ports, is_moved, strict=True)
        ]
        is_allowed = self._mode(pattern).allows(self._values(run.form, places))
        if [command.fields for command in actual] != filled or not is_allowed:
            raise Unplaceable(f"{pattern.name} does not take the operands that it would need")

    def _words(self, command: Command, fields: Mapping[str, Array], count: int) -> Image:
        word = self.model.opcodes[command.name].word
        rest = word.encode(command.fields) & ~sum(word.slots[name].mask for name in fields)
        made = np.tile(np.frombuffer(rest.to_bytes(-(-word.encoding.width // 8), "little"), np.uint8), (count, 1))
        for name, values in fields.items():
            for piece in word.slots[name].pieces:
                bits = values + word.slots[name].base >> piece.offset
                for byte in range(piece.low // 8, piece.high // 8 + 1):
                    skip = 8 * byte - piece.low
                    made[:, byte] |= (
                        (bits >> skip if skip > 0 else bits << -skip) & (piece.mask >> 8 * byte & 255)
                    ).astype(np.uint8)
        return made[:, ::-1] if self.model.description.big_endian else made


def _starts(form: CallForm, addresses: Mapping[Buffer, int] | None) -> list[int]:
    starts = [addresses[buffer] if buffer and addresses else 0 for buffer in form.buffers]
    return starts + [0] * (len(form.pattern.ports) - len(starts))
