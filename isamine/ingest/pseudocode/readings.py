"""Readings: the choices that pseudocode leaves open, which the device then makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass
class Reading:
    """Answers the questions that one execution asks, and remembers what was asked."""

    given: Mapping[str, str] = field(default_factory=dict)
    asked: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each question with its options, the likeliest first."""

    def choose(self, question: str, *options: str) -> str:
        options = self.asked.setdefault(question, options)
        answer = self.given.get(question)
        return answer if answer in options else options[0]

    @property
    def answers(self) -> dict[str, str]:
        return {question: self.choose(question) for question in self.asked}
