"""`FlowBuilder`: the `GraphBuilder` on which a flow wires one agent."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self, Unpack

from graphflow.agents import turns
from graphflow.agents.context import InvocationContext
from graphflow.agents.defaults import output_as
from graphflow.agents.events import AgentReply, Done, TransferEvent, Turn
from graphflow.agents.guests import GuestContext, guest_adapters, reply_of
from graphflow.agents.typed import typed, union
from graphflow.events import ControlEvent, EscalationEvent, StopEvent, UserMessageEvent
from graphflow.graph.builder import GraphBuilder, NodeRef
from graphflow.graph.compiler import flow_name
from graphflow.graph.model import END, START, EventType, Flow, Graph, Result
from graphflow.graph.options import FrontEndOptions
from graphflow.graph.problems import Problem
from graphflow.resources.deferred import messages

if TYPE_CHECKING:
    from graphflow.agents.compiler import Compiler
    from graphflow.agents.tree import Member

Endings = dict[EventType, bool]
"""The events that an agent can end with, and whether each is only `possible`."""


class TreeBuilder(GraphBuilder):
    """Builds one of a tree's graphs. The `is_entry` one takes the user's message, and the others a `Turn`."""

    def __init__(self, compiler: Compiler, member: Member, is_entry: bool) -> None:
        agent, schema = member.agent, member.agent.output_schema
        meta: dict[str, Any] = {"agent": agent, "member": member, "model": member.model, "is_entry": is_entry}
        result = None
        if is_entry:
            meta["convert_input"] = partial(turns.convert_input, agent.input_schema)
            if schema and issubclass(schema, ControlEvent):
                result = Result(schema, lambda stop: output_as(schema, stop.final_message, stop.result))
        super().__init__(
            member.name,
            autowire=False,
            kind="agent",
            result=result,
            meta=meta,
            source=agent.source,
            setups=compiler.setups_of(member),
            rebuild=compiler.root.to_graph,
        )
        self.compiler = compiler
        self.member = member
        self.agent = agent
        self.start_event: EventType = UserMessageEvent if is_entry else Turn
        self._taken = {each.name for each in member.walk()} | {tool.name for tool in member.tools}
        self._endings: dict[str, Endings] = {}

    def free_name(self, name: str) -> str:
        """This name, or one like it if a tool or an agent has it."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

    def add_helper(self, func: Callable[..., Any], name: str, **options: Unpack[FrontEndOptions]) -> str:
        """Add a node that only holds the graph together, which diagrams leave out. Returns its name."""
        name = self.free_name(name)
        defaults: FrontEndOptions = {"kind": "control", "plumbing": True, "source": self.agent.source, "scopes": ()}
        self.add_node(func, name, **defaults | options)
        return name

    def endings(self, child: str) -> Endings:
        """How a child that has been added can end: `AgentReply`, and perhaps `EscalationEvent` or `TransferEvent`."""
        return self._endings[child]

    def refuse(self, message: str, fix: str) -> None:
        """Report a compile error. The message goes on from the agent's name."""
        self.add_problem(Problem(self.member.name, self.agent.source, f"{self.member.name} {message}", fix))

    def add_member(self, member: Member, graph: Graph, takes: Any, **options: Unpack[FrontEndOptions]) -> None:
        """Add an agent or a guest as a node that any event of the type `takes` starts."""
        found = endings_of(graph)
        adapters: FrontEndOptions
        if member.guest is None:
            adapters = {"input": typed(_hand_over, [Turn], event=takes, context=InvocationContext)}
        else:
            adapters = guest_adapters(member, graph, takes)
        meta = {"agent": member.guest or member.agent, **options.pop("meta", {})}
        defaults: FrontEndOptions = {"source": member.agent.source, "scopes": (), "meta": meta}
        if member.agent.description:
            defaults["description"] = member.agent.description
        self.add_node(graph, member.name, **defaults | adapters | options)
        self._endings[member.name] = found


def endings_of(graph: Graph) -> Endings:
    found: Endings = {}
    for edge in graph.exits:
        ending = next((each for each in (EscalationEvent, TransferEvent) if issubclass(edge.event, each)), AgentReply)
        found[ending] = found.get(ending, True) and edge.possible
    return found


async def _hand_over(event: ControlEvent, context: InvocationContext) -> Turn:
    if isinstance(event, EscalationEvent):
        note = f"An agent under you has escalated, so the user's request is yours now. Its reason: {event.reason}"
        context.chat.add(context.activation, "private", messages.user_content(note), context.binding.node.name)
    return turns.TURN


