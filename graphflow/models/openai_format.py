"""OpenAI's Chat Completions format: requests into it, and replies out of it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from google.genai import types
from pydantic_core import from_json

from graphflow.events import Usage
from graphflow.models.base import LlmRequest, LlmResponse
from graphflow.models.config import instruction, output_schema, refuse_other_settings, tools_of
from graphflow.models.contents import from_model
from graphflow.models.errors import ModelError
from graphflow.models.history import Turn, as_json, seal, turns, unseal
from graphflow.models.media import AnyPart, reply_text, text_or_file
from graphflow.models.schemas import strict

Json = dict[str, Any]

_NAME = "openai"
_SAME_NAME = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty", "store")
_AUDIO = {"audio/wav": "wav", "audio/x-wav": "wav", "audio/mpeg": "mp3", "audio/mp3": "mp3"}
_FINISH_REASONS: dict[str | None, str] = {
    None: "CUT_OFF",
    "stop": "STOP",
    "tool_calls": "STOP",
    "eos": "STOP",
    "eos_token": "STOP",
    "stop_sequence": "STOP",
    "end_turn": "STOP",
    "length": "MAX_TOKENS",
    "model_length": "MAX_TOKENS",
    # The server gave up in the middle of the reply.
    "error": "CUT_OFF",
    "abort": "CUT_OFF",
    "insufficient_system_resource": "CUT_OFF",
    "content_filter": "SAFETY",
}


def request_body(request: LlmRequest, openai_itself: bool) -> Json:
    config = request.config
    refuse_other_settings(config, _SAME_NAME)
    settings = {name: getattr(config, name) for name in _SAME_NAME} | {
        "top_k": None if config.top_k is None else int(config.top_k),
        "max_completion_tokens" if openai_itself else "max_tokens": config.max_output_tokens,
        "stop": config.stop_sequences or None,
        "reasoning_effort": _effort(config.thinking_config),
    }
    body = {name: value for name, value in settings.items() if value is not None}
    tools = tools_of(config)
    if tools.runs_code:
        raise ModelError("this provider has no built-in code execution; give the agent a code executor.")
    if tools.functions:
        body["tools"] = [
            {"type": "function", "function": {"name": name, "description": about, "parameters": takes}}
            for name, about, takes in tools.functions
        ]
        if tools.mode != "AUTO":
            body["tool_choice"] = "required" if tools.mode == "ANY" else "none"
    schema = output_schema(config)
    # Local servers enforce a schema with a grammar, which leaves the model no way to call a tool.
    if schema is not None and (openai_itself or not tools.functions or tools.mode == "NONE"):
        if not schema:
            body["response_format"] = {"type": "json_object"}
        elif not openai_itself or schema.get("type") == "object":
            enforced = strict(schema)
            named = {"name": "answer", "schema": enforced or schema, "strict": enforced is not None}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
            if openai_itself:  # The others constrain the model without showing it the schema.
                schema = None
    system = instruction(config, ask_for=schema)
    body["messages"] = messages = [{"role": "system", "content": system}] if system else []
    for turn in turns(request.contents, lambda part: unseal(_NAME, part)):
        if turn.model:
            messages.append(_assistant(turn))
        else:
            messages += _user(turn)
    return body


def _effort(config: types.ThinkingConfig | None) -> str | None:
    if config is None:
        return None
    if config.thinking_level and config.thinking_level != types.ThinkingLevel.THINKING_LEVEL_UNSPECIFIED:
        return config.thinking_level.name.lower()
    if (config.thinking_budget or 0) > 0:
        raise ModelError("this provider has no thinking_budget; set thinking_level instead.")
    return "none" if config.thinking_budget == 0 else None


def _user(turn: Turn) -> list[Json]:
    messages: list[Json] = []
    blocks: list[Json] = []
    for call in turn.calls:
        messages.append({"role": "tool", "tool_call_id": call.id, "content": as_json(call.response)})
        blocks += map(_block, call.files)  # A tool's message holds text only.
    blocks += map(_block, turn.parts)
    if blocks:
        # Some servers' templates take nothing but a string.
        plain = all(block["type"] == "text" for block in blocks)
        messages.append({"role": "user", "content": "\n\n".join([b["text"] for b in blocks]) if plain else blocks})
    return messages


def _assistant(turn: Turn) -> Json:
    message: Json = {"role": "assistant"}
    texts = []
    calls = iter(turn.calls)
    for part in turn.parts:
        if call := part.function_call:
            function = {"name": call.name, "arguments": as_json(call.args or {})}
            sent = {"id": next(calls).id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(sent | (unseal(_NAME, part) or {}))
        elif not part.thought:
            texts.append(str(text_or_file(part, by_model=True)))
        elif turn.calls:  # Reasoning models want back the thoughts that led to a call.
            message["reasoning_content"] = message.get("reasoning_content", "") + (part.text or "")
    message["content"] = "\n\n".join(texts) or (None if turn.calls else "")
    return message


def _block(part: AnyPart) -> Json:
    file = text_or_file(part)
    if isinstance(file, str):
        return {"type": "text", "text": file}
    url = f"data:{file.mime_type};base64,{file.base64}"
    if file.mime_type.startswith("image/") and (file.data or file.on_the_web):
        return {"type": "image_url", "image_url": {"url": url if file.data else file.uri}}
    if file.data and file.mime_type == "application/pdf":
        return {"type": "file", "file": {"filename": file.name or "file.pdf", "file_data": url}}
    if file.data and file.mime_type in _AUDIO:
        return {"type": "input_audio", "input_audio": {"data": file.base64, "format": _AUDIO[file.mime_type]}}
    raise file.refused("images as bytes or by a web address, and PDF, WAV, MP3 and text as bytes")


@dataclass(slots=True)
class _Call:
    id: str | None = None
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: object = None

    def args(self) -> Json | None:
        """None unless they are a whole JSON object."""
        try:
            args = from_json("".join(self.arguments).strip() or "{}", allow_inf_nan=False)
        except ValueError:
            return None
        return args if isinstance(args, dict) else None

    def is_followed_by(self, call_id: str | None, name: str | None, arguments: str) -> bool:
        """Whether a piece with this call's index begins another: some servers give all the same index, and no ids."""
        if not (name and self.name):
            return False
        if call_id and self.id:
            return call_id != self.id
        return name != self.name or bool(arguments.strip() and self.arguments and self.args() is not None)

    def part(self) -> types.Part:
        call = types.FunctionCall(id=self.id or None, name=self.name, args=self.args())
        if call.args is None:
            call.will_continue = True  # Which `check_reply` refuses, unless the finish reason explains more.
        # Gemini's compatible endpoint keeps its thought signatures here.
        sealed = seal(_NAME, {"extra_content": self.extra}) if self.extra else None
        return types.Part(function_call=call, thought_signature=sealed)


