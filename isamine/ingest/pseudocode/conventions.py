"""The symbols whose meaning differs from one manual to the next, and is the same throughout each."""

from typing import NamedTuple


class Convention(NamedTuple):
    question: str
    options: tuple[str, ...]
    """The first holds until the device shows that the manual means another."""


WORD = Convention("a word has", ("16 bits", "32 bits", "64 bits"))
INDEX = Convention("an index of a vector picks", ("a bit", "an element"))
ORDER = Convention(
    "numbering starts at", ("the low end", "the high end", "the high end for elements, and the low end for bits")
)
SLICE = Convention(
    "a slice gives", ("its high and low bit", "its first and last bit", "a start and a limit", "a start and a length")
)
LOOP = Convention("a loop's last bound is", ("included", "excluded"))
CARET = Convention("`^` is", ("exclusive or", "a power after a number", "a power"))
JOIN = Convention("bits are joined by", ("no operator", "`||`", "`&`"))
SHIFT = Convention("`>>` is", ("as signed as its operand", "logical", "arithmetic"))
REMAINDER = Convention("a remainder", ("goes with the quotient", "has the divisor's sign", "is never negative"))
TRUTH = Convention("a true comparison stores", ("1", "all ones"))
FIELDS = Convention("immediates and fields of unusual widths", ("are unsigned", "may be signed"))
PRECEDENCE = Convention("operators bind", ("as in C", "as in Python", "as in Go", "from left to right"))

ALL = {
    convention.question: convention
    for convention in (WORD, INDEX, ORDER, SLICE, LOOP, CARET, JOIN, SHIFT, REMAINDER, TRUTH, FIELDS, PRECEDENCE)
}
