"""Devices that are not there: one that replays recorded answers, and one that rehearses a trial to learn its inputs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal
from uuid import uuid4

import numpy as np

from isamine.ir.evaluate import evaluate
from isamine.ir.parser import parse
from isamine.ir.semantics import Semantics
from isamine.ir.types import Rows
from isamine.knowledge.results import Evidence
from isamine.verify.bundles import Job
from isamine.verify.confined import Confined
from isamine.verify.devices import Device, DeviceFault
from isamine.verify.instructions import Instruction

MAX_WANTED = 1 << 16
"""Rows of one instruction that a later bundle is asked to carry."""
Purpose = Literal["examples", "deciding"]


class Unanswered(DeviceFault):
    """The record lacks some rows. The device has not been asked them, and may be."""


@dataclass(frozen=True)
class Tape:
    """All that is recorded of one instruction."""

    job: Job
    inputs: Rows
    answers: Rows


def unseen(rows: Rows, seen: Rows) -> Rows:
    """The rows that are not among those seen, each once."""
    known = {row.tobytes() for row in seen}
    first = {key: number for number, row in enumerate(rows) if (key := row.tobytes()) not in known}
    return rows[np.array(sorted(first.values()), np.int64)]


@dataclass(frozen=True)
class Recorded:
    """Replays answers. A trial takes its inputs from the record, so a record outlives the generator that made them."""

    name: str
    evidence: Evidence
    flags: tuple[str, ...]
    tapes: Mapping[str, Path]
    """By key, a file that holds that instruction's rows alone, so that a worker reads no more than it needs."""
    absence: str | None = None

    @staticmethod
    def keep(tape: Tape, path: Path) -> Path:
        with path.open("wb") as file:
            job = np.frombuffer(tape.job.model_dump_json().encode(), np.uint8)
            np.savez(file, job=job, inputs=tape.inputs, answers=tape.answers)
        return path

    def tape(self, key: str) -> Tape:
        with np.load(self.tapes[key]) as kept:
            return Tape(Job.model_validate_json(kept["job"].tobytes()), kept["inputs"], kept["answers"])

    def wanted(self, key: str) -> Rows | None:
        """The rows that any worker has asked for in vain."""
        path = self.tapes[key]
        parts = [np.load(each) for each in path.parent.glob(f"{path.name}-*.npy")]
        return np.unique(np.concatenate(parts), axis=0)[:MAX_WANTED] if parts else None

    def draw(self, instruction: Instruction, purpose: Purpose, fresh: Callable[[], Rows]) -> Rows:
        tape = self.tape(instruction.key)
        if tape.job.fault:
            raise DeviceFault(tape.job.fault)
        examples, deciding, _ = np.split(tape.inputs, [tape.job.examples, len(tape.inputs) - tape.job.swept])
        rows = examples if purpose == "examples" else deciding
        return np.concatenate([rows, fresh()]) if tape.job.accepted or not len(rows) else rows

    def run(self, instruction: Instruction, rows: Rows) -> Rows:
        assert instruction.signature
        tape = self.tape(instruction.key)
        places = {row.tobytes(): number for number, row in enumerate(tape.inputs)}
        found = np.array([places.get(row.tobytes(), -1) for row in rows], np.int64)
        answers, missing = np.zeros((len(rows), tape.job.writes), np.uint8), found < 0
        answers[~missing] = tape.answers[found[~missing]]
        if missing.any() and tape.job.accepted:
            answers[missing] = evaluate(parse(tape.job.accepted.term, instruction.signature), rows[missing])
        elif missing.any():
            np.save(f"{self.tapes[instruction.key]}-{uuid4().hex}.npy", rows[missing])
            raise Unanswered("The recorded answers lack inputs that it needs. Ask for them with --bundle.")
        return answers


@dataclass
class Rehearsal:
    """Answers as if some semantics were right, and keeps the rows that a trial of them asks for."""

    semantics: Semantics | None = None
    drawn: dict[Purpose, Rows] = field(default_factory=dict)
    asked: list[Rows] = field(default_factory=list)
    name: str = "rehearsal"
    evidence: Evidence = "none"
    absence: str | None = None
    flags: tuple[str, ...] = ()

    def draw(self, instruction: Instruction, purpose: Purpose, fresh: Callable[[], Rows]) -> Rows:
        """Candidates share one deciding run, as they will when it is replayed."""
        if purpose not in self.drawn:
            self.drawn[purpose] = fresh()
        return self.drawn[purpose]

    def run(self, instruction: Instruction, rows: Rows) -> Rows:
        assert instruction.signature
        self.asked.append(rows)
        if self.semantics is None:
            return np.zeros((len(rows), instruction.signature.writes.size), np.uint8)
        return evaluate(self.semantics, rows)


def draw(device: Device, instruction: Instruction, purpose: Purpose, fresh: Callable[[], Rows]) -> Rows:
    """The inputs for a trial: fresh ones, unless the device can answer only those that it has."""

    def allowed() -> Rows:
        return instruction.confine(fresh()) if isinstance(instruction, Confined) else fresh()

    return device.draw(instruction, purpose, allowed) if isinstance(device, Recorded | Rehearsal) else allowed()
