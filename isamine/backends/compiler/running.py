"""Calls compiled functions on NumPy arrays, with checks, on the target's device."""

import shutil
import weakref
from collections.abc import Sequence
from itertools import combinations
from os import PathLike
from pathlib import Path
from tempfile import mkdtemp

import numpy as np
from numpy.typing import NDArray

from isamine.backends.compiler import generators, patterns
from isamine.backends.compiler.objects import Argument, Entry, Manifest
from isamine.errors import InputError, IsamineError
from isamine.ir import types
from isamine.ir.operands import Operand, Signature
from isamine.knowledge import entries
from isamine.knowledge.documents import Source
from isamine.verify import devices
from isamine.verify.devices import Device, DeviceFault
from isamine.verify.instructions import Instruction, Probe

Array = NDArray[np.generic]


def dtype(type: str) -> np.dtype[np.generic]:
    if type in types.FLOATS:
        return types.FLOATS[type].dtype
    return np.dtype({"i1": "bool", "index": "int64"}.get(type, f"int{type[1:]}"))


def on_device(device: Device, image: Path, slot: int, entry: Entry, data: Sequence[bytes]) -> list[bytes]:
    """Each argument's bytes after a call. Raises DeviceFault."""
    row = entry.row(data)
    whole = (Operand("row", 8 * len(row)),)
    nowhere = entries.Entry(names=(entry.name,), source=Source(file=image.name, line=1))
    call = Instruction(entry.name, nowhere, Signature(whole, whole), Probe(image, slot))
    return entry.parts(device.run(call, np.frombuffer(row, np.uint8)[None]).tobytes())


def update(entry: Entry, arrays: Sequence[Array], after: Sequence[bytes]) -> None:
    """Puts each argument's bytes after a call into its array, unless that is only read."""
    for array, data, argument in zip(arrays, after, entry.arguments, strict=True):
        if argument.role != "read":
            array[...] = np.frombuffer(data, array.dtype).reshape(array.shape)


class Kernel:
    """Compiled functions. Calling it calls the only one, and `kernel.call(NAME, ...)` any other.

    Arrays stand for memrefs and are changed in place. Tensors and scalars that the function returns are returned.
    """

    def __init__(self, directory: str | PathLike[str], path: str | PathLike[str]) -> None:
        known, self.manifest = patterns.read(Path(directory)), Manifest.find(Path(path))
        self._device = devices.connect(known.target)
        if self._device.absence:
            raise IsamineError(self._device.absence)
        generator = generators.needed(known)
        here = known.target.toolchain.triple, generator.machine(self._device.name)
        if (self.manifest.triple, self.manifest.device) != here:
            raise InputError(f"{path} was compiled for {self.manifest.device}, not for {self._device.name}.")
        folder = Path(mkdtemp(prefix="isamine-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        # The loader knows a library by its path, and would go on running one that has since been replaced.
        self._runner = generator.load(Path(shutil.copy(path, folder / "kernel")), self.manifest.entries, self._device)

    def entry(self, name: str | None = None) -> Entry:
        found = [each for each in self.manifest.entries if name in (None, each.name)]
        if len(found) != 1:
            raise InputError(f"Name one of the kernel's functions: {', '.join(e.name for e in self.manifest.entries)}")
        return found[0]

    def __call__(self, *values: object) -> object:
        return self.call(None, *values)

    def call(self, name: str | None, *values: object) -> object:
        entry = self.entry(name)
        arrays = _arrays(entry, values)
        try:
            self._runner(self.manifest.entries.index(entry), arrays)
        except DeviceFault as fault:
            raise IsamineError(f"{entry.name} did not run to its end on {self._device.name}. {fault}") from None
        results = [a[()] for a, each in zip(arrays, entry.arguments, strict=True) if each.role == "returned"]
        return tuple(results) if len(results) > 1 else next(iter(results), None)


def _arrays(entry: Entry, values: Sequence[object]) -> list[Array]:
    given = [each for each in entry.arguments if each.role != "returned"]
    if len(values) != len(given):
        raise InputError(f"{entry.name} takes {len(given)} argument{'s' * (len(given) != 1)}, not {len(values)}.")
    arrays = [_checked(f"Argument {n + 1} of {entry.name}", given[n], value) for n, value in enumerate(values)]
    for m, n in combinations(range(len(given)), 2):
        if "written" in (given[m].role, given[n].role) and np.may_share_memory(arrays[m], arrays[n]):
            raise InputError(f"Arguments {m + 1} and {n + 1} of {entry.name} overlap, and one of them is written.")
    return arrays + [np.zeros(each.shape or (), dtype(each.type)) for each in entry.arguments[len(given) :]]


def _checked(place: str, argument: Argument, value: object) -> Array:
    wanted = dtype(argument.type)
    if argument.shape is None:
        return _scalar(place, wanted, value)
    if not isinstance(value, np.ndarray):
        raise InputError(f"{place} must be a NumPy array, not {type(value).__name__}.")
    # MLIR's integers have no sign.
    if value.dtype != wanted and not (wanted.kind == "i" and value.dtype == f"u{wanted.itemsize}"):
        raise InputError(f"{place} must hold {wanted}, not {value.dtype}.")
    if value.shape != argument.shape:
        raise InputError(f"{place} must have the shape {argument.shape}, not {value.shape}.")
    if not value.flags.c_contiguous:
        raise InputError(f"{place} must be contiguous, in C's order.")
    if argument.role == "written" and not value.flags.writeable:
        raise InputError(f"{place} is written, but the array is read-only.")
    return value


def _scalar(place: str, wanted: np.dtype[np.generic], value: object) -> Array:
    number = value.item() if isinstance(value, np.ndarray | np.generic) and value.ndim == 0 else value
    if wanted.kind in "ib":
        bits = 1 if wanted.kind == "b" else 8 * wanted.itemsize
        if not isinstance(number, int) or not -(1 << bits - 1) <= number < 1 << bits:
            raise InputError(f"{place} must be an integer of {bits} bits.")
        return np.array(types.Int(bits, signed=True).wrap(number), wanted)
    if not isinstance(number, int | float):
        raise InputError(f"{place} must be a number.")
    return np.array(number, wanted)
