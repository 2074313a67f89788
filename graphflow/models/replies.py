"""The one way to call a `BaseLlm`: pass on what it streams, and refuse whatever is not a whole answer."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import replace
from types import AsyncGeneratorType
from typing import TYPE_CHECKING

from graphflow.events import Usage
from graphflow.models.base import BaseLlm, LlmRequest, LlmResponse
from graphflow.models.errors import TRANSIENT_STATUSES, ModelError

if TYPE_CHECKING:
    from google.genai import types

OnChunk = Callable[[str, bool], object]
"""Takes a piece of text, and whether it is a thought."""

_ONE_CALL = Usage(model_calls=1)
_GENERATORS = (AsyncGeneratorType, AsyncGenerator)
"""The first is quick to check for, and the second takes in compiled code."""
_FINISHED = (None, "STOP")
_BLOCKED = ("was blocked", False)
_REASONS = {  # What to say, and whether another attempt may go better.
    "MAX_TOKENS": ("was cut off at the token limit; raise max_output_tokens or shorten the history", False),
    "CONTINUATION": ("was cut off at the server's limit for one request", False),
    "CUT_OFF": ("was cut off before its end", True),
    "EMPTY": ("is empty", True),
    "MALFORMED_FUNCTION_CALL": ("has a malformed tool call", True),
    "MALFORMED_RESPONSE": ("is malformed", True),
    "UNEXPECTED_TOOL_CALL": ("calls a tool that was not offered", True),
    **dict.fromkeys(("SAFETY", "PROHIBITED_CONTENT", "RECITATION"), _BLOCKED),
    **dict.fromkeys(("IMAGE_SAFETY", "IMAGE_PROHIBITED_CONTENT", "IMAGE_RECITATION"), _BLOCKED),
    **dict.fromkeys(("BLOCKLIST", "SPII", "MODEL_ARMOR", "JAILBREAK"), _BLOCKED),
}


async def generate(llm: BaseLlm, request: LlmRequest, on_chunk: OnChunk | None = None) -> LlmResponse:
    """Make one call, and return the whole reply with its `content` and `usage` set, or raise `ModelError`.

    With `on_chunk` the model is asked to stream. The callback gets all of the reply's text exactly once, also from a
    model that cannot stream. Nothing is retried here: that is the scheduler's job.
    """
    responses = llm.generate_content_async(request, stream=on_chunk is not None)
    if not isinstance(responses, _GENERATORS):
        getattr(responses, "close", lambda: None)()
        raise ModelError(f"{type(llm).__name__}.generate_content_async must be an `async def` that yields LlmResponse.")
    reply: LlmResponse | None = None
    piece: LlmResponse | None = None
    try:
        async for response in responses:
            if not isinstance(response, LlmResponse):
                raise ModelError(f"{type(llm).__name__} yielded a {type(response).__name__}, not an LlmResponse.")
            reason = _reason(response)
            if on_chunk is not None and (response.partial or piece is None) and reason is None:
                _forward(response, on_chunk)
            if response.partial and reason is None:
                piece = response
            else:
                reply, piece = response if reply is None else _joined(reply, response), None
    except BaseException:
        await responses.aclose()
        raise
    if piece is not None and (reply is None or _reason(reply) is None):
        reply = replace(reply or piece, finish_reason="CUT_OFF")
    return check_reply(reply or LlmResponse(), llm.model)


def check_reply(reply: LlmResponse, model: str) -> LlmResponse:
    """Return the reply with its role and usage filled in; raise if it is blocked, empty, malformed or cut off."""
    usage = reply.usage or usage_of(reply.usage_metadata)
    if not usage.model_calls:
        usage += _ONE_CALL
    content = reply.content
    try:
        parts = None if content is None else content.parts
    except AttributeError:
        problem = f"The reply of {model} holds a {type(content).__name__}, not a types.Content."
        raise ModelError(problem, usage=usage) from None
    reason = _reason(reply) or _flaw(parts or ())
    if reason or content is None:
        what, transient = _REASONS.get(reason or "", ("did not finish", False))
        detail = f": {reply.error_message}" if reply.error_message else "."
        status = int(reason) if reason and reason.isdecimal() else None
        raise ModelError(
            f"The reply of {model} {what} ({reason}){detail}",
            status=status,
            transient=transient or status in TRANSIENT_STATUSES,
            reason=reason,
            usage=usage,
        )
    if content.role != "model" or type(content).__name__ != "Content":
        from graphflow.models.contents import from_model

        reply.content = from_model(list(parts or ()))  # a subclass, such as `ModelContent`, would not read back as one
    reply.usage = usage
    return reply


def usage_of(counts: types.GenerateContentResponseUsageMetadata | None) -> Usage:
    """One call's usage, from Gemini's way of counting."""
    if counts is None:
        return _ONE_CALL
    return Usage(
        model_calls=1,
        input_tokens=(counts.prompt_token_count or 0) + (counts.tool_use_prompt_token_count or 0),
        output_tokens=(counts.candidates_token_count or 0) + (counts.thoughts_token_count or 0),
        cached_tokens=counts.cached_content_token_count or 0,
    )


def _reason(response: LlmResponse) -> str | None:
    """Why the model itself says that this is no answer."""
    reason = response.error_code or response.finish_reason
    if reason in _FINISHED:
        return "ERROR" if response.error_message else None
    return str(getattr(reason, "value", reason))


def _flaw(parts: Sequence[types.Part]) -> str | None:
    flaw: str | None = "EMPTY"
    for part in parts:
        if call := part.function_call:
            if not call.name or call.will_continue:
                return "MALFORMED_FUNCTION_CALL"
            flaw = None
        elif not part.thought and (
            (part.text and not part.text.isspace())
            or part.inline_data
            or part.file_data
            or part.executable_code
            or part.code_execution_result
        ):
            flaw = None
    return flaw


def _forward(response: LlmResponse, on_chunk: OnChunk) -> None:
    for part in getattr(response.content, "parts", None) or ():
        if part.text:
            on_chunk(part.text, bool(part.thought))


def _joined(first: LlmResponse, second: LlmResponse) -> LlmResponse:
    """Models written for ADK may yield their text and their tool calls as two whole responses."""
    content = first.content or second.content
    return replace(
        first if _reason(first) else second,
        content=content and content.model_copy(update={"parts": first.parts + second.parts}),
        usage=second.usage or first.usage,
        usage_metadata=second.usage_metadata or first.usage_metadata,
    )
