"""Turns a finished case into its record, and decides what is said of the manual."""

from collections import Counter
from collections.abc import Sequence

from isamine.ir.printer import show
from isamine.knowledge.results import Evidence, Result, Standing, Verdict
from isamine.synthesis.case import Case


def result(case: Case) -> Result:
    entry, chosen = case.instruction.entry, case.chosen
    verdict, reason = _verdict(case)
    standing = _standing(case)
    blamed = case.refutation if standing == "contradicted" else None
    remarks = list(case.remarks)
    if case.refutation and not blamed:
        doubts = ", and ".join(case.refutation.doubts) or "no counterexample was found"
        remarks.append(f"The device disagrees with our readings of the pseudocode, which is not blamed: {doubts}.")
    evidence: Evidence = case.trial.device.evidence if case.trial and verdict in ("accepted", "rejected") else "none"
    return Result(
        name=case.name,
        source=entry.source,
        verdict=verdict,
        evidence=evidence,
        origin=case.origin,
        manual=standing,
        limits=case.judgement.limits if case.judgement else (),
        reason=reason,
        term=show(chosen.semantics) if chosen else None,
        reading=dict(chosen.reading) if chosen else {},
        inputs=case.judgement.inputs if case.judgement else 0,
        counterexample=blamed.counterexample if blamed else None,
        edits=chosen.edits if chosen and blamed else (),
        remarks=tuple(remarks),
        description=entry.description,
        pseudocode=entry.pseudocode,
        attempts=tuple(case.attempts),
    )


def notices(results: Sequence[Result]) -> list[str]:
    """The main reasons why instructions went untested, each with its count."""
    reasons = Counter(each.reason for each in results if each.verdict == "untested")
    return [f"{count:,} of {len(results):,} are untested. {reason}" for reason, count in reasons.most_common(3)]


def _verdict(case: Case) -> tuple[Verdict, str | None]:
    if case.obstacle:
        return case.obstacle.verdict, case.obstacle.reason
    if case.chosen:
        return "accepted", None
    if undecided := [attempt for attempt in case.attempts if attempt.verdict == "inconclusive"]:
        return "inconclusive", undecided[0].reason
    if case.attempts:
        return "rejected", f"The device refuted every proposal ({len(case.attempts)} in all)."
    return "unproposed", "No proposer found semantics that fit the device's examples."


def _standing(case: Case) -> Standing:
    if case.instruction.entry.pseudocode is None:
        return "absent"
    if case.trial and case.origin == "manual":
        return "confirmed"
    # Where our own understanding is in doubt, only an edit that the device accepts shows that the text is wrong.
    if case.refutation and case.refutation.counterexample and (case.origin == "repair" or not case.refutation.doubts):
        return "contradicted"
    return "unchecked"
