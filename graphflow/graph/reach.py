"""Which nodes can be reached from which."""

from collections import defaultdict
from collections.abc import Iterable

from graphflow.graph.model import Edge


def reachable(roots: Iterable[str], edges: Iterable[Edge], *, backwards: bool = False) -> set[str]:
    """The roots and all that follows them (or leads to them). Every flow needs this, so it does without networkx."""
    following = defaultdict(list)
    for edge in edges:
        if backwards:
            following[edge.target].append(edge.source)
        else:
            following[edge.source].append(edge.target)
    found = set(roots)
    waiting = list(found)
    while waiting:
        for name in following.get(waiting.pop(), ()):
            if name not in found:
                found.add(name)
                waiting.append(name)
    return found
