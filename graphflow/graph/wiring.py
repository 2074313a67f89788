"""Lays the edges: first those that were stated, then those that follow from the types."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from graphflow.events import EscalationEvent, ExceptionEvent, InputRequest, StartEvent, StopEvent
from graphflow.graph.draft import Draft
from graphflow.graph.endings import ENDINGS
from graphflow.graph.guards import When, make_guard
from graphflow.graph.model import END, START, Edge, EventType, Guard, Node, Outlet, Port, Role, related
from graphflow.graph.problems import Problem, Source
from graphflow.graph.signature import Misfit
from graphflow.graph.text import suggestion, type_names
from graphflow.graph.waits import waits_after

MAX_EDGES = 500_000
_ENDING_PORT = Port("", ENDINGS, "one")


class TooManyEdges(Exception):
    """Wiring by type joins every sender to every taker, so a few thousand nodes can ask for millions."""


@dataclass(frozen=True, slots=True)
class EdgeRequest:
    """One call of `add_edge`."""

    source: str
    target: str
    on: EventType | None
    into: str | None
    when: When | None
    otherwise: bool
    role: Role | None
    possible: bool
    added_at: Source


def outputs(node: Node) -> list[EventType]:
    return list(dict.fromkeys(each for outlet in node.outlets for each in outlet.types))


class Wiring:
    """Works out a draft's `start`, `edges`, `exits` and `handlers`."""

    def __init__(
        self,
        draft: Draft,
        requests: Sequence[EdgeRequest],
        handles: Mapping[str, Sequence[str]],
        autowire: bool,
        made_at: Source,
    ) -> None:
        self.draft = draft
        self.edges: list[Edge] = []
        self.exits: list[Edge] = []
        self.misdirected: set[str] = set()
        """Nodes at either end of a stated edge that could not be laid."""
        self._stated_outputs: set[tuple[str, EventType]] = set()
        self._stated_inputs: set[tuple[str, str]] = set()
        self._guards: dict[tuple[int, EventType], Guard] = {}
        self._handler_names = {name for name, node in draft.nodes.items() if _is_handler(node)}
        self._handles = {name: list(handled) for name, handled in handles.items()}

        self.start = self._start_node(requests, autowire, made_at)
        for request in requests:
            self._lay_stated(request)
        if autowire:
            self._lay_by_type()
        self._lay_waits_and_exits()
        self.handlers = self._lay_error_edges()

    def _start_node(self, requests: Sequence[EdgeRequest], autowire: bool, made_at: Source) -> Node:
        nodes = self.draft.nodes
        stated = [each for each in requests if each.source == START and each.target in nodes]
        types: list[EventType] = []
        for request in stated:
            ports = [port for port in nodes[request.target].inputs if request.into in (None, port.name)]
            taken = [each for port in ports for each in port.types]
            required = [each for port in ports if port.mode == "one" for each in port.types]
            starts = [each for each in taken if StartEvent in each.__mro__]
            types += [request.on] if request.on else starts or required
        if autowire and not stated:
            ports = [port for name, node in nodes.items() if name not in self._handler_names for port in node.inputs]
            types = [each for port in ports for each in port.types if StartEvent in each.__mro__]
        outlets = tuple(Outlet((each,), False) for each in dict.fromkeys(types))
        shapes = tuple(range(len(outlets)))
        return Node(START, "control", (), outlets, tuple((index,) for index in shapes), made_at, shapes)

    def _add(
        self,
        source: Node,
        output: EventType,
        target: str,
        port: Port,
        event: EventType,
        guard: Guard | None = None,
        request: EdgeRequest | None = None,
    ) -> None:
        if len(self.edges) >= MAX_EDGES and target != END:
            message = f"has more than {MAX_EDGES:,} edges; the last would take {event.__name__} to {target}."
            raise TooManyEdges(message, "Where many nodes send and take one event, state their edges with add_edge.")
        role: Role = "flow"
        if target in self._handler_names:
            role = "error"
        elif source.name in self._handler_names:
            role = "recovery"
        elif request and request.role:
            role = request.role
        elif EscalationEvent in event.__mro__:
            role = "escalation"
        otherwise = request is not None and request.otherwise
        possible = (request is not None and request.possible) or (source.name, output) in self.draft.possible
        edge = Edge(source.name, target, event, output, port.name, guard, otherwise, role, possible)
        (self.exits if target == END else self.edges).append(edge)

    def _lay_stated(self, request: EdgeRequest) -> None:
        nodes = self.draft.nodes
        source = self.start if request.source == START else nodes.get(request.source)
        target = nodes.get(request.target)
        title = f"The edge {_spoken(request.source)} -> {_spoken(request.target)}"
        try:
            if source is None:
                raise Misfit(f"starts at the unknown node {request.source!r}.", suggestion(request.source, nodes))
            if target is None and request.target != END:
                raise Misfit(f"leads to the unknown node {request.target!r}.", suggestion(request.target, nodes))
            if request.target in self._handler_names and request.on in (None, ExceptionEvent) and not request.into:
                if request.when or request.otherwise:
                    raise Misfit("is an error edge with a guard.", "Decide in the handler; None lets a failure go on.")
                self._handles.setdefault(request.target, []).append(request.source)
                return
            if request.when is not None and request.otherwise:
                raise Misfit("has both when= and otherwise=True.", "Keep one of them.")
            for output, port, event in self._fit(request, source, target.inputs if target else (_ENDING_PORT,)):
                guard = None if request.when is None else self._guard(request.when, event)
                self._add(source, output, request.target, port, event, guard, request)
                self._stated_outputs.add((source.name, output))
                self._stated_inputs.add((request.target, port.name))
        except Misfit as misfit:
            self.misdirected.update((request.source, request.target))
            if not self.draft.unread & {request.source, request.target}:
                message, fix = misfit.args
                self.draft.problems.append(Problem(request.source, request.added_at, f"{title} {message}", fix))

    def _guard(self, when: When, event: EventType) -> Guard:
        """Edges that were given the same `when` share a guard, as a hundred agents' 10,000 transfers do."""
        key = id(when), event
        if key not in self._guards:
            self._guards[key] = make_guard(when, event)
        return self._guards[key]

    def _fit(
        self, request: EdgeRequest, source: Node, ports: Sequence[Port]
    ) -> list[tuple[EventType, Port, EventType]]:
        """The output, parameter and event that a stated edge means."""
        if request.into is not None:
            names = [port.name for port in ports]
            if request.into not in names:
                raise Misfit(f"leads into the unknown parameter {request.into!r}.", suggestion(request.into, names))
            ports = [ports[names.index(request.into)]]
        if request.on is not None and not isinstance(request.on, type):
            raise Misfit(f"has on={request.on!r}.", "Give one event class; add an edge for each.")
        sent = outputs(source)
        fits = [
            (output, port, carried)
            for output in sent
            for port in ports
            for event in _carried(source, output, port)
            for carried in _narrowed(source, output, event, request.on)
        ]
        if not fits:
            taken = type_names(each for port in ports for each in port.types) or "nothing"
            what = request.on.__name__ if request.on else "anything"
            message = f"cannot carry {what}: one sends {type_names(sent) or 'nothing'}, and the other takes {taken}."
            raise Misfit(message, "Correct the edge or the annotations.")
        events = list(dict.fromkeys(event for _, _, event in fits))
        if len(events) > 1 and request.on is None and source is not self.start:
            raise Misfit(f"could carry any of {type_names(events)}.", f"Say which, as in on={events[0].__name__}.")
        names = list(dict.fromkeys(port.name for _, port, _ in fits))
        if len(names) > 1:
            raise Misfit(f"fits the parameters {' and '.join(names)}.", f"Say which, as in into={names[0]!r}.")
        return fits

    def _lay_by_type(self) -> None:
        takers: defaultdict[type, list[tuple[Node, Port]]] = defaultdict(list)
        takers_of_subclass: defaultdict[type, list[tuple[Node, Port]]] = defaultdict(list)
        for node in self.draft.nodes.values():
            for port in node.inputs:
                if node.kind == "human" and node.body is None:
                    continue
                if ExceptionEvent in port.types or (node.name, port.name) in self._stated_inputs:
                    continue
                for each in port.types:
                    takers[each].append((node, port))
                    for base in each.__mro__[1:]:
                        takers_of_subclass[base].append((node, port))
        order = {name: index for index, name in enumerate(self.draft.nodes)}
        stated = len(self.edges)
        for source in (self.start, *self.draft.nodes.values()):
            for output in outputs(source):
                if (source.name, output) in self._stated_outputs:
                    continue
                near = [pair for base in output.__mro__ for pair in takers.get(base, ())]
                near += takers_of_subclass.get(output, ())
                for node, port in sorted(dict.fromkeys(near), key=lambda pair: order[pair[0].name]):
                    for event in _carried(source, output, port):
                        if node is not source or not issubclass(event, ENDINGS):
                            self._add(source, output, node.name, port, event)
        self._refuse_twins(self.edges[stated:])

    def _refuse_twins(self, edges: Sequence[Edge]) -> None:
        """Types alone cannot say which event is for which of two parameters that take the same ones."""
        nodes = self.draft.nodes
        taken: defaultdict[tuple[str, str], set[tuple[str, EventType]]] = defaultdict(set)
        for edge in edges:
            if len(nodes[edge.target].inputs) > 1 and edge.target not in self.misdirected:
                taken[edge.target, edge.param].add((edge.source, edge.event))
        first: dict[object, str] = {}
        for (name, param), events in taken.items():
            port = next(each for each in nodes[name].inputs if each.name == param)
            if (twin := first.setdefault((name, port.mode == "list", frozenset(events)), param)) != param:
                wanted = type_names(port.types)
                self.draft.report(
                    nodes[name],
                    f"would get the same {wanted} for {twin} and for {param}.",
                    f"Take one list[{wanted}], send a class of its own for each, or state the edges with into=.",
                )

    def _lay_waits_and_exits(self) -> None:
        """These need no wiring: a request goes to its wait, and an ending that no node takes ends the graph."""
        taken = {(edge.source, edge.event) for edge in (*self.edges, *self.exits)}
        waits = {(edge.source, edge.target, edge.output) for edge in self.edges}
        for node in self.draft.nodes.values():
            for output in outputs(node):
                if InputRequest in output.__mro__:
                    name = next(name for name, requests in waits_after(node).items() if output in requests)
                    wait = self.draft.nodes[name]
                    if wait.inputs and (node.name, wait.name, output) not in waits:
                        self._add(node, output, wait.name, wait.inputs[0], output)
                for event in _carried(node, output, _ENDING_PORT):
                    if (node.name, event) not in taken:
                        self._add(node, output, END, _ENDING_PORT, event)

    def _lay_error_edges(self) -> dict[str, tuple[str, ...]]:
        nodes = self.draft.nodes
        can_fail = [
            name for name, node in nodes.items() if name not in self._handler_names and (node.body or node.graph)
        ]
        for name in self._handles.keys() - self._handler_names - self.draft.unread:
            self.draft.report(nodes[name], "has handles=, but takes no ExceptionEvent.", "Give it such a parameter.")
        handlers = [node for name, node in nodes.items() if name in self._handler_names]
        # Observers go first, so that they see every failure; then the handlers that name the node.
        handlers.sort(key=lambda node: (bool(node.outlets), node.name not in self._handles))
        chains: dict[str, tuple[str, ...]] = {}
        for handler in handlers:
            port = next(port for port in handler.inputs if ExceptionEvent in port.types)
            if port.mode != "one" or len(port.types) > 1:
                fix = "Give it a parameter that is a plain ExceptionEvent."
                self.draft.report(handler, "takes ExceptionEvent in a list or a union.", fix)
            for name in dict.fromkeys(self._handles.get(handler.name, can_fail)):
                if name not in nodes:
                    self.misdirected.add(handler.name)
                    self.draft.report(handler, f"handles the unknown node {name!r}.", suggestion(name, can_fail))
                elif name in self._handler_names:
                    self.draft.report(handler, f"handles {name}, which is a handler too.", "Catch errors inside it.")
                else:
                    chains[name] = (*chains.get(name, ()), handler.name)
                    self._add(nodes[name], ExceptionEvent, handler.name, port, ExceptionEvent)
        return chains


