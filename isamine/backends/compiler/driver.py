"""Compiles an MLIR file with the patterns of a build."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from isamine.backends.compiler import generators, patterns, program, reading, vectorizing
from isamine.backends.compiler.objects import Manifest
from isamine.backends.compiler.patterns import Patterns
from isamine.backends.compiler.program import Function
from isamine.backends.compiler.selection import NoPattern, Options, Selector
from isamine.errors import InputError, IsamineError
from isamine.knowledge.files import Place
from isamine.text import read_text

if TYPE_CHECKING:
    from isamine.backends.compiler.running import Kernel

MAX_BYTES = 1 << 26
ALLOWANCES = ("fast-math", "departures", "untested")


def compile_file(directory: Place, kernel: Place, out: Place, *, allow: Collection[str] = ()) -> None:
    """Writes a shared library, an object file, assembly or C, as the suffix of `out` says."""
    path = Path(kernel)
    text = read_text(path, MAX_BYTES)
    if Path(out).exists() and path.samefile(out):
        raise InputError(f"{out} is the kernel itself.")
    _compile(Path(directory), patterns.read(Path(directory)), text, str(path), Path(out), allow)


def compile_kernel(directory: Place, text: str, *, allow: Collection[str] = ()) -> "Kernel":
    """The functions of an MLIR text, ready to be called on NumPy arrays."""
    from isamine.backends.compiler.running import Kernel

    known = patterns.read(Path(directory))
    with TemporaryDirectory(prefix="isamine-") as scratch:
        out = Path(scratch, f"kernel{generators.needed(known).suffixes[0]}")
        _compile(Path(directory), known, text, "<text>", out, allow)
        return Kernel(directory, out)


def select(
    known: Patterns, text: str, name: str, allow: Collection[str] = (), folder: Path | None = None
) -> list[Function]:
    """The functions of an MLIR text, with their instructions chosen. With a build's folder, templates are used."""
    if unknown := [word for word in allow if word not in ALLOWANCES]:
        raise InputError(f"--allow takes {', '.join(ALLOWANCES)}, not {unknown[0]}.")
    selector = Selector(known, Options(*(word in allow for word in ALLOWANCES)))
    generator, functions = generators.needed(known), []
    try:
        for function in reading.read(text, selector, generator.templates(folder) if folder else None):
            try:
                arranged = generator.arrange(replace(function, body=vectorizing.pruned(function.body)), selector)
                functions.append(selected(arranged, selector))
            except NoPattern as lacking:
                raise InputError(f"-: @{function.name}: {selector.explain(str(lacking))}") from None
    except InputError as error:
        raise InputError(re.sub("^-:", lambda _: f"{name}:", str(error))) from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply.") from None
    return functions


def selected(function: Function, selector: Selector) -> Function:
    """Raises NoPattern."""
    return replace(function, body=program.mapped(function.body, selector.select))


def check_place(out: Path, suffixes: Sequence[str]) -> None:
    if out.suffix not in suffixes:
        *others, last = suffixes
        raise InputError(f"The output's name must end in {', '.join(others)}{' or ' * bool(others)}{last}.")
    if out.is_dir() or not out.parent.is_dir():
        raise InputError(f"{out} must be a file in a folder that exists.")


def _compile(folder: Path, known: Patterns, text: str, name: str, out: Path, allow: Collection[str]) -> None:
    check_place(out, generators.needed(known).suffixes)
    write(known, select(known, text, name, allow, folder), name, out)


def write(known: Patterns, functions: Sequence[Function], name: str, out: Path) -> None:
    """Writes selected functions, whole or not at all."""
    generator = generators.needed(known)
    entries = tuple(map(generator.entry, functions))
    manifest = Manifest(triple=known.target.toolchain.triple, device=generator.machine(known.device), entries=entries)
    with TemporaryDirectory(prefix=".isamine-", dir=out.parent) as scratch:
        made = Path(scratch, f"made{out.suffix}")
        try:
            generator.write(functions, made, manifest)
        except generators.Refused as refusal:
            raise IsamineError(f"The toolchain cannot compile {name}: {refusal}") from None
        made.replace(out)