class FlowBuilder(TreeBuilder):
    """A `GraphBuilder` with stated edges only, for the inside of one agent.

    START sends a `Turn`. A child is started by a `Turn`, or by the `AgentReply` of another. END takes a child's ending,
    or a `Done` from a node of your own. A child's ending that has no edge goes to END.
    """

    def __init__(self, compiler: Compiler, member: Member, is_entry: bool) -> None:
        super().__init__(compiler, member, is_entry)
        self.children = list(member.agent.children)
        self._begin, self._finish = self.free_name("begin"), self.free_name("finish")
        self._wired: set[tuple[str, EventType | None]] = set()
        self._own_endings: Endings = {}
        self._taken_writes: list[str] = []

    def take_writes(self, graph: Graph) -> None:
        """Count a sub-graph's output keys as this agent's, for one whose turns are ordered by more than edges."""
        self._taken_writes += [key for node in graph.nodes.values() for key in node.writes]

    def add_child(self, child: Flow, *, branch: int | None = None, **options: Unpack[FrontEndOptions]) -> str:
        """Add one of `children`, and return its node's name. Children on different `branch`es do not see each other."""
        member = self.member_of(child)
        if branch is not None:
            options["meta"] = {**options.get("meta", {}), "branch": branch}
        self.add_member(member, self.compiler.graph_of(member), Turn | AgentReply, **options)
        return member.name

    def add_call(self, child: Flow, call: EventType, result: EventType, wrap: Callable[[Any, Any], Any]) -> str:
        """Add a child that a `call` event starts, and that ends in the `result` made by `wrap(ending, call)`."""
        member = self.member_of(child)
        graph = self.compiler.graph_of(member)

        async def leave(ending: ControlEvent, call: ControlEvent, context: InvocationContext) -> Any:
            return wrap(reply_of(member, ending, context) if member.guest else ending, call)

        output = typed(leave, [result], ending=StopEvent | EscalationEvent, call=call, context=GuestContext)
        keys = dict.fromkeys(key for node in graph.nodes.values() for key in node.writes)
        self.add_member(member, graph, call, output=output, writes=(), meta={"output_keys": tuple(keys)})
        self.take_writes(graph)
        del self._endings[member.name]
        return member.name

    def member_of(self, child: Flow | str) -> Member:
        for member in self.member.children:
            if child is (member.guest or member.agent) or child == member.name:
                return member
        name = child if isinstance(child, str) else flow_name(child)
        raise LookupError(f"{name} is not one of the children of {self.member.name}")

    def add_model(self, *, offer_transfer: bool = False) -> str:
        """Add the agent's model and tools, which end its turn. Returns the node to send a `Turn` to."""
        from graphflow.agents.model_loop import add_model_loop

        return add_model_loop(self, self.member.relatives if offer_transfer else [])

    def may_end_with(self, ending: EventType, *, possible: bool = False) -> None:
        """Say that a `Done` of yours may escalate (`EscalationEvent`) or transfer (`TransferEvent`)."""
        self._own_endings[ending] = self._own_endings.get(ending, True) and possible

    def add_edge(self, source: NodeRef, target: NodeRef, *, on: EventType | None = None, **options: Any) -> Self:
        source, target = self._name_of(source), self._name_of(target)
        if source == START:
            source, on = self._begin, Turn
        if source in self._endings:
            on = on or AgentReply
            self._wired.add((source, on))
            if on not in self._endings[source] and on in (AgentReply, EscalationEvent, TransferEvent):
                return self  # so that a flow need not ask what each child can do
            if target == END:
                self.may_end_with(on, possible=self._endings[source].get(on, False))
        return super().add_edge(source, self._finish if target == END else target, on=on, **options)

    def complete(self) -> Graph:
        """Add the agent's first and last node, and compile."""
        for child, endings in self._endings.items():
            for ending in endings:
                if (child, ending) not in self._wired:
                    self.add_edge(child, END, on=ending)
        self._taken -= {self._begin, self._finish}
        skips = [AgentReply] if self.member.hooks.before_agent else []
        begin = typed(turns.begin, [Turn, *skips], event=self.start_event, context=InvocationContext)
        self.add_helper(begin, self._begin, possible=skips, writes=self._taken_writes)
        GraphBuilder.add_edge(self, START, self._begin, on=self.start_event)
        if any(edge.target == self._finish for edge in self._edges):
            endings = self._own_endings | {AgentReply: False}
            takes = union([Done, StopEvent, EscalationEvent])
            finish = typed(turns.finish, endings, event=takes, context=InvocationContext)
            possible = [each for each in endings if endings[each]]
            writes = [self.agent.output_key] if self.agent.output_key else []
            self.add_helper(finish, self._finish, possible=possible, writes=writes)
        graph = self.build()
        agent = self.agent
        if agent.output_key or agent.output_schema or agent.after_agent_callback:
            for name in dict.fromkeys(edge.source for edge in graph.exits):
                if name not in (self._begin, self._finish):
                    self.refuse(
                        f"has a flow whose node {name} ends it without its output_key, schema or after_agent_callback.",
                        "Return Done from that node, with an edge to END.",
                    )
        return self.build()
