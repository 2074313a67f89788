"""Serves flows over HTTP: an API, an AG-UI endpoint and a web page. See docs/serving.md."""

from graphflow.errors import needs_extra

with needs_extra("server", "Serving"):
    from graphflow.server.access import User
    from graphflow.server.app import FlowApp, create_app
    from graphflow.server.refusals import ServerError

__all__ = ["FlowApp", "ServerError", "User", "create_app"]
