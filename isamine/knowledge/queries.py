"""Turns a programmer's question into the phrases to match and the sentence to embed."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from isamine.errors import InputError

MAX_QUERY = 2000

_FILLERS = frozenset(
    re.findall(
        r"\w+",
        """a all an and another any are as at be by do does each every for from how i in instruction instructions
        instead into intrinsic is it its of on one onto or over per so some than that the their them then there this
        to using what which while will with within without""",
    )
)


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    words: tuple[str, ...]
    """Its own words, less those that carry no meaning."""
    glosses: tuple[str, ...]
    """What manuals write for those of its words that are jargon."""


def parse_query(text: str) -> Query:
    text = " ".join(text.encode(errors="replace").decode().split())
    if not text:
        raise InputError("The query is empty")
    if len(text) > MAX_QUERY:
        raise InputError(f"The query is longer than the limit of {MAX_QUERY:,} characters")
    words = re.findall(r"[^\W_]+", text.lower())
    # A query may be nothing but small words, since AND and OR are instructions too.
    telling = [word for word in words if word not in _FILLERS or word.upper() in text.split()[1:] and len(word) > 1]
    glosses = [gloss for pattern, own in _glossary() if pattern.search(text) for gloss in own]
    return Query(text, tuple(dict.fromkeys(telling or words)), tuple(dict.fromkeys(glosses)))


@cache
def _glossary() -> list[tuple[re.Pattern[str], list[str]]]:
    table = tomllib.loads(Path(__file__).with_name("glossary.toml").read_text(encoding="utf-8"))
    return [(_jargon(key), glosses.split(", ")) for key, glosses in table.items()]


def _jargon(key: str) -> re.Pattern[str]:
    spellings = "|".join("[ -]".join(map(re.escape, spelling.split())) for spelling in key.split(" | "))
    return re.compile(rf"(?<!\w)(?:{spellings})(?:s|d|.?ed|.?ing)?(?!\w)", re.IGNORECASE)
