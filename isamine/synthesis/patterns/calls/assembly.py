"""Writes a statement as inline assembly. Of the manual's text, only plain words reach the compiler."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from isamine.backends.compiler.patterns import Pattern, Patterns, Slot
from isamine.backends.compiler.registers import room
from isamine.backends.isa import Definition, Isa
from isamine.progress import Progress
from isamine.synthesis.patterns import calling
from isamine.verify.assembly import statements
from isamine.verify.assembly.settings import Settings
from isamine.verify.assembly.statements import Place, Statement, Unreadable


def offer(mined: Isa, empty: Patterns, costs: Mapping[str, float], progress: Progress) -> Patterns:
    settings = empty.target.checked(Settings, empty.target.probe, "probe")
    empty = calling.constrained(empty, mined.instructions)
    callers = [
        _Line(each, found, empty.constraints) for each in mined.instructions if (found := statement(each, settings))
    ]
    return calling.offered(empty, callers, costs, progress)


@dataclass(frozen=True)
class _Line(calling.Caller):
    statement: Statement
    held: Mapping[int, str]

    @property
    def rest(self) -> dict[str, int]:
        return {place.operand.name: place.rest for place in self.statement.places if place.rest is not None}

    def completed(self, pattern: Pattern) -> Pattern | None:
        code = _assembly(self.statement, self.definition, pattern.slots, self.held)
        return pattern.model_copy(update={"code": code}) if code else None


def statement(definition: Definition, settings: Settings) -> Statement | None:
    """The reading of an instruction's syntax line that its probe ran."""
    parameters = settings.forms.get(definition.form.rpartition("/")[2]) or settings.forms.get("")
    words = statements.spellings(definition.name, definition.syntax)
    if words is None or parameters is None:
        return None
    operands = {each.name: each for each in (*definition.inputs, *definition.outputs)}
    try:
        for statement in statements.readings(definition.name, words, settings, parameters):
            places = {place.operand.name: place for place in statement.places}
            fits = operands.keys() <= places.keys() and all(
                str(places[name].operand.element) == str(each.element)
                and each.bits in (places[name].sizes or [each.bits])
                for name, each in operands.items()
            )
            if fits:
                return statement
    except Unreadable:
        pass
    return None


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
    line = f"{statement.mnemonic} {', '.join(filter(None, texts))}"
    body = "\\n".join(filter(None, [*loads, statements.escaped(statement.setup), line]))
    names = ", ".join(f'"{each}"' for each in ("memory", "cc", *clobbers))
    return f'{{ {" ".join(before)} __asm__("{body}" : {", ".join(outputs)} : {", ".join(inputs)} : {names}); }}'


def _chosen(place: Place, text: str, slot: Slot | None) -> str:
    """An immediate or a fixed text. A count is filled in when it is known."""
    if slot and slot.argument is not None:
        return re.sub(r"\d+(?!.*\d)", lambda _: text, statements.escaped(place.texts[1]))
    return statements.escaped(place.texts[slot.value if slot else place.rest or next(iter(place.texts))])
