"""The `llm` proposer: asks a language model within a budget, and completes its answer as a sketch."""

import math
import re
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from isamine.errors import IsamineError
from isamine.ir.simplify import tidy
from isamine.knowledge.entries import Chapter
from isamine.knowledge.results import Origin
from isamine.synthesis import lane_expressions, prompts
from isamine.synthesis.case import MiningCase, Plan, Proposal
from isamine.synthesis.frames import core, in_default_state
from isamine.synthesis.language_model import LanguageModel, Question
from isamine.synthesis.proposer import AcceptedLibrary
from isamine.synthesis.sketch import completions, parsed
from isamine.verify.devices import DeviceFault

LOCAL_TOKENS, ENDPOINT_TOKENS = 60_000, 2_000_000
"""The default budgets."""
LOCAL_MINUTES = 10
"""How long a local model may work when no budget is given. Answers from the cache take none of it."""
LOCAL_PATIENCE = 16
"""With no budget given, a local model is given up on when the device has refuted so many answers in a row."""
MALFORMED = "The language model's answer is not a term"
BATCH = 16
_LONGEST = 4000
"""Characters of an answer that are read."""


class Llm:
    name = "llm"
    origin: Origin = "llm"

    def __init__(self, model: LanguageModel, tokens: int | None = None) -> None:
        self.model = model
        self.whole: bool = getattr(model, "fluent", False)
        """Whether the model writes whole terms. A small one is asked only for a lane's expression."""
        self.budget = tokens if tokens is not None else ENDPOINT_TOKENS if self.whole else LOCAL_TOKENS
        self.spent = 0
        self.seconds = 60 * LOCAL_MINUTES if tokens is None and not self.whole else math.inf
        """What is left of its own time."""
        self.patience = LOCAL_PATIENCE if tokens is None and not self.whole else math.inf
        self.accepted = self.refuted = 0
        """Its answers that were accepted, and the others since the last of those."""
        self.deadline = math.inf
        self.chapters: Sequence[Chapter] = ()
        self.answers: dict[Question, str] = {}
        self.unasked: set[str] = set()
        """The cases that a failure or the budget kept from the model."""
        self.failure: IsamineError | None = None
        """Why the model is no longer asked."""

    @property
    def asked(self) -> int:
        return len(self.answers)

    @property
    def timed_out(self) -> bool:
        return self.seconds <= 0 or time.time() >= self.deadline

    @property
    def is_stopped(self) -> bool:
        return self.failure is not None or self.timed_out or self.spent >= self.budget

    @property
    def is_given_up(self) -> bool:
        """It then only drafts what no device can judge."""
        return self.refuted >= self.patience

    @property
    def is_proven(self) -> bool:
        """Whether it is worth questions on other things than semantics. A budget from the user says so too."""
        return self.whole or bool(self.asked and (self.accepted or self.patience == math.inf))

    def said(self, questions: Sequence[Question]) -> list[str]:
        """The model's answers, or none if it fails."""
        began = time.monotonic()
        try:
            return self.model.answer(questions) if questions else []
        except IsamineError as error:
            self.failure = error
            return []
        finally:
            self.seconds -= (time.monotonic() - began) * bool(questions)

    @property
    def hindrance(self) -> str:
        """Why some cases were not put to it."""
        if self.failure:
            return "it failed"
        if self.timed_out:
            return "its time was spent"
        if self.spent >= self.budget:
            return f"its budget of {self.budget:,} tokens was spent"
        return f"none of its last {self.refuted} answers was accepted, and no --tokens were given"

    def plan(self, cases: Sequence[MiningCase], library: AcceptedLibrary) -> list[Plan | None]:
        asking: dict[str, Question] = {}
        waiting: dict[Question, None] = {}
        for case in cases:
            stopped = self.is_stopped or (self.is_given_up and bool(case.trial))
            # A question about a device's lanes costs observations, so none is made in vain.
            question = None if stopped and case.trial else self._question(case, library)
            if question:
                asking[case.name] = question
            if stopped and question not in self.answers:
                self.unasked.add(case.name)
            elif question and question not in self.answers and question not in waiting:
                waiting[question] = None
                self.spent += question.tokens
            if len(waiting) == BATCH:
                self._ask(waiting)
        self._ask(waiting)
        self.unasked |= {name for name, question in asking.items() if question not in self.answers}
        answers = (self.answers.get(asking[case.name]) if case.name in asking else None for case in cases)
        return [None if answer is None else in_default_state(partial(propose, answer=answer)) for answer in answers]

    def _question(self, case: MiningCase, library: AcceptedLibrary) -> Question | None:
        try:
            if self.whole:
                return prompts.for_term(case, core(case), library, self.chapters)
            shape = lane_expressions.likeliest_shape(core(case))
            return prompts.for_lane(case, shape) if shape else None
        except DeviceFault:  # The next proposer meets the fault too, and records it.
            return None

    def _ask(self, waiting: dict[Question, None]) -> None:
        """Asks one small batch, so that a failure or the clock loses no answer that came before it."""
        batch = list(waiting)
        waiting.clear()
        said = self.said(batch)
        self.answers.update((question, code(text)) for question, text in zip(batch, said, strict=False))
        self.spent += sum(len(text) // 4 for text in said)


def code(answer: str) -> str:
    """An answer without the reasoning and the code fence that models put around it."""
    answer = answer.rpartition("</think>")[2]
    fenced = re.findall(r"```[\w-]*\n(.*?)```", answer, re.DOTALL)
    return str(fenced[-1] if fenced else answer).strip().strip("`")[:_LONGEST]


def propose(case: MiningCase, answer: str) -> Iterator[Proposal]:
    case.sketches.append(answer)
    note = f"The model said `{answer[:200]}`."
    shapes = lane_expressions.alike_shapes(case) if lane_expressions.is_expression(answer) else []
    texts = [text for shape in shapes for text in lane_expressions.texts(case, shape, answer)] or [answer]
    if case.trial:
        fitting = completions(texts, case.trial)
        while found := tuple(islice(fitting, 2)):
            yield from (Proposal(semantics, note, alternatives=found[k + 1 :]) for k, semantics in enumerate(found))
    # As it stands, so that its counterexample is on record for the next question.
    if semantics := next(parsed(texts, case.signature), None):
        yield Proposal(semantics.mapped(tidy), note)
    else:
        case.remarks.append(f"{MALFORMED}: `{answer[:120]}`.")
