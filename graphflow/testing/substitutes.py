"""Fakes a whole sub-graph, by giving its node a graph of one node. Its edges, adapters and policy stay real."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from pydantic import BaseModel
from pydantic_core import to_json, to_jsonable_python

from graphflow.agents.compiler import Compiler
from graphflow.agents.context import InvocationContext
from graphflow.agents.events import Done, TransferEvent, Turn
from graphflow.agents.flow_builder import FlowBuilder, endings_of
from graphflow.agents.tree import Member
from graphflow.agents.typed import typed, union
from graphflow.engine.activation import Activation
from graphflow.events import ControlEvent, EscalationEvent, StopEvent
from graphflow.graph.builder import GraphBuilder
from graphflow.graph.model import END, SEPARATOR, START, Graph
from graphflow.resources.model_calls import structured
from graphflow.runtime.inputs import to_event
from graphflow.testing.errors import CheckError
from graphflow.testing.story import shown

if TYPE_CHECKING:
    from graphflow.testing.rig import Rig

FAKE = "fake"
"""The one node inside."""


def with_substitutes(graph: Graph, names: Collection[str], prefix: str = "") -> Graph:
    """`names` are the full names of sub-graph nodes. A graph that is used in other places too stays real there."""
    if not any(name.startswith(prefix) for name in names):
        return graph
    nodes = dict(graph.nodes)
    for name, node in graph.nodes.items():
        if node.graph is None:
            continue
        if prefix + name in names:
            kind = AgentSubstitute if "member" in node.graph.meta else Substitute
            nodes[name] = replace(node, graph=kind(prefix + name, node.graph).build())
        else:
            nodes[name] = replace(node, graph=with_substitutes(node.graph, names, prefix + name + SEPARATOR))
    # What only a faked graph needs, such as an MCP server, is not opened.
    before, after = (
        {setup for node in each.values() if node.graph for setup in node.graph.setups} for each in (graph.nodes, nodes)
    )
    own = graph.meta["member"].agent.tools if "member" in graph.meta else ()
    setups = {each: version for each, version in graph.setups.items() if each not in before - after or each in own}
    return replace(
        graph, nodes=MappingProxyType(nodes), setups=setups, rebuild=lambda: with_substitutes(graph.to_graph(), names)
    )


class Substitute:
    """For a workflow or a graph: the fake takes its start event, and gives what it ends with."""

    def __init__(self, name: str, graph: Graph) -> None:
        self.name = name
        self.graph = graph
        self._types = list(dict.fromkeys(edge.event for edge in graph.exits))
        agents = (each.meta["member"].agent for each in graph.graphs() if "member" in each.meta)
        self._writers = [each for each in agents if each.output_key and each is not graph.meta.get("agent")]

    def build(self) -> Graph:
        graph = self.graph
        builder = GraphBuilder(
            graph.name, autowire=False, config=graph.config, kind=graph.kind, result=graph.result, meta=graph.meta
        )
        body = typed(_intercepted, self._types or [None], start=union(graph.start_events))
        builder.add_node(body, FAKE, source=graph.start.source, scopes=(), meta={"substitute": self})
        for event in graph.start_events:
            builder.add_edge(START, FAKE, on=event)
        return builder.build()

    def arguments(self, activation: Activation) -> Mapping[str, Any]:
        """What a function is given in order: as a tool, the call's arguments."""
        around = activation.execution.frame.parent
        if around and "tool" in around.site.node.meta:
            return dict(around.args["call"].args)
        return self._start(activation)

    def extras(self, activation: Activation) -> Mapping[str, Any]:
        """What it may ask for by name."""
        return {**self._start(activation), **activation.arguments, "state": activation.state()}

    def outputs(self, rig: Rig) -> SearchStrategy[Any]:
        return st.one_of([rig.events(each) for each in self._types] or [st.none()])

    def output_keys(self, rig: Rig) -> dict[str, SearchStrategy[Any]]:
        """What the agents inside would have left in the state, which later instructions may name."""
        return {
            each.output_key: rig.schemas.of_model(each.output_schema) if each.output_schema else rig.schemas.text
            for each in self._writers
        }

    def fitted(self, value: Any) -> Any:
        try:
            return self._ending(value)
        except ValueError as error:
            raise CheckError(f"the fake of {self.name} gave {shown(value)}, which does not fit: {error}") from None

    def told(self, ending: Any) -> str:
        return f"returns {shown(ending)}"

    def _start(self, activation: Activation) -> Mapping[str, Any]:
        return {"start": activation.arguments["start"]}

    def _ending(self, value: Any) -> Any:
        if isinstance(value, ControlEvent):
            return to_event(value, self._types)
        stops = [each for each in self._types if issubclass(each, StopEvent)]
        if isinstance(value, str):
            return to_event({"final_message": value}, stops)
        if stops == [StopEvent]:
            return StopEvent(result=to_jsonable_python(value))
        return to_event(value, stops) if self._types else value


