"""The stores, chosen by URL. A database's client is imported only when its store is asked for."""

import os

from graphflow.engine.store import Store, StoreError
from graphflow.stores.memory import MemoryStore

__all__ = ["MemoryStore", "Store", "StoreError", "open_store"]


def open_store(store: str | Store | None = None) -> Store:
    """The store that a URL names, a new one in memory for None, or the store given. It connects on first use."""
    if store is None or store == "memory://":
        return MemoryStore()
    if isinstance(store, str):
        from graphflow.stores.urls import open_durable

        return open_durable(store)
    if not hasattr(store, "try_acquire") or isinstance(store, type):
        hint = f" For a SQLite file, write 'sqlite:///{store}'." if isinstance(store, os.PathLike) else ""
        raise StoreError(f"A store is a URL or a Store object, not {type(store).__name__}.{hint}")
    return store
