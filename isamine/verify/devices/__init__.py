"""The device seam. A driver is one module here, with a function `connect(target) -> Device`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from isamine.corpora.target import Target, count_lines
from isamine.ir.types import Rows
from isamine.knowledge.results import Evidence
from isamine.verify import plugins
from isamine.verify.instructions import Instruction


class DeviceFault(Exception):
    """A probe crashed, hung or gave no usable answer. That refutes nothing."""


class Device(Protocol):
    """Something that runs probes. It is pickled to reach the worker processes."""

    @property
    def name(self) -> str:
        """Its model, as the report states it."""

    @property
    def evidence(self) -> Evidence:
        """What its answers count as."""

    @property
    def absence(self) -> str | None:
        """Why it cannot run anything here, and how to get one that can."""

    @property
    def flags(self) -> Sequence[str]:
        """What the compiler must be told to use all of its features and no others."""

    def run(self, instruction: Instruction, rows: Rows) -> Rows:
        """The results for each row of inputs. Raises DeviceFault."""


def connect(target: Target) -> Device:
    device: Device = plugins.load(target, "device", "driver", __name__).connect(target)
    return device


def driver_lines(target: Target) -> int:
    """The size of a target's driver, with its part that travels in bundles. It serves a runtime, not one target."""
    module = Path(plugins.load(target, "device", "driver", __name__).__file__ or "")
    files = [module, Path(__file__).parents[1] / "portable" / module.name]
    return sum(count_lines(file.read_text(encoding="utf-8")) for file in files if file.is_file())
