"""Asks the compiler which calls it takes, and which values of their immediates."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, product

from isamine.grouping import grouped
from isamine.knowledge.entries import Declaration
from isamine.platforms.cpu.intrinsics.calls import IntrinsicCall
from isamine.verify.c_types import plain
from isamine.verify.executable import limit_cases
from isamine.verify.toolchain import Compiler, marked

_DEFAULTS = (0, 4, 1)
"""What an immediate holds while the values of another are tried. Few instructions refuse all three."""
_VALUES = range(-1, 257)
"""Those of a byte are probed. The two beyond tell whether there are more."""
_LANDMARKS = (-1, *range(13), 15, 16, 31, 32, 63, 64, 127, 128, 255, 256)
"""Immediates that the compiler treats alike on these are taken to be alike on the rest, until it refuses a probe."""
_CONSTANT = re.compile(r"imm|lane|index|idx", re.IGNORECASE)

Case = tuple[int, ...]


@dataclass(frozen=True)
class CallSurvey:
    prelude: str
    compiler: Compiler

    def errors(self, parts: Mapping[str, str], *flags: str) -> dict[str, str]:
        """The first error of each part that has one."""
        source = f"{self.prelude}\n{marked(parts)}"
        check = partial(self.compiler.run, source, "-fsyntax-only", *flags)
        return self.compiler.remembered(lambda: check().errors, "survey", source, *flags) if parts else {}

    def refusals(self, asked: Sequence[tuple[IntrinsicCall, Sequence[Case]]]) -> list[list[str | None]]:
        """For each case of each call, why the compiler refuses it."""
        return self.compiler.remembered_each(self._refusals, asked, "refusals", self.prelude)

    def _refusals(self, asked: Sequence[tuple[IntrinsicCall, Sequence[Case]]]) -> list[list[str | None]]:
        head = "void survey{}(const unsigned char *in)"
        parts = {str(n): f"{head.format(n)} {{\n{call.body(cases, n)}\n}}" for n, (call, cases) in enumerate(asked)}
        errors = self.errors(parts)
        return [[errors.get(f"{n} {k}") for k in range(len(cases))] for n, (_, cases) in enumerate(asked)]

    def defaults(self, calls: Mapping[str, IntrinsicCall]) -> dict[str, Case | str]:
        """For each call a combination of immediates that compiles, or else the compiler's complaint."""
        combinations = (product(_DEFAULTS, repeat=len(call.signature.immediates)) for call in calls.values())
        asked = [(call, list(islice(cases, 81))) for call, cases in zip(calls.values(), combinations, strict=True)]
        return {
            name: cases[errors.index(None)] if None in errors else errors[0] or ""
            for name, (_, cases), errors in zip(calls, asked, self.refusals(asked), strict=True)
        }

    def enumerations(self, calls: Mapping[str, IntrinsicCall]) -> dict[str, int]:
        """For each type of an immediate, the bits that its values need. Only an enumeration needs fewer than 8."""
        spelled = {plain(p.type) for call in calls.values() for p in call.declaration.parameters if p.constant}
        types = sorted(type for type in spelled if type.isidentifier() and type.isascii())
        parts = {f"{t} {v}": f"{t} value{n}_{v} = {v};" for n, t in enumerate(types) for v in range(256)}
        errors = self.errors(parts, "-Werror=assign-enum")
        return {t: max((v for v in range(256) if f"{t} {v}" not in errors), default=255).bit_length() for t in types}

    def restricted(
        self, calls: Mapping[str, IntrinsicCall], defaults: Mapping[str, Case], thorough: bool
    ) -> dict[str, IntrinsicCall]:
        """The calls with the values of their immediates that the compiler lets through."""
        places = [(name, place) for name in calls for place in range(len(defaults[name]))]

        def sweep(some: Sequence[tuple[str, int]], values: Sequence[int]) -> list[list[str | None]]:
            bases = ((calls[name], defaults[name][:at], defaults[name][at + 1 :]) for name, at in some)
            return self.refusals([(call, [(*before, v, *after) for v in values]) for call, before, after in bases])

        landmarks = zip(places, sweep(places, _LANDMARKS), strict=True)
        kinds = grouped((place if thorough else tuple(errors), place) for place, errors in landmarks)
        passed = {
            place: [value for value, error in zip(_VALUES, errors, strict=True) if error is None]
            for kind, errors in zip(kinds.values(), sweep([kind[0] for kind in kinds.values()], _VALUES), strict=True)
            for place in kind
        }
        widths = self.enumerations(calls)
        return {
            name: _restricted(call, [passed[name, place] for place in range(len(defaults[name]))], widths)
            for name, call in calls.items()
        }


def corrected(call: IntrinsicCall, complaint: str) -> Declaration | None:
    """The declaration as the toolchain has it, where its complaint shows how the manual's differs."""
    declaration = call.declaration
    if returned := re.search(r"assigning to .* from incompatible type '([\w ]+)'", complaint):
        return declaration.model_copy(update={"result": declaration.result.model_copy(update={"type": returned[1]})})
    if not call.integers or not re.search(r"must be a constant|not an integer constant", complaint):
        return None
    parameters = list(declaration.parameters)
    # The complaint does not say which. A name or a type may, and otherwise constants tend to come last.
    named = [n for n in call.integers if _CONSTANT.search(f"{parameters[n].type} {parameters[n].name}")]
    chosen = (named or call.integers)[-1]
    parameters[chosen] = parameters[chosen].model_copy(update={"constant": True})
    return declaration.model_copy(update={"parameters": tuple(parameters)})


def _restricted(call: IntrinsicCall, passed: Sequence[Sequence[int]], widths: Mapping[str, int]) -> IntrinsicCall:
    constants = [parameter for parameter in call.declaration.parameters if parameter.constant]
    kept: dict[str, list[int]] = {}
    cut, signed = set(), list[str]()
    for operand, parameter, values in zip(call.signature.immediates, constants, passed, strict=True):
        end = min(len(operand.values or ()), 1 << widths.get(plain(parameter.type), 8))
        kept[operand.name] = [v for v in values if 0 <= v < end] or [v for v in values if 0 <= v < 256]
        signed += [operand.name] * (-1 in values and 255 not in values)
        if 256 in values and end == 256 and (parameter.bits or 9) > 8:
            cut.add(operand.name)
    cut.update(limit_cases(kept))
    limits = [f"Values of {name} above {values[-1]} were not probed." for name, values in kept.items() if name in cut]
    limits += [f"Negative values of {name} were not probed." for name in signed]
    return replace(call, signature=call.signature.with_values(kept), limits=(*call.limits, *limits))
