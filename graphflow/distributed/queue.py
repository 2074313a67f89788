"""An application's task queue on Temporal: connecting to it, and putting runs in it."""

from __future__ import annotations

import asyncio
import hashlib
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.service import RPCError

from graphflow.distributed.workflow import WAKE, Job, RunWorkflow
from graphflow.engine.store import Letter, Store
from graphflow.errors import GraphflowError

_TIMEOUT = timedelta(seconds=10)
_CALLS_AT_ONCE = 16
"""The rest of a burst waits here, where no timeout is running."""
_ADDRESS = re.compile(r"(\[[\w:.%]+\]|[\w.-]+):\d{1,5}")


class QueueError(GraphflowError):
    """Temporal cannot be used as it was given."""


class Queue:
    """It connects on first use. The namespace, TLS and API key come from Temporal's own environment variables."""

    name: str
    client: Client

    def __init__(self, temporal: str | Client, store: Store, app: str, patience: float) -> None:
        if isinstance(temporal, Client):
            self.address = temporal.service_client.config.target_host
        elif isinstance(temporal, str) and _ADDRESS.fullmatch(temporal):
            self.address = temporal
        else:
            raise QueueError("Temporal is given as HOST:PORT, such as localhost:7233, or as a temporalio Client.")
        self.patience = patience
        self._temporal = temporal
        self._store = store
        self._app = app
        self._connecting = asyncio.Lock()
        self._calls = asyncio.Semaphore(_CALLS_AT_ONCE)

    async def identify(self) -> None:
        """Learn the queue's `name`. It needs only the store."""
        if not hasattr(self, "name"):
            self.name = f"graphflow/{_plain(self._app)}/{await _identity(self._store, self._app)}"

    async def connect(self) -> None:
        async with self._connecting:
            if hasattr(self, "client"):
                return
            await self.identify()
            if isinstance(self._temporal, Client):
                self.client = self._temporal
                return
            with self.explained():
                settings: Any = ClientConfig.load_client_connect_config(disable_file=True)
                self.client = await Client.connect(**settings | {"target_host": self.address})

    async def check(self) -> None:
        """Connect, and raise if the namespace is not there or not open to us."""
        await self.connect()
        with self.explained():
            request = DescribeNamespaceRequest(namespace=self.client.namespace)
            await self.client.workflow_service.describe_namespace(request, timeout=_TIMEOUT)

    async def wake(self, session: str, run: str, trace: dict[str, str]) -> None:
        """See to it that a worker looks at the run after this moment."""
        job = Job(session, run, self.patience, True, trace)
        await self._start(job, start_signal=WAKE, start_signal_args=[job])

    async def ensure(self, session: str, run: str) -> None:
        """Put the run in the queue, unless it is there."""
        await self._start(Job(session, run, self.patience))

    @contextmanager
    def explained(self) -> Iterator[None]:
        try:
            yield
        except (RPCError, RuntimeError) as error:  # the client's core raises RuntimeError
            raise QueueError(f"Temporal at {self.address} cannot be used: {error}") from error

    async def _start(self, job: Job, **signal: Any) -> None:
        await self.connect()
        async with self._calls:
            with self.explained():
                await self.client.start_workflow(
                    RunWorkflow.run,
                    job,
                    id=f"{self.name}/{_plain(job.run)}",
                    task_queue=self.name,
                    id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                    rpc_timeout=_TIMEOUT,
                    **signal,
                )


async def _identity(store: Store, app: str) -> str:
    """Tells stores apart, so that staging's worker is never given a run of production's.

    It is kept as a letter, since only those are written once, in a session whose name no caller can choose.
    """
    await store.post(app, "", Letter("identity", os.urandom(6).hex().encode()))
    (letter,) = await store.inbox(app, "")
    return bytes(letter.payload).decode()


def _plain(name: str) -> str:
    """The name itself if it suits Temporal's ids, and otherwise its hash."""
    if re.fullmatch(r"[\w.@:-]{1,100}", name, re.ASCII):
        return name
    return "#" + hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:32]
