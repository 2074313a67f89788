"""The web page's files. They hold nothing of any flow, and so are served to anybody."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from pathlib import Path

from fastapi import Request, Response

from graphflow import visualize

_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
_OWN = Path(__file__).with_name("static")


def page_routes() -> dict[str, Callable[[Request], Awaitable[Response]]]:
    """A fixed table, so that no part of a request is ever made into a file's name."""
    files = {file.name: file.read_text(encoding="utf-8") for file in _OWN.iterdir() if file.suffix in _TYPES}
    files |= {"viewer.js": visualize.viewer_script(), "viewer.css": visualize.viewer_style()}
    return {"/" if name == "index.html" else f"/static/{name}": _serving(name, text) for name, text in files.items()}


def _serving(name: str, text: str) -> Callable[[Request], Awaitable[Response]]:
    async def serve(_: Request) -> Response:
        return Response(text, media_type=_TYPES[Path(name).suffix], headers={"Content-Security-Policy": _POLICY})

    return serve
