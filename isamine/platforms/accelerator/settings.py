"""The keys of a target file for the route `accelerator`."""

from typing import Annotated, Literal

from pydantic import Field, StringConstraints

from isamine.corpora.target import Table

Identifier = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$")]


class AcceleratorSettings(Table):
    route: Literal["accelerator"]
    state: str = ""
    """C declarations of the arrays that the manual does not declare."""
    memory: str = ""
    """The array that the host shares, if that is not the largest."""
    encodings: dict[str, Annotated[int, Field(ge=0, lt=1 << 32)] | tuple[str, ...]] = Field(default_factory=dict)
    """Those that the manual lacks, by name: a line for each field, or with `registers` the instruction's number."""
    byte_order: Literal["little", "big"] = "little"
    """Of instruction words, and of memory whose elements are wider than a byte."""
    issue: str = ""
    """For a coprocessor, the C statement by which its core issues `word`, with the values of `registers`."""
    registers: Annotated[tuple[Identifier, ...], Field(max_length=4)] = ()
    """The operands that are registers of the core. `word` is then a constant: the instruction's number."""
    wait: str = "__atomic_thread_fence(__ATOMIC_SEQ_CST)"
    """The C statement after which all issued instructions are done, and the core sees what they wrote."""
    prelude: str = ""
    """C for the core, such as its start-up code and system calls."""
    link: tuple[str, ...] = ()
    """The linker's further arguments."""
    flip_reserved: bool | None = None
    """Whether to try the bits that the manual reserves. The default is to do so only on a simulator."""
