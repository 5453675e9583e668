"""Reaches an instruction by calling its C intrinsic. The toolchain's headers are compiled, never the manual."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from typing import Literal

from isamine.corpora.target import Table
from isamine.ir import types
from isamine.ir.operands import Operand, Signature
from isamine.ir.parser import operand_name
from isamine.ir.types import Type
from isamine.knowledge.entries import Declaration, Entry, Parameter
from isamine.verify import c_types, executable
from isamine.verify.c_types import CType, plain
from isamine.verify.instructions import Instruction, Obstacle, Probe
from isamine.verify.routes import Request
from isamine.verify.toolchain import TEMPLATES, Compiler

MAX_CASES = 1024
"""Combinations of immediates in one probe."""
_RESTING = (0, 4, 1)
"""What the other immediates hold while the values of one are tried. Few instructions refuse all three."""


class Settings(Table):
    route: Literal["intrinsic"]
    include: tuple[str, ...] = ()
    prelude: str = ""
    """C that follows the includes, such as a typedef that the manual assumes."""


@dataclass(frozen=True)
class Call:
    """An instruction with the declaration that its operands come from."""

    instruction: Instruction
    declaration: Declaration
    signature: Signature

    def text(self, immediates: Sequence[int]) -> str:
        constants = iter(immediates)
        arguments = [
            f"a{n}" if each.values is None else str(next(constants)) for n, each in enumerate(self.signature.inputs)
        ]
        return f"{self.declaration.name}({', '.join(arguments)})"

    def body(self, cases: Sequence[Sequence[int]], survey: int | None = None) -> str:
        template = TEMPLATES.get_template("intrinsic.c.j2")
        return template.render(call=self, cases=cases, survey=survey, plain=plain)


def reach(request: Request) -> list[Instruction]:
    entries, target, device = request.entries, request.target, request.device
    settings = target.checked(Settings, target.probe, "probe")
    prelude = "\n".join([*(f"#include <{header}>" for header in ("stdint.h", *settings.include)), settings.prelude])
    compiler = Compiler(target.toolchain.triple, (*device.flags, *target.toolchain.flags))
    declarations = {name: _declaration(name, entry) for name, entry in entries.items()}
    spelled = (plain(p.type) for each in declarations.values() if each for p in (each.result, *each.parameters))
    known = c_types.measure(spelled, prelude, compiler)

    found = {
        name: _call(Instruction(name, entries[name], compiled=True), declarations[name], known) for name in entries
    }
    found |= _surveyed([each for each in found.values() if isinstance(each, Call)], prelude, compiler)
    calls = [each for each in found.values() if isinstance(each, Call)]
    if device.absence:
        built: Sequence[Probe | Obstacle] = [Obstacle("untested", device.absence)] * len(calls)
    else:
        snippets = [
            executable.Snippet(
                call.signature, call.body(list(product(*(i.values or () for i in call.signature.immediates))))
            )
            for call in calls
        ]
        probes = executable.build(snippets, prelude, compiler, device.name, request.progress)
        built = [each if isinstance(each, Probe) else _refusal(each) for each in probes]
    done = {name: each for name, each in found.items() if isinstance(each, Instruction)}
    for call, outcome in zip(calls, built, strict=True):
        probe, obstacle = (outcome, None) if isinstance(outcome, Probe) else (None, outcome)
        done[call.instruction.name] = replace(
            call.instruction, signature=call.signature, probe=probe, obstacle=obstacle
        )
    return [done[name] for name in entries]


def _declaration(name: str, entry: Entry) -> Declaration | None:
    named = [each for each in entry.declarations if each.name == name]
    return named[0] if named and re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) else None


def _refusal(message: str) -> Obstacle:
    if feature := re.search(r"target feature '?([\w.,|()-]+)", message):
        return Obstacle("untested", f"The device lacks {feature[1].upper()}.")
    return Obstacle("untested", f"The toolchain cannot compile a call to it: {message.split(';')[0]}.")


def _call(instruction: Instruction, declaration: Declaration | None, known: Mapping[str, CType]) -> Call | Instruction:
    def stopped(reason: str) -> Instruction:
        return replace(instruction, obstacle=Obstacle("unproposed", reason))

    if declaration is None:
        return stopped("The manual gives no C declaration for it.")
    every = (declaration.result, *declaration.parameters)
    if any("*" in parameter.type for parameter in every):
        return stopped("It takes a pointer, and only register operands are probed.")
    if plain(declaration.result.type) == "void":
        return stopped("It returns nothing that a probe could observe.")
    for parameter in every:
        if plain(parameter.type) not in known and not parameter.constant:
            return stopped(
                f"The toolchain does not know its type `{parameter.type}`."
                if parameter.type
                else "The manual gives no types for it."
            )
    inputs: list[Operand] = []
    for parameter in declaration.parameters:
        inputs.append(_operand(parameter, operand_name(parameter.name, [each.name for each in inputs]), known))
    result = operand_name(declaration.result.name or "result", [each.name for each in inputs])
    return Call(instruction, declaration, Signature(tuple(inputs), (_operand(declaration.result, result, known),)))


def _operand(parameter: Parameter, name: str, known: Mapping[str, CType]) -> Operand:
    if parameter.constant:
        return Operand(name, 8, values=tuple(range(1 << min(parameter.bits or 8, 8))))
    type = known[plain(parameter.type)]
    return Operand(name, type.size * 8, _element(parameter.element) or type.element)


def _element(word: str) -> Type | None:
    """The type that a manual's word stands for, such as `SI16`, `uint8` or `FP32`."""
    match = re.fullmatch(r"(bf|f|u|s|i)[a-z]*(\d+)", word.lower())
    return match and types.named(f"{match[1].replace('s', 'i')}{match[2]}")


