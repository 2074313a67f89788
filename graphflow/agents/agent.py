"""`Agent`: the description of one agent and its children. `compiler` turns it into a graph."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict, Unpack

from pydantic import BaseModel

from graphflow.graph import hints
from graphflow.graph.model import Flow, Graph
from graphflow.graph.policy import Retry
from graphflow.graph.text import suggestion

if TYPE_CHECKING:
    from google.genai import types

    from graphflow.agents.code.base import BaseCodeExecutor
    from graphflow.agents.compiler import Compiled
    from graphflow.agents.context import InvocationContext
    from graphflow.agents.examples import BaseExampleProvider, Example
    from graphflow.agents.flows import BaseFlow
    from graphflow.agents.function_flow import FlowCallable
    from graphflow.agents.tools.base import BaseTool, BaseToolset
    from graphflow.agents.tools.provider import ProviderTool
    from graphflow.resources.model_calls import Model

    StaticInstruction = str | types.Part | types.Content | list[str | types.Part]

InstructionProvider = Callable[["InvocationContext"], str | Awaitable[str]]
Callbacks = Callable[..., Any] | Sequence[Callable[..., Any]] | None
"""A function, or several: the first to return a value ends the chain."""

FlowName = Literal["auto", "single", "sequential", "loop", "parallel"]

PARENTS: ContextVar[dict[int, BaseAgent | None]] = ContextVar("parents")
"""Each agent's parent, by its `id`, in the tree of the node that is running. It is set only where trees differ."""


class AgentOptions(TypedDict, total=False):
    """See docs/agents.md."""

    model: Model | None
    instruction: str | InstructionProvider | None
    global_instruction: str | InstructionProvider | None
    static_instruction: StaticInstruction | None
    description: str
    tools: Sequence[Callable[..., Any] | BaseTool | BaseToolset | ProviderTool]
    children: Sequence[Flow]
    sub_agents: Sequence[Flow]
    flow: FlowName | BaseFlow | FlowCallable
    max_iterations: int | None
    disallow_transfer_to_parent: bool
    disallow_transfer_to_peers: bool
    generate_content_config: types.GenerateContentConfig | dict[str, Any] | None
    examples: Sequence[Example] | BaseExampleProvider | None
    greeting_prompt: str | None
    planning: bool
    code_executor: BaseCodeExecutor | None
    input_schema: type[BaseModel] | None
    output_schema: type[BaseModel] | None
    output_key: str | None
    include_contents: Literal["default", "none"]
    retry: int | Retry | None
    timeout: float | None
    before_agent_callback: Callbacks
    after_agent_callback: Callbacks
    before_model_callback: Callbacks
    after_model_callback: Callbacks
    before_tool_callback: Callbacks
    after_tool_callback: Callbacks
    on_model_error_callback: Callbacks
    on_tool_error_callback: Callbacks


