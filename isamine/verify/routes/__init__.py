"""The ways to reach an instruction. A route is one module here, with a function `reach` like the one below."""

from collections.abc import Mapping

from isamine.corpora.target import Target
from isamine.knowledge.entries import Entry
from isamine.progress import Progress
from isamine.verify import plugins
from isamine.verify.devices import Device
from isamine.verify.instructions import Instruction


def reach(entries: Mapping[str, Entry], target: Target, device: Device, progress: Progress) -> list[Instruction]:
    """An instruction for each name, in order, with a compiled probe or an obstacle."""
    instructions: list[Instruction] = plugins.load(target, "probe", "route", __name__).reach(
        entries, target, device, progress
    )
    return instructions
