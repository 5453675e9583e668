"""Reads a manual's syntax line as a statement whose operands are bound to registers and numbers, and writes its probe.

Of the manual's text, only a mnemonic made of word characters reaches the assembler.
"""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice, product

from isamine.ir import types
from isamine.ir.operands import Operand, Signature
from isamine.ir.parser import operand_name
from isamine.platforms.cpu.assembly.settings import AssemblySettings, OperandKind, Parameters, Storage, filled
from isamine.templates import probe_template
from isamine.verify.assembly.lines import MNEMONIC, escaped
from isamine.verify.assembly.word_lines import WordLine
from isamine.verify.executable import Snippet

_READINGS = 16
_FORMS = 256
_INDEXED = re.compile(r"(.+?)\s*\[(.+)\]")


class UnreadableSyntax(Exception):
    """A syntax line that the target's kinds of operands do not cover."""


@dataclass(frozen=True)
class AsmOperand:
    """An operand of a statement, or a piece of state."""

    operand: Operand
    """At its largest size."""
    texts: Mapping[int, str]
    """Its spelling for each of its values. A register has one spelling, and state has none."""
    sizes: tuple[int, ...] = ()
    """Empty for what is part of the instruction's own text."""
    register: str = ""
    load: str = ""
    store: str = ""
    rest: int | None = None
    apart: bool = False
    numbers: Mapping[int, int] = field(default_factory=dict)
    """For an immediate, the number that each of its values spells."""
    is_pinned: bool = False
    """Whether its text holds for its own register only, so that a compiler may not choose another."""

    @property
    def chosen(self) -> bool:
        """Whether each of its values makes another instruction."""
        return not self.sizes and self.operand.values is not None

    def fixed_at(self, value: int) -> "AsmOperand":
        """One of its values, as a part of the instruction's own text."""
        numbers = {0: self.numbers[value]} if value in self.numbers else {}
        return AsmOperand(Operand(self.operand.name, 1), {0: self.texts[value]}, numbers=numbers)


@dataclass(frozen=True)
class AsmStatement:
    mnemonic: str
    places: tuple[AsmOperand, ...]
    """The operands in the manual's order, and then the state."""
    setup: str
    clobbers: tuple[str, ...]
    words: tuple[tuple[int, ...], ...]
    """For each operand of the line the number of its place, and then that of the index of its lane if it has one."""
    word: WordLine | None = None
    """Where the assembler lacks the instruction. The texts of the places are then numbers."""

    @property
    def chosen(self) -> list[AsmOperand]:
        return [place for place in self.places if place.chosen]

    def text(self, values: Mapping[str, int]) -> str:
        """The instruction with some values chosen, and the others at their first."""
        return self.line([p.texts[values.get(p.operand.name, next(iter(p.texts)))] for p in self.places if p.texts])

    def line(self, texts: Sequence[str]) -> str:
        """The instruction with a text for each place that it spells."""
        if self.word:
            return self.word.text(self.mnemonic, texts)
        words = (texts[place] + "".join(f"[{texts[lane]}]" for lane in index) for place, *index in self.words)
        return f"{self.mnemonic} {', '.join(filter(None, words))}"

    def parted(self) -> dict[str, "AsmStatement"]:
        """By the name of its form, a statement for each value of the operands that are verified apart."""
        apart = [place for place in self.chosen if place.apart]
        found = {}
        for values in islice(product(*(place.texts for place in apart)), _FORMS):
            fixed = {place.operand.name: place.fixed_at(value) for place, value in zip(apart, values, strict=True)}
            form = ",".join(f"{place.operand.name}={value}" for place, value in zip(apart, values, strict=True))
            found[form] = replace(self, places=tuple(fixed.get(place.operand.name, place) for place in self.places))
        return found

    def restricted(self, allowed: Mapping[str, Sequence[int]]) -> "AsmStatement":
        """The statement with fewer values for some operands."""

        def kept(place: AsmOperand) -> AsmOperand:
            values = tuple(allowed[place.operand.name])
            texts = {value: place.texts[value] for value in values}
            return replace(place, operand=replace(place.operand, values=values), texts=texts)

        return replace(self, places=tuple(kept(p) if p.operand.name in allowed else p for p in self.places))

    def snippet(self, signature: Signature) -> Snippet:
        """The probe. What the signature leaves out is filled with poison, so that it cannot matter unnoticed."""
        held = [place for place in self.places if place.sizes]
        loads, stores = (
            [escaped(getattr(place, step)).replace("%{address%}", f"%{n}") for n, place in enumerate(held)]
            for step in ("load", "store")
        )
        names = [place.operand.name for place in self.chosen]
        cases = {
            values: [*loads, escaped(self.setup), escaped(self.text(dict(zip(names, values, strict=True)))), *stores]
            for values in product(*(place.operand.values or () for place in self.chosen))
        }
        body = probe_template("isamine.platforms.cpu", "assembly.c.j2").render(
            signature=signature,
            held=[place.operand for place in held],
            chosen=[place.operand for place in self.chosen],
            cases={values: "\\n".join(filter(None, lines)) for values, lines in cases.items()},
            clobbers=dict.fromkeys([*self.clobbers, *(place.register for place in held if place.register)]),
        )
        return Snippet(signature, body)


