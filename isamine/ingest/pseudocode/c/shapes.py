"""C's types, and the nodes that C adds to the statement tree."""

from __future__ import annotations

from dataclasses import dataclass

from isamine.ingest.pseudocode import tree
from isamine.ir.types import Type


@dataclass(frozen=True)
class Scalar:
    type: Type
    boolean: bool = False


@dataclass(frozen=True)
class Array:
    element: Shape
    length: tree.Expression | None


@dataclass(frozen=True)
class Struct:
    members: tuple[tuple[str, Shape], ...]
    union: bool = False


@dataclass(frozen=True)
class Stack:
    """A container with Push, Pop, Top, Size and IsEmpty."""

    element: Shape


@dataclass(frozen=True)
class Named:
    """A type that is declared elsewhere, or `auto` or `void`."""

    name: str


Shape = Scalar | Array | Struct | Stack | Named
AUTO, VOID = Named("auto"), Named("void")

BRACES = "{}"
"""The name of the call that stands for a list of initial values."""
NOTHING = tree.Name("(nothing)")
"""The target of an expression that is evaluated for its effects, and the value of a declaration that gives none."""


@dataclass(frozen=True, slots=True)
class Variable(tree.Name):
    """The target of an assignment that declares something other than a plain number."""

    shape: Shape
    reference: bool = False
    constant: bool = False
    static: bool = False


@dataclass(frozen=True, slots=True)
class Assignment(tree.Binary):
    """An assignment inside an expression, or a parameter with its default."""
