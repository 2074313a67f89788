"""Calls the user's functions, sync or async, and checks what the callbacks return."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from graphflow.agents.errors import AgentError
from graphflow.agents.tools.artifacts import load_artifacts, show_artifacts
from graphflow.engine.threads import call_plain
from graphflow.graph import hints

if TYPE_CHECKING:
    from graphflow.agents.agent import BaseAgent

PARAMETERS = {
    "before_agent_callback": ("invocation_context",),
    "after_agent_callback": ("invocation_context",),
    "before_model_callback": ("invocation_context", "llm_request"),
    "after_model_callback": ("invocation_context", "llm_response"),
    "before_tool_callback": ("invocation_context", "tool", "args", "tool_context"),
    "after_tool_callback": ("invocation_context", "tool", "args", "tool_context", "response"),
    "on_model_error_callback": ("invocation_context", "llm_request", "error"),
    "on_tool_error_callback": ("invocation_context", "tool", "args", "tool_context", "error"),
}
_ADK_NAMES = {"callback_context": "invocation_context", "tool_response": "response"}
_ALSO_FITS = {"invocation_context": "tool_context"}
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def awaitable(func: Callable[..., Any]) -> Callable[..., Awaitable[Any]]:
    """The function as an async one. A plain one runs in a thread, so that it cannot block other runs."""
    return func if hints.is_async(func) else partial(call_plain, func)


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def plan_call(func: Callable[..., Any], offered: tuple[str, ...]) -> dict[str, int] | slice | None:
    """Which of the offered values the function takes, by position or by name. None if it cannot take them.

    ADK's tool callbacks have no `invocation_context`, so those that lack it work too. Its parameters choose between the
    forms: one with an offered name gets that value, and one with another name and a default of its own keeps that.
    """
    signature = inspect.signature(func)
    named = {name: each for name, each in signature.parameters.items() if each.kind not in _VARIADIC}
    known = {name: meaning for name in named if (meaning := _ADK_NAMES.get(name, name)) in offered}
    own = {name for name, each in named.items() if each.default is not each.empty and each.default is not None}
    forms = {}
    for skipped in (0, 1) if "tool" in offered else (0,):
        with suppress(TypeError):
            if own.isdisjoint((bound := signature.bind(*offered[skipped:]).arguments).keys() - known.keys()):
                forms[skipped] = bound
    for skipped, bound in forms.items():
        if known.items() <= bound.items():
            return slice(skipped, None)
    keywords = known
    if any(each.kind is each.VAR_KEYWORD for each in signature.parameters.values()):
        adk = {ours: name for name, ours in _ADK_NAMES.items()}
        keywords = known | {adk.get(each, each): each for each in offered if each not in known.values()}
    with suppress(TypeError):
        if signature.bind(**keywords).arguments:
            return {name: offered.index(meaning) for name, meaning in keywords.items()}
    for skipped, bound in forms.items():
        if all(bound.get(name) in (meaning, _ALSO_FITS.get(meaning, meaning)) for name, meaning in known.items()):
            return slice(skipped, None)
    return None


class Chain:
    """The callbacks of one attribute. The first to return a value ends the chain."""

    def __init__(self, agent: BaseAgent, attribute: str, functions: list[Any]) -> None:
        self._title = f"The {attribute} of {agent.name}"
        self._calls = [(awaitable(each), plan_call(each, PARAMETERS[attribute])) for each in functions]

    async def __call__(self, expected: type, *values: Any) -> Any:
        for call, plan in self._calls:
            if isinstance(plan, dict):
                returned = await call(**{name: values[index] for name, index in plan.items()})
            else:
                returned = await call(*values[plan or slice(None)])
            if expected is dict and isinstance(returned, str):
                return {"result": returned}  # as for a tool; ADK's own samples refuse a call with a text
            if returned is not None:
                if not isinstance(returned, expected):
                    raise AgentError(
                        f"{self._title} returned {type(returned).__name__}; return a {expected.__name__}, or None."
                    )
                return returned
        return None


class Hooks:
    """An agent's callbacks; None where it has none."""

    def __init__(self, agent: BaseAgent) -> None:
        def chain(attribute: str, *ours: Callable[..., Any]) -> Chain | None:
            functions = [*ours, *as_list(getattr(agent, attribute))]
            return Chain(agent, attribute, functions) if functions else None

        loaders = [each for each in agent.tools if getattr(each, "func", each) is load_artifacts]
        shows = [partial(show_artifacts, getattr(each, "name", load_artifacts.__name__)) for each in loaders[:1]]
        self.before_agent, self.after_agent = chain("before_agent_callback"), chain("after_agent_callback")
        self.before_model = chain("before_model_callback", *shows)
        self.after_model, self.on_model_error = chain("after_model_callback"), chain("on_model_error_callback")
        self.before_tool, self.after_tool = chain("before_tool_callback"), chain("after_tool_callback")
        self.on_tool_error = chain("on_tool_error_callback")
        self.sees_tools = bool(self.before_tool or self.after_tool or self.on_tool_error)
