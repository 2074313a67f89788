"""One connection to an MCP server, kept open by a task of its own."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from graphflow.engine.threads import outlast
from graphflow.errors import GraphflowError, needs_extra

if TYPE_CHECKING:
    from mcp import Client


class McpError(GraphflowError, ConnectionError):
    """An MCP server cannot be reached, or has stopped answering."""


@dataclass(frozen=True)
class StdioServerParameters:
    """A server to start as a child process. It gets `env` and a few basic variables such as PATH, not all of ours."""

    command: str
    args: Sequence[str] = ()
    env: Mapping[str, str] | None = field(default=None, repr=False)
    cwd: str | os.PathLike[str] | None = None


@dataclass(frozen=True)
class StdioConnectionParams:
    """ADK's wrapper. `server_params` may also be the `mcp` package's class, and `timeout` is for connecting."""

    server_params: Any
    timeout: float = 30.0


@dataclass(frozen=True, repr=False)
class StreamableHTTPConnectionParams:
    """A server that speaks streamable HTTP. `timeout` is for connecting."""

    url: str
    headers: Mapping[str, str] | None = None
    timeout: float = 30.0


Params = StdioConnectionParams | StreamableHTTPConnectionParams


def title(params: Params) -> str:
    """Names the server without its arguments, password or query, any of which may be a secret."""
    if isinstance(params, StdioConnectionParams):
        return f"the MCP server {params.server_params.command}"
    return f"the MCP server at {urlsplit(params.url).netloc.rpartition('@')[2]}"


class Connection:
    """The SDK's client must be entered and left by one task, while a runner may be opened and closed by any."""

    def __init__(self, params: Params) -> None:
        self.users = 0
        self._params = params
        self._lock = asyncio.Lock()
        self._keeper: asyncio.Task[None] | None = None
        self._client: Client | None = None
        self._closing = asyncio.Event()

    async def client(self) -> Client:
        """Connects, if there is no connection or it was lost."""
        async with self._lock:
            if self._client is None:
                await self.close()
                with needs_extra("mcp", "McpToolset"):
                    await asyncio.to_thread(__import__, "mcp")
                ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
                self._closing = asyncio.Event()
                self._keeper = asyncio.create_task(self._keep(ready))
                try:
                    self._client = await asyncio.wait_for(ready, self._params.timeout)
                except BaseException as error:
                    self._keeper.cancel()
                    await self.close()
                    if isinstance(error, Exception):
                        raise self.failure(error) from None
                    raise
            return self._client

    def lose(self, client: Client) -> None:
        """Have the next call connect again."""
        if self._client is client:
            self._client = None

    def failure(self, error: BaseException) -> McpError:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        if isinstance(self._params, StreamableHTTPConnectionParams):
            cause = cause.replace(self._params.url, "its URL")
        return McpError(f"{title(self._params)} does not answer ({cause})")

    async def close(self) -> None:
        self._closing.set()
        keeper, self._keeper, self._client = self._keeper, None, None
        if keeper and await outlast([keeper]):
            raise asyncio.CancelledError

    async def _keep(self, ready: asyncio.Future[Client]) -> None:
        from mcp import Client

        closing, client = self._closing, None
        try:
            async with AsyncExitStack() as stack:
                client = await stack.enter_async_context(Client(await self._transport(stack)))
                ready.set_result(client)
                await closing.wait()
        except Exception as error:
            if not ready.done():
                ready.set_exception(error)
        finally:
            if client:
                self.lose(client)

    async def _transport(self, stack: AsyncExitStack) -> Any:
        import httpx2
        import mcp
        from mcp.client.streamable_http import streamable_http_client

        params = self._params
        if isinstance(params, StdioConnectionParams):
            server = params.server_params
            return (
                server if isinstance(server, mcp.StdioServerParameters) else mcp.StdioServerParameters(**vars(server))
            )
        timeout = httpx2.Timeout(params.timeout, read=None)  # a call's own timeout is its node's
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=params.headers, timeout=timeout))
        return streamable_http_client(params.url, http_client=http, keep_open_on_network_error=True)
