"""OpenAI, or any server that speaks its Chat Completions API, through the openai SDK."""

from __future__ import annotations

from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from graphflow.models.base import LlmRequest, LlmResponse
from graphflow.models.errors import ModelError
from graphflow.models.names import PREFIXES
from graphflow.models.openai_format import Completion, request_body
from graphflow.models.provider import Endpoint, Pieces, Provider, Reading, address, refused, secret, setting, tls

if TYPE_CHECKING:
    from openai import AsyncOpenAI, RequestOptions

_OPENAI = "https://api.openai.com/v1"


class OpenAICompatible(Provider):
    """A model at `base_url`, by default OPENAI_BASE_URL or else OpenAI. Only OpenAI itself needs a key.

    `dialect` is "openai" for a server that takes `max_completion_tokens`, and a schema together with tools, and
    "compatible" for the rest. By default it follows from the host.
    """

    _sdk = "openai"
    _prefixes = PREFIXES["OpenAICompatible"]
    _key_hint = "OPENAI_API_KEY, or api_key= if you gave base_url="

    def __init__(self, model: str, *, dialect: str | None = None, **connection: Any) -> None:
        super().__init__("openai/" + model.removeprefix("openai/"), **connection)
        if dialect not in (None, "openai", "compatible"):
            raise ValueError(f"dialect must be 'openai' or 'compatible', not {dialect!r}")
        self._dialect = dialect

    def _endpoint(self, model: str) -> Endpoint:
        base_url = address(self._base_url, "OPENAI_BASE_URL") or _OPENAI
        server = urlsplit(base_url)[:2]  # With the scheme: a key for https must not go out in the clear.
        # The environment's key is for the environment's server; another one must not be handed it.
        same = server == urlsplit(setting(None, "OPENAI_BASE_URL") or _OPENAI)[:2]
        key = secret(self._api_key, "OPENAI_API_KEY") if same else secret(self._api_key)
        if not key and server == urlsplit(_OPENAI)[:2]:
            fix = "set OPENAI_API_KEY, or OPENAI_BASE_URL for a server of your own" if same else "pass api_key="
            raise ModelError(f"{model} needs a key: {fix}.")
        return Endpoint(base_url, key)

    def _connect(self, endpoint: Endpoint, cleanup: AsyncExitStack) -> AsyncOpenAI:
        import openai

        http = openai.DefaultAsyncHttpxClient(verify=tls(), follow_redirects=False)
        cleanup.push_async_callback(http.aclose)
        key = endpoint.key or "no-key"  # The SDK insists on one.
        return openai.AsyncOpenAI(base_url=endpoint.base_url, api_key=key, max_retries=0, http_client=http)

    async def _call(
        self, client: AsyncOpenAI, model: str, request: LlmRequest, stream: bool, reply: LlmResponse
    ) -> Pieces:
        from openai import AsyncStream

        hosted = client.base_url.host.endswith((".openai.com", ".openai.azure.com"))
        body = request_body(request, self._dialect == "openai" if self._dialect else hosted)
        body["model"] = model.removeprefix("openai/")
        timeout, headers, extra = self._http_options(request.config)
        options: RequestOptions = {
            "timeout": timeout,
            "headers": headers,
            "extra_json": extra,
            "security": {"bearer_auth": True},
        }
        completion = Completion(reply, stream)
        # `chat.completions.create` sends the same, after walking the whole history against its type annotations.
        if stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
            async with await client.post(
                "/chat/completions",
                body=body,
                options=options,
                cast_to=object,
                stream=True,
                stream_cls=AsyncStream[object],
            ) as chunks:
                async for chunk in chunks:
                    with Reading():
                        pieces = completion.add(chunk)
                    for piece in pieces:
                        yield piece
        else:
            whole = await client.post("/chat/completions", body=body, options=options, cast_to=object)
            if isinstance(whole, dict) and whole.get("error"):  # Some gateways send errors under 200.
                raise _refused(whole["error"])
            with Reading():
                completion.add(whole)
        with Reading():
            completion.finish()

    def _refusal(self, error: Exception) -> ModelError | None:
        import openai

        if not isinstance(error, openai.APIError) or isinstance(error, openai.APIConnectionError):
            return None
        return _refused(error.body or error.message, getattr(error, "response", None))


def _refused(body: object, response: Any = None) -> ModelError:
    detail = body if isinstance(body, dict) else {"message": body}
    code = detail.get("code")
    if response is not None:
        status = response.status_code
    elif str(code).isdecimal():
        status = int(str(code))
    else:
        status = 400 if detail.get("type") == "invalid_request_error" else 500
    error = refused(status, detail.get("message") or body, response)
    error.transient &= code != "insufficient_quota"  # A 429 that no wait will cure.
    return error
