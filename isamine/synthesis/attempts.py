"""The work on one case, as a worker does it: observes the device, and puts a plan's proposals to the verifier."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import islice

from isamine.errors import explained
from isamine.ir.evaluate import evaluate
from isamine.ir.expr import transform
from isamine.ir.floats import FADD, FMA, FMUL, NAN_RULES
from isamine.ir.printer import show
from isamine.ir.semantics import Semantics
from isamine.ir.terms import Term
from isamine.knowledge.results import Attempt, Origin
from isamine.synthesis.case import MiningCase, Plan, Proposal, State
from isamine.verify.devices import Device, DeviceFault
from isamine.verify.instructions import Instruction, Obstacle
from isamine.verify.recorded import Unanswered
from isamine.verify.trial import Judgement, Trial

MAX_PROPOSALS = 8
"""From one plan. Each gets a deciding run, and enough of those would let a wrong one through by luck."""
LOST = "A proposal was lost to an error in isamine."


def opened(instruction: Instruction, device: Device, seed: int) -> MiningCase:
    trial = None if instruction.obstacle else Trial(instruction, device, seed)
    return MiningCase(instruction, trial, instruction.obstacle, remarks=list(instruction.remarks))


def step(case: MiningCase, plan: Plan, origin: Origin, deadline: float = math.inf) -> State:
    """A worker's task. One that is not begun by the deadline, a time of day, is left undone."""
    if time.time() >= deadline:
        return replace(case, late=True).state()
    return attempted(case, plan, origin).state()


def attempted(case: MiningCase, plan: Plan, origin: Origin) -> MiningCase:
    """The case after a plan has run, up to its first accepted proposal."""
    with _contained(case, origin):
        for proposal in islice(plan(case), MAX_PROPOSALS):
            with _contained(case, origin, passing=DeviceFault):
                _put(case, proposal, origin)
            if case.chosen:
                break
        case.abandoned = origin == "manual" and not case.trial and not case.chosen
    return case


def _put(case: MiningCase, proposal: Proposal, origin: Origin) -> None:
    if case.trial:
        proposal = replace(proposal, semantics=_with_nan_rule(proposal.semantics, case.trial))
        judgement = case.trial.judge(proposal.semantics, proposal.alternatives, origin != "manual" or proposal.fitted)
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


@contextmanager
def _contained(case: MiningCase, origin: Origin, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
    """Records what goes wrong with a proposal in its case, so that the build goes on."""
    try:
        yield
    except passing:
        raise
    except Unanswered as gap:
        case.obstacle = Obstacle("untested", str(gap))
    except DeviceFault as fault:
        case.obstacle, case.faulted = Obstacle("inconclusive", str(fault)), True
    except Exception as error:
        lose(case, f"`{origin}`: {explained(error)}")


def lose(case: MiningCase, cause: str) -> None:
    """Notes that a proposal was lost. The next build tries it again, since the cause may have passed."""
    case.faulted = True
    if (remark := f"{LOST} {cause}") not in case.remarks:
        case.remarks.append(remark)


def _with_nan_rule(semantics: Semantics, trial: Trial) -> Semantics:
    """The semantics with the NaNs that agree best with the examples. No proposer has to know which those are."""
    if not semantics.rounds or semantics.signature != trial.signature:
        return semantics
    wrong, other_nans, _ = trial.compare(semantics, trial.inputs, trial.answers)
    if wrong.any() or not other_nans.any():
        return semantics
    commuted = semantics.mapped(lambda body: transform(body, _commuted))
    options = [semantics, *(replace(order, nan=rule) for order in (semantics, commuted) for rule in NAN_RULES)]
    return min(dict.fromkeys(options), key=lambda option: (evaluate(option, trial.inputs) != trial.answers).sum())


def _commuted(term: Term) -> Term:
    """The order of a sum or a product decides only which of two NaNs it gives."""
    return term.op(term.args[1], term.args[0], *term.args[2:], attr=term.attr) if term.op in (FADD, FMUL, FMA) else term
