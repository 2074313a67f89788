"""What a store keeps and lets go of, over time, threads and event loops."""

import asyncio
import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from graphflow.engine.store import Extras, StoreError
from graphflow.stores import MemoryStore, open_store
from graphflow.testing.store_cases import APP, commit, records, run_info, write


class Payload:
    pass


async def temporary_run(store, name, status="completed", payload=None):
    lease = await store.acquire(APP, name, None, temporary=True)
    assert lease.append(payload, Extras(run_info(name, name, status=status))) is None
    await lease.release()
    return lease


async def many_more(store):
    for number in range(200):
        await temporary_run(store, f"filler{number}")


async def test_the_memory_store_keeps_the_very_object():
    store, payload = MemoryStore(), Payload()
    await temporary_run(store, "s", payload=payload)
    assert (await store.read(APP, "s"))[0] is payload


async def test_finished_temporary_sessions_are_forgotten_but_for_the_latest_few():
    store, payload = MemoryStore(), Payload()
    alive = weakref.ref(payload)
    await temporary_run(store, "old", payload=payload)
    del payload
    await many_more(store)
    assert alive() is None
    assert await store.run(APP, "old") is None
    assert await store.run(APP, "filler199") is not None
    assert len(await store.sessions()) == len(await store.runs(APP)) < 50


async def test_a_temporary_session_stays_while_it_is_referenced_paused_or_named():
    store = MemoryStore()
    lease = await temporary_run(store, "referenced")
    await temporary_run(store, "paused", "paused")
    await temporary_run(store, "named")
    await write(store, "named", 2)
    await many_more(store)
    assert {"referenced", "paused", "named"} <= {session.id for session in await store.sessions()}
    del lease
    await temporary_run(store, "paused", "completed")
    await many_more(store)
    assert {session.id for session in await store.sessions() if "filler" not in session.id} == {"named"}


@pytest.fixture(params=["memory", "sqlite"])
def store(request, sqlite_url):
    store = open_store(sqlite_url if request.param == "sqlite" else None)
    yield store
    asyncio.run(store.close())


async def write_five(store):
    await asyncio.gather(*(write(store, "s", number) for number in range(5)))


def test_a_store_serves_one_event_loop_after_another(store):
    for _ in range(3):
        asyncio.run(write_five(store))
    assert asyncio.run(store.read(APP, "s")) == records(*range(5)) * 3


def test_a_store_serves_event_loops_in_several_threads(store):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: asyncio.run(write_five(store)), range(20)))
    assert sorted(asyncio.run(store.read(APP, "s"))) == sorted(records(*range(5)) * 20)


async def test_closing_commits_what_is_queued_ends_the_leases_and_allows_later_use(store_url, opened):
    store = opened(store_url)
    lease = await store.acquire(APP, "s", None)
    lease.append(records(1)[0])
    await store.close()
    with pytest.raises(StoreError, match="closed"):
        await commit(lease, 2)
    await (await opened(store_url).try_acquire(APP, "s")).release()
    await lease.release()
    await write(store, "s", 3)
    assert await store.read(APP, "s") == records(1, 3)


async def test_a_write_that_meets_a_close_from_another_thread_fails_and_does_not_hang(sqlite_url, monkeypatch):
    store, loop = open_store(sqlite_url), asyncio.get_running_loop()
    lease = await store.acquire(APP, "s", None)

    def close_first():
        monkeypatch.undo()
        with ThreadPoolExecutor(1) as thread:
            thread.submit(asyncio.run, store.close()).result()
        return loop.create_future()

    monkeypatch.setattr(loop, "create_future", close_first)
    with pytest.raises(StoreError, match="closed"):
        lease.append(b"1")


async def test_many_threads_that_read_artifacts_open_few_connections(postgresql_url, opened, monkeypatch):
    store, connections = opened(postgresql_url), []
    await write(store, "s", 1, Extras(blobs={"hash": b"content"}))
    connect, together = store.backend.database.connect, threading.Barrier(20)
    monkeypatch.setattr(store.backend.database, "connect", lambda: connections.append(1) or connect())

    def read(_):
        together.wait()
        return store.blob(APP, "s", "hash")

    with ThreadPoolExecutor(20) as threads:
        assert set(threads.map(read, range(20))) == {b"content"}
    assert len(connections) <= 2


@pytest.mark.parametrize("closed", [True, False])
async def test_a_store_that_is_closed_or_dropped_leaves_no_thread(sqlite_url, closed):
    before, store = set(threading.enumerate()), open_store(sqlite_url)
    await write(store, "s", 1)
    await store.sessions()
    started = set(threading.enumerate()) - before
    if closed:
        await store.close()
    else:
        del store
        await asyncio.sleep(0)
        gc.collect()
    for thread in started:
        thread.join(30)
    assert started
    assert not any(thread.is_alive() for thread in started)


async def test_a_small_sqlite_store_takes_little_more_room_than_its_records(sqlite_url, tmp_path):
    store = open_store(sqlite_url)
    lease = await store.acquire(APP, "s", None)
    for _ in range(300):
        await lease.append(b"1" * 1200)
    await store.close()
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) < 1.7 * 300 * 1200


async def test_a_store_that_was_in_use_before_a_fork_says_so_in_the_child(sqlite_url, opened, monkeypatch):
    store = opened(sqlite_url)
    await write(store, "s", 1)
    await store.acquire(APP, "held", None)
    with monkeypatch.context() as child:
        child.setattr("os.getpid", lambda: 0)
        for session in ("s", "s", "held"):
            with pytest.raises(StoreError, match="Open it after the fork"):
                await asyncio.wait_for(write(store, session, 2), 30)
