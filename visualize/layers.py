"""Finds the wires that lead back, and gives each node of a graph its layer."""

from __future__ import annotations

from collections.abc import Sequence

from graphflow.graph.model import END
from graphflow.visualize.wires import Wire


def rank_nodes(names: Sequence[str], wires: Sequence[Wire]) -> dict[str, int]:
    """Sets `back` on the wires that close a cycle. The search begins at the first name, and takes usual ways first."""
    leaving: dict[str, list[Wire]] = {name: [] for name in names}
    for wire in sorted(wires, key=lambda wire: (wire.role != "flow", wire.possible)):
        leaving[wire.source].append(wire)
    finished: dict[str, None] = {}
    entered = set()
    for root in names:
        if root in entered:
            continue
        entered.add(root)
        stack = [(root, iter(leaving[root]))]
        while stack:
            name, rest = stack[-1]
            for wire in rest:
                wire.back = wire.target in entered and wire.target not in finished
                if wire.target not in entered:
                    entered.add(wire.target)
                    stack.append((wire.target, iter(leaving[wire.target])))
                    break
            else:
                finished[name] = None
                stack.pop()
    ranks = dict.fromkeys(names, 0)
    for name in reversed(finished):
        for wire in leaving[name]:
            if not wire.back and wire.target != END:
                ranks[wire.target] = max(ranks[wire.target], ranks[name] + 1)
    if END in ranks:
        ranks[END] = max(ranks.values()) + 1
    return ranks
