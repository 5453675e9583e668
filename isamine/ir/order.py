"""The order in which a graph's nodes are visited. It imports nothing heavy, since the compiler starts cold."""

from collections.abc import Container, Iterable, Sequence
from typing import Protocol, Self, TypeVar


class _Node(Protocol):
    @property
    def args(self) -> Sequence[Self]: ...


N = TypeVar("N", bound=_Node)


def postorder(roots: Iterable[N], stop: Container[N] | None = None, *, with_stops: bool = True) -> list[N]:
    """Each node under the roots once, after its arguments. Nothing below a node in `stop` is visited."""
    order: list[N] = []
    seen: set[N] = set()
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if ready:
            order.append(node)
        elif node not in seen:
            seen.add(node)
            if stop is None or node not in stop:
                stack.append((node, True))
                stack.extend([(arg, False) for arg in reversed(node.args)])
            elif with_stops:
                order.append(node)
    return order
