"""`BaseFlow`, and the five flows that come with graphflow."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from graphflow.agents.context import InvocationContext
from graphflow.agents.events import AgentReply, Done, TransferEvent, Turn
from graphflow.agents.typed import typed, union
from graphflow.events import ControlEvent, EscalationEvent
from graphflow.graph.model import END, START

if TYPE_CHECKING:
    from graphflow.agents.agent import BaseAgent
    from graphflow.agents.flow_builder import FlowBuilder


class BaseFlow(ABC):
    """Decides who runs when, by wiring an agent's children."""

    @abstractmethod
    def wire(self, builder: FlowBuilder) -> None:
        """Add the children with `builder.add_child`, any nodes of your own, and the edges from START to END."""


class ModelFlow(BaseFlow):
    """The agent answers with its model and tools. Its children wait to be handed the conversation."""


class SingleFlow(ModelFlow):
    """The model and its tools, with no transfer offered."""

    def wire(self, builder: FlowBuilder) -> None:
        builder.add_edge(START, builder.add_model())


class AutoFlow(ModelFlow):
    """The model and its tools, which may transfer to its children, and to an `auto` parent and its other children."""

    def wire(self, builder: FlowBuilder) -> None:
        builder.add_edge(START, builder.add_model(offer_transfer=True))


class SequentialFlow(BaseFlow):
    """The children in order. One that escalates skips the rest."""

    def wire(self, builder: FlowBuilder) -> None:
        names = [builder.add_child(child) for child in builder.children]
        builder.add_edge(START, names[0])
        for earlier, later in itertools.pairwise([*names, END]):
            builder.add_edge(earlier, later, on=AgentReply)


class LoopFlow(BaseFlow):
    """The children in order, again and again, until one escalates or `max_iterations` rounds are done."""

    def wire(self, builder: FlowBuilder) -> None:
        names = [builder.add_child(child) for child in builder.children]
        limit = builder.agent.max_iterations

        async def again(event: AgentReply, context: InvocationContext) -> ControlEvent:
            rounds = context.activation.execution.key[2] + 1
            return Done(output=event.final_message, result=event.result) if rounds == limit else Turn()

        async def leave(event: EscalationEvent) -> Done:
            return Done()

        repeat = builder.add_helper(
            typed(again, [Turn, Done] if limit else [Turn], event=AgentReply, context=InvocationContext), "again"
        )
        builder.add_edge(START, names[0])
        for earlier, later in itertools.pairwise([*names, repeat]):
            builder.add_edge(earlier, later, on=AgentReply)
        builder.add_edge(repeat, names[0], on=Turn)
        if limit:
            builder.add_edge(repeat, END, on=Done)
        if leavers := [name for name in names if EscalationEvent in builder.endings(name)]:
            way_out = builder.add_helper(leave, "leave")
            builder.add_edge(way_out, END)
            for name in leavers:
                builder.add_edge(name, way_out, on=EscalationEvent)
        elif not limit and not any(TransferEvent in builder.endings(name) for name in names):
            builder.refuse(
                "is a loop with no way out: it has no max_iterations, and none of its children can escalate.",
                "Set max_iterations, or give a child exit_loop or another tool that sets actions.escalate.",
            )


class ParallelFlow(BaseFlow):
    """The children at once, none seeing the others' messages. An escalation waits for the other children."""

    def wire(self, builder: FlowBuilder) -> None:
        names = [builder.add_child(child, branch=index) for index, child in enumerate(builder.children)]
        endings = {f"child_{index}": builder.endings(name) for index, name in enumerate(names)}

        async def merge(**ended: ControlEvent) -> ControlEvent:
            events = [ended[each] for each in endings]
            for event in events:
                if isinstance(event, EscalationEvent):
                    return Done(escalate=event.reason)
            for event in events:
                if isinstance(event, TransferEvent):
                    return Done(transfer=event.to)
            replies = [event for event in events if isinstance(event, AgentReply)]
            return Done(
                output="\n\n".join(filter(None, (each.final_message for each in replies))),
                result={
                    name: each.final_message if each.result is None else each.result
                    for name, each in zip(names, replies, strict=True)
                },
            )

        ports = {port: union(types) for port, types in endings.items()}
        join = builder.add_helper(typed(merge, [Done], **ports), "merge")
        for name, (port, types) in zip(names, endings.items(), strict=True):
            builder.add_edge(START, name)
            for ending in types:
                builder.add_edge(name, join, on=ending, into=port)
                builder.may_end_with(ending, possible=types[ending])
        builder.add_edge(join, END)


NAMED_FLOWS: dict[str, type[BaseFlow]] = {
    "auto": AutoFlow,
    "single": SingleFlow,
    "sequential": SequentialFlow,
    "loop": LoopFlow,
    "parallel": ParallelFlow,
}


def flow_of(agent: BaseAgent) -> BaseFlow:
    flow = agent.flow
    if isinstance(flow, str):
        return NAMED_FLOWS[flow]()
    if isinstance(flow, BaseFlow):
        return flow
    from graphflow.agents.function_flow import FunctionFlow

    return FunctionFlow(flow)
