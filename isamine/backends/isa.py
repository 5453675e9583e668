"""`backend/isa.json`: the mined instruction set, which is all that a compiler needs to know of the manual."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from isamine.ir import operands
from isamine.knowledge import files
from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Declaration, Encoding, Record
from isamine.knowledge.results import Evidence, Layout, Operand, Result, key, signature
from isamine.verify.instructions import Instruction

PATH = Path("backend", "isa.json")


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
        return signature(self.inputs, self.outputs)


class Isa(Record):
    format: Literal[1] = 1
    target: str
    instructions: tuple[Definition, ...]


def mined(target: str, instructions: Sequence[Instruction], results: Sequence[Result]) -> Isa:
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
            encodings=tuple(each for each in instruction.entry.encodings if each.name in ("", result.name)),
        )
        for instruction, result in zip(instructions, results, strict=True)
        if result.term and (result.verdict == "accepted" or result.verdict == "untested")
    ]
    return Isa(target=target, instructions=tuple(definitions))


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
