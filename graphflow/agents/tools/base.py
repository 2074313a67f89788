"""`BaseTool` and `BaseToolset`."""

from __future__ import annotations

import inspect
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import AsyncExitStack
from functools import cached_property
from typing import Any, TypedDict, Unpack

from graphflow.agents.callbacks import awaitable
from graphflow.agents.context import ToolContext
from graphflow.agents.errors import ToolError
from graphflow.graph import hints
from graphflow.graph.policy import Retry
from graphflow.graph.problems import Source
from graphflow.resources.deferred import types

Supplied = Collection[Any]
"""The types in `Runner(resources=...)`. A parameter of such a type is injected, and the model never sees it."""


class ToolOptions(TypedDict, total=False):
    """How a tool's node is run. See docs/tools.md."""

    retry: int | Retry | None
    timeout: float | None
    require_confirmation: bool | Callable[..., Any]
    parallel: bool | None


class InvalidArguments(ToolError):
    """A call's arguments do not fit, so the tool is not run."""


class BaseTool(ABC):
    """A tool. Give it a `name`, a `description` and `parameters` (a JSON Schema), and write `run_async`."""

    name: str = ""
    description: str = ""
    parameters: dict[str, Any] | None = None
    retry: int | Retry | None = None
    timeout: float | None = None
    require_confirmation: bool | Callable[..., Any] = False
    parallel: bool | None = None
    """Whether its calls run beside the others of a reply; by default, if nothing in them can touch the state."""
    is_long_running: bool = False
    skip_summarization: bool = False
    takes_context: bool = True
    is_internal: bool = False
    """It has no effect outside the run, so a `StandIn` is not asked about it."""
    returns: Any = Any
    source: Source | None = None

    def __init__(
        self,
        name: str | None = None,
        description: str | None = None,
        *,
        parameters: dict[str, Any] | None = None,
        is_long_running: bool | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        for option in options.keys() - ToolOptions.__optional_keys__:
            raise TypeError(f"{type(self).__name__} has no option {option!r}")
        given = {"name": name, "description": description, "parameters": parameters, "is_long_running": is_long_running}
        vars(self).update({key: value for key, value in given.items() if value is not None}, **options)
        self.source = hints.caller()

    @abstractmethod
    def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        """Do the work, usually as an `async def`. A result that is not a dict becomes `{"result": ...}`."""

    def declaration(self, supplied: Supplied = ()) -> types.FunctionDeclaration:
        """What the model is told."""
        own = self._get_declaration()
        schema = self.schema(supplied)
        name, description = self.name, (own and own.description) or self.description
        return types.FunctionDeclaration(name=name, description=description or None, parameters_json_schema=schema)

    def schema(self, supplied: Supplied = ()) -> dict[str, Any]:
        """The JSON Schema of its arguments."""
        schema, own = self.parameters, self._get_declaration()
        if own and own.parameters:
            schema = own.parameters.json_schema.model_dump(mode="json", by_alias=True, exclude_none=True)
        elif own:
            schema = own.parameters_json_schema
        return schema or {"type": "object", "properties": {}}

    def _get_declaration(self) -> types.FunctionDeclaration | None:
        """Tools written for ADK give their parameters by overriding this."""
        return None

    def validate(self, args: dict[str, Any], supplied: Supplied = ()) -> dict[str, Any]:
        """The arguments as the tool gets them. Raises `InvalidArguments`."""
        errors = list(self._validator.iter_errors(args))[:20]
        if errors:
            found = (f"{'.'.join(map(str, each.absolute_path))}: {each.message}".removeprefix(": ") for each in errors)
            raise InvalidArguments(f"Invalid arguments for {self.name}: {'; '.join(found)}")
        return args

    def with_defaults(self, args: dict[str, Any]) -> dict[str, Any]:
        """Validated arguments, with whatever the tool would fill in later."""
        return args

    def invoke(self, args: dict[str, Any], context: ToolContext) -> Awaitable[Any]:
        """Run it on validated arguments."""
        return awaitable(self.run_async)(args=args, tool_context=context)

    def injected(self) -> Sequence[inspect.Parameter]:
        """The resources that its node asks for. They arrive in `tool_context.resources`."""
        return ()

    def faults(self) -> Iterator[tuple[str, str]]:
        """What keeps it from being compiled, each with a fix."""
        return iter(())

    @cached_property
    def _validator(self) -> Any:
        import jsonschema
        import referencing

        schema = self.schema()
        validator = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        # An empty registry, or a `$ref` in a server's schema would be fetched from wherever it points.
        return validator(schema, registry=referencing.Registry())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


class BaseToolset(ABC):
    """Tools that are known only once something outside is open. A runner opens it, then compiles the tree again."""

    @property
    @abstractmethod
    def version(self) -> object:
        """Changes whenever `get_tools` does."""

    @abstractmethod
    async def open(self, stack: AsyncExitStack) -> None:
        """Connect, and put what undoes that on the stack."""

    @abstractmethod
    def get_tools(self) -> Sequence[BaseTool]:
        """Those that are known so far."""
