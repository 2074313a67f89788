"""Gemini, with an API key or on Vertex, through google-genai."""

from __future__ import annotations

import base64
import itertools
import re
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing, suppress
from typing import Any, cast

import httpx2
from google import genai
from google.genai import errors, types
from pydantic import ValidationError

from graphflow.models.assembly import changed
from graphflow.models.base import LOCAL_CALL_ID, LlmRequest, LlmResponse
from graphflow.models.config import instruction, output_schema
from graphflow.models.contents import from_model
from graphflow.models.errors import ModelError
from graphflow.models.history import Call, Turn, is_sealed, turns
from graphflow.models.media import reply_text
from graphflow.models.names import PREFIXES
from graphflow.models.provider import (
    Endpoint,
    Pieces,
    VertexProvider,
    address,
    malformed,
    refused,
    secret,
    setting,
    tls,
    vertex_is_on,
)
from graphflow.models.replies import usage_of

# Google's stand-in for the signature of a call that Gemini did not make. It must be this text on the wire, and the
# SDK base64-encodes signatures.
_NOT_OURS = base64.urlsafe_b64decode("skip_thought_signature_validator")
_BEFORE_GEMINI_3 = re.compile(r"gemini-[12]\b")
_NO_AUTOMATIC_CALLS = types.AutomaticFunctionCallingConfig(disable=True)
_BLANK_PART = types.Part()
_BLANK_RESULT = types.FunctionResponse()


class Gemini(VertexProvider):
    """A Gemini model. Whatever is not given comes from the environment variables of google-genai."""

    _sdk = "google.genai"
    _prefixes = PREFIXES["Gemini"]
    _key_hint = "GOOGLE_API_KEY"

    def _endpoint(self, model: str) -> Endpoint:
        key = secret(self._api_key, "GOOGLE_API_KEY", "GEMINI_API_KEY")
        implied = model.startswith("projects/") or vertex_is_on()
        if not (implied if self._vertex is None else self._vertex):
            if not key:
                raise ModelError(f"{model} needs a key: set GOOGLE_API_KEY (or GEMINI_API_KEY).")
            return Endpoint(address(self._base_url, "GOOGLE_GEMINI_BASE_URL"), key)
        base_url = address(self._base_url, "GOOGLE_VERTEX_BASE_URL")
        project = setting(self._project, "GOOGLE_CLOUD_PROJECT")
        if key and not self._credentials and (self._api_key or not project):
            return Endpoint(base_url, key, vertex=True, project=self._project, location=self._location)
        if not project:
            raise ModelError(f"{model} on Vertex needs a project: set GOOGLE_CLOUD_PROJECT (or GOOGLE_API_KEY).")
        location = setting(self._location, "GOOGLE_CLOUD_LOCATION") or "global"
        return Endpoint(base_url, vertex=True, project=project, location=location, credentials=self._credentials)

    def _connect(self, endpoint: Endpoint, cleanup: AsyncExitStack) -> genai.Client:
        # Without a client of ours the SDK switches to aiohttp wherever that is installed, with other errors.
        http = httpx2.AsyncClient(verify=tls(), limits=httpx2.Limits(max_connections=1000))
        cleanup.push_async_callback(http.aclose)
        client = genai.Client(
            enterprise=endpoint.vertex,
            api_key=endpoint.key,
            project=endpoint.project,
            location=endpoint.location,
            credentials=endpoint.credentials,
            http_options=types.HttpOptions(
                base_url=endpoint.base_url,
                # The SDK's default, v1, lacks preview models and features.
                api_version=None if endpoint.vertex or setting(None, "GOOGLE_GENAI_API_VERSION") else "v1beta",
                retry_options=types.HttpRetryOptions(attempts=1),
                httpx_async_client=http,
                client_args={"verify": tls()},
                async_client_args={"ssl": tls()},
            ),
        )
        cleanup.callback(client.close)
        return client

    async def _call(
        self, client: genai.Client, model: str, request: LlmRequest, stream: bool, reply: LlmResponse
    ) -> Pieces:
        old, vertex = bool(_BEFORE_GEMINI_3.search(model)), bool(client.vertexai)
        history = [_content(turn, not old, vertex) for turn in turns(request.contents, _is_own)]
        # The SDK's own conversion of a long history takes most of a call's CPU time. So it is handed a stand-in,
        # which the same messages, dumped in one go, replace through `extra_body`.
        contents = "-"
        config = self._config(request.config, old, vertex, history)
        parts: list[types.Part] = []
        try:
            if stream:
                chunks = await client.aio.models.generate_content_stream(model=model, contents=contents, config=config)
                async with aclosing(cast(AsyncGenerator[types.GenerateContentResponse, None], chunks)) as responses:
                    async for response in responses:
                        for part in _read(response, reply):
                            parts.append(part)
                            if part.text:
                                yield reply_text(part.text, bool(part.thought))
            else:
                response = await client.aio.models.generate_content(model=model, contents=contents, config=config)
                parts = _read(response, reply)
        except ValidationError as error:
            if error.title != types.GenerateContentResponse.__name__:
                raise
            raise malformed(error) from None
        reply.content = from_model(_merged(parts))
        reply.finish_reason = reply.finish_reason or ("CUT_OFF" if parts else "EMPTY")

    def _config(
        self, config: types.GenerateContentConfig, old: bool, vertex: bool, contents: list[dict[str, Any]]
    ) -> types.GenerateContentConfig:
        if (config.candidate_count or 1) > 1 or config.should_return_http_response:
            raise ModelError("a call gives one reply: remove candidate_count and should_return_http_response.")
        timeout, headers, extra = self._http_options(config)
        options = {
            "timeout": max(1, round(timeout * 1000)),
            "headers": headers or None,
            "extra_body": {"contents": contents} | extra,
        }
        changes: dict[str, Any] = {
            "http_options": (config.http_options or types.HttpOptions()).model_copy(update=options),
            # Both would make calls that the graph does not see.
            "automatic_function_calling": _NO_AUTOMATIC_CALLS,
            "automatic_continuation": config.automatic_continuation or False,
        }
        has_schema = config.response_json_schema is not None or config.response_schema is not None
        # Older models refuse to answer in JSON when they have tools.
        if old and config.tools and (schema := output_schema(config)) is not None:
            changes |= dict.fromkeys(("response_json_schema", "response_schema", "response_mime_type"))
            changes["system_instruction"] = instruction(config, ask_for=schema)
        elif has_schema:
            changes["response_mime_type"] = config.response_mime_type or "application/json"
        if not old and not vertex and _mixes_tools(config):
            # Without it the request is refused. Vertex has no such setting.
            choice = config.tool_config or types.ToolConfig()
            changes["tool_config"] = changed(choice, include_server_side_tool_invocations=True)
        return config.model_copy(update=changes)

    def _refusal(self, error: Exception) -> ModelError | None:
        if not isinstance(error, errors.APIError):
            return None
        return refused(error.code, error.message or error.details, error.response, _retry_delay(error.details))


