"""Long-term memory, on any shelf that can keep a user's texts and find them by word."""

import math
import time
import uuid
from collections.abc import Sequence
from typing import Protocol

from graphflow.engine.memories import Memory
from graphflow.engine.store import StoreError
from graphflow.stores.documents import Caller
from graphflow.stores.encoding import escape, unescape
from graphflow.stores.search import query_words

MAX_TEXT = 100_000
"""In characters. PostgreSQL indexes at most a megabyte of words for one text."""


class MemoryShelf(Protocol):
    def put(self, app: str, user: str, memory: Memory) -> None:
        """Add it as the user's newest, in place of any that has its id."""

    def search(self, app: str, user: str, words: Sequence[str], limit: int) -> list[Memory]: ...

    def all(self, app: str, user: str) -> list[Memory]: ...

    def delete(self, app: str, user: str, id: str | None) -> int: ...


class StoredMemories:
    def __init__(self, shelf: MemoryShelf, read: Caller, write: Caller) -> None:
        self._shelf = shelf
        self._read = read
        self._write = write

    async def add(
        self, app: str, user: str, text: str, embedding: Sequence[float] | None = None, *, id: str | None = None
    ) -> str:
        if len(_text(text, "A memory")) > MAX_TEXT:
            raise StoreError(f"A memory can have {MAX_TEXT:,} characters, and this has {len(text):,}. Split it up.")
        id = uuid.uuid4().hex if id is None else id
        memory = Memory(escape(id), text, time.time(), None if embedding is None else _vector(embedding))
        await self._write(lambda: self._shelf.put(escape(app), escape(user), memory))
        return id

    async def search(self, app: str, user: str, query: str, limit: int = 10) -> list[Memory]:
        def search() -> list[Memory]:
            words = query_words(_text(query, "A query"))
            if not words or limit <= 0:
                return []
            return _plain(self._shelf.search(escape(app), escape(user), words, min(limit, 2**31)))

        return await self._read(search)

    async def delete(self, app: str, user: str, id: str | None = None) -> int:
        return await self._write(lambda: self._shelf.delete(escape(app), escape(user), id and escape(id)))

    async def list(self, app: str, user: str) -> list[Memory]:
        return await self._read(lambda: _plain(self._shelf.all(escape(app), escape(user))))


def _plain(memories: Sequence[Memory]) -> list[Memory]:
    return [memory._replace(id=unescape(memory.id)) for memory in memories]


def _text(text: object, what: str) -> str:
    if not isinstance(text, str):
        raise StoreError(f"{what} must be a str, not {type(text).__name__}.")
    return text


def _vector(embedding: Sequence[float]) -> tuple[float, ...]:
    try:
        finite = all(map(math.isfinite, embedding))
    except TypeError:
        finite = False
    if not finite:
        raise StoreError("An embedding must be a flat sequence of finite numbers.")
    return tuple(map(float, embedding))
