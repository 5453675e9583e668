"""The `manual` proposer: an entry's pseudocode, under each of its readings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import NDArray

from isamine.ingest.pseudocode.program import Execution
from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.ir.types import Rows
from isamine.knowledge.results import Origin
from isamine.synthesis.case import Case, Plan, Proposal, Refutation
from isamine.synthesis.library import Library
from isamine.verify.trial import Trial

MAX_READINGS = 96
MAX_STEPS = 60_000
"""Statements run under all readings together, so that a long text gets fewer."""


class Manual:
    origin: Origin = "manual"

    def plan(self, cases: Sequence[Case], library: Library) -> list[Plan | None]:
        return [
            partial(propose, preferred=preferences(case, library)) if case.instruction.entry.pseudocode else None
            for case in cases
        ]


def preferences(case: Case, library: Library) -> dict[str, str]:
    """The answers to try first: those that held for a sibling, then the signedness that the prose gives."""
    preferred: dict[str, str] = {}
    for sibling in library.families.get(case.family, []):
        preferred.update(sibling.chosen.reading if sibling.chosen else {})
    said = re.findall(r"\b(?:un)?signed\b", case.instruction.entry.description.lower())
    for operand in case.signature.inputs if len(set(said)) == 1 else ():
        if operand.element is None:
            preferred.update({f"{bits} bits of {operand.name}": said[0] for bits in (8, 16, 32, 64)})
    return preferred


def propose(case: Case, preferred: Mapping[str, str]) -> Iterator[Proposal]:
    assert case.instruction.entry.pseudocode
    tried: list[Execution] = []
    try:
        program = case.instruction.understand(case.instruction.entry.pseudocode.text)
        for execution in program.readings(case.signature, preferred):
            case.remarks += [remark for remark in execution.remarks if remark not in case.remarks]
            tried.append(execution)
            if case.trial is None or case.trial.fits(execution.semantics):
                yield Proposal(execution.semantics, reading=execution.reading.answers)
            if _is_enough(tried):
                break
    except NotUnderstood as error:
        case.remarks.append(f"The pseudocode was not understood: {error}.")
        return
    if case.trial and not any(case.trial.fits(each.semantics) for each in tried):
        best = closest(case.trial, tried)[0]
        if best.guessed:
            case.remarks.append("The device disagrees with our guess at how the pseudocode applies to this form.")
        else:
            case.refutation = _refutation(case.trial, best, tried)
        yield Proposal(best.semantics, f"The closest of {len(tried)} readings.", best.reading.answers)


def _is_enough(tried: Sequence[Execution]) -> bool:
    return len(tried) >= MAX_READINGS or sum(each.steps for each in tried) > MAX_STEPS


def leaves_undefined(text: str) -> bool:
    """Whether pseudocode says, as it can only in a comment, that some result may be anything."""
    return bool(re.search(r"\b(undefined|unspecified|unpredictable)\b", text, re.IGNORECASE))


def closest(trial: Trial, executions: Sequence[Execution]) -> list[Execution]:
    """Executions, the least wrong first. Errors within a tenth of each other leave the order as it is."""
    errors = [trial.error(each.semantics) for each in executions]
    ranks = [max(error, min(errors) * 1.1) for error in errors]
    return [each for _, each in sorted(zip(ranks, executions, strict=True), key=lambda pair: pair[0])]


def wrong_bits(trial: Trial, execution: Execution, inputs: Rows, answers: Rows, written_only: bool) -> Rows:
    """The result bits that an execution gets wrong, perhaps only among those that its text writes."""
    wrong = trial.compare(execution.semantics, inputs, answers).wrong
    layout = execution.semantics.signature.writes
    return wrong & layout.pack([[execution.written[name] for name in layout.columns]]) if written_only else wrong


def _refutation(trial: Trial, best: Execution, tried: Sequence[Execution]) -> Refutation:
    """Weighs whether the manual is to blame, and finds the least input that shows it."""
    doubts = [doubt for each in tried for doubt in each.doubts]
    passage = trial.instruction.entry.pseudocode
    doubts += ["it leaves a result undefined"] * leaves_undefined(passage.text if passage else "")
    doubts += ["it has more readings than were tried"] * _is_enough(tried)
    distinct = list({each.semantics: each for each in [best, *tried]}.values())

    def refuting(inputs: Rows, answers: Rows, executions: Sequence[Execution], written_only: bool) -> NDArray[np.bool_]:
        found = np.ones(len(inputs), bool)
        for each in executions:
            found[found] = wrong_bits(trial, each, inputs[found], answers[found], written_only).any(axis=1)
        return found

    explicit = all(refuting(trial.inputs, trial.answers, [each], True).any() for each in distinct)
    if not explicit:
        doubts.append("it is wrong only in bits that it does not write")
    written_only = explicit or best.has_gap
    # One input that refutes every reading is the most convincing, but there may be none.
    for executions in (distinct, [best]):
        if found := trial.minimal(best.semantics, partial(refuting, executions=executions, written_only=written_only)):
            break
    return Refutation(best.semantics, found, tuple(dict.fromkeys(doubts)))
