"""The verifier: puts proposals for one instruction to the device, and accepts or rejects them."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import log2

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from isamine.ir import floats
from isamine.ir.evaluate import evaluate
from isamine.ir.operands import Signature
from isamine.ir.semantics import Semantics
from isamine.ir.types import Rows
from isamine.knowledge.results import Counterexample, Verdict
from isamine.verify import inputs, unprobed_state
from isamine.verify.comparison import Differences, differences, says_approximate
from isamine.verify.devices import Device, DeviceFault
from isamine.verify.instructions import Instruction
from isamine.verify.plans import DECIDING, TestPlan, deciding_inputs
from isamine.verify.recorded import Unanswered, answerable, draw

EXAMPLES = 512
OTHER_NANS = "Where the result is a NaN, its sign and payload may differ from the device's."
APPROXIMATES = "It approximates the term."
_UNDIRECTED = "The recorded answers lack some of the directed tests."
_NO_NEIGHBOURS = "The recorded answers lack the neighbours of some unusual inputs."
_MOST_UNDECIDED = 3
_GLANCE = 24
_UNDEFINED = re.compile(r"\b(undefined|unspecified|indeterminate|unpredictable)\b", re.IGNORECASE)

Refutes = Callable[[Rows, Rows], NDArray[np.bool_]]
"""From inputs and the device's answers, which rows refute a claim."""


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    reason: str = ""
    counterexample: Counterexample | None = None
    limits: tuple[str, ...] = ()
    inputs: int = 0
    """How many rows the deciding run had."""
    exhaustive: bool = False


