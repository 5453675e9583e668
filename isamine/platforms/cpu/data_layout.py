"""Finds out what generated C must know of a CPU and its compiler: byte order, vector registers, and faults."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from isamine.backends.codegen.generator import plain_compiler
from isamine.backends.codegen.runtime import on_device
from isamine.backends.isel.patterns import Patterns, room
from isamine.ir.operands import Operand, Signature
from isamine.ir.types import Rows
from isamine.knowledge.isa import Definition
from isamine.platforms.cpu import registers
from isamine.progress import silent
from isamine.verify import devices, executable
from isamine.verify.devices import DeviceFault
from isamine.verify.executable import Snippet

LETTERS = ("v", "w", "vr", "f")
"""What the architectures that clang knows call a vector register in inline assembly."""
_SIZES = (8, 16, 32, 64, 128)


def vector(size: int) -> str:
    return f"unsigned char __attribute__((vector_size({size})))"


def described(
    empty: Patterns, definitions: Sequence[Definition], least: int = _SIZES[0], letters: Sequence[str] = LETTERS
) -> Patterns:
    """`empty` with those facts. No value of fewer bytes than `least` is kept in a vector register."""
    compiler = plain_compiler(empty)
    macros = dict(re.findall(r"#define (\w+) (.*)", compiler.listing("", "-E", "-dM").output))
    facts = {
        "big_endian": macros.get("__BYTE_ORDER__") == "__ORDER_BIG_ENDIAN__",
        "address_bits": 8 * int(macros.get("__SIZEOF_POINTER__", 8)),
    }
    found = empty.model_copy(update=facts)
    widths = {room(operand.bits) for definition in definitions for operand in (*definition.inputs, *definition.outputs)}
    sizes = [size for size in _SIZES if size in widths and size >= least]

    def holds(letter: str, some: Sequence[int]) -> bool:
        lines = [f'void f{n}({vector(n)} *p) {{ __asm__("" : "+{letter}"(*p)); }}' for n in some]
        return not compiler.listing("\n".join(lines), "-O1", "-S", "-o", "-").failure

    usual = 16 if 16 in sizes else max(sizes, default=16)
    if letter := next((letter for letter in letters if holds(letter, [usual])), None):
        held = sizes if holds(letter, sizes) else [size for size in sizes if holds(letter, [size])]
        count = len(registers.allocated(compiler, letter, max(held, default=usual)))
        found = found.model_copy(update={"constraints": dict.fromkeys(held, letter), "registers": count})
    return found.model_copy(update={"unoptimized": found.big_endian and not _keeps_constants(found)})


def _keeps_constants(patterns: Patterns) -> bool:
    """Whether the device shows that vectors of a repeated value come out right. LLVM's big-endian MSA reverses them."""
    if not patterns.constraints:
        return True
    size, letter = min(patterns.constraints.items())
    constants = [[1 + at % period for at in range(size)] for period in (2, 4, 8)]
    bodies = [
        f'{vector(size)} value = {{{", ".join(map(str, data))}}}; __asm__ volatile("" : "+{letter}"(value));'
        for data in constants
    ]
    answers = run(patterns, [(body, size) for body in bodies])
    return all(rows is not None and rows[0].tolist() == data for rows, data in zip(answers, constants, strict=True))


def run(patterns: Patterns, programs: Sequence[tuple[str, int]]) -> Iterator[Rows | None]:
    """Runs C that declares a `value` of so many bytes, and gives its bytes as they lie in the device's memory.

    Each runs twice: with the bytes 0, 1, 2... at `in`, and with their complements. It gives None if it cannot run.
    """
    device, prelude = devices.connect(patterns.target), str(patterns.target.probe.get("prelude", ""))
    if device.absence or not programs:
        yield from [None] * len(programs)
        return
    snippets, is_big = [], patterns.big_endian
    for body, size in programs:
        value = (Operand("value", 8 * size),)
        snippets.append(Snippet(Signature(value, value), f"{body}\n__builtin_memcpy(out, &value, {size});"))
    probes = executable.build(snippets, prelude, plain_compiler(patterns), device.name, silent)
    for (_, size), probe in zip(programs, probes, strict=True):
        rows = np.stack([numbered := np.arange(size, dtype=np.uint8), ~numbered])
        try:
            yield None if isinstance(probe, str) else on_device(device, probe.image, probe.slot, "value", rows, is_big)
        except DeviceFault:
            yield None
