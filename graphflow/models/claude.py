"""Claude, from Anthropic or on Vertex, through the anthropic SDK."""

from __future__ import annotations

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any

from pydantic import RootModel

from graphflow.events import Usage
from graphflow.models.base import LlmRequest, LlmResponse
from graphflow.models.claude_format import Json, MessageStream, read_parts, read_usage, request_body
from graphflow.models.contents import from_model
from graphflow.models.errors import ModelError
from graphflow.models.names import PREFIXES
from graphflow.models.provider import (
    Endpoint,
    Pieces,
    Reading,
    VertexProvider,
    address,
    refused,
    secret,
    setting,
    tls,
    vertex_is_on,
)

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic, AsyncAnthropicVertex

_LONGEST_WITHOUT_STREAMING = 21_333
_MOST_PAUSES = 10
_FINISH_REASONS = {
    None: "CUT_OFF",
    "end_turn": "STOP",
    "stop_sequence": "STOP",
    "tool_use": "STOP",
    "max_tokens": "MAX_TOKENS",
    "model_context_window_exceeded": "MAX_TOKENS",
    "pause_turn": "CONTINUATION",
    "refusal": "SAFETY",
    "schema_enforcement_failed": "MALFORMED_RESPONSE",
}
_STATUSES = {"overloaded_error": 529, "rate_limit_error": 429, "api_error": 500, "timeout_error": 504}


class _Messages(RootModel[Any]):
    """Messages that are ready to send.

    The SDK copies plain data value by value, which costs more than converting the history does. What a pydantic model
    dumps it takes as it is. So nothing has to be kept from call to call, and nothing can go stale.
    """

    def model_dump(self, **options: Any) -> Any:
        return self.root


class Claude(VertexProvider):
    """A Claude model. It is on Vertex if its name has an `@`, or if Vertex is configured here or in the environment."""

    _sdk = "anthropic"
    _prefixes = PREFIXES["Claude"]
    _key_hint = "ANTHROPIC_API_KEY"

    def _endpoint(self, model: str) -> Endpoint:
        project = setting(self._project, "ANTHROPIC_VERTEX_PROJECT_ID")
        implied = not self._api_key and ("@" in model or project or vertex_is_on())
        if implied if self._vertex is None else self._vertex:
            if not (project := setting(project, "GOOGLE_CLOUD_PROJECT")):
                raise ModelError(f"{model} on Vertex needs a project: set GOOGLE_CLOUD_PROJECT.")
            return Endpoint(
                address(self._base_url, "ANTHROPIC_VERTEX_BASE_URL"),
                vertex=True,
                project=project,
                location=setting(self._location, "CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION") or "global",
                credentials=self._credentials,
            )
        key = secret(self._api_key, "ANTHROPIC_API_KEY")
        token = None if key else secret(None, "ANTHROPIC_AUTH_TOKEN")
        if not (key or token or setting(None, "ANTHROPIC_PROFILE", "ANTHROPIC_FEDERATION_RULE_ID")):
            raise ModelError(f"{model} needs a key: set ANTHROPIC_API_KEY.")
        return Endpoint(address(self._base_url, "ANTHROPIC_BASE_URL"), key, token)

    def _connect(self, endpoint: Endpoint, cleanup: AsyncExitStack) -> AsyncAnthropic | AsyncAnthropicVertex:
        import anthropic

        # A redirect would carry the key's header to another host.
        http = anthropic.DefaultAsyncHttpxClient(verify=tls(), follow_redirects=False)
        cleanup.push_async_callback(http.aclose)
        common: Json = {"base_url": endpoint.base_url, "max_retries": 0, "http_client": http}
        if endpoint.project and endpoint.location:
            return anthropic.AsyncAnthropicVertex(
                project_id=endpoint.project, region=endpoint.location, credentials=endpoint.credentials, **common
            )
        return anthropic.AsyncAnthropic(api_key=endpoint.key, auth_token=endpoint.token, **common)

    async def _call(
        self, client: AsyncAnthropic, model: str, request: LlmRequest, stream: bool, reply: LlmResponse
    ) -> Pieces:
        from anthropic import AsyncStream

        body = request_body(request)
        timeout, headers, extra = self._http_options(request.config)
        if "output_config" in extra:  # The SDK would put it in the place of ours, and the output schema would be lost.
            extra = extra | {"output_config": body.get("output_config", {}) | extra["output_config"]}
        body |= {"model": model, "timeout": timeout, "extra_headers": headers, "extra_body": extra or None}
        history: Any = body.pop("messages")
        blocks: list[Json] = []
        create = client.messages.with_raw_response.create  # We read JSON, so the SDK need not build its classes.
        for _ in range(_MOST_PAUSES):
            spent = reply.usage or Usage()
            # After a pause in its own code execution, the server goes on when it is sent the turn so far.
            body["messages"] = _Messages([*history, {"role": "assistant", "content": blocks}] if blocks else history)
            if stream or body["max_tokens"] > _LONGEST_WITHOUT_STREAMING:
                incoming = MessageStream()
                response = await create(**body, stream=True)
                events: AsyncStream[Any] = await response.parse(to=AsyncStream[object])
                async with events:
                    async for event in events:
                        with Reading():
                            piece = incoming.add(event)
                            if event["type"] in ("message_start", "message_delta"):
                                reply.usage = spent + read_usage(incoming.message)
                        if piece:
                            yield piece
                with Reading():
                    message = incoming.finish()
            else:
                whole = await create(**body)
                with Reading():
                    message = whole.http_response.json()
                    reply.usage = spent + read_usage(message)
            with Reading():
                blocks += message["content"]
            if message.get("stop_reason") != "pause_turn":
                break
            if container := message.get("container"):
                body["container"] = container["id"]
        with Reading():
            reason = message.get("stop_reason")
            reply.finish_reason = _FINISH_REASONS.get(reason, reason)
            if reason == "refusal":
                reply.error_message = (message.get("stop_details") or {}).get("explanation")
            reply.content = from_model(read_parts(blocks))

    def _refusal(self, error: Exception) -> ModelError | None:
        import anthropic

        if not isinstance(error, anthropic.APIStatusError):
            return None
        detail = error.body.get("error") if isinstance(error.body, dict) else None
        detail = detail if isinstance(detail, dict) else {}
        # An error in mid-stream arrives under the 200 that began it.
        status = _STATUSES.get(detail.get("type", "api_error"), 400) if error.status_code == 200 else error.status_code
        return refused(status, detail.get("message") or error.message, error.response)
