"""The test plan of a deciding run: which inputs a term must agree with the device on."""

from collections.abc import Sequence
from itertools import islice

import numpy as np
from numpy.random import Generator

from isamine.ir import equivalence, floats
from isamine.ir.operands import READ
from isamine.ir.semantics import Semantics
from isamine.ir.terms import CONST, literal
from isamine.ir.types import Float, Rows
from isamine.verify import branch_coverage, directed, exhaustive, inputs, surviving_mutants
from isamine.verify.comparison import says_approximate
from isamine.verify.edge_values import EDGES, edges
from isamine.verify.instructions import Instruction
from isamine.verify.rare_results import RareResults, neighbours
from isamine.verify.restricted import RestrictedInstruction

DECIDING = 4096
ROWS_PER_IMMEDIATE = 32
_WIDEST_WALK = 512
_FEW, _LANES, _CROSSINGS = 4, 32, 256
_EFFECTS = 8


class TestPlan:
    """The rows that a term needs beyond the drawn ones. A trial runs them, and a bundle carries them."""

    def __init__(self, instruction: Instruction, semantics: Semantics, searched: bool) -> None:
        self.instruction, self.semantics, self.searched = instruction, semantics, searched
        self.none = semantics.signature.reads.pack([])
        is_restricted = isinstance(instruction, RestrictedInstruction)
        self.is_ranged = is_restricted and says_approximate(instruction.entry)
        """Whether it is an approximation that holds on a stated range. A row from outside would refute a right term."""
        sweep = None if self.is_ranged else exhaustive.sweep(semantics)
        self.is_exhaustive, self.swept = sweep is not None, self.none if sweep is None else sweep
        self.rare = None if is_restricted else RareResults(semantics)
        self.coverage = branch_coverage.BranchCoverage()

    def directed(self) -> Rows:
        """The directed tests, and the neighbours of those that give a rare result."""
        if self.rare is None:
            return self.none
        rows = directed.tests(self.semantics, self.instruction.immediates)
        return np.concatenate([rows, self.rare.around(rows)])

    def around_effects(self, rows: Rows) -> Rows:
        """The neighbours of inputs on which a part of a searched term has a rare effect."""
        seeds = surviving_mutants.rare_effects(self.semantics, rows) if self.searched and self.rare else iter(())
        rng = inputs.generator("effects")
        distinct = {seed.tobytes(): seed for seed in islice(() if self.is_exhaustive else seeds, _EFFECTS)}
        return np.concatenate([self.none, *(neighbours(self.semantics.signature, s, rng) for s in distinct.values())])

    def beside(self, rows: Rows, drawn: Rows) -> Rows:
        """A few of these rows, with each edge value in each float in turn, and with some operands of drawn rows."""
        if self.rare is None or not len(rows):
            return self.none
        signature, few, rng = self.semantics.signature, rows[:: -(-len(rows) // _FEW)], inputs.generator("beside")
        data = {operand.name for operand in signature.data}
        views = [view for view in self.semantics.views if isinstance(view.type, Float) and view.name in data]
        cells = [inputs.RowCell.read_by(signature, v, k) for v in views for k in range(min(v.bits // v.stride, _LANES))]
        varied = [c.put(few.repeat(EDGES, axis=0), np.tile(edges(c.type), len(few))) for c in cells if c]
        crossed = few.repeat(_CROSSINGS, axis=0)
        for columns in signature.reads.columns.values():
            chosen = rng.random(len(crossed)) < 0.5
            crossed[chosen, columns] = rng.choice(drawn[:, columns], chosen.sum())
        return inputs.finish(signature, np.concatenate([*varied, crossed]))

    def solved(self, rows: Rows, alternatives: Sequence[Semantics] = ()) -> Rows:
        """What the solver adds to some rows. What it could not decide is then in `coverage`."""
        if not self.is_exhaustive:
            self.coverage = branch_coverage.cover(self.semantics, rows, self.is_ranged)
        semantics, coverage = self.semantics, self.coverage
        if self.is_ranged or coverage.unreached:
            return self.none
        for alternative in alternatives:
            coverage.inputs += equivalence.compare(semantics, alternative, rows).solved
        if self.rare is None:
            return semantics.signature.reads.pack(coverage.inputs)
        if self.searched:
            surviving_mutants.separate(semantics, rows, coverage)
        if not self.is_exhaustive:
            coverage.inputs += self.rare.outliers(rows)
        made = semantics.signature.reads.pack(coverage.inputs)
        return np.concatenate([self.rare.around(made), made])


def deciding_inputs(semantics: Semantics, rng: Generator) -> Rows:
    """Inputs in the lane types of the semantics and around their constants, with every immediate."""
    signature, views = semantics.signature, semantics.views
    types = [term.type for term in semantics.terms if term.op is READ]
    constants = [literal(term) for term in semantics.terms if term.op is CONST]
    count = max(DECIDING, ROWS_PER_IMMEDIATE * min(inputs.combinations(signature), 4096))
    # Random values say little of an operand that is taken whole, or bit by bit: each bit must get its turn.
    walked = {view.name for view in views if not 1 < view.type.bits <= 64 and 64 < view.bits <= _WIDEST_WALK}
    walks = [inputs.walking(signature, operand, rng) for operand in signature.inputs if operand.name in walked]
    formats = {view.name: view.type for view in views if isinstance(view.type, Float)}
    products = dict.fromkeys(term.format for term in semantics.terms if term.op in (floats.FMUL, floats.FMA))
    tiny = [inputs.underflowing(signature, formats, format, rng) for format in products if format and formats]
    return np.concatenate([inputs.generate(signature, count, rng, types, constants), *tiny, *walks])
