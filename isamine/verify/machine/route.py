"""What a platform supplies so that an accelerator can be tested: a way to run whole programs on it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from isamine.knowledge.entries import Encoding


class ProgramDevice(Protocol):
    @property
    def origin(self) -> int:
        """The address of the first byte of a memory image."""

    @property
    def capacity(self) -> int:
        """The most bytes in an image."""

    def execute(self, program: bytes, image: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Runs raw words after a reset, and gives the memory image as they leave it. Raises DeviceFault."""


@dataclass(frozen=True)
class ProgramRoute:
    device: ProgramDevice
    state: str = ""
    """C declarations of the arrays that the manual does not declare."""
    memory: str = ""
    """The name of the array that is memory, if the manual leaves a doubt."""
    big_endian: bool = False
    registers: tuple[str, ...] = ()
    """For a coprocessor, the operands that are registers of its core."""
    flips_reserved: bool = False
    encodings: Mapping[str, Encoding] = field(default_factory=dict)
    """Those that a person gives, in place of the manual's."""