def _mixes_tools(config: types.GenerateContentConfig) -> bool:
    """Whether it has both functions and built-in tools."""
    tools = [tool for tool in config.tools or () if isinstance(tool, types.Tool)]
    kinds = {name for tool in tools for name, value in vars(tool).items() if value}
    return "function_declarations" in kinds and len(kinds) > 1


def _is_own(part: types.Part) -> bool:
    return bool(part.tool_call or part.tool_response or (part.thought_signature and not is_sealed(part)))


def _retry_delay(body: Any) -> float | None:
    with suppress(KeyError, TypeError, ValueError):
        for detail in body["error"]["details"]:
            if "retryDelay" in detail:
                return float(detail["retryDelay"].removesuffix("s"))
    return None


def _content(turn: Turn, needs_signature: bool, vertex: bool) -> dict[str, Any]:
    parts = [] if turn.model else [_result(call) for call in turn.calls]
    for part in turn.parts:
        changes: dict[str, Any] = {"thought_signature": None} if is_sealed(part) else {}
        if call := part.function_call:
            # Only the first call of a turn is signed.
            if needs_signature and (changes or not part.thought_signature):
                changes["thought_signature"] = _NOT_OURS
            needs_signature = False
            if call.id and not _own_id(call):
                changes["function_call"] = changed(call, id=None)
        elif not vertex and (file := part.inline_data or part.file_data) and file.display_name:
            # A file's name is Vertex's own field, which the other API has been known to refuse.
            changes["inline_data" if part.inline_data else "file_data"] = changed(file, display_name=None)
        parts.append(changed(part, **changes) if changes else part)
    dumped = [part.model_dump(mode="json", by_alias=True, exclude_none=True) for part in parts]
    return {"role": "model" if turn.model else "user", "parts": dumped}


def _own_id(call: types.FunctionCall) -> str | None:
    return None if not call.id or call.id.startswith(LOCAL_CALL_ID) else call.id


def _result(paired: Call) -> types.Part:
    call_id, name = _own_id(paired.call), paired.call.name
    result = changed(paired.result or _BLANK_RESULT, id=call_id, name=name, response=paired.response)
    return changed(_BLANK_PART, function_response=result)


def _read(response: types.GenerateContentResponse, reply: LlmResponse) -> list[types.Part]:
    """Note in `reply` what a response or one of its chunks says, and return its parts."""
    if response.usage_metadata:
        reply.usage_metadata = response.usage_metadata
        reply.usage = usage_of(response.usage_metadata)
    if (feedback := response.prompt_feedback) and feedback.block_reason:
        reply.finish_reason = "SAFETY"
        reply.error_message = f"the prompt was refused as {feedback.block_reason.value}"
    if not response.candidates:
        return []
    candidate = response.candidates[0]
    if candidate.finish_reason and candidate.finish_reason != types.FinishReason.FINISH_REASON_UNSPECIFIED:
        reply.finish_reason = candidate.finish_reason
        if candidate.finish_reason != types.FinishReason.STOP:
            reply.error_message = candidate.finish_message
    reply.grounding_metadata = candidate.grounding_metadata or reply.grounding_metadata
    reply.logprobs_result = candidate.logprobs_result or reply.logprobs_result
    return (candidate.content and candidate.content.parts) or []


def _merged(parts: list[types.Part]) -> list[types.Part]:
    """Join the pieces of a streamed text. A part with a signature stays apart: it must go back as it came."""
    merged: list[types.Part] = []
    for (plain, _), group in itertools.groupby(parts, lambda part: (_is_plain_text(part), bool(part.thought))):
        run = list(group)
        if not plain:
            merged += run
        elif text := "".join([part.text or "" for part in run]):
            merged.append(changed(run[0], text=text))
    return merged


def _is_plain_text(part: types.Part) -> bool:
    return all(value is None for name, value in vars(part).items() if name not in ("text", "thought"))
