from collections import Counter
from functools import cache

import accelerators
import numpy as np
import pytest

from isamine.backends.codegen import driver
from isamine.backends.codegen.arguments import Arguments
from isamine.backends.codegen.manifest import Manifest

DESIGNS = {
    "lines": accelerators.lines,
    "strided": accelerators.strided,
    "big-endian": lambda: accelerators.strided(big_endian=True),
    "halves": lambda: accelerators.strided(halves=True),
    "flat": accelerators.flat,
    "floats": accelerators.floats,
    "systolic": accelerators.systolic,
}


@pytest.fixture(scope="session")
def design(tmp_path_factory):
    """The backend of a design, by its name."""
    return cache(lambda name: accelerators.backend_of(DESIGNS[name](), tmp_path_factory.mktemp("design")))


class Compiled:
    """The one function of an MLIR text. Calling it gives what it returns, and notes the programs that it ran."""

    def __init__(self, backend, text, folder, allow=()):
        self.device, self.generator = backend.platform.device, backend.platform.generator(backend.patterns)
        self.functions, self.folder = driver.select(backend, text, "kernel.mlir", allow), folder
        self.remarks = "\n".join(self.generator.remarks(self.functions[0]))

    def written(self, suffix):
        driver.write(self.generator, self.functions, "kernel.mlir", out := self.folder / f"kernel{suffix}")
        return out

    def __call__(self, *values):
        entries = Manifest.find(path := self.written(self.generator.suffixes[0])).entries
        arrays, self.device.programs = Arguments(entries[0]).arrays(values), []
        self.generator.load(path, entries, self.device)(0, arrays)
        self.programs = self.device.programs
        self.counts = Counter(command.name for program in self.programs for command in program)
        return arrays[len(values) :]


@pytest.fixture
def compiled(design, tmp_path_factory):
    def compile_(backend, text, *allow):
        backend = design(backend) if isinstance(backend, str) else backend
        return Compiled(backend, text, tmp_path_factory.mktemp("kernel"), allow)

    return compile_


@pytest.fixture
def arrays():
    rng = np.random.default_rng(0)
    return lambda *shapes, type=np.int8: [rng.integers(-128, 128, shape).astype(type) for shape in shapes]
