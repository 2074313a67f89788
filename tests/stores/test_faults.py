"""Damage, newer formats, outages and full disks give clear errors, and leave what was committed readable."""

import asyncio
import sqlite3
from contextlib import closing
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
import valkey

from graphflow.engine.store import Checkpoint, DamagedRecord, Extras, LeaseLost, StoreError
from graphflow.testing.store_cases import APP, commit, holding, record, records, run_info, write
from tests.services import Postgres, Valkey, with_options


def tamper(url, sql, command):
    """Change a store behind its back, with a statement or, given the client and the prefix, a Valkey command."""
    address, options = url.partition("?")[0], parse_qs(urlsplit(url).query)
    if url.startswith("sqlite"):
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)) as db:
            db.execute(sql.replace("UPDATE graphflow_format SET version", "PRAGMA user_version"))
    elif url.startswith("postgresql"):
        with psycopg.connect(address, options=f"-c search_path={options['schema'][0]}") as db:
            db.execute(sql)
    else:
        with valkey.Valkey.from_url(address) as client:
            command(client, options["prefix"][0])


async def five_records(store):
    async with holding(store, "order-7") as lease:
        for seq in range(1, 6):
            await commit(lease, seq, Extras(run_info("order-7", "r")))


@pytest.mark.parametrize("seq", [1, 3, 5])
async def test_a_missing_record_is_named(store_url, opened, seq):
    store = opened(store_url)
    await five_records(store)
    tamper(
        store_url,
        f"DELETE FROM graphflow_records WHERE id & 255 = {seq}",
        lambda client, prefix: client.hdel(f"{prefix}:records:{APP}:order-7", seq),
    )
    with pytest.raises(DamagedRecord, match=f"Record {seq} of session 'order-7' is missing"):
        await store.read(APP, "order-7")
    assert await store.read(APP, "order-7", until=seq - 1) == records(*range(1, seq))


async def test_a_sound_record_in_the_wrong_place_is_named(store_url, opened):
    store = opened(store_url)
    await five_records(store)
    tamper(
        store_url,
        "UPDATE graphflow_records SET record = (SELECT record FROM graphflow_records WHERE id & 255 = 2) "
        "WHERE id & 255 = 3",
        lambda client, prefix: client.hset(key := f"{prefix}:records:{APP}:order-7", 3, client.hget(key, 2)),
    )
    with pytest.raises(DamagedRecord, match="Record 3 of session 'order-7' is damaged"):
        await store.read(APP, "order-7")
    assert await store.read(APP, "order-7", after=3) == records(4, 5)


async def test_a_byte_changed_in_the_file_is_named(sqlite_url, opened):
    store, file = opened(sqlite_url), Path(sqlite_url.removeprefix("sqlite:///"))
    await five_records(store)
    await write(store, "other", 0, Extras(blobs={"hash": b"an artifact"}))
    await store.close()
    file.write_bytes(file.read_bytes().replace(record(4), record(9)).replace(b"an artifact", b"an artefact"))
    with pytest.raises(DamagedRecord, match="Record 4 of session 'order-7' is damaged"):
        await store.read(APP, "order-7")
    with pytest.raises(DamagedRecord, match="artifact of session 'other' is damaged"):
        store.blob(APP, "other", "hash")


async def test_a_file_that_was_cut_short_is_called_damaged(sqlite_url, opened):
    store, file = opened(sqlite_url), Path(sqlite_url.removeprefix("sqlite:///"))
    await five_records(store)
    await store.close()
    file.write_bytes(file.read_bytes()[:10_000])
    with pytest.raises(StoreError, match=r"runs\.db is damaged"):
        await opened(sqlite_url).read(APP, "order-7")


async def test_a_newer_format_is_refused(store_url, opened):
    await five_records(opened(store_url))
    tamper(store_url, "UPDATE graphflow_format SET version = 2", lambda client, key: client.set(f"{key}:format", 2))
    store = opened(store_url)
    for use in (store.sessions(), store.acquire(APP, "s", None), store.documents.put(APP, "profile", "p", 1)):
        with pytest.raises(StoreError, match=r"format 2, from a newer graphflow.*Upgrade"):
            await use


