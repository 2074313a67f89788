"""The stores, chosen by URL. A database's client is imported only when its store is asked for."""

from graphflow.engine.store import Store, StoreError
from graphflow.stores.memory import MemoryStore

__all__ = ["MemoryStore", "Store", "StoreError", "open_store"]


def open_store(store: str | Store | None = None) -> Store:
    """The store that a URL names, a new one in memory for None, or the store given. It connects on first use."""
    if store is None or store == "memory://":
        return MemoryStore()
    if not isinstance(store, str):
        return store
    raise StoreError("A store's URL must be memory://.")
