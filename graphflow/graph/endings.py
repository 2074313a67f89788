"""What a sub-graph ends with, and what its `output` adapter takes. The compiler and the engine both go by this."""

from __future__ import annotations

from collections.abc import Sequence

from graphflow.events import EscalationEvent, StopEvent
from graphflow.graph.model import Body, EventType, Graph, Port, related

ENDINGS = (StopEvent, EscalationEvent)


def endings_of(graph: Graph, adapter: Body | None) -> dict[EventType, bool]:
    """The events that come out of a sub-graph, and whether each is only `possible`."""
    unwrap = graph.result if unwraps_result(graph, adapter) else None
    endings: dict[EventType, bool] = {}
    for edge in graph.exits:
        event = unwrap.type if unwrap and issubclass(edge.event, StopEvent) else edge.event
        endings[event] = endings.get(event, True) and edge.possible
    return endings


def ending_port(adapter: Body, graph: Graph) -> Port | None:
    """The parameter of an `output` adapter that takes what the sub-graph ended with."""
    endings = (*ENDINGS, graph.result.type) if graph.result else ENDINGS
    return next((port for port in adapter.inputs if all(issubclass(each, endings) for each in port.types)), None)


def unwraps_result(graph: Graph, adapter: Body | None) -> bool:
    """Whether the sub-graph's stop turns into its typed result, which it does unless the adapter wants the stop."""
    port = ending_port(adapter, graph) if adapter else None
    return graph.result is not None and not (port and any(issubclass(each, StopEvent) for each in port.types))


def echoed_port(wanted: Port, inputs: Sequence[Port]) -> Port | None:
    """The node's input that an `output` adapter's parameter asks for again: by type, and by name among equals."""
    fitting = [
        port
        for port in inputs
        if (port.mode == "list") == (wanted.mode == "list") and any(related(each, wanted.types) for each in port.types)
    ]
    return next((port for port in fitting if port.name == wanted.name), fitting[0] if fitting else None)
