"""Lays the way from a model's calls to their tools, and from there to the node that gathers the results.

    model -> [tool.confirm -> human -> tool.decide] -> [queue] -> tool -> gather

Calls that can touch the state pass through `queue`, which lets one be in flight at a time, in call order. Their
confirmations come before it, so that all the requests of one reply are open at once.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from graphflow.agents.context import InvocationContext
from graphflow.agents.error_nodes import handle_tool
from graphflow.agents.events import (
    AgentCall,
    Call,
    ClearedCall,
    Confirmation,
    ConfirmationRequest,
    ToolCallEvent,
    ToolResultEvent,
)
from graphflow.agents.failures import NodeFunction, followed
from graphflow.agents.guests import ending_types, start_of
from graphflow.agents.tools import calls
from graphflow.agents.tools.agent_tool import AgentTool
from graphflow.agents.tools.base import BaseTool
from graphflow.agents.typed import typed
from graphflow.events import EscalationEvent, StopEvent
from graphflow.graph.model import Graph
from graphflow.graph.options import FrontEndOptions
from graphflow.graph.problems import Problem
from graphflow.graph.waits import wait_name
from graphflow.resources.contexts import RunContext, ThreadContext

if TYPE_CHECKING:
    from graphflow.agents.flow_builder import FlowBuilder

_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""What every provider accepts."""

Sender = tuple[str, dict[str, Any]]
"""A node that sends calls, and the options of an edge that takes one tool's from it."""


