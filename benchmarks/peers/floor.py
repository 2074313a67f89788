"""No framework: plain asyncio, one pydantic event per step, stdlib SQLite."""

import asyncio
import sqlite3
from functools import partial
from pathlib import Path

import workloads as w
from pydantic import BaseModel


class Event(BaseModel):
    node: str
    value: int
    text: str | None = None


async def increment(value: int, text: str | None = None) -> Event:
    return Event(node="increment", value=value + 1, text=text)


async def count_to(n: int) -> int:
    value = 0
    while value < n:
        value = (await increment(value)).value
    return value


async def loop(n: int, tmp_dir: Path) -> w.Run:
    return partial(count_to, n)


async def chain(n: int, tmp_dir: Path) -> w.Run:
    return w.sequentially(partial(count_to, w.CHAIN_NODES), n)


async def fanout(n: int, tmp_dir: Path) -> w.Run:
    async def double(item: int) -> Event:
        return Event(node="double", value=2 * item)

    async def run() -> int:
        events = await asyncio.gather(*map(double, range(n)))
        return sum(event.value for event in events)

    return run


async def concurrent(n: int, tmp_dir: Path) -> w.Run:
    async def once() -> int:
        value = 0
        for _ in range(w.CONCURRENT_NODES):
            await asyncio.sleep(w.CONCURRENT_SLEEP)
            value = (await increment(value)).value
        return value

    return w.simultaneously(once, n)


async def agent(n: int, tmp_dir: Path) -> w.Run:
    async def model(history: list[Event]) -> Event:
        value = history[-1].value
        return Event(node="call" if value < n else "answer", value=value)

    async def run() -> int:
        history = [Event(node="user", value=0)]
        while (reply := await model(history)).node == "call":
            history += [reply, await increment(reply.value)]
        return reply.value

    return run


async def durable(n: int, tmp_dir: Path, *, chat: bool = False, synchronous: str = "NORMAL") -> w.Run:
    db = sqlite3.connect(tmp_dir / "events.db")
    w.RESOURCES.callback(db.close)
    db.execute("PRAGMA journal_mode=WAL")
    db.execute(f"PRAGMA synchronous={synchronous}")
    db.execute("CREATE TABLE events (id INTEGER PRIMARY KEY, body TEXT)")

    async def run() -> int:
        history: list[Event] = []
        for value in range(n):
            event = await increment(value, w.message(value) if chat else None)
            history.append(event)
            db.execute("INSERT INTO events VALUES (NULL, ?)", [event.model_dump_json()])
            db.commit()
        return history[-1].value

    return run


if __name__ == "__main__":
    w.main(
        {
            "loop": loop,
            "chain": chain,
            "fanout": fanout,
            "concurrent": concurrent,
            "agent": agent,
            "durable": durable,
            "durable:full": partial(durable, synchronous="FULL"),
            "durable_chat": partial(durable, chat=True),
            "durable_chat:full": partial(durable, chat=True, synchronous="FULL"),
            "cold": loop,
        }
    )
