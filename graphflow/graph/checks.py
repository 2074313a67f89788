"""The structural checks of a wired draft. Joins are checked by their planner."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel, Secret, SecretBytes, SecretStr

from graphflow.events import ExceptionEvent, StopEvent
from graphflow.graph.draft import Draft
from graphflow.graph.model import END, START, Edge, EventType, Node, Port, related
from graphflow.graph.problems import Problem
from graphflow.graph.reach import reachable
from graphflow.graph.text import type_names
from graphflow.graph.wiring import Wiring, outputs


def check_structure(name: str, draft: Draft, wiring: Wiring) -> None:
    """Report into the draft. A fault that only follows from one already reported is left out."""
    if not wiring.start.outlets and draft.inputs_known and START not in wiring.misdirected:
        fix = "Let a node take a StartEvent or a UserMessageEvent, or call add_edge(START, ...)."
        draft.problems.append(Problem(name, wiring.start.source, f"{name} has no start.", fix))
    if draft.inputs_known:
        _check_received(draft, wiring)
    if draft.outputs_known:
        unsent = _check_sent(draft, wiring)
        if draft.inputs_known and wiring.start.outlets and not wiring.misdirected:
            _check_reached(draft, wiring, unsent)
    if not draft.unread and not wiring.misdirected:
        _check_loops(draft, wiring)
    if not draft.unread:
        _check_handlers_lists(draft, wiring)
    _check_secrets(draft, wiring)


def stands_in(event: EventType, failed: Node) -> bool:
    """Whether a handler's `event` is something that the failed node could have returned."""
    return issubclass(event, tuple(outputs(failed)))


def _check_received(draft: Draft, wiring: Wiring) -> None:
    received = {(edge.source, edge.output) for edge in (*wiring.edges, *wiring.exits)}
    for name, handlers in wiring.handlers.items():
        for handler in handlers:
            received.update(
                (handler, each) for each in outputs(draft.nodes[handler]) if stands_in(each, draft.nodes[name])
            )
    for node in draft.nodes.values():
        for output in outputs(node):
            if (node.name, output) not in received and node.name not in wiring.misdirected:
                fix = f"Add a node that takes {output.__name__}, or stop sending it."
                if takers := [each.name for each in draft.nodes.values() if _takes(each, output)]:
                    fix = f"Add an edge to a node that takes it: add_edge({node.name!r}, {takers[0]!r})."
                draft.report(node, f"sends {output.__name__}, which nothing receives.", fix)


def _takes(node: Node, event: EventType) -> bool:
    return any(related(event, port.types) for port in node.inputs)


def _check_sent(draft: Draft, wiring: Wiring) -> set[str]:
    fed = {(edge.target, edge.param) for edge in wiring.edges}
    unsent = set()
    for node in draft.nodes.values():
        for port in node.inputs:
            if (node.name, port.name) in fed or node.name in wiring.misdirected:
                continue
            unsent.add(node.name)
            wanted = type_names(port.types)
            everyone = (wiring.start, *draft.nodes.values())
            senders = [each for each in everyone if any(related(sent, port.types) for sent in outputs(each))]
            fix = f"Add a node that returns {wanted}, or remove the parameter."
            if senders and all(issubclass(each, StopEvent) for each in port.types) and not senders[0].graph:
                fix = "A StopEvent ends its graph, and only a sub-graph's can be received. Send a ControlEvent."
            elif senders:
                sender = "START" if senders[0] is wiring.start else repr(senders[0].name)
                fix = f"Add an edge from a node that sends it: add_edge({sender}, {node.name!r})."
            draft.report(node, f"takes {port.name}: {wanted}, which nothing sends to it.", fix)
    return unsent


def _check_handlers_lists(draft: Draft, wiring: Wiring) -> None:
    """A handler collects nothing: it can have a whole list only of what the failed node was given."""
    for name in dict.fromkeys(each for handlers in wiring.handlers.values() for each in handlers):
        lists = (port for port in draft.nodes[name].inputs if port.mode == "list" and ExceptionEvent not in port.types)
        for port in lists:
            if handled := next(_past_the_list(draft, wiring, name, port), None):
                wanted = type_names(port.types)
                message = f"takes {port.name}: list[{wanted}], but also handles {handled}, which is not given those."
                fix = f"Leave {handled} out with handles=, or take one {wanted}: the latest before the failure."
                draft.report(draft.nodes[name], message, fix)