class ToolWiring:
    def __init__(self, builder: FlowBuilder, tools: Sequence[BaseTool], model: str, gather: str) -> None:
        self._builder, self._tools, self._model, self._gather = builder, tools, model, gather
        self._queue: str | None = None

    def add_all(self) -> None:
        builder = self._builder
        names: list[str] = []
        for tool in self._tools:
            faults = list(_faults(tool, names))
            for message, fix in faults:
                source = tool.source or builder.agent.source
                builder.add_problem(Problem(str(tool.name), source, f"The tool {tool.name} {message}", fix))
            if not faults:
                names.append(tool.name)
                self._add(tool)
        node = typed(partial(calls.unknown, names), [ToolResultEvent], call=Call, context=InvocationContext)
        unknown = builder.add_helper(node, "unknown_tool")
        builder.add_edge(self._model, unknown, on=ToolCallEvent, otherwise=True, possible=True)
        builder.add_edge(unknown, self._gather, possible=True)

    def _add(self, tool: BaseTool) -> None:
        builder = self._builder
        graph = builder.compiler.entry_graph(tool.agent, builder.member) if isinstance(tool, AgentTool) else None
        senders: list[Sender] = [(self._model, {"on": ToolCallEvent, "when": {"tool": tool.name}})]
        if tool.require_confirmation:
            senders = self._add_confirmation(tool, senders[0])
        is_parallel = tool.parallel
        if is_parallel is None:
            is_parallel = not (builder.member.hooks.sees_tools or _touches_state(tool, graph))
        if not is_parallel:
            if self._queue is None:
                node = typed(calls.queue, [list[ClearedCall]], calls=list[Call])
                self._queue = builder.add_helper(node, "queue", max_in_flight=1)
            self._connect(senders, self._queue)
            senders = [(self._queue, {"on": ClearedCall, "when": {"tool": tool.name}})]

        options = self._options(tool) | {"retry": tool.retry, "timeout": tool.timeout}
        if tool.description:
            options["description"] = tool.description
        if isinstance(tool, AgentTool) and graph:
            self._add_agent(tool, graph, senders, options)
        else:
            run: NodeFunction = partial(calls.run_tool, tool)
            run = followed(run) if builder.member.hooks.on_tool_error else run
            node = typed(run, [ToolResultEvent], *tool.injected(), call=Call, context=InvocationContext)
            builder.add_node(node, tool.name, **options | {"kind": "tool"})
            self._connect(senders, tool.name)
        builder.add_edge(tool.name, self._gather, on=ToolResultEvent)
        if builder.member.hooks.on_tool_error and not tool.is_internal and (graph is None or ending_types(graph)):
            handle_tool(builder, tool)

    def _options(self, tool: BaseTool) -> FrontEndOptions:
        agent = self._builder.agent
        return {"source": tool.source or agent.source, "scopes": (), "meta": {"tool": tool, "agent": agent}}

    def _connect(self, senders: Sequence[Sender], target: str) -> None:
        for sender, options in senders:
            self._builder.add_edge(sender, target, **options)

    def _add_confirmation(self, tool: BaseTool, sender: Sender) -> list[Sender]:
        builder, source = self._builder, tool.source or self._builder.agent.source
        options: FrontEndOptions = {"source": source, "meta": {"confirms": tool}}
        waives = [ClearedCall] if callable(tool.require_confirmation) else []
        outputs = [ConfirmationRequest, ToolResultEvent, *waives]
        node = typed(partial(calls.ask, tool), outputs, call=Call, context=InvocationContext)
        confirm = builder.add_helper(node, f"{tool.name}.confirm", **options)
        outputs = [ClearedCall, ToolResultEvent]
        node = typed(partial(calls.decide, tool), outputs, call=Call, answer=Confirmation, context=InvocationContext)
        decide = builder.add_helper(node, f"{tool.name}.decide", **options)
        self._connect([sender], confirm)
        self._connect([sender, (wait_name(confirm), {})], decide)
        builder.add_edge(confirm, self._gather, on=ToolResultEvent, possible=True)
        builder.add_edge(decide, self._gather, on=ToolResultEvent)
        return [(name, {"on": ClearedCall}) for name in ([decide, confirm] if waives else [decide])]

    def _add_agent(self, tool: AgentTool, graph: Graph, senders: Sequence[Sender], options: FrontEndOptions) -> None:
        builder = self._builder
        node = typed(
            partial(calls.open_agent, tool), [AgentCall, ToolResultEvent], call=Call, context=InvocationContext
        )
        check = builder.add_helper(node, f"{tool.name}.check")
        self._connect(senders, check)
        builder.add_edge(check, tool.name, on=AgentCall).add_edge(
            check, self._gather, on=ToolResultEvent, possible=True
        )
        options["input"] = typed(
            partial(calls.enter_agent, tool), [start_of(graph)], call=Call, context=InvocationContext
        )
        if ending_types(graph):
            leave, ending = partial(calls.leave_agent, tool), StopEvent | EscalationEvent
            options["output"] = typed(leave, [ToolResultEvent], ending=ending, call=Call, context=InvocationContext)
        if not tool.parallel:  # its output keys are written from the queue, one call at a time
            options["writes"] = ()
            builder.take_writes(graph)
        builder.add_node(graph, tool.name, **options)


def _faults(tool: BaseTool, taken: Sequence[str]) -> Iterator[tuple[str, str]]:
    if not isinstance(tool.name, str) or not _NAME.fullmatch(tool.name):
        yield "has a name that models do not accept.", "Use up to 64 ASCII letters, digits, _ and -: pass name=."
    elif tool.name in taken:
        yield "has the same name as another tool of this agent.", "Give one of them another name=."
    if not isinstance(tool.require_confirmation, bool) and not callable(tool.require_confirmation):
        yield f"has require_confirmation={tool.require_confirmation!r}.", "Give a bool, or a function of the arguments."
    yield from tool.faults()


def _touches_state(tool: BaseTool, graph: Graph | None) -> bool:
    if graph is None:
        return tool.takes_context or any(each.annotation in (RunContext, ThreadContext) for each in tool.injected())
    for _, node, _ in graph.walk():
        inner = node.meta.get("tool")
        taken = (resource.type for body in node.bodies for resource in body.resources)
        if node.writes or (inner and inner.takes_context) or any(each in (RunContext, ThreadContext) for each in taken):
            return True
    return False
