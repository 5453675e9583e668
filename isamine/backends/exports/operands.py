"""Tells an instruction's real operands from what its probe only watches."""

import re

from isamine.backends.isa import Definition
from isamine.corpora.target import Target


def written(definition: Definition) -> Definition:
    """Without the outputs that are there only to show that they stay as they were."""
    idle = {each.operand for each in definition.bindings if not each.written}
    outputs = tuple(each for each in definition.outputs if each.name not in idle)
    return definition.model_copy(update={"outputs": outputs}) if idle else definition


def state(definition: Definition, target: Target) -> set[str]:
    """The operands that neither a field of its word chooses, nor its line of assembly names."""
    listed = target.probe.get("state") if target.probe.get("route") == "assembly" else None
    unnamed = set(listed if isinstance(listed, dict) else ()) - set(re.findall(r"\w+", definition.syntax))
    return unnamed | {each.operand for each in definition.bindings if not any(isinstance(at, str) for at in each.index)}
