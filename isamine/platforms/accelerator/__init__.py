"""Accelerators that no compiler knows: arrays of state, block moves and matrix units, reached by mined words."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING, cast

from isamine.knowledge.documents import Source
from isamine.knowledge.entries import Encoding
from isamine.platform import Platform
from isamine.platforms.accelerator.settings import AcceleratorSettings

if TYPE_CHECKING:
    from collections.abc import Mapping

    from isamine.backends.backend import Backend
    from isamine.backends.isel.patterns import Patterns
    from isamine.backends.kernels.maker import Maker
    from isamine.knowledge.isa import Isa
    from isamine.platforms.accelerator.codegen.generator import AcceleratorGenerator
    from isamine.progress import Progress
    from isamine.verify.machine.route import ProgramDevice, ProgramRoute


class Accelerator(Platform):
    settings = "isamine.platforms.accelerator.settings:AcceleratorSettings"
    shared = (
        *("isamine.ir.blocks", "isamine.verify.machine", "isamine.synthesis.machine"),
        *("isamine.ingest.pseudocode.arrays", "isamine.ingest.pseudocode.executor.blocks"),
    )

    @cached_property
    def probe(self) -> AcceleratorSettings:
        return self.target.checked(AcceleratorSettings, self.target.probe, "probe")

    @property
    def launcher(self) -> tuple[str, ...]:
        return ()

    def programs(self) -> ProgramRoute:
        from isamine.platforms.accelerator.coprocessor import Coprocessor
        from isamine.verify.machine.route import ProgramRoute

        probe, is_command = self.probe, hasattr(self.device, "execute")
        if is_command == bool(probe.issue) and self.device.evidence != "none":
            raise self.target.error("needs either the driver `command`, or `issue` for a core to run", "probe", "route")
        device = Coprocessor(self.target, probe, self.device) if probe.issue else cast("ProgramDevice", self.device)
        flips = self.device.evidence == "simulator" if probe.flip_reserved is None else probe.flip_reserved
        is_big, given = probe.byte_order == "big", {name: self._encoding(name) for name in probe.encodings}
        return ProgramRoute(device, probe.state, probe.memory, is_big, probe.registers, flips, given)

    def _encoding(self, name: str) -> Encoding:
        from isamine.ingest.layout.encodings.fields import listed

        given, source = self.probe.encodings[name], Source(self.target.path.name)
        if isinstance(given, int) and self.probe.registers:
            return Encoding(source=source, name=name, opcode=given)
        fields = [] if isinstance(given, int) or self.probe.registers else listed(given)
        if not any(field.value is not None for field in fields):
            example = (
                "its number" if self.probe.registers else 'fields for all its bits: ["[15:8] = 0x21", "[7:0] = row"]'
            )
            raise self.target.error(f"must give {name} {example}", "probe", "encodings")
        if wide := [field.name for field in fields if field.value is None and field.name[:1].isdigit()]:
            raise self.target.error(f"gives {name} the constant {wide[0]}, too wide for its bits", "probe", "encodings")
        return Encoding(source=source, name=name, width=fields[0].high + 1, fields=tuple(fields))

    def patterns(self, mined: Isa, empty: Patterns, costs: Mapping[str, float], progress: Progress) -> Patterns:
        from isamine.platforms.accelerator.codegen.derivation import offer

        device, is_absent = self.programs().device, bool(self.device.absence)
        return offer(mined.machine, empty, device, is_absent, progress) if mined.machine else empty

    def generator(self, patterns: Patterns) -> AcceleratorGenerator:
        from isamine.platforms.accelerator.codegen.generator import AcceleratorGenerator

        return AcceleratorGenerator(patterns, self.probe)

    def kernels(self, backend: Backend) -> Maker:
        from isamine.platforms.accelerator.codegen.kernels import AcceleratorMaker

        return AcceleratorMaker(backend, self.generator(backend.patterns))
