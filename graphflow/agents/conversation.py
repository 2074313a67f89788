"""The graph of agents that hand one conversation to each other: they all hang off its `route` node."""

from __future__ import annotations

from typing import TYPE_CHECKING

from graphflow.agents import turns
from graphflow.agents.context import InvocationContext
from graphflow.agents.events import TransferEvent, Turn
from graphflow.agents.flow_builder import TreeBuilder
from graphflow.agents.typed import typed, union
from graphflow.events import ControlEvent, EscalationEvent, UserMessageEvent
from graphflow.graph.model import START, Graph

if TYPE_CHECKING:
    from graphflow.agents.compiler import Compiler
    from graphflow.agents.tree import Member


def late_hosts(root: Member) -> list[Member]:
    """The conversations inside flows that a tool's late result must reach without running those flows again."""
    return list(dict.fromkeys(each.host for each in root.walk() if each.has_late_results and each.host is not root))


def build_conversation(compiler: Compiler, host: Member, is_entry: bool) -> Graph:
    builder = TreeBuilder(compiler, host, is_entry)
    circle = list(host.circle())
    visitors = late_hosts(host) if is_entry else []
    takes = Turn | TransferEvent | EscalationEvent
    for member in (*circle, *visitors):
        graph = compiler.graph_of(member) if member in visitors else compiler.turn_graph(member)
        builder.add_member(member, graph, takes)

    # Those whose transfers are not all known beforehand: a tool's actions in them may name anybody.
    free = [
        each
        for each in (*circle, *visitors)
        if TransferEvent in builder.endings(each.name) and (each.reaches_actions or not each.is_llm or each in visitors)
    ]
    names = {each.name for each in circle}
    keepers = {each.name for each in circle if each.keeps_conversation}
    called_back = {each.name: each.name for each in circle if each.has_late_results}
    called_back |= {each.name: visitor.name for visitor in visitors for each in visitor.circle()}
    leaves = bool(free and host.parent and host.parent.holders)

    async def route(event: ControlEvent, context: InvocationContext) -> ControlEvent:
        if isinstance(event, TransferEvent):
            return Turn(to=event.to) if event.to in names else event
        caller = turns.admit(context) if isinstance(event, UserMessageEvent) else turns.late_caller(context)
        if caller in called_back:
            return Turn(to=called_back[caller])
        holder = _last_speaker(context) if len(keepers) > 1 else None
        return Turn(to=holder if holder in keepers else host.name)

    inputs = union([builder.start_event, TransferEvent] if free else [builder.start_event])
    node = typed(route, [Turn, TransferEvent] if leaves else [Turn], event=inputs, context=InvocationContext)
    router = builder.add_helper(node, "route", possible=[TransferEvent])
    builder.add_edge(START, router, on=builder.start_event)
    to = {each.name: {"to": each.name} for each in (*circle, *visitors)}
    for member in (*circle, *visitors):
        name, endings = member.name, builder.endings(member.name)
        is_usual = member is host or name in keepers
        if is_usual or free or name in called_back:
            builder.add_edge(router, name, on=Turn, when=to[name], possible=not is_usual)
        elif not (member.parent and member.parent.is_auto):
            builder.refuse(
                f"has the descendant {name}, which nothing can transfer to.",
                'Give its parent flow="auto", or a tool that sets tool_context.actions.transfer_to_agent.',
            )
        for target in member.relatives if member.is_auto and member in circle else ():
            builder.add_edge(name, target.name, on=TransferEvent, when=to[target.name], role="transfer")
        if member in free:
            builder.add_edge(name, router, on=TransferEvent, otherwise=True, role="transfer", possible=True)
        if EscalationEvent in endings and member in circle and member is not host and member.parent:
            builder.add_edge(name, member.parent.name, on=EscalationEvent, possible=endings[EscalationEvent])
    return builder.build()


def _last_speaker(context: InvocationContext) -> str | None:
    """Who had the conversation last. Others may share the session's history, and do not count."""
    tree = {each.name for each in context.member.walk()}
    log = context.chat.log(context.activation)
    return next((each.author for each in reversed(log) if each.kind != "input" and each.author in tree), None)
