"""Tells an instruction's real operands from what its probe only watches."""

from isamine.backends.isa import Definition


def written(definition: Definition) -> Definition:
    """Without the outputs that are there only to show that they stay as they were."""
    idle = {each.operand for each in definition.bindings if not each.written}
    outputs = tuple(each for each in definition.outputs if each.name not in idle)
    return definition.model_copy(update={"outputs": outputs}) if idle else definition


def state(definition: Definition) -> set[str]:
    """The operands that no field of its word chooses."""
    return {each.operand for each in definition.bindings if not any(isinstance(at, str) for at in each.index)}
