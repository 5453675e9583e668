"""The order in which proposers meet instructions, within the budgets: cheapest first, and each success spread."""

import math
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path

from isamine.corpora.target import Target, count_tokens
from isamine.errors import InputError, IsamineError
from isamine.ir import types
from isamine.ir.operands import Operand, Signature
from isamine.knowledge.entries import Chapter
from isamine.progress import Progress, silent
from isamine.synthesis import (
    analogy,
    cross_lane,
    formulas,
    idioms,
    lookups,
    manual,
    misreadings,
    moves,
    notation,
    prompts,
    repair,
    search,
    user,
)
from isamine.synthesis.case import MiningCase, Plan
from isamine.synthesis.endpoint import ENDPOINT_VARIABLE, Endpoint
from isamine.synthesis.frames import in_default_state
from isamine.synthesis.language_model import MODEL_VARIABLE, LanguageModel, chosen_model
from isamine.synthesis.llm_proposer import BATCH, MALFORMED, Llm
from isamine.synthesis.local_model import LocalModel
from isamine.synthesis.proposer import PerCase, Proposer
from isamine.synthesis.prose import GeneralRules
from isamine.synthesis.rounds import Rounds
from isamine.verify.instructions import Instruction
from isamine.verify.routes import Request

NO_MODEL = "none"
PROPOSERS = ("manual", "repair", "analogy", "llm", "search", "idioms")
"""What can be left out. Without `idioms`, search keeps its traces, its look-ups and its plain enumeration."""
DEFAULT_MINUTES = 25
"""With a language model and no other limit, guessing ends when the build is so old. The manual is still read."""
_GUESSES = ("analogy", "llm", "search")
_VOTES = 64
"""Each adopts one change of meaning, and may let further entries run."""
_UNDECIDED = 2
"""After so many terms that fit and that the solver could not verify, another guess would only cost as much."""
_INTRICATE = 400
"""Characters of pseudocode. More shows an instruction to be beyond a small model and a plain enumeration."""


def _search(name: str, plan: Plan, applies: Callable[[MiningCase], bool] = bool) -> PerCase:
    return PerCase(name, "search", lambda case, _: plan if case.trial and applies(case) else None)


FORMULAS = PerCase("formulas", "manual", formulas.plan)
SIBLING = PerCase("analogy", "analogy", partial(analogy.plan, quick=True))
ANALOGY = PerCase("analogy", "analogy", analogy.plan)
MOVES = _search("moves", in_default_state(moves.propose))
DATAPATH = _search("search", in_default_state(search.propose, or_whole=True))
LOOKUPS = _search("lookups", in_default_state(lookups.propose), lambda case: len(case.signature.outputs) == 1)
CROSS_LANE = _search("cross-lane operations", in_default_state(cross_lane.propose, or_whole=True), cross_lane.applies)
ENUMERATION = _search("search", in_default_state(partial(search.propose, deep=True)))


@dataclass(frozen=True)
class Effort:
    """What a build may spend on proposals, and what it may draw on."""

    minutes: float | None = None
    tokens: int | None = None
    endpoint: str | None = None
    without: Sequence[str] = ()
    learn_from: Sequence[Path] = ()
    """The output folders of other builds."""


