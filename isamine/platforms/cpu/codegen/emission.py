"""Writes selected functions as C, in which each instruction is a call or a line of assembly that LLVM cannot alter."""

from dataclasses import replace

from isamine.backends.codegen.emission import Emitter, TranslationUnit
from isamine.backends.codegen.program import Function, LoadOp, Run, StoreOp
from isamine.backends.isel.patterns import Pattern, Patterns, Slot, byte_vector, room
from isamine.backends.isel.selection import Routine
from isamine.ir import graph
from isamine.ir.graph import BITS, Node
from isamine.platforms.cpu.codegen.c_vectors import Byte, Held, Piece, VectorWriter, bytes_of

_LINE = 16
"""The bytes of one store that passes the caches by. An allocator's arrays are aligned to this, and no better."""
BYTE_SELECT = "select(i1, i8, i8) -> i8"
"""A processor with an instruction for it also loads and stores bytes under a mask."""


class CpuUnit(TranslationUnit):
    def __init__(self, patterns: Patterns) -> None:
        super().__init__(patterns)
        self.register = patterns.register
        masking = any(p.operation == BYTE_SELECT and p.ran and p.lanes for p in patterns.patterns)
        self.masks = masking and self.register <= 64 and patterns.target.probe.get("route") == "intrinsic"
        self.widens = patterns.target.toolchain.triple.startswith("hexagon")
        """Whether LLVM reads a whole register for a part of one, and so past the end of an array."""

    def routine(self, routine: Routine) -> str:
        if routine not in self.routines:
            emitter, result, parameters = CpuEmitter(self), routine.result, routine.parameters
            emitter.held.update((node, (Piece(f"a{n}", _size(node), node.lanes),)) for n, node in enumerate(parameters))
            emitter.out.line(f"return {emitter.take(result, 0, result.lanes, _size(result))};")
            self.sizes.update(sizes := [_size(node) for node in (result, *parameters)])
            self.define(routine, byte_vector(sizes[0]), list(map(byte_vector, sizes[1:])), emitter.out)
        return self.routines[routine]


def _size(node: Node) -> int:
    return room(node.lanes * node.bits)


def _fills(pattern: Pattern, node: Node) -> bool:
    """Whether an instruction does the same to every lane of its operands, so that their order does not matter."""
    given = [(node.args[s.argument], s) for s in pattern.slots if s.argument is not None and s.role == "lanes"]
    assert pattern.result
    return not pattern.orders and all(
        value.bits >= 8 and value.bits * pattern.lanes == slot.bits for value, slot in ((node, pattern.result), *given)
    )


