"""The `repair` proposer: small edits to refuted pseudocode, steered by where the device disagrees."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from isamine.ingest.pseudocode.program import Execution
from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.knowledge.entries import Passage
from isamine.knowledge.results import Edit, Origin
from isamine.synthesis import edits, manual
from isamine.synthesis.case import Case, Plan, Proposal
from isamine.synthesis.library import Library
from isamine.verify.trial import Trial

MAX_CHANGES = 240
"""Edits tried in each of the two steps."""
_READINGS = 16
_NEARLY = 0.7
"""An edit that leaves less than this share of the error earns a look at its other readings, and a second edit."""


class Repair:
    origin: Origin = "repair"

    def plan(self, cases: Sequence[Case], library: Library) -> list[Plan | None]:
        return [
            partial(propose, preferred=manual.preferences(case, library)) if case.refutation else None for case in cases
        ]


def propose(case: Case, preferred: Mapping[str, str]) -> Iterator[Proposal]:
    trial, passage = case.trial, case.instruction.entry.pseudocode
    assert trial and passage
    text = passage.text
    best = manual.closest(trial, _executions(text, trial, preferred, _READINGS))[0]
    for _ in range(2):
        start = error = trial.error(best.semantics)
        answers, cleared, observed = {**preferred, **best.reading.answers}, *_steering(trial, best)
        better = None
        for edited in islice(
            dict.fromkeys(edits.applied(text, c) for c in edits.changes(text, cleared, observed)), MAX_CHANGES
        ):
            executions = _executions(edited, trial, answers, 1)
            if executions and 0 < trial.error(executions[0].semantics) < error * _NEARLY:
                executions = _executions(edited, trial, answers, _READINGS)
            for execution in executions:
                if (left := trial.error(execution.semantics)) < error * _NEARLY:
                    better, error = (edited, execution), left or error
                if not left and trial.fits(execution.semantics):
                    yield Proposal(
                        execution.semantics, reading=execution.reading.answers, edits=_edits(passage, edited)
                    )
        if better is None or error > start * _NEARLY:
            return
        text, best = better


def _executions(text: str, trial: Trial, answers: Mapping[str, str], count: int) -> list[Execution]:
    try:
        return list(islice(trial.instruction.understand(text).readings(trial.signature, answers), count))
    except NotUnderstood:
        return []


def _steering(trial: Trial, execution: Execution) -> tuple[set[int], list[int]]:
    """The lines whose bits all come out right, and the values that the device most often gives in wrong lanes."""
    wrong = manual.wrong_bits(trial, execution, trial.inputs, trial.answers, written_only=False)
    layout = trial.signature.writes
    masks = layout.unpack(np.bitwise_or.reduce(wrong))
    cleared = {line for line, bits in execution.lines.items() if not any(masks[name] & bits[name] for name in bits)}
    if any(masks[name] & ~written for name, written in execution.written.items()) and not execution.has_gap:
        cleared = set()  # Any line may be the one that should have written more.
    values: Counter[int] = Counter()
    for output in execution.semantics.outputs:
        if output.type.bits in (8, 16, 32, 64):
            columns, lane = layout.columns[output.operand.name], f"<u{output.type.bits // 8}"
            given, differs = (np.ascontiguousarray(rows[:, columns]).view(lane) for rows in (trial.answers, wrong))
            values.update(given[differs != 0].tolist())
    return cleared, [value for value, _ in values.most_common(2)]


def _edits(passage: Passage, edited: str) -> tuple[Edit, ...]:
    source = passage.source
    return tuple(
        Edit(source=replace(source, line=source.line and source.line + number), old=old.strip(), new=new.strip())
        for number, (old, new) in enumerate(zip(passage.text.split("\n"), edited.split("\n"), strict=True))
        if old != new
    )
