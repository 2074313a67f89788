"""Generates what a model could reply to a request. In a story a reply is JSON: `text`, `json`, `calls` or `error`."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from pydantic_core import to_jsonable_python

from graphflow.agents.tools.transfer import TransferTool
from graphflow.events import Usage
from graphflow.models import LlmRequest, LlmResponse, ModelError
from graphflow.resources.deferred import types
from graphflow.resources.model_calls import MAX_CORRECTIONS
from graphflow.testing.choices import Choices, Draw, chance, pick
from graphflow.testing.instances import instances
from graphflow.testing.values import Values

if TYPE_CHECKING:
    from graphflow.agents.tree import Member

_ONE_CALL = Usage(model_calls=1)
_CODE = "```python\nprint(1)\n```"


class Schemas:
    """The strategies for one flow's replies, each made once."""

    def __init__(self, values: Values, real_tools: Iterable[str] = ()) -> None:
        self._values = values
        self._harmless = values.harmless()
        self._real = set(real_tools)
        self._made: dict[Any, SearchStrategy[Any]] = {}
        self.text = st.just("Done.") | values.text({}).map(lambda text: text if text.strip() else "Done.")

    def of(self, schema: Any, name: str) -> SearchStrategy[Any]:
        key = name, json.dumps(schema, default=str)
        if key not in self._made:
            values = self._values if name in self._real else self._harmless
            self._made[key] = values.of(schema or {"properties": {}}, name).map(to_jsonable_python)
        return self._made[key]

    def of_model(self, model: type) -> SearchStrategy[Any]:
        if model not in self._made:
            made = instances(model, self._harmless).map(lambda each: each.model_dump(mode="json", by_alias=True))
            self._made[model] = made
        return self._made[model]


class Replier:
    """One story's model. It remembers its calls, since a real one often comes back to the same order or customer."""

    def __init__(self, schemas: Schemas, choices: Choices, malformed: bool = True) -> None:
        self._schemas = schemas
        self._choices = choices
        self._misfits_left = MAX_CORRECTIONS if malformed else 0
        self._calls: list[tuple[str, dict[str, Any]]] = []

    def draw(self, draw: Draw, request: LlmRequest, member: Member | None = None) -> dict[str, Any]:
        config = request.config
        tools = [each for tool in config.tools or () for each in getattr(tool, "function_declarations", None) or ()]
        is_malformed = self._misfits_left > 0 and bool(tools or config.response_json_schema) and chance(draw, 1, 16)
        self._misfits_left -= is_malformed
        if tools and chance(draw, 5, 8):
            options = [(tool, target) for tool in tools for target in _targets(tool)]
            chosen = [
                self._choices.pick(draw, options, lambda option: _names(*option, member))
                for _ in range(pick(draw, (1, 1, 1, 1, 1, 2, 2, 3)))
            ]
            calls = [[tool.name, self._arguments(draw, tool, target)] for tool, target in chosen]
            if is_malformed:
                name, args = calls[0]
                calls[0] = pick(draw, [["no_such_tool", args], [name, {}], [name, {key: [None] for key in args}]])
            return {"calls": calls}
        executor = member and member.agent.code_executor
        if executor and not executor.is_built_in and chance(draw, 1, 2):
            return {"text": _CODE}
        if config.response_json_schema is None or is_malformed:
            return {"text": draw(self._schemas.text)}
        if member and member.agent.output_schema:
            return {"json": draw(self._schemas.of_model(member.agent.output_schema))}
        schema: Any = config.response_json_schema
        return {"json": draw(self._schemas.of(schema, schema.get("title", "reply")))}

    def remember(self, reply: Mapping[str, Any]) -> None:
        self._calls += [(name, args) for name, args in reply.get("calls", ())]

    def _arguments(self, draw: Draw, tool: types.FunctionDeclaration, target: str | None) -> dict[str, Any]:
        if target is not None:
            return {"agent_name": target}
        args: dict[str, Any] = draw(self._schemas.of(tool.parameters_json_schema, tool.name or ""))
        earlier = [known for _, known in self._calls[-8:] if known.keys() & args.keys()]
        if earlier and chance(draw, 1, 2):
            known = pick(draw, earlier)
            shared = [key for key in args if key in known and type(known[key]) is type(args[key])]
            args = {**args, **{key: known[key] for key in shared[: pick(draw, (None, 1))]}}
        return args


def _targets(tool: types.FunctionDeclaration) -> list[str | None]:
    schema: Any = tool.parameters_json_schema
    is_transfer = tool.name == TransferTool.name and "enum" in schema["properties"].get("agent_name", ())
    return schema["properties"]["agent_name"]["enum"] if is_transfer else [None]


def _names(tool: types.FunctionDeclaration, target: str | None, member: Member | None) -> list[str]:
    """What an option leads to: a tool, or an agent and all those under it."""
    relatives = (each for each in (member.relatives if member else ()) if each.name == target)
    return [target or tool.name or "", *(below.name for each in relatives for below in each.walk())]


def reply_of(response: LlmResponse) -> dict[str, Any]:
    calls = [[each.name, to_jsonable_python(each.args or {})] for each in response.function_calls]
    return {"calls": calls} if calls else {"text": response.text}


def response_of(reply: Mapping[str, Any]) -> LlmResponse:
    if status := reply.get("error"):
        raise ModelError(f"injected: the model answered with status {status}", status=status)
    if "calls" in reply:
        parts = [types.Part(function_call=types.FunctionCall(name=name, args=args)) for name, args in reply["calls"]]
    else:
        parts = [types.Part(text=reply["text"] if "text" in reply else json.dumps(reply["json"], ensure_ascii=False))]
    return LlmResponse(types.Content(role="model", parts=parts), usage=_ONE_CALL)
