"""The template for a formula at each point of an array."""

from dataclasses import dataclass
from functools import cached_property
from math import prod

from isamine.backends.kernels.cpu.code import Code
from isamine.backends.kernels.cpu.machine import Machine
from isamine.backends.kernels.cpu.nests import Bound, Walk, ceiling, described, live, merged, ordered
from isamine.backends.kernels.problems import Shape
from isamine.backends.kernels.schedules import Knob, Schedule, Space
from isamine.ir.terms import postorder


@dataclass(frozen=True)
class Evaluating:
    machine: Machine
    nest: Shape
    formula: Bound
    out: Walk

    @cached_property
    def extents(self) -> Shape:
        return merged(self.nest, [self.out, *self.formula.reads.values()])

    @cached_property
    def loops(self) -> list[int]:
        return ordered(live(self.extents), self.out)

    @cached_property
    def space(self) -> Space:
        lanes = self.machine.lanes(max((self.out, *self.formula.reads.values()), key=lambda w: w.type.bits).type)
        knobs = {
            "lanes": Knob(tuple(each for each in (lanes, lanes // 2, 2 * lanes, 4 * lanes) if each), "in one step"),
            "unroll": Knob((1, 2, 4), "steps in one turn"),
        }
        key = f"map {self.formula.term!r} {described(self.extents, self.out, *self.formula.reads.values())}"
        return Space(key, knobs, self.cycles)

    def cycles(self, schedule: Schedule) -> float:
        walks, lanes = (self.out, *self.formula.reads.values()), schedule["lanes"]
        row, steps = self.extents[self.loops[-1]] if self.loops else 1, len(postorder([self.formula.term]))
        turn = min(lanes * schedule["unroll"], row)
        work = sum(ceiling(lanes, self.machine.lanes(each.type)) for each in walks) * steps / len(walks) / 3
        crowding = 1 + max(work * schedule["unroll"] - 2 * self.machine.registers, 0) / 500
        return prod(self.extents) / row * ceiling(row, turn) * (work * crowding * ceiling(turn, lanes) + 0.5)

    def emit(self, code: Code, schedule: Schedule) -> None:
        *outer, inner = self.loops or [None]
        row, lanes = 1 if inner is None else self.extents[inner], schedule["lanes"]
        turns = {loop: self.extents[loop] for loop in outer if loop is not None}
        # Where the output is also read, no element may be done twice.
        walker = code.tiles if any(w.buffer is self.out.buffer for w in self.formula.reads.values()) else code.covering
        turn = lanes * schedule["unroll"]
        for _ in code.sharing(turns | ({} if inner is None else {inner: ceiling(row, turn)})):
            for point in code.nest(turns):
                for at, size in walker(row, turn, loop=inner):
                    for first in range(0, size, lanes):
                        count = min(lanes, size - first)
                        if walker == code.covering and size >= lanes:
                            first, count = min(first, size - lanes), lanes
                        steps = [point] if inner is None else [point, {inner: at}, {inner: first}]
                        formula, out = self.formula, self.out
                        for each in steps:
                            formula, out = formula.at(each), out.at(each)
                        value = code.evaluate(formula, out.type, inner, count)
                        code.store(value, out, 1 if inner is None else out.strides[inner])
