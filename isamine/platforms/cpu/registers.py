"""Finds the register files of a CPU from what its compiler allocates."""

import re

from isamine.backends.codegen.generator import plain_compiler
from isamine.backends.export.registers import RegisterFile, RegisterInfo
from isamine.backends.isel.patterns import Patterns
from isamine.knowledge.isa import Isa
from isamine.verify.toolchain import Compiler

_LIVE = 72
"""More values than a CPU has registers for."""


def allocated(compiler: Compiler, constraint: str, size: int) -> tuple[str, ...]:
    """The registers that the compiler gives out under a constraint, when it runs short of them."""
    type = "long" if constraint == "r" else f"unsigned char __attribute__((vector_size({size})))"
    made = "".join(f'{type} x{n}; __asm__ volatile("/* isamine %0 */" : "={constraint}"(x{n}));' for n in range(_LIVE))
    used = "".join(f'__asm__ volatile("" : : "{constraint}"(x{n}));' for n in range(_LIVE))
    listing = compiler.listing(f"void f(void) {{ {made} {used} }}", "-O1", "-S", "-o", "-").output
    names = set(re.findall(r"isamine %?(\w+)", listing))
    return tuple(sorted(names, key=lambda name: (re.sub(r"\d", "", name), len(name), name)))


def find(mined: Isa, patterns: Patterns) -> RegisterInfo:
    found, compiler, basis = RegisterInfo(), plain_compiler(patterns), "those that the compiler allocates"
    if not patterns.constraints:
        return found
    widest = max(patterns.constraints)
    for name, constraint, size in (("vector", patterns.constraints[widest], widest), ("general", "r", 8)):
        if names := allocated(compiler, constraint, size):
            found.files[name] = RegisterFile(names, 8 * size, basis)
    for definition in mined.instructions:
        for operand in (*definition.inputs, *definition.outputs):
            name = "vector" if operand.bits // 8 in patterns.constraints else "general" * (operand.bits <= 64)
            if name in found.files:
                found.placed[definition.key, operand.name] = name, operand.bits
    return found
