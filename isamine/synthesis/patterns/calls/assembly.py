"""Writes a statement as inline assembly. Of the manual's text, only plain words reach the compiler."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from isamine.backends.compiler.batches import Line
from isamine.backends.compiler.patterns import Pattern, Patterns, Slot
from isamine.backends.compiler.registers import room
from isamine.backends.exports import operands
from isamine.backends.isa import Definition, Isa
from isamine.progress import Progress
from isamine.synthesis.patterns import calling
from isamine.verify.assembly import statements
from isamine.verify.assembly.settings import Settings, filled
from isamine.verify.assembly.statements import Place, Statement

_ALONE = 4
"""An instruction that sets the whole state for itself costs so many times more."""


def offer(mined: Isa, empty: Patterns, costs: Mapping[str, float], progress: Progress) -> Patterns:
    settings = operands.settings_of(empty.target)
    empty = calling.constrained(empty, mined.instructions)
    callers = [
        _Line(each, found, empty.constraints, settings)
        for each in mined.instructions
        if (found := operands.statement(each, settings))
    ]
    return calling.offered(empty, callers, costs, progress)


@dataclass(frozen=True)
class _Line(calling.VectorCaller):
    statement: Statement
    held: Mapping[int, str]
    settings: Settings

    @property
    def rest(self) -> dict[str, int]:
        return {place.operand.name: place.rest for place in self.statement.places if place.rest is not None}

    def completed(self, pattern: Pattern) -> Pattern | None:
        if line := self._line(pattern):
            return pattern.model_copy(update={"line": line})
        code = _assembly(self.statement, self.definition, pattern.slots, self.held)
        cost = pattern.cost * _ALONE if self.settings.resting else pattern.cost
        return pattern.model_copy(update={"code": code, "cost": cost}) if code else None

    def _line(self, pattern: Pattern) -> Line | None:
        """If the target file says how to put the state at rest, and nothing has to pass through memory."""
        settings, result = self.settings, pattern.result
        assert result
        if not settings.resting or (settings.restless and settings.restless.search(self.definition.name)):
            return None
        slots = {slot.name: (number, slot) for number, slot in enumerate(pattern.slots)}
        texts, moves, clobbers, tied = [], [], [], None
        for place in self.statement.places:
            name = place.operand.name
            number, slot = slots.get(name, (0, None))
            is_given = slot is not None and slot.argument is not None
            if not place.sizes:
                texts.append(_chosen(place, f"$#{number}", slot))
            elif place.register and (own := result if name == result.name else slot):
                if room(own.bits) not in self.held or own.bits <= 64:
                    return None
                tied = number if own is result and is_given else tied
                register = "$result" if own is result else f"${number}"
                texts.append(statements.escaped(place.texts[0]).replace(place.register, register))
            elif place.register or (is_given and not settings.state[name].move):
                return None
            elif is_given:
                moves.append(statements.escaped(settings.state[name].move).replace("%{register%}", f"${number}"))
                clobbers.append(name)
        return (
            Line(
                state=statements.escaped(
                    filled(settings.resting, operands.parameters(self.definition, settings) or {})
                ),
                text="\\n".join([*moves, self.statement.line(texts)]),
                constraint=self.held[room(result.bits)],
                tied=tied,
                clobbers=("cc", *clobbers),
            )
            if room(result.bits) in self.held
            else None
        )


def _assembly(
    statement: Statement, definition: Definition, slots: Sequence[Slot], held: Mapping[int, str]
) -> str | None:
    """The statement as its probe ran it, but that LLVM chooses the vector registers and moves values into them."""
    given = {slot.name: (f"${n}", slot) for n, slot in enumerate(slots)}
    result = definition.outputs[0]
    before: list[str] = []
    loads, inputs, outputs, texts = [], [], [], []
    clobbers = dict.fromkeys(statement.clobbers)
    for n, place in enumerate(statement.places):
        name = place.operand.name
        text, slot = given.get(name, ("", None))
        if not place.sizes:
            texts.append(_chosen(place, text, slot))
            continue
        size = room(result.bits if name == result.name else slot.bits if slot else place.sizes[0])
        is_vector = size in held and size > 8 and place.operand.values is None
        if is_vector and place.register:
            texts.append(statements.escaped(place.texts[0]).replace(place.register, f"%[p{n}]"))
            if name == result.name:
                before += [f"$result = {text};"] * bool(slot and slot.argument is not None)
                outputs.append(f'[p{n}] "{"+" if slot and slot.argument is not None else "="}&{held[size]}"($result)')
            else:
                inputs.append(f'[p{n}] "{held[size]}"({text or f"(v{size}){{0}}"})')
            continue
        # All else goes through memory, by the target file's own loads and stores.
        texts += map(statements.escaped, place.texts.values())
        if slot is None and name != result.name and place.rest is None:
            continue
        if is_vector and slot and slot.argument is None:
            continue
        if name == result.name:
            return None
        if slot and slot.argument is not None:
            before.append(f"v{size} m{n}[{-(-place.operand.size // size)}] = {{{text}}};")
        else:
            data = (slot.value if slot else place.rest or 0).to_bytes(place.operand.size, "little")
            before.append(f"static const _Alignas(16) unsigned char m{n}[] = {{{', '.join(map(str, data))}}};")
        inputs.append(f'[p{n}] "r"(m{n})')
        loads.append(statements.escaped(place.load).replace("%{address%}", f"%[p{n}]"))
        clobbers |= dict.fromkeys([place.register] if place.register else [name] * is_vector)
    line = statement.line(texts)
    body = "\\n".join(filter(None, [*loads, statements.escaped(statement.setup), line]))
    names = ", ".join(f'"{each}"' for each in ("memory", "cc", *clobbers))
    return f'{{ {" ".join(before)} __asm__("{body}" : {", ".join(outputs)} : {", ".join(inputs)} : {names}); }}'


def _chosen(place: Place, text: str, slot: Slot | None) -> str:
    """An immediate or a fixed text. A count is filled in when it is known."""
    if slot and slot.argument is not None:
        return re.sub(r"\d+(?!.*\d)", lambda _: text, statements.escaped(place.texts[1]))
    return statements.escaped(place.texts[slot.value if slot else place.rest or next(iter(place.texts))])
