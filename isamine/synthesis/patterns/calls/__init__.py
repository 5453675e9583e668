"""The patterns of one instruction, with the code that performs each.

How a route's instructions are written is one module here, named as the route is, with a function like `offer`.
"""

from collections.abc import Mapping

from isamine.backends.compiler.patterns import Patterns
from isamine.backends.isa import Isa
from isamine.progress import Progress
from isamine.synthesis.patterns import calling
from isamine.verify import plugins

_UNWRITTEN = "the compiler cannot write its syntax"


def offer(mined: Isa, empty: Patterns, costs: Mapping[str, float], progress: Progress) -> Patterns:
    """`empty` with the patterns that are no sequences. A route with no module gets them without code."""
    if (calls := plugins.of_route(empty.target, __name__)) is None:
        return calling.offered(empty, [calling.Caller(each) for each in mined.instructions], costs, progress)
    found: Patterns = calls.offer(mined, empty, costs, progress)
    used = {key for pattern in found.patterns for key in pattern.instructions}
    keys = (definition.key for definition in mined.instructions if definition.key not in used)
    return found.model_copy(update={"unused": {key: found.unused.get(key, _UNWRITTEN) for key in keys}})
