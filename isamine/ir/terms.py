"""The term: one immutable node for every operator, shared wherever two terms are equal.

Integer operators are exact. Each term knows the range of its value and is as wide as that range needs, so nothing
overflows until a cast or an output's lane cuts it.
"""

from __future__ import annotations

import builtins
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from isamine.ir.order import postorder as postorder
from isamine.ir.types import MAX_BITS, Array, Float, Int, TermError, Type, signed_bits

if TYPE_CHECKING:
    from z3 import BitVecRef

T = TypeVar("T")
Bounds = tuple[int, int]
ATOM = 100
"""The precedence of a call, a name or a number."""

OPERATORS: dict[str, Operator] = {}


def exactly(term: Term, bits: int) -> Sequence[int]:
    """The demand of an operator that needs the whole of each argument."""
    return [arg.width for arg in term.args]


@dataclass(frozen=True, eq=False)
class Operator:
    """All that the project knows of one operator."""

    name: str
    spelling: str
    """A format string over the arguments and `attr`."""
    infer: Callable[..., Bounds | Float]
    """The type rule: from the term, whose arguments are set, to its range or its float format."""
    compute: Callable[..., Array]
    """From the term and its arguments' arrays, all of one dtype."""
    encode: Callable[..., BitVecRef]
    """From the term and its arguments' signed bit-vectors, all of one width."""
    precedence: int = ATOM
    demand: Callable[[Term, int], Sequence[int]] = exactly
    """How many low bits of each argument decide the given number of low bits of the result."""
    reduce: Callable[..., Term | None] | None = None
    """From `attr` and the arguments to a simpler term that is built in this one's place."""
    rounds: bool = False
    """Whether it is floating-point arithmetic, whose NaN results follow the rule of the semantics."""

    def __post_init__(self) -> None:
        OPERATORS[self.name] = self

    def __call__(self, *args: Term, attr: Hashable = None) -> Term:
        return make(self.name, args, attr)


class Term:
    """An operator applied to terms. Equal terms are one object, so `is` compares them."""

    __slots__ = ("__weakref__", "args", "attr", "format", "high", "low", "op", "width")
    op: Operator
    args: tuple[Term, ...]
    attr: Hashable
    format: Float | None
    low: int
    high: int
    width: int
    """The two's-complement width of the value, or of a float's bit pattern."""

    @property
    def type(self) -> Type:
        return self.format or (Int(self.width, signed=True) if self.low < 0 else Int(max(self.width - 1, 1)))

    @property
    def value(self) -> int | None:
        """The integer that the term always equals, if there is one."""
        return self.low if self.low == self.high and not self.format else None

    def detail(self, kind: builtins.type[T]) -> T:
        """`attr`, which the caller knows to be of this kind."""
        return self.attr  # type: ignore[return-value]

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles a flat list, since a deep term would overflow the stack."""
        place = {term: number for number, term in enumerate(postorder([self]))}
        return _rebuilt, ([(term.op.name, [place[arg] for arg in term.args], term.attr) for term in place],)

    def __repr__(self) -> str:
        from isamine.ir.printer import expression

        return expression(self)


_interned: WeakValueDictionary[Hashable, Term] = WeakValueDictionary()


def make(name: str, args: tuple[Term, ...], attr: Hashable = None) -> Term:
    """The one term with this operator, arguments and attribute, folded if it is constant."""
    key = (name, args, attr)
    if (term := _interned.get(key)) is not None:
        return term
    op = OPERATORS[name]
    if op.reduce and (term := op.reduce(attr, *args)) is not None:
        return term
    term = Term()
    term.op, term.args, term.attr = op, args, attr
    inferred = op.infer(term, *args)
    term.format = inferred if isinstance(inferred, Float) else None
    term.low, term.high = (inferred.pattern.low, inferred.pattern.high) if isinstance(inferred, Float) else inferred
    term.width = signed_bits(term.low, term.high)
    if term.width > MAX_BITS:
        raise TermError(f"a value is wider than {MAX_BITS} bits")
    if op is not CONST and (folded := _folded(term)) is not None:
        return folded
    _interned[key] = term
    return term


def _rebuilt(nodes: Sequence[tuple[str, Sequence[int], Hashable]]) -> Term:
    terms: list[Term] = []
    for name, args, attr in nodes:
        terms.append(make(name, tuple(terms[number] for number in args), attr))
    return terms[-1]


def _folded(term: Term) -> Term | None:
    if term.value is not None:
        return const(term.value)
    if not term.args or term.op.name == "read" or any(arg.op is not CONST for arg in term.args):
        return None
    with np.errstate(all="ignore"):
        value = int(term.op.compute(term, *(np.array([literal(arg)], object) for arg in term.args))[0])
    if term.op.rounds and term.format and value & term.format.magnitude > term.format.infinity:
        return None  # Which NaN it is depends on the rule of the semantics.
    return const(value, term.format)


def const(value: int, format: Float | None = None) -> Term:
    """An integer, or the float with this bit pattern."""
    return make("const", (), (format.pattern.wrap(value) if format else int(value), format))


def literal(term: Term) -> int:
    """The value of a constant, or its bit pattern."""
    value: int = term.detail(tuple)[0]
    return value


def bound_elsewhere(term: Term, *args: object) -> Array:
    """The evaluation of a leaf, which takes its value from the inputs."""
    raise TermError(f"{term.op.name} has no value here")


def _literal_vector(term: Term) -> BitVecRef:
    import z3

    return z3.BitVecVal(literal(term), term.width)


CONST = Operator(
    "const",
    "{attr}",
    lambda t: t.attr[1] or (t.attr[0], t.attr[0]),
    lambda t: np.array([[literal(t)]], object if t.width > 64 else np.int64),
    _literal_vector,
)
INDEX = Operator("index", "i", lambda t: (0, t.attr - 1), bound_elsewhere, bound_elsewhere)
"""The number of the lane being computed. Its attribute is the number of lanes."""
HOLE = Operator(
    "hole",
    "{attr[0]}",
    lambda t: t.attr[1] if isinstance(t.attr[1], Float) else (t.attr[1].low, t.attr[1].high),
    bound_elsewhere,
    bound_elsewhere,
)
"""A place for another term, as in a grammar's production or a pattern. Its attribute is a name and a type."""


def rewrite(root: Term, rule: Callable[[Term], Term]) -> Term:
    """Applies a rule to every term, from the leaves up."""
    new: dict[Term, Term] = {}
    for term in postorder([root]):
        new[term] = rule(make(term.op.name, tuple(new[arg] for arg in term.args), term.attr))
    return new[root]


def substitute(root: Term, replacements: Mapping[Term, Term]) -> Term:
    """Puts terms in the place of others."""
    new = dict(replacements)
    for term in postorder([root], replacements):
        if term not in new and any(arg in new for arg in term.args):
            new[term] = make(term.op.name, tuple(new.get(arg, arg) for arg in term.args), term.attr)
    return new.get(root, root)


def demands(order: Sequence[Term], wanted: Mapping[Term, int]) -> dict[Term, tuple[int, int]]:
    """For each term of a postorder: how many of its low bits matter, and the width to compute it in.

    This keeps `u64(a + b)` in machine words, and `u8(a << n)` small for the solver.
    """
    needed = dict(wanted)
    plan = {}
    for term in reversed(order):
        bits = working = min(needed.get(term, 1), term.width)
        if term.args:
            for arg, asked in zip(term.args, term.op.demand(term, bits), strict=True):
                asked = min(asked, arg.width)
                needed[arg] = max(needed.get(arg, 1), asked)
                working = max(working, asked)
        plan[term] = bits, working
    return plan
