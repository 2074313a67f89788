"""Named JSON documents, on any shelf that can keep bytes by name."""

import json
from collections.abc import Awaitable, Callable
from typing import Any, Protocol, TypeVar

from graphflow.engine.store import StoreError
from graphflow.stores.encoding import escape, unescape

T = TypeVar("T")


class Caller(Protocol):
    """Runs blocking work wherever the store runs such work."""

    def __call__(self, work: Callable[[], T], /) -> Awaitable[T]: ...


class DocumentShelf(Protocol):
    def put(self, app: str, kind: str, name: str, content: bytes) -> None: ...

    def get(self, app: str, kind: str, name: str) -> bytes | None: ...

    def all(self, app: str, kind: str) -> dict[str, bytes]: ...

    def delete(self, app: str, kind: str, name: str) -> bool: ...


class StoredDocuments:
    def __init__(self, shelf: DocumentShelf, read: Caller, write: Caller) -> None:
        self._shelf = shelf
        self._read = read
        self._write = write

    async def put(self, app: str, kind: str, name: str, value: Any) -> None:
        try:
            content = json.dumps(value, allow_nan=False).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise StoreError(f"The {kind} {name!r} is not JSON: {error}.") from error
        if json.loads(content) != value:
            raise StoreError(f"The {kind} {name!r} would not read back equal: JSON has no tuples, and only str keys.")
        await self._write(lambda: self._shelf.put(escape(app), escape(kind), escape(name), content))

    async def get(self, app: str, kind: str, name: str) -> Any | None:
        content = await self._read(lambda: self._shelf.get(escape(app), escape(kind), escape(name)))
        return None if content is None else _parse(kind, name, content)

    async def list(self, app: str, kind: str) -> dict[str, Any]:
        stored = await self._read(lambda: self._shelf.all(escape(app), escape(kind)))
        found = {unescape(name): content for name, content in stored.items()}
        return {name: _parse(kind, name, found[name]) for name in sorted(found)}

    async def delete(self, app: str, kind: str, name: str) -> bool:
        return await self._write(lambda: self._shelf.delete(escape(app), escape(kind), escape(name)))


def _parse(kind: str, name: str, content: bytes) -> Any:
    try:
        return json.loads(content)
    except ValueError as error:
        raise StoreError(f"The stored {kind} {name!r} is damaged: it is not JSON. Save it again.") from error
