"""Builds the monitor that runs a target's recipes, and knows which instructions each recipe uses."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from isamine.corpora.target import Toolchain
from isamine.verify import toolchain
from isamine.verify.portable.words import MAILBOX
from isamine.verify.raw.settings import Settings
from isamine.verify.words import Word

_CALL = re.compile(r"\b(\w+)\(")
_FUNCTION = re.compile(r"^\w[^(\n]*?(\w+)\(.*(?:\n[ \t}].*)*", re.MULTILINE)
_SCRIPT = (
    "SECTIONS {{ . = {:#x}; .text : {{ *(.start) *(.text* .rodata* .srodata*) }} /DISCARD/ : {{ *(.eh_frame) }} }}"
)
RESET, RUN = "reset();", "run(v[0]);"


@dataclass(frozen=True)
class Harness:
    routines: tuple[str, ...]
    """Every recipe, by its number in the monitor."""
    uses: Mapping[str, frozenset[str]]
    """The instructions that each recipe issues."""
    source: str
    code: bytes = b""
    failure: str | None = None

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.source.encode()).hexdigest()


def written(settings: Settings, layouts: Mapping[str, Word]) -> Harness:
    """The monitor's source, with a macro for each instruction that the recipes call."""
    recipes = [
        each for state in settings.state.values() for each in (*state.load, *state.read, state.before, state.after)
    ]
    routines = tuple(dict.fromkeys(filter(None, [RESET, RUN, *recipes])))
    functions = {match[1]: match[0] for match in _FUNCTION.finditer(settings.harness)}
    uses = {}
    for routine in routines:
        called = list(dict.fromkeys(_CALL.findall(routine)))
        for name in called:
            called += [each for each in dict.fromkeys(_CALL.findall(functions.get(name, ""))) if each not in called]
        uses[routine] = frozenset(name for name in called if name in layouts)
    every = sorted({name for name in _CALL.findall(settings.harness + "".join(routines)) if name in layouts})
    source = toolchain.TEMPLATES.get_template("monitor.c.j2").render(
        layouts={name: layouts[name] for name in every},
        harness=settings.harness,
        routines=routines,
        mailbox=settings.origin + MAILBOX,
    )
    return Harness(routines, uses, source)


def compiled(harness: Harness, tools: Toolchain, origin: int) -> Harness:
    compiler = toolchain.Compiler(tools.triple, tools.flags)
    with TemporaryDirectory() as folder:
        code, script, image = (Path(folder, name) for name in ("monitor.o", "monitor.ld", "monitor"))
        script.write_text(_SCRIPT.format(origin))
        failure = compiler.run(harness.source, "-O2", "-fno-builtin", "-fno-pic", "-c", "-o", code).failure
        failure = failure or toolchain.first_error(
            toolchain.zig("ld.lld", "-T", script, "--oformat=binary", "-o", image, code)
        )
        return Harness(harness.routines, harness.uses, harness.source, b"" if failure else image.read_bytes(), failure)
