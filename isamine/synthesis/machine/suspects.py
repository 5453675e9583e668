"""Tells from the tests that pass and those that fail which instructions may be at fault."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass, field

from isamine.grouping import grouped
from isamine.verify.machine.model import MachineModel
from isamine.verify.machine.trials import Answered

SHORT = 200
"""A test of more commands is shrunk before repairs are tried on it, and no repair is checked against it."""
FEW = 3
"""Fewer failures may be a rare fault of any instruction in them."""
_KEPT = 16
"""Passing tests of each instruction that a repair must keep passing."""
Group = Sequence[Answered]
"""The failing tests of one instruction, the shortest first."""


@dataclass
class Round:
    """The outcome of testing a description."""

    passed: list[Answered] = field(default_factory=list)
    failed: list[Answered] = field(default_factory=list)

    def is_blatant(self, group: Group) -> bool:
        """Whether at least a fifth of its instruction's tests fail."""
        return 4 * len(group) >= sum(own.test.subject == group[0].test.subject for own in self.passed)

    @property
    def groups(self) -> list[Group]:
        """The blatant ones, those that rest on the fewest instructions first. If there are none, the largest first."""
        by_subject = grouped((own.test.subject, own) for own in self.failed).values()
        groups: list[Group] = [sorted(group, key=lambda own: len(own.test.commands)) for group in by_subject]
        if blatant := list(filter(self.is_blatant, groups)):
            return sorted(blatant, key=lambda group: (not group[0].test.subject, len(group[0].test.live)))
        return sorted(groups, key=lambda group: (not group[0].test.subject, -len(group)))

    @property
    def sample(self) -> list[Answered]:
        return [
            own for group in grouped((own.test.subject, own) for own in self.failed).values() for own in group[:_KEPT]
        ]

    def cleared(self, group: Group) -> set[str]:
        """Those that carry data in the tests of an instruction that fails none, or too few to explain the group."""
        variants = self.groups if self.is_blatant(group) else [[own] for own in self.failed]
        failing = {own[0].test.subject for own in variants}
        clean = (own.test for own in self.passed if own.test.subject not in failing and own.test.has_data)
        cleared = {name for test in clean for name in test.live}
        return cleared if self.is_blatant(group) else cleared - failing

    def suspects(self, group: Group, halt: str | None) -> list[str]:
        """The instructions that all these failures rest on. The likeliest are first."""
        shared = frozenset.intersection(*(own.test.live for own in group)) or group[0].test.live
        shared |= {halt} if halt and not self.passed else set()
        counts, subject = Counter(name for own in self.failed for name in own.test.live), group[0].test.subject
        uncleared = shared - self.cleared(group) or shared & {subject} or shared
        return sorted(uncleared, key=lambda name: (-counts[name], name != subject, name))

    def harms(self, old: MachineModel, new: MachineModel, ignoring: Container[str] = ()) -> bool:
        """Whether a change makes a passing test fail, other than those of some instructions."""
        changed = {name for name, opcode in new.opcodes.items() if opcode.operation != old.opcodes[name].operation}
        affected = (own for own in self.passed if own.test.live & changed and len(own.test.commands) <= SHORT)
        kept = grouped((own.test.subject, own) for own in affected if own.test.subject not in ignoring).values()
        return not all(own.agrees(new) for group in kept for own in group[:_KEPT])
