"""The in-memory store's documents and long-term memories."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from graphflow.engine.memories import Memory
from graphflow.stores.documents import StoredDocuments
from graphflow.stores.memories import StoredMemories
from graphflow.stores.search import rank

T = TypeVar("T")


class _Documents:
    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], dict[str, bytes]] = {}

    def put(self, app: str, kind: str, name: str, content: bytes) -> None:
        self._kept.setdefault((app, kind), {})[name] = content

    def get(self, app: str, kind: str, name: str) -> bytes | None:
        return self.all(app, kind).get(name)

    def all(self, app: str, kind: str) -> dict[str, bytes]:
        return self._kept.get((app, kind), {})

    def delete(self, app: str, kind: str, name: str) -> bool:
        return self.all(app, kind).pop(name, None) is not None


class _Memories:
    def __init__(self) -> None:
        self._kept: dict[tuple[str, str], dict[str, Memory]] = {}

    def put(self, app: str, user: str, memory: Memory) -> None:
        self.delete(app, user, memory.id)
        self._kept.setdefault((app, user), {})[memory.id] = memory

    def search(self, app: str, user: str, words: Sequence[str], limit: int) -> list[Memory]:
        return rank(self.all(app, user), words, limit)

    def all(self, app: str, user: str) -> list[Memory]:
        return list(self._kept.get((app, user), {}).values())

    def delete(self, app: str, user: str, id: str | None) -> int:
        if id is None:
            return len(self._kept.pop((app, user), ()))
        return int(self._kept.get((app, user), {}).pop(id, None) is not None)


async def _here(work: Callable[[], T]) -> T:
    return work()


def new_documents() -> StoredDocuments:
    return StoredDocuments(_Documents(), _here, _here)


def new_memories() -> StoredMemories:
    return StoredMemories(_Memories(), _here, _here)