def _spoken(name: str) -> str:
    return {START: "START", END: "END"}.get(name, name)


def _carried(source: Node, output: EventType, port: Port) -> Iterator[EventType]:
    """The events that an edge from this output to this parameter would carry."""
    if not related(output, port.types):
        return
    if any(each in output.__mro__ for each in port.types):
        events: Iterable[EventType] = (output,)
    else:
        events = (each for each in port.types if output in each.__mro__ and not _shadowed(source, output, each))
    for event in events:
        # Only a sub-graph's stop can be received: any other ends its graph.
        if port is _ENDING_PORT or source.graph is not None or StopEvent not in event.__mro__:
            yield event


def _narrowed(source: Node, output: EventType, event: EventType, on: EventType | None) -> Iterator[EventType]:
    if on is None or on in event.__mro__:
        yield event
    elif event in on.__mro__ and not _shadowed(source, output, on):
        yield on


def _shadowed(source: Node, output: EventType, event: EventType) -> bool:
    """In `-> Base | Sub` a Sub leaves by its own outlet, so Base needs no edge for it."""
    own = [outlet for outlet in source.outlets if output in outlet.types]
    singles = [outlet.types[0] for outlet in source.outlets if not outlet.many]

    def closer(types: Iterable[EventType]) -> bool:
        return any(each is not output and output in each.__mro__ and each in event.__mro__ for each in types)

    return all(closer(outlet.types if outlet.many else singles) for outlet in own)


def _is_handler(node: Node) -> bool:
    return any(ExceptionEvent in port.types for port in node.inputs)
