"""`AgentMemory`: what an application remembers of a user, across sessions."""

from __future__ import annotations

import hashlib
import heapq
import inspect
import math
import operator
from collections.abc import Awaitable, Callable, Sequence

from graphflow.engine.activation import Activation, Provider
from graphflow.engine.faults import FinalError
from graphflow.engine.memories import Memories, Memory
from graphflow.engine.threads import in_thread
from graphflow.graph import hints
from graphflow.resources.binding import Binding, MissingResource

Embedder = Callable[[str], Sequence[float] | Awaitable[Sequence[float]]]
"""Turns a text into a vector. A plain function runs in a thread."""


class AgentMemoryError(FinalError, ValueError):
    """The memory cannot be used in that way."""


class AgentMemory:
    """Unlike state, a memory is stored at once, and stays if the step then fails."""

    def __init__(self, memories: Memories, app: str, user: str, embedder: Embedder | None = None) -> None:
        self._memories = memories
        self._owner = app, user
        self._embedder = embedder

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        supplies = binding.supplies
        if supplies.embedder is not None and not callable(supplies.embedder):
            raise MissingResource("Runner(embedder=...) must be a function from a text to a list of numbers.")

        def provide(activation: Activation) -> AgentMemory:
            if activation.run.user is None:
                raise AgentMemoryError("AgentMemory belongs to a user, and this run has none; pass user= (or --user)")
            return cls(supplies.store.memories, supplies.app, activation.run.user, supplies.embedder)

        return provide

    async def add(self, text: str) -> str:
        """Remember a text, and return its id. The same text is kept once, so a retry or a resume adds no copy."""
        if not isinstance(text, str) or not text.strip():
            raise AgentMemoryError("a memory must be a text that is not empty")
        digest = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:32]
        embedding = await _embed(self._embedder, text) if self._embedder else None
        return await self._memories.add(*self._owner, text, embedding, id=digest)

    async def search(self, query: str, limit: int = 5) -> list[Memory]:
        """The best matches first, each with `id`, `text`, `created` and `score`."""
        if self._embedder is None:
            return await self._memories.search(*self._owner, query, limit)
        memories = await self.get_all() if query.strip() and limit > 0 else []
        if not memories:
            return []
        asked = await _embed(self._embedder, query)
        for index, memory in enumerate(memories):
            # It was added with no embedder or with another one, and would otherwise never be found.
            if memory.embedding is None or len(memory.embedding) != len(asked):
                memories[index] = memory._replace(embedding=await _embed(self._embedder, memory.text))
        return await in_thread(_nearest, memories, asked, limit)

    async def get_all(self) -> list[Memory]:
        """Oldest first."""
        return await self._memories.list(*self._owner)

    async def delete(self, memory: Memory | str) -> bool:
        """Forget a memory, given as found or by its id. False if there was none."""
        wanted = memory.id if isinstance(memory, Memory) else memory
        if not isinstance(wanted, str) or not wanted:
            raise AgentMemoryError("delete takes a memory or its id; delete_all forgets them all")
        return await self._memories.delete(*self._owner, wanted) > 0

    async def delete_all(self) -> int:
        return await self._memories.delete(*self._owner)


async def _embed(embedder: Embedder, text: str) -> tuple[float, ...]:
    made = embedder(text) if hints.is_async(embedder) else await in_thread(embedder, text)
    numbers = await made if inspect.isawaitable(made) else made
    try:
        vector = tuple(map(float, numbers))
    except (TypeError, ValueError):
        vector = ()
    if not vector or not all(map(math.isfinite, vector)):
        raise AgentMemoryError("the embedder must return a flat list of finite numbers for one text")
    return vector


def _nearest(memories: Sequence[Memory], asked: Sequence[float], limit: int) -> list[Memory]:
    """By cosine. Of equal ones the newest comes first."""
    length = math.hypot(*asked)

    def scored(memory: Memory) -> Memory:
        vector = memory.embedding or ()
        scale = length * math.hypot(*vector)
        return memory._replace(score=sum(map(operator.mul, asked, vector)) / scale if scale else 0.0)

    return heapq.nlargest(limit, map(scored, reversed(memories)), key=operator.attrgetter("score"))
