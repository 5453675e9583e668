"""Gives each instruction of an accelerator its verdict, and the machine its description."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import groupby
from random import Random

from isamine.errors import InputError
from isamine.ir.blocks import updates
from isamine.ir.blocks.updates import BlockUpdate
from isamine.ir.expr import postorder
from isamine.ir.types import TermError
from isamine.knowledge.description import Description, Operation
from isamine.knowledge.entries import Entry, Findings
from isamine.knowledge.results import Attempt, Evidence, Learnt, OperandRecord, Origin, Result, Standing, Verdict
from isamine.progress import Progress
from isamine.synthesis import repair
from isamine.synthesis.machine import wiring
from isamine.synthesis.machine.drafts import Drafter, Hypothesis
from isamine.synthesis.machine.fields import bit_name
from isamine.synthesis.machine.fitting import Finding, Fit, Fitter
from isamine.synthesis.machine.suspects import SHORT
from isamine.verify.devices import Device, DeviceFault
from isamine.verify.machine import mutants
from isamine.verify.machine.harness import Harness
from isamine.verify.machine.model import MachineModel, Opcode
from isamine.verify.machine.route import ProgramRoute
from isamine.verify.machine.suite import WINDOW
from isamine.verify.machine.trials import Answered, ProgramTrials, apart, joined

_LEAST_TESTS = 2
_LISTED = 24
"""The most instructions of a failing program that a remark lists."""


@dataclass(frozen=True)
class MinedMachine:
    description: Description
    results: Sequence[Result]
    learnt: tuple[Learnt, ...] = ()
    trusted: tuple[str, ...] = ()


def mine(
    entries: Mapping[str, Entry],
    findings: Findings,
    route: ProgramRoute,
    device: Device,
    seed: int,
    progress: Progress,
    terms: Mapping[str, str] | None = None,
    is_thorough: bool = True,
) -> MinedMachine:
    """`terms` has a person's updates, by name."""
    absence, origin = device.absence, 0
    try:
        origin = 0 if absence else route.device.origin
    except DeviceFault as fault:
        absence = f"The device does not run an empty program. {fault}"
    drafter = Drafter(entries, findings, route, origin)
    start = _with_terms(drafter, terms or {})
    if absence:
        return _Verdicts(drafter, Fit(start, drafter.draft(start)), start, "none", absence).mined({})
    trials = ProgramTrials(route.device)
    fit = Fitter(drafter, trials, seed, progress, start).run(is_thorough)
    flips = dict(_flips(trials, fit, progress)) if route.flips_reserved and is_thorough else {}
    return _Verdicts(drafter, fit, start, device.evidence).mined(flips)


def _with_terms(drafter: Drafter, terms: Mapping[str, str]) -> Hypothesis:
    model, operations = drafter.draft(Hypothesis()).model, {}
    for name, update in ((name, update) for name, update in terms.items() if name in drafter.entries):
        if not (word := drafter.words[name]):
            raise InputError(f"No update can be judged for {name}, since the manual gives it no complete encoding.")
        drawn = Operation(name=name, source=drafter.entries[name].source, encoding=word, update=update)
        drafted = [model.opcodes[name].operation.model_copy(update={"update": update})] if name in model.opcodes else []
        # A sketch has its own names for the fields, and leaves out those that it has no use for.
        errors = [(_misfit(model, operation), operation) for operation in (*drafted, drawn)]
        error, operations[name] = min(errors, key=lambda pair: bool(pair[0]))
        if error:
            raise InputError(f"The update does not fit {name}: {error}.")
    return Hypothesis(operations=operations)


def _misfit(model: MachineModel, operation: Operation) -> str:
    try:
        return "" if model.replacing(operation).opcodes[operation.name].modes else "its conditions never hold"
    except TermError as error:
        return str(error)


