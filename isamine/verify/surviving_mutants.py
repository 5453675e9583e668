"""Makes the device choose between a searched term and each term that is one step from it.

Search stops at the first term that fits. A mutant of it, or the term with a part left out, may fit just as well, and
then nothing says which of the two the device computes. For each such survivor, this finds an input that parts them.
"""

from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from random import Random

import numpy as np

from isamine.ir import equivalence, smt
from isamine.ir.evaluate import evaluate, values
from isamine.ir.expr import substitute
from isamine.ir.printer import show
from isamine.ir.semantics import Lanes, Semantics
from isamine.ir.terms import Term
from isamine.ir.types import Rows
from isamine.verify import inputs, mutants
from isamine.verify.boundaries import BoundarySearch
from isamine.verify.branch_coverage import BranchCoverage

MOST = 64
"""The mutants of one output. Of a larger term's, so many are drawn."""
_COMBINATIONS = 1 << 16
_RANDOM = 64
_BATCHES = (32, 512, 4096)
"""Most mutants fall to the first rows, so the others are evaluated only for those that do not."""


def separate(semantics: Semantics, rows: Rows, coverage: BranchCoverage) -> None:
    """Adds to the coverage an input for each mutant that the rows do not tell apart, unless it is proved the same."""
    batches = [batch for batch in np.split(rows, _BATCHES) if len(batch)]
    results = cache(lambda number: evaluate(semantics, batches[number]))

    def is_told(mutant: Semantics, numbers: range) -> bool:
        return any((evaluate(mutant, batches[number]) != results(number)).any() for number in numbers)

    early, late = range(len(batches))[:2], range(len(batches))[2:]
    for output, changed, term, replacement in _mutants(semantics):
        mutant = mutants.with_output(semantics, output, changed)
        if is_told(mutant, early) or _is_harmless(semantics, output, term, replacement) or is_told(mutant, late):
            continue
        solve = partial(_parting_input, semantics, output, changed, rows, is_hopeless=bool(coverage.undecided))
        found = equivalence.compare(semantics, mutant, solve=solve)
        if found.verdict == "different":
            coverage.inputs += found.solved
        elif found.verdict == "undecided":
            coverage.undecided.append((term, replacement))


def rare_effects(semantics: Semantics, rows: Rows) -> Iterator[Rows]:
    """For each part of a term that random inputs do not need, the first of the rows that does.

    Such a part may have been fitted to that one input, and be wrong on the others that it acts on.
    """
    batches = [inputs.uniform(semantics.signature, _RANDOM, inputs.generator("effects")), *np.split(rows, _BATCHES[1:])]
    results = cache(lambda number: evaluate(semantics, batches[number]))
    for output, changed, term, replacement in _mutants(semantics):
        mutant = mutants.with_output(semantics, output, changed)
        for number, batch in enumerate(batches if replacement in term.args else ()):
            if len(batch) and (parted := (evaluate(mutant, batch) != results(number)).any(axis=1)).any():
                yield from batch[parted][: bool(number)]
                break


def _parting_input(semantics: Semantics, output: Lanes, changed: Lanes, rows: Rows, is_hopeless: bool) -> smt.Answer:
    """Once the solver has failed on a term's multipliers or rounding, it is not given them again."""
    signature, nan, bits = semantics.signature, semantics.nan, output.type.bits
    # In a lane that reads the same bits and does the same with them, the two are one term.
    pairs = ((output.lane(number), changed.lane(number)) for number in range(output.count))
    differing = list(islice(((ours, theirs) for ours, theirs in pairs if ours is not theirs), 3))
    effort = smt.EFFORT
    if differing and any(map(equivalence.is_hard, semantics.terms)):
        effort //= 4
        ours, theirs = differing[0]
        if (found := BoundarySearch(signature, rows, nan).separate(ours, theirs, bits, ours)) is not None:
            return found
        if is_hopeless:
            return "unknown"
    if len(differing) > 2:
        return smt.separate_lanes(signature, output, changed, nan, effort)
    answers = (smt.separate_terms(signature, ours, theirs, bits, nan, effort) for ours, theirs in differing)
    return next((answer for answer in answers if answer != "never"), "never")


def _mutants(semantics: Semantics) -> Iterator[tuple[Lanes, Lanes, Term, Term]]:
    """They depend on the term alone, so that a second bundle answers what the first was found to lack."""
    rng = Random(show(semantics))
    for output in semantics.outputs:
        seen = {output.body}
        for term, replacement in mutants.changes(output, rng):
            if (changed := mutants.applied(output, term, replacement)) and changed.body not in seen:
                seen.add(changed.body)
                yield output, changed, term, replacement
            if len(seen) > MOST:
                break


def _is_harmless(semantics: Semantics, output: Lanes, term: Term, replacement: Term) -> bool:
    """Whether a small proof shows that a change ends before it reaches a multiplier or a rounder."""
    dominators, _ = equivalence.post_dominators(output.body, term)
    if not dominators or equivalence.is_hard(replacement):
        return False
    signature, change = semantics.signature, {term: replacement}
    varying = output.varying(but=[operand.name for operand in signature.immediates])
    # What depends on immediates alone is compared on all their values. The small proof would not know their ranges.
    for dominator in [dominator for dominator in dominators if dominator not in varying][-1:]:
        rows = inputs.uniform(signature, min(inputs.combinations(signature), _COMBINATIONS), inputs.generator())
        operands = signature.reads.split(rows)
        before, after = values(dominator, None, operands), values(substitute(dominator, change), None, operands)
        if len(rows) < _COMBINATIONS and (before == after).all():
            return True
    return equivalence.is_masked(output, dominators[-1], change, semantics.nan)
