"""Drafts the machine description from the manual, under a hypothesis about what that leaves open or gets wrong."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import NamedTuple

from isamine.errors import InputError
from isamine.ingest.pseudocode import arrays, conventions
from isamine.ingest.pseudocode.executor.blocks import MAX_BLOCKS
from isamine.ingest.pseudocode.notation import Notation
from isamine.ingest.pseudocode.readings import Reading
from isamine.ingest.pseudocode.tree import NotUnderstood
from isamine.ir import build
from isamine.ir.blocks import text, updates
from isamine.ir.blocks.updates import ELEMENT, BlockUpdate, HoldsData, StateArray
from isamine.ir.expr import postorder
from isamine.ir.terms import Term
from isamine.ir.types import Int, TermError
from isamine.knowledge.description import MAX_ELEMENTS, Description, Operation, StateRecord
from isamine.knowledge.entries import Encoding, Entry, Findings
from isamine.synthesis.machine import fields, local, moves, products, register_files, slices
from isamine.synthesis.machine.outline import Outline, Sketch
from isamine.verify.assembly.words import Word
from isamine.verify.machine.model import REGISTER_BITS, MachineModel
from isamine.verify.machine.modes import modes_of
from isamine.verify.machine.route import ProgramRoute

MEMORY = StateArray("Memory", Int(8, signed=True), (1 << 64,))
"""Where the manual declares none."""
_MEMORY_NAME = re.compile(r"(?i)\w*(dram|ddr|hbm)\w*|(main|host|ext|sys|global)_?mem\w*|mem(ory)?")
NO_WORD = "The manual gives it no complete encoding, so no word can be built. Give one under `encodings`."
_UNSKETCHED = "It has no pseudocode that isamine understands, and its words suggest no block move or product."
Questions = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Hypothesis:
    answers: Mapping[str, str] = field(default_factory=dict)
    """To what the manual leaves open. They hold for all entries."""
    texts: Mapping[str, str] = field(default_factory=dict)
    """Edited pseudocode, by instruction."""
    operations: Mapping[str, Operation] = field(default_factory=dict)
    """What takes the place of a draft."""
    dropped: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Draft:
    model: MachineModel
    questions: Mapping[str, Questions]
    """By instruction, those that its update depends on, each with its options."""
    coded: frozenset[str]
    """The instructions whose update comes from their pseudocode. The others are sketched from their prose."""
    missing: Mapping[str, str]
    """Why each of the rest has no update."""


class _Lifted(NamedTuple):
    update: BlockUpdate
    encoding: Encoding
    questions: Questions


class Drafter:
    def __init__(self, entries: Mapping[str, Entry], findings: Findings, route: ProgramRoute, origin: int) -> None:
        if unknown := sorted(route.encodings.keys() - entries.keys()):
            raise InputError(f"The target file gives an encoding for {unknown[0]}, which the manual does not define.")
        given = {name: entries[name].model_copy(update={"encodings": (own,)}) for name, own in route.encodings.items()}
        entries = {**entries, **given}
        self.entries, self.findings, self.route, self.origin = entries, findings, route, origin
        self.notation = Notation(findings)
        listings = [*self.notation.listings, route.state]
        self.declared = arrays.declarations(listings)
        self.comments = dict(re.findall(r"(\w+)(?:\[[^\n;]*)?; *(?://|/\*|#) *(.*)", "\n".join(listings)))
        self.memory = self._memory()
        self.words = {name: fields.word_of(entry, name, route.registers, entries) for name, entry in entries.items()}
        self._lifted = lru_cache(1 << 8)(self._lift)

    def _memory(self) -> StateArray:
        state = self.declared.state
        flat = {name: array for name, array in state.items() if len(array.shape) == 1}
        if self.route.memory and self.route.memory in state and self.route.memory not in flat:
            raise InputError(f"{self.route.memory} cannot be memory, which must have one axis.")
        used = (word for entry in self.entries.values() for word in re.findall(r"\w+(?=\[)", entry.code))
        name = self.route.memory or next(filter(_MEMORY_NAME.fullmatch, [*flat, *used]), "")
        largest = max(flat.values(), key=lambda array: array.size, default=MEMORY)
        if not name and largest.size > max((own.size for own in state.values() if own != largest), default=0):
            name = next((name for name, array in flat.items() if array == largest), "")
        memory = flat.get(name) or replace(MEMORY, name=name or MEMORY.name)
        self.declared = replace(self.declared, state={**state, name or MEMORY.name: memory})
        if large := [own for own in state.values() if own != memory and own.size > MAX_ELEMENTS]:
            raise InputError(
                f"{large[0]} has more than {MAX_ELEMENTS:,} elements. If it is memory, name it as `memory`."
            )
        if not any(array.shape for array in state.values() if array != memory):
            raise InputError(
                "The manual declares no array of state that isamine can read. Declare the scratchpads and "
                'accumulators in C under [probe], as in: state = "int8_t Scratchpad[1024][16];"'
            )
        return memory

    def _lift(self, name: str, code: str, answers: tuple[tuple[str, str], ...]) -> _Lifted | str:
        """An entry's update, or why there is none. Raises HoldsData."""
        encoding, entry = self.words[name], self.entries[name]
        assert encoding
        operands, registers = self._operands(encoding), self.route.registers
        context = replace(self.notation.context(entry), fields=tuple((n, own.type.bits) for n, own in operands.items()))
        # An edit that unrolls a loop is slow to run, and is no small one.
        whole = self._lifted(name, entry.code, answers) if code != entry.code else ""
        most = MAX_BLOCKS if isinstance(whole, str) else len(whole.update.blocks)
        try:
            update, reading = arrays.lifted(code, self.declared, operands, context, dict(answers), most)
            update, encoding = slices.sliced(update, encoding, registers) if registers else (update, encoding)
            modes_of(name, update if code == entry.code else BlockUpdate())  # That refuses one with too many.
        except HoldsData:
            raise
        except (NotUnderstood, TermError) as error:
            return f"Its pseudocode is not understood: {error}."
        followed = {question: conventions.named(question) for question in reading.followed}
        asked = reading.asked | {question: tuple(own.options) for question, own in followed.items() if own}
        return _Lifted(update, encoding, asked)

    def _operands(self, encoding: Encoding) -> dict[str, Term]:
        """By the manual's names."""
        if self.route.registers:
            return {name: updates.field(name, REGISTER_BITS) for name in self.route.registers}
        operands: dict[str, Term] = {}
        for name, slot in Word.of(encoding).slots.items():
            value, piece = updates.field(name, slot.type.bits), slot.pieces[0]
            is_signed = slot.type.signed or re.search(r"(?i)\bsigned\b", piece.description)
            operands[name] = operands[piece.name] = build.cast(Int(slot.type.bits, True), value) if is_signed else value
        return operands

    def draft(self, hypothesis: Hypothesis) -> Draft:
        while True:
            try:
                return self._draft(hypothesis)
            except HoldsData as error:  # What is not configuration becomes an array of one element.
                state = self.declared.state
                if error.array not in state.values():
                    raise
                widened = {name: replace(own, shape=(1,)) if own == error.array else own for name, own in state.items()}
                self.declared = replace(self.declared, state=widened)
                self._lifted.cache_clear()

    def _draft(self, hypothesis: Hypothesis) -> Draft:
        state = {array.name: array for array in self.declared.state.values()}
        operations, questions, missing, sketches = dict[str, Operation](), {}, {}, []
        found: dict[str, _Lifted] = {}
        for name, entry in self.entries.items():
            if not (encoding := self.words[name]):
                missing[name] = NO_WORD
                continue
            code = hypothesis.texts.get(name, entry.code)
            lifted = self._lifted(name, code, tuple(hypothesis.answers.items())) if code else _UNSKETCHED
            if isinstance(lifted, str):
                missing[name] = lifted
                sketches += [Sketch(name, entry, encoding)] * (name not in hypothesis.texts)
                continue
            found[name], questions[name] = lifted, lifted.questions
        for name, update in register_files.split({n: own.update for n, own in found.items()}, self.memory).items():
            source, encoding = self.entries[name].source, found[name].encoding
            operations[name] = Operation(name=name, source=source, encoding=encoding, update=_shown(update))
            touched = postorder([*update.terms, *(block.target for block in update.blocks)])
            state |= {str(term.attr): updates.array_of(term) for term in touched if term.op is ELEMENT}
        coded = frozenset(operations)
        for sketch, asked in self._sketched(sketches, state, hypothesis.answers):
            try:
                operations[sketch.name] = _operation(
                    sketch.name, sketch.entry, sketch.encoding, sketch.update, sketch.follows, tuple(state.values())
                )
            except TermError:
                continue
            questions[sketch.name] = asked
        operations |= hypothesis.operations
        description = Description(
            state=tuple(map(StateRecord.of, state.values())),
            memory=self.memory.name,
            origin=self.origin,
            big_endian=self.route.big_endian,
            registers=self.route.registers,
            operations=tuple(
                operations[name] for name in self.entries if name in operations.keys() - hypothesis.dropped
            ),
        )
        missing = {name: reason for name, reason in missing.items() if name not in operations}
        return Draft(MachineModel(description), questions, coded, missing)

    def _sketched(
        self, sketches: list[Sketch], state: dict[str, StateArray], answers: Mapping[str, str]
    ) -> list[tuple[Sketch, Questions]]:
        """Adds to `state` the registers that the sketches need."""
        outline, asked = Outline(sketches, self.findings, state, self.memory, self.comments, Reading()), {}
        partners = [products.partner_of(outline, sketch) for sketch in sketches]
        for sketch in (sketch for sketch in sketches if sketch not in partners):
            outline.reading = Reading(answers)
            is_data = sketch not in outline.configuring or not re.search(r"config|\bsets? the\b|\bsetup", sketch.said)
            _ = is_data and any(
                kind(outline, sketch) for kind in (moves.sketch_move, products.sketch_product, local.sketch_local)
            )
            asked[sketch.name] = {
                question: options for question, options in outline.reading.asked.items() if options[1:]
            }
        state |= outline.added
        return [(sketch, asked.get(sketch.name, {})) for sketch in sketches if sketch.lines]


_shown = lru_cache(1 << 8)(text.show)


@lru_cache(1 << 8)
def _operation(
    name: str, entry: Entry, encoding: Encoding, update: str, follows: str, state: tuple[StateArray, ...]
) -> Operation:
    """With its update as the printer writes it."""
    bits = {field: slot.type.bits for field, slot in Word.of(encoding).slots.items()}
    shown = text.show(text.parse(update, state, bits).mapped(updates.tidied))
    return Operation(name=name, source=entry.source, encoding=encoding, update=shown, follows=follows)
