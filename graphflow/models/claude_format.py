"""Anthropic's Messages format: requests into it, and replies out of it."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from google.genai import types
from pydantic_core import from_json

from graphflow.events import Usage
from graphflow.models.base import LlmRequest
from graphflow.models.config import instruction, output_schema, refuse_other_settings, tools_of
from graphflow.models.history import Call, Turn, as_json, seal, turns, unseal
from graphflow.models.media import AnyPart, reply_text, text_or_file
from graphflow.models.schemas import is_closed, is_recursive

Json = dict[str, Any]

DEFAULT_MAX_TOKENS = 16_384
_NAME = "anthropic"
_IMAGES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_EFFORTS = {"MINIMAL": "low", "LOW": "low", "MEDIUM": "medium", "HIGH": "high", "XHIGH": "xhigh"}


def request_body(request: LlmRequest) -> Json:
    from anthropic import transform_schema

    config = request.config
    refuse_other_settings(config, ())
    history = turns(request.contents, lambda part: unseal(_NAME, part))
    body: Json = {"messages": [_message(turn) for turn in history], **_thinking(config.thinking_config)}
    budget = body.get("thinking", {}).get("budget_tokens", 0)
    body["max_tokens"] = config.max_output_tokens or DEFAULT_MAX_TOKENS + budget
    if config.stop_sequences:
        body["stop_sequences"] = config.stop_sequences
    schema = output_schema(config)
    # transform_schema would turn an open object into one that must be empty.
    if schema and is_closed(schema) and not is_recursive(schema):
        body.setdefault("output_config", {})["format"] = {"type": "json_schema", "schema": transform_schema(schema)}
        schema = None
    if system := instruction(config, ask_for=schema):
        body["system"] = system
    tools = tools_of(config)
    declared = [{"name": name, "description": about, "input_schema": takes} for name, about, takes in tools.functions]
    if tools.runs_code:
        declared.append({"name": "code_execution", "type": "code_execution_20250825"})
    if declared:
        body["tools"] = declared
        if tools.mode != "AUTO":
            body["tool_choice"] = {"type": tools.mode.lower()}
    return body


def _thinking(config: types.ThinkingConfig | None) -> Json:
    if config is None:
        return {}
    body: Json = {}
    if effort := _EFFORTS.get(config.thinking_level or ""):
        body["output_config"] = {"effort": effort}
    budget = config.thinking_budget
    if budget == 0:
        body["thinking"] = {"type": "disabled"}
    elif budget or effort or config.include_thoughts:
        fixed = budget and budget > 0
        body["thinking"] = {"type": "enabled", "budget_tokens": budget} if fixed else {"type": "adaptive"}
        body["thinking"]["display"] = "summarized" if config.include_thoughts else "omitted"
    return body


def _message(turn: Turn) -> Json:
    blocks = []
    if not turn.model:
        for answered in turn.calls:
            blocks.append(_result(answered))
        for part in turn.parts:
            blocks.append(_block(part))
        return {"role": "user", "content": blocks}
    calls = iter(turn.calls)
    for part in turn.parts:
        if call := part.function_call:
            blocks.append({"type": "tool_use", "id": next(calls).id, "name": call.name, "input": call.args or {}})
        else:
            blocks.append(unseal(_NAME, part) or _block(part, by_model=True))
    return {"role": "assistant", "content": blocks}


def _result(call: Call) -> Json:
    response = call.response
    block: Json = {"type": "tool_result", "tool_use_id": call.id, "content": as_json(response)}
    if call.files:
        block["content"] = [{"type": "text", "text": block["content"]}, *map(_block, call.files)]
    if response.get("error"):
        block["is_error"] = True
    return block


def _block(part: AnyPart, by_model: bool = False) -> Json:
    file = text_or_file(part, by_model)
    if isinstance(file, str):
        return {"type": "text", "text": file}
    if file.mime_type not in (*_IMAGES, "application/pdf") or not (file.data or file.on_the_web):
        raise file.refused("JPEG, PNG, GIF, WebP and PDF as bytes or by a web address, and text as bytes")
    source = (
        {"type": "base64", "media_type": file.mime_type, "data": file.base64}
        if file.data
        else {"type": "url", "url": file.uri}
    )
    if file.mime_type in _IMAGES:
        return {"type": "image", "source": source}
    return {"type": "document", "source": source} | ({"title": file.name} if file.name else {})


class MessageStream:
    """Adds up a stream's events. The SDK's own helper would complete a tool's half-written arguments."""

    def __init__(self) -> None:
        self.message: Json = {"content": []}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)

    def add(self, event: Json) -> types.Part | None:
        """Take an event, and return the piece of text or thought that it holds."""
        match event["type"]:
            case "message_start":
                self.message = event["message"] | {"content": []}
            case "message_delta":
                counts = {name: count for name, count in (event.get("usage") or {}).items() if count is not None}
                self.message |= event["delta"] | {"usage": (self.message.get("usage") or {}) | counts}
            case "content_block_start":
                block = event["content_block"]
                self.message["content"].append(block)
                return _piece(block)
            case "content_block_delta":
                for name, text in event["delta"].items():
                    if name in ("text", "thinking", "signature", "partial_json"):
                        self._pieces[event["index"], name].append(text)
                return _piece(event["delta"])
        return None

    def finish(self) -> Json:
        for (index, name), pieces in self._pieces.items():
            block, text = self.message["content"][index], "".join(pieces)
            if name != "partial_json":
                block[name] = (block.get(name) or "") + text
            elif text:
                try:
                    block["input"] = from_json(text, allow_inf_nan=False)
                except ValueError:
                    block["input"] = None
        return self.message


