"""`isamine propose`: puts a person's term to the verifier, and builds the folder again with it."""

import glob
import shutil
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

from isamine import agent
from isamine.errors import InputError, did_you_mean
from isamine.knowledge import folder
from isamine.knowledge.results import Attempt, Result, key
from isamine.progress import Progress, silent
from isamine.reports import report
from isamine.synthesis import recipe, user
from isamine.synthesis.schedule import NO_MODEL, PROPOSERS, Effort


def propose(directory: str | PathLike[str], name: str, term: str, *, progress: Progress = silent) -> Attempt:
    """The verdict on a term. One that is accepted, or that no device can judge, is kept for every later build."""
    out = Path(directory)
    known = _record(report.read(out).instructions, name)
    with folder.lock(out):
        made = recipe.read(out)
        attempt = _judged(out, made, known, term, progress)
        if attempt.verdict in ("accepted", "untested"):
            user.write(out, user.read(out) | {name: term})
            agent.build(
                made.target,
                out,
                manuals=made.manuals,
                only=made.only,
                skip=made.skip,
                model=made.model,
                effort=made.effort,
                seed=made.seed,
                answers=made.answers,
                progress=progress,
            )
    return attempt


def _record(results: tuple[Result, ...], name: str) -> Result:
    for result in results:
        forms = {key(each.name, each.form): each for each in result.forms or (result,)}
        if name in forms:
            return forms[name]
        if name == result.name:
            raise InputError(f"{name} has forms. Name one of them: {', '.join(forms)}")
    raise InputError(f"The build has no instruction {name}.{did_you_mean(name, (each.name for each in results))}")


def _judged(out: Path, made: recipe.Recipe, known: Result, term: str, progress: Progress) -> Attempt:
    """Builds the one instruction apart, with no other proposer, so that a refuted term changes nothing."""
    with TemporaryDirectory() as scratch:
        shutil.copy(out / folder.STORE, scratch)
        user.write(Path(scratch), {key(known.name, known.form): term})
        built = agent.build(
            made.target,
            scratch,
            manuals=made.manuals,
            only=[glob.escape(known.name)],
            skip=agent.STAGES,
            model=NO_MODEL,
            effort=Effort(without=PROPOSERS),
            seed=made.seed,
            answers=made.answers,
            progress=progress,
        )
    result = _record(built.instructions, key(known.name, known.form))
    if not result.attempts:
        misfits = [remark for remark in result.remarks if remark.startswith(user.MISFIT)]
        raise InputError(misfits[0] if misfits else f"No term can be judged for {known.name}. {result.reason}")
    return result.attempts[-1]
