"""Tools that are Python functions."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Unpack

from graphflow.agents.callbacks import awaitable
from graphflow.agents.context import ToolContext
from graphflow.agents.tools.artifacts import load_artifacts
from graphflow.agents.tools.base import BaseTool, Supplied, ToolOptions
from graphflow.agents.tools.parameters import Parameters
from graphflow.agents.tools.transfer import refuse_second_transfer
from graphflow.graph import hints
from graphflow.resources.binding import RESOURCE


class FunctionTool(BaseTool):
    """A function, sync or async. Its schema comes from its annotations, and its description from its docstring."""

    def __init__(
        self,
        func: Callable[..., Any],
        *,
        name: str | None = None,
        description: str | None = None,
        scopes: hints.Scopes = (),
        **options: Unpack[ToolOptions],
    ) -> None:
        if not callable(func):
            raise TypeError(f"{type(self).__name__} takes a function, not {func!r}")
        named = func
        while isinstance(named, partial) and not hasattr(named, "__name__"):
            named = named.func
        name = name or getattr(named, "__name__", type(named).__name__)
        described = inspect.getdoc(named) if named.__doc__ else hints.underlying(named).__doc__
        super().__init__(name, description or inspect.cleandoc(described or ""), **options)
        self.func = func
        self.source = hints.defined_at(func) or self.source
        self.is_internal = func is exit_loop or func is transfer_to_agent or func is load_artifacts
        self._call = awaitable(func)
        self._parameters: Parameters = Parameters(self.name, func, [*scopes, *hints.local_scopes(func)])
        self.takes_context = bool(self._parameters.contexts)
        self.returns = self._parameters.returns

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        """Subclasses may wrap this. `args` have been validated."""
        parameters, call = self._parameters, self._call
        if tool_context.resources or parameters.contexts or parameters.positional:
            args = {**args, **tool_context.resources, **dict.fromkeys(parameters.contexts, tool_context)}
            call = partial(call, *[args.pop(name) for name in parameters.positional if name in args])
        return await call(**args)

    def invoke(self, args: dict[str, Any], context: ToolContext) -> Awaitable[Any]:
        return self.run_async(args=args, tool_context=context)

    def schema(self, supplied: Supplied = ()) -> dict[str, Any]:
        return self._parameters.arguments(supplied).schema

    def validate(self, args: dict[str, Any], supplied: Supplied = ()) -> dict[str, Any]:
        return self._parameters.arguments(supplied).validate(args)

    def injected(self) -> Sequence[inspect.Parameter]:
        return self._injected

    def faults(self) -> Iterator[tuple[str, str]]:
        yield from self._parameters.faults
        plain = hints.underlying(self.func)
        if inspect.isgeneratorfunction(plain) or inspect.isasyncgenfunction(plain):
            yield "is a generator.", "Return one result; for a later one, use an AsyncFunctionTool."

    @cached_property
    def _injected(self) -> list[inspect.Parameter]:
        optional = [each.replace(default=None) for each in self._parameters.either]
        return [
            each.replace(name=RESOURCE + each.name, kind=each.KEYWORD_ONLY)
            for each in (*self._parameters.resources, *optional)
        ]


class AsyncFunctionTool(FunctionTool):
    """A function that starts long work and returns an interim result.

    The final one comes later: run the session with a function response that has the call's id.
    """

    is_long_running = True


LongRunningFunctionTool = AsyncFunctionTool


async def exit_loop(tool_context: ToolContext, reason: str = "") -> str:
    """End the loop. Call this only when your instructions say that the work is done."""
    tool_context.actions.escalate = True
    return reason


def transfer_to_agent(agent_name: str, tool_context: ToolContext) -> None:
    """Hand the conversation to the agent of that name, which then answers the user in your place."""
    refuse_second_transfer(tool_context, tool_context.member.holders)
    tool_context.actions.transfer_to_agent = agent_name
