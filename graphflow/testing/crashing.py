"""A store in memory that keeps records as JSON, as a database does, and can lose its process at any commit."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from typing import Any

from graphflow.engine.store import Extras, Lease, Payload, StoreError
from graphflow.stores.memory import MemoryStore


class Crash(StoreError):
    """Stands for the death of the process: nothing more is written until `restart`."""


class CrashingStore:
    """`dies_at` is asked before each commit."""

    keeps_objects = False

    def __init__(self, dies_at: Callable[[bytes], bool]) -> None:
        self._store = MemoryStore()
        self.dies_at = dies_at
        self.is_down = False

    def restart(self) -> None:
        self.is_down = False

    async def acquire(self, app: str, session: str, user: str | None, *, temporary: bool = False) -> Any:
        return _Lease(await self._store.acquire(app, session, user, temporary=temporary), self)

    async def try_acquire(self, app: str, session: str) -> Any:
        lease = await self._store.try_acquire(app, session)
        return lease and _Lease(lease, self)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)


class _Lease:
    def __init__(self, lease: Lease, store: CrashingStore) -> None:
        self._lease = lease
        self._store = store

    def append(self, payload: Payload, extras: Extras | None = None) -> Awaitable[None] | None:
        store = self._store
        if store.is_down or store.dies_at(payload):
            store.is_down = True
            raise Crash("the process has crashed")
        return self._lease.append(payload, extras)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._lease, name)
