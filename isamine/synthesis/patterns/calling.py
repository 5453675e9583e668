"""Writes the C that performs one instruction: a call of its intrinsic, or its statement as inline assembly.

Of the manual's text, only plain words reach the compiler.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from isamine.backends.compiler.patterns import Slot
from isamine.backends.compiler.registers import room
from isamine.backends.isa import Definition
from isamine.verify.assembly import statements
from isamine.verify.assembly.settings import Settings
from isamine.verify.assembly.statements import Place, Statement, Unreadable
from isamine.verify.c_types import plain
from isamine.verify.toolchain import Compiler

SIZES = (8, 16, 32, 64, 128)
_LETTERS = ("v", "w", "vr", "f")
"""What the architectures that clang knows call a vector register in inline assembly."""
_WORDS = re.compile(r"[A-Za-z_]\w*( [A-Za-z_]\w*)*", re.ASCII)


def constraints(compiler: Compiler, sizes: Sequence[int]) -> dict[int, str]:
    """For each size, the constraint under which the compiler keeps a vector of bytes in a register."""

    def holds(letter: str, some: Sequence[int]) -> bool:
        lines = [
            f'void f{n}(unsigned char __attribute__((vector_size({n}))) *p) {{ __asm__("" : "+{letter}"(*p)); }}'
            for n in some
        ]
        return not compiler.run("\n".join(lines), "-O1", "-S", "-o", "-").failure

    usual = 16 if 16 in sizes else max(sizes, default=16)
    letter = next((each for each in _LETTERS if holds(each, [usual])), None)
    if letter is None:
        return {}
    return dict.fromkeys(sizes if holds(letter, sizes) else [size for size in sizes if holds(letter, [size])], letter)


@dataclass(frozen=True)
class Caller:
    """How one instruction is written."""

    definition: Definition
    statement: Statement | None = None
    is_called: bool = False

    @property
    def rest(self) -> dict[str, int]:
        """The values at which its state has no effect."""
        places = self.statement.places if self.statement else ()
        # State with a bit for each lane, which the instruction only reads, is what enables the lanes.
        sizes, bindings = {each.name: each.bits for each in self.definition.inputs}, self.definition.bindings
        flags = [
            b for b in bindings if not b.index and not b.written and b.count == sizes.get(b.operand) and b.count > 1
        ]
        enabled = {each.operand: (1 << each.count) - 1 for each in flags}
        return enabled | {place.operand.name: place.rest for place in places if place.rest is not None}

    def code(self, slots: Sequence[Slot], held: Mapping[int, str]) -> str | None:
        """C that sets `$result` from a slot for each input."""
        if self.statement:
            return _assembly(self.statement, self.definition, slots, held)
        return self._call(slots) if self.is_called else ""

    def _call(self, slots: Sequence[Slot]) -> str | None:
        declaration, result = self.definition.declaration, self.definition.outputs[0]
        if declaration is None or len(declaration.parameters) != len(slots) or plain(declaration.result.type) == "void":
            return None
        types = [plain(each.type) for each, slot in zip(declaration.parameters, slots, strict=True)]
        passed = [type for type, slot in zip(types, slots, strict=True) if slot.role != "immediate"]
        sizes = [result.bits, *(slot.bits for slot in slots if slot.role != "immediate")]
        if not all(map(_WORDS.fullmatch, (declaration.name, *passed))) or any(8 * room(n) != n for n in sizes):
            return None
        arguments = [
            f"${n}" if slot.role == "immediate" else f"__builtin_bit_cast({types[n]}, (${n}))"
            for n, slot in enumerate(slots)
        ]
        call = f"({plain(declaration.result.type)})" * bool(_WORDS.fullmatch(plain(declaration.result.type)))
        return f"$result = __builtin_bit_cast(v{room(result.bits)}, {call}{declaration.name}({', '.join(arguments)}));"


def caller(definition: Definition, route: object, settings: Settings | None) -> Caller | None:
    """None for an instruction that its route's code cannot be written for. `settings` are those of assembly."""
    if settings is None:
        return Caller(definition, is_called=route == "intrinsic")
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
                return Caller(definition, statement)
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
