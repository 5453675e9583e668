"""The kinds of test that an accelerator's instructions must pass."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from random import Random

import numpy as np

from isamine.ir.blocks.execution import Parameters, Undefined
from isamine.ir.blocks.updates import TOTAL, Block, StateArray
from isamine.ir.expr import postorder
from isamine.verify.machine import operands
from isamine.verify.machine.emitter import Unreachable
from isamine.verify.machine.harness import Harness
from isamine.verify.machine.model import Command, MachineModel
from isamine.verify.machine.modes import Mode
from isamine.verify.machine.programs import ProgramTest, TestWriter

Recipe = Callable[[int], ProgramTest]
"""Writes a test whose memory starts at that byte. Raises Unreachable."""
WINDOW = 1 << 14
"""The elements of each array in which a sweep looks for stray writes."""
_SMALL_WINDOW = 1 << 10
_SEARCHED = 256
_STAGES = (50, 500, 4_000, 12_600)
"""Repeats of an accumulating instruction. Together they carry sums of byte products past 32 bits."""


class Suite:
    def __init__(self, harness: Harness, rng: Random) -> None:
        self.harness, self.model, self.rng = harness, harness.model, rng
        self.modes: dict[str, list[Mode]] = {}
        """By instruction, those that can be tested."""
        for mode in filter(harness.can_test, harness.modes):
            self.modes.setdefault(mode.name, []).append(mode)

    def singles(self, name: str, least: int, rounds: int = 1) -> Iterator[Recipe]:
        """One execution each, of every mode in turn."""
        modes = self.rng.sample(self.modes[name], len(self.modes[name]))
        first = self.rng.randrange(operands.FEW_VALUES)
        for number in range(max(least, rounds * len(modes))):
            yield partial(self._single, modes[number % len(modes)], first + number // len(modes))

    def telling(self, name: str, variant: MachineModel) -> Iterator[Recipe]:
        """Tests of an instruction on which another description predicts something else."""
        alike = {mode.update for mode in variant.opcodes[name].modes}
        modes = [mode for mode in self.modes[name] if mode.update not in alike]
        for serial in range(_SEARCHED if modes else 0):
            if test := written(partial(self._single, self.rng.choice(modes), serial)):
                ours, theirs = test.image.copy(), test.image.copy()
                with suppress(Undefined):
                    self.model.run(test.commands, ours)
                    variant.run(test.commands, theirs)
                if not np.array_equal(ours, theirs):
                    yield partial(_as_it_is, test)

    def _single(self, mode: Mode, serial: int, start: int) -> ProgramTest:
        writer = TestWriter(self.harness, self.rng, start)
        # Run twice, it shows whether it leaves its configuration as it was.
        repeats = 2 if len(mode.blocks) == len(mode.update.blocks) and self.rng.random() < 0.1 else 1
        writer.tried(step := writer.placed(mode, operands.drawn(mode, self.rng, serial)), repeats)
        return replace(writer.finished(mode.name), again=partial(self._again, mode, step.values, start))

    def _again(self, mode: Mode, values: Parameters, start: int, _: int) -> ProgramTest:
        writer = TestWriter(self.harness, self.rng, start)
        writer.tried(writer.in_memory(mode, values))
        return writer.finished(mode.name)

    def far(self, capacity: int) -> Iterator[Recipe]:
        """Moves at high addresses, which need the upper bits of their fields."""
        memory = self.model.memory
        for mode in (modes[0] for modes in self.modes.values()):
            reach = [
                own.high * role.step
                for own, role in mode.roles.items()
                if role.kind == "address" and role.array == memory
            ]
            top = min([memory.size * memory.bytes, capacity, *(size * memory.bytes for size in reach)]) - (1 << 16)
            for start in (top, top * 2 // 3) if reach and top > 0 else ():
                yield partial(self._at, mode, start // 4096 * 4096)

    def _at(self, mode: Mode, start: int, _: int) -> ProgramTest:
        return self._single(mode, 0, start)

    def sweep(self, name: str, start: int) -> ProgramTest:
        """All state is set before, and stored after, so that a write to anywhere else shows."""
        writer = TestWriter(self.harness, self.rng, start, WINDOW)
        writer.load_all()
        for _ in range(6):
            if name in self.modes:
                self._step(writer, self.rng.choice(self.modes[name]))
            else:
                fields = self.model.opcodes[name].fields
                writer.emitter.commands.append(
                    Command(name, {n: self.rng.randint(0, f.high) for n, f in fields.items()})
                )
        writer.store_all()
        return writer.finished(name)

    def _step(self, writer: TestWriter, mode: Mode) -> None:
        values = operands.drawn(mode, self.rng, self.rng.randrange(operands.FEW_VALUES))
        if self.rng.random() < 0.5:  # Configuration must last from one instruction to the next.
            kept = {own: writer.emitter.known[own] for own in values if own in writer.emitter.known}
            alike = {own: value for own, value in kept.items() if mode.roles[own].kind == "value"}
            values = values | alike if mode.allows(values | alike) else values
        writer.run(writer.placed(mode, values))

    def random_program(self, start: int) -> ProgramTest:
        """Any instructions, in any order, close together in the state."""
        writer = TestWriter(self.harness, self.rng, start, _SMALL_WINDOW)
        for _ in range(self.rng.randint(4, 16)):
            self._step(writer, self.rng.choice(self.modes[self.rng.choice(sorted(self.modes))]))
        writer.store_all()
        return writer.finished("")

    def long_sums(self) -> Iterator[Recipe]:
        """For each accumulator that cannot be loaded, and so holds large values only after many additions."""
        for array, loader in self.harness.loaders.items():
            if not loader.mode.blocks[0].reads and array.type.bits > 16:
                summing = [mode for mode in self.harness.accumulating(array) if any(map(_sums, mode.blocks))]
                yield from (partial(self._long_sum, mode) for mode in summing[:1] if mode.name in self.modes)

    def _long_sum(self, mode: Mode, start: int) -> ProgramTest:
        writer = TestWriter(self.harness, self.rng, start)
        written = {block.array for block in mode.blocks}
        readers = [own for modes in self.modes.values() for own in modes if _reads_from(own, written)]
        writer.tried(step := writer.placed(mode, mode.plain))
        for repeats in _STAGES:
            writer.is_extreme = repeats > _STAGES[0]
            writer.forget(*writer.defined.keys() - written)
            writer.tried(step, repeats)
            writer.is_extreme = False
            for serial in range(16):
                with suppress(IndexError):
                    reader = self.rng.choice(readers)
                    writer.tried(writer.placed(reader, operands.drawn(reader, self.rng, serial)))
        return writer.finished(mode.name)

    def halting(self, start: int) -> ProgramTest:
        """Of two tests in a row, the second must leave no trace."""
        name = min(self.modes, key=lambda name: self.model.memory not in (b.array for b in self.modes[name][0].blocks))
        first = self._single(self.modes[name][0], 0, start)
        second = self._single(self.modes[name][0], 0, start + len(first.image))
        assert self.model.halt
        commands = *first.commands, Command(self.model.halt), *second.commands
        image, live = np.concatenate([first.image, second.image]), first.live | {self.model.halt}
        return replace(first, subject=self.model.halt, commands=commands, image=image, live=live)


def _as_it_is(test: ProgramTest, start: int) -> ProgramTest:
    return test


def _sums(block: Block) -> bool:
    return any(term.op is TOTAL for term in postorder([block.value]))


def _reads_from(mode: Mode, arrays: set[StateArray]) -> bool:
    """Without writing them."""
    reads = {term.attr for block in mode.blocks for term in block.reads}
    return bool(reads & arrays) and not any(block.array in arrays for block in mode.blocks)


def written(recipe: Recipe, start: int = 0) -> ProgramTest | None:
    try:
        return recipe(start)
    except Unreachable:
        return None
