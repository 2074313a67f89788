"""What every request passes before a route sees it: Host and Origin, then who is calling, then the body's limits."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from fastapi import Request
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from graphflow.server.access import Access
from graphflow.server.encoding import checked_json
from graphflow.server.refusals import Refusal, refusal_of
from graphflow.server.service import Service

USER = "graphflow.user"
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::\d+)?")
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'; sandbox",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class SiteCheck:
    """Keeps other sites out, whether they point their own name at this address or have a browser call it."""

    def __init__(self, app: ASGIApp, hosts: Sequence[str], origins: Collection[str]) -> None:
        self._app = app
        self._hosts = [*_LOOPBACK, *(found[1] or found[2] if (found := _HOST.fullmatch(h)) else h for h in hosts)]
        self._origins = origins

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        refusal = self._refusal(scope)
        return await (refusal.response() if refusal else self._app)(scope, receive, send_guarded)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        name = (found[1] or found[2]) if (found := _HOST.fullmatch(host)) else None
        reached, _ = scope.get("server") or ("", None)
        if name is None or not (name == reached or any(fnmatchcase(name, each) for each in self._hosts)):
            return Refusal(400, "this server does not answer to that Host; allow it with --allow-host or hosts=")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}", *self._origins):
            return Refusal(403, "that Origin may not call this server; allow it with --allow-origin or origins=")
        return None


class Gate:
    """All paths but the `public` ones need a caller, so a route that is added later is closed by default."""

    def __init__(self, app: ASGIApp, service: Service, access: Access, public: Collection[str], max_body: int) -> None:
        self._app = app
        self._service = service
        self._access = access
        self._public = public
        self._max_body = max_body

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        has_begun = False

        async def send_noted(message: Message) -> None:
            nonlocal has_begun
            has_begun = True
            await send(message)

        try:
            request = Request(scope, receive)
            self._service.keep_runs_going()
            if scope["path"].removeprefix(scope.get("root_path", "")) not in self._public:
                # The hook gets no way to the body, which is read only for those whom it lets in.
                scope[USER] = await self._access.identify(Request(scope))
                receive = _replaying(await self._body(request), receive)
            await self._app(scope, receive, send_noted)
        except ClientDisconnect:
            pass
        except Exception as error:
            # Caught here, and not raised on, because an application around this one may show tracebacks.
            refusal = refusal_of(error)
            if not has_begun:
                await refusal.response()(scope, receive, send)
        return None

    async def _body(self, request: Request) -> bytes:
        too_large = Refusal(413, f"a request's body may have at most {self._max_body:,} bytes")
        declared = request.headers.get("content-length", "")
        if declared.isdecimal() and float(declared) > self._max_body:
            raise too_large
        body = bytearray()
        async for piece in request.stream():
            body += piece
            if len(body) > self._max_body:
                raise too_large
        if not body:
            return b""
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise Refusal(415, "send the body as JSON, with the header `Content-Type: application/json`")
        try:
            return checked_json(bytes(body))
        except ValueError as error:
            raise Refusal(400, f"the body cannot be read as JSON: {error}") from None


def _replaying(body: bytes, receive: Receive) -> Receive:
    waiting: list[Message] = [{"type": "http.request", "body": body, "more_body": False}]

    async def replay() -> Message:
        return waiting.pop() if waiting else await receive()

    return replay