class Strategy:
    """The proposers of one build."""

    def __init__(
        self, terms: Mapping[str, str], model: str | LanguageModel | None, effort: Effort, progress: Progress = silent
    ) -> None:
        if unknown := [name for name in effort.without if name not in PROPOSERS]:
            raise InputError(f"--without takes {', '.join(PROPOSERS)}, not {unknown[0]}.")
        if not all(budget is None or budget >= 0 for budget in (effort.minutes, effort.tokens)):
            raise InputError("A budget must be a number that is not negative.")
        chosen = language_model(model, effort, progress)
        self.effort = replace(effort, endpoint=chosen.url if isinstance(chosen, Endpoint) else "")
        self.llm = Llm(chosen, effort.tokens) if chosen else None
        self.terms = terms
        self.precedents = analogy.Precedents(effort.learn_from)
        self.minutes = effort.minutes if effort.minutes is not None else DEFAULT_MINUTES if chosen else math.inf
        self.deadline = time.time() + 60 * self.minutes
        if self.llm:  # The end of the time is left for making use of its answers.
            self.llm.deadline = time.time() + 0.8 * 60 * self.minutes
        self.notices: list[str] = []

    @property
    def model_name(self) -> str:
        return self.llm.model.name if self.llm else NO_MODEL

    @property
    def model_asked(self) -> str | None:
        return self.model_name if self.llm and self.llm.asked else None

    @property
    def failure(self) -> IsamineError | None:
        return self.llm.failure if self.llm else None

    @property
    def options(self) -> object:
        """All that its outcome depends on, but for the output folder's own files."""
        terms = [definition.term for _, definition, _ in self.precedents.definitions]
        return self.model_name, self.effort, terms

    @property
    def late(self) -> bool:
        """Whether the clock cut it short, so that the same build would get further another time."""
        hurried = self.llm is not None and self.llm.timed_out and bool(self.llm.unasked)
        return hurried or any(case.late for case in self.rounds.cases.values())

    def human_tokens(self, target: str) -> int:
        """The prompt if a model was asked, the target's own idioms, and the user's terms."""
        prompt = prompts.human_tokens(self.llm.whole) if self.llm and self.llm.asked else 0
        own = 0 if {"search", "idioms"} & set(self.effort.without) else idioms.human_tokens(target)
        return prompt + own + sum(map(count_tokens, self.terms.values()))

    def converge(self, rounds: Rounds, chapters: Sequence[Chapter] = (), request: Request | None = None) -> None:
        """With a request, the entries that it leaves out are consulted before an erratum is reported in another."""
        self.rounds, llm, person = rounds, self.llm, PerCase("user", "user", partial(user.plan, self.terms))
        # Where a device can judge the manual, that comes first, so that a user's term hides no erratum.
        self.round(person, lambda case: not case.trial)
        self.round(FORMULAS)
        self.read(GeneralRules(chapters), request)
        self.redraw()
        self.round(person, lambda case: bool(case.trial))
        self.repair()
        self.round(MOVES)
        self.round(SIBLING)
        if "idioms" not in self.effort.without:
            self.by_family(DATAPATH, then=SIBLING)
        self.round(LOOKUPS)
        if "idioms" not in self.effort.without:
            self.round(CROSS_LANE)
        self.round(PerCase("precedents", "analogy", self.precedents.plan))
        self.spread()
        if llm:
            llm.chapters = chapters
            self.ask(llm)
            # Instructions that no device can judge get their one answer each, and many share a question.
            self.round(llm, lambda case: not case.trial)
        self.by_family(ENUMERATION, then=SIBLING)
        if llm:
            for _ in range(3 if llm.whole else 1):  # Now it can be told why it was wrong.
                self.spread()
                self.ask(llm)
        self.spread()
        self.account()

    def read(self, rules: GeneralRules, request: Request | None) -> None:
        """Runs the pseudocode, and again wherever the entries vote for another meaning of the manual's symbols."""
        self.rules = rules
        self.use_conventions({}, {})
        self.by_family(self.manual)
        progress = self.rounds.progress
        self.consulted = Rounds({}, lambda _, *count: progress("Consulting entries", *count), runner=self.rounds.runner)
        if request and (others := misreadings.others(request, self.rounds.cases.values())):
            instructions = hinted(request.platform.reach(replace(request, entries=others)), request.target)
            seed = next(case.trial.seed for case in self.rounds.cases.values() if case.trial)
            self.consulted.open(instructions, request.device, seed)
            self.consulted.round(self.manual)
        for _ in range(_VOTES):
            votes = notation.votes(self.entries, self.conventions)
            if not votes or votes[0].margin <= 0:
                break
            self.adopt(votes[0])
        for vote in (vote for vote in votes if vote.excuses(self.conventions)):
            for case in vote.explained:
                misreadings.excuse(case, f"it is right if {notation.described(vote.change)}, as other entries are too")
        misreadings.excuse_stated(self.entries, self.conventions)
        if meaning := self.conventions:
            self.notices.append(f"The device shows that in this manual {notation.described(meaning)}.")

    def use_conventions(self, meaning: notation.Meaning, readings: Mapping[str, Mapping[str, str]]) -> None:
        self.conventions = meaning
        self.manual = PerCase("manual", "manual", partial(manual.plan, self.rules, meaning, readings))

    @property
    def entries(self) -> list[MiningCase]:
        """The cases of the build, and those that were only consulted."""
        return [*self.rounds.cases.values(), *self.consulted.cases.values()]

    def adopt(self, vote: notation.Vote) -> None:
        """Reads again all that depends on the changed conventions and is not yet accepted, drafts included."""
        readings = {case.name: notation.explanation(case, vote.change) or {} for case in vote.explained}
        self.use_conventions({**self.conventions, **vote.change}, readings)
        for rounds in (self.rounds, self.consulted):
            stale = [
                case.instruction
                for case in rounds.cases.values()
                if (case.explanations or case.conventions.keys() & vote.change) and not (case.trial and case.chosen)
            ]
            rounds.round(self.manual, rounds.reopen(stale, vote.explained[0].verifier))

    def repair(self) -> None:
        proposer = PerCase("repair", "repair", partial(repair.plan, self.conventions))
        self.by_family(proposer)
        if "repair" not in self.effort.without:
            self.consulted.round(proposer)
        misreadings.excuse_alike(self.entries)

    def redraw(self) -> None:
        """Tries pseudocode again where a small edit of its encoding diagram makes it fit."""
        redrawn = [] if "repair" in self.effort.without else list(repair.fixed_diagrams(self.rounds.cases.values()))
        if redrawn:
            self.run(self.manual, self.rounds.reopen(redrawn, self.rounds.cases[redrawn[0].key].verifier))

    def firsts(self) -> list[MiningCase]:
        """The first open member of each family, the largest families first."""
        cases = self.rounds.open_cases()
        sizes = Counter(case.family for case in cases)
        firsts = {case.family: case for case in reversed(cases)}
        return [firsts[family] for family, _ in sizes.most_common()]

    def ask(self, llm: Llm) -> None:
        """Puts to the model one member of each open family that the device can judge, and keeps its score."""
        cases = [case for case in self.firsts() if case.trial]
        for start in range(0, len(cases), BATCH):
            before = llm.asked
            gained = self.run(llm, cases[start : start + BATCH])
            llm.accepted, llm.refuted = llm.accepted + gained, 0 if gained else llm.refuted + llm.asked - before
        self.round(SIBLING)

    def run(self, proposer: Proposer | None, cases: Sequence[MiningCase]) -> int:
        if proposer is None or proposer.origin in self.effort.without:
            return 0
        weak = isinstance(proposer, Llm) and not proposer.whole
        if weak or proposer is ENUMERATION:
            cases = [case for case in cases if len(case.instruction.entry.code) <= _INTRICATE]
        guessing = proposer.origin in _GUESSES
        if guessing:
            cases = [case for case in cases if [a.verdict for a in case.attempts].count("inconclusive") < _UNDECIDED]
        timed = guessing or (self.effort.minutes is not None and proposer.origin != "user")
        if timed and time.time() >= self.deadline:
            for case in cases:
                case.late = True
            return 0
        return self.rounds.round(proposer, cases, self.deadline if timed else math.inf)

    def round(self, proposer: Proposer | None, wanted: Callable[[MiningCase], bool] = bool) -> int:
        return self.run(proposer, list(filter(wanted, self.rounds.open_cases())))

    def by_family(self, proposer: Proposer, then: Proposer | None = None) -> None:
        """Works on the first open member of each family, spreads what was found, and goes on to the others."""
        firsts = self.firsts()
        tried = {case.name for case in firsts}
        self.run(proposer, firsts)
        self.round(then)
        self.round(proposer, lambda case: case.name not in tried)

    def spread(self) -> None:
        while self.round(ANALOGY):
            pass

    def account(self) -> None:
        """Says which instructions a spent budget or a failing model may have left open."""
        unasked = {self.rounds.cases[name].family for name in self.llm.unasked} if self.llm else set()
        why = self.llm.hindrance if self.llm else ""
        cases = self.rounds.open_cases()
        late, skipped = [case for case in cases if case.late], [case for case in cases if case.family in unasked]
        for cause, affected in (
            (f"The time budget of {self.minutes:g} minutes ended before every proposer had tried", late),
            (f"Because {why}, the language model was not asked, or not again, about", skipped),
        ):
            for case in affected:
                case.remarks.append(f"{cause} it.")
            names = {case.instruction.name for case in affected}
            self.notices += [f"{cause} {len(names):,} instructions. Their remarks say so."] * bool(names)
        garbled = {case.instruction.name for case in cases if any(MALFORMED in remark for remark in case.remarks)}
        self.notices += [f"{MALFORMED} for {len(garbled):,} of the open instructions. Their remarks quote it."] * bool(
            garbled
        )
        self.notices += [str(self.failure)] * bool(self.failure)