def _flips(trials: ProgramTrials, fit: Fit, progress: Progress) -> Iterator[tuple[str, str]]:
    """For each instruction with reserved bits that matter, a sentence."""
    model = fit.draft.model
    for done, (name, opcode) in enumerate(model.opcodes.items()):
        progress("Flipping reserved bits", done, len(model.opcodes))
        using = (own.test for own in fit.round.passed if name in own.test.live and own.test.subject != model.halt)
        tests = apart(test for test in using if len(test.commands) < 100 and test.start < 1 << 18)[:24]
        if tests and (base := trials.ask(model, joined(tests))).agrees(model):
            found = list(wiring.mattering(trials, model, base, name, wiring.reserved_bits(opcode.operation.encoding)))
            kinds = (("change its result", False), ("make the device fail", True))
            bits = {what: [bit for bit, own in found if isinstance(own.answer, str) == fails] for what, fails in kinds}
            said = [f"{_spans(own, model.description.registers)} {what}" for what, own in bits.items() if own]
            if said:
                yield name, f"Of the bits that the manual reserves or omits, {', and '.join(said)}. They are kept at 0."


def _spans(bits: Sequence[int], registers: Sequence[str]) -> str:
    runs = ([bit for _, bit in run] for _, run in groupby(enumerate(sorted(bits)), lambda pair: pair[1] - pair[0]))
    return ", ".join(bit_name(run[0], registers, run[-1]) for run in runs)


