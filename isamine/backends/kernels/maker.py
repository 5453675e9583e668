"""The base of a platform's kernel maker, which fills the templates for its kind of device."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from isamine.backends.backend import Backend
from isamine.backends.codegen.generator import Shortcut
from isamine.backends.kernels.clock import Clock
from isamine.backends.kernels.problems import BAD_COLUMN, BAD_STARTS, Array, Problem, Sparse
from isamine.backends.kernels.records import KernelRequest, Roofline
from isamine.backends.kernels.schedules import Schedule, Space
from isamine.errors import InputError

Call = Callable[[Sequence[Array]], None]
"""Runs a kernel on checked arrays: its inputs, and last its output, which it overwrites. Raises DeviceFault."""


class Maker(ABC):
    suffixes: tuple[str, ...]
    """Of the files that it writes. `load` takes the first."""
    kept: tuple[str, ...]
    """Those of them that a build leaves in `backend/kernels/`."""
    offered: tuple[str, ...] = ()
    """More that it leaves there, for each kernel that can be written so."""
    defaults: dict[str, KernelRequest]
    """What a build makes, by name. One that the backend lacks instructions for is listed with the reason."""
    is_host = False
    checks_indices = False
    """Whether its sparse kernels refuse a bad index themselves."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self.patterns, self.device = backend, backend.patterns, backend.platform.device

    @property
    def description(self) -> str:
        """The device, for a language model that proposes schedules."""
        return f"The device is: {self.device.name}."

    def space(self, problem: Problem, threads: int) -> Space:
        """Raises InputError for a problem, or a number of threads, that it has no template for."""
        if threads != 1:
            raise InputError("Threads are an option only on the host's processor.")
        return Space(repr(problem))

    @abstractmethod
    def write(self, problem: Problem, schedule: Schedule, threads: int, name: str, out: Path) -> set[str] | None:
        """Writes a kernel as the suffix says. `name` is a C identifier, and the folder of `out` is for scratch.

        It may return `Selector.consulted`, so that the kernel stays when only other operations' patterns change.
        Raises InputError where the backend lacks an instruction, or the device a template.
        """

    @abstractmethod
    def load(self, problem: Problem, path: Path) -> Call:
        """It is called only if the device is there. The folder of `path` lasts as long as the result."""

    def run(self, call: Call, calls: Sequence[Sequence[Array]]) -> None:
        """The `acceptance.Run` of a loaded kernel, with whatever guards the device offers."""
        for arrays in calls:
            call(arrays)

    def remarks(self, problem: Problem, name: str) -> list[str]:
        """What the user should know of a kernel, such as which parts run where."""
        return []

    def shortcut(self, call: Call) -> Shortcut | None:
        """A quicker way into a loaded kernel, where the time of a call from Python matters."""
        return None

    def clock(self, call: Call, arrays: Sequence[Array]) -> Clock | None:
        """None unless the device is silicon."""
        return None

    def roofline(self, problem: Problem, threads: int) -> Roofline | None:
        """The device's limits for such a kernel, measured now."""
        return None


def defaults(side: int, names: str = "") -> dict[str, KernelRequest]:
    """Kernels that a build makes, on operands of about that side: those that are named, or else all."""
    square, row, image = f"{side}x{side}", f"{side}", f"{side}x{2 * side}"
    sparse = f"{8 * side + 1}", f"{64 * side}", f"{64 * side}"
    table = {
        "gelu": KernelRequest(what="gelu", operands=(square,)),
        "blend": KernelRequest(what="blend", operands=(image, image, image)),
        "sobel": KernelRequest(what="sobel", operands=(image,)),
        "row_sums": KernelRequest(what="sum", operands=(square,), axes=(1,)),
        "softmax": KernelRequest(what="softmax", operands=(square,)),
        "layernorm": KernelRequest(what="layernorm", operands=(square, row, row)),
        "rmsnorm": KernelRequest(what="rmsnorm", operands=(square, row)),
        "transpose": KernelRequest(what="transpose", operands=(square,)),
        "gemm_f32": KernelRequest(what="gemm", operands=(square, square)),
        "gemm_bf16": KernelRequest(what="gemm", operands=(square, square), type="bf16"),
        "gemm_i8": KernelRequest(what="gemm", operands=(square, square), type="i8"),
        "linear_relu": KernelRequest(what="gemm", operands=(square, square, row), epilogue="relu(y + c)"),
        "conv": KernelRequest(what="conv", operands=(f"1x{side // 8}x{side // 8}x32", "3x3x32x32"), padding=1),
        "attention": KernelRequest(what="attention", operands=(f"2x{side}x64",) * 3),
        "contraction": KernelRequest(what="aeb,ced->abcd", operands=(f"16x{side // 4}x16",) * 2),
        "spmv": KernelRequest(what="spmv", operands=(*sparse, f"{8 * side}")),
        "spmm_min_plus": KernelRequest(what="spmm", operands=(*sparse, f"{8 * side}x32"), semiring="min-plus"),
    }
    return {name: table[name] for name in names.split() or table}


def validate(problem: Problem, arrays: Sequence[Array]) -> None:
    """Raises InputError if a sparse matrix has an index that is out of range."""
    if isinstance(problem, Sparse):
        starts, columns = (np.asarray(array, np.int64) for array in arrays[:2])
        if starts[0] or starts[-1] > len(columns) or (starts[1:] < starts[:-1]).any():
            raise InputError(BAD_STARTS)
        if (used := columns[: starts[-1]]).size and not 0 <= used.min() <= used.max() < len(arrays[3]):
            raise InputError(BAD_COLUMN)


def maker_of(backend: Backend) -> Maker:
    if not (found := backend.platform.kernels(backend)):
        raise InputError(f"No kernels are made for a target of the route {backend.platform.target.probe.get('route')}.")
    return found
