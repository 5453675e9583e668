"""A manual's notation, as far as the manual itself shows it: in its chapters, and in how its entries are written."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain

from isamine.ingest.pseudocode import conventions, definitions
from isamine.ingest.pseudocode.conventions import ADDRESS, CARET, INDEX, JOIN, ORDER, SHIFT, TRIPLE, WORD, Convention
from isamine.ingest.pseudocode.readings import Context
from isamine.knowledge.entries import Encoding, Entry, Findings
from isamine.knowledge.results import Learnt

MAX_LISTINGS = 64
"""That one entry may draw definitions from."""
_STATEMENTS: list[tuple[Convention, str, str]] = [
    (ORDER, "the low end", r"\b(bit )?0 (is|being|as|\() ?(the )?(least|lsb|right)|least significant bit is bit 0"),
    (ORDER, "the high end", r"\bbit 0 (is|being|as|\() ?(the )?(most|msb|left)|most significant bit is (bit )?0\b"),
    (ORDER, "the high end", r"bits\b.{0,40} numbered (from )?left to right,? starting (with|at) (bit )?0"),
    *(
        (WORD, f"{n} bits", rf"(?<![\w-])(?<!half )(?<!double )words? (is|are|has|\(|\|) ?{n}[ -]bits")
        for n in (16, 32, 64)
    ),
    (JOIN, "`||`", r"(^|\s)\|\|\s.{0,80}(concat|caten)"),
    (JOIN, "`&`", r"^(\w )?& .{0,40}concat"),
    (CARET, "a power", r"^(\w ?)?\^[^{^].{0,40}(power|exponent)"),
    (SHIFT, "arithmetic", r"^(\w )?>> (?!.*logical).{0,40}arithmetic"),
    (SHIFT, "logical", r"^(\w )?>> (?!.*arithmetic).{0,40}logical"),
    (TRIPLE, "an arithmetic shift", r"^(\w )?>>> .{0,40}arithmetic|>>> is .{0,20}arithmetic"),
    (TRIPLE, "a rotation", r"^(\w )?>>> .{0,40}rotat"),
]
"""The wordings in which a line of a chapter gives a convention its answer."""
_GLOSS = re.compile(
    r"[*•\s]*(?:(?P<name>\w+) ?\((?P<args>[\w, ]+)\)|(?:\w )?(?P<symbol>\S)(?: \w)?)(?: *[|:]| {2})(?P<gloss>.+)"
)
_UPPER_HALF = re.compile(r"(3(?<!\w3)2 ?(:|\.\.) ?63|6(?<!\w6)3 ?(:|\.\.) ?32)\b")
_LONGEST_LINE = 300
"""No one writes a longer one by hand."""
_MAJORITY = 3
"""So many uses, and as many times those to the contrary, make a habit."""


class Notation:
    def __init__(self, findings: Findings) -> None:
        self.findings, self._codes = findings, tuple(entry.code for entry in findings.entries)
        self.listings = [passage.text for chapter in findings.chapters for passage in chapter.listings]
        self.listings += filter(re.compile(r"\s*(def|function) ").match, self._codes)
        self._homes: dict[str, str | None] = {}

    @cached_property
    def learnt(self) -> tuple[Learnt, ...]:
        """What a chapter states outranks a habit, and of two statements the more frequent counts."""
        found = [*self._stated(), *self._habits()]
        counts = Counter((item.question, item.answer, item.basis) for item in found)
        found.sort(key=lambda item: (item.basis != "stated", -counts[item.question, item.answer, item.basis]))
        return tuple({item.question: item for item in reversed(found)}.values())[::-1]

    @cached_property
    def conventions(self) -> tuple[tuple[str, str], ...]:
        return tuple((item.question, item.answer) for item in self.learnt)

    @cached_property
    def word(self) -> int:
        """64 if slices of the upper half of so many bits are common."""
        coded = list(filter(None, self._codes))
        wide = sum(bool(_UPPER_HALF.search(code)) for code in coded)
        return 64 if wide >= max(_MAJORITY, len(coded) / 20) else 32

    def _stated(self) -> Iterator[Learnt]:
        for chapter in self.findings.chapters if any(self._codes) else ():
            for line in re.split(r"\n|(?<=[a-z])\. ", chapter.text):
                said = line.lower().strip("*• ")
                found = [
                    (c, answer) for c, answer, pattern in _STATEMENTS if len(said) < 300 and re.search(pattern, said)
                ]
                for convention, answer in (*found, *_glossed(line)):
                    yield Learnt(
                        question=convention.question,
                        answer=answer,
                        basis="stated",
                        quote=line.strip(),
                        source=chapter.source,
                    )

    def _habits(self) -> Iterator[Learnt]:
        for convention, answer, number, quote in _habits(self._codes):
            source = self.findings.entries[number].source
            yield Learnt(question=convention.question, answer=answer, basis="habit", quote=quote, source=source)

    def context(self, entry: Entry) -> Context:
        """What the rest of the manual adds to an entry's pseudocode."""
        decoders = {found.decode for found in entry.encodings}
        own = [part.text for part in entry.parts if part.role == "definitions" and part.text not in decoders]
        listings = self._needed(own, "\n".join([entry.code, *sorted(decoders)]), entry.code)
        return Context(listings=listings, conventions=self.conventions, word=self.word)

    def of_form(self, entry: Entry, name: str, syntax: str = "", encoding: Encoding | None = None) -> Context:
        """The same for one name, and for one of its syntax lines and encodings if it has several."""
        encodings = [found for found in entry.encodings if found.name in ("", name)]
        own = (found for found in encodings if syntax and syntax in f"{found.syntax} {found.text}")
        encoding, lines = encoding or next(chain(own, encodings), None), [syntax] if syntax else entry.syntax
        fields = {part.name: part.high - part.low + 1 for part in (encoding.fields if encoding else ()) if part.name}
        fields = {word: 0 for line in lines for word in re.findall(r"[A-Za-z]\w*", line.partition(" ")[2])} | fields
        fields |= {p.name.strip("_"): 0 for declared in entry.declarations for p in declared.parameters}
        decode, text = (encoding.decode, encoding.text) if encoding else ("", "")
        form, summary = " ".join([name, *lines, text]), f"{entry.title} {entry.description.partition('. ')[0]}".lower()
        return replace(
            self.context(entry),
            decode=decode,
            fields=tuple(fields.items()),
            constants=tuple(_tabulated(entry)),
            form=form,
            floats="floating" in summary and not re.search(r"load|store|address|memory", summary),
        )

    def _needed(self, found: list[str], text: str, own: str) -> tuple[str, ...]:
        """The listings that define what a text names, and what those name in turn."""
        texts = [text, *found]
        for code in texts:
            for word in dict.fromkeys(re.findall(r"\b(?:\w+\.)?[A-Za-z_]\w++(?= ?[(\[])|\b[^\W_]*+_\w+", code)):
                if (home := self._home(word)) and home not in (own, *found) and len(found) < MAX_LISTINGS:
                    found.append(home)
                    texts.append(home)
        return tuple(found)

    def _home(self, name: str) -> str | None:
        if name not in self._homes:
            homes = ((text, definitions.listing(text)) for text in self.listings if name in text)
            self._homes[name] = next((text for text, found in homes if name in found.functions | found.constants), None)
        return self._homes[name]