def spellings(name: str, line: str) -> list[str] | None:
    """The operands of a syntax line as the manual spells them, if the line is this name's. A guard may come first."""
    found = re.match(rf"(?:\[.*?\]|\(.*?\))?\s*{re.escape(name)}(?![\w.])\S*(.*)", line, re.IGNORECASE)
    if not found or not MNEMONIC.fullmatch(name):
        return None
    # Commas part the operands. Where there are none, spaces do.
    return [word.strip() for word in found[1].split("," if "," in found[1] else None)]


def readings(
    name: str, words: Sequence[str], settings: AssemblySettings, parameters: Parameters
) -> Iterator[AsmStatement]:
    """A statement for each way to give the operands their kinds. A spelling that is repeated may be one register."""
    pieces = [_pieces(word, settings.operands) for word in words]
    spelled = [(word, number) for number, some in enumerate(pieces) for word in some]
    repeats = len({word for word, _ in spelled}) < len(spelled)
    failures: list[UnreadableSyntax] = []
    found = False
    is_named = any(word.startswith("<") for word, _ in spelled)  # Such a placeholder is one field of the word.
    for tied in (is_named, not is_named) if repeats else (False,):
        keys = [(word, 0 if tied else number) for word, number in spelled]
        distinct = list(dict.fromkeys(keys))
        numbers = (distinct.index(key) for key in keys)
        layout = tuple(tuple(islice(numbers, len(some))) for some in pieces)
        for kinds in islice(product(*(_kinds(word, settings.operands) for word, _ in distinct)), _READINGS):
            places: list[AsmOperand] = []
            used: Counter[str] = Counter()
            try:
                for (word, _), kind in zip(distinct, kinds, strict=True):
                    taken = [*settings.state, *(place.operand.name for place in places)]
                    places.append(_place(operand_name(kind.name or _stem(word), taken), word, kind, parameters, used))
            except UnreadableSyntax as error:
                failures.append(error)
                continue
            places += [held(name, storage, parameters) for name, storage in settings.state.items()]
            found = True
            yield AsmStatement(name, tuple(places), filled(settings.setup, parameters), settings.clobbers, layout)
    if not found:
        raise failures[0]


def _stem(word: str) -> str:
    """What names an operand: in `<Zd>.<T>`, only the first placeholder."""
    return found[1] if (found := re.match(r"\W?<(\w+)>", word)) else word


def _kinds(word: str, kinds: Sequence[OperandKind]) -> list[OperandKind]:
    return [kind for kind in kinds if kind.match.fullmatch(word)]


def _pieces(word: str, kinds: Sequence[OperandKind]) -> tuple[str, ...]:
    """An operand, or a register and the index in brackets that picks its lane."""
    if _kinds(word, kinds):
        return (word,)
    indexed = _INDEXED.fullmatch(word)
    if indexed and any(kind.registers for kind in _kinds(indexed[1], kinds)) and _kinds(indexed[2], kinds):
        return indexed.groups()
    raise UnreadableSyntax(f"The target file has no kind for its operand `{word}`, as is usual for memory.")


def _place(name: str, word: str, kind: OperandKind, parameters: Parameters, used: Counter[str]) -> AsmOperand:
    match = kind.match.fullmatch(word)
    assert match
    # A group is the manual's text, so it must not be able to end the statement.
    if any(not re.fullmatch(r"(/?\w|\.)*", match.expand(group), re.ASCII) for group in re.findall(r"\\\d", kind.text)):
        raise UnreadableSyntax(f"Its operand `{word}` cannot be passed to the assembler safely.")
    spelled = filled(match.expand(kind.text), parameters)
    if kind.registers:
        if used[kind.match.pattern] >= len(kind.registers):
            raise UnreadableSyntax(f"The target file lists too few registers for its operand `{word}`.")
        register = filled(kind.registers[used[kind.match.pattern]], parameters)
        used[kind.match.pattern] += 1
        place = held(name, kind, {**parameters, "register": register})
        return replace(place, register=register, texts={0: spelled.replace("{}", register)})
    numbers = {}
    if kind.texts:
        texts, bits = {n: filled(text, parameters) for n, text in enumerate(kind.texts)}, len(kind.texts) - 1
    else:
        every = kind.numbers(parameters)
        bits = max(every[-1], ~every[0]) * 2 + 1 if every[0] < 0 else every[-1]
        numbers = dict(sorted((number % (1 << bits.bit_length()), number) for number in every))
        texts = {value: spelled.replace("{}", str(number)) for value, number in numbers.items()}
    operand = Operand(name, max(bits.bit_length(), 1), values=tuple(texts) if bits else None)
    return AsmOperand(operand, texts, rest=kind.default(parameters), apart=kind.apart, numbers=numbers)


def held(name: str, storage: Storage, parameters: Parameters) -> AsmOperand:
    """A register or a piece of state."""
    sizes = storage.sizes(parameters)
    values = tuple(storage.numbers(parameters)) if storage.range else None
    if values and not 0 <= values[0] <= values[-1] < 1 << sizes[0]:
        raise ValueError("the range does not fit in the bits")
    operand = Operand(name, sizes[-1], types.named(filled(storage.element, parameters)), values)
    load, store = filled(storage.load, parameters), filled(storage.store, parameters)
    return AsmOperand(operand, {}, tuple(sizes), load=load, store=store, rest=storage.default(parameters))
