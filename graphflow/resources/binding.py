"""Works out, once for each runner, what makes each injected parameter.

A class is injectable if `Runner(resources=...)` has an instance of it, or if it has the class method
`__graphflow_provide__(binding)`, which returns a function from an `Activation` to the value.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, get_origin, is_typeddict

from graphflow.engine.activation import Provider
from graphflow.engine.store import Store
from graphflow.errors import GraphflowError
from graphflow.graph.hints import spelled
from graphflow.graph.model import Body, Graph, Node, Resource

if TYPE_CHECKING:
    from graphflow.resources.config import Configs

RESOURCE = "_resource_"
"""Comes before the name of a tool's parameter in the signature of its node, which has parameters of its own."""


class MissingResource(GraphflowError, LookupError):
    """A node asks for something that the runner was not given."""


@dataclass(slots=True)
class Supplies:
    """What a runner was given for its nodes."""

    app: str
    store: Store
    configs: Configs
    resources: Mapping[Any, Any]
    model: Any = None
    translations: Any = None
    embedder: Any = None


class Binding(NamedTuple):
    """A node that asks for a resource, the graph that holds it, and what there is to make it from."""

    supplies: Supplies
    graph: Graph
    node: Node


def bind(graph: Graph, supplies: Supplies) -> dict[Body, list[tuple[str, Provider]]]:
    """Raises `MissingResource`, naming every parameter that cannot be filled."""
    providers: dict[Body, list[tuple[str, Provider]]] = {}
    missing = []
    for holder, node, body in _askers(graph):
        providers[body] = []
        for resource in body.resources:
            try:
                provider = _provider(resource, Binding(supplies, holder, node))
            except MissingResource as error:
                if resource.required:
                    name = resource.name.removeprefix(RESOURCE)
                    missing.append(f"{body.source}  {node.name} takes {name}: {spelled(resource.type)}. {error}")
            else:
                providers[body].append((resource.name, provider))
    if missing:
        raise MissingResource("\n".join(missing))
    return providers


def _askers(graph: Graph) -> list[tuple[Graph, Node, Body]]:
    if bind not in graph.cache:
        nodes = ((each, node) for each in graph.graphs() for node in each.nodes.values())
        graph.cache[bind] = [(each, node, body) for each, node in nodes for body in node.bodies if body.resources]
    askers: list[tuple[Graph, Node, Body]] = graph.cache[bind]
    return askers


def _provider(resource: Resource, binding: Binding) -> Provider:
    wanted, given = resource.type, binding.supplies.resources
    base = get_origin(wanted) or wanted
    fitting = [each for each in (wanted, base) if each in given][:1]
    fitting = fitting or [each for each in given if base in getattr(each, "__mro__", ())]
    if len(fitting) > 1:
        raise MissingResource(f"It could be any of {', '.join(map(spelled, fitting))}; give one under that very type.")
    if fitting:
        value = given[fitting[0]]
        return lambda _: value
    if provide := getattr(wanted, "__graphflow_provide__", None):
        provider: Provider = provide(binding)
        return provider
    name = spelled(wanted)
    other = f"make {name} a ControlEvent if a node sends it"
    if resource.name.startswith(RESOURCE):
        kind = "the TypedDict of typing_extensions" if is_typeddict(base) else "a pydantic model or a dataclass"
        other = f"use {kind} for {name} if the model is to fill it in"
    raise MissingResource(f"Pass Runner(resources={{{name}: ...}}), or {other}.")