class Completion:
    """Adds up a stream's chunks in a reply. A whole completion is read as a stream of one chunk."""

    def __init__(self, reply: LlmResponse, stream: bool) -> None:
        self._reply = reply
        self._stream = stream
        self._texts: dict[str, list[str]] = {"reasoning_content": [], "reasoning": [], "content": [], "refusal": []}
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._reason: str | None = None

    def add(self, chunk: Any) -> list[types.Part]:
        """Take a chunk, and return the pieces of text and thought that it holds."""
        if counts := chunk.get("usage"):
            self._reply.usage = Usage(
                model_calls=1,
                input_tokens=counts.get("prompt_tokens") or 0,
                output_tokens=counts.get("completion_tokens") or 0,
                cached_tokens=(counts.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
            )
        if not chunk.get("choices"):
            self._reason = self._reason or ("EMPTY" if chunk.get("object") == "chat.completion" else None)
            return []
        choice = chunk["choices"][0]
        whole = "message" in choice and not (self._stream and "delta" in choice)  # Some servers send both.
        if error := choice.get("error"):
            self._reply.error_message = str(error.get("message", error) if isinstance(error, dict) else error)
        self._reason = choice.get("finish_reason") or ("stop" if whole else self._reason)
        delta = choice["message"] if whole else choice.get("delta") or {}
        for position, piece in enumerate(delta.get("tool_calls") or ()):
            self._add_call(position if whole else piece.get("index", position), piece)
        if isinstance(delta.get("content"), list):
            delta["content"] = "".join([block.get("text", "") for block in delta["content"]])
        if delta.get("reasoning_content"):
            delta.pop("reasoning", None)  # Some servers send the same thought under both names.
        pieces = []
        for name, texts in self._texts.items():
            if text := delta.get(name):
                texts.append(text)
                if name != "refusal" and not whole:
                    pieces.append(reply_text(text, thought=name != "content"))
        return pieces

    def _add_call(self, index: int, piece: Json) -> None:
        call = self._by_index.get(index)
        function = piece.get("function") or {}
        call_id, name, arguments = piece.get("id"), function.get("name"), function.get("arguments")
        if not isinstance(arguments, str):
            arguments = as_json(arguments) if arguments else ""
        if call is None or call.is_followed_by(call_id, name, arguments):
            call = self._by_index[index] = _Call()
            self._calls.append(call)
        call.id = call.id or call_id
        call.name = name or call.name
        call.extra = piece.get("extra_content") or call.extra
        if arguments:
            call.arguments.append(arguments)

    def finish(self) -> None:
        wanted_back, thought, text, refusal = map("".join, self._texts.values())
        parts = []
        if wanted_back or thought:
            sealed = seal(_NAME, {"field": "reasoning_content"}) if wanted_back else None
            parts.append(types.Part(text=wanted_back or thought, thought=True, thought_signature=sealed))
        if text:
            parts.append(reply_text(text))
        self._reply.content = from_model(parts + [call.part() for call in self._calls])
        self._reply.finish_reason = _FINISH_REASONS.get(self._reason, self._reason)
        if refusal:
            self._reply.finish_reason, self._reply.error_message = "SAFETY", refusal
        elif self._reason == "tool_calls" and not self._calls:
            self._reply.finish_reason = "MALFORMED_FUNCTION_CALL"
