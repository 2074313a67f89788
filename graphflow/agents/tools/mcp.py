"""`McpToolset`: the tools of an MCP server, each a node once the server has listed it."""

from __future__ import annotations

import asyncio
import base64
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Any, Unpack

from pydantic_core import from_json, to_json

from graphflow.agents.context import ToolContext
from graphflow.agents.errors import ToolError
from graphflow.agents.tools.base import BaseTool, BaseToolset, ToolOptions
from graphflow.agents.tools.mcp_connection import (
    Connection,
    McpError,
    Params,
    StdioConnectionParams,
    StdioServerParameters,
    StreamableHTTPConnectionParams,
    title,
)
from graphflow.graph import hints
from graphflow.graph.text import suggestion

if TYPE_CHECKING:
    from mcp.types import CallToolResult, Tool

MAX_PAGES = 100
_CALL_TIMEOUT = 300.0


class McpToolset(BaseToolset):
    """Give a `command` (with `args` and `env`) to start a server, a `url` (with `headers`), or `connection_params`.

    `tool_filter` is the names to offer, or a function of the tool. The other options apply to each tool, and
    `require_confirmation` may also be the names of those that need it.
    """

    def __init__(
        self,
        connection_params: Any = None,
        *,
        command: str | None = None,
        args: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        url: str | None = None,
        headers: Mapping[str, str] | None = None,
        tool_filter: Collection[str] | Callable[[McpTool], bool] | None = None,
        tool_name_prefix: str | None = None,
        require_confirmation: bool | Collection[str] | Callable[..., Any] = False,
        retry: Any = None,
        timeout: float | None = _CALL_TIMEOUT,
        parallel: bool | None = None,
    ) -> None:
        given = [
            connection_params,
            command and StdioServerParameters(command, args, env),
            url and StreamableHTTPConnectionParams(url, headers),
        ]
        chosen = [each for each in given if each]
        if len(chosen) != 1 or not (isinstance(chosen[0], Params) or hasattr(chosen[0], "command")):
            raise TypeError("McpToolset takes one of command=, url= and connection_params= (stdio or streamable HTTP).")
        if any(isinstance(each, str) for each in (args, tool_filter, require_confirmation)):
            raise TypeError("args, tool_filter and require_confirmation take a list of texts, not one text.")
        self._params: Params = chosen[0] if isinstance(chosen[0], Params) else StdioConnectionParams(chosen[0])
        self._filter = tool_filter
        self._prefix = f"{tool_name_prefix}_" if tool_name_prefix else ""
        self._confirm = require_confirmation
        self._options: ToolOptions = {"retry": retry, "timeout": timeout, "parallel": parallel}
        self._source = hints.caller()
        self._connections: dict[asyncio.AbstractEventLoop, Connection] = {}
        self._listed: list[Tool] | None = None
        self._tools: list[McpTool] = []
        self._version = 0

    @property
    def version(self) -> int:
        return self._version

    def get_tools(self) -> Sequence[BaseTool]:
        return self._tools

    async def open(self, stack: AsyncExitStack) -> None:
        """Runners on one event loop share a connection, which the last of them closes."""
        loop = asyncio.get_running_loop()
        connection = self._connections.setdefault(loop, Connection(self._params))
        connection.users += 1

        async def release() -> None:
            connection.users -= 1
            if not connection.users:
                del self._connections[loop]
                await connection.close()

        stack.push_async_callback(release)
        listed = await self._list(connection)
        if listed != self._listed:
            self._tools = self._offered(listed)
            self._listed, self._version = listed, self._version + 1

    async def call(self, name: str, args: dict[str, Any]) -> CallToolResult:
        from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError
        from mcp.types import INVALID_PARAMS

        connection = self._connections.get(asyncio.get_running_loop())
        if connection is None:
            raise McpError(f"{title(self._params)} is not open; run the agent with a Runner that has not been closed")
        client = await connection.client()
        try:
            return await client.call_tool(name, args)
        except (ConnectionClosedError, SessionNotFoundError) as error:
            connection.lose(client)
            raise connection.failure(error) from None
        except MCPError as error:
            if error.code == INVALID_PARAMS:
                raise ToolError(error.message) from None
            raise

    async def _list(self, connection: Connection) -> list[Tool]:
        client = await connection.client()
        listed: list[Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            try:
                page = await asyncio.wait_for(client.list_tools(cursor=cursor), self._params.timeout)
            except Exception as error:
                raise connection.failure(error) from None
            listed += page.tools
            if not (cursor := page.next_cursor):
                return listed
        raise McpError(f"{title(self._params)} lists more than {MAX_PAGES} pages of tools")

    def _offered(self, listed: Sequence[Tool]) -> list[McpTool]:
        names, keep, confirm = [each.name for each in listed], self._filter, self._confirm
        for chosen in (keep, confirm):
            # A misspelt name would leave a tool out or, worse, let it run with nobody asked.
            for name in chosen if isinstance(chosen, Collection) else ():
                if name not in names:
                    raise McpError(f"{title(self._params)} has no tool {name!r}. {suggestion(name, names)}")
        tools = []
        for each in listed:
            rule = each.name in confirm if isinstance(confirm, Collection) else confirm
            tool = McpTool(self, each, self._prefix, **self._options | {"require_confirmation": rule})
            tool.source = self._source
            if keep is None or (each.name in keep if isinstance(keep, Collection) else keep(tool)):
                tools.append(tool)
        return tools


MCPToolset = McpToolset


class McpTool(BaseTool):
    """One of a server's tools. `listing` is what the server said of it."""

    takes_context = False

    def __init__(self, toolset: McpToolset, listing: Tool, prefix: str, **options: Unpack[ToolOptions]) -> None:
        # MCP allows names that model providers do not.
        name = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", prefix + listing.name)[:64]
        super().__init__(name, listing.description, parameters=listing.input_schema, **options)
        self.listing = listing
        self._toolset = toolset

    async def run_async(self, *, args: dict[str, Any], tool_context: ToolContext) -> Any:
        result = await self._toolset.call(self.listing.name, args)
        texts: list[str] = []
        files: list[str] = []
        for block in result.content:
            item = getattr(block, "resource", block)
            if (text := getattr(item, "text", None)) is not None:
                texts.append(text)
            elif data := getattr(item, "data", None) or getattr(item, "blob", None):
                files.append(f"{self.name}-{tool_context.function_call_id}-{len(files)}")
                tool_context.set_artifact(files[-1], base64.b64decode(data), getattr(item, "mime_type", None))
            elif uri := getattr(item, "uri", None):
                texts.append(str(uri))
        value = result.structured_content
        if result.is_error:
            details = [] if value is None else [*_beyond(value, texts), to_json(value).decode()]
            raise ToolError("\n".join(details or texts) or "The tool failed.")
        if value is None:
            value, texts = "\n".join(texts), []
        response = {**value} if isinstance(value, dict) else {"result": value}
        for name, extra in (("text", "\n".join(_beyond(value, texts))), ("artifacts", files)):
            while extra and name in response:
                name += "_"
            response |= {name: extra} if extra else {}
        return response


def _beyond(structured: Any, texts: Sequence[str]) -> list[str]:
    """The texts that say more than the structured result. Servers repeat that as text, whole or item by item."""
    inner = structured.get("result", structured) if isinstance(structured, dict) else structured
    items = [*_flattened(inner)]
    if len(items) == len(texts) and all(map(_says, texts, items)):
        return []
    return [text for text in texts if not (_says(text, structured) or _says(text, inner))]


def _flattened(value: Any) -> Iterator[Any]:
    if isinstance(value, list):
        for item in value:
            yield from _flattened(item)
    elif value is not None:
        yield value


def _says(text: str, value: Any) -> bool:
    try:
        return text == value or bool(from_json(text) == value)
    except ValueError:
        return False
