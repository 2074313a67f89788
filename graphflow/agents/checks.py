"""Checks the attributes of every agent in a tree, before any graph is built from them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel, ValidationError

from graphflow.agents.agent import BaseAgent
from graphflow.agents.callbacks import PARAMETERS, as_list, plan_call
from graphflow.agents.code.base import BaseCodeExecutor
from graphflow.agents.examples import BaseExampleProvider, Example
from graphflow.agents.flows import NAMED_FLOWS, BaseFlow, LoopFlow, ModelFlow
from graphflow.agents.prompts import static_text
from graphflow.agents.tools.agent_tool import AgentTool
from graphflow.agents.tools.base import BaseTool, BaseToolset
from graphflow.agents.tools.provider import ProviderTool
from graphflow.graph import hints
from graphflow.graph.compiler import MAX_NESTING, flow_name
from graphflow.graph.policy import Retry, require_positive
from graphflow.graph.problems import Problem, Source
from graphflow.graph.text import suggestion
from graphflow.models import BaseLlm, ModelError
from graphflow.resources.deferred import types
from graphflow.resources.model_calls import faults

Fault = tuple[str, str]
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_MANAGED = {
    "tools": "tools",
    "system_instruction": "instruction",
    "response_schema": "output_schema",
    "response_json_schema": "output_schema",
}
_FOR_MODELS = (
    *("tools", "planning", "code_executor", "examples", "generate_content_config", "retry", "timeout"),
    *("before_model_callback", "after_model_callback", "before_tool_callback", "after_tool_callback"),
    *("on_model_error_callback", "on_tool_error_callback"),
)


def _inner(agent: BaseAgent) -> list[tuple[Any, bool]]:
    """Its children and its tools' agents, each with whether it is a tool's."""
    tools = [each.agent for each in as_list(agent.tools) if isinstance(each, AgentTool)]
    return [(each, False) for each in as_list(agent.children)] + [(each, True) for each in tools]


def agents_in(root: BaseAgent) -> list[BaseAgent]:
    found = [root]
    for agent in found:
        found += [each for each, _ in _inner(agent) if isinstance(each, BaseAgent) and each not in found]
    return found


def check_tree(root: BaseAgent) -> list[Problem]:
    problems: list[Problem] = []

    def visit(flow: Any, source: Source, above: tuple[BaseAgent, ...], names: dict[str, Source]) -> None:
        name = str(flow.name) if isinstance(flow, BaseAgent) else flow_name(flow)
        source = flow.source if isinstance(flow, BaseAgent) else source
        found: list[Fault] = []
        if flow in above:
            found.append(("contains itself.", "Use a loop, or let a child transfer back to its parent."))
        elif len(above) > MAX_NESTING:
            found.append((f"is nested more than {MAX_NESTING} deep.", "Flatten the tree."))
        elif name in names:
            found.append((f"is a duplicate name: the agent at {names[name]} has it too.", "Give each its own name."))
        elif isinstance(flow, BaseAgent):
            names[name] = source
            found += _faults(flow)
            for inner, is_tool in _inner(flow):
                if hasattr(inner, "to_graph"):
                    visit(inner, source, (*above, flow), {} if is_tool else names)
        else:
            names[name] = source
        problems.extend(Problem(name, source, f"{name} {message}", fix) for message, fix in found)

    visit(root, root.source, (), {})
    return list(dict.fromkeys(problems))


def _faults(agent: BaseAgent) -> Iterator[Fault]:
    if not isinstance(agent.name, str) or not _NAME.fullmatch(agent.name):
        yield "is not a valid name.", "Use ASCII letters, digits and underscores, and do not begin with a digit."
    elif agent.name == "user":
        yield "is the name under which the history has the user's messages.", "Choose another name."
    if hasattr(agent, "_run_async_impl"):
        yield "has ADK's _run_async_impl, which is never called.", "Make it an `async def flow(ctx)`, and pass flow=."
    yield from _type_faults(agent)
    yield from _flow_faults(agent)
    yield from _config_faults(agent.generate_content_config)
    for attribute, offered in PARAMETERS.items():
        for callback in as_list(getattr(agent, attribute)):
            if not callable(callback) or plan_call(callback, offered) is None:
                yield f"has a {attribute} that cannot be called.", f"Give a function of ({', '.join(offered)})."
    for attribute in ("max_iterations", "timeout"):
        try:
            require_positive(attribute, getattr(agent, attribute), whole=attribute != "timeout")
        except ValueError as error:
            yield f"has a bad attribute: {error}.", "Correct it, or leave it out."


def _is_schema(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, BaseModel)


def _is_text(value: Any) -> bool:
    try:
        static_text(value)
    except ModelError:
        return False
    return True


def _is_tool(value: Any) -> bool:
    if isinstance(value, AgentTool):
        return hasattr(value.agent, "to_graph")
    return isinstance(value, BaseTool | BaseToolset | ProviderTool) or (callable(value) and not isinstance(value, type))


def _all(test: Any) -> Any:
    return lambda value: isinstance(value, list | tuple) and all(map(test, value))


_TEXT_OR_PROVIDER = (lambda value: isinstance(value, str) or callable(value), "a text, or a function of the context")
_TEXT = (lambda value: isinstance(value, str), "a text")
_SCHEMA = (_is_schema, "a subclass of pydantic's BaseModel")
_TYPES: dict[str, tuple[Any, str]] = {
    "model": (
        lambda value: isinstance(value, str | BaseLlm) or (callable(value) and not isinstance(value, type)),
        "a model's name, an instance of BaseLlm, or a function of the config",
    ),
    "instruction": _TEXT_OR_PROVIDER,
    "global_instruction": _TEXT_OR_PROVIDER,
    "static_instruction": (_is_text, "a text, or a Content of texts; send a file with the user's message"),
    "description": _TEXT,
    "greeting_prompt": _TEXT,
    "output_key": _TEXT,
    "input_schema": _SCHEMA,
    "output_schema": _SCHEMA,
    "planning": (lambda value: isinstance(value, bool), "True or False"),
    "include_contents": (lambda value: value in ("default", "none"), "'default' or 'none'"),
    "retry": (lambda value: isinstance(value, Retry) or (type(value) is int and value > 0), "a Retry, or 1 or more"),
    "code_executor": (lambda value: isinstance(value, BaseCodeExecutor), "an instance of a BaseCodeExecutor"),
    "examples": (
        lambda value: isinstance(value, BaseExampleProvider) or _all(lambda each: isinstance(each, Example))(value),
        "a list of Example, or a BaseExampleProvider",
    ),
    "tools": (_all(_is_tool), "a list of functions and instances of BaseTool; wrap an agent in AgentTool(agent=...)"),
    "children": (_all(lambda each: hasattr(each, "to_graph")), "a list of agents or other flows"),
}


def _type_faults(agent: BaseAgent) -> Iterator[Fault]:
    for attribute, (fits, wanted) in _TYPES.items():
        value = getattr(agent, attribute)
        if value is not None and not fits(value):
            yield f"has {attribute}={repr(value)[:80]}.", f"Give {wanted}."


def _flow_faults(agent: BaseAgent) -> Iterator[Fault]:
    flow = agent.flow
    if isinstance(flow, str) and flow not in NAMED_FLOWS:
        yield f"has the unknown flow {flow!r}.", suggestion(flow, NAMED_FLOWS)
        return
    if not isinstance(flow, str | BaseFlow) and (
        not callable(flow) or isinstance(flow, type) or not hints.is_async(flow) or plan_call(flow, ("ctx",)) is None
    ):
        yield f"has flow={flow!r}.", "Give a flow's name, an instance of a BaseFlow, or an `async def flow(ctx)`."
        return
    kind = NAMED_FLOWS[flow] if isinstance(flow, str) else type(flow)
    if agent.max_iterations is not None and isinstance(flow, str) and kind is not LoopFlow:
        yield "has max_iterations, which only a loop uses.", 'Set flow="loop", or leave it out.'
    if not issubclass(kind, ModelFlow) and (kind in NAMED_FLOWS.values() or not issubclass(kind, BaseFlow)):
        if not agent.children and issubclass(kind, BaseFlow):
            yield "has a flow that runs its children, but no children.", "Add children=[...]."
        if unused := [each for each in _FOR_MODELS if getattr(agent, each)]:
            yield f"has {', '.join(unused)}, but its flow calls no model.", "Move that to a child that has one."


def _config_faults(config: Any) -> Iterator[Fault]:
    if config is None:
        return
    try:
        config = types.GenerateContentConfig.model_validate(config, from_attributes=False)
    except ValidationError as error:
        yield f"has a generate_content_config that does not fit ({faults(error)}).", "Give a GenerateContentConfig."
        return
    for field, attribute in _MANAGED.items():
        if getattr(config, field):
            yield f"sets {field} in its generate_content_config.", f"Use the agent's own {attribute}=."
