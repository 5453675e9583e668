"""`backend/isa.json`: the mined instruction set, which is all that a compiler needs to know of the manual."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from isamine.ir import operands, types
from isamine.knowledge import files
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Declaration, Encoding, Record
from isamine.knowledge.results import Evidence, Layout, Result, key
from isamine.verify.instructions import Instruction

PATH = Path("backend", "isa.json")


class Operand(Record):
    name: str
    bits: int
    element: str | None = None
    values: tuple[tuple[int, int], ...] | None = None
    """For an immediate, the runs of values that it can take, both ends included."""
    span: int | None = None
    """For indices into a buffer, each lies in range(-span, span)."""

    @classmethod
    def of(cls, operand: operands.Operand) -> "Operand":
        values = set(operand.values or ())
        starts, ends = (sorted(value for value in values if value + step not in values) for step in (-1, 1))
        runs = tuple(zip(starts, ends, strict=True)) or None
        return cls(
            name=operand.name,
            bits=operand.bits,
            element=str(operand.element) if operand.element else None,
            values=runs,
            span=operand.span,
        )

    def operand(self) -> operands.Operand:
        values = tuple(value for first, last in self.values or () for value in range(first, last + 1)) or None
        return operands.Operand(self.name, self.bits, types.named(self.element or ""), values, self.span)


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

    @property
    def key(self) -> str:
        return key(self.name, self.form)

    @property
    def signature(self) -> operands.Signature:
        inputs, outputs = (tuple(each.operand() for each in side) for side in (self.inputs, self.outputs))
        return operands.Signature(inputs, outputs)


class Isa(Record):
    format: Literal[1] = 1
    target: str
    instructions: tuple[Definition, ...]


def write(out: Path, target: str, instructions: Sequence[Instruction], results: Sequence[Result]) -> None:
    definitions = [
        Definition(
            name=result.name,
            form=result.form,
            source=result.source,
            verdict=result.verdict,
            evidence=result.evidence,
            limits=result.limits,
            inputs=tuple(map(Operand.of, instruction.signature.inputs)),
            outputs=tuple(map(Operand.of, instruction.signature.outputs)),
            term=result.term,
            declaration=_bare(instruction),
            layouts=instruction.layouts,
            encodings=tuple(each for each in instruction.entry.encodings if each.name in ("", result.name)),
        )
        for instruction, result in zip(instructions, results, strict=True)
        if result.term and instruction.signature and (result.verdict == "accepted" or result.verdict == "untested")
    ]
    files.write(out / PATH, Isa(target=target, instructions=tuple(definitions)).model_dump_json(indent=1))


def _bare(instruction: Instruction) -> Declaration | None:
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
