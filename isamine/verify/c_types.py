"""Asks the compiler what a manual's C types are, so that no target file has to list them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Literal

from isamine.errors import InputError
from isamine.ir import types
from isamine.ir.types import Int, Type
from isamine.verify.toolchain import Compiler

_FLOATS = {"half": types.F16, "bfloat": types.BF16, "float": types.F32, "double": types.F64}
WORDS = re.compile(r"[A-Za-z_]\w*( [A-Za-z_]\w*)*", re.ASCII)
_LANES = re.compile(r"([a-z]+(?:8|16|32|64))(?:x[1-9]\d?){1,2}(?:_t)?", re.ASCII)


@dataclass(frozen=True)
class CType:
    size: int
    element: Type | None
    """The type of a scalar, or of a vector's lanes where the C type tells."""


def plain(spelling: str) -> str:
    """A type without its qualifiers."""
    return " ".join(word for word in spelling.split() if word not in ("const", "constexpr", "volatile"))


def pointee(spelling: str) -> str:
    """The type that a pointer points to, or any other type itself, without qualifiers."""
    return plain(spelling.replace("*", " "))


def element_named(word: str) -> Type | None:
    """The type that a manual's word stands for, such as `SI16`, `uint8` or `FP32`."""
    match = re.fullmatch(r"(bf|f|u|s|i|p)[a-z]*(\d+)", word.lower())
    return match and types.named(f"{match[1].replace('s', 'i').replace('p', 'u')}{match[2]}")


def guessed(spellings: Iterable[str]) -> dict[str, CType]:
    """The types whose names state their size, such as `int8x16_t` or `vec256`. That is enough for a draft."""
    found = {}
    for name in spellings:
        if lanes := _LANES.fullmatch(name):
            bits = prod(int(number) for number in re.findall(r"\d+", name))
            found[name] = CType(bits // 8, element_named(lanes[1]))
        elif sized := re.fullmatch(r"[A-Za-z_]+(8|16|32|64|128|256|512)[a-z_]*", name):
            found[name] = CType(int(sized[1]) // 8, None)
    return found


def measure(spellings: Iterable[str], prelude: str, compiler: Compiler) -> dict[str, CType]:
    """The types that the compiler knows. Only plain words reach it, since they come from a manual."""
    names = sorted({name for name in spellings if WORDS.fullmatch(name)})
    found = compiler.remembered_each(partial(_measured, prelude, compiler), names, "types", prelude)
    return {name: type for name, type in zip(names, found, strict=True) if type}


def _measured(prelude: str, compiler: Compiler, names: Sequence[str]) -> Iterator[CType | Literal[False]]:
    parts = {
        name: f"{name} t{n}; const int s{n} = sizeof({name});\n"
        f"const int u{n} = _Generic(t{n}, unsigned char: 1, unsigned short: 1, unsigned: 1, unsigned long: 1,"
        " unsigned long long: 1, default: 0);"
        for n, name in enumerate(names)
    }
    outcome = compiler.run_parts(prelude, parts, "-S", "-emit-llvm", "-o", "-")
    if outcome.failure:
        raise InputError(f"The target's flags or headers do not compile: {outcome.failure}")
    found = dict(re.findall(r"^@(\w+) = .*?(?:global|constant) (.*?),", outcome.output, re.MULTILINE))
    for n, name in enumerate(names):
        if f"s{n}" not in found:
            yield False
            continue
        # The name says more than the compiler does of a vector's signedness, and of a struct of vectors.
        said = (lanes := _LANES.fullmatch(name)) and element_named(lanes[1])
        element = said or _element(found.get(f"t{n}", ""), found[f"u{n}"].endswith("1"))
        yield CType(int(found[f"s{n}"].split()[1]), element)


def _element(declaration: str, unsigned: bool) -> Type | None:
    match = re.match(r"(<\d+ x )?(?:i(\d+)|(\w+))", declaration)
    if match is None or match[3]:
        return match and _FLOATS.get(match[3])
    # Untyped integer registers are declared as vectors of 64-bit lanes, so that says nothing.
    return None if match[1] and match[2] == "64" else Int(int(match[2]), signed=not unsigned)
