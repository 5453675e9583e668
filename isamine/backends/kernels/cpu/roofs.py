"""Loops that do nothing but compute, or move bytes. How fast they run is the limit that kernels are held against."""

from collections.abc import Callable

from isamine.backends.compiler import graph
from isamine.backends.compiler.addresses import index, plus
from isamine.backends.compiler.building import Builder
from isamine.backends.compiler.graph import Node
from isamine.backends.compiler.program import Buffer, Function
from isamine.backends.kernels.arithmetic import name
from isamine.backends.kernels.cpu.code import Code
from isamine.backends.kernels.cpu.machine import Machine
from isamine.backends.kernels.cpu.nests import Walk
from isamine.backends.kernels.cpu.products import Method
from isamine.backends.kernels.problems import I32

TURNS = 1 << 16
STEP = 4
"""The registers that a stream moves in a turn."""
_UNBOUNDED = (1 << 40,)


def _function(machine: Machine, title: str, body: Callable[[Code, Buffer, Node], None], type: str) -> Function:
    """It takes an array, and a count of its elements."""
    data, count = Buffer(type, _UNBOUNDED), Buffer("index", None)
    builder = Builder(Function(title, [data, count]), machine.selector)
    body(Code(builder, machine), data, builder.read(count, index(0)))
    builder.function.body = tuple(builder.block)
    return builder.function


def chains(machine: Machine) -> int:
    return min(machine.registers - 4, 24)


def computing(method: Method) -> Function:
    """So many independent multiply-adds, in each of `TURNS` turns."""
    lanes = method.machine.lanes(method.kind)

    def body(code: Code, data: Buffer, count: Node) -> None:
        walk = Walk(data, method.kind, (lanes,))
        factor = code.do.bits(code.run(walk, lanes)) if method.op else code.run(walk, lanes)
        totals = [code.run(walk.at({0: number + 1}), lanes) for number in range(chains(method.machine))]
        for _ in code.range(TURNS, totals):
            totals[:] = [code.now(method.add(code.do, each, factor, factor)) for each in totals]
        for number, each in enumerate(totals):
            code.store(each, walk.at({0: number + 1}))

    return _function(method.machine, "computing", body, name(method.kind))


def streaming(machine: Machine, reads: int, writes: int) -> Function:
    """Cuts its array into as many parts as it reads and writes, each of `count` elements, and walks them together."""
    lanes = machine.lanes(I32)

    def body(code: Code, data: Buffer, count: Node) -> None:
        parts = [Walk(data, I32, (1,), graph.make("muli", "index", count, index(n))) for n in range(reads + writes)]
        totals = [graph.const(0, "i32", lanes)] * STEP
        for at in code.range(count, totals, step=STEP * lanes):
            for number in range(STEP):
                for part in parts[:reads]:
                    totals[number] = code.do(
                        "xori", totals[number], code.run(part, lanes, skip=plus(at, number * lanes))
                    )
                for part in parts[reads:]:
                    code.store(totals[number], part.at({0: plus(at, number * lanes)}))
        for number, each in enumerate(totals):
            code.store(each, parts[0].at({0: number * lanes}))

    return _function(machine, f"streaming{reads}{writes}", body, "i32")
