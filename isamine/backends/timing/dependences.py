"""Finds the loads of a loop that read what its stores wrote, where the timing model does not make them wait.

Addresses that start from different pointers are taken to be in different arrays.
"""

import re
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from isamine.backends.timing.addresses import (
    ONE,
    Access,
    Addressing,
    Instruction,
    Sum,
    Symbol,
    Tracer,
    constant,
    minus,
)
from isamine.backends.timing.cycles import Edge
from isamine.backends.timing.listings import Line
from isamine.backends.timing.steady import Step

_WARM = 3
"""Iterations after which a pointer that is handed from register to register has reached them all."""
_MOST_PAIRS = 250_000
_WIDEST = 64


@dataclass(frozen=True)
class _Stream:
    """The accesses of one instruction in three iterations that follow each other."""

    number: int
    accesses: tuple[Access, ...]

    @cached_property
    def address(self) -> Sum:
        return self.accesses[0].address

    @cached_property
    def stride(self) -> Sum | None:
        """None if it depends on data."""
        first, second, third = (access.address for access in self.accesses)
        return minus(second, first) if minus(second, first) == minus(third, second) else None

    @cached_property
    def pointers(self) -> set[Hashable]:
        """The unknowns that may be where its array starts."""
        return {name for name, factor in self.address if factor == 1 and name != ONE}


class Dependences:
    def __init__(self, addressing: Addressing, register: Callable[[str], str | None], triple: str) -> None:
        self.addressing, self._register, self._triple = addressing, register, triple
        self._instructions: dict[str, Instruction] = {}
        self._sizes: dict[str, int] = {}

    def note(self, text: str, step: Step) -> Instruction:
        mnemonic, *operands = text.lower().split()
        text = f"{mnemonic} {''.join(operands)}"
        return self._instructions.setdefault(text, Instruction(text, step, self.addressing))

    def doubts(
        self, lines: Sequence[Line], body: Sequence[Instruction], edges: Callable[[], Sequence[Sequence[Edge]]]
    ) -> Iterator[str]:
        """A sentence for each load that may wait for a store in a way that the model's `edges` do not show."""
        loads, stores = (sum(getattr(line, kind) for line in body) for kind in ("loads", "stores"))
        if loads * stores > _MOST_PAIRS:
            yield "The loop has too many loads and stores to rule out dependences through memory."
        elif loads and stores:
            loop = _Loop(body, self._register, self._size, edges)
            for load, store, reason in loop.unfollowed():
                reader, writer = (f"{lines[n].text.split()[0]} (line {lines[n].number})" for n in (load, store))
                reason = reason.format(store="it" if load == store else writer)
                yield f"{reader} {reason}. The model does not follow this dependence through memory."

    def _size(self, instruction: Instruction) -> int:
        """The assembler is slow to start, so it is asked only now, and for every line that is known."""
        if instruction.text not in self._sizes:
            texts = [text for text, line in self._instructions.items() if line.address and text not in self._sizes]
            spelled = dict(zip(texts, texts, strict=True))
            if self.addressing.variant is not None:
                from isamine.verify.timing.dialect import assemble

                found = assemble(self._triple, texts, opcodes=True, variant=self.addressing.variant)
                spelled |= {text: assembled.text for text, assembled in found.items()}
            for text, line in spelled.items():
                sizes = (size for pattern, size in self.addressing.sizes.items() if re.search(pattern, line))
                self._sizes[text] = next(sizes, _WIDEST)
        return self._sizes[instruction.text]