@pytest.mark.parametrize("kind", [Postgres, Valkey])
async def test_a_server_that_goes_away_fails_the_append_and_works_when_it_is_back(kind, start_server, opened):
    server = start_server(kind)
    url = server.url.replace("graphflow@", "graphflow:hunter2@")
    store, other = opened(url), opened(url)
    await write(other, "idle", 1)
    lease = await store.acquire(APP, "s", None)
    await commit(lease, 1)
    server.kill()
    for use in (commit(lease, 2), store.read(APP, "s"), store.acquire(APP, "t", None)):
        with pytest.raises(StoreError, match=f"store at 127.0.0.1:{server.port}") as caught:
            await use
        assert "hunter2" not in str(caught.value)
    server.start()
    with pytest.raises(StoreError):
        await commit(lease, 3)
    await lease.release()
    await write(other, "s", 4)  # Its connection is from before the crash.
    await write(store, "t", 1)
    assert await store.read(APP, "s") == records(1, 4)


@pytest.mark.parametrize("kind", [Postgres, Valkey])
async def test_a_release_that_missed_the_server_is_made_up_for(kind, start_server, opened):
    server = start_server(kind)
    store = opened(with_options(server.url, lease=2))
    kept, released = await store.acquire(APP, "kept", None), await store.acquire(APP, "released", None)
    server.kill()
    await released.release()
    server.start()
    await write(opened(server.url), "released", 1)
    await commit(kept, 1)
    assert await store.read(APP, "kept") == await store.read(APP, "released") == records(1)


@pytest.mark.parametrize("kept", [0, 1])
async def test_a_server_that_lost_its_latest_commits_takes_no_record_after_the_gap(store_url, opened, kept):
    def roll_back(client, prefix):
        client.hdel(f"{prefix}:records:{APP}:s", kept + 1)
        key = f"{prefix}:session:{APP}:s"
        client.hset(key, "seq", kept) if kept else client.hdel(key, "seq")

    store = opened(store_url)
    async with holding(store, "s") as lease:
        for seq in range(1, kept + 2):
            await commit(lease, seq)
        tamper(store_url, f"DELETE FROM graphflow_records WHERE id & 255 > {kept}", roll_back)
        outcomes = await asyncio.gather(lease.append(record(7)), lease.append(record(8)), return_exceptions=True)
        assert [type(each) for each in outcomes] == [LeaseLost, LeaseLost]
    await write(store, "s", 9)
    assert await store.read(APP, "s") == records(*range(1, kept + 1), 9)


async def test_a_valkey_that_has_become_a_replica_is_connected_to_afresh(start_server, opened):
    server, primary = start_server(Valkey), start_server(Valkey)
    store = opened(server.url + "?client_name=ours")
    await store.documents.put(APP, "profile", "p", 1)
    with valkey.Valkey.from_url(server.url) as client:
        client.replicaof("127.0.0.1", primary.port)
        before = {each["id"] for each in client.client_list() if each["name"] == "ours"}
        with pytest.raises(StoreError, match="read-only replica"):
            await store.acquire(APP, "s", None)
        client.replicaof("NO", "ONE")
        await write(store, "s", 1)
        assert before
        assert before.isdisjoint(each["id"] for each in client.client_list())


async def test_a_locked_postgresql_table_is_waited_for_once_by_a_batch(postgresql_url, opened, monkeypatch):
    monkeypatch.setattr("graphflow.stores.postgresql.LOCK_WAIT", 0.05)
    store, batches = opened(postgresql_url), []
    leases = [await store.acquire(APP, f"s{number}", None) for number in range(20)]
    append = store.backend.append
    monkeypatch.setattr(store.backend, "append", lambda appends: (batches.append(len(appends)), append(appends)))
    with psycopg.connect(postgresql_url.partition("?")[0]) as db:
        db.execute(f"LOCK TABLE {postgresql_url.partition('schema=')[2]}.graphflow_records")
        outcomes = await asyncio.gather(*(lease.append(b"1") for lease in leases), return_exceptions=True)
    assert all("locked by another process" in str(each) for each in outcomes)
    assert sum(batches) == len(leases)


