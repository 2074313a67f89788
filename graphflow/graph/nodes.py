"""Makes the nodes for one call of `add_node`: a function's, a sub-graph's, and the waits that follow them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import Any

from graphflow.events import Expired, InputRequest
from graphflow.graph import signature
from graphflow.graph.compiler import compile
from graphflow.graph.draft import Draft
from graphflow.graph.endings import echoed_port, ending_port, endings_of
from graphflow.graph.model import Body, EventType, Graph, Kind, Node, Outlet, Port, Shape, related
from graphflow.graph.options import FrontEndOptions, NodeOptions
from graphflow.graph.policy import Policy, Retry
from graphflow.graph.problems import CompileError, Problem, Source
from graphflow.graph.text import suggestion, type_names
from graphflow.graph.waits import waits_after

_POLICY_OPTIONS = frozenset(each.name for each in fields(Policy))
_DEFAULT_POLICY = Policy()


class NodeMaker:
    """Adds one requested node to a draft."""

    def __init__(self, draft: Draft, name: str, options: FrontEndOptions, added_at: Source) -> None:
        self.draft = draft
        self.name = name
        self.options = options
        self.source = options.get("source", added_at)

    def add(self, target: Any) -> None:
        for option in self.options.keys() - FrontEndOptions.__optional_keys__:
            self._report(f"has the unknown option {option!r}.", suggestion(option, NodeOptions.__optional_keys__))
        if hasattr(target, "to_graph"):
            node = self._subgraph(target)
        elif callable(target) and not isinstance(target, type):
            node = self._function(target)
        else:
            self._report(f"is {target!r}, not a function or a flow.", "Pass a function, Agent, Workflow or Graph.")
            node = self._unreadable()
        if self._register(node):
            self.draft.possible.update((node.name, each) for each in self.options.get("possible", ()))
            for name, requests in waits_after(node).items():
                self._add_wait(node, name, requests)

    def _report(self, message: str, fix: str, source: Source | None = None) -> None:
        self.draft.problems.append(Problem(self.name, source or self.source, f"{self.name} {message}", fix))

    def _register(self, node: Node) -> bool:
        first = self.draft.nodes.setdefault(node.name, node)
        if first is not node:
            message = f"{node.name} is a duplicate name: the node at {first.source} has it too."
            self.draft.problems.append(Problem(node.name, self.source, message, "Give one of them another name=."))
        return first is node

    def _unreadable(self) -> Node:
        self.draft.unread.add(self.name)
        self.draft.inputs_known = self.draft.outputs_known = False
        return self._node("step", (), (), (), self.source)

    def _node(
        self,
        kind: Kind,
        inputs: tuple[Port, ...],
        outlets: tuple[Outlet, ...],
        shapes: tuple[Shape, ...],
        source: Source,
        inner_writes: Sequence[str] = (),
        **parts: Any,
    ) -> Node:
        options = self.options
        return Node(
            name=self.name,
            kind=options.get("kind", kind),
            inputs=inputs,
            outlets=outlets,
            returns=signature.together(shapes),
            source=options.get("source", source),
            shapes=shapes,
            policy=self._policy(outlets),
            label=options.get("label"),
            description=options.get("description"),
            history=options.get("history", "own"),
            writes=tuple(dict.fromkeys(options.get("writes", inner_writes))),
            plumbing=options.get("plumbing", False),
            meta=options.get("meta", {}),
            **parts,
        )

    def _policy(self, outlets: tuple[Outlet, ...]) -> Policy:
        given: dict[str, Any] = {key: value for key, value in self.options.items() if key in _POLICY_OPTIONS}
        if not given:
            return _DEFAULT_POLICY
        if given.get("max_in_flight") and not any(outlet.many for outlet in outlets):
            self._report(
                "has max_in_flight=, but does not fan out.",
                "Put it on the node that returns the list, or use concurrency= on this one.",
            )
        try:
            if type(given.get("retry")) is int:
                given["retry"] = Retry(given["retry"])
            return Policy(**given)
        except ValueError as error:
            self._report(f"has a bad option: {error}.", "Correct it, or leave it out.")
            return _DEFAULT_POLICY

    def _read(self, func: Callable[..., Any], role: str = "") -> Body:
        scopes = self.options.get("scopes", ())
        reading = signature.read(func, self.source, scopes=scopes, may_return_text=role == "input")
        for message, fix in (*reading.input_faults, *reading.output_faults):
            self._report(f"has an {role}= adapter that {message}" if role else message, fix, reading.body.source)
            self.draft.unread.add(self.name)
        self.draft.inputs_known &= not reading.input_faults
        self.draft.outputs_known &= not reading.output_faults
        for resource in reading.body.resources:
            # A resource's class may know at compile time that it cannot be injected here.
            if (check := getattr(resource.type, "__graphflow_check__", None)) and (fault := check(self.draft.config)):
                self._report(fault[0], fault[1], reading.body.source)
        return reading.body

    def _function(self, func: Callable[..., Any]) -> Node:
        for option in ("input", "output", "history"):
            if self.options.get(option):
                self._report(f"has {option}=, which is only for sub-graphs.", "Leave it out.")
        body = self._read(func)
        kinds = (getattr(resource.type, "__graphflow_kind__", None) for resource in body.resources)
        kind: Kind = next(filter(None, kinds), "step")
        return self._node(kind, body.inputs, body.outlets, body.shapes, body.source, body=body)

    def _subgraph(self, flow: Any) -> Node:
        if self.options.get("retry"):
            self._report(
                "is a sub-graph with retry=, which would repeat the side effects of nodes that had finished.",
                "Put retry= on the nodes inside it.",
            )
        if self.options.get("history", "own") not in ("own", "session"):
            self._report(f"has history={self.options['history']!r}.", "Use 'own' or 'session'.")
        try:
            graph = compile(flow)
        except CompileError as error:
            self.draft.problems += error.problems
            return self._unreadable()
        entry = self._read(func, "input") if (func := self.options.get("input")) else None
        leave = self._read(func, "output") if (func := self.options.get("output")) else None
        inputs = entry.inputs if entry else (Port("start", graph.start_events, "one"),)
        if self.name not in self.draft.unread:
            if entry:
                self._check_input_adapter(entry, graph)
            if leave:
                self._check_output_adapter(leave, graph, inputs)
        outlets, shapes = self._subgraph_outputs(graph, leave)
        writes = [key for node in graph.nodes.values() for key in node.writes]
        parts = {"graph": graph, "input_adapter": entry, "output_adapter": leave}
        return self._node(graph.kind, inputs, outlets, shapes, self.source, writes, **parts)

    def _check_input_adapter(self, adapter: Body, graph: Graph) -> None:
        singles = all(type(shape) is int and not adapter.outlets[shape].many for shape in adapter.shapes)
        if not singles or not all(issubclass(outlet.types[0], graph.start_events) for outlet in adapter.outlets):
            message = f"has an input= adapter that does not return one start event of {graph.name}."
            self._report(message, f"Return {type_names(graph.start_events)}.", adapter.source)

    def _check_output_adapter(self, adapter: Body, graph: Graph, inputs: tuple[Port, ...]) -> None:
        port = ending_port(adapter, graph)
        endings = list(endings_of(graph, adapter))
        if port is None or not any(related(each, port.types) for each in endings):
            message = f"has an output= adapter that takes nothing that {graph.name} ends with."
            self._report(message, f"Give it a parameter of type {type_names(endings)}.", adapter.source)
        for other in adapter.inputs:
            if other is not port and echoed_port(other, inputs) is None:
                message = f"has an output= adapter that takes {type_names(other.types)}, which the node is not given."
                self._report(message, "Take it in the input= adapter too.", adapter.source)

    def _subgraph_outputs(self, graph: Graph, adapter: Body | None) -> tuple[tuple[Outlet, ...], tuple[Shape, ...]]:
        """The adapter's outputs, then the endings that pass it by."""
        outlets = {outlet: index for index, outlet in enumerate(adapter.outlets if adapter else ())}
        shapes = list(adapter.shapes if adapter else ())
        port = ending_port(adapter, graph) if adapter else None
        for ending, possible in endings_of(graph, adapter).items():
            if port is None or not issubclass(ending, port.types):
                outlet = Outlet((ending,), False)
                if possible and outlet not in outlets:
                    self.draft.possible.add((self.name, ending))
                shapes.append(outlets.setdefault(outlet, len(outlets)))
        return tuple(outlets), tuple(dict.fromkeys(shapes))

    def _add_wait(self, node: Node, name: str, requests: tuple[EventType, ...]) -> None:
        """A node that returns an InputRequest is followed by a `human` node, which emits the answer."""
        answers: dict[EventType, None] = {}
        for request in requests:
            assert issubclass(request, InputRequest)
            if not request.answer_types():
                fix = "Name the answer's event, as in InputRequest[Approval]."
                self.draft.report(node, f"returns {request.__name__} without saying what answers it.", fix)
                self.draft.unread.add(node.name)
                self.draft.outputs_known = False
            if request.model_fields["deadline"].default is not None and Expired not in request.answer_types():
                fix = "Add Expired to its answers, as in InputRequest[Approval | Expired]."
                self.draft.report(node, f"returns {request.__name__}, which has a deadline but cannot expire.", fix)
            answers.update(dict.fromkeys(request.answer_types()))
        shapes = tuple(range(len(answers)))
        outlets = tuple(Outlet((answer,), False) for answer in answers)
        inputs = (Port("request", requests, "one"),)
        self._register(Node(name, "human", inputs, outlets, signature.together(shapes), node.source, shapes))
