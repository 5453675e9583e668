"""The ways to turn selected instructions into code, and to run it.

Each is one module here, named as its route is, with a function `generator(patterns) -> Generator`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from isamine.backends.compiler import vectorizing
from isamine.backends.compiler.idioms import Templates
from isamine.backends.compiler.objects import Entry, Manifest
from isamine.backends.compiler.patterns import Patterns
from isamine.backends.compiler.program import Function
from isamine.backends.compiler.selection import Selector
from isamine.errors import InputError
from isamine.verify import plugins

if TYPE_CHECKING:
    from isamine.backends.compiler.arguments import Array
    from isamine.verify.devices import Device

Runner = Callable[[int, Sequence["Array"]], None]
"""Calls the entry of that number, with an array for each of its arguments, and changes them. Raises DeviceFault."""
Shortcut = Callable[..., int]
"""Takes the `id` of each argument and result. If they are plainly right it runs the entry, and gives its status
negated. Otherwise it gives 1.
"""


class Refused(Exception):
    """No code could be made. `errors` has the reason for each function that is known to be at fault, by its number."""

    def __init__(self, reason: str, errors: Mapping[int, str] | None = None) -> None:
        super().__init__(reason)
        self.errors = dict(errors or {})


class Generator(ABC):
    suffixes: tuple[str, ...]
    """Of the files that it writes. `load` takes the first."""
    lack = ""
    """Why it can make no code from this backend, if it cannot."""

    def __init__(self, patterns: Patterns) -> None:
        self.patterns = patterns

    def machine(self, device: str) -> str:
        """What code for the device of that name runs on. Code is refused where this differs."""
        return device

    def arrange(self, function: Function, selector: Selector) -> Function:
        """A function of generic operations in the shape that suits the machine, ready for selection."""
        return replace(function, body=vectorizing.vectorize(function.body, selector))

    def templates(self, folder: Path) -> Templates | None:
        """What fills kernel templates with the timing model and the tuned schedules of a build, if it has any."""
        return None

    def entry(self, function: Function) -> Entry:
        """How a selected function is called."""
        return Entry.of(function)

    def shortcut(self, runner: Runner, slot: int) -> Shortcut | None:
        """A quicker way into a loaded entry, where the time of a call from Python matters."""
        return None

    @abstractmethod
    def write(self, functions: Sequence[Function], out: Path, manifest: Manifest | None) -> None:
        """Writes selected functions as the suffix says. The folder of `out` is for scratch. Raises Refused.

        The file holds `manifest.mark`. With no manifest it only checks patterns, and should be quick to make.
        """

    @abstractmethod
    def load(self, path: Path, entries: Sequence[Entry], device: "Device") -> Runner:
        """Makes a file of `write` ready to be called. Its folder is for scratch, and lasts as long as the runner."""


def find(patterns: Patterns) -> Generator | None:
    """The generator of the target's route, if that has one."""
    module = plugins.of_route(patterns.target, __name__)
    found: Generator | None = module.generator(patterns) if module else None
    return found


def needed(patterns: Patterns) -> Generator:
    if not (generator := find(patterns)):
        raise InputError(f"No code is generated for a target of the route {patterns.target.probe.get('route')}.")
    if generator.lack:
        raise InputError(generator.lack)
    return generator
