"""A real MCP server for the tests. It speaks stdio or, given the descriptor of a bound socket, streamable HTTP."""

import json
import os
import socket
import sys

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import CallToolResult, TextContent

server = MCPServer("shop", log_level="CRITICAL")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="shop.order")
def order() -> str:
    raise ToolError("Sold out.")


@server.tool()
def reserve() -> CallToolResult:
    said = [TextContent(type="text", text="Not now.")]
    return CallToolResult(content=said, structured_content={"retry_in": 5}, is_error=True)


@server.tool()
def picture() -> Image:
    return Image(data=b"\x89PNG", format="png")


@server.tool()
def about(ctx: Context) -> dict[str, str | int | None]:
    headers = getattr(ctx.request_context.request, "headers", {})
    given = {name: os.environ.get(name) for name in ("GIVEN", "PRIVATE")}
    return {"pid": os.getpid(), "token": headers.get("x-token"), **given}


@server.tool()
def names() -> list[list[str | float]]:
    return [["ann", "7"], [5]]


@server.tool()
def rows() -> CallToolResult:
    found = {"rows": [1], "artifacts": ["build.zip"]}
    texts = [TextContent(text=text) for text in (json.dumps(found), "Only the first row.")]
    return CallToolResult(content=[*texts, Image(data=b"x", format="png").to_image_content()], structured_content=found)


@server.tool()
def die() -> None:
    os._exit(1)


if __name__ == "__main__":
    if len(sys.argv) == 1:
        server.run()
    else:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="critical")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