def language_model(model: str | LanguageModel | None, effort: Effort, progress: Progress) -> LanguageModel | None:
    if "llm" in effort.without:
        return None
    if model is not None and not isinstance(model, str):
        return model
    endpoint = os.environ.get(ENDPOINT_VARIABLE) if effort.endpoint is None else effort.endpoint
    if endpoint and not chosen_model(model, ""):
        raise InputError(f"An endpoint needs the name of its model: give --model, or set {MODEL_VARIABLE}.")
    if (name := chosen_model(model)) == NO_MODEL:
        return None
    return Endpoint(endpoint, name, progress) if endpoint else LocalModel(name, progress)


def hinted(instructions: Sequence[Instruction], target: Target) -> list[Instruction]:
    """Instructions with the lane types that the target file gives for their names. The first pattern counts."""
    elements = {glob: types.named(name) for glob, name in target.elements.items()}
    if unknown := [target.elements[glob] for glob, type in elements.items() if type is None and target.elements[glob]]:
        raise target.error(f"{unknown[0]} is not a type, such as u8, i32 or f32", "elements")

    def typed(instruction: Instruction) -> Instruction:
        glob = next((glob for glob in elements if fnmatchcase(instruction.key, glob)), None)
        if glob is None or instruction.signature is None:
            return instruction
        type, signature = elements[glob], instruction.signature
        widest = max((operand.bits for operand in signature.operands), default=0)

        def with_element(operand: Operand) -> Operand:
            if operand.values is None and operand.bits == widest:
                return replace(operand, element=type)
            # Such as a mask beside the registers.
            narrow = operand.values is None and type and operand.bits * type.bits == widest
            return replace(operand, element=types.Int(1)) if narrow else operand

        inputs, outputs = (tuple(map(with_element, side)) for side in (signature.inputs, signature.outputs))
        return replace(instruction, signature=Signature(inputs, outputs))

    return list(map(typed, instructions)) if elements else list(instructions)