class AgentSubstitute(Substitute):
    """For an agent: the fake gives its answer. Its schemas, `output_key` and two agent callbacks stay real."""

    def __init__(self, name: str, graph: Graph) -> None:
        super().__init__(name, graph)
        self._member: Member = graph.meta["member"]
        self._endings = endings_of(graph)

    def build(self) -> Graph:
        builder = FlowBuilder(Compiler(self._member.root.agent), self._member, self.graph.meta["is_entry"])
        body = typed(_intercepted, [Done], turn=Turn, context=InvocationContext)
        builder.add_node(body, FAKE, source=self._member.agent.source, scopes=(), meta={"substitute": self})
        builder.add_edge(START, FAKE).add_edge(FAKE, END, on=Done)
        for ending, is_only_possible in self._endings.items():
            builder.may_end_with(ending, possible=is_only_possible)
        return replace(builder.complete(), setups={})

    def outputs(self, rig: Rig) -> SearchStrategy[Any]:
        member = self._member
        schema = member.agent.output_schema
        options = [rig.schemas.of_model(schema) if schema else rig.schemas.text]
        if EscalationEvent in self._endings:
            options.append(rig.schemas.text.map(lambda reason: EscalationEvent(reason=reason)))
        if TransferEvent in self._endings:
            offered = [each.name for each in member.relatives] if member.is_auto else member.holders
            targets = (name for name in offered if name not in self.graph.nodes)
            options += [st.just(TransferEvent(agent=member.name, to=name)) for name in targets]
        return st.one_of(options)

    def told(self, ending: Any) -> str:
        if ending.transfer is not None:
            return f"transfers to {ending.transfer}"
        if ending.escalate is not None:
            return f"escalates with {shown(ending.escalate)}"
        return f"answers {shown(ending.result if ending.text is None else ending.text)}"

    def _start(self, activation: Activation) -> Mapping[str, Any]:
        return {"message": activation.arguments["context"].user_message}

    def _ending(self, value: Any) -> Done:
        if isinstance(value, TransferEvent):
            if TransferEvent not in self._endings or value.to not in self._member.holders:
                raise ValueError(f"the real agent cannot transfer to {value.to}")
            return Done(transfer=value.to)
        if isinstance(value, EscalationEvent):
            if EscalationEvent not in self._endings:
                raise ValueError("the real agent cannot escalate")
            return Done(escalate=value.reason)
        schema = self._member.agent.output_schema
        if isinstance(value, StopEvent) and not (schema and isinstance(value, schema)):
            value = (value.final_message or "") if value.result is None else value.result
        if not isinstance(value, str | Mapping | list | BaseModel):
            raise ValueError("an agent answers with a text, a dict or a model")
        if schema:
            value = value if isinstance(value, str) else to_json(value).decode()
            structured(schema.model_validate_json, value)
        if isinstance(value, str):
            return Done(text=value)
        return Done(text=to_json(value).decode(), result=to_jsonable_python(value))


async def _intercepted(**_: Any) -> Any:
    raise CheckError("a faked sub-graph runs only under check and replay")
