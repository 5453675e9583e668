"""Kernels for a CPU: a template is filled with generic operations, and the compiler does the rest."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from isamine.backends.backend import Backend
from isamine.backends.codegen import driver
from isamine.backends.codegen.generator import Runner, Shortcut, generator_of
from isamine.backends.codegen.manifest import EntryPoint, Manifest
from isamine.backends.codegen.program import Function
from isamine.backends.isel.selection import NoPattern, Options, Selector
from isamine.backends.kernels import clock
from isamine.backends.kernels.clock import Clock
from isamine.backends.kernels.maker import Call, Maker, defaults
from isamine.backends.kernels.problems import Array, Problem
from isamine.backends.kernels.records import Roofline
from isamine.backends.kernels.schedules import Schedule, Space
from isamine.errors import InputError
from isamine.platforms.cpu.codegen.emission import BYTE_SELECT
from isamine.platforms.cpu.kernels import dispatch, guard_pages
from isamine.platforms.cpu.kernels.builder import KernelBuilder
from isamine.platforms.cpu.kernels.machine import CpuModel
from isamine.platforms.cpu.kernels.roofline import RooflineLoops

MAX_THREADS = 256


@dataclass(frozen=True)
class _Loaded:
    runner: Runner
    entry: EntryPoint

    def __call__(self, arrays: Sequence[Array]) -> None:
        status = np.zeros((), np.int32)
        self.runner(0, [*arrays, status] if self.entry.refusals else arrays)
        if status:
            raise InputError(self.entry.refusals[int(status) - 1])


class CpuMaker(Maker):
    checks_indices = True

    def __init__(self, backend: Backend) -> None:
        super().__init__(backend)
        self.generator = generator_of(backend.platform, self.patterns)
        self.is_host = self.patterns.target.device.get("driver") == "host"
        self.suffixes, self.kept = self.generator.suffixes, self.generator.suffixes[:1]
        self.defaults = defaults(256 if self.is_host else 32)
        self._machines, self._loops = cache(self._new_machine), cache(self._new_loops)

    def _new_machine(self, departs: bool) -> CpuModel:
        return CpuModel(self.backend, Selector(self.patterns, Options(departures=departs)))

    @property
    def description(self) -> str:
        machine = self._machines(False)
        sizes = f"{machine.registers} registers of {machine.register} bytes, and caches of {machine.caches} bytes"
        return f"{super().description} It has {sizes}."

    def space(self, problem: Problem, threads: int) -> Space:
        if not 1 <= threads <= (MAX_THREADS if self.is_host else 1):
            raise InputError(f"A kernel has 1 to {MAX_THREADS} threads on the host's processor, and 1 on any other.")
        return dispatch.template(self._machines(problem.departs), problem, threads).space

    def write(self, problem: Problem, schedule: Schedule, threads: int, name: str, out: Path) -> set[str]:
        machine = self._new_machine(problem.departs)  # A selector consults nothing for a choice that it remembers.
        code = KernelBuilder.start(machine, name, [tensor.buffer for tensor in problem.tensors], threads)
        try:
            dispatch.template(machine, problem, threads).emit(code, schedule)
            self._write(code.function(), machine.selector, out)
        except NoPattern as lacking:
            wanted = "that is accepted" + " and keeps to IEEE arithmetic" * (not problem.departs)
            raise InputError(f"The backend has no pattern for {lacking} {wanted}.") from None
        return {BYTE_SELECT, *machine.selector.consulted}

    def _write(self, function: Function, selector: Selector, out: Path) -> None:
        driver.write(self.generator, [driver.selected(function, selector)], function.name, out)

    def load(self, problem: Problem, path: Path) -> Call:
        entries = Manifest.find(path).entries
        return _Loaded(self.generator.load(path, entries, self.device), entries[0])

    def shortcut(self, call: Call) -> Shortcut | None:
        return self.generator.shortcut(call.runner, 0) if isinstance(call, _Loaded) else None

    def run(self, call: Call, calls: Sequence[Sequence[Array]]) -> None:
        return guard_pages.guarded(call, calls) if self.is_host else super().run(call, calls)

    def clock(self, call: Call, arrays: Sequence[Array]) -> Clock | None:
        shortcut, placed = self.shortcut(call), clock.aligned(arrays)
        if not shortcut:
            return None
        bare = partial(shortcut, *map(id, placed))
        return clock.of(partial(call, placed) if bare() else bare, placed)

    def _new_loops(self, machine: CpuModel) -> RooflineLoops:
        def load(function: Function) -> Runner:
            with TemporaryDirectory(prefix="isamine-") as scratch:  # The loader knows a library by its path.
                self._write(function, machine.selector, path := Path(scratch, "roofline.so"))
                return self.generator.load(path, Manifest.find(path).entries, self.device)

        return RooflineLoops(machine, load)

    def roofline(self, problem: Problem, threads: int) -> Roofline | None:
        with suppress(NoPattern):
            if self.is_host and threads == 1:
                return self._loops(self._machines(problem.departs)).measure(problem)
        return None
