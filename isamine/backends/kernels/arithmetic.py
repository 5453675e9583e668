"""Generic operations on nodes and plain numbers, as the templates write them."""

from math import e, log2

from isamine.backends.codegen.builder import Builder
from isamine.backends.codegen.mathlib import exponential
from isamine.backends.codegen.mathlib.values import Vec
from isamine.backends.isel.patterns import Pattern
from isamine.backends.isel.selection import Selector
from isamine.ir import graph
from isamine.ir.graph import COMPARISONS, FRACTIONS, Node
from isamine.ir.types import Float, Type

LOG2_E = log2(e)


def type_name(type: Type) -> str:
    """A type as the compiler knows it, where integers have no sign."""
    return type.name if isinstance(type, Float) else f"i{type.bits}"


def instruction(selector: Selector, key: str) -> Pattern | None:
    """The widest single instruction that does a generic operation."""
    single = [found for number in selector.offers(key) if not (found := selector.patterns[number]).identity]
    return max(single, key=lambda pattern: (pattern.lanes, -pattern.cost), default=None)


def recast(value: Node, type: str) -> Node:
    """The same bytes as lanes of another width."""
    if value.bits == graph.BITS[type]:
        return graph.make("bitcast", type, value)
    return graph.raw("bitcast", type, value.lanes * value.bits // graph.BITS[type], (value,))


class Arithmetic:
    def __init__(self, builder: Builder) -> None:
        self.builder, self.apply = builder, builder.apply

    def __call__(self, op: str, *args: Node | float) -> Node:
        """A number takes the type of the other values. Raises NoPattern."""
        nodes = graph.alike(*args)
        return self.apply(op, "i1" if op in COMPARISONS else nodes[-1].type, *nodes)

    def fuses(self, type: str) -> bool:
        return bool(instruction(self.builder.selector, f"fma({type}, {type}, {type}) -> {type}"))

    def add(self, a: Node, b: Node | float) -> Node:
        return self("addf" if a.type in FRACTIONS else "addi", a, b)

    def multiply_add(self, a: Node, b: Node | float, c: Node | float) -> Node:
        """Rounded once or twice, whichever the target does faster."""
        if self.fuses(a.type):
            return self("fma", a, b, c)
        return self.add(self("mulf" if a.type in FRACTIONS else "muli", a, b), c)

    def quick_exp2(self, x: Node) -> Node:
        """Of an `f32` that is 129 at most, for a term of a sum that is at least 1. So a tiny result may be 0."""
        return exponential.quick_exp2(Vec(self.builder, x, self.fuses(x.type))).node

    def bits(self, value: Node) -> Node:
        return recast(value, graph.integer(value.type))

    def resized(self, value: Node, bits: int, signed: bool) -> Node:
        # Two whole registers narrow into one by a single move of lanes.
        register = 8 * self.builder.selector.register
        moves = value.op != "const" and register > 64
        while moves and bits < value.bits and value.lanes * value.bits % (2 * register) == 0:
            value = graph.shuffle([recast(value, f"i{value.bits // 2}")], range(0, 2 * value.lanes, 2))
        op = "trunci" if bits < value.bits else "extsi" if signed else "extui"
        return self.apply(op, f"i{bits}", value)

    def converted(self, value: Node, type: Type, signed: bool = True) -> Node:
        """A float as another float, or an integer as another integer."""
        if not isinstance(type, Float):
            return self.resized(value, type.bits, signed)
        if value.type == type.name:
            return value
        value = self.apply("extf", "f32", value) if value.bits == type.bits else value
        return self.apply("extf" if type.bits > value.bits else "truncf", type.name, value)