async def test_a_damaged_memory_is_a_store_error(store_url, opened):
    store = opened(store_url)
    await store.memories.add(APP, "ada", "tea", [1.0], id="m")
    tamper(
        store_url,
        "UPDATE graphflow_memories SET embedding = content",
        lambda client, prefix: client.hset(f"{prefix}:memories:{APP}:ada", "m", "tea"),
    )
    with pytest.raises(StoreError, match="could not read"):
        await store.memories.list(APP, "ada")


async def test_a_sqlite_file_that_goes_away_is_not_written_to_or_made_anew(tmp_path, opened):
    folder = tmp_path / "data"
    store = opened(f"sqlite:///{folder}/runs.db")
    async with holding(store, "s") as lease:
        await commit(lease, 1)
        folder.rename(tmp_path / "away")
        with pytest.raises(StoreError, match="was moved or deleted"):
            await commit(lease, 2)
    assert not folder.exists()
    (tmp_path / "away").rename(folder)
    await write(store, "s", 3)
    assert await store.read(APP, "s") == records(1, 3)


async def test_a_file_that_cannot_grow_fails_the_append_and_keeps_the_rest(sqlite_url, spawn, opened):
    writer = spawn("fill", sqlite_url)
    assert "disk may be full" in writer.hear()
    committed, readable = map(int, writer.hear().split())
    assert writer.hear() == "done"
    assert committed == readable > 0
    assert await opened(sqlite_url).read("app", "s") == [b"1" * 10_000] * committed + [b"2"]


async def test_a_full_sqlite_database_says_so(sqlite_url, opened):
    store = opened(sqlite_url)
    await write(store, "s", 1)
    store.backend.database.query("PRAGMA max_page_count = 1")  # SQLite then reports what it does for a full disk.
    with pytest.raises(StoreError, match="the disk is full"):
        await write(store, "s", "x" * 100_000)
    assert await store.read(APP, "s") == records(1)


async def test_a_full_valkey_fails_the_append_and_keeps_the_rest(start_server, opened):
    server = start_server(Valkey)
    store = opened(server.url)
    with valkey.Valkey.from_url(server.url) as client:
        async with holding(store, "s") as lease:
            await commit(lease, 1)
            client.config_set("maxmemory", 1)
            with pytest.raises(StoreError, match="memory is full"):
                await commit(lease, 2)
        assert await opened(server.url).read(APP, "s") == records(1)
        client.config_set("maxmemory", 0)
    await write(store, "s", 3)
    assert await store.read(APP, "s") == records(1, 3)


async def test_a_full_valkey_lets_sessions_be_pruned_and_deleted(start_server, opened):
    server = start_server(Valkey)
    store = opened(server.url)
    await five_records(store)
    with valkey.Valkey.from_url(server.url) as client:
        client.config_set("maxmemory", 1)
    lease = await opened(server.url).try_acquire(APP, "order-7")
    await lease.prune(Checkpoint(5, b"{}"))
    assert (await store.session(APP, "order-7")).first == 6
    await lease.delete()
    assert await store.sessions() == []


async def test_what_cannot_be_stored_fails_only_its_own_session(store_url, opened):
    store = opened(store_url)
    async with holding(store, "bad") as bad, holding(store, "good") as good:
        pending = good.append(record(1))
        with pytest.raises(StoreError, match="Record 1 of session 'bad' cannot be stored"):
            bad.append("not bytes")
        with pytest.raises(StoreError):
            await commit(bad, 2)
        await pending
    assert [(info.id, info.seq) for info in await store.sessions()] == [("bad", 0), ("good", 1)]


async def test_names_have_a_stated_limit(store_url, opened):
    store = opened(store_url)
    longest = "".join(chr(0x1F300 + number * 37 % 700) for number in range(200))
    await store.memories.add(longest, longest, "text", id=longest)
    async with holding(store, longest, longest, longest) as lease:
        await commit(lease, 1, Extras(consumed=[longest]))
    for name, fault in [(longest + "x", "up to 800 bytes"), (7, "must be a str")]:
        with pytest.raises(StoreError, match=fault):
            await store.acquire(APP, name, None)