class BaseAgent:
    """What every agent has. A subclass may give any attribute another default in its class body."""

    # In slots, so that `vars` holds only what the user has set, which is how a later change is noticed.
    __slots__ = ("__dict__", "__weakref__", "_compiled", "_parent", "scopes", "source")

    model: Model | None = None
    instruction: str | InstructionProvider | None = None
    global_instruction: str | InstructionProvider | None = None
    static_instruction: StaticInstruction | None = None
    description: str = ""
    flow: FlowName | BaseFlow | FlowCallable = "auto"
    max_iterations: int | None = None
    disallow_transfer_to_parent: bool = False
    disallow_transfer_to_peers: bool = False
    generate_content_config: types.GenerateContentConfig | dict[str, Any] | None = None
    examples: Sequence[Example] | BaseExampleProvider | None = None
    greeting_prompt: str | None = None
    planning: bool = False
    code_executor: BaseCodeExecutor | None = None
    input_schema: type[BaseModel] | None = None
    output_schema: type[BaseModel] | None = None
    output_key: str | None = None
    include_contents: Literal["default", "none"] = "default"
    retry: int | Retry | None = None
    timeout: float | None = None
    before_agent_callback: Callbacks = None
    after_agent_callback: Callbacks = None
    before_model_callback: Callbacks = None
    after_model_callback: Callbacks = None
    before_tool_callback: Callbacks = None
    after_tool_callback: Callbacks = None
    on_model_error_callback: Callbacks = None
    on_tool_error_callback: Callbacks = None
    tools: list[Callable[..., Any] | BaseTool | BaseToolset | ProviderTool]
    children: list[Flow]

    _SPELLINGS: ClassVar[dict[str, str]] = {"sub_agents": "children"}

    def __init__(self, name: str, **options: Unpack[AgentOptions]) -> None:
        self.source = hints.caller()
        self._compiled: Compiled | None = None
        self.name = name
        for option in options.keys() - AgentOptions.__optional_keys__:
            known = sorted(AgentOptions.__optional_keys__)
            raise TypeError(f"{type(self).__name__} has no attribute {option!r}. {suggestion(option, known)}")
        if "children" in options and "sub_agents" in options:
            raise TypeError("children and sub_agents are two names for one attribute; give one of them.")
        lists = {option: getattr(type(self), option, ()) for option in ("tools", "children")}
        given: dict[str, Any] = {**lists, **options}
        for option, value in given.items():
            option = self._SPELLINGS.get(option, option)
            is_list = option in lists and isinstance(value, list | tuple | None)
            setattr(self, option, list(value or ()) if is_list else value)
        # Postponed annotations can name local classes, which are gone by the time that the tree is compiled.
        functions = filter(callable, self.tools) if isinstance(self.tools, list) else ()
        self.scopes = [scope for each in functions for scope in hints.local_scopes(each)]
        for child in self.children if isinstance(self.children, list) else ():
            if isinstance(child, BaseAgent):
                child.parent_agent = self

    @property
    def parent_agent(self) -> BaseAgent | None:
        """Of an agent in several trees: from `context.agent`, its parent in that run's; else in the latest one."""
        latest: BaseAgent | None = getattr(self, "_parent", None)
        return PARENTS.get({}).get(id(self), latest)

    @parent_agent.setter
    def parent_agent(self, parent: BaseAgent | None) -> None:
        self._parent = parent

    def __getstate__(self) -> Any:
        """A copy holds what is under the agent, and not what is above it."""
        state: Any = super().__getstate__()
        return state[0], {name: value for name, value in state[1].items() if name != "_parent"}

    def __setstate__(self, state: Any) -> None:
        vars(self).update(state[0] or {})
        for name, value in state[1].items():
            setattr(self, name, value)
        for child in self.children if isinstance(self.children, list) else ():
            if isinstance(child, BaseAgent) and not hasattr(child, "_parent"):  # a shallow copy only shares them
                child._parent = self

    @property
    def sub_agents(self) -> list[Flow]:
        """ADK's name for `children`."""
        return self.children

    def find_agent(self, name: str) -> BaseAgent | None:
        """This agent or the descendant of that name."""
        if name == self.name:
            return self
        found = (child.find_agent(name) for child in self.children if isinstance(child, BaseAgent))
        return next(filter(None, found), None)

    def to_graph(self) -> Graph:
        """Compile the tree with this agent as its root. The graph is kept until an agent in it changes."""
        if self._compiled is None or not self._compiled.is_current:
            from graphflow.agents.compiler import compile_tree

            self._compiled = compile_tree(self)
        return self._compiled.graph

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        """Shows its diagram in a notebook."""
        return self.to_graph()._repr_mimebundle_()

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class Agent(BaseAgent):
    """An agent: a model with tools, or a flow of child agents. Its attributes are checked when it is compiled."""


LlmAgent = Agent


class SequentialAgent(BaseAgent):
    """ADK's spelling of `Agent(flow="sequential")`."""

    flow = "sequential"


class LoopAgent(BaseAgent):
    """ADK's spelling of `Agent(flow="loop")`."""

    flow = "loop"


class ParallelAgent(BaseAgent):
    """ADK's spelling of `Agent(flow="parallel")`."""

    flow = "parallel"
