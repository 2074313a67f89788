"""Finds, before a run starts, the agents whose model is missing or misspelt."""

from __future__ import annotations

from graphflow.graph.model import Graph


def check_models(graph: Graph) -> None:
    """Raises `ModelError`. A node that calls an agent's model has `meta["model"]`; a runner's own model replaces it."""
    if check_models in graph.cache:
        return
    nodes = [node for each in graph.graphs() for node in each.nodes.values() if "model" in node.meta]
    if nodes:
        from graphflow.models import ModelError, resolve

        problems = []
        for node in nodes:
            model, who = node.meta["model"], f"{node.source}  {node.meta['agent'].name}"
            if model is None:
                problems.append(
                    f"{who} has no model. Set model= on it or on an agent above it, "
                    "or pass Runner(model=...) or --model."
                )
            elif isinstance(model, str):
                try:
                    resolve(model)
                except ModelError as error:
                    problems.append(f"{who}: {error}")
        if problems:
            raise ModelError("\n".join(dict.fromkeys(problems)))
    graph.cache[check_models] = True
