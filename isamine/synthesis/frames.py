"""Lets proposers see an instruction with the machine's state at rest, and puts the state's effect back around the term.

A frame is what masks, a vector length or a tail policy do to any lane's value. The target file lists the possible
frames, and the device chooses between them.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from isamine.ir import build
from isamine.ir.integers import AND, OR
from isamine.ir.operands import READ, Operand, Signature, View
from isamine.ir.parser import parse_expression
from isamine.ir.semantics import Lanes, Semantics
from isamine.ir.simplify import tidy
from isamine.ir.terms import INDEX, Term, const, postorder, rewrite, substitute
from isamine.ir.types import Int, Rows, TermError, Type
from isamine.synthesis.case import Case, Plan, Proposal
from isamine.verify.comparison import differences
from isamine.verify.routes.assembly import Assembled
from isamine.verify.trial import Trial

_WIDTHS = (64, 32, 16, 8, 1)


class Resting(Trial):
    """A trial without the operands that are at rest."""

    def __init__(self, whole: Trial, rest: Mapping[str, int]) -> None:
        kept = tuple(operand for operand in whole.signature.inputs if operand.name not in rest)
        signature = Signature(kept, whole.signature.outputs)
        super().__init__(replace(whole.instruction, signature=signature), whole.device, whole.seed)
        self.whole = whole.instruction
        layout = whole.signature.reads
        self.row = layout.pack([[rest.get(operand.name, 0) for operand in layout.operands]])
        self.columns = np.concatenate([np.arange(layout.size)[layout.columns[each.name]] for each in kept])
        rows = np.ascontiguousarray(whole.inputs[:, self.columns])
        self.kept = rows, self.observe(rows)
        self.width: int | None = None
        """The width of the lanes that the state acts on, once that is known."""

    def observe(self, rows: Rows) -> Rows:
        whole = np.repeat(self.row, len(rows), axis=0)
        whole[:, self.columns] = rows
        return self.device.run(self.whole, whole)

    def learn(self, counterexamples: Rows) -> None:
        rows = np.ascontiguousarray(counterexamples[:, self.columns])
        self.kept = np.concatenate([rows, self.inputs]), np.concatenate([self.observe(rows), self.answers])


@dataclass
class Core:
    case: Case
    frame: str | None
    """None where no frame explains the state alone, as when lanes are combined."""


def lane_width(trial: Trial) -> int | None:
    """The width that a term's lanes must have, if the state dictates one."""
    return trial.width if isinstance(trial, Resting) else None


def at_rest(plan: Plan) -> Plan:
    """A plan that runs another on the instruction at rest, where it has frames."""
    return partial(_proposals, plan=plan)


def core(case: Case) -> Case:
    """The case as proposers should see it."""
    instruction, trial = case.instruction, case.trial
    if not (trial and isinstance(instruction, Assembled) and instruction.frames and len(case.signature.outputs) == 1):
        return case
    if case.core is None:
        resting = Resting(trial, instruction.rest)
        frame, resting.width = _frame(instruction, trial, resting)
        case.core = Core(Case(resting.instruction, resting), frame)
    case.core.case.sketches = case.sketches
    return case.core.case


def _proposals(case: Case, plan: Plan) -> Iterator[Proposal]:
    inner, trial, instruction = core(case), case.trial, case.instruction
    if not (case.core and trial and isinstance(inner.trial, Resting) and isinstance(instruction, Assembled)):
        yield from plan(case)
        return
    for proposal in plan(inner):
        known, frame = len(trial.inputs), case.core.frame
        options = []
        for each, output in product([frame] if frame else instruction.frames, _guarded(instruction, proposal, frame)):
            with suppress(TermError):
                options.append(Semantics(case.signature, (_framed(instruction, each, output, case.signature),)))
        if options:
            yield Proposal(next(filter(trial.fits, options), options[0]), proposal.note)
        if new := len(trial.inputs) - known:
            inner.trial.learn(trial.inputs[:new])


def _frame(instruction: Assembled, trial: Trial, resting: Resting) -> tuple[str | None, int | None]:
    """The frame and the lane width under which the answers at rest explain all the others."""
    if (resting.answers == trial.answers).all():
        return "body", None
    output = trial.signature.outputs[0]
    answer = Operand("answer at rest", output.bits)
    signature = Signature((*trial.signature.inputs, answer), (output,))
    rows = np.concatenate([trial.inputs, resting.answers], axis=1)
    for width, frame in product([width for width in _WIDTHS if output.bits % width == 0], instruction.frames):
        body = build.read(answer, Int(width), INDEX(attr=output.bits // width))
        with suppress(TermError):
            framed = Semantics(signature, (_framed(instruction, frame, Lanes(output, Int(width), body), signature),))
            if not any(differences(framed, rows[:n], trial.answers[:n]).wrong.any() for n in (32, len(rows))):
                return frame, width
    return None, None


def _active(instruction: Assembled, lane: Term, signature: Signature) -> tuple[Term, dict[str, build.Value]]:
    """Whether a lane takes part, and the constants that stand for operands which this instruction lacks."""
    names: dict[str, build.Value] = {n: v for n, v in instruction.rest.items() if n not in signature.reads.columns}
    return rewrite(parse_expression(instruction.active, {**names, "i": lane}, signature), _settled), names


def _settled(term: Term) -> Term:
    """A condition without the parts that those constants decide."""
    if term.op in (AND, OR) and all(arg.low >= 0 and arg.high <= 1 for arg in term.args):
        for one, other in (term.args, term.args[::-1]):
            if one.value is not None:
                return other if one.value == (term.op is AND) else one
    return term


def _framed(instruction: Assembled, frame: str, output: Lanes, signature: Signature) -> Lanes:
    if frame == "body":
        return output
    active, names = _active(instruction, output.index, signature)
    names |= {"i": output.index, "active": active, "body": output.body}
    if old := next((each for each in signature.inputs if each.name == output.operand.name), None):
        names["old"] = build.read(old, output.type, output.index)
    names["ones"] = build.reinterpret(output.type, -1) if output.body.format else -1
    return Lanes(output.operand, output.type, tidy(parse_expression(frame, names, signature)))


def _guarded(instruction: Assembled, proposal: Proposal, frame: str | None) -> Iterator[Lanes]:
    """The output itself or, where it combines lanes, with something harmless in the place of each idle one."""
    output = proposal.semantics.outputs[0]
    yield output
    assert instruction.signature
    first = output.lane(0)
    reads = [term for term in postorder([first]) if term.op is READ and term.args[0].value is not None]
    names = [read.detail(View).name for read in reads]
    combined = [read for read, name in zip(reads, names, strict=True) if names.count(name) > 1]
    if frame or not combined:
        return
    type: Type = combined[0].type
    identities = [build.reinterpret(type, const(bits)) for bits in (0, -1, 1 << type.bits - 1)]
    for idle in [*identities, *(read for read in reads if read not in combined)]:
        with suppress(TermError):
            conditions = (_active(instruction, read.args[0], instruction.signature)[0] for read in combined)
            guards = {read: build.select(test, read, idle) for read, test in zip(combined, conditions, strict=True)}
            yield replace(output, body=substitute(first, guards))
