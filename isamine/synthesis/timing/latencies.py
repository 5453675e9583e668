"""Infers, for each form, the latency from each operand to the result, its idiom, and its bypass domain."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import product

from isamine.verify.timing.clock import Figure, Loop, Stopwatch
from isamine.verify.timing.forms import Form
from isamine.verify.timing.loops import Writer, snapped
from isamine.verify.timing.syntax import FLAGS, MEMORY

_A, _B = 3, 4
"""The registers that a chain runs through."""
_ELIMINATED = 0.85
"""No instruction that executes passes its result on in less."""
_DOMAINS = 4
_SAME_DOMAIN = 0.35
_TRIED = 4
"""How many forms are tried as the way from one register file to another."""


@dataclass(eq=False)
class Timed:
    """What is known of a form so far."""

    form: Form
    files: list[str]
    throughput: float
    spread: float
    paths: dict[int, float] = field(default_factory=dict)
    addressed: float = 0
    domain: int | None = None
    idiom: float | None = None
    uses: dict[str, float] = field(default_factory=dict)

    @property
    def result(self) -> int | None:
        """The slot of its main result."""
        return max(self.form.written, key=lambda slot: (self.files[slot] != FLAGS, slot), default=None)

    @property
    def sources(self) -> list[int]:
        """The registers that it reads and does not write."""
        named = [slot for slot, file in enumerate(self.files[:-1]) if file != MEMORY and slot != self.result]
        return named + [len(self.files) - 1] * self.form.reads_flags

    @property
    def latency(self) -> float | None:
        """That of its slowest path from a register, a write mask aside."""
        if self.result is None or self.files[self.result] == MEMORY:
            return None
        unmasked = [slot for slot in self.paths if self.files[slot] != MEMORY and not self._is_mask(slot)]
        return max((self.paths[slot] for slot in unmasked), default=None)

    def _is_mask(self, slot: int) -> bool:
        return f"{{{self.form.slots[slot]}}}" in self.form.text and slot == len(self.files) - 2

    @property
    def simplicity(self) -> tuple[object, ...]:
        """Sorts first the forms that are least likely to do more than one thing."""
        text = self.form.text
        return "{" in text, self.result in self.paths, len(self.files), len(text), text

    def note(self, figure: Figure) -> float:
        self.spread = max(self.spread, figure.spread)
        return figure.cycles


class Experiments:
    """Loops that are timed together, each with what is to be done with its figure."""

    def __init__(self, stopwatch: Stopwatch) -> None:
        self.stopwatch = stopwatch
        self._asked: list[tuple[Loop, Callable[[Figure], None]]] = []

    def ask(self, loop: Loop, then: Callable[[Figure], None]) -> None:
        self._asked.append((loop, then))

    def run(self) -> None:
        asked, self._asked = self._asked, []
        for (_, then), figure in zip(asked, self.stopwatch.time([loop for loop, _ in asked]), strict=True):
            then(figure)


def throughputs(stopwatch: Stopwatch, writer: Writer, forms: Sequence[Form]) -> list[Timed]:
    """A record for each form that could be run."""
    loops = [writer.loop(form, writer.copies(form)) for form in forms]
    return [
        Timed(form, writer.files(form), snapped(figure.cycles / len(loop.lines)), figure.spread)
        for form, loop, figure in zip(forms, loops, stopwatch.time(loops), strict=True)
        if figure.cycles
    ]


class Latencies:
    def __init__(self, stopwatch: Stopwatch, writer: Writer, timed: Sequence[Timed]) -> None:
        self.stopwatch, self.writer, self.dialect = stopwatch, writer, writer.dialect
        self.experiments = Experiments(stopwatch)
        self.timed = [each for each in timed if each.result is not None]

    def within_files(self) -> None:
        for each in self.timed:
            result = each.result
            assert result is not None
            if each.files[result] != FLAGS:
                self._own_result(each, result)
            near = [slot for slot in each.sources if each.files[slot] == each.files[result] != FLAGS]
            for slot in near:
                self._chain(each, slot, result)
            if near and MEMORY not in each.files and len(near) == len(each.sources):
                self._idiom(each, [*near, result])
        self.experiments.run()

    def _own_result(self, each: Timed, result: int) -> None:
        """Whether it waits for the old value of its result, be that an input or a false dependency."""

        def then(figure: Figure) -> None:
            if figure.cycles > 1.2 * each.throughput + 0.15 and figure.cycles > _ELIMINATED:
                each.paths[result] = snapped(each.note(figure))

        self.experiments.ask(self.writer.loop(each.form, [self.writer.pinned(each.form, {result: _A})]), then)

    def _chain(self, each: Timed, slot: int, result: int) -> None:
        def then(figure: Figure) -> None:
            cycles = each.note(figure) / 2
            each.paths[slot] = snapped(cycles) if cycles > _ELIMINATED else 0

        lines = [self.writer.pinned(each.form, {slot: one, result: other}) for one, other in ((_A, _B), (_B, _A))]
        self.experiments.ask(self.writer.loop(each.form, lines), then)

    def _idiom(self, each: Timed, slots: Sequence[int]) -> None:
        def then(figure: Figure) -> None:
            if len(each.paths) > 1 and 0 < figure.cycles < _ELIMINATED < min(each.paths.values()):
                each.idiom = snapped(figure.cycles)

        line = self.writer.pinned(each.form, dict.fromkeys(slots, _A))
        self.experiments.ask(self.writer.loop(each.form, [line]), then)

    def _crossing(self, each: Timed, slot: int) -> str:
        return self.writer.pinned(each.form, {slot: _A, each.result or 0: _A})

    def across_files(self) -> list[Timed]:
        """Times a path between two files in a round trip. Gives the forms for which there is no way back."""
        crossings: dict[tuple[str, str], list[tuple[Timed, int]]] = {}
        for each in self.timed:
            target = each.files[each.result or 0]
            for slot in each.sources:
                if each.files[slot] != target != MEMORY:
                    crossings.setdefault((each.files[slot], target), []).append((each, slot))
        bridges, stranded = self._bridges(crossings), []
        for (source, target), asked in crossings.items():
            ways = [[(target, source)]] + [[(target, via), (via, source)] for via in self.dialect.free]
            way = next((way for way in ways if all(leg in bridges for leg in way)), None)
            if way is None:
                stranded += [each for each, _ in asked]
                continue
            for each, slot in asked:
                self._round_trip(each, slot, [bridges[leg] for leg in way])
        self.experiments.run()
        return stranded

    def _round_trip(self, each: Timed, slot: int, back: Sequence[tuple[str, float]]) -> None:
        def then(figure: Figure) -> None:
            each.paths[slot] = max(round(2 * (each.note(figure) - sum(cycles for _, cycles in back))) / 2, 0)

        lines = [self._crossing(each, slot), *(line for line, _ in back)]
        self.experiments.ask(self.writer.loop(each.form, lines), then)

    def _bridges(
        self, crossings: dict[tuple[str, str], list[tuple[Timed, int]]]
    ) -> dict[tuple[str, str], tuple[str, float]]:
        """The fastest line from each file to another. No clock can split a round trip, so each way gets half."""
        lines = {
            way: [self._crossing(each, slot) for each, slot in sorted(asked, key=_plainest)[:_TRIED]]
            for way, asked in crossings.items()
        }
        trips = [(way, pair) for way in lines if way[::-1] in lines for pair in product(lines[way], lines[way[::-1]])]
        trips = [(way, pair) for way, pair in trips if way < way[::-1]]
        figures = self.stopwatch.time([Loop(pair) for _, pair in trips])
        bridges = {}
        for figure, (way, (there, back)) in sorted(zip(figures, trips, strict=True), reverse=True):
            if figure.cycles > 2 * _ELIMINATED:
                half = round(figure.cycles) / 2
                bridges[way], bridges[way[::-1]] = (there, half), (back, half)
        return bridges

    def through_memory(self) -> float:
        """Derives each path from memory: a store's forwarding or a load, then what the form takes on registers.

        Gives the latency of a load that hits the first cache.
        """
        kinds, address = self.dialect.syntax.kinds, self.dialect.address(2)
        present = {kind for each in self.timed for kind in each.form.slots}
        moved = [name for name, kind in kinds.items() if kind.load and name in present]
        trips = [
            Loop(
                tuple(
                    each.format(self.dialect.register(name, _A), address)
                    for each in (kinds[name].store, kinds[name].load)
                )
            )
            for name in moved
        ]
        load, *figures = (snapped(each.cycles) for each in self.stopwatch.time([self.writer.chase(64), *trips]))
        forwarding = {name: cycles if cycles > _ELIMINATED else 0 for name, cycles in zip(moved, figures, strict=True)}
        by_text = {each.form.text: each for each in self.timed}
        for each in self.timed:
            if MEMORY in each.files:
                self._memory_paths(each, by_text, forwarding, load)
        self.experiments.run()
        return load

    def _memory_paths(self, each: Timed, by_text: dict[str, Timed], forwarding: dict[str, float], load: float) -> None:
        slot, result = each.files.index(MEMORY), each.result or 0
        if slot == result:
            each.paths |= dict.fromkeys(each.sources, each.paths.get(slot, 0))
        elif re.match(self.dialect.addressing, each.form.mnemonic):
            register = self.dialect.register(next(k for k in forwarding if self._file(k) == "scalar"), _A)
            line = self.writer.pinned(each.form, {result: _A}).replace(self.dialect.base, register)
            self.experiments.ask(Loop((line,)), lambda figure: setattr(each, "addressed", snapped(each.note(figure))))
        else:
            spellings = (
                re.sub(rf"{MEMORY}(\{{1to\d+\}})?", kind, each.form.text) for kind in self.dialect.syntax.kinds
            )
            twins = [by_text[text] for text in spellings if text in by_text]
            own = [twin.paths[slot] for twin in twins if twin.files[slot] == each.files[result] and slot in twin.paths]
            work = min(own, default=each.latency or 0)
            alike = [name for name in forwarding if self._file(name) in each.files] or list(forwarding)
            each.paths[slot] = forwarding[next((name for name in alike if name in each.form.slots), alike[0])] + work
            each.addressed = load + work

    def _file(self, kind: str) -> str:
        return self.dialect.syntax.file(kind)

    def domains(self) -> list[list[float]]:
        """Sorts forms by what a chain loses when it alternates between two of them. Gives the bypass delays."""
        chained = [
            (each, slot)
            for each in self.timed
            for slot in [max(each.sources, key=lambda slot: each.files[slot] == "vector", default=each.result or 0)]
            if each.files[slot] == each.files[each.result or 0] == "vector" and each.paths.get(slot)
        ]
        excess: dict[str, list[float]] = {each.form.text: [] for each, _ in chained}
        heads: list[Timed] = []
        left = chained
        while left and len(heads) < _DOMAINS:
            plain = [pair for pair in left if MEMORY not in pair[0].files and pair[0].result not in pair[0].paths]
            if not plain:
                break
            head, at = min(plain, key=lambda pair: (pair[0].throughput, _plainest(pair)))
            heads.append(head)
            back = self.writer.pinned(head.form, {at: _B, head.result or 0: _A})
            asked = [*left, *((each, slot) for each, slot in chained if each in heads[:-1])]
            loops = [
                self.writer.loop(each.form, [self.writer.pinned(each.form, {slot: _A, each.result or 0: _B}), back])
                for each, slot in asked
            ]
            for (each, slot), figure in zip(asked, self.stopwatch.time(loops), strict=True):
                excess[each.form.text].append(figure.cycles - each.paths[slot] - head.paths[at])
            for each, _ in left:
                losses = [abs(loss) for loss in excess[each.form.text]]
                each.domain = len(heads) - 1 if each is head else losses.index(min(losses))
            left = [
                (each, slot)
                for each, slot in left
                if each is not head
                and min(excess[each.form.text]) > _SAME_DOMAIN
                and each.paths[slot] > 2 * each.throughput
            ]
        return [
            [
                0 if a == b else max(round(excess[heads[min(a, b)].form.text][max(a, b)]), 0) / 2
                for b in range(len(heads))
            ]
            for a in range(len(heads))
        ]


def _plainest(crossing: tuple[Timed, int]) -> tuple[object, ...]:
    each = crossing[0]
    return MEMORY in each.files, len(each.sources) > 2, each.throughput > 1, each.simplicity
