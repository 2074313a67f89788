"""Documents and long-term memories in Valkey or Redis, which have no full-text search of their own."""

import json
from collections.abc import Sequence

from graphflow.engine.memories import Memory
from graphflow.stores.search import rank
from graphflow.stores.valkey_server import ValkeyServer

_CLEAR = "local count = redis.call('HLEN', ARGV[1]); redis.call('UNLINK', ARGV[1]); return count"


class ValkeyDocuments:
    def __init__(self, server: ValkeyServer) -> None:
        self._server = server

    def put(self, app: str, kind: str, name: str, content: bytes) -> None:
        self._server.call("HSET", self._server.key("documents", app, kind), name, content)

    def get(self, app: str, kind: str, name: str) -> bytes | None:
        return self._server.fields(self._server.key("documents", app, kind), [name])[0]

    def all(self, app: str, kind: str) -> dict[str, bytes]:
        found = self._server.call("HGETALL", self._server.key("documents", app, kind))
        return {name.decode(): content for name, content in found.items()}

    def delete(self, app: str, kind: str, name: str) -> bool:
        return bool(self._server.call("HDEL", self._server.key("documents", app, kind), name))


class ValkeyMemories:
    def __init__(self, server: ValkeyServer) -> None:
        self._server = server

    def put(self, app: str, user: str, memory: Memory) -> None:
        order = self._server.call("INCR", self._server.key("remembered"))
        stored = json.dumps([order, memory.id, memory.text, memory.created, memory.embedding])
        self._server.call("HSET", self._server.key("memories", app, user), memory.id, stored)

    def search(self, app: str, user: str, words: Sequence[str], limit: int) -> list[Memory]:
        return rank(self.all(app, user), words, limit)

    def all(self, app: str, user: str) -> list[Memory]:
        found = sorted(map(json.loads, self._server.call("HVALS", self._server.key("memories", app, user))))
        return [
            Memory(id, text, created, None if vector is None else tuple(vector))
            for _, id, text, created, vector in found
        ]

    def delete(self, app: str, user: str, id: str | None) -> int:
        key = self._server.key("memories", app, user)
        return int(self._server.script(_CLEAR, [key]) if id is None else self._server.call("HDEL", key, id))
