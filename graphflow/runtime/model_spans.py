"""The span of one model call, with its messages in the form that OpenTelemetry's GenAI conventions give."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from opentelemetry.trace import Span, SpanKind, Tracer

from graphflow.engine.secrets import Mask
from graphflow.events import Usage
from graphflow.models import BaseLlm, LlmRequest, LlmResponse, ModelError, OnChunk, generate
from graphflow.runtime.spans import Attributes, as_json, current, mark_failed, present

if TYPE_CHECKING:
    from google.genai import types

_PROVIDERS = {
    "graphflow.models.gemini": ("generate_content", "gcp.gen_ai"),
    "graphflow.models.claude": ("chat", "anthropic"),
    "graphflow.models.openai": ("chat", "openai"),
}
_SETTINGS = ("temperature", "top_p", "seed", "stop_sequences", "presence_penalty", "frequency_penalty")


async def traced_generate(
    tracer: Tracer, content: bool, mask: Mask, llm: BaseLlm, request: LlmRequest, on_chunk: OnChunk | None
) -> LlmResponse:
    known = (_PROVIDERS[each.__module__] for each in type(llm).__mro__ if each.__module__ in _PROVIDERS)
    operation, provider = next(known, ("chat", type(llm).__name__))
    model, config = request.model or llm.model, request.config
    attributes = {
        "gen_ai.operation.name": operation,
        "gen_ai.provider.name": provider,
        "gen_ai.request.model": model,
        "gen_ai.request.stream": True if on_chunk else None,
        "gen_ai.request.max_tokens": config.max_output_tokens,
        "gen_ai.request.top_k": None if config.top_k is None else int(config.top_k),
        "gen_ai.output.type": "json" if config.response_json_schema else None,
        **{f"gen_ai.request.{name}": getattr(config, name) for name in _SETTINGS},
    }
    span = tracer.start_span(f"{operation} {model}", kind=SpanKind.CLIENT, attributes=present(attributes))
    content = content and span.is_recording()
    try:
        if content:
            span.set_attributes(_asked(request))
        with current(span):
            reply = await generate(llm, request, on_chunk and _timed(span, on_chunk))
        reason = "tool_call" if reply.function_calls else "stop"
        span.set_attributes({"gen_ai.response.finish_reasons": [reason], **_used(reply.usage)})
        if content and reply.content:
            span.set_attribute("gen_ai.output.messages", as_json([_message(reply.content) | {"finish_reason": reason}]))
        return reply
    except ModelError as error:
        span.set_attributes(_used(error.usage))
        mark_failed(span, str(error.status or error.reason or "ModelError"), mask(str(error)))
        raise
    except Exception as error:
        mark_failed(span, type(error).__name__, mask(str(error)))
        raise
    finally:
        span.end()


def _timed(span: Span, on_chunk: OnChunk) -> OnChunk:
    began = [time.monotonic()]

    def hear(text: str, is_thought: bool) -> object:
        if began:
            span.set_attribute("gen_ai.response.time_to_first_chunk", time.monotonic() - began.pop())
        return on_chunk(text, is_thought)

    return hear


def _used(usage: Usage | None) -> Attributes:
    if usage is None or not usage.total_tokens:
        return {}
    counts = {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cached_tokens or None,
    }
    return present(counts)


def _asked(request: LlmRequest) -> Attributes:
    attributes = {"gen_ai.input.messages": as_json([_message(each) for each in request.contents])}
    if instruction := request.config.system_instruction:
        parts = getattr(instruction, "parts", None) or (instruction if isinstance(instruction, list) else [instruction])
        texts = (getattr(part, "text", part) for part in parts)
        attributes["gen_ai.system_instructions"] = as_json([{"type": "text", "content": text} for text in texts])
    return attributes


def _message(content: types.Content) -> dict[str, Any]:
    parts = content.parts or []
    is_result = any(part.function_response for part in parts)
    role = "assistant" if content.role == "model" else "tool" if is_result else "user"
    return {"role": role, "parts": [_part(part) for part in parts]}


def _part(part: types.Part) -> dict[str, Any]:
    if call := part.function_call:
        return {"type": "tool_call", "id": call.id, "name": call.name, "arguments": call.args}
    if result := part.function_response:
        return {"type": "tool_call_response", "id": result.id, "response": result.response}
    if file := part.inline_data or part.file_data:  # the bytes would swamp the span
        return {"type": "attachment", "mime_type": file.mime_type}
    if code := part.executable_code:
        return {"type": "code", "content": code.code}
    if ran := part.code_execution_result:
        return {"type": "code_result", "content": ran.output}
    return {"type": "reasoning" if part.thought else "text", "content": part.text or ""}
