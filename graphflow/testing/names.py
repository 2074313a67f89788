"""Finds the nodes that a test means by a name."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from graphflow.graph.model import SEPARATOR, Graph, Node
from graphflow.graph.text import suggestion
from graphflow.testing.errors import CheckError


def is_agents_model(node: Node) -> bool:
    """A step that takes an `Llm` has the same kind."""
    return node.kind == "llm" and "agent" in node.meta


def name_of(node: Any) -> Any:
    """A function, tool, agent or workflow stands for the node that is named after it."""
    return getattr(node, "name", None) or getattr(node, "__name__", node)


def nodes_named(graph: Graph, name: Any) -> frozenset[str]:
    """The full names of the nodes meant by a full name or by its last parts. Raises `CheckError`.

    A tool that several agents have is meant in all of them; any other name must fit one node only.
    """
    name = name if isinstance(name, str) else name_of(name)
    if nodes_named not in graph.cache:
        index: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for full, node, _ in graph.walk():
            parts = full.split(SEPARATOR)
            for start in range(len(parts)):
                index[SEPARATOR.join(parts[start:])][full] = node.kind
        graph.cache[nodes_named] = dict(index)
    known: dict[str, dict[str, str]] = graph.cache[nodes_named]
    found = known.get(name) if isinstance(name, str) else None
    if not found:
        for _, node, _ in graph.walk():
            faked = node.meta.get("substitute")
            inside = faked.graph.walk(faked.name + SEPARATOR) if faked else ()
            if any((SEPARATOR + full).endswith(f"{SEPARATOR}{name}") for full, *_ in inside):
                raise CheckError(
                    f"{name} is inside {faked and faked.name}, which is faked as a whole, so it never runs"
                )
        raise CheckError(f"{graph.name} has no node {name!r}. {suggestion(str(name), sorted(known, key=len))}")
    if name in found and found[name] != "tool":
        return frozenset([name])
    if len(found) > 1 and set(found.values()) != {"tool"}:
        raise CheckError(f"{name!r} could be any of {', '.join(found)}; give the full name")
    return frozenset(found)