class _Verdicts:
    def __init__(self, drafter: Drafter, fit: Fit, start: Hypothesis, evidence: Evidence, absence: str = "") -> None:
        self.drafter, self.fit, self.start, self.evidence, self.absence = drafter, fit, start, evidence, absence
        self.model, self.harness = fit.draft.model, Harness(fit.draft.model)
        self.stated = drafter.draft(Hypothesis(fit.hypothesis.answers))
        """What the manual says, as the device has shown it is to be read."""
        self._survivor = cache(self._find_survivor)
        self.counts = Counter(name for own in fit.round.passed for name in own.test.live)
        self.refuted: Standing = "disputed" if evidence == "simulator" else "contradicted"

    def mined(self, flips: Mapping[str, str]) -> MinedMachine:
        results = [self._result(name, entry, flips.get(name)) for name, entry in self.drafter.entries.items()]
        operations = [self._operation(result) for result in results if result.term]
        loaders = (f"{array} is set by {own.mode.name}" for array, own in self.harness.loaders.items())
        observers = (f"{array} is read by {own.mode.name}" for array, (own, _) in self.harness.observers.items())
        said = ", ".join([*loaders, *observers])
        trusted = (
            (f"State is reached only by the machine's own instructions: {said}.",) if said and not self.absence else ()
        )
        return MinedMachine(self.model.description.having(*operations), results, tuple(self._learnt()), trusted)

    def _learnt(self) -> Iterator[Learnt]:
        """The answers that the device has chosen against the first guess."""
        for question, answer in self.fit.hypothesis.answers.items():
            names = [name for name, asked in self.fit.draft.questions.items() if question in asked]
            confirmed = [name for name in names if self.counts[name]]
            counts = {"entries": len(names), "confirmed": len(confirmed), "examples": tuple(confirmed[:3])}
            yield Learnt.model_validate({"question": question, "answer": answer, "basis": "device", **counts})

    def _operation(self, result: Result) -> Operation:
        own, stated = self.model.opcodes[result.name].operation, self.stated.model.opcodes.get(result.name)
        is_reworded = any(found.repair and found.repair.kind == "word" for found in self._findings(result.name))
        return own.model_copy(
            update={
                "verdict": "accepted" if result.verdict == "accepted" else "untested",
                "evidence": result.evidence,
                "disputed": result.manual == "disputed",
                "stated": stated.operation.update
                if stated and result.manual == "disputed" and not is_reworded
                else None,
            }
        )

    def _findings(self, name: str) -> list[Finding]:
        found = self.fit.findings
        return [own for own in found if name in (own.repair.names if own.repair else own.suspects)]

    def _verdict(self, name: str) -> tuple[Verdict, str | None]:
        if name in self.fit.hypothesis.dropped:
            found = self._findings(name)[-1]
            if isinstance(found.failure.answer, str):
                return (
                    "inconclusive",
                    f"The device fails on a program with {', '.join(found.suspects)}. {found.failure.answer}",
                )
            if len(found.suspects) > 1:
                return (
                    "inconclusive",
                    f"The device disagrees with one of {', '.join(found.suspects)}, and no program tells which.",
                )
            if not found.is_certain:
                return (
                    "inconclusive",
                    "The device disagrees with a few of its tests, perhaps through another instruction.",
                )
            return "rejected", "The device refuted its update, and every small change to that."
        if name not in self.model.opcodes:
            return "unproposed" if self.drafter.words[name] else "untested", self.fit.draft.missing[name]
        if self.absence:
            return "untested", self.absence
        if wrong := self._survivor(name):
            return "inconclusive", f"Too little can be set or read to tell it from: {wrong.splitlines()[-1].strip()}"
        if self._telling_tests(name) >= (1 if self.model.opcodes[name].update == BlockUpdate() else _LEAST_TESTS):
            return "accepted", None
        return "inconclusive", f"No program can test it: {self._obstacle(self.model.opcodes[name])}."

    def _telling_tests(self, name: str) -> int:
        """Its own, or for configuration those of its users. Tests that a plain mutant passes show nothing."""
        tests = (own.test for own in self.fit.round.passed if name in own.test.live)
        subjects = Counter(test.subject for test in tests if test.subject)
        if any(block.array.shape for block in self.model.opcodes[name].update.blocks):
            return subjects[name]
        return sum(count for subject, count in subjects.items() if not self._survivor(subject))

    def _find_survivor(self, name: str) -> str | None:
        tests = [own for own in self.fit.round.passed if own.test.subject == name and own.test.again]
        return mutants.survivor(self.model, name, tests, Random(0)) if tests else None

    def _obstacle(self, opcode: Opcode) -> str:
        blocks, memory = opcode.update.blocks, self.model.memory
        reads = {updates.array_of(term) for block in blocks for term in block.reads} - {memory}
        writes = {block.array for block in blocks if block.array.shape} - {memory}
        if unset := sorted(map(str, reads - self.harness.loaders.keys() - writes)):
            return f"no instruction with known semantics sets {unset[0]}"
        if unseen := sorted(map(str, writes - self.harness.observers.keys())):
            return f"no instruction with known semantics brings {unseen[0]} to memory"
        is_configuration = blocks and not any(block.array.shape for block in blocks)
        return (
            "no tested instruction uses what it sets"
            if is_configuration
            else "its operands or its configuration cannot be set up"
        )

    def _result(self, name: str, entry: Entry, flips: str | None) -> Result:
        verdict, reason = self._verdict(name)
        opcode, stated = self.model.opcodes.get(name), self.stated.model.opcodes.get(name)
        is_given = (
            name in self.start.operations and self.fit.hypothesis.operations.get(name) == self.start.operations[name]
        )
        is_coded, findings = name in self.stated.coded, self._findings(name)
        # The manual is not to blame for a word that a person wrote.
        has_own_word = name not in self.drafter.route.encodings
        blameless = ("reading",) if has_own_word else ("reading", "word")
        faults = [own for own in findings if verdict == "accepted" and own.repair and own.repair.kind not in blameless]
        has_floats = stated and any(term.format for term in postorder(stated.update.terms))
        faults += findings[-1:] if verdict == "rejected" and is_coded and has_own_word and not has_floats else []
        origin: Origin = "user" if is_given else "repair" if faults else "manual" if is_coded else "search"
        standing: Standing = "confirmed" if origin == "manual" and verdict == "accepted" else "unchecked"
        standing = self.refuted if faults else standing if entry.pseudocode else "absent"
        term = opcode.operation.update if opcode and verdict in ("accepted", "untested") else None
        shown = faults[0] if faults else None
        edited = self.fit.hypothesis.texts.get(name) if faults and name not in self.fit.hypothesis.operations else None
        word = known.operation.encoding if (known := opcode or stated) else self.drafter.words[name]
        answers = self.fit.hypothesis.answers
        remarks = [*(_remark(own, name) for own in faults), flips]
        remarks += [own.repair.note for own in findings if own.repair and own not in faults]
        remarks += [
            f"The device disagrees with this program: {_listing(own.failure)}" for own in findings[-1:] if reason
        ]
        return Result(
            name=name,
            source=entry.source,
            verdict=verdict,
            evidence=self.evidence if verdict in ("accepted", "rejected") else "none",
            origin=origin if term else None,
            manual=standing,
            limits=tuple(self._limits(opcode)) if opcode and verdict == "accepted" else (),
            reason=reason,
            term=term,
            reading={
                asked: answers.get(asked, options[0])
                for asked, options in self.fit.draft.questions.get(name, {}).items()
                if not is_coded or asked in answers
            },
            inputs=self.counts[name],
            counterexample=shown.failure.counterexample(shown.before.model, name) if shown else None,
            stated=stated.operation.update if stated and faults else None,
            edits=repair.line_edits(entry.pseudocode, edited) if edited and entry.pseudocode else (),
            remarks=tuple(dict.fromkeys(filter(None, remarks))),
            description=entry.description,
            pseudocode=entry.pseudocode,
            attempts=tuple(self._attempts(name, findings, origin, term, verdict)),
            reads=tuple(
                OperandRecord(name=own, bits=field.type.bits)
                for own, field in (opcode.fields if opcode else {}).items()
            ),
            encodings=(word,) if word else entry.encodings,
        )

    def _attempts(
        self, name: str, findings: Sequence[Finding], origin: Origin, term: str | None, verdict: Verdict
    ) -> Iterator[Attempt]:
        for found in findings:
            tried, model = found.before.model.opcodes[name].operation, found.before.model
            first: Origin = "manual" if name in found.before.coded else "search"
            yield Attempt(
                origin="user" if tried == self.start.operations.get(name) else first,
                term=tried.update,
                verdict="inconclusive"
                if isinstance(found.failure.answer, str) or not (found.repair or found.is_certain)
                else "rejected",
                reason=found.failure.answer
                if isinstance(found.failure.answer, str)
                else "The device gives other results.",
                counterexample=found.failure.counterexample(model, name),
            )
        if term:
            yield Attempt(origin=origin, term=term, verdict=verdict)

    def _limits(self, opcode: Opcode) -> Iterator[str]:
        name, tests = opcode.name, [own.test for own in self.fit.round.passed]
        own = [test.live for test in tests if test.subject == name] or [
            test.live for test in tests if name in test.live
        ]
        if others := sorted(frozenset.intersection(*own) - {name}):
            yield f"Every test of it also runs {', '.join(others)}. No program shows a difference that those undo."
        tested = {mode for mode in self.harness.modes if mode.name == name and self.harness.can_test(mode)}
        allowed = {mode for mode in self.harness.modes if mode.name == name}
        if left := allowed - tested:
            yield f"{len(left):,} of its {len(allowed):,} modes leave nothing that a program can read."
        drawn = self.drafter.words[name]
        open_bits = sum(field.mask for field in drawn.fields if field.value is None) if drawn else 0
        if unused := [bit for bit in range(open_bits.bit_length()) if (open_bits & ~opcode.word.open) >> bit & 1]:
            yield f"Only 0 was tried in {_spans(unused, self.model.description.registers)}, whose use is not known."
        commands = [command for test in tests for command in test.commands[:SHORT] if command.name == name]
        tried = {field: max((own.fields.get(field, 0) for own in commands), default=0) for field in opcode.fields}
        used = set(map(updates.name_of, updates.parameters(*opcode.update.terms)))
        partly = [
            f"{field} up to {most:,}"
            for field, most in tried.items()
            if field in used and most <= opcode.fields[field].high // 2
        ]
        if partly:
            yield f"The tests have only {', '.join(partly)}."
        if large := [str(array) for array in self.harness.observers if array.size > WINDOW]:
            yield f"Stray writes were looked for in only the first {WINDOW:,} elements of {', '.join(large)}."
        if any(term.format for block in opcode.update.blocks for term in block.reads):
            yield "Only finite floats of moderate size were tried."


def _remark(found: Finding, name: str) -> str:
    note = found.repair.note if found.repair else ""
    return f"{note} A program that shows it: {_listing(found.failure)}".strip()


def _listing(failure: Answered) -> str:
    commands = failure.test.commands
    return "; ".join(map(str, commands[-_LISTED:])) + f" (the last {_LISTED} of {len(commands):,})" * (
        len(commands) > _LISTED
    )