@lru_cache(1)
def _habits(codes: tuple[str, ...]) -> list[tuple[Convention, str, int, str]]:
    """Each with its answer, and the number and the words of a text that shows it. Several stages ask for the same."""
    samples = ["\n".join(line for line in code.split("\n") if len(line) < _LONGEST_LINE) for code in codes]

    def uses(sign: str, pattern: str) -> list[tuple[int, re.Match[str]]]:
        """Every match holds the sign, which is far quicker to look for."""
        has_sign, matches = re.compile(sign).search, re.compile(pattern).finditer
        return [(number, found) for number, text in enumerate(samples) if has_sign(text) for found in matches(text)]

    slices = uses("", r"[\[{](\d+) ?(?::|\.\.) ?(\d+)[\]}]")
    ascending = [use for use in slices if int(use[1][1]) < int(use[1][2])]
    wide = uses("[Mm][Ee][Mm]", r"(?i)\bmem\w*\[[^\]:]*\+ ?(31|63|127|255|511) ?:.*")
    joins = uses(r"\|\|", r"(?m)^(?!.*(\?|\bif\b|\bIF\b|[=!<>]=)).*(←|:=).*\S ?\|\|.*")
    elements = uses(r"\[[i:]\]", r"\b\w++\[[i:]\] ?[-+*] ?\w+\[[i:]\]")
    habits = [
        (ORDER, "the high end", ascending, len(slices) - len(ascending)),
        (JOIN, "`||`", joins, len(uses(r"\|\|", r"(?i)\bif ?\(.*[=<>].*\|\|"))),
        (ADDRESS, "bits", wide, len(uses("[Mm][Ee][Mm]", r"(?i)\bmem\w*\[[^\]:]*\+ ?[13] ?:"))),
        (INDEX, "an element", elements, len(uses("", r"\[i ?\+ ?\d+ ?: ?i\]"))),
        (TRIPLE, "a rotation", uses("<<<", r"(?<!\S)\S+ ?<<<.*") * _MAJORITY, 0),
        (CARET, "a power after a number", uses(r"\^", r"\b2 ?\^ ?\(?\w+"), 0),
    ]
    return [
        (convention, answer, found[0][0], found[0][1][0].strip())
        for convention, answer, found, contrary in habits
        if len(found) >= _MAJORITY * max(contrary, 1)
    ]


def _tabulated(entry: Entry) -> Iterator[tuple[str, int]]:
    """Each column of an entry's table of operands that has one number in all its rows."""
    for part in entry.parts:
        rows = [line.split(" | ") for line in part.text.splitlines() if part.role == "operands" and " | " in line]
        for name, *cells in zip(*rows, strict=False):
            if len(stated := set(cells) - {"-", ""}) == 1 and re.fullmatch(r"[0-9]{1,4}", number := stated.pop()):
                yield name, int(number)


def _glossed(line: str) -> Iterator[tuple[Convention, str]]:
    """The meaning that a row such as `EXTS(x) | x, extended with its sign` gives to a helper or an operator."""
    found = _GLOSS.fullmatch(line)
    if not found or not (found["name"] or conventions.is_unknown_operator(found["symbol"])):
        return
    symbol, count = found["name"] or found["symbol"], found["args"].count(",") + 1 if found["name"] else 2
    if meaning := conventions.glossed(found["gloss"], count):
        yield conventions.meaning_of(symbol, count), meaning
