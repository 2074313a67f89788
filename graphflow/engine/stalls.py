"""Says why a graph came to rest without a stop."""

from __future__ import annotations

from graphflow.engine.faults import StallError
from graphflow.engine.work import Frame
from graphflow.graph.text import type_names


def stall(frame: Frame) -> StallError:
    graph = frame.layout.graph
    reasons = []
    for name, param in skipped_in(frame)[:5]:
        node = graph.nodes[name]
        wanted = [type_names(port.types) for port in node.inputs if port.name == param]
        lack = "only some" if frame.region.partial.get(name) == param else "no"
        reasons.append(
            f"{name} ({node.source}) was skipped, since {lack} {''.join(wanted)} came for its input {param!r}"
        )
    if not reasons:
        for name, port in starved_in(frame)[:5]:
            reasons.append(f"{name} ({graph.nodes[name].source}) never got its input {port}")
    if handler := frame.region.handler:
        reasons.append(
            f"the handler {handler} took a recovery path, which leaves out all other work; "
            "to keep that, return what the failed node could have"
        )
    reasons += [f"a failure of {name} was tolerated" for name in frame.tolerated]
    return StallError(f"{graph.name} stalled with no StopEvent: {'; '.join(reasons) or 'no node sent one'}")


def skipped_in(frame: Frame) -> list[tuple[str, str]]:
    """The nodes that were skipped, each with the parameter that it lacked."""
    return [*(frame.matcher.skipped() if frame.matcher else ()), *frame.skipped]


def starved_in(frame: Frame) -> list[tuple[str, str]]:
    """The nodes on the way to a stop that never ran, although a node that feeds them did."""
    graph = frame.layout.graph
    ran = {name for name, site in frame.layout.sites.items() if site.name in frame.counts}
    edges = (edge for edge in graph.edges if edge.role != "error" and edge.target not in graph.side_nodes)
    starved = (edge for edge in edges if edge.source in ran and edge.target not in ran)
    return list(dict.fromkeys((edge.target, f"{edge.param}: {edge.event.__name__}") for edge in starved))
