"""Compares what semantics predict with what a device answered."""

import numpy as np
from numpy.typing import NDArray

from isamine.ir.evaluate import evaluate
from isamine.ir.operands import narrowed
from isamine.ir.rounding import is_nan
from isamine.ir.semantics import Semantics
from isamine.ir.types import Float, Rows


def differences(semantics: Semantics, inputs: Rows, answers: Rows) -> tuple[Rows, bool]:
    """The bits that the semantics get wrong, and whether there are also NaNs that differ from the device's.

    Those are counted apart only where arithmetic made them, and the verdict then carries a limit that says so.
    """
    predicted = evaluate(semantics, inputs)
    wrong = predicted ^ answers
    other_nans = False
    for output in semantics.outputs if wrong.any() and semantics.rounds else ():
        if isinstance(output.type, Float):
            columns, size = semantics.signature.writes.columns[output.operand.name], output.type.bits // 8
            ours, theirs = (np.ascontiguousarray(side[:, columns]).view(f"<i{size}") for side in (predicted, answers))
            both = is_nan(narrowed(ours), output.type) & is_nan(narrowed(theirs), output.type)
            other_nans |= bool((both & (ours != theirs)).any())
            wrong[:, columns][np.repeat(both, size, axis=1)] = 0
    return wrong, other_nans


def failing(semantics: Semantics, inputs: Rows, answers: Rows) -> NDArray[np.bool_]:
    """Which rows the semantics get wrong."""
    return np.asarray(differences(semantics, inputs, answers)[0].any(axis=1))
