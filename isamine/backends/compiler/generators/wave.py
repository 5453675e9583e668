"""Code objects for AMD's GPUs."""

from collections.abc import Sequence
from pathlib import Path

from isamine.backends.compiler import objects
from isamine.backends.compiler.objects import Manifest
from isamine.backends.compiler.program import Function
from isamine.backends.compiler.threads import Threads


class Waves(Threads):
    suffixes = (".hsaco", ".so", ".s", ".c")
    dialect = "waves.c.j2"

    def write(self, functions: Sequence[Function], out: Path, manifest: Manifest | None) -> None:
        super().write(functions, out, manifest)
        if out.suffix in self.suffixes[:2]:
            objects.link("-shared", "-o", out, out.rename(out.with_suffix(".o")))


generator = Waves
