"""`Member`: an agent at one place in a tree, with what it inherits and whom it can hand over to."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from graphflow.agents.agent import PARENTS, BaseAgent, InstructionProvider
from graphflow.agents.callbacks import Hooks
from graphflow.agents.flows import AutoFlow, BaseFlow, ModelFlow, flow_of
from graphflow.agents.tools.base import BaseTool, BaseToolset
from graphflow.agents.tools.function import FunctionTool, transfer_to_agent
from graphflow.agents.tools.provider import ProviderTool
from graphflow.graph.compiler import flow_name
from graphflow.graph.model import Flow

if TYPE_CHECKING:
    from graphflow.resources.model_calls import Model


class Member:
    """`caller` is set on the root of an `AgentTool`'s tree. A child that is not an agent is a `guest`."""

    def __init__(self, flow: Flow, parent: Member | None = None, caller: Member | None = None) -> None:
        self.guest = None if isinstance(flow, BaseAgent) else flow
        self.agent = flow if isinstance(flow, BaseAgent) else _stand_in(flow, parent)
        self.name = str.__str__(self.agent.name)  # the value, if it is a member of an enum
        self.parent = parent
        if parent:
            self.agent.parent_agent = parent.agent  # it may have been appended to `children`
        self.root: Member = parent.root if parent else self
        above = parent or caller
        self.model: Model | None = self.agent.model or (above.model if above else None)
        own = None if parent else self.agent.global_instruction
        self.global_instruction: str | InstructionProvider | None = own or (above.global_instruction if above else None)
        self.hooks = Hooks(self.agent)
        self.children = [Member(child, self) for child in self.agent.children]

    @cached_property
    def flow(self) -> BaseFlow:
        return flow_of(self.agent)

    @cached_property
    def tools(self) -> list[BaseTool]:
        tools: list[BaseTool] = []
        for each in self.agent.tools:
            if each is transfer_to_agent and self.is_auto and self.relatives:
                continue  # its flow offers a tool of that name, which also lists the targets
            if isinstance(each, BaseToolset):
                tools += each.get_tools()
            elif not isinstance(each, ProviderTool):
                tools.append(each if isinstance(each, BaseTool) else FunctionTool(each, scopes=self.agent.scopes))
        return tools

    @cached_property
    def is_llm(self) -> bool:
        return self.guest is None and isinstance(self.flow, ModelFlow)

    @property
    def is_auto(self) -> bool:
        return self.guest is None and isinstance(self.flow, AutoFlow)

    @property
    def reaches_actions(self) -> bool:
        """Whether its own tools or callbacks can escalate or transfer."""
        return any(tool.takes_context for tool in self.tools) or (bool(self.agent.tools) and self.hooks.sees_tools)

    @property
    def greeting_prompt(self) -> str:
        """Its own or, if it only runs its children, that of the first of them."""
        first = self.children[0].greeting_prompt if self.children and not self.is_llm else ""
        return self.agent.greeting_prompt or first

    @property
    def has_late_results(self) -> bool:
        return any(tool.is_long_running for tool in self.tools)

    @property
    def keeps_conversation(self) -> bool:
        """Whether it answers the next message too. One that could not hand it back would keep it for ever."""
        if self.parent is None:
            return self.is_auto
        return self.is_auto and not self.agent.disallow_transfer_to_parent and self.parent.keeps_conversation

    @property
    def host(self) -> Member:
        """The topmost agent of the conversation that it is in: LLM agents share one with their children."""
        return self.parent.host if self.parent and self.parent.is_llm else self

    def settle_parents(self) -> None:
        """For the rest of this node, have `parent_agent` follow this tree, though its agents are in others too."""
        member = self
        while member.parent and member.agent.parent_agent is member.parent.agent:
            member = member.parent
        if member.parent or member.agent.parent_agent is not None:
            PARENTS.set({id(each.agent): each.parent.agent if each.parent else None for each in self.root.walk()})

    def walk(self) -> Iterator[Member]:
        yield self
        for child in self.children:
            yield from child.walk()

    def circle(self) -> Iterator[Member]:
        """Itself, and those under it that can hold its conversation."""
        yield self
        for child in self.children if self.is_llm else ():
            yield from child.circle()

    @cached_property
    def relatives(self) -> list[Member]:
        """Those that the `auto` flow offers a transfer to."""
        parent, agent, found = self.parent, self.agent, list(self.children)
        if parent and parent.is_auto:
            found += [] if agent.disallow_transfer_to_parent else [parent]
            found += [] if agent.disallow_transfer_to_peers else [each for each in parent.children if each is not self]
        return found

    @cached_property
    def holders(self) -> list[str]:
        """Those that a tool's actions may transfer to: everyone in its conversation, and in those around it."""
        host = self.host
        names = [each.name for each in host.circle()] if host.is_llm and host.children else []
        if host.parent:
            names += [host.parent.name] if host.parent.host is not host.parent else []
            names += host.parent.holders
        return [name for name in dict.fromkeys(names) if name != self.name]


def _stand_in(flow: Flow, parent: Member | None) -> BaseAgent:
    """An agent with only the name and description of another kind of flow."""
    agent = BaseAgent(flow_name(flow), description=description_of(flow))
    if parent:
        agent.source = parent.agent.source
    return agent


def description_of(flow: Flow) -> str:
    described = getattr(flow, "description", None)
    if isinstance(described, str):
        return described
    return " ".join((vars(flow).get("__doc__") or "").split()) if isinstance(flow, type) else ""
