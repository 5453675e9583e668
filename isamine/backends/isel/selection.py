"""Chooses instructions for a graph of generic operations, by the costs of a build's patterns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from isamine.backends.isel import masks
from isamine.backends.isel.legalization import LegalizationRule
from isamine.backends.isel.patterns import SHUFFLE, Pattern, Patterns
from isamine.backends.isel.shuffle_selection import Shuffles
from isamine.grouping import grouped
from isamine.ir import graph
from isamine.ir.expr import postorder, remade, rewrite
from isamine.ir.graph import BITS, COMMUTATIVE, Node

SPLIT = 0.5
"""The cost of the moves around each further instruction, where one does not do all lanes."""
LONG = 64
"""An expansion of more instructions is a routine. Written out for each register, it would take LLVM seconds."""


@dataclass(frozen=True)
class Routine:
    parameters: tuple[Node, ...]
    result: Node


class NoPattern(Exception):
    """Its text is the operation's key."""


@dataclass(frozen=True)
class Options:
    """What the user allows beyond MLIR's semantics and the accepted instructions."""

    fast_math: bool = False
    departures: bool = False
    untested: bool = False

    def admit(self, pattern: Pattern) -> bool:
        return (self.departures or not pattern.departure) and (self.untested or not pattern.untested)


def lane_cost(pattern: Pattern) -> float:
    return pattern.cost if pattern.identity else (pattern.cost + SPLIT * bool(pattern.instructions)) / pattern.lanes


def general(key: str) -> str:
    """The key of the shift by any count that can stand in for one by a constant."""
    return key.replace(", k)", f", {key.split()[-1]})")