class CpuEmitter(Emitter[Held]):
    """Holds values in C vectors. A constant is written out wherever it is used.

    Their bytes are little-endian on every target. A big-endian one swaps them for memory and for each instruction, and
    LLVM cancels the swaps that meet.
    """

    out: VectorWriter
    leave = "goto end;"

    def __init__(self, unit: CpuUnit, function: Function | None = None) -> None:
        super().__init__(VectorWriter(unit.register, unit.sizes, unit.patterns.unoptimized), function)
        self.unit, self.patterns = unit, unit.patterns

    def take(self, node: Node, first: int, lanes: int, size: int) -> str:
        """Some of a value's lanes, in a vector of `size` bytes."""
        if node.value is not None:
            return self.out.constant([node.value] * (size * 8 // node.bits), node.bits, size)
        if node.op == "table":
            return self.out.constant(node.items[first : first + lanes], node.bits, size)
        if node.type == "i1":
            return self.out.flags(self._held(node), first, lanes, size)
        piece = next(iter(self.compute(node)), None)
        if first == 0 and isinstance(piece, Piece) and piece.size == size and piece.lanes >= lanes:
            return piece.name
        width = node.bits // 8
        return self.out.moved(self._bytes(node)[first * width : (first + lanes) * width], size)

    def _held(self, node: Node) -> Held:
        held = self.compute(node)
        assert not isinstance(held, str)
        return held or self.copied(node)

    def _bytes(self, node: Node) -> list[Byte]:
        """A shuffle moves nothing until its user says in which registers it wants the lanes."""
        if node.op != "shuffle" or self.compute(node):
            return bytes_of(self._held(node), node.type)
        for arg in node.args:  # A network of shuffles keeps its stages, each of which has two sources.
            if arg.op == "shuffle" and len(arg.args) > 1 and not self.compute(arg):
                self.held[arg] = self.copied(arg)
        every, width = [byte for arg in node.args for byte in self._bytes(arg)], node.bits // 8
        return [every[lane * width + at] for lane in node.items for at in range(width)]

    def copied(self, node: Node) -> Held:
        layout = self.out.layout(node.type, node.lanes)
        return tuple(self.out.piece(size, lanes, self.take(node, first, lanes, size)) for first, lanes, size in layout)

    def value(self, node: Node) -> Held:
        if node.op in ("const", "table", "shuffle"):
            return ()
        if node.op == "bitcast" and node.lanes == node.args[0].lanes:
            return self._held(node.args[0])
        if node.op == "bitcast":
            pieces = self.copied(node.args[0])
            return tuple(replace(piece, lanes=piece.lanes * node.args[0].bits // node.bits) for piece in pieces)
        if node.op.startswith("index_cast"):
            cast = f"__builtin_bit_cast({byte_vector(node.bits // 8)}, (uint{node.bits}_t){self.held[node.args[0]]})"
            return (self._native(self.out.piece(node.bits // 8, 1, cast), node.bits),)
        if isinstance(node.attr, Routine):
            return tuple(self._enter(node.attr, node, first) for first in range(0, node.lanes, node.attr.result.lanes))
        assert node.op == "call" and isinstance(node.attr, int), node.op
        pattern = self.patterns.patterns[node.attr]
        return tuple(self._call(pattern, node, first) for first in range(0, node.lanes, pattern.lanes))

    def _enter(self, routine: Routine, node: Node, first: int) -> Piece:
        lanes = min(routine.result.lanes, node.lanes - first)
        args = [self.take(arg, first, lanes, _size(routine.parameters[n])) for n, arg in enumerate(node.args)]
        return self.out.piece(_size(routine.result), lanes, f"{self.unit.routine(routine)}({', '.join(args)})")

    def _call(self, pattern: Pattern, node: Node, first: int) -> Piece:
        assert pattern.result
        lanes = min(pattern.lanes, node.lanes - first)
        operands = [self._operand(pattern, slot, node, first, lanes) for slot in pattern.slots]
        bits = node.bits if _fills(pattern, node) else 8 * room(pattern.result.bits)
        if pattern.line:
            sizes = [room(slot.bits) for slot in (*pattern.slots, pattern.result)]
            return self._native(self.out.gather(pattern.line, operands, sizes, lanes), bits)
        result = self.out.piece(room(pattern.result.bits), lanes, "")
        self.instruction(pattern, result.name, operands)
        if constraint := self.patterns.constraints.get(result.size):
            self.out.line(f'__asm__("" : "+{constraint}"({result.name}));')
        return self._native(result, bits)

    def _native(self, piece: Piece, bits: int) -> Piece:
        """A piece with its values of so many bits turned to the target's byte order, or back from it."""
        if not self.patterns.big_endian or bits <= 8:
            return piece
        return self.out.piece(piece.size, piece.lanes, self.out.swapped(piece.name, piece.size, bits // 8))

    def _operand(self, pattern: Pattern, slot: Slot, node: Node, first: int, lanes: int) -> str:
        size = width = room(slot.bits)
        if slot.argument is not None and slot.role == "lanes":
            text = self.take(node.args[slot.argument], first, lanes, size)
            width = node.args[slot.argument].bits // 8 if _fills(pattern, node) else size
        else:
            value = slot.value if slot.argument is None else node.args[slot.argument].value or 0
            if slot.role == "immediate":
                return str(value)
            text = self.out.constant([value], slot.bits, size)
        return self.out.swapped(text, size, width) if self.patterns.big_endian else text

    def _transfer(self, access: LoadOp | StoreOp, type: str, held: Held) -> None:
        """Copies each run, piece by piece."""
        start = 0
        for piece in held:
            for run in access.runs:
                low, high = max(run.first, start), min(run.first + run.count, start + piece.lanes)
                if low < high:
                    memory = f"{self.address(access.buffer, run)} + {(low - run.first) * BITS[type] // 8}"
                    self._move(access, replace(run, first=low - start, count=high - low), type, piece, memory)
            start += piece.lanes

    def _move(self, access: LoadOp | StoreOp, run: Run, type: str, piece: Piece, memory: str) -> None:
        """Copies a run that lies in one piece, and whose lanes are counted from that piece's first."""
        bits, local = run.count * BITS[type], f"(char *)&{piece} + {run.first * BITS[type] // 8}"
        is_tail = not run.first and not run.guard and type != "i1" and piece.size >= 16 and bits.bit_count() > 1
        if is_tail and self.unit.masks:  # It would take several moves, and the target can mask a load's bytes.
            self._masked(access, bits // 8, piece, memory)
            return
        size, is_whole = (bits + 7) // 8, run.count == piece.lanes and bits == 8 * piece.size >= 8 * _LINE
        if isinstance(access, StoreOp) and access.streams and is_whole:
            self._stream(access, size, local, memory)
        to, source = (memory, local) if isinstance(access, StoreOp) else (local, memory)
        hidden = f"({{ volatile size_t size = {size}; size; }})"
        is_part = self.unit.widens and size > 8 and size % self.unit.register
        self.out.line(f"{self.guard(run)}__builtin_memcpy({to}, {source}, {hidden if is_part else size});")

    def _masked(self, access: LoadOp | StoreOp, size: int, piece: Piece, memory: str) -> None:
        kind = f"__attribute__((ext_vector_type({piece.size})))"
        mask = f"__builtin_bit_cast(_Bool {kind}, (uint{piece.size}_t){(1 << size) - 1}ull)"
        value, memory = f"(unsigned char {kind}){piece}", f"(uint8_t *)({memory})"
        if isinstance(access, StoreOp):
            self.out.line(f"__builtin_masked_store({mask}, {value}, {memory});")
        else:
            self.out.line(f"{piece} = ({byte_vector(piece.size)})__builtin_masked_load({mask}, {memory}, {value});")

    def _stream(self, store: StoreOp, size: int, local: str, memory: str) -> None:
        """It ends in `else`, so that the plain copy which follows serves any other address."""
        for step in dict.fromkeys((size, _LINE) if store.streams <= _LINE else (size,)):
            self.out.sizes.add(step)
            cast = f"({byte_vector(step)} *)"
            moves = (
                f"__builtin_nontemporal_store(*{cast}({local} + {at}), {cast}({memory} + {at}));"
                for at in range(0, size, step)
            )
            self.out.line(f"if ((uintptr_t)({memory}) % {step} == 0) {{ {' '.join(moves)} }} else")

    def load(self, load: LoadOp) -> None:
        variable = load.variable
        held = self.copied(load.fill or graph.const(0, variable.type, variable.lanes))
        held = tuple(self._native(piece, variable.bits) for piece in held)
        self._transfer(load, variable.type, held)
        self.held[variable] = tuple(self._native(piece, variable.bits) for piece in held)

    def store(self, store: StoreOp) -> None:
        value = store.value
        held = self.copied(value) if value.type == "i1" else self._held(value)
        self._transfer(store, value.type, tuple(self._native(piece, value.bits) for piece in held))

    def scalar(self, node: Node, kind: str) -> str:
        size = node.bits // 8
        value = self.out.swapped(self.take(node, 0, 1, size), size, size if self.patterns.big_endian else 1)
        return f"__builtin_bit_cast({kind}, {value})"
