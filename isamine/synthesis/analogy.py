"""The `analogy` proposer: the semantics of accepted siblings and of similarly described instructions, retyped."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from isamine.ir.printer import show
from isamine.ir.semantics import Semantics
from isamine.ir.types import Float
from isamine.knowledge.results import Origin
from isamine.synthesis.case import Case, Plan, Proposal
from isamine.synthesis.library import Library
from isamine.synthesis.sketch import Sketch, completions, rescaled
from isamine.synthesis.wiring import wiring

MODELS = 3
"""How many of the most similar instructions are tried."""
_LONGEST = 3000


class Analogy:
    origin: Origin = "analogy"

    def plan(self, cases: Sequence[Case], library: Library) -> list[Plan | None]:
        plans: list[Plan | None] = []
        for case in cases:
            similar = library.similar(case)[:MODELS] if case.trial else []
            fresh = {each.name: each.chosen.semantics for each in similar if each.chosen and each.name not in case.seen}
            plans.append(partial(propose, models=fresh) if fresh else None)
        return plans


def propose(case: Case, models: dict[str, Semantics]) -> Iterator[Proposal]:
    assert case.trial
    for name, model in models.items():
        case.seen.add(name)
        for semantics in completions(_retyped(case, model), case.trial):
            yield Proposal(semantics, f"After {name}.")


def _retyped(case: Case, model: Semantics) -> Iterator[str]:
    """A model's text over this case's operands, at the lane widths that the device suggests."""
    theirs, ours = ([each.name for each in (*s.inputs, *s.outputs)] for s in (model.signature, case.signature))
    names = dict(zip(theirs, ours, strict=True))
    text = re.sub(
        r"(?<![.\w])\w+(?=\.)", lambda match: names.get(match[0], match[0]), show(replace(model, nan="first"))
    )
    if len(text) > _LONGEST:
        return
    output, first = case.signature.outputs[0], model.outputs[0]
    found = wiring(case)
    widths = [shape.width for shape in found.shapes[output.name][:1]] if found else []
    widths = widths or [first.type.bits, 8, 16, 32, 64]
    size = output.bits / first.operand.bits
    for each in dict.fromkeys([text, _as_floats(text)] if isinstance(output.element, Float) else [text]):
        sketch = Sketch(each, ours)
        for factor in dict.fromkeys([*(width / first.type.bits for width in widths), 1]):
            for lanes in dict.fromkeys([1 / factor, size / factor, 1]):
                if (changes := rescaled(sketch, first.type.bits, factor, lanes)) is not None:
                    yield sketch.filled(changes)


def _as_floats(text: str) -> str:
    return re.sub(r"(?<=\.)[iu](?=(16|32|64)\[)", "f", text)
