"""Prints terms in the text form, a subset of Python."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import count
from math import isfinite

import numpy as np

from isamine.ir import floats, integers
from isamine.ir.rounding import reals
from isamine.ir.semantics import Semantics
from isamine.ir.terms import ATOM, CONST, Term, literal, postorder
from isamine.ir.types import Int

_LONG = 120
"""A longer expression gets a name of its own, which also keeps every line shallow enough to parse."""


def _integer(value: int) -> str:
    return str(value) if abs(value) <= 1024 else hex(value)


def _constant(term: Term) -> tuple[str, int]:
    value, format = literal(term), term.format
    if format is None:
        return _integer(value), ATOM if value >= 0 else integers.UNARY
    with np.errstate(all="ignore"):
        number = float(reals(np.array([value]), format)[0])
    return (f"{format}({number!r})" if isfinite(number) else f"as_{format}({Int(format.bits).wrap(value):#x})"), ATOM


def _spell(term: Term, args: Sequence[tuple[str, int]]) -> tuple[str, int]:
    """A term's text and precedence, from those of its arguments."""
    op, mode = term.op, floats.mode_of(term)
    if op is CONST:
        return _constant(term)
    if op is integers.COUNT:
        return args[0]
    attr = f"[{', '.join(map(_integer, term.detail(tuple)))}]" if op is integers.TABLE else term.attr
    plain = [text for text, _ in args]
    if mode not in (None, "zero" if op is floats.TO_INTEGER else "nearest"):
        call = op.spelling.format(*plain, attr=attr) if op.precedence == ATOM else f"{op.name[1:]}({', '.join(plain)})"
        return f"{call[:-1]}, mode={mode})", ATOM
    if op.precedence == ATOM:
        return op.spelling.format(*plain, attr=attr), ATOM
    # Only the last branch of a conditional and the left side of arithmetic may share the operator's precedence.
    loose = {integers.CONDITIONAL: 2, integers.COMPARISON: None}.get(op.precedence, 0)
    # Few readers know how shifts and bitwise operators rank, so their arguments are always bracketed.
    floor = integers.MUL.precedence if integers.COMPARISON < op.precedence < integers.ADD.precedence else op.precedence
    bracketed = [
        text if precedence > floor or (precedence == op.precedence and place == loose) else f"({text})"
        for place, (text, precedence) in enumerate(args)
    ]
    return op.spelling.format(*bracketed, attr=attr), op.precedence


def expression(root: Term, names: Mapping[Term, str] | None = None) -> str:
    """A term on one line, with the given names for some of its parts."""
    spelled = {term: (name, ATOM) for term, name in (names or {}).items()}
    for term in postorder([root], names):
        if term not in spelled:
            spelled[term] = _spell(term, [spelled[arg] for arg in term.args])
    return spelled[root][0]


def show(semantics: Semantics) -> str:
    """Semantics as assignments: a name for each part that is shared or long, and then each output's lane."""
    taken = semantics.signature.reads.columns.keys() | semantics.signature.writes.columns.keys()
    fresh = (name for number in count() if (name := f"t{number}") not in taken)
    lines = [] if semantics.nan == "first" else [f"nan = {semantics.nan}"]
    for output in semantics.outputs:
        order = postorder([output.body])
        uses = Counter(arg for term in order for arg in term.args)
        spelled: dict[Term, tuple[str, int]] = {}
        for term in order:
            text, _ = spelled[term] = _spell(term, [spelled[arg] for arg in term.args])
            if term is not output.body and len(text) > (_LONG if uses[term] == 1 else 24):
                spelled[term] = next(fresh), ATOM
                lines.append(f"{spelled[term][0]} = {text}")
        lines.append(f"{output.operand.name}.{output.type}[i] = {spelled[output.body][0]}")
    return "\n".join(lines)
