"""`backend/isa.json`: the mined instruction set, which is all that a compiler needs to know of the manual."""

import operator
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Literal

from pydantic import Field
from pydantic_core import to_json

from isamine.errors import InputError
from isamine.ir import operands
from isamine.knowledge import files, folder
from isamine.knowledge.description import Description
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Declaration, Encoding, Entry, Record
from isamine.knowledge.machines import Binding, BitTransfer, Hazard, Latency, Side
from isamine.knowledge.results import Evidence, MatrixLayout, OperandRecord, key, signature

PATH = folder.ISA


class Definition(Record):
    """An instruction with semantics. Rejected semantics get none, unless they are the manual's side of a dispute."""

    name: str
    form: str = ""
    source: Source
    verdict: Literal["accepted", "untested"]
    evidence: Evidence
    limits: tuple[str, ...]
    inputs: tuple[OperandRecord, ...]
    outputs: tuple[OperandRecord, ...]
    term: str
    declaration: Declaration | None = None
    encodings: tuple[Encoding, ...] = ()
    layouts: tuple[MatrixLayout, ...] = ()
    syntax: str = ""
    """The manual's syntax line, where assembly text reaches it."""
    bindings: tuple[Binding, ...] = ()
    fixed: dict[str, int] = Field(default_factory=dict)
    disputed: bool = False
    """Whether the manual's text and a simulator disagree. `term` is then the simulator's, if one was accepted."""
    stated: str | None = None
    """In a dispute, the term that the manual's text gives, if that is known."""
    side: Side | None = None
    """In a dispute, the side that a review or the build took."""

    @property
    def is_only_stated(self) -> bool:
        """Whether the simulator refutes `term`, which is the manual's, and no term of the simulator's is known."""
        return self.disputed and self.verdict == "untested"

    @property
    def believed(self) -> "Definition | None":
        """The definition with the one term that code may rest on, or None if a dispute leaves no such term."""
        if self.is_only_stated:
            return self if self.side == "manual" else None
        if not self.disputed or self.side == "simulator" or self.stated == self.term:
            return self
        if self.side == "manual" and self.stated:
            return self.model_copy(update={"term": self.stated, "evidence": "none"})
        return None

    @property
    def key(self) -> str:
        return key(self.name, self.form)

    @property
    def signature(self) -> operands.Signature:
        return signature(self.inputs, self.outputs)


class Isa(Record):
    format: Literal[1, 2] = 2
    target: str
    instructions: tuple[Definition, ...]
    encodings: dict[str, tuple[Encoding, ...]] = Field(default_factory=dict)
    """For every name that has any, with a term or without."""
    hazards: tuple[Hazard, ...] = ()
    latencies: tuple[Latency, ...] = ()
    transfers: tuple[BitTransfer, ...] = ()
    """What probes and compiled code set and read state with, where the target file does not say."""
    side: Side | None = None
    """The side that the build takes in each dispute that no review decides."""
    machine: Description | None = Field(default=None, exclude_if=operator.not_)
    """For an accelerator, whose instructions update named state. `instructions` is then empty."""

    contested: tuple[Definition, ...] = ()
    """Those that only the manual's side of a dispute defines. They join `instructions` once that side is taken."""

    @property
    def contents(self) -> bytes:
        """As its file has it."""
        return to_json(self, indent=1)

    @property
    def every(self) -> tuple[Definition, ...]:
        keys = {definition.key for definition in self.instructions}
        return (*self.instructions, *(definition for definition in self.contested if definition.key not in keys))

    @property
    def believed(self) -> "Isa":
        """For whatever writes code straight from terms: without the instructions whose dispute is open."""
        kept = filter(None, (definition.believed for definition in self.instructions))
        return self.model_copy(update={"instructions": tuple(kept)})


def sided(whole: Isa, sides: Mapping[str, Side]) -> Isa:
    """With the sides that reviews take, by name or by `NAME@FORM`, in the place of any taken earlier."""

    def decided(definition: Definition) -> Definition:
        side = sides.get(definition.key) or sides.get(definition.name) or whole.side
        return definition.model_copy(update={"side": side}) if definition.disputed else definition

    kept, contested = list[Definition](), list[Definition]()
    for definition in map(decided, whole.every):
        (contested if definition.is_only_stated and definition.side != "manual" else kept).append(definition)
    machine = whole.machine and whole.machine.sided(sides, whole.side)
    return whole.model_copy(update={"instructions": tuple(kept), "contested": tuple(contested), "machine": machine})


def read(out: Path) -> Isa:
    return files.read(out / PATH, Isa)


def with_checks(entries: Sequence[Entry], name: str, out: Path) -> list[Entry]:
    """The entries of a name, with its encodings as the folder's build, if there is one, has checked them."""

    def identity(word: Encoding) -> tuple[object, ...]:
        return word.source, word.name, word.format, word.opcode, word.text, *(field.name for field in word.fields)

    built: dict[tuple[object, ...], Encoding] = {}
    if any(entry.encodings for entry in entries):
        with suppress(InputError):
            built = {identity(word): word for word in read(out).encodings.get(name, ())}
    return [
        entry.model_copy(update={"encodings": tuple(built.get(identity(word), word) for word in entry.encodings)})
        for entry in entries
    ]
