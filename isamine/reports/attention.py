"""What in a build needs a reviewer's attention, the most pressing first."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple

from isamine.knowledge.results import Result, Verdict
from isamine.reports.report import Report, variants

_CAUSES_SHOWN = 3
_Causes = Callable[[Result], Iterable[str | None]]
"""Why an instruction is of concern. Nothing, if it is not."""


class Concern(NamedTuple):
    slug: str
    title: str
    urgent: bool
    members: list[int]
    """Places in the report's list of instructions."""
    causes: list[tuple[str, int]]
    """The commonest, each with the number of instructions that have it."""


def concerns(report: Report) -> list[Concern]:
    survivors = {each.name for each in report.audit.open if each.fate == "survived"} if report.audit else set()

    def survived(result: Result) -> list[None]:
        return [None for form in variants(result) if form.key in survivors]

    def stale(result: Result) -> list[None]:
        return [None for review in report.reviews_of(result).values() if review.stale]

    def questioned(result: Result) -> list[None]:
        return [None for review in report.reviews_of(result).values() if review.decision == "question"]

    kinds: list[tuple[str, str, bool, _Causes]] = [
        ("survived", "The audit got a wrong variant past the verifier", True, survived),
        ("stale", "Changed in meaning since they were reviewed", True, stale),
        ("errata", "The device contradicts the manual", True, _contradicted),
        ("rejected", "Every proposal was refuted", True, lambda each: [None for _ in _with("rejected")(each)]),
        ("questioned", "Questioned by a reviewer", True, questioned),
        ("inconclusive", "The device could not tell", False, _with("inconclusive")),
        ("unchecked", "Accepted, but not from the manual's pseudocode", False, _unchecked),
        ("unproposed", "No semantics were proposed", False, _with("unproposed")),
        ("untested", "No device has tested them", False, _with("untested")),
        ("compiler", "They agree with a compiler, but no device has run them", False, _compiled),
        ("limits", "Accepted within limits", False, lambda each: each.limits if each.verdict == "accepted" else ()),
    ]
    found = []
    for slug, title, urgent, causes in kinds:
        members = {place: own for place, each in enumerate(report.instructions) if (own := dict.fromkeys(causes(each)))}
        counts = Counter(cause for own in members.values() for cause in own if cause)
        if members:
            found.append(Concern(slug, title, urgent, list(members), counts.most_common(_CAUSES_SHOWN)))
    return found


def _with(verdict: Verdict) -> _Causes:
    return lambda each: [form.reason for form in variants(each) if form.verdict == verdict == each.verdict]


def _contradicted(result: Result) -> list[str]:
    if result.manual != "contradicted":
        return []
    return ["An edit mends the text." if result.edits else "No edit was found that mends the text."]


def _unchecked(result: Result) -> list[None]:
    return [None] if result.verdict == "accepted" and result.manual == "unchecked" and result.origin != "manual" else []


def _compiled(result: Result) -> list[None]:
    return [None] if result.verdict == "accepted" and result.evidence == "compiler" else []
