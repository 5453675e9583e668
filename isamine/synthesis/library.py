"""The accepted instructions, and the retrieval of those that resemble an open one."""

from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher

import numpy as np

from isamine.knowledge.embeddings import Vectors
from isamine.synthesis.case import Case

_SHORTLIST = 24


class Library:
    """A snapshot of what is settled. A round of proposals sees one snapshot, so its outcome has no order in it."""

    def __init__(self, cases: Sequence[Case], vectors: Mapping[str, Vectors]) -> None:
        self.vectors = vectors
        self.accepted = [case for case in cases if case.chosen and case.trial]
        self.families: dict[tuple[str, ...], list[Case]] = {}
        for case in self.accepted:
            self.families.setdefault(case.family, []).append(case)
        self._matrix = np.array([vectors[case.instruction.name] for case in self.accepted])

    def similar(self, case: Case) -> list[Case]:
        """Accepted instructions with as many operands, the most alike in name and description first."""
        if not self.accepted:
            return []
        closeness = dict(
            zip((each.name for each in self.accepted), self._matrix @ self.vectors[case.instruction.name], strict=True)
        )
        fitting = [each for each in self.accepted if _arity(each) == _arity(case)]
        shortlist = sorted(fitting, key=lambda each: -closeness[each.name])[:_SHORTLIST]
        shortlist += [each for each in self.families.get(case.family, []) if _arity(each) == _arity(case)]

        def likeness(other: Case) -> float:
            spelling = SequenceMatcher(None, case.name, other.name).ratio()
            return float(closeness[other.name]) + spelling + 0.5 * (other.family == case.family)

        return sorted({each.name: each for each in shortlist}.values(), key=likeness, reverse=True)


def _arity(case: Case) -> tuple[int, int]:
    return len(case.signature.inputs), len(case.signature.outputs)
