"""The work on one case, as a worker does it: observes the device, and puts a plan's proposals to the verifier."""

import math
import time
from dataclasses import replace
from itertools import islice

from isamine.ir.floats import NAN_RULES
from isamine.ir.printer import show
from isamine.ir.semantics import Semantics
from isamine.knowledge.results import Attempt, Origin
from isamine.synthesis.case import Case, Plan, State
from isamine.verify.devices import Device, DeviceFault
from isamine.verify.instructions import Instruction, Obstacle
from isamine.verify.recorded import Unanswered
from isamine.verify.trial import Judgement, Trial

MAX_PROPOSALS = 8
"""From one plan. Each gets a deciding run, and enough of those would let a wrong one through by luck."""


def opened(instruction: Instruction, device: Device, seed: int) -> Case:
    trial = None if instruction.obstacle else Trial(instruction, device, seed)
    return Case(instruction, trial, instruction.obstacle, remarks=list(instruction.remarks))


def step(case: Case, plan: Plan, origin: Origin, deadline: float = math.inf) -> State:
    """A worker's task. One that is not begun by the deadline, a time of day, is left undone."""
    if time.time() >= deadline:
        return replace(case, late=True).state()
    return settled(case, plan, origin).state()


def settled(case: Case, plan: Plan, origin: Origin) -> Case:
    """The case after a plan has run, up to its first accepted proposal."""
    try:
        for proposal in islice(plan(case), MAX_PROPOSALS):
            if case.trial:
                proposal = replace(proposal, semantics=_with_nan_rule(proposal.semantics, case.trial))
                judgement = case.trial.judge(proposal.semantics, proposal.alternatives)
            else:
                judgement = Judgement("untested")
            attempt = Attempt(
                origin=origin,
                term=show(proposal.semantics),
                note=proposal.note,
                verdict=judgement.verdict,
                reason=judgement.reason,
                counterexample=judgement.counterexample,
            )
            case.attempts.append(attempt)
            if judgement.verdict in ("accepted", "untested"):
                case.chosen, case.origin, case.judgement = proposal, origin, judgement
                case.obstacle = None if judgement.verdict == "accepted" else case.obstacle
                break
        case.abandoned = origin == "manual" and not case.trial and not case.chosen
    except Unanswered as gap:
        case.obstacle = Obstacle("untested", str(gap))
    except DeviceFault as fault:
        case.obstacle, case.faulted = Obstacle("inconclusive", str(fault)), True
    return case


def _with_nan_rule(semantics: Semantics, trial: Trial) -> Semantics:
    """The semantics under the NaN rule that the examples bear out. No proposer has to know it."""
    if semantics.rounds and semantics.signature == trial.signature:
        for each in (semantics, *(replace(semantics, nan=rule) for rule in NAN_RULES)):
            wrong, other_nans, _ = trial.compare(each, trial.inputs, trial.answers)
            if wrong.any() or not other_nans:
                return semantics if wrong.any() else each
    return semantics
