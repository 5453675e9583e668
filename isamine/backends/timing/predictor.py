"""Predicts the cycles that an iteration of a loop takes, and names what limits it."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from isamine.backends.timing import listings, model, steady
from isamine.backends.timing.listings import Line, Listing
from isamine.backends.timing.steady import Body, Machine, Step
from isamine.errors import InputError
from isamine.verify.timing.syntax import Statement

_SETTLED = 0.02
_NAMED = 6
"""The lines that a bottleneck lists."""
_CONTENDED = 1.05


class Event(NamedTuple):
    """When an instruction could start and have its result, if only its inputs and the units held it up."""

    iteration: int
    line: int
    text: str
    start: float
    end: float


class Prediction(NamedTuple):
    name: str
    cycles: float
    """Per iteration, in the steady state, with all data in the first cache."""
    bottleneck: str
    bound: float
    """The cycles that the bottleneck alone would take."""
    doubts: tuple[str, ...]
    """Why the figure is inconclusive, if it is."""
    timeline: tuple[Event, ...] = ()


class Predictor:
    """The timing model of one build. Many loops in one call are predicted faster than one at a time."""

    def __init__(self, directory: str | PathLike[str]) -> None:
        self.directory = Path(directory)
        found = model.find(self.directory)
        if found is None:
            raise InputError(f"{directory} has no timing model. Make one with: isamine build TARGET --out DIR")
        if found.syntax is None:
            raise InputError(
                f"The timing model in {directory} is documented only, and predictions need a measured one."
            )
        self.model, self.syntax, self.machine = found, found.syntax, Machine(found)
        self._comment, self._branch = re.compile(self.syntax.comment), re.compile(self.syntax.branch, re.IGNORECASE)
        self._steps: dict[tuple[str, str], Step | None] = {}
        self._unsettled: dict[tuple[str, str], str] = {}

    def predict(self, sources: Iterable[tuple[str, str]], *, timeline: int = 0) -> list[Prediction]:
        """A prediction for each loop of each (name, text), with a timeline of so many iterations."""
        loops = [loop for name, text in sources for loop in listings.loops(name, text, self._comment)]
        if not loops:
            return []
        self._learn((loop.file, line) for loop in loops for line in loop.lines)
        bodies = [self._body(loop) for loop in loops]
        bounds = self.machine.bounds(bodies)
        predicted = steady.cycles(bounds, self.model.contention).tolist()
        limits = zip(
            bounds.cycles.tolist(), bounds.recurrence.tolist(), bounds.loads.tolist(), bounds.chains, strict=True
        )
        doubts = (self.model.reason,) if self.model.reason else ()
        return [
            Prediction(
                loop.name,
                round(cycles, 3),
                self._bottleneck(loop, body, *limit) + (", with contention" if cycles > limit[0] * _CONTENDED else ""),
                round(limit[0], 3),
                (*doubts, *{self._unsettled[line[1:]]: None for line in loop.lines if line[1:] in self._unsettled}),
                self._timeline(loop, body, timeline) if timeline else (),
            )
            for loop, body, cycles, limit in zip(loops, bodies, predicted, limits, strict=True)
        ]

    def _learn(self, lines: Iterable[tuple[str, Line]]) -> None:
        """A line that is not spelled as LLVM prints it goes through the assembler."""
        others = []
        for file, line in lines:
            if line[1:] in self._steps:
                continue
            statement = self.syntax.parse(line.text)
            if not line.dialect and statement.form in self.model.forms:
                self._keep(line, statement)
            elif self._branch.fullmatch(line.text.split()[0]):
                self._steps[line[1:]] = None
            else:
                others.append((file, line))
        if others:
            self._respell(others)

    def _respell(self, lines: Sequence[tuple[str, Line]]) -> None:
        from isamine.verify.timing.dialect import assemble

        by_opcode = {each.opcode: form for form, each in reversed(self.model.forms.items())}
        spelled = {}
        for dialect in {line.dialect for _, line in lines}:
            texts = [line.text for _, line in lines if line.dialect == dialect]
            spelled[dialect] = assemble(self.model.triple, texts, opcodes=True, prelude=f"{dialect}\n")
        for file, line in lines:
            place = f"{file}:{line.number}: `{' '.join(line.text.split())[:120]}`"
            if not (found := spelled[line.dialect].get(line.text)):
                raise InputError(f"{place} is not an instruction of {self.model.triple}.")
            statement = self.syntax.parse(found.text)
            form = statement.form if statement.form in self.model.forms else by_opcode.get(found.opcode)
            if form is None or len(self.syntax.slots(form)) != len(statement.places):
                why = self.model.omitted.get(statement.form, "the build's manual did not lead to it")
                raise InputError(f"{place} is not in the timing model of {self.directory}: {why}.")
            self._keep(line, Statement(form, statement.places))

    def _keep(self, line: Line, statement: Statement) -> None:
        form = self.model.forms[statement.form]
        self._steps[line[1:]] = self.machine.step(form.member_of, statement.places)
        if (form.spread or 0) > _SETTLED:
            self._unsettled[line[1:]] = f"The figures of {statement.form} did not settle."

    def _body(self, loop: Listing) -> Body:
        """Only a branch at the end is taken."""
        steps: list[Step] = []
        for line in loop.lines:
            steps.append(self._steps[line[1:]] or self.machine.branch(steps[-1] if steps else None))
        return Body(steps, self._steps[loop.lines[-1][1:]] is None)

    def _bottleneck(
        self, loop: Listing, body: Body, bound: float, recurrence: float, loads: list[float], chain: list[int]
    ) -> str:
        def named(numbers: Sequence[int]) -> str:
            listed = [f"{loop.lines[n].text.split()[0]} (line {loop.lines[n].number})" for n in numbers[:_NAMED]]
            return ", ".join(listed) + (f" and {len(numbers) - _NAMED} more" if len(numbers) > _NAMED else "")

        if recurrence >= bound:
            return f"latency of {named(chain)}"
        if max(loads) < bound:
            return "the taken branch"
        column = loads.index(max(loads))
        unit = self.model.units[column]
        if unit.name == model.ISSUE:
            return f"issue width of {unit.count}"
        users = [n for n, step in enumerate(body.steps) if self.machine.loads[step.row, column]]
        return f"unit {unit.name} ({unit.count} wide) under {named(users)}"

    def _timeline(self, loop: Listing, body: Body, iterations: int) -> tuple[Event, ...]:
        """Oldest first, each instruction takes the first cycle in which it has its inputs and room on its units."""
        edges, width = self.machine.edges(body.steps), self.model.width or 1
        taken, events, slots = defaultdict[tuple[int, int], float](float), [], 0.0
        ends: dict[tuple[int, int], float] = {}
        for iteration in range(iterations):
            for number, (step, line) in enumerate(zip(body.steps, loop.lines, strict=True)):
                issue, *shares = self.machine.loads[step.row].tolist()
                waits = [
                    (ends[key], cycles) for n, cycles, back in edges[number] if (key := (iteration - back, n)) in ends
                ]
                ready = max((end + cycles - step.latency for end, cycles in waits), default=0)
                cycle = int(max(ready, slots // width))
                while any(taken[unit, cycle] + min(share, 1) > 1.001 for unit, share in enumerate(shares) if share):
                    cycle += 1
                for unit, share in enumerate(shares):
                    for later in range(int(share) + 1):
                        taken[unit, cycle + later] += min(share - later, 1)
                slots += issue * width
                start = max(cycle, ready)
                ends[iteration, number] = start + step.latency
                events.append(Event(iteration, line.number, " ".join(line.text.split()), start, start + step.latency))
        return tuple(events)


def predict(directory: str | PathLike[str], *loops: str | PathLike[str], timeline: int = 0) -> list[Prediction]:
    """A prediction for each file of assembly, in order, or for each marked region of one that has any."""
    predictor = Predictor(directory)
    return predictor.predict([(str(path), listings.read(Path(path))) for path in loops], timeline=timeline)
