"""`create_app`: the ASGI application that serves flows."""

from __future__ import annotations

import secrets
import sys
from collections.abc import Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from importlib.metadata import version
from typing import Any, Unpack

from fastapi import Depends, FastAPI
from fastapi.exceptions import RequestValidationError
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException
from starlette.middleware.cors import CORSMiddleware

from graphflow.graph.model import Flow
from graphflow.runtime.options import RunnerOptions
from graphflow.runtime.runner import Runner
from graphflow.server import shapes
from graphflow.server.access import TOKEN_VARIABLE, Access, AuthHook, given_token
from graphflow.server.gate import Gate, SiteCheck
from graphflow.server.page import page_routes
from graphflow.server.refusals import Refusal, ServerError, refuse
from graphflow.server.routes import agui, flows, profiles, runs, sessions
from graphflow.server.service import Service

MAX_BODY_BYTES = 8 * 2**20
_ERRORS: dict[int | str, dict[str, Any]] = {
    401: {"model": shapes.Error, "description": "No token, or a wrong one."},
    422: {"model": shapes.Error, "description": "The request does not fit."},
    "4XX": {"model": shapes.Error, "description": "404: not there, or another's. 409: the run has moved on."},
    503: {"model": shapes.Error, "description": "The store is not available, or the server is stopping."},
}


class FlowApp(FastAPI):
    token: str | None = None
    """The bearer token, unless an auth hook stands in its place."""

    def lifespan(self, _: object = None) -> AbstractAsyncContextManager[None]:
        """For an application that mounts this one: `FastAPI(lifespan=flows.lifespan)`, or `async with` in its own."""
        service: Service = self.state.service
        return service.running()


def create_app(
    *served: Flow | Runner | Sequence[Flow | Runner],
    token: str | None = None,
    auth: AuthHook | None = None,
    hosts: Iterable[str] = (),
    origins: Iterable[str] = (),
    max_body_bytes: int = MAX_BODY_BYTES,
    show_errors: bool = False,
    **options: Unpack[RunnerOptions],
) -> FlowApp:
    """Serve flows, each with a `Runner` made from `options`, or runners that you made. The application closes both."""
    allowed = [each.rstrip("/") for each in _lowered(origins)]
    if wrong := [each for each in allowed if not each.startswith(("http://", "https://")) or each.count("/") != 2]:
        raise ServerError(f"an origin is a scheme and a host, such as https://app.example.com, not {wrong[0]!r}")
    given = [each for group in served for each in (group if isinstance(group, Sequence) else [group])]
    if options and all(isinstance(each, Runner) for each in given):
        raise ServerError(f"{', '.join(options)} cannot change a Runner that is already made; pass it to the Runner")
    service = Service((each if isinstance(each, Runner) else Runner(each, **options) for each in given), show_errors)
    if token is None and auth is None and (token := given_token()) is None:
        token = new_token()
        print(f"graphflow: {TOKEN_VARIABLE} is not set, so add #token={token} to the page's address", file=sys.stderr)

    app = FlowApp(
        title="graphflow",
        summary=f"Serves {', '.join(service.runners)}.",
        version=version("graphflow-agents"),
        lifespan=FlowApp.lifespan,
        # FastAPI's documentation pages load their scripts from another site.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        exception_handlers={HTTPException: refuse, RequestValidationError: refuse},
    )
    app.token, app.state.service = token, service
    bearer = Depends(HTTPBearer(auto_error=False))  # for /openapi.json; it is the gate that checks
    for module in (runs, sessions, flows, profiles, agui):
        app.include_router(module.router, prefix="/api", dependencies=[bearer], responses=_ERRORS)

    @app.get("/healthz", tags=["health"])
    async def health() -> dict[str, str]:
        """Whether the server takes requests. It needs no token."""
        if service.is_stopping:
            raise Refusal(503, "the server is stopping")
        return {"status": "ok"}

    page = page_routes()
    for path, route in page.items():
        app.add_route(path, route, include_in_schema=False)

    public = {"/healthz", *page}
    app.add_middleware(Gate, service=service, access=Access(token, auth), public=public, max_body=max_body_bytes)
    if allowed:
        app.add_middleware(
            CORSMiddleware, allow_origins=allowed, allow_methods=["*"], allow_headers=["*"], allow_credentials=True
        )
    app.add_middleware(SiteCheck, hosts=_lowered(hosts), origins=allowed)
    return app


def new_token() -> str:
    return secrets.token_urlsafe(24)


def _lowered(names: Iterable[str]) -> list[str]:
    return [name.lower() for name in ([names] if isinstance(names, str) else names)]
