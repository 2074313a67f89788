"""A real uvicorn on loopback, in the test's own event loop, and a client for it."""

import asyncio
import contextlib
import json

import httpx2 as httpx
import pytest
import uvicorn

from graphflow.server import create_app
from graphflow.server.hosting import listen
from tests.browser import browser, page  # noqa: F401

TOKEN = "test-token"


class Client(httpx.AsyncClient):
    async def ok(self, method, path, body=None, **options):
        response = await self.request(method, path, json=body, **options)
        assert response.status_code == 200, response.text
        return response.json()

    async def run(self, input=None, **order):
        return await self.ok("POST", "/api/runs?wait=true", {"input": input, **order})

    async def messages(self, path, method="GET", **options):
        """Each server-sent event's data, with its id as `sse_id`."""
        async with self.stream(method, path, **options) as response:
            assert response.status_code == 200, await response.aread()
            fields = {}
            async for line in response.aiter_lines():
                name, _, value = line.partition(": ")
                fields[name] = value
                if not line and "data" in fields:
                    yield {**json.loads(fields["data"]), **({"sse_id": fields["id"]} if "id" in fields else {})}
                    fields = {}

    async def events(self, run, **options):
        return [each async for each in self.messages(f"/api/runs/{run['run_id']}/events", **options)]


def client_for(url, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"}
    return Client(base_url=url, headers=headers, trust_env=False, timeout=60, limits=httpx.Limits(max_connections=None))


class _Server(uvicorn.Server):
    capture_signals = contextlib.nullcontext


@pytest.fixture
async def host():
    """`await host(app)` gives a client for it."""
    async with contextlib.AsyncExitStack() as stack:

        async def start(app):
            listener = stack.enter_context(listen("127.0.0.1", 0))
            server = _Server(uvicorn.Config(app, log_config=None, ws="none", timeout_graceful_shutdown=0.2))
            serving = asyncio.create_task(server.serve([listener]))

            async def stop():
                server.should_exit = True
                await serving

            stack.push_async_callback(stop)
            return await stack.enter_async_context(client_for(f"http://127.0.0.1:{listener.getsockname()[1]}"))

        yield start


@pytest.fixture
def serve(host):
    """`await serve(flow, ...)` takes the options of `create_app`."""
    return lambda *flows, **options: host(create_app(*flows, **{"token": TOKEN, **options}))