def _piece(source: Json) -> types.Part | None:
    if source.get("thinking"):
        return reply_text(source["thinking"], thought=True)
    return reply_text(source["text"]) if source.get("text") else None


def read_parts(blocks: list[Json]) -> list[types.Part]:
    return [_part(block) for block in blocks if block["type"] != "text" or block["text"]]


def _part(block: Json) -> types.Part:
    kind = block["type"]
    if kind == "text":
        return reply_text(block["text"])
    if kind == "tool_use":
        whole = isinstance(block["input"], dict)
        call = types.FunctionCall(id=block["id"], name=block["name"], args=block["input"] if whole else None)
        if not whole:
            call.will_continue = True  # Which `check_reply` refuses, unless the stop reason explains more.
        return types.Part(function_call=call)
    # Every other block must go back exactly as it came.
    sealed = seal(_NAME, block)
    if kind == "server_tool_use" and "code_execution" in block["name"]:
        given = block["input"] or {}
        code = given["command"] if block["name"] == "bash_code_execution" and "command" in given else as_json(given)
        return types.Part(executable_code=types.ExecutableCode(code=code), thought_signature=sealed)
    if kind.endswith("code_execution_tool_result"):
        ran = block["content"]
        failed = ran.get("return_code") or ran.get("error_code")
        result = types.CodeExecutionResult(
            outcome=types.Outcome.OUTCOME_FAILED if failed else types.Outcome.OUTCOME_OK,
            output=ran["stdout"] + ran["stderr"] if "stdout" in ran else as_json(ran),
        )
        return types.Part(code_execution_result=result, thought_signature=sealed)
    return types.Part(text=block.get("thinking", ""), thought=True, thought_signature=sealed)


def read_usage(message: Json) -> Usage:
    counts = message.get("usage") or {}
    cached = counts.get("cache_read_input_tokens") or 0
    return Usage(
        model_calls=1,
        input_tokens=(counts.get("input_tokens") or 0) + (counts.get("cache_creation_input_tokens") or 0) + cached,
        output_tokens=counts.get("output_tokens") or 0,
        cached_tokens=cached,
    )
