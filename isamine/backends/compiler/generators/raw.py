"""Code in raw words: we allocate, schedule and encode them, and a small core beside the unit issues them."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from isamine.backends.compiler.generators import Generator, Refused, Runner
from isamine.backends.compiler.graph import BITS
from isamine.backends.compiler.objects import Entry, Manifest
from isamine.backends.compiler.patterns import Patterns
from isamine.backends.compiler.program import Function
from isamine.backends.raw import emission
from isamine.backends.raw.allocation import Crowded
from isamine.backends.raw.blocks import Blocks
from isamine.backends.raw.core import Core
from isamine.backends.raw.machine import Found

if TYPE_CHECKING:
    from isamine.verify.devices import Device


class Raw(Generator):
    def __init__(self, patterns: Patterns) -> None:
        super().__init__(patterns)
        self.found = Found.model_validate_json(patterns.machine or "{}")
        self.suffixes = (".o", ".s", ".c")
        if not self.found.machine:
            self.lack = f"No code can be generated with this backend: {self.found.lack}."

    @cached_property
    def core(self) -> Core:
        assert self.found.machine
        return Core(self.patterns.target, self.found.machine.mined)

    @cached_property
    def blocks(self) -> Blocks:
        assert self.found.machine and self.core.settings.slots
        return Blocks(self.patterns, self.found.machine, self.core.settings.slots)

    def machine(self, device: str) -> str:
        """A card runs what its simulator runs, but only behind the same recipes."""
        return f"the harness {self.core.harness.digest[:12]}"

    def write(self, functions: Sequence[Function], out: Path, manifest: Manifest | None) -> None:
        entries, unit = list(map(self.entry, functions)), emission.Unit(self.blocks)
        for entry in entries:
            self.core.check_room(entry, self.core.settings.origin + entry.heap)
        try:
            emitted = [unit.emit(function) for function in functions]
        except Crowded:
            raise Refused("one operation needs more slots than the target file gives") from None
        source = self.core.source(
            "program.c.j2",
            manifest.mark if manifest else "",
            functions=emitted,
            offsets=[entry.offsets for entry in entries],
            unit=unit,
            lanes=self.blocks.machine.lanes,
            bits=BITS,
        )
        self.core.write(source, out)

    def load(self, path: Path, entries: Sequence[Entry], device: "Device") -> Runner:
        return self.core.load(path, entries, device)


generator = Raw
