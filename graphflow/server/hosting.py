"""Runs an application under uvicorn until a signal, and then leaves every run resumable."""

from __future__ import annotations

import asyncio
import os
import socket
import threading
from collections.abc import Callable
from types import FrameType

import uvicorn

from graphflow.server.app import FlowApp
from graphflow.server.refusals import ServerError, log

_READERS_SECONDS = 2
_PATIENCE_SECONDS = 10


def listen(host: str, port: int) -> socket.socket:
    try:
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(address[:2], family=family, backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise ServerError(f"cannot listen on {host}, port {port}: {reason}. Choose another --port or --host.") from None
    # Connections inherit this. Without it a small frame can wait 40 ms for the last one's acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def host(app: FlowApp, listener: socket.socket, on_ready: Callable[[], None]) -> None:
    async def serve() -> None:
        # Entered here, so that a store that cannot be opened is an error of ours and not a traceback of uvicorn's.
        async with app.lifespan():
            on_ready()
            await _Server(config).serve([listener])

    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=_READERS_SECONDS,
    )
    asyncio.run(serve())


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Leaving at once is a crash, which the journal is made for, and the only way past a node stuck in a thread."""
        if self.should_exit:
            os._exit(1)
        self.should_exit = True
        timer = threading.Timer(_PATIENCE_SECONDS, _give_up)
        timer.daemon = True
        timer.start()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for open responses, and a stream is open for as long as its run goes on.
        assert isinstance(self.config.app, FlowApp)
        await self.config.app.state.service.interrupt()
        await super().shutdown(sockets)


def _give_up() -> None:
    log.warning("A node did not stop within %d seconds. Its run will be resumed at the next start.", _PATIENCE_SECONDS)
    os._exit(1)
