"""Compares what semantics predict with what a device answered."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from isamine.ir import floats
from isamine.ir.evaluate import evaluate
from isamine.ir.operands import narrowed
from isamine.ir.rounding import is_nan, reals
from isamine.ir.semantics import Semantics
from isamine.ir.types import Float, Rows
from isamine.knowledge.entries import Entry

TOLERANCE = 2.0**-7
"""The relative error of the coarsest estimates that instruction sets offer."""
_APPROXIMATE = re.compile(r"approximat|\bapprox\b|estimate|relative error|(?<![.\d])[1-9][\d.]*\s?ULP", re.IGNORECASE)
_APPROXIMATED = {floats.FDIV, floats.SQRT, *floats.FUNCTIONS.values()}


class Differences(NamedTuple):
    wrong: Rows
    """The result bits that the semantics get wrong."""
    other_nans: NDArray[np.bool_]
    """The rows in which arithmetic made NaNs that differ from the device's. A verdict must then say so."""
    error: float
    """The largest relative error of an approximation. A verdict must state it."""


def says_approximate(entry: Entry) -> bool:
    """Only the manual can excuse an instruction from being exact."""
    return bool(_APPROXIMATE.search(f"{entry.description} {entry.code}"))


def _computes(semantics: Semantics) -> bool:
    """Whether it does arithmetic on its operands. Arithmetic on constants must not pass a mask off as some NaN."""
    arithmetic = {term for term in semantics.terms if term.op.rounds}
    return bool(arithmetic) and arithmetic <= {term for output in semantics.outputs for term in output.varying()}


def differences(semantics: Semantics, inputs: Rows, answers: Rows, approximate: bool = False) -> Differences:
    predicted = evaluate(semantics, inputs)
    wrong, other_nans, error = predicted ^ answers, np.zeros(len(inputs), bool), 0.0
    for output in semantics.outputs if wrong.any() and _computes(semantics) else ():
        if isinstance(format := output.type, Float):
            layout, name = semantics.signature.writes, output.operand.name
            ours, theirs = (narrowed(layout.lanes(side, name, format.bits)) for side in (predicted, answers))
            excused = is_nan(ours, format) & is_nan(theirs, format)
            other_nans |= (excused & (ours != theirs)).any(axis=1)
            if approximate and any(term.op in _APPROXIMATED for term in semantics.terms):
                with np.errstate(all="ignore"):
                    relative = np.abs(reals(theirs, format) / reals(ours, format) - 1)
                near = relative <= TOLERANCE
                excused, error = excused | near, max(error, float(relative[near].max(initial=0)))
            wrong[:, layout.columns[name]][np.repeat(excused, format.bits // 8, axis=1)] = 0
    return Differences(wrong, other_nans, error)
