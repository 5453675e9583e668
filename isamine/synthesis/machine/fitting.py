"""Tests a draft description on the device, and repairs it until the two agree or nothing is left to try."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from random import Random

from isamine.ir.blocks.updates import BlockUpdate
from isamine.ir.terms import Term
from isamine.ir.types import TermError
from isamine.progress import Progress
from isamine.synthesis.machine import repairs, wiring
from isamine.synthesis.machine.drafts import Draft, Drafter, Hypothesis
from isamine.synthesis.machine.repairs import Repair
from isamine.synthesis.machine.suspects import FEW, SHORT, Group, Round
from isamine.verify.machine import operands
from isamine.verify.machine.harness import Harness
from isamine.verify.machine.model import MachineModel
from isamine.verify.machine.suite import Recipe, Suite
from isamine.verify.machine.trials import ENOUGH, Answered, ProgramTrials, apart, joined

QUICK, THOROUGH = 24, 160
"""Tests of each instruction: while repairs go on, and before it is accepted."""
RANDOM_PROGRAMS = 40
MAX_REPAIRS = 64
_GROUPS = 4
"""Repairs are tried for the failures of so many instructions, before the first is given up."""
_REPLAYS = 8
_ALL = 1 << 30


@dataclass(frozen=True)
class Finding:
    """A disagreement between the manual and the device."""

    before: Draft
    failure: Answered
    repair: Repair | None = None
    suspects: tuple[str, ...] = ()
    """With no repair, the instructions that are taken out of the description."""
    is_certain: bool = False
    """Whether the fault is known to be that of the one suspect."""


@dataclass
class Fit:
    hypothesis: Hypothesis
    draft: Draft
    findings: list[Finding] = field(default_factory=list)
    round: Round = field(default_factory=Round)
    """In the end, one in which all tests pass."""


class Fitter:
    def __init__(
        self, drafter: Drafter, trials: ProgramTrials, seed: int, progress: Progress, start: Hypothesis
    ) -> None:
        self.drafter, self.trials, self.rng, self.progress = drafter, trials, Random(seed), progress
        self.fit = Fit(start, drafter.draft(start))
        self.given = set(start.operations)
        """A person's updates, which are judged as they are."""
        self.may_branch = True

    @property
    def model(self) -> MachineModel:
        return self.fit.draft.model

    @property
    def round(self) -> Round:
        return self.fit.round

    def run(self, is_thorough: bool = True) -> Fit:
        while self._fails(is_thorough):
            while self.round.failed:
                self._resolve()
        return self.fit

    def _fails(self, is_thorough: bool) -> bool:
        """Runs a new round of tests. It goes on to the thorough ones unless a failure is blatant."""
        suite, self.fit.round = Suite(Harness(self.model), self.rng), Round()
        self._test(self._singles(suite, is_thorough=False))
        if is_thorough and not any(map(self.round.is_blatant, self.round.groups)):
            self._test(self._singles(suite, is_thorough=True))
            if suite.modes and not self.round.failed:
                self._test(self._wholes(suite))
            if not self.round.failed:
                self._test([(self._deciding(suite), _ALL)])
        if not is_thorough and not self.may_branch:
            self.round.failed = [own for group in self.round.groups if self.round.is_blatant(group) for own in group]
        return bool(self.round.failed)

    def _test(self, batches: Sequence[tuple[Iterable[Recipe], int]]) -> None:
        """Each batch comes with the number of its tests that run alone."""
        for done, (recipes, alone) in enumerate(batches):
            self.progress("Running programs", done, len(batches))
            passed, failed = self.trials.run(self.model, recipes, alone)
            self.round.passed += passed
            for number, failure in enumerate(failed):
                if len(failure.test.commands) <= SHORT and failure.test.subject:
                    self.round.failed.append(failure)
                elif number < FEW:
                    self.round.failed.append(self.trials.shrunk(self.model, failure))

    def _singles(self, suite: Suite, is_thorough: bool) -> list[tuple[Iterable[Recipe], int]]:
        if not is_thorough:
            halting = [([suite.halting] * 2, 2)] * bool(self.model.halt and suite.modes)
            return [*((suite.singles(name, QUICK, 0), ENOUGH) for name in suite.modes), *halting]
        batches: list[tuple[Iterable[Recipe], int]] = []
        for name, modes in suite.modes.items():
            immediates = (own.high - own.low + 1 for own, role in modes[0].roles.items() if role.kind == "value")
            least = max([THOROUGH, *(count for count in immediates if count <= operands.FEW_VALUES)])
            batches.append((suite.singles(name, least, 2), 0))
        return [*batches, (suite.far(self.trials.device.capacity), 0)]

    def _wholes(self, suite: Suite) -> list[tuple[Iterable[Recipe], int]]:
        idle = [name for name, opcode in self.model.opcodes.items() if opcode.update == BlockUpdate()]
        sweeps = [partial(suite.sweep, name) for name in (*suite.modes, *idle)]
        return [(sweeps, 0), ([suite.random_program] * RANDOM_PROGRAMS, 0), (suite.long_sums(), 0)]

    def _deciding(self, suite: Suite) -> Iterator[Recipe]:
        """For each other reading that has passed every test so far, tests on which it differs from ours."""
        for name in suite.modes:
            tests = [own for own in self.round.passed if own.test.subject == name and own.test.again]
            for reading in repairs.readings(self.fit.draft, self.fit.hypothesis, name):
                variant = self._drafted(reading)
                if variant and variant.opcodes[name].operation != self.model.opcodes[name].operation:
                    yield from islice(
                        suite.telling(name, variant), FEW if all(own.agrees(variant) for own in tests) else 0
                    )

    def _resolve(self) -> None:
        """Adopts one repair, or else takes some instructions out."""
        groups = self.round.groups[:_GROUPS]
        if len(self.fit.findings) < MAX_REPAIRS:
            involved = sorted({name for own in self.round.failed for name in own.test.live} - self.given)
            readings = (repairs.readings(self.fit.draft, self.fit.hypothesis, name) for name in involved)
            if best := self._best(chain.from_iterable(readings)):
                return self._adopt(best)
            for group in groups:
                suspects = self.round.suspects(group, self.model.halt)
                if best := self._repair(group, [name for name in suspects if name not in self.given]):
                    return self._adopt(best)
                if len(suspects) == 1 or self.given.intersection(suspects):
                    return self._give_up(group)
        return self._give_up(groups[0])

    def _repair(self, group: Group, names: Sequence[str]) -> Repair | None:
        draft, now = self.fit.draft, self.fit.hypothesis
        if not any(isinstance(own.answer, str) for own in group):
            if found := self._corrections(group, names):
                return self._untied(found)
            registers = wiring.registers_read(self.model, sorted(group[0].test.live))
            pins = {pin.note: (pin, own) for own in registers for pin in wiring.pinnings(draft, now, own)}
            if best := self._best(pin for pin, _ in pins.values() if not self.given.intersection(pin.names)):
                return self._relocated(*pins[best.note])
        passing = Counter(name for own in self.round.passed for name in own.test.live)
        misencoded = [
            name for name in names if passing[name] <= sum(name in own.test.live for own in self.round.failed)
        ]
        rewordings = (repair for name in misencoded for repair in repairs.rewordings(draft, now, name))
        if reworded := next((repair for repair in rewordings if self._is_reworded(repair, group)), None):
            return reworded
        answered = [own for own in group if not isinstance(own.answer, str)]
        return self._untied(self._corrections(answered, names)) if FEW <= len(answered) < len(group) else None

    def _drafted(self, repair: Repair) -> MachineModel | None:
        try:
            model = self.drafter.draft(repair.hypothesis).model
        except TermError:
            return None
        is_new = model.description != self.model.description
        return model if is_new and model.opcodes.keys() == self.model.opcodes.keys() else None

    def _best(self, candidates: Iterable[Repair]) -> Repair | None:
        """The one that makes the most failing tests pass, and no passing one fail."""
        scored, sample = [], self.round.sample
        for repair in candidates:
            if (model := self._drafted(repair)) and (score := sum(own.agrees(model) for own in sample)):
                scored.append((score, repair, model))
        scored.sort(key=lambda item: -item[0])
        return next((repair for _, repair, model in scored if not self.round.harms(self.model, model)), None)

    def _corrections(self, group: Group, names: Sequence[str]) -> list[Repair]:
        """Of the first for each instruction that explains the whole group, those that explain the most besides."""
        found: list[tuple[int, Repair]] = []
        for name in names:
            self.progress(f"Repairing {name}", 0, 1)
            for repair in repairs.corrections(self.fit.draft, self.fit.hypothesis, name, self.drafter.entries[name]):
                model = self._drafted(repair)
                if model and all(own.agrees(model) for own in group) and self._holds(name, group, model):
                    found.append((sum(own.agrees(model) for own in self.round.sample), repair))
                    break
        return [repair for score, repair in found if score == max(score for score, _ in found)]

    def _holds(self, name: str, group: Group, model: MachineModel) -> bool:
        """A correction must harm nothing, and one that few failures suggested must pass more like them."""
        # An instruction with a fault of its own may have passed some tests only by the fault that is corrected.
        faulty = {own[0].test.subject for own in self.round.groups} - {group[0].test.subject}
        if self.round.harms(self.model, model, faulty):
            return False
        suite = None if self.round.is_blatant(group) else Suite(Harness(model), self.rng)
        if suite and name in suite.modes and len(self.trials.run(model, suite.singles(name, QUICK, 0))[1]) >= FEW:
            return False
        return len(group) >= 2 * FEW or all(own.agrees(model) for own in self._replayed(group))

    def _replayed(self, group: Group) -> list[Answered]:
        """The instruction of the first failure again, with the same operands, but other data and other harness."""
        again = group[0].test.again
        return list(chain(*self.trials.run(self.model, [again] * _REPLAYS, _REPLAYS))) if again else []

    def _untied(self, tied: Sequence[Repair]) -> Repair | None:
        """Of corrections to several entries that explain as much, the one that leaves the fewest other faults."""
        if len(tied) < 2 or not self.may_branch:
            return next(iter(tied), None)
        costs = []
        for repair in tied:
            branch = Fitter(self.drafter, self.trials, self.rng.getrandbits(32), self.progress, repair.hypothesis)
            branch.given, branch.may_branch = set(self.given), False
            fit = branch.run(is_thorough=False)
            costs.append((len(fit.hypothesis.dropped), len(fit.findings)))
        best, *variants = (repair for repair, cost in zip(tied, costs, strict=True) if cost == min(costs))
        others = " or ".join(repair.names[0] for repair in variants)
        return (
            replace(best, note=f"The fault may lie in {others} instead: no program tells them apart.")
            if others
            else best
        )

    def _relocated(self, pin: Repair, register: Term) -> Repair:
        """The field from which a pinned register really comes, if flipping bits finds one."""
        draft = self.drafter.draft(pin.hypothesis)
        # That a sketch has a setting which the device lacks is no fault of the manual.
        unlocated = pin if pin.names[0] in draft.coded else replace(pin, kind="reading")
        if not self.drafter.route.flips_reserved:
            return unlocated
        mended = sorted((own.test for own in self.round.failed if own.agrees(draft.model)), key=lambda test: test.start)
        answers = (self.trials.ask(draft.model, test) for test in (joined(apart(mended)[:ENOUGH]), *mended[:ENOUGH]))
        bases = (base for base in answers if base.agrees(draft.model))
        found = (wiring.relocations(self.trials, draft, pin, register, base) for base in bases)
        return next(chain.from_iterable(found), unlocated)

    def _is_reworded(self, repair: Repair, group: Group) -> bool:
        """Whether the device passes the failed tests, and some that passed, when they are encoded anew."""
        passed = [own for own in self.round.passed if repair.names[0] in own.test.live][:_REPLAYS]
        model, tests = self._drafted(repair), (own.test for own in (*group[:_REPLAYS], *passed))
        return model is not None and all(self.trials.ask(model, test).agrees(model) for test in tests)

    def _adopt(self, repair: Repair) -> None:
        before, draft, failed = self.fit.draft, self.drafter.draft(repair.hypothesis), self.round.failed
        left = [own for own in failed if not own.agrees(draft.model)]
        shown = min(failed, key=lambda own: (own in left, own.test.subject not in repair.names, len(own.test.commands)))
        self.fit.findings.append(Finding(before, shown, repair))
        self.fit.hypothesis, self.fit.draft = repair.hypothesis, draft
        # After any change to a word or an address, what is left of the old tests says little.
        is_current = repair.kind == "reading" and all(own.predicted(draft.model) is not None for own in left)
        self.round.passed += [own for own in failed if own not in left]
        self.round.failed = [own for own in left if not isinstance(own.answer, str)] if is_current else []

    def _give_up(self, group: Group) -> None:
        suspects, subject, now = self.round.suspects(group, self.model.halt), group[0].test.subject, self.fit.hypothesis
        suspects = [name for name in suspects if name in self.given] or suspects
        is_certain = len(suspects) == 1 and self.round.is_blatant(group)
        if not self.round.is_blatant(group) and subject in suspects:
            # A fault that follows the operands of one instruction is its own.
            is_certain = sum(not own.agrees(self.model) for own in self._replayed(group)) >= _REPLAYS - 2
            suspects = [subject]
        self.fit.findings.append(Finding(self.fit.draft, group[0], suspects=tuple(suspects), is_certain=is_certain))
        if self.given.intersection(suspects):
            self.given -= set(suspects)
            now = replace(now, operations={name: own for name, own in now.operations.items() if name not in suspects})
        else:
            now = replace(now, dropped=now.dropped.union(suspects))
        self.fit.hypothesis, self.fit.draft, self.round.failed = now, self.drafter.draft(now), []
