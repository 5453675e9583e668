"""Reads the label of one box of a diagram: a constant, a field's name, or several of these side by side."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from isamine.ingest.layout.names import number
from isamine.knowledge.entries import BitField

MAX_DESCRIPTION = 2000
MAX_LABEL = 200
_CONSTANT = re.compile(
    r"(?:(?:must|shall) be(?: set to)?|always|fixed(?: to| at)?|=)?:? ?([\w'’ ]+?)\.?", re.IGNORECASE
)
_SHIFTED = re.compile(r"\b(0x[\da-fA-F]+) ?>> ?(\d{1,3})\b")
_SLICE = r"\d{1,4}(?: ?(?::|\.\.|-) ?\d{1,4})?"
_PIECE = re.compile(
    r"[ ,&‖]*(?:(?P<bits>(?:[01]|\([01]\))+)"
    r"|(?P<name>[A-Za-z][A-Za-z\d]*(?:_[A-Za-z\d]+)*)"
    rf"(?:(?:[\[<]|_\{{)(?P<slices>{_SLICE}(?: ?[|,] ?{_SLICE})*)[\]>}}])?)"
)
_LITERAL = re.compile(r"(?:0x[\da-fA-F]+|0b[01]+|\d[\da-fA-F]*h|[01]{2,}b)(?![\w\[<])")
_NAME_LIKE = re.compile(r"(?!([A-Za-z])\1*(?:[01]{3,})?$)[A-Za-z]+\d*")
"""`rs1` is a name even in a box of three bits, where `nnn` and `D000` give a character to each bit."""


class Piece(NamedTuple):
    name: str
    width: int
    """0 for a name that takes whatever room is left."""
    value: int | None = None
    offset: int = 0


def constant(text: str, width: int) -> int | None:
    """The value that a label or a remark fixes a field to."""
    text = _SHIFTED.sub(lambda found: hex(int(found[1], 16) >> int(found[2])), text[:400].strip()[:100])
    match = _CONSTANT.fullmatch(text)
    literal = match[1].replace(" ", "").replace("_", "") if match else ""
    value = int(literal, 2) if re.fullmatch(f"[01]{{{width}}}", literal) else number(literal)
    return value if value is not None and not value >> width else None


def is_bits(label: str) -> bool:
    return bool(re.fullmatch(r"[01][01 ]*", label))


def fields_in(label: str, high: int, low: int, remark: str = "") -> list[BitField]:
    """The fields of a box, most significant first. A label that cannot be taken apart is the name of one field."""
    width = high - low + 1
    lines = [" ".join(line.split()) for line in re.sub(r"[*#`\\]", "", label).splitlines() if line.strip()]
    text, title = " ".join(lines), ""
    pieces = _pieces(text, width) if len(text) <= MAX_LABEL else []
    if not pieces and len(lines) > 1 and len(text) <= MAX_LABEL:
        # The first line may say what the constant under it stands for.
        title, pieces = lines[0], _pieces(" ".join(lines[1:]), width)
    if not pieces or (remark and len(pieces) == 1 and pieces[0].value is None and not pieces[0].offset):
        return [_single(pieces[0].name if pieces else text, high, low, remark)]
    named = (piece if piece.name or piece.value is None else piece._replace(name=title) for piece in pieces)
    return laid_down(named, high, remark[:MAX_DESCRIPTION])


def laid_down(pieces: Iterable[Piece], high: int, description: str = "") -> list[BitField]:
    fields = []
    for name, width, value, offset in pieces:
        low = high - width + 1
        fields.append(BitField(name=name, high=high, low=low, value=value, offset=offset, description=description))
        high = low - 1
    return fields


def stated_width(label: str) -> int:
    """The bits that a label accounts for by itself, as `0110` and `imm[7:4]` do. Otherwise 0."""
    pieces = _tokens(" ".join(label[:MAX_LABEL].split()))
    return sum(piece.width for piece in pieces) if all(piece.width for piece in pieces) else 0


def by_character(bits: str) -> list[Piece]:
    """A character to each bit. A letter that comes again goes on with the same operand."""
    left, pieces = Counter(bits), []
    for run in re.finditer(r"[01]+|(.)\1*", bits):
        letter, width = run[1], len(run[0])
        left[letter] -= width
        if not letter:
            pieces.append(Piece("", width, int(run[0], 2)))
        else:
            pieces.append(Piece(letter, width, offset=left[letter]) if letter.isalpha() else Piece("", width))
    return pieces


def _pieces(text: str, width: int) -> list[Piece]:
    """Empty unless the label fills the box exactly."""
    if re.fullmatch(r"\?+", text):
        return [Piece("", width)]
    if _LITERAL.match(text):
        return []  # A literal such as 0x1F.
    squeezed = text.replace(" ", "")
    spaced = text == " ".join(squeezed) and width > 2
    spelt = spaced or (re.search(r"[01]|^(.)\1+$", text) and not _NAME_LIKE.fullmatch(squeezed))
    if spelt and len(squeezed) == width and re.fullmatch(r"[01A-Za-z?-]+", squeezed):
        return by_character(squeezed)
    pieces = _tokens(text)
    rest = width - sum(piece.width for piece in pieces)
    bare = [piece for piece in pieces if not piece.width]
    # A number after a name, as in `lane 1`, is part of the name.
    is_joined = len(pieces) > 1 and (pieces[0].width or re.search("[&‖]", text))
    if len(bare) == 1 and rest > 0 and is_joined:
        return [piece if piece.width else piece._replace(width=rest) for piece in pieces]
    return pieces if not bare and not rest else []


def _tokens(text: str) -> list[Piece]:
    pieces: list[Piece] = []
    at = 0
    while at < len(text):
        if not (match := _PIECE.match(text, at)):
            return []
        at = match.end()
        if match["bits"]:
            pieces = _with_bits(pieces, re.sub("[()]", "", match["bits"]))
        elif match["slices"]:
            ends = [[int(end) for end in re.findall(r"\d+", part)] for part in re.split("[|,]", match["slices"])]
            pieces += [Piece(match["name"], max(pair) - min(pair) + 1, offset=min(pair)) for pair in ends]
        else:
            pieces.append(Piece(match["name"], 0))
    return pieces


def _with_bits(pieces: Sequence[Piece], bits: str) -> list[Piece]:
    """Groups of digits are one constant."""
    if pieces and (last := pieces[-1]).value is not None:
        return [*pieces[:-1], Piece("", last.width + len(bits), last.value << len(bits) | int(bits, 2))]
    return [*pieces, Piece("", len(bits), int(bits, 2))]


def _single(label: str, high: int, low: int, remark: str) -> BitField:
    width = high - low + 1
    # Bits that are too few for their box are a slip of the manual's, and no decimal number.
    miscounted = is_bits(label) and "1" in label and len(label) > 2
    value = None if miscounted else constant(label, width)
    name = "" if value is not None else label
    bits = f"[01 ]{{{width},}}"
    if value is None and width > 2 and (both := re.fullmatch(rf"(\D.*?)\s+({bits})|({bits})\s+(\D\S*)", label)):
        value = constant(both[2] or both[3], width)
        name = label if value is None else both[1] or both[4]
    if value is None and (named := re.fullmatch(r"(\D\w*) ?[ =] ?(0x\w+)|(\D\w*) ?= ?(\w+)", label)):
        value = constant(named[2] or named[4], width)
        name = label if value is None else named[1] or named[3]
    if value is None and remark:
        value = constant(remark, width)
        # Where a constant has more digits than its range has bits, the range is the slip.
        digits = re.fullmatch(r"(?:must be:? |['’]b|0b)([01]+)", remark.lower().replace("_", ""))
        if value is None and digits and width < len(digits[1]) <= high + 1:
            value, low = int(digits[1], 2), high + 1 - len(digits[1])
    return BitField(name=name, high=high, low=low, value=value, description=remark[:MAX_DESCRIPTION])
