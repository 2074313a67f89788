"""What a store offers for long-term memory: texts that belong to one user of an application, across sessions."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Memory(NamedTuple):
    """`score` is set by a search: higher is better, and it compares only within that search."""

    id: str
    text: str
    created: float
    embedding: tuple[float, ...] | None = None
    score: float = 0.0


class Memories(Protocol):
    """No call returns or changes a memory of another user or application."""

    async def add(
        self, app: str, user: str, text: str, embedding: Sequence[float] | None = None, *, id: str | None = None
    ) -> str:
        """Keep a text and return its id. A given `id` replaces the memory that has it, so a retry adds no copy."""

    async def search(self, app: str, user: str, query: str, limit: int = 10) -> list[Memory]:
        """The memories that share a word with the query, best first. Case, accents and punctuation do not count."""

    async def list(self, app: str, user: str) -> list[Memory]:
        """Every memory of the user, with its embedding, oldest first."""

    async def delete(self, app: str, user: str, id: str | None = None) -> int:
        """Forget one memory, or with no `id` all of the user's. Returns how many went."""
