"""What the providers share: a reused client, and one error without the key for whatever an SDK raises."""

from __future__ import annotations

import asyncio
import functools
import json
import math
import os
import re
import ssl
import time
from abc import abstractmethod
from collections.abc import AsyncGenerator, Mapping
from contextlib import AsyncExitStack, aclosing, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC
from email.utils import parsedate_to_datetime
from importlib import import_module
from typing import Any, ClassVar
from urllib.parse import urlsplit

import httpx2
from google.auth import exceptions as google_errors
from google.auth.credentials import Credentials
from google.genai import types

from graphflow.errors import GraphflowError, needs_extra
from graphflow.graph.policy import require_positive
from graphflow.models.base import BaseLlm, LlmRequest, LlmResponse
from graphflow.models.clients import borrow
from graphflow.models.contents import from_model
from graphflow.models.errors import ModelError

Pieces = AsyncGenerator[types.Part, None]

LONGEST_DELAY = 600
"""A server that asks for more seconds than this has an exhausted quota; waiting would look like a hang."""

_imported: set[str] = set()


@dataclass(frozen=True, slots=True, repr=False)
class Endpoint:
    """Where calls go and as whom. Equal endpoints share a client."""

    base_url: str | None = None
    key: str | None = None
    token: str | None = None
    vertex: bool = False
    project: str | None = None
    location: str | None = None
    credentials: Credentials | None = None


class Provider(BaseLlm):
    """A model behind an SDK. The environment is read at each call, so a `.env` may be loaded after it is made."""

    _sdk: ClassVar[str]
    _prefixes: ClassVar[tuple[str, ...]]
    _key_hint: ClassVar[str]

    def __init__(
        self,
        model: str,
        *,
        api_key: str | None = None,
        base_url: str | None = None,
        timeout: float = 600,
        headers: Mapping[str, str] | None = None,
        client: Any = None,
    ) -> None:
        require_positive("timeout", timeout, whole=False)
        self.model = model
        self._api_key = api_key
        self._base_url = base_url
        self._timeout = timeout
        self._headers = dict(headers or {})
        self._client = client

    @abstractmethod
    def _endpoint(self, model: str) -> Endpoint:
        """Read the settings, or say which one is missing."""

    @abstractmethod
    def _connect(self, endpoint: Endpoint, cleanup: AsyncExitStack) -> Any:
        """Build the SDK's client, with its own retries off."""

    @abstractmethod
    def _call(self, client: Any, model: str, request: LlmRequest, stream: bool, reply: LlmResponse) -> Pieces:
        """Yield pieces of text, and fill in `reply`: its usage as soon as it is known, since the rest may fail."""

    @abstractmethod
    def _refusal(self, error: Exception) -> ModelError | None:
        """The server's own words, if this error of the SDK holds any."""

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        # A callback may pick another model of this provider; a wrapper's own name is not one.
        model = llm_request.model if llm_request.model and llm_request.model.startswith(self._prefixes) else self.model
        endpoint = Endpoint() if self._client else self._endpoint(model)
        if self._sdk not in _imported:
            with needs_extra(self._sdk, f"The model {model}"):
                await asyncio.to_thread(import_module, self._sdk)  # Takes seconds, which other runs should not wait.
            _imported.add(self._sdk)
        lease = (
            nullcontext(self._client)
            if self._client
            else borrow((type(self), endpoint), lambda cleanup: self._connect(endpoint, cleanup))
        )
        reply = LlmResponse()
        failure = None
        try:
            async with lease as client, aclosing(self._call(client, model, llm_request, stream, reply)) as pieces:
                async for piece in pieces:
                    if stream:
                        yield LlmResponse(from_model([piece]), partial=True)
        except Exception as error:
            if isinstance(error, GraphflowError) and not isinstance(error, ModelError):
                raise
            failure = self._explain(error, endpoint)
        if failure:
            # Raised out here, with no cause: the SDK's error may quote the key, and a traceback would print it.
            text = self._without_secrets(f"{model}: {failure}", endpoint, llm_request)
            failure.args = (" ".join(text.split())[:1000],)
            failure.usage = reply.usage or failure.usage
            raise failure
        if reply.error_message:
            reply.error_message = self._without_secrets(reply.error_message, endpoint, llm_request)
        yield reply

    def _http_options(self, config: types.GenerateContentConfig) -> tuple[float, dict[str, str], dict[str, Any]]:
        """This call's timeout in seconds, its headers, and what it adds to the body."""
        options = config.http_options
        if options is None:
            return self._timeout, self._headers, {}
        timeout = options.timeout / 1000 if options.timeout else self._timeout
        return timeout, self._headers | (options.headers or {}), options.extra_body or {}

    def _explain(self, error: Exception, endpoint: Endpoint) -> ModelError:
        if isinstance(error, ModelError):
            return ModelError(str(error), **vars(error))  # A copy has no cause.
        if failure := self._refusal(error):
            if failure.status == 401:
                hint = "the Google Cloud credentials" if endpoint.vertex else self._key_hint
                failure.args = (f"{failure} (check {hint})",)
            return failure
        for cause in filter(None, (error, error.__cause__)):  # Two of the SDKs wrap what the transport raised.
            what = f"{type(cause).__name__}: {cause}".removesuffix(": ")
            if isinstance(cause, httpx2.RequestError | google_errors.TransportError | ConnectionError | TimeoutError):
                where = urlsplit(endpoint.base_url or "").netloc.rpartition("@")[2] or "the server"
                ours = isinstance(cause, httpx2.LocalProtocolError) or "CERTIFICATE_VERIFY_FAILED" in what
                return ModelError(f"the connection to {where} failed ({what})", transient=not ours)
            if isinstance(cause, google_errors.GoogleAuthError):
                return ModelError(
                    "Vertex needs Google Cloud credentials: set GOOGLE_APPLICATION_CREDENTIALS, or run "
                    f"`gcloud auth application-default login` ({what})",
                    transient=cause.retryable,
                )
            if isinstance(cause, json.JSONDecodeError):
                return malformed(cause)
        return ModelError(f"{type(error).__name__}: {error}")

    def _without_secrets(self, text: str, endpoint: Endpoint, request: LlmRequest) -> str:
        own = getattr(self._client, "_api_client", self._client)  # google-genai's client has its key one level down.
        headers = self._http_options(request.config)[1].values()
        secrets = [
            endpoint.key,
            endpoint.token,
            getattr(endpoint.credentials, "token", None),
            *(getattr(own, name, None) for name in ("api_key", "auth_token", "access_token")),
            urlsplit(endpoint.base_url or "").password,
            *headers,
            *(str(value).rpartition(" ")[2] for value in headers),  # A server may quote a token without its scheme.
        ]
        # The longest go first, or one that is a part of another would leave the rest of that to be read.
        for each in sorted((each for each in secrets if isinstance(each, str) and len(each) > 3), key=len)[::-1]:
            text = text.replace(each, "***").replace(repr(each)[1:-1], "***")
        return re.sub(r"Bearer [\w.~+/=-]{8,}", "Bearer ***", text)