class Trial:
    """Holds the examples that proposers may see. A deciding run draws its own inputs, anew each time."""

    def __init__(self, instruction: Instruction, device: Device, seed: int) -> None:
        assert instruction.signature
        self.instruction, self.device, self.seed = instruction, device, seed
        self.signature: Signature = instruction.signature
        self.decisions = 0
        self.approximate = says_approximate(instruction.entry)
        self.kept: tuple[Rows, Rows] | None = None
        self.lane_widths: list[int] = []
        """The widths that a term's lanes may have, if the machine's state dictates any."""

    @property
    def examples(self) -> tuple[Rows, Rows]:
        """Inputs and the device's answers, observed when they are first needed. Counterexamples come first."""
        if self.kept is None:
            fresh = partial(inputs.generate, self.signature, EXAMPLES, self.random("examples"))
            rows = draw(self.device, self.instruction, "examples", fresh)
            answers = self.observe(rows)
            if (self.observe(rows[::-1])[::-1] != answers).any():
                raise DeviceFault("The device gives different results for the same operands.")
            self.kept = rows, answers
        return self.kept

    @property
    def inputs(self) -> Rows:
        return self.examples[0]

    @property
    def answers(self) -> Rows:
        return self.examples[1]

    def learn(self, rows: Rows, answers: Rows) -> None:
        """Puts counterexamples before the examples."""
        self.kept = np.concatenate([rows, self.inputs]), np.concatenate([answers, self.answers])

    def random(self, *purpose: object) -> Generator:
        return inputs.generator(self.seed, self.instruction.key, *purpose)

    def observe(self, rows: Rows) -> Rows:
        return self.device.run(self.instruction, rows)

    def compare(self, semantics: Semantics, rows: Rows, answers: Rows) -> Differences:
        return differences(semantics, rows, answers, self.approximate)

    def wrong(self, semantics: Semantics, rows: slice = slice(None)) -> Rows:
        """The result bits that semantics get wrong on the examples."""
        return self.compare(semantics, self.inputs[rows], self.answers[rows]).wrong

    def fits(self, semantics: Semantics) -> bool:
        """Whether semantics agree with the examples. Counterexamples come first among those, so most fail fast."""
        return not any(self.wrong(semantics, part).any() for part in (slice(_GLANCE), slice(_GLANCE, None)))

    def error(self, semantics: Semantics, rows: int = 64) -> float:
        """The share of result bytes that semantics get wrong on the first examples."""
        return float(self.wrong(semantics, slice(rows)).astype(bool).mean())

    def judge(self, semantics: Semantics, alternatives: Sequence[Semantics] = (), searched: bool = True) -> Judgement:
        """The verdict on semantics. Alternatives that fit the examples as well steer inputs to where they differ.

        Whatever is not the manual's own text counts as `searched`: it was made to fit, so it must pass more.
        """
        if semantics.signature != self.signature:
            return Judgement("rejected", "It is for other operands.")
        if (wrong := np.asarray(self.wrong(semantics).any(axis=1))).any():
            return self._rejection(semantics, self.inputs[wrong], self.answers[wrong])
        self.decisions += 1
        fresh = partial(deciding_inputs, semantics, self.random("deciding", self.decisions))
        drawn = draw(self.device, self.instruction, "deciding", fresh)
        plan = TestPlan(self.instruction, semantics, searched)
        limits, odd_nans = list(self._limits(semantics)), list[Rows]()

        def batches() -> Iterator[Rows]:
            fixed = plan.directed()
            # A manual's text keeps its acceptance by answers that were recorded without these rows.
            asked = fixed if searched else answerable(self.device, self.instruction, fixed)
            limits.extend([_UNDIRECTED] * (len(asked) < len(fixed)))
            yield np.concatenate([drawn, asked, plan.swept])
            # The solver is spared a proposal that plain inputs refute.
            tested = np.concatenate([drawn[:DECIDING], asked, plan.swept, drawn[DECIDING:]])
            yield (solved := plan.solved(tested, alternatives))
            # A wrong bit that only makes another NaN here may show in a number nearby, as in a lane that is masked off.
            near = plan.beside(np.concatenate([plan.none, *odd_nans]), drawn)
            near = np.concatenate([near, plan.around_effects(np.concatenate([tested, solved]))])
            yield (asked := answerable(self.device, self.instruction, near))
            limits.extend([_NO_NEIGHBOURS] * (len(asked) < len(near)))

        count, worst = 0, 0.0
        for rows in filter(len, batches()):
            answers = self.observe(rows)
            wrong_bits, other_nans, error = self.compare(semantics, rows, answers)
            if (wrong := np.asarray(wrong_bits.any(axis=1))).any():
                self.learn(rows[wrong][:4], answers[wrong][:4])
                return self._rejection(semantics, rows[wrong], answers[wrong])
            limits += [OTHER_NANS] * bool(other_nans.any())
            odd_nans.append(rows[other_nans])
            count, worst = count + len(rows), max(worst, error)
        if (coverage := plan.coverage).unreached:
            return Judgement("inconclusive", f"No input could be found to test `{repr(coverage.unreached[0])[:200]}`.")
        if worst:
            limits.append(f"{APPROXIMATES} The largest relative error measured is 2^{log2(worst):.2f}.")
        limits += [f"No input showed the effect of `{repr(term)[:200]}`." for term in coverage.unobserved]
        limits += [
            f"No input tells `{repr(term)[:200]}` from `{repr(other)[:200]}`, and the solver could not compare them."
            for term, other in coverage.undecided[:_MOST_UNDECIDED]
        ]
        return Judgement("accepted", limits=tuple(dict.fromkeys(limits)), inputs=count, exhaustive=plan.is_exhaustive)

    def _limits(self, semantics: Semantics) -> Iterator[str]:
        yield from self.instruction.limits
        entry = self.instruction.entry
        yield from unprobed_state.unread(entry, self.signature)
        said = [entry.description, *(declaration.result.description for declaration in entry.declarations)]
        if any(_UNDEFINED.search(text) for text in said):
            yield "The manual leaves some results undefined. The term gives what this device and toolchain returned."
        computing = [term for term in semantics.terms if any(part.format for part in (term, *term.args))]
        if any(term.op.rounds or term.op is floats.TO_INTEGER or term.high == 1 for term in computing):
            yield "Only the default floating-point mode was probed, and exception flags were not checked."
        if self.instruction.compiled and any(term.op in (floats.FADD, floats.FMUL, floats.FMA) for term in computing):
            yield "Where several operands are NaNs, the one returned depends on the order that the compiler chose."

    def _rejection(self, semantics: Semantics, rows: Rows, answers: Rows) -> Judgement:
        return Judgement("rejected", "The device gives another result.", self._described(semantics, rows, answers))

    def _described(self, semantics: Semantics, rows: Rows, answers: Rows) -> Counterexample:
        """The plainest of some refuting rows."""
        plainest, reads, writes = inputs.lightest(rows), self.signature.reads, self.signature.writes
        row, device = rows[plainest], writes.hexadecimal(answers[plainest])
        claimed = writes.hexadecimal(evaluate(semantics, row[None])[0])
        return Counterexample(inputs=reads.hexadecimal(row), device=device, claimed=claimed)

    def minimal(self, semantics: Semantics, refutes: Refutes) -> Counterexample | None:
        """A refuting example in which no set bit can be cleared."""
        rows, answers, example = self.inputs, self.answers, None
        while len(rows) and (found := refutes(rows, answers)).any():
            example = self._described(semantics, rows[found], answers[found])
            rows = _lighter(self.signature, rows[found][inputs.lightest(rows[found])])
            try:
                answers = self.observe(rows) if len(rows) else answers
            except Unanswered:  # The next bundle asks for these rows.
                break
        return example


def _lighter(signature: Signature, row: Rows) -> Rows:
    """The row with each aligned run of bits cleared, at every scale, as far as the immediates stay valid."""
    bits = np.unpackbits(row, bitorder="little")
    set_bits = np.flatnonzero(bits)
    scales = range(len(bits).bit_length())
    runs = [(start, 1 << scale) for scale in scales for start in np.unique(set_bits >> scale << scale)]
    candidates = np.tile(bits, (min(len(runs), 2048), 1))
    for candidate, (start, length) in zip(candidates, reversed(runs), strict=False):
        candidate[start : start + length] = 0
    rows: Rows = np.packbits(candidates, axis=1, bitorder="little")
    is_valid = (inputs.finish(signature, rows.copy()) == rows).all(axis=1)
    return np.asarray(rows[is_valid & inputs.has_valid_immediates(signature, rows)])