class Selector:
    """Turns each node that computes into `call` nodes, whose attribute is a pattern's number or a routine."""

    def __init__(self, patterns: Patterns, options: Options) -> None:
        self.patterns, self.register, self.options = patterns.patterns, patterns.register, options
        self._threaded, self._withheld = patterns.threaded, patterns.withheld
        self._routines: dict[tuple[int, int], Routine] = {}
        admitted = [(number, pattern) for number, pattern in enumerate(self.patterns) if options.admit(pattern)]
        self.numbers = grouped((pattern.operation, number) for number, pattern in admitted if not pattern.orders)
        self._shuffles = Shuffles({number: pattern for number, pattern in admitted if pattern.orders})
        rules = sorted(patterns.spellings, key=lambda rule: -len(rule.text))
        self._combines = grouped(((rule.written[1].op, rule.written[1].type), rule) for rule in rules)
        self.consulted: set[str] = set()
        """The operations whose patterns, or lack of any, it has looked at."""
        self._chosen: dict[tuple[str, int], int] = {}
        self._fused: dict[Node, Node] = {}
        self._with_masks: dict[Node, Node] = {}
        self._with_bits: dict[Node, Node] = {}
        self._lowered: dict[Node, Node] = {}

    def select(self, root: Node) -> Node:
        """Raises NoPattern."""
        fused = rewrite(root, self._fuse, self._fused)
        forms = rewrite(fused, masks.as_lanes, self._with_masks), rewrite(fused, masks.as_bits, self._with_bits)
        return self.lower(min(forms, key=self._cost))

    def lower(self, root: Node) -> Node:
        """Selects for a graph as it stands: nothing is fused, and masks keep their form."""
        return rewrite(root, self._lower, self._lowered)

    def offers(self, key: str) -> list[int]:
        """The numbers of an operation's patterns."""
        self.consulted.add(key)
        return self.numbers.get(key, [])

    def pattern(self, call: Node) -> Pattern:
        assert isinstance(call.attr, int)
        return self.patterns[call.attr]

    def check(self, node: Node) -> None:
        """Raises NoPattern for an operation that has none. One on `i1` alone depends on the form of its masks."""
        if node.op in graph.COMPARISONS:
            wide = graph.raw(node.op, graph.integer(node.args[0].type), node.lanes, node.args)
        elif node.op == "select":
            wide = graph.raw(node.op, node.type, node.lanes, (node.args[1], *node.args[1:]))
        elif "i1" in node.types:
            return
        else:
            wide = node
        if node.computes and not self._candidates(node) and not self._candidates(wide):
            raise NoPattern(node.key)

    def explain(self, key: str) -> str:
        """Why an operation cannot be selected."""
        for pattern in self.patterns:
            if pattern.operation.partition(" -> ")[0] in (key.partition(" -> ")[0], general(key).partition(" -> ")[0]):
                if pattern.departure and not self.options.departures:
                    return f"the pattern for {key} is used only with --allow departures. {pattern.departure}"
                if pattern.untested and not self.options.untested:
                    return f"the pattern for {key} rests on untested semantics, and is used only with --allow untested"
        for offer in self._withheld:
            if offer.operation in (key, general(key)):
                return (
                    f"the pattern for {key} is withheld, since the manual and the simulator disagree on "
                    f"{offer.instruction}. Take a side with: isamine review DIR {offer.instruction} --side {offer.side}"
                )
        return f"the backend has no pattern for {key}"

    def _candidates(self, node: Node) -> list[int]:
        return self.offers(node.key) or self.offers(general(node.key))

    def _cost(self, root: Node) -> tuple[int, float]:
        choices = [self._candidates(node) for node in postorder([root]) if node.computes]
        return choices.count([]), sum(min(lane_cost(self.patterns[n]) for n in some) for some in choices if some)

    def _fuse(self, node: Node, args: list[Node]) -> Node:
        for rule in self._combines.get((node.op, node.type), ()):
            operation, source = rule.written
            if rule.kind == "contracted" and not self._contracts(node):
                continue
            found = next(_matches(source, node, {}), None)
            if found is not None and self.offers(rule.sides[0].key):
                return graph.make(operation.op, operation.type, *(self._fused[found[arg]] for arg in operation.args))
        return remade(node, args)

    def _contracts(self, node: Node) -> bool:
        products = [arg for arg in node.args if arg.op == "mulf"]
        if any(part.allows(graph.STRICT) for part in (node, *products)):
            return False
        return self.options.fast_math or all(part.allows("contract") for part in (node, *products))

    def _lower(self, node: Node, args: Sequence[Node]) -> Node:
        node = remade(node, args)
        if node.op == "shuffle":
            self.consulted.add(SHUFFLE)
            return self._shuffles.lower(node)
        if not node.computes or node.op == "call":
            return node
        if (place := (node.key, node.lanes)) not in self._chosen:
            self._chosen[place] = self._choose(node)
        return self.apply(self._chosen[place], node)

    def _choose(self, node: Node) -> int:
        if not (numbers := self._candidates(node)):
            raise NoPattern(node.key)
        cheapest = min(numbers, key=lambda number: lane_cost(self.patterns[number]))
        single = [number for number in numbers if not self.patterns[number].identity]
        return min(single, key=lambda n: _fit(self.patterns[n], node.lanes)) if cheapest in single else cheapest

    def apply(self, number: int, node: Node) -> Node:
        """An operation whose arguments are selected already, by one pattern."""
        rule = self.patterns[number].identity
        if rule is None:
            return graph.raw("call", node.type, node.lanes, node.args, number)
        if self.patterns[number].steps <= LONG or "i1" in node.types or node.counted:
            return self._expand(rule, node)
        lanes = min(node.lanes, max(self.register * 8 // max(BITS[type] for type in node.types), 1))
        lanes = 1 if self._threaded else lanes
        if (number, lanes) not in self._routines:
            parameters = tuple(graph.variable(arg.type, lanes) for arg in node.args)
            result = self._expand(rule, graph.raw(node.op, node.type, lanes, parameters))
            self._routines[number, lanes] = Routine(parameters, result)
        return graph.raw("call", node.type, node.lanes, node.args, self._routines[number, lanes])

    def _expand(self, rule: LegalizationRule, node: Node) -> Node:
        operation, expansion = rule.sides

        def step(part: Node, args: list[Node]) -> Node:
            if part.value is not None:
                return graph.const(part.value, part.type, node.lanes)
            return self._lower(part, args)

        return rewrite(expansion, step, dict(zip(operation.args, node.args, strict=True)))


def _fit(pattern: Pattern, lanes: int) -> tuple[float, int]:
    """Of instructions that cost the same, the one with the least bits to spare is best, down to a usual register."""
    assert pattern.result
    pieces = -(-lanes // pattern.lanes)
    return pieces * (pattern.cost + SPLIT), sum(abs(slot.bits - 128) for slot in (pattern.result, *pattern.slots))


def _matches(source: Node, node: Node, found: dict[Node, Node]) -> Iterator[dict[Node, Node]]:
    """Each way to bind the variables of a combine pattern's source so that it is the node."""
    if source.type != node.type:
        return
    if source.op == "variable":
        if found.get(source, node) is node:
            yield {**found, source: node}
    elif source.op == node.op and source.value == node.value:
        for args in (node.args, node.args[::-1]) if node.op in COMMUTATIVE else (node.args,):
            ways = [found]
            for part, arg in zip(source.args, args, strict=True):
                ways = [more for way in ways for more in _matches(part, arg, way)]
            yield from ways