class VertexProvider(Provider):
    """A provider that Vertex also serves. Giving a `project` or `credentials` picks Vertex."""

    def __init__(
        self,
        model: str,
        *,
        vertex: bool | None = None,
        project: str | None = None,
        location: str | None = None,
        credentials: Credentials | None = None,
        **connection: Any,
    ) -> None:
        super().__init__(model, **connection)
        self._vertex = True if vertex is None and (project or credentials) else vertex
        self._project, self._location, self._credentials = project, location, credentials


def setting(given: str | None, *variables: str) -> str | None:
    """The given value, or else that of the first of these environment variables that has one."""
    for value in (given, *map(os.environ.get, variables)):
        if value and (value := value.strip()):
            return value
    return None


def secret(given: str | None, *variables: str) -> str | None:
    """A `setting` that goes into a header."""
    value = setting(given, *variables)
    if value and not (value.isascii() and value.isprintable()):
        source = "api_key" if given else " or ".join(variables)
        raise ModelError(f"{source} holds characters that no key has; copy the key again.")
    return value


def address(given: str | None, variable: str) -> str | None:
    """A `setting` that is a server's URL."""
    value = setting(given, variable)
    if value and not _is_url(value):
        raise ModelError(f"{'base_url' if given else variable} must be a URL that starts with http:// or https://.")
    return value


def _is_url(value: str) -> bool:
    try:
        url = urlsplit(value)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:  # A port that is no number, or an unclosed bracket. The message would quote a password.
        return False


def vertex_is_on() -> bool:
    return (setting(None, "GOOGLE_GENAI_USE_ENTERPRISE", "GOOGLE_GENAI_USE_VERTEXAI") or "").lower() in ("true", "1")


def tls() -> ssl.SSLContext:
    """Loading the certificates is most of what a new client costs, so all clients share them."""
    return _tls(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@functools.cache
def _tls(file: str | None, folder: str | None) -> ssl.SSLContext:
    return httpx2.create_ssl_context()  # It reads the two variables itself.


def refused(status: int | None, words: object, response: Any, delay: float | None = None) -> ModelError:
    """The error for a server's refusal. `delay` is one that it gave in the body, not in a header."""
    headers = getattr(response, "headers", None) or {}
    delays = (delay, _delay(headers))
    delay = max((max(each, 0.0) for each in delays if each is not None and math.isfinite(each)), default=None)
    # Anthropic and OpenAI may say outright whether a retry can help, and their SDKs obey.
    transient = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    error = ModelError(f"the server answered {status}: {words}", status=status, transient=transient, retry_after=delay)
    if error.transient and delay and delay > LONGEST_DELAY:
        error.args = (f"{error} (it asks to wait {delay:.0f} s, which is too long to retry)",)
        error.transient = False
    return error


def _delay(headers: Mapping[str, str]) -> float | None:
    with suppress(KeyError, ValueError):
        return float(headers["retry-after-ms"]) / 1000
    with suppress(KeyError, ValueError):
        return float(headers["retry-after"])
    with suppress(KeyError, ValueError, OverflowError):
        when = parsedate_to_datetime(headers["retry-after"])
        return when.replace(tzinfo=when.tzinfo or UTC).timestamp() - time.time()  # HTTP has no local times.
    return None


class Reading:
    """Wrap code that reads a reply, so that one of another shape is reported as that."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and isinstance(error, AttributeError | LookupError | TypeError | ValueError):
            raise malformed(error) from None


def malformed(error: BaseException) -> ModelError:
    return ModelError(
        f"the reply is malformed; is the base URL right? ({type(error).__name__}: {error})",
        transient=True,
        reason="MALFORMED_RESPONSE",
    )
