"""The ways to reach an instruction. A route is one module here, with functions like those below."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from isamine.corpora.target import Target
from isamine.ir.semantics import Semantics
from isamine.knowledge.entries import Entry, Findings
from isamine.knowledge.machines import Facts
from isamine.progress import Progress
from isamine.verify import plugins
from isamine.verify.devices import Device
from isamine.verify.instructions import Instruction
from isamine.verify.trial import Judgement


@dataclass(frozen=True)
class Request:
    """What a route has to work from."""

    entries: Mapping[str, Entry]
    """The wanted names, each with the entry that says most about it."""
    findings: Findings
    """The whole manual."""
    target: Target
    device: Device
    progress: Progress


def reach(request: Request) -> list[Instruction]:
    """An instruction for each name or for each of its forms, in order, with a compiled probe or an obstacle."""
    instructions: list[Instruction] = plugins.load(request.target, "probe", "route", __name__).reach(request)
    return instructions


def corroborate(request: Request, drafts: Sequence[tuple[Instruction, Semantics]]) -> Mapping[str, Judgement]:
    """What a compiler's own code says of drafts that no device could judge, by their keys. A route may lack this."""
    route = plugins.load(request.target, "probe", "route", __name__)
    judgements: Mapping[str, Judgement] = route.corroborate(request, drafts) if hasattr(route, "corroborate") else {}
    return judgements


def facts(request: Request, instructions: Sequence[Instruction]) -> Facts:
    """What the route knows of the whole target. A route may lack this."""
    route = plugins.load(request.target, "probe", "route", __name__)
    found: Facts = route.facts(request, instructions) if hasattr(route, "facts") else Facts()
    return found
