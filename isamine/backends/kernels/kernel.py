"""One kernel, from its request to a checked callable, its files and its times."""

import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from isamine.backends.codegen import driver, program
from isamine.backends.codegen.arguments import Arguments, Array
from isamine.backends.codegen.manifest import Argument, EntryPoint
from isamine.backends.kernels import baselines, clock
from isamine.backends.kernels.autotuner import GLANCE, Autotuner, proposed_by
from isamine.backends.kernels.maker import Maker, validate
from isamine.backends.kernels.records import KernelRecord, KernelRequest, Tuned
from isamine.errors import InputError, IsamineError
from isamine.knowledge import files
from isamine.knowledge.files import Place
from isamine.progress import Progress, silent
from isamine.synthesis.language_model import LanguageModel
from isamine.verify.devices import DeviceFault

TUNING = 45
"""The usual seconds, so that with its check a kernel takes under a minute."""
MAX_SECONDS = 86_400
_LARGE = 1 << 18
"""A result of so many bytes is worth aligning."""


class TemplateKernel:
    """A template's kernel. Call it with its inputs, and it returns the result: in a new array, or else in `out`."""

    def __init__(self, autotuner: Autotuner, tuned: Tuned | None = None) -> None:
        """It takes the tuned schedule, or a stored one, or else the cost model's."""
        self.autotuner, self.maker, self.problem = autotuner, autotuner.maker, autotuner.problem
        self.name, tuned, output = autotuner.name, tuned or autotuner.stored, self.problem.output
        self.draft = autotuner.draft(tuned.schedule if tuned else autotuner.space.estimated())
        depends_on = None if autotuner.consulted is None else tuple(sorted(autotuner.consulted))
        known = {"tuning": tuned.measured if tuned else (), "depends_on": depends_on}
        self.listed = autotuner.judge(self.draft).model_copy(update=known)
        """Its verdict, tolerance and schedule."""
        arguments = tuple(
            Argument(type=str(t.type), shape=t.buffer.shape, size=t.bytes, role="written" if t is output else "read")
            for t in self.problem.tensors
        )
        self._arrays = Arguments(EntryPoint(name=self.name, arguments=arguments, heap=0), signless=False).arrays
        self._shape, self._dtype, self._count = output.shape, output.dtype, len(self.problem.inputs)
        self._shortcut = self.draft.call and self.maker.shortcut(self.draft.call)
        self._is_large = output.bytes >= _LARGE

    def __call__(self, *inputs: object, out: Array | None = None) -> Array:
        if len(inputs) != self._count:
            raise InputError(f"{self.name} takes {self._count} inputs, not {len(inputs)}. Give an output as out=.")
        if out is None:
            out = (clock.lined if self._is_large else np.empty)(self._shape, self._dtype)
        if not self._shortcut or self._shortcut(*map(id, inputs), id(out)):
            self._carefully(self._arrays((*inputs, out)))
        return out

    def _carefully(self, arrays: Sequence[Array]) -> None:
        if not self.draft.call:
            raise IsamineError(self.listed.reason)
        if not self.maker.checks_indices:
            validate(self.problem, arrays)
        try:
            self.draft.call(arrays)
        except DeviceFault as fault:
            raise IsamineError(f"{self.name} did not run to its end. {fault}") from None

    def _contents(self, suffix: str) -> bytes:
        schedule, path, _ = self.draft
        return (path if suffix == path.suffix else self.autotuner.write(schedule, suffix)).read_bytes()

    def save(self, path: Place) -> None:
        """Writes it as the suffix says: for the host a `.so`, `.o`, `.s` or `.c` file."""
        driver.check_place(out := Path(path), self.maker.suffixes)
        files.write(out, self._contents(out.suffix))

    def timed(self) -> KernelRecord:
        """Its record with its time, those of NumPy and SciPy, and the roofline, if it is accepted on silicon."""
        from threadpoolctl import threadpool_limits

        if self.listed.verdict != "accepted" or not (run := self.autotuner.clock_of(self.draft)):
            return self.listed
        inputs = clock.aligned(self.autotuner.sample.cases[0][1])
        others = baselines.calls(self.listed.request, self.problem, inputs) if self.maker.is_host else {}
        with threadpool_limits(self.listed.threads):
            own, *theirs = clock.least([run, *map(clock.of, others.values())], GLANCE)
        figures = {"seconds": own, "roof": self.maker.roofline(self.problem, self.listed.threads)}
        return self.listed.model_copy(update={**figures, "peers": dict(zip(others, theirs, strict=True))})

    def keep(self) -> dict[str, bytes]:
        """Its files for the backend, which its record then names beside its times. One that failed has none."""
        if self.listed.verdict not in ("accepted", "untested"):
            return {}
        contents = {self.name + suffix: self._contents(suffix) for suffix in self.maker.kept}
        for suffix in self.maker.offered:
            with suppress(InputError):
                contents[self.name + suffix] = self._contents(suffix)
        self.listed = self.timed().model_copy(update={"files": tuple(contents)})
        return contents


def make(
    maker: Maker,
    asked: KernelRequest,
    name: str | None,
    threads: int,
    seconds: float,
    model: Callable[[], LanguageModel | None],
    progress: Progress = silent,
) -> tuple[TemplateKernel, Tuned | None]:
    """With any `seconds` it is tuned first. Raises IsamineError if it is not accepted."""
    if not isinstance(seconds, int | float) or not 0 <= seconds <= MAX_SECONDS:
        raise InputError(f"Tuning may take from 0 to {MAX_SECONDS:,} seconds.")
    if not isinstance(threads, int) or not isinstance(name, str | None):
        raise InputError("The threads must be a whole number, and the name a text.")
    deadline = time.monotonic() + (TUNING if seconds is True else seconds)
    name = name or (asked.what if asked.what.isidentifier() else "einsum")
    if not re.fullmatch(r"(?!isamine_|kernels$|tuned$)[A-Za-z]\w{0,99}", name, re.ASCII) or name in program.RESERVED:
        rule = "It must be a C identifier that the C library does not use."
        raise InputError(f"{name[:60]} cannot name a kernel. {rule}")
    autotuner, tuned = Autotuner(maker, asked, name, threads), None
    if seconds:
        stored, adviser = autotuner.stored, model()
        first = [*([stored.schedule] if stored else []), autotuner.space.estimated()]
        first += proposed_by(adviser, asked, autotuner.space, maker.description) if adviser else []
        tuned = autotuner.tune(first, deadline, progress)
    kernel = TemplateKernel(autotuner, tuned)
    if kernel.listed.verdict not in ("accepted", "untested"):
        raise IsamineError(f"The kernel is {kernel.listed.verdict} on {maker.device.name}. {kernel.listed.reason}")
    return kernel, tuned
