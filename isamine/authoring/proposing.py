"""`isamine propose`: puts a person's term to the verifier, and updates the folder with it."""

import glob
from dataclasses import replace
from os import PathLike
from pathlib import Path

from isamine import agent
from isamine.errors import InputError, did_you_mean
from isamine.knowledge import folder
from isamine.knowledge.results import Attempt, Result, key
from isamine.progress import Progress, silent
from isamine.reports import report
from isamine.synthesis import recipe, user
from isamine.synthesis.schedule import NO_MODEL, PROPOSERS, Effort

_COSTLY = ("repair", "llm", "search", "idioms")
"""The proposers that the build has already given their chance."""


def propose(directory: str | PathLike[str], name: str, term: str, *, progress: Progress = silent) -> Attempt:
    """The verdict on a term. One that is accepted, or that no device can judge, is kept for every later build.

    The backend then gains it, and whatever analogy makes of it for the instructions that are still open.
    """
    out = Path(directory)
    report.read(out)  # It says what is missing, before the lock makes the folder.
    with folder.lock(out):
        results, made = report.read(out).instructions, recipe.read(out)
        known = _record(results, name)
        order = agent.Order(
            target=recipe.target(out),
            only=(glob.escape(known.name),),
            skip=agent.STAGES,
            model=NO_MODEL,
            effort=Effort(without=PROPOSERS),
            seed=made.seed,
            answers=tuple(file.path(out) for file in made.answers),
            terms={name: term},
        )
        attempt = _judged(out, order, known, progress)
        if attempt.verdict in ("accepted", "untested"):
            forms = (form for result in results for form in report.variants(result))
            unsettled = [form.name for form in forms if form.verdict in ("rejected", "unproposed")]
            only = tuple(map(glob.escape, dict.fromkeys((known.name, *unsettled))))
            effort = Effort(without=(*made.effort.without, *_COSTLY))
            agent.run(replace(order, only=only, skip=made.skip, effort=effort), out, progress)
    return attempt


def _record(results: tuple[Result, ...], name: str) -> Result:
    for result in results:
        forms = {key(each.name, each.form): each for each in result.forms or (result,)}
        if name in forms:
            return forms[name]
        if name == result.name:
            raise InputError(f"{name} has forms. Name one of them: {', '.join(forms)}")
    raise InputError(f"The build has no instruction {name}.{did_you_mean(name, (each.name for each in results))}")


def _judged(out: Path, order: agent.Order, known: Result, progress: Progress) -> Attempt:
    """Verifies the one instruction apart, with no other proposer, so that a refuted term changes nothing."""
    result = _record(tuple(agent.verified(order, out, progress)), known.key)
    if not result.attempts:
        misfits = [remark for remark in result.remarks if remark.startswith(user.MISFIT)]
        raise InputError(misfits[0] if misfits else f"No term can be judged for {known.name}. {result.reason}")
    return result.attempts[-1]
