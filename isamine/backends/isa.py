"""`backend/isa.json`: the mined instruction set, which is all that a compiler needs to know of the manual."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from isamine.ir import operands
from isamine.knowledge import files
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Declaration, Encoding, Record
from isamine.knowledge.machines import Binding, Facts, Hazard, Latency
from isamine.knowledge.results import Evidence, Layout, Operand, Result, key, signature

if TYPE_CHECKING:  # It brings in the pseudocode machines, which a compiler that starts cold can do without.
    from isamine.verify.instructions import Instruction

PATH = Path("backend", "isa.json")
Side = Literal["manual", "simulator"]
"""Whom compiled code believes where the two disagree on an instruction."""


class Definition(Record):
    """An instruction with semantics. Rejected semantics never get one."""

    name: str
    form: str = ""
    source: Source
    verdict: Literal["accepted", "untested"]
    evidence: Evidence
    limits: tuple[str, ...]
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]
    term: str
    declaration: Declaration | None = None
    encodings: tuple[Encoding, ...] = ()
    layouts: tuple[Layout, ...] = ()
    syntax: str = ""
    """The manual's syntax line, where assembly text reaches it."""
    bindings: tuple[Binding, ...] = ()
    fixed: dict[str, int] = Field(default_factory=dict)
    disputed: bool = False
    """Whether the manual's text and a simulator disagree. `term` is then the simulator's."""
    stated: str | None = None
    """In a dispute, the term that the manual's text gives, if that is known."""
    side: Side | None = None
    """In a dispute, the side that a review or the build took."""

    @property
    def believed(self) -> "Definition | None":
        """The definition with the one term that code may rest on, or None if a dispute leaves no such term."""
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
    side: Side | None = None
    """The side that the build takes in each dispute that no review decides."""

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

    return whole.model_copy(update={"instructions": tuple(map(decided, whole.instructions))})


def mined(
    target: str,
    instructions: Sequence["Instruction"],
    results: Sequence[Result],
    facts: Facts,
    disputed: Side | None = None,
) -> Isa:
    definitions = [
        Definition(
            name=result.name,
            form=result.form,
            source=result.source,
            verdict=result.verdict,
            evidence=result.evidence,
            limits=result.limits,
            inputs=result.reads,
            outputs=result.writes,
            term=result.term,
            declaration=_bare(instruction),
            layouts=instruction.layouts(result.reading) if instruction.layouts else (),
            encodings=instruction.encodings,
            syntax=instruction.syntax,
            bindings=instruction.bindings,
            fixed=dict(instruction.fixed),
            disputed=result.manual == "disputed",
            stated=result.stated if result.manual == "disputed" else None,
            side=disputed if result.manual == "disputed" else None,
        )
        for instruction, result in zip(instructions, results, strict=True)
        if result.term and (result.verdict == "accepted" or result.verdict == "untested")
    ]
    words: dict[str, dict[Encoding, None]] = {}
    for each in instructions:
        words.setdefault(each.name, {}).update(dict.fromkeys(each.encodings))
    encodings: dict[str, tuple[Encoding, ...]] = {name: (encoding,) for name, encoding in facts.encodings}
    encodings |= {name: tuple(found) for name, found in words.items() if found}
    return Isa(
        target=target,
        instructions=tuple(definitions),
        encodings=encodings,
        hazards=facts.hazards,
        latencies=facts.latencies,
        side=disputed,
    )


def _bare(instruction: "Instruction") -> Declaration | None:
    """An instruction's declaration without the manual's prose."""
    for declaration in instruction.entry.declarations:
        if declaration.name == instruction.name:
            result, *parameters = (
                each.model_copy(update={"description": ""}) for each in (declaration.result, *declaration.parameters)
            )
            return Declaration(name=declaration.name, result=result, parameters=tuple(parameters))
    return None


def read(out: Path) -> Isa:
    return files.read(out / PATH, Isa)
