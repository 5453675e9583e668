"""A guess at an undefined helper may make nonsense of a text, but is no error of ours."""

from contextlib import suppress

from isamine.ingest.pseudocode import conventions
from isamine.ingest.pseudocode.program import understand
from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.ir.operands import Operand, Signature
from isamine.ir.types import Int


def test_every_meaning_runs_or_is_refused_where_a_width_would_be_zero():
    a, b, result = (Operand(name, 128, Int(8)) for name in "abd")
    program, helper, ran = understand("d[0] = fold(a[0], b[*])"), conventions.meaning_of("fold", 2), set()
    for meaning in helper.options:
        with suppress(NotUnderstood):
            program.run(
                Signature((a, b), (result,)), {helper.question: meaning, conventions.INDEX.question: "an element"}
            )
            ran.add(meaning)
    assert "sign extension to a width" in ran and "signed saturation to a width" not in ran