def _past_the_list(draft: Draft, wiring: Wiring, handler: str, port: Port) -> Iterator[str]:
    """The handler's nodes that come after the events of this parameter, and do not take them."""
    flow = [edge for edge in wiring.edges if edge.role != "error"]
    after = reachable((edge.target for edge in flow if related(edge.event, port.types)), flow)
    for name, handlers in wiring.handlers.items():
        if handler in handlers and name in after and not any(_takes(draft.nodes[name], each) for each in port.types):
            yield name


def _check_reached(draft: Draft, wiring: Wiring, reported: set[str]) -> None:
    reached = reachable([START], wiring.edges)
    for node in draft.nodes.values():
        if node.name not in reached and node.name not in reported and (node.body or node.graph):
            draft.report(
                node, "cannot be reached from the start.", "Send it an event from a node that can, or remove it."
            )


def _check_loops(draft: Draft, wiring: Wiring) -> None:
    """A loop has no way out if nothing in it leads to a stop, and it goes round whatever its nodes return."""
    edges = [*wiring.edges, *wiring.exits]
    limited = {name for name, node in draft.nodes.items() if node.policy.max_executions}
    # Reaching max_executions is a way out if a handler or a tolerance is there to take it.
    usable = [edge for edge in edges if edge.role != "error" or edge.source in limited]
    tolerant = [name for name in limited if not draft.nodes[name].policy.stop_on_error]
    endless = draft.nodes.keys() - reachable([END], usable, backwards=True) - set(tolerant)
    if not endless:
        return
    import networkx as nx

    leaving: defaultdict[str, list[Edge]] = defaultdict(list)
    for edge in edges:
        if edge.role != "error":
            leaving[edge.source].append(edge)
    trap: nx.DiGraph[str] = nx.DiGraph((edge.source, edge.target) for name in endless for edge in leaving[name])
    for loop in nx.strongly_connected_components(trap.subgraph(endless)):
        caught = set(loop)
        suspects = list(loop)
        while suspects:
            name = suspects.pop()
            if name in caught and not _always_sends(draft.nodes[name], leaving[name], caught):
                caught.remove(name)
                suspects += trap.predecessors(name)
        if caught:
            names = [name for name in draft.nodes if name in caught]
            fix = "Let one of its nodes return a StopEvent, None, or an event that leaves the loop."
            draft.report(draft.nodes[names[0]], f"is in a loop with no way out ({', '.join(names[:8])}).", fix)


def _always_sends(node: Node, edges: list[Edge], loop: set[str]) -> bool:
    def stays(event: EventType) -> bool:
        own = [edge for edge in edges if edge.output is event]
        certain = (edge for edge in own if edge.event is event and not edge.guard and not edge.otherwise)
        return bool(own) and (all(edge.target in loop for edge in own) or any(edge.target in loop for edge in certain))

    outlets = node.outlets
    return all(any(not outlets[i].many and stays(outlets[i].types[0]) for i in sent) for sent in node.returns)


def _check_secrets(draft: Draft, wiring: Wiring) -> None:
    seen: set[type] = set()
    for node in (wiring.start, *draft.nodes.values()):
        for event in outputs(node):
            for path in _secret_fields(event, event.__name__, seen):
                taker = next((each for each in draft.nodes.values() if _takes(each, event)), node)
                draft.report(
                    taker if node is wiring.start else node,
                    f"uses an event with a secret ({path}), which would be stored as asterisks.",
                    "Keep secrets in the config or in a resource.",
                )


def _secret_fields(annotation: Any, path: str, seen: set[type]) -> Iterator[str]:
    bases = getattr(annotation, "__mro__", ())
    if SecretStr in bases or SecretBytes in bases or Secret in bases:
        yield path
    elif BaseModel in bases:
        if annotation not in seen:
            seen.add(annotation)
            for name, field in annotation.__pydantic_fields__.items():
                yield from _secret_fields(field.annotation, f"{path}.{name}", seen)
    else:
        for argument in get_args(annotation):
            yield from _secret_fields(argument, path, seen)
