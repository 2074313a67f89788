"""`AgentTool`: an agent or a workflow that a model calls like a function."""

from __future__ import annotations

from functools import cached_property
from typing import Any, Unpack

from pydantic import BaseModel, ValidationError
from pydantic_core import to_json

from graphflow.agents.agent import BaseAgent
from graphflow.agents.context import ToolContext
from graphflow.agents.errors import AgentError
from graphflow.agents.guests import result_of, start_of
from graphflow.agents.tools.base import BaseTool, InvalidArguments, Supplied, ToolOptions
from graphflow.agents.tree import description_of
from graphflow.events import ControlEvent, EscalationEvent, Frozen, StopEvent, UserMessageEvent
from graphflow.graph.compiler import compile, flow_name
from graphflow.graph.model import Flow
from graphflow.resources.model_calls import faults
from graphflow.resources.validation import validated_json


class Request(Frozen):
    request: str


class AgentTool(BaseTool):
    """Runs `agent` with a history of its own and the shared state. The caller keeps the conversation."""

    takes_context = False

    def __init__(
        self,
        agent: Flow,
        skip_summarization: bool = False,
        *,
        name: str | None = None,
        description: str | None = None,
        **options: Unpack[ToolOptions],
    ) -> None:
        super().__init__(name or flow_name(agent), description or description_of(agent), **options)
        self.agent = agent
        self.skip_summarization = skip_summarization

    @property
    def _input(self) -> type[BaseModel]:
        if isinstance(self.agent, BaseAgent):
            return self.agent.input_schema or Request
        return Request if self._start is UserMessageEvent else self._start

    @cached_property
    def _start(self) -> type[ControlEvent]:
        return UserMessageEvent if isinstance(self.agent, BaseAgent) else start_of(compile(self.agent))

    def schema(self, supplied: Supplied = ()) -> dict[str, Any]:
        return self._input.model_json_schema()

    def validate(self, args: dict[str, Any], supplied: Supplied = ()) -> dict[str, Any]:
        self._validated(args)
        return args

    def with_defaults(self, args: dict[str, Any]) -> dict[str, Any]:
        if self._start is UserMessageEvent:  # it gets the arguments as a text
            return args
        start = self._validated(args)
        unset = type(start).model_fields.keys() - start.model_fields_set
        return args | start.model_dump(mode="json", by_alias=True, include=unset, fallback=repr)

    def _validated(self, args: dict[str, Any]) -> BaseModel:
        try:
            return validated_json(self._input.model_validate_json, args)
        except ValidationError as error:
            raise InvalidArguments(f"Invalid arguments for {self.name}: {faults(error)}") from None

    def start_event(self, args: dict[str, Any], locale: str | None) -> ControlEvent:
        if self._start is not UserMessageEvent:
            return self._start.model_validate_json(to_json(args))
        return UserMessageEvent(
            text=args["request"] if self._input is Request else to_json(args).decode(), locale=locale
        )

    def response(self, ending: ControlEvent) -> Any:
        if isinstance(ending, EscalationEvent):
            return {"escalated": ending.reason}
        assert isinstance(ending, StopEvent)
        result = result_of(ending)
        if isinstance(self.agent, BaseAgent) or result is None or not ending.final_message:
            return ending.final_message if result is None else result
        return {"message": ending.final_message, "result": result}

    def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        raise AgentError("An AgentTool is a sub-graph of the agent that has it, and cannot be called directly.")
