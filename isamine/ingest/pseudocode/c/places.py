"""The places that C's arrays, structs, unions, references and stacks name, as one variable for each number."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from isamine.ingest.pseudocode.c.shapes import Shape
from isamine.ingest.pseudocode.expressions import Value
from isamine.ir.terms import Term
from isamine.ir.types import Type

Step = str | int | Term
"""A member's name, or an index."""

SIZE = "size"
"""The member that counts a stack's entries."""


@dataclass(frozen=True)
class Place:
    root: str
    steps: tuple[Step, ...] = ()
    shape: Shape | None = field(default=None, compare=False)
    """None where nothing declares it."""
    lengths: tuple[int | None, ...] = field(default=(), compare=False)
    """For each step, the length of the array that it indexes."""
    view: Type | None = field(default=None, compare=False)
    """The member of a union through which it is seen."""
    frozen: Mapping[str, Value] | None = field(default=None, compare=False)
    """For a copy, the variables at the time when it was made."""
    table: tuple[int, ...] | None = field(default=None, compare=False)

    def then(self, step: Step, shape: Shape | None, length: int | None = None) -> Place:
        return replace(self, steps=(*self.steps, step), shape=shape, lengths=(*self.lengths, length))

    def at(self, position: int, step: Step) -> Place:
        return replace(self, steps=(*self.steps[:position], step, *self.steps[position + 1 :]))

    @property
    def name(self) -> str:
        """Its spelling without the indices."""
        return ".".join([self.root, *(step for step in self.steps if isinstance(step, str))])

    @property
    def indices(self) -> tuple[int | Term, ...]:
        return tuple(step for step in self.steps if not isinstance(step, str))
