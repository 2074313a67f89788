"""What each store costs by itself, with no engine: `python -m benchmarks.stores [sqlite] [postgresql] [valkey]`.

The servers are those of `.ci/services`, on loopback, syncing every commit. Each time is the best of five rounds.
"""

import asyncio
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from graphflow.engine.store import Extras, RunInfo, Store
from graphflow.stores import open_store
from tests.services import Postgres, Valkey

ROUNDS = 5
SMALL, LARGE = b"x" * 150, b"x" * 1200


async def fill(store: Store, session: str, count: int, payload: bytes) -> None:
    """One run: its first and last records also update the index."""
    lease = await store.acquire("bench", session, None)
    for number in range(count):
        extras = None
        if number in (0, count - 1):
            extras = Extras(RunInfo("bench", session, session, 1, "completed" if number else "running", time.time()))
        if (commit := lease.append(payload, extras)) is not None:
            await commit
    await lease.release()
    written = await store.session("bench", session)
    assert written is not None and written.seq == count


async def one_session(store: Store, name: str, count: int, payload: bytes) -> float:
    began = time.perf_counter()
    await fill(store, name, count, payload)
    return (time.perf_counter() - began) / count * 1e6


async def many_sessions(store: Store, name: str) -> tuple[float, float]:
    """Seconds for 100 sessions of 100 records, and the longest that a 1 ms timer was late meanwhile."""
    began, late = time.perf_counter(), 0.0
    work = asyncio.gather(*(fill(store, f"{name}-{number}", 100, SMALL) for number in range(100)))
    while not work.done():
        asleep = time.perf_counter()
        await asyncio.sleep(0.001)
        late = max(late, time.perf_counter() - asleep - 0.001)
    await work
    return time.perf_counter() - began, late


async def many_leases(store: Store) -> float:
    began = time.perf_counter()
    leases = await asyncio.gather(*(store.acquire("bench", f"held-{number}", None) for number in range(10_000)))
    await asyncio.gather(*(lease.release() for lease in leases))
    return time.perf_counter() - began


def bare_commit(count: int = 1000) -> float:
    """The floor: one insert and commit on a new SQLite file, WAL and FULL, on the calling thread."""
    with tempfile.TemporaryDirectory() as folder, closing(sqlite3.connect(f"{folder}/b", isolation_level=None)) as db:
        db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE records (record BLOB)")
        began = time.perf_counter()
        for _ in range(count):
            db.execute("INSERT INTO records VALUES (?)", (SMALL,))
        return (time.perf_counter() - began) / count * 1e6


@contextmanager
def database(kind: str) -> Iterator[str]:
    if kind == "sqlite":
        with tempfile.TemporaryDirectory() as folder:
            yield f"sqlite:///{folder}/runs.db"
    else:
        with {"postgresql": lambda: Postgres(fsync="on"), "valkey": lambda: Valkey(appendfsync="always")}[kind]() as on:
            yield on.url


async def new_store(kind: str, count: int, payload: bytes) -> float:
    with database(kind) as url:
        store = open_store(url)
        await store.sessions()
        took = await one_session(store, "one", count, payload)
        await store.close()
        return took


async def disk() -> float:
    with tempfile.TemporaryDirectory() as folder:
        store = open_store(f"sqlite:///{folder}/runs.db")
        await fill(store, "chat", 300, LARGE)
        await store.close()
        return sum(file.stat().st_size for file in Path(folder).iterdir()) / (300 * len(LARGE))


async def measure(kind: str) -> None:
    print(kind)
    small = [(await new_store(kind, 1000, SMALL), bare_commit()) for _ in range(ROUNDS)]
    print(f"  append, 150 B    {min(ours for ours, _ in small):8.0f} µs")
    print(f"  append, 1.2 KB   {min([await new_store(kind, 300, LARGE) for _ in range(ROUNDS)]):8.0f} µs")
    if kind == "sqlite":
        print(f"  bare commit      {min(bare for _, bare in small):8.0f} µs")
        print(f"  disk             {await disk():8.2f} times the payload")
    with database(kind) as url:
        store = open_store(url)
        took, late = min([await many_sessions(store, f"many{number}") for number in range(ROUNDS)])
        print(f"  100 sessions     {10_000 / took:8.0f} records/s, a timer at most {late * 1000:.1f} ms late")
        print(f"  10,000 leases    {await many_leases(store):8.2f} s to acquire and release")
        lease = await store.acquire("bench", "long", None)
        for _ in range(100_000):
            lease.append(SMALL)
        await lease.release()
        began = time.perf_counter()
        assert len(await store.read("bench", "long")) == 100_000
        print(f"  read 100,000     {time.perf_counter() - began:8.2f} s")
        await store.close()


if __name__ == "__main__":
    for chosen in sys.argv[1:] or ["sqlite", "postgresql", "valkey"]:
        asyncio.run(measure(chosen))
