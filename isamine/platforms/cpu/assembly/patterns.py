"""Writes a statement as inline assembly. Of the manual's text, only plain words reach the compiler."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from isamine.backends.codegen.generator import plain_compiler
from isamine.backends.isel import candidates
from isamine.backends.isel.patterns import AssemblyLine, Pattern, Patterns, Slot, byte_vector, room
from isamine.knowledge.isa import Definition, Isa
from isamine.platforms.cpu import data_layout
from isamine.platforms.cpu.assembly import operands
from isamine.platforms.cpu.assembly.built_words import WordBuilder
from isamine.platforms.cpu.assembly.constraints import Constraints
from isamine.platforms.cpu.assembly.settings import AssemblySettings, filled
from isamine.platforms.cpu.assembly.statements import AsmOperand, AsmStatement
from isamine.progress import Progress
from isamine.verify.assembly import word_lines
from isamine.verify.assembly.lines import escaped

_ALONE = 4
"""An instruction that sets the whole state for itself costs so many times more."""

_PLACEHOLDER = "\0"


def offer(mined: Isa, empty: Patterns, costs: Mapping[str, float], progress: Progress) -> Patterns:
    settings = operands.marked_settings(empty.target)
    # What fits in a general register must not be forced into another between statements.
    # An encoding may reach only the lower half of the registers, which is what "x" gives where it exists.
    empty = data_layout.described(empty, mined.instructions, least=16, letters=("x", *data_layout.LETTERS))
    builder = WordBuilder(plain_compiler(empty), settings.prelude)
    lines = [(form, found) for form in mined.instructions if (found := _statement(form, settings, builder))]
    empty = empty.model_copy(update={"assembly": word_lines.definitions(builder.symbols)})
    passing = Constraints(empty, (place for _, line in lines for place in line.places), settings.prelude)
    return candidates.offered(empty, [_AssemblyCaller(*pair, passing, settings) for pair in lines], costs, progress)


def _statement(definition: Definition, settings: AssemblySettings, builder: WordBuilder) -> AsmStatement | None:
    """As its probe ran it."""
    statement = operands.statement(definition, settings)
    built = next((encoding for encoding in definition.encodings if encoding.built), None)
    return builder.built(statement, built) if statement and built else statement


@dataclass(frozen=True)
class _AssemblyCaller(candidates.VectorCaller):
    statement: AsmStatement
    passing: Constraints
    settings: AssemblySettings
    has_low_parts = True

    @property
    def rest(self) -> dict[str, int]:
        return {place.operand.name: place.rest for place in self.statement.places if place.rest is not None}

    def completed(self, pattern: Pattern) -> Pattern | None:
        if line := self._line(pattern):
            return pattern.model_copy(update={"line": line})
        code = _assembly(self.statement, pattern, self.passing)
        cost = pattern.cost * _ALONE if self.settings.resting else pattern.cost
        return pattern.model_copy(update={"code": code, "cost": cost}) if code else None

    def _line(self, pattern: Pattern) -> AssemblyLine | None:
        """If the target file says how to restore the default state, and nothing has to pass through memory."""
        settings, result = self.settings, pattern.result
        assert result
        if not settings.resting or (settings.restless and settings.restless.search(self.definition.name)):
            return None
        slots = {slot.name: (number, slot) for number, slot in enumerate(pattern.slots)}
        texts, moves, clobbers, tied, letter = [], [], [], None, None
        for place in self.statement.places:
            name = place.operand.name
            number, slot = slots.get(name, (0, None))
            is_given = slot is not None and slot.argument is not None
            if not place.sizes:
                texts.append(_chosen(place, f"$#{number}", slot))
            elif place.register and (own := result if name == result.name else slot):
                if not (constraint := self.passing.of(place, room(own.bits))) or not constraint.is_plain:
                    return None
                letter = constraint.letter if own is result else letter
                tied = number if own is result and is_given else tied
                register = "$result" if own is result else f"${number}"
                texts.append(operands.renamed(escaped(place.texts[0]), register))
            elif place.register or (is_given and not settings.state[name].move):
                return None
            elif is_given:
                moves.append(escaped(settings.state[name].move).replace("%{register%}", f"${number}"))
                clobbers.append(name)
        if not letter:
            return None
        state = escaped(filled(settings.resting, operands.parameters(self.definition, settings) or {}))
        text = "\\n".join([*moves, self.statement.line(texts)]).replace(_PLACEHOLDER, "$")
        return AssemblyLine(state=state, text=text, constraint=letter, tied=tied, clobbers=("cc", *clobbers))


def _assembly(statement: AsmStatement, pattern: Pattern, passing: Constraints) -> str | None:
    """The statement as its probe ran it, but that LLVM chooses the registers and fills them wherever it can."""
    given, result = {slot.name: (f"${n}", slot) for n, slot in enumerate(pattern.slots)}, pattern.result
    assert result
    order: Literal["big", "little"] = "big" if passing.patterns.big_endian else "little"
    if order == "big" and any(8 * room(s.bits) > max(s.bits, 8) for s in (*pattern.slots, result) if s.role == "lanes"):
        return None  # Its value would lie at the far end of a C vector that is longer than the operand.
    before, after, loads, stores, inputs, outputs, texts = (list[str]() for _ in range(7))
    clobbers = dict.fromkeys(statement.clobbers)
    # The loads of flags may gather them in one register, which the last then writes. So all run, or none.
    flags = {place.operand.name for place in statement.places if not place.texts and place.operand.bits == 1}
    loaded = flags if flags & given.keys() else set()
    for n, place in enumerate(statement.places):
        name = place.operand.name
        text, slot = given.get(name, ("", None))
        if not place.sizes:
            texts.append(_chosen(place, text, slot))
            continue
        is_result, is_given = name == result.name, slot is not None and slot.argument is not None
        size = room(result.bits if is_result else slot.bits if slot else place.sizes[0])
        if constraint := passing.of(place, size):
            texts.append(operands.renamed(escaped(place.texts[0]), f"%[p{n}]"))
            if is_result:
                is_read = is_given or (slot is not None and place.rest is not None)
                before.append(f"{constraint.type} p{n}{f' = {constraint.passed(text)}' * is_read};")
                outputs.append(f'[p{n}] "{"+" if is_read else "="}&{constraint.letter}"(p{n})')
                after.append(f"$result = {constraint.returned(f'p{n}')};")
            else:
                value = constraint.passed(text) if text else f"({constraint.type}){{0}}"
                inputs.append(f'[p{n}] "{constraint.letter}"({value})')
            continue
        # All else goes through memory, by the target file's own loads and stores.
        texts += (escaped(operands.unmarked(spelling)) for spelling in place.texts.values())
        is_vector = size in passing.patterns.constraints and place.operand.values is None
        is_read = is_given or name in loaded or place.rest is not None or (slot is not None and not is_vector)
        if is_result and not place.store:
            return None
        if not is_read and not is_result:
            continue
        aligned, whole = f"_Alignas({max(size, 16)})", place.operand.size
        if is_given or is_result:
            before.append(f"{aligned} {byte_vector(size)} m{n}[{-(-whole // size)}] = {{{text if slot else 0}}};")
        else:
            data = (slot.value if slot else place.rest or 0).to_bytes(size if slot else whole, order)
            listed = ", ".join(map(str, data))
            before.append(f"static const {aligned} unsigned char m{n}[{max(whole, len(data))}] = {{{listed}}};")
        inputs.append(f'[p{n}] "{passing.address}"(m{n})')
        loads += [_moved(place.load, n)] * is_read
        stores += [_moved(place.store, n)] * is_result
        after += [f"$result = m{n}[0];"] * is_result
        own = passing.clobbers(operands.unmarked(place.register)) if place.register else [name] * is_vector
        clobbers |= dict.fromkeys(own)
    body = "\\n".join(filter(None, [*loads, escaped(statement.setup), statement.line(texts), *stores]))
    names = ", ".join(f'"{name}"' for name in ("memory", "cc", *clobbers))
    # In a pattern's code `$1` is a placeholder, and in some assemblers a register.
    body, names = (text.replace("$", "\\044").replace(_PLACEHOLDER, "$") for text in (body, names))
    call = f'__asm__("{body}" : {", ".join(outputs)} : {", ".join(inputs)} : {names});'
    return f"{{ {' '.join([*before, call, *after])} }}"


def _moved(text: str, number: int) -> str:
    """A load or a store, from the buffer of the place of that number."""
    return escaped(operands.unmarked(text)).replace("%{address%}", f"%[p{number}]")


def _chosen(place: AsmOperand, text: str, slot: Slot | None) -> str:
    """An immediate or a fixed text. A count is filled in when it is known."""
    if slot and slot.argument is not None:
        return re.sub(r"\d+(?!.*\d)", lambda _: text.replace("$", _PLACEHOLDER), escaped(place.texts[1]))
    return escaped(place.texts[slot.value if slot else place.rest or next(iter(place.texts))])
