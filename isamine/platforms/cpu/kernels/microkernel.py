"""How a target multiplies and accumulates, and the tile of registers that does it for rows and columns."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

from isamine.backends.kernels.arithmetic import Arithmetic, instruction, recast, type_name
from isamine.backends.kernels.nests import Access
from isamine.backends.kernels.problems import I32
from isamine.backends.kernels.schedules import Knob, Workload
from isamine.ir import graph
from isamine.ir.graph import Node, splat
from isamine.ir.types import BF16, F32, Float, Int, Type
from isamine.platforms.cpu.kernels.builder import KernelBuilder
from isamine.platforms.cpu.kernels.machine import CpuModel

FLIP = 0x80808080
"""Moves each byte of a word from one signedness to the other, and so changes it by 128."""
TILE = {
    "rows": Knob((6, *range(1, 6), *range(7, 17)), "of a tile in registers"),
    "vectors": Knob((2, 1, 3, 4, 5, 6, 7, 8), "across a tile"),
}


@dataclass(frozen=True)
class Method:
    """Each lane of a total gains the products of `group` elements of the left with as many of the right."""

    machine: CpuModel
    kind: Type
    left: Type
    right: Type
    op: str = ""
    """A dot product. With none it is a multiply-add."""
    swapped: bool = False
    flipped: bool = False
    """Whether the left has the wrong signedness for it, so that `FLIP` is applied and its effect subtracted."""

    @property
    def group(self) -> int:
        return self.kind.bits // self.left.bits

    @property
    def key(self) -> str:
        kind = type_name(self.kind)
        if self.op:
            return f"{self.op}({kind}, i32, i32) -> {kind}"
        return ("fma({0}, {0}, {0}) -> {0}" if isinstance(self.kind, Float) else "muli({0}, {0}) -> {0}").format(kind)

    @cached_property
    def cost(self) -> tuple[float, float]:
        return self.machine.cost(self.key)

    @cached_property
    def spare(self) -> int:
        """The registers that it needs beside those of its operands."""
        return self.flipped + (not instruction(self.machine.selector, self.key) or self.key.startswith("muli"))

    def zero(self, lanes: int) -> Node:
        return graph.number(-0.0, type_name(self.kind), lanes)

    def words(self, value: Node) -> Node:
        """Elements, as the lanes that `add` takes."""
        return recast(value, "i32") if self.op else value

    def add(self, do: Arithmetic, total: Node, left: Node, right: Node) -> Node:
        if not self.op:
            return do.multiply_add(left, right, total)
        return do.apply(self.op, total.type, total, *((right, left) if self.swapped else (left, right)))

    def broadcast(self, code: KernelBuilder, access: Access, lanes: int) -> Node:
        """One group of the left, in every lane."""
        value = splat(self.words(code.run(access, self.group)), lanes)
        return code.do("xori", value, FLIP) if self.flipped else value

    def step(self, times: float, rows: int, vectors: int, unroll: int = 1) -> Workload:
        """One `accumulate`. The totals stay in registers, with one side's operands and one of the other's."""
        (latency, throughput), tile = self.cost, rows * vectors
        issued = tile * (1 + self.spare - self.flipped) + rows * (1 + self.flipped) + vectors + 3 / unroll
        registers = tile + min(rows, vectors) + 1 + self.spare
        loads = rows + vectors
        return Workload(times, tile * throughput, latency, loads, instructions=issued, registers=registers)

    def accumulate(
        self, code: KernelBuilder, totals: list[Node], rows: int, column: Access | Node, row: Access, width: int = 0
    ) -> None:
        """Adds the outer product of a column and a row to a tile. The shorter side is loaded first, and kept.

        Loop 0 walks down the column, unless it is one value, and loop 1 along the row. That may end at `width`.
        """
        vectors, lanes = len(totals) // rows, totals[0].lanes

        def left(number: int) -> Node:
            return column if isinstance(column, Node) else self.broadcast(code, column.at({0: number}), lanes)

        def right(number: int) -> Node:
            count = min(lanes, width - number * lanes) if width else lanes
            return self.words(code.run(row.at({1: number * lanes}), count * self.group, lanes * self.group))

        lefts = {number: left(number) for number in range(rows) if rows < vectors}
        rights = {vector: right(vector) for vector in range(vectors) if rows >= vectors}
        for outer in range(max(rows, vectors)):
            these = lefts or {outer: left(outer)}
            those = rights or {outer: right(outer)}
            for (number, x), (vector, y) in product(these.items(), those.items()):
                place = number * vectors + vector
                totals[place] = code.now(self.add(code.do, totals[place], x, y))


def _methods(machine: CpuModel, kind: Type, left: Type, right: Type) -> Iterator[Method]:
    if (kind, left, right) == (F32, BF16, BF16):
        yield Method(machine, kind, left, right, "dot2_bf16")
    if kind == I32 and isinstance(left, Int) and isinstance(right, Int):
        if left.bits == right.bits == 8:
            for flipped in (False, True):
                signs = "us"[left.signed != flipped], "us"[right.signed]
                op = f"dot4_{''.join(sorted(signs)[::-1])}"
                yield Method(machine, kind, left, right, op, signs == ("s", "u"), flipped)
        half = Int(16, signed=True)
        if all(half.low <= type.low and type.high <= half.high for type in (left, right)):
            yield Method(machine, kind, half, half, "dot2_ss")


def method(machine: CpuModel, kind: Type, left: Type, right: Type, flips: bool = True) -> Method:
    """The quickest way that the mined instructions offer."""
    offered = [method for method in _methods(machine, kind, left, right) if machine.selector.offers(method.key)]
    usable = [*(method for method in offered if flips or not method.flipped), Method(machine, kind, kind, kind)]
    return min(usable, key=lambda method: method.cost[1] / method.group + method.flipped / 100)
