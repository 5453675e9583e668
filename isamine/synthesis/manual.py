"""The `manual` proposer: an entry's pseudocode, under each of its readings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from isamine.ingest.pseudocode.conventions import INDEX, UNKNOWN
from isamine.ingest.pseudocode.model import bound
from isamine.ingest.pseudocode.program import Execution, Program
from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.ir.semantics import Semantics
from isamine.ir.types import Rows
from isamine.synthesis import flags, notation, prose
from isamine.synthesis.case import MiningCase, Plan, Proposal, Refutation
from isamine.synthesis.exemptions import Exemptions
from isamine.synthesis.frames import in_default_state
from isamine.synthesis.proposer import AcceptedLibrary
from isamine.verify import inputs
from isamine.verify.instructions import SUBSTITUTED
from isamine.verify.recorded import Recorded
from isamine.verify.restricted import allowed
from isamine.verify.trial import Trial

MAX_READINGS = 96
MAX_STEPS = 60_000
"""Statements run under all readings together, so that a long text gets fewer."""
_FLAGS = "The flags, which the pseudocode does not give, were found by search."
_EXEMPTED = 6
"""The closest readings, under which the prose may account for the rest."""
_PLAIN_ROWS = 64
_ORDINARY = 0.25
_NEARLY_ALL = 0.9


def plan(
    rules: prose.GeneralRules,
    conventions: notation.Meaning,
    readings: Mapping[str, Mapping[str, str]],
    case: MiningCase,
    library: AcceptedLibrary,
) -> Plan | None:
    """`readings` has, for some cases, a reading that is known to fit."""
    if not case.instruction.entry.pseudocode:
        return None
    preferred = {**preferences(case, library), **readings.get(case.name, {}), **conventions}
    general = rules.about(case.instruction.entry) if case.trial else ()
    return in_default_state(partial(propose, preferred=preferred, general=general))


def preferences(case: MiningCase, library: AcceptedLibrary) -> dict[str, str]:
    """The answers to try first: those that held for a sibling, then the signedness that the prose gives."""
    preferred: dict[str, str] = {}
    for sibling in library.families.get(case.family, []):
        preferred.update(sibling.chosen.reading if sibling.chosen else {})
    said = re.findall(r"\b(?:un)?signed\b", case.instruction.entry.description.lower())
    for operand in case.signature.inputs if len(set(said)) == 1 else ():
        if operand.element is None:
            preferred.update({f"{bits} bits of {operand.name}": said[0] for bits in inputs.WIDTHS})
    return {question: answer for question, answer in preferred.items() if not notation.conventional({question: answer})}


def propose(case: MiningCase, preferred: Mapping[str, str], general: Sequence[str] = ()) -> Iterator[Proposal]:
    tried: list[Execution] = []
    program, completions = None, list[Semantics]()
    try:
        program = case.instruction.understand(case.instruction.entry.code)
        for execution in program.readings(case.signature, preferred):
            if not case.trial and _indexes_elements(execution):
                yield from propose(case, {**preferred, INDEX.question: "an element"})
                return
            case.remarks += [remark for remark in execution.remarks if remark not in case.remarks]
            case.conventions = case.conventions | execution.reading.followed
            tried.append(execution)
            if case.trial.fits(execution.semantics) if case.trial else _is_draft(case, execution):
                yield Proposal(execution.semantics, reading=execution.reading.answers)
            while case.trial and (whole := flags.completed(execution, case.trial)) and whole not in completions:
                completions.append(whole)
                yield Proposal(whole, _FLAGS, execution.reading.answers, fitted=True)
            if _is_enough(tried):
                break
    except NotUnderstood as error:
        case.remarks.append(f"The pseudocode was not understood: {error}.")
        case.conventions = dict(error.reading.followed if error.reading else {})
        if program and case.conventions:
            _explain(case, program, preferred, has_run=False, nearly_right=False)
        return
    if case.trial and not any(case.trial.fits(execution.semantics) for execution in tried):
        best = closest(case.trial, tried)[0]
        if best.guessed:
            case.remarks.append("The device disagrees with our guess at how the pseudocode applies to this form.")
        else:
            case.refutation = found = _refutation(case.trial, tried, general)
            _explain(
                case, program, {**preferred, **best.reading.answers}, has_run=True, nearly_right=not found.ordinary
            )
        yield Proposal(best.semantics, f"The closest of {len(tried)} readings.", best.reading.answers)


def _indexes_elements(execution: Execution) -> bool:
    """Whether it took indices for those of bits, and so wrote no more bits of a result than that has elements."""
    return execution.reading.followed.get(INDEX.question) == "a bit" and any(
        output.element and 0 < execution.written[output.name].bit_count() <= output.bits // output.element.bits
        for output in execution.semantics.signature.outputs
    )


def _is_draft(case: MiningCase, execution: Execution) -> bool:
    """Whether a reading is worth stating where no device can judge it."""
    if isinstance(case.instruction.understand, bound.Form):  # Its operands are what its own text touches.
        return True
    if "elements have" in execution.reading.asked and not case.signature.outputs[0].element:
        raise NotUnderstood("nothing says how wide its elements are")
    if vague := next((question for question in execution.reading.asked if re.match(r"`.*\[.*`$", question)), None):
        raise NotUnderstood(f"only a device could show what {vague} means")
    read = {view.name for view in execution.semantics.views}
    if unread := [name for name in case.signature.reads.columns if name not in read]:
        is_idle = bool(read) and read <= case.signature.writes.columns.keys()
        says_so = re.search(r"(?i)(\b|_)nop\b", case.instruction.entry.code)
        if (is_idle and not says_so) or UNKNOWN in execution.reading.followed.values():
            raise NotUnderstood(f"as we read it, its result does not depend on {', '.join(unread)}")
        case.remarks.append(f"The draft does not read {', '.join(unread)}.")
    for output in case.signature.outputs:
        if 0 < (count := execution.written[output.name].bit_count()) < output.bits and output.name not in read:
            case.remarks.append(f"The pseudocode gives only {count} of the {output.bits} bits of {output.name}.")
    return not execution.guessed or not execution.holes


def _explain(case: MiningCase, program: Program, answers: Mapping[str, str], has_run: bool, nearly_right: bool) -> None:
    # Where the operands are a guess, a better fit says nothing of the symbols.
    is_hopeless = program.context.roles and (has_run or UNKNOWN not in case.conventions.values())
    if case.trial and not is_hopeless:
        case.explanations = tuple(notation.Explanations(program, case.trial, answers).found(nearly_right))


def _is_enough(tried: Sequence[Execution]) -> bool:
    return len(tried) >= MAX_READINGS or sum(execution.steps for execution in tried) > MAX_STEPS


def leaves_undefined(text: str) -> bool:
    """Whether pseudocode says, as it can only in a comment, that some result may be anything."""
    return bool(re.search(r"\b(undefined|unspecified|unpredictable)\b", text, re.IGNORECASE))


def closest(trial: Trial, executions: Sequence[Execution]) -> list[Execution]:
    """Executions, the least wrong first. Errors within a tenth of each other leave the order as it is."""
    errors = [trial.error(execution.semantics) for execution in executions]
    ranks = [max(error, min(errors) * 1.1) for error in errors]
    return [executions[number] for number in np.argsort(ranks, kind="stable")]


def _wrong_bits(trial: Trial, execution: Execution, rows: Rows, answers: Rows, written_only: bool) -> Rows:
    """The result bits that an execution gets wrong, perhaps only among those that its text writes."""
    wrong = trial.compare(execution.semantics, rows, answers).wrong
    layout = execution.semantics.signature.writes
    return wrong & layout.pack([[execution.written[name] for name in layout.columns]]) if written_only else wrong


def _refutation(trial: Trial, tried: Sequence[Execution], general: Sequence[str]) -> Refutation:
    """Weighs whether to report an erratum, and finds the least input that shows it."""
    entry = trial.instruction.entry
    ranked = closest(trial, tried)
    best, distinct = ranked[0], list({execution.semantics: execution for execution in ranked}.values())
    doubts = [doubt for execution in tried for doubt in execution.doubts]
    doubts += ["it has more readings than were tried"] * _is_enough(tried)
    found = Refutation(best.semantics, None, (), ordinary=_is_ordinary(trial, best))
    if leaves_undefined(entry.code):
        return replace(found, excuses=("it leaves a result undefined",))
    # A compiler's rewriting of integer arithmetic is exact. That of floats need not be, on NaNs and signed zeros.
    substituted = any(limit.endswith(SUBSTITUTED) for limit in trial.instruction.limits)
    is_sequence = prose.is_composite(entry) or (substituted and any(term.format for term in best.semantics.terms))
    if is_sequence and not found.ordinary:
        return replace(found, excuses=("it is a sequence, whose corner cases are the toolchain's choice",))

    clauses = prose.clauses(entry, general)
    exemptions = [Exemptions(trial, execution.semantics, clauses) for execution in distinct[:_EXEMPTED]]
    for covered in (covered for covered in exemptions if not len(covered.remaining[0])):
        return replace(found, excuses=tuple(f"the prose covers the difference (`{s}`)" for s in covered.sentences))
    vague = [f"the prose may exclude the input (`{c.sentence}`)" for c in clauses if c.topic == "unknown"]
    if vague and len(exemptions[0].remaining[0]) < _NEARLY_ALL * len(trial.inputs):
        return replace(found, excuses=tuple(vague))
    if exemptions[0].moves:
        trial.learn(*(part[:_PLAIN_ROWS] for part in exemptions[0].remaining))

    def refuting(rows: Rows, answers: Rows, executions: Sequence[Execution], written_only: bool) -> NDArray[np.bool_]:
        own = (covered for covered in exemptions if covered.semantics == executions[0].semantics)
        found = next(own, exemptions[0]).refute(rows, answers)
        for execution in executions:
            found[found] = _wrong_bits(trial, execution, rows[found], answers[found], written_only).any(axis=1)
        return found

    explicit = all(_wrong_bits(trial, execution, trial.inputs, trial.answers, True).any() for execution in distinct)
    unstated = [name for name, mask in best.written.items() if not mask]
    if not explicit and unstated and len(unstated) < len(best.written):
        return replace(found, excuses=(f"it says nothing of {', '.join(unstated)}, which the prose may give",))
    if not explicit:
        doubts.append("it is wrong only in bits that it does not write")
    refutes = partial(refuting, written_only=explicit or bool(best.holes))
    if not (example := trial.minimal(best.semantics, partial(refutes, executions=distinct))):
        if _may_mix_signedness(entry.code, distinct):
            # An accepted edit would only spell out which signedness is meant where.
            return replace(found, excuses=("no one input refutes all of its readings",))
        example = trial.minimal(best.semantics, partial(refutes, executions=[best]))
    return replace(found, counterexample=example, doubts=tuple(dict.fromkeys([*doubts, *vague])))


def _may_mix_signedness(text: str, executions: Sequence[Execution]) -> bool:
    """Whether a text may take one value as signed here and as unsigned there, which no one reading does.

    It cannot if it names the value once, beside an operator. A copy or an argument could be used twice.
    """
    questions = {question for execution in executions for question in execution.reading.asked}
    names = {found[1] for question in questions if (found := re.match(r"\d+ bits of ([^,]+)", question))}

    def is_used_once(name: str) -> bool:
        word = rf"\b_*{re.escape(name)}\b"
        is_operand = re.search(rf"{word}(\[[^\]]*\]|\.\w+)* *[-+*/%<>]|[+*/%<>]=? *{word}", text)
        return bool(is_operand) and len(re.findall(word, text)) == 1

    return not all(map(is_used_once, names))


def _is_ordinary(trial: Trial, execution: Execution) -> bool:
    rows, answers = trial.inputs[-_PLAIN_ROWS:], trial.answers[-_PLAIN_ROWS:]
    if not isinstance(trial.device, Recorded):
        plain = inputs.uniform(trial.signature, _PLAIN_ROWS, trial.random("ordinary"))
        rows = allowed(trial.instruction, plain)
        answers = trial.observe(rows)
    return bool(trial.compare(execution.semantics, rows, answers).wrong.any(axis=1).mean() >= _ORDINARY)
