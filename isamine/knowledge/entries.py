"""What a manual says about an instruction, with its parts labelled."""

from pydantic import BaseModel, ConfigDict

from isamine.knowledge.documents import Source


class Record(BaseModel):
    """An immutable value that passes between stages and is stored as JSON."""

    model_config = ConfigDict(frozen=True, extra="forbid")


class Passage(Record):
    """Text of the manual. Its source is that of its first line."""

    text: str
    source: Source


class Parameter(Record):
    """An operand or result of a C declaration, in the manual's own words."""

    name: str
    type: str
    """The C type, such as `const int`. Empty where the manual gives none, as for an undeclared macro."""
    description: str = ""
    element: str = ""
    """The type of one element, where the manual gives it apart from the C type, such as `FP32`."""
    constant: bool = False
    """Whether the manual asks for a compile-time constant."""
    bits: int | None = None
    """The width of a constant, where the manual gives it."""


class Declaration(Record):
    """How C calls an instruction."""

    name: str
    result: Parameter
    parameters: tuple[Parameter, ...]


class Entry(Record):
    """One section, row or element of a manual that defines instructions."""

    names: tuple[str, ...]
    source: Source
    description: str = ""
    syntax: tuple[str, ...] = ()
    declarations: tuple[Declaration, ...] = ()
    pseudocode: Passage | None = None
    requires: tuple[str, ...] = ()
    """The device features that the manual asks for."""