class _Loop:
    def __init__(
        self,
        body: Sequence[Instruction],
        register: Callable[[str], str | None],
        size: Callable[[Instruction], int],
        edges: Callable[[], Sequence[Sequence[Edge]]],
    ) -> None:
        self._body, self._size, self._find_edges = body, size, edges
        tracer = Tracer(register)
        traces = [tracer.iteration(body) for _ in range(_WARM + 3)][_WARM:]
        self._moving = tracer.counted()
        self._streams = [_Stream(number, tuple(trace[number] for trace in traces)) for number in traces[0]]

    @cached_property
    def _edges(self) -> Sequence[Sequence[Edge]]:
        return self._find_edges()

    def unfollowed(self) -> Iterator[tuple[int, int, str]]:
        """The load, the store, and what the one does with the other."""
        stores = [stream for stream in self._streams if self._body[stream.number].stores]
        for load in (stream for stream in self._streams if self._body[stream.number].loads):
            related = [store for store in stores if _share_an_array(load, store, self._moving)]
            met = [(*meeting, store) for store in related if (meeting := self._meeting(load, store))]
            if met:
                distance, offset, store = min(met, key=lambda found: (found[0], -found[2].number))
                if reason := self._known(load, store, distance, offset):
                    yield load.number, store.number, reason
                    continue
                # The load waits for that store. Only one that comes between the two can change that.
                if not distance:
                    related = [other for other in related if store.number < other.number < load.number]
            for store in related:
                if reason := self._possible(load, store):
                    yield load.number, store.number, reason
                    break

    def _width(self, stream: _Stream) -> int:
        return self._size(self._body[stream.number])

    def _meeting(self, load: _Stream, store: _Stream) -> tuple[int, int] | None:
        """The fewest iterations after which the load touches the store's bytes, and how far into those it starts."""
        nearest = int(store.number >= load.number)
        distances = [0, 1, 2][nearest:]
        gaps = [constant(minus(load.accesses[distance].address, store.address)) for distance in distances]
        apart, stride = minus(load.address, store.address), load.stride
        if stride and stride == store.stride:
            # The gap after d iterations is `apart + d * stride`, so few distances can bring it near 0.
            name, factor = max(stride, key=lambda pair: pair[0] != ONE)
            reach = (self._width(load) + self._width(store)) // abs(factor) + 1 if name == ONE else 0
            middle = -dict(apart).get(name, 0) // factor
            distances = list(range(max(middle - reach, nearest), middle + reach + 1))
            gaps = [constant(minus(apart, frozenset((n, -f * d) for n, f in stride))) for d in distances]
        for distance, gap in zip(distances, gaps, strict=True):
            if gap is not None and abs(gap) < 4 * _WIDEST and -self._width(load) < gap < self._width(store):
                return distance, gap
        return None

    def _known(self, load: _Stream, store: _Stream, distance: int, offset: int) -> str | None:
        """Why the model misses a dependence that is certain, unless it follows it."""
        read, written = self._width(load), self._width(store)
        when = "" if not distance else " an iteration earlier" if distance == 1 else f" {distance:,} iterations earlier"
        if offset < 0 or offset + read > written:
            common = min(offset + read, written) - max(offset, 0)
            return f"loads {read} bytes, of which only {common} are what {{store}} stored{when}"
        step = self._body[load.number].step
        is_named = any(place in self._body[store.number].step.writes for place, _ in step.reads if place.through)
        if is_named and any((source, back) == (store.number, distance) for source, _, back in self._edges[load.number]):
            return None
        return f"loads what {{store}} stored{when}"

    def _possible(self, load: _Stream, store: _Stream) -> str | None:
        """Why a dependence cannot be ruled out, unless it can."""
        gap = constant(minus(load.address, store.address))
        if load.stride is None or store.stride is None:
            # The fields of a record that a loaded pointer leads to do not overlap those of another record.
            is_field = gap is not None and len([name for name, _ in load.address if name != ONE]) == 1
            if gap is not None and is_field and load.pointers and not -self._width(load) < gap < self._width(store):
                return None
            return "may load what {store} stored, at an address that depends on data"
        if load.stride == store.stride:
            return "may load what {store} stored, at a distance that is not known" if gap is None else None
        # Two walks that cross, or one that passes a fixed place, meet once at most.
        steps = constant(load.stride), constant(store.stride)
        if 0 in steps or (steps[0] and steps[1] and steps[0] * steps[1] < 0):
            return None
        return "may load what {store} stored, as the two walk one array at different speeds"


def _share_an_array(load: _Stream, store: _Stream, moving: Collection[Hashable]) -> bool:
    """Whether two addresses start from one pointer. `moving` are the unknowns that the loop counts on from."""
    if any(constant(minus(access.address, store.address)) is not None for access in load.accesses):
        return True
    shared, own = load.pointers & store.pointers, (load.pointers - store.pointers, store.pointers - load.pointers)
    if not shared or not all(own):
        return bool(shared)
    if any(isinstance(name, Symbol) for name in shared):
        return True
    if all(any(isinstance(name, Symbol) for name in names) for names in own):
        return False
    # Either register of a sum may be the index. It is the base register only if that moves and the others stand still.
    in_bases = shared.intersection(*({name for name, _ in stream.accesses[0].base} for stream in (load, store)))
    stand_still = load.stride is not None and store.stride is not None and all(n not in moving for n in own[0] | own[1])
    return bool(in_bases) and not (stand_still and all(name in moving for name in in_bases))