def _surveyed(calls: Sequence[Call], prelude: str, compiler: Compiler) -> dict[str, Call | Instruction]:
    """The calls that have immediates, each now with the values that the compiler lets through."""
    calls = [call for call in calls if call.signature.immediates]
    sweeps = [_sweeps(call) for call in calls]
    functions = [
        f"void survey{n}(const char *in, char *out) {{\n{call.body([case for _, case in sweeps[n]], n)}\n}}"
        for n, call in enumerate(calls)
    ]
    errors = compiler.run("\n".join([prelude, *functions]), "-fsyntax-only").errors if calls else {}
    surveyed: dict[str, Call | Instruction] = {}
    for n, call in enumerate(calls):
        passed = [(place, case[place]) for k, (place, case) in enumerate(sweeps[n]) if f"{n} {k}" not in errors]
        allowed = [
            sorted({value for at, value in passed if at == place}) for place in range(len(call.signature.immediates))
        ]
        if all(allowed):
            surveyed[call.instruction.name] = _restricted(call, allowed)
        else:
            obstacle = _refusal(errors[f"{n} 0"])
            surveyed[call.instruction.name] = replace(call.instruction, signature=call.signature, obstacle=obstacle)
    return surveyed


def _sweeps(call: Call) -> list[tuple[int, tuple[int, ...]]]:
    """Each value of each immediate, and 256 to learn whether it is wider than a byte."""
    immediates = call.signature.immediates
    stated = [parameter.bits for parameter in call.declaration.parameters if parameter.constant]
    return [
        (place, tuple(value if other == place else rest for other in range(len(immediates))))
        for place, operand in enumerate(immediates)
        for rest in _RESTING[: 1 if len(immediates) == 1 else None]
        for value in (*(operand.values or ()), *([256] if (stated[place] or 9) > 8 else []))
    ]


def _restricted(call: Call, allowed: list[list[int]]) -> Call:
    immediates = call.signature.immediates
    kept = [[value for value in values if value < 256] for values in allowed]
    while prod(map(len, kept)) > MAX_CASES:
        longest = max(kept, key=len)
        del longest[len(longest) // 2 :]
    values = {operand.name: tuple(each) for operand, each in zip(immediates, kept, strict=True)}
    limits = tuple(
        f"Values of {operand.name} above {each[-1]} were not probed."
        for operand, each, every in zip(immediates, kept, allowed, strict=True)
        if each != every
    )
    inputs = tuple(replace(operand, values=values.get(operand.name)) for operand in call.signature.inputs)
    return Call(replace(call.instruction, limits=limits), call.declaration, Signature(inputs, call.signature.outputs))
