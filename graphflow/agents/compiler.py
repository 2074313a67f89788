"""Compiles a tree of agents: checks it, then builds a graph for each agent and each conversation."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from graphflow.agents.agent import BaseAgent
from graphflow.agents.checks import agents_in, check_tree
from graphflow.agents.conversation import build_conversation, late_hosts
from graphflow.agents.flow_builder import FlowBuilder
from graphflow.agents.tools.base import BaseToolset
from graphflow.agents.tree import Member
from graphflow.graph.compiler import compile
from graphflow.graph.model import Flow, Graph, Setup
from graphflow.graph.problems import CompileError, Problem


class Compiled(NamedTuple):
    """A tree's graph, and the attributes that it was built from."""

    graph: Graph
    attributes: list[tuple[BaseAgent, dict[str, Any]]]

    @property
    def is_current(self) -> bool:
        return not self.graph.is_stale and all(vars(agent) == saved for agent, saved in self.attributes)


def compile_tree(root: BaseAgent) -> Compiled:
    if problems := check_tree(root):
        raise CompileError(str(root.name), problems)
    attributes = [
        (agent, {name: list(value) if isinstance(value, list) else value for name, value in vars(agent).items()})
        for agent in agents_in(root)
    ]
    return Compiled(Compiler(root).entry_graph(root, None), attributes)


class Compiler:
    """Builds each member's graphs once, children first, so that the problems of all of them are reported together."""

    def __init__(self, root: BaseAgent) -> None:
        self.root = root
        self._turns: dict[Member, Graph] = {}
        self._conversations: dict[Member, Graph] = {}

    def entry_graph(self, flow: Flow, caller: Member | None) -> Graph:
        """The graph of a whole tree, which takes a user's message: the root's, or that of a tool of `caller`."""
        if not isinstance(flow, BaseAgent):
            return compile(flow)
        root = Member(flow, caller=caller)
        problems: list[Problem] = []
        for leaf in (each for each in root.walk() if each is not root and not each.children):
            _noting(problems, self.turn_graph, leaf)
        if not problems:
            converses = (root.is_llm and root.children) or late_hosts(root)
            build = (lambda _: build_conversation(self, root, True)) if converses else self._entry_turn
            if graph := _noting(problems, build, root):
                return graph
        raise CompileError(flow.name, list(dict.fromkeys(problems)))

    def graph_of(self, member: Member) -> Graph:
        """A flow's child, with everything under it."""
        if not (member.is_llm and member.children):
            return self.turn_graph(member)
        if member not in self._conversations:
            self._conversations[member] = build_conversation(self, member, False)
        return self._conversations[member]

    def turn_graph(self, member: Member) -> Graph:
        """One turn of a member. That of an LLM agent does not hold its children."""
        if member not in self._turns:
            self._turns[member] = compile(member.guest) if member.guest else self._wire(member, False)
        return self._turns[member]

    def setups_of(self, member: Member) -> list[Setup]:
        return [each for each in member.agent.tools if isinstance(each, BaseToolset)]

    def _entry_turn(self, member: Member) -> Graph:
        return self._wire(member, True)

    def _wire(self, member: Member, is_entry: bool) -> Graph:
        builder = FlowBuilder(self, member, is_entry)
        member.flow.wire(builder)
        return builder.complete()


def _noting(problems: list[Problem], build: Callable[[Member], Graph], member: Member) -> Graph | None:
    try:
        return build(member)
    except CompileError as error:
        problems += error.problems
        return None
