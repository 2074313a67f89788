"""Choosing a store by URL, and refusing what is not one or would lose data."""

import shutil
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import pytest

from graphflow.stores import MemoryStore, StoreError, open_store
from graphflow.testing.store_cases import APP, records, write
from tests.services import Valkey, find_program, with_options

SECRET = "hunter2"


def test_none_is_a_store_in_memory_and_a_store_is_itself():
    store = open_store(None)
    assert isinstance(store, MemoryStore)
    assert open_store(store) is store


@pytest.mark.parametrize(
    ("url", "says"),
    [
        ("runs.db", "sqlite:///runs.db"),
        ("", "sqlite:///runs.db"),
        (Path("runs.db"), "write 'sqlite:///runs.db'"),
        (MemoryStore, "not type"),
        (f"mysql://u:{SECRET}@127.0.0.1/db", "no store for mysql://"),
        ("sqlite://runs.db", "sqlite:///relative.db"),
        ("sqlite:///", "sqlite:///relative.db"),
        ("sqlite:///:memory:", "use memory://"),
        ("sqlite:///runs.db?leese=1", "Did you mean 'lease'"),
        ("sqlite:///runs.db?lease=nan", "number of seconds"),
        (f"postgresql://u:p@{SECRET}@127.0.0.1/db", "%40"),
        (f"postgresql://u:{SECRET}/x@127.0.0.1/db", "%2F"),
        (f"postgresql://u:{SECRET}%zz@127.0.0.1/db", "%25"),
        (f"postgresql://u:{SECRET}", "not of the form"),
        (f"postgresql://u:{SECRET}@127.0.0.1/db?sslmod=require", "Did you mean 'sslmode'"),
        (f"valkey://:{SECRET}#@127.0.0.1", "%23"),
        (f"valkey://:{SECRET}@127.0.0.1:99999", "not of the form"),
        ("valkey://127.0.0.1/runs", "database number"),
        ("valkey://127.0.0.1/0?db=3", "two databases"),
        ("valkey://127.0.0.1?volatile=maybe", "cannot be 'maybe'"),
        ("redis://127.0.0.1?ssl_ca_certs=ca.pem", "rediss://"),
    ],
)
def test_a_bad_url_is_refused_without_showing_its_password(url, says):
    with pytest.raises(StoreError) as caught:
        open_store(url)
    assert says in str(caught.value)
    assert SECRET not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    ("module", "url", "extra"), [("psycopg", "postgres", "postgres"), ("valkey", "redis", "valkey")]
)
def test_a_missing_client_gives_the_install_command(module, url, extra):
    code = f"import sys, graphflow.stores as s; sys.modules[{module!r}] = None; s.open_store('{url}://127.0.0.1')"
    assert (
        f"graphflow-agents[{extra}]"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


@pytest.mark.parametrize("name", ["runs.db", "new/folder/runs.db", "é 100%20 #1?.db"])
async def test_a_relative_path_is_taken_as_written_from_where_the_store_was_named(name, tmp_path, monkeypatch, opened):
    monkeypatch.chdir(tmp_path)
    store = opened(f"sqlite:///{name}")
    assert not list(tmp_path.iterdir())
    monkeypatch.chdir(tmp_path.parent)
    await write(store, "s", 1)
    await store.close()
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [tmp_path / name]


async def test_sqlite_syncs_every_commit_to_a_write_ahead_log(sqlite_url, opened):
    query = opened(sqlite_url).backend.database.query
    assert query("PRAGMA journal_mode") + query("PRAGMA synchronous") + query("PRAGMA fullfsync") == [
        ("wal",),
        (2,),
        (1,),
    ]


def foreign_database(file, journal_mode, crashed=False):
    source = file.with_name("source") if crashed else file
    with closing(sqlite3.connect(source)) as db:
        db.executescript(f"PRAGMA journal_mode = {journal_mode}; CREATE TABLE notes (text)")
        if crashed:
            for suffix in ("", "-wal", "-shm"):
                shutil.copy(f"{source}{suffix}", f"{file}{suffix}")


@pytest.mark.parametrize(
    "make",
    [
        lambda file: file.write_text("x"),
        lambda file: file.write_text("Dear diary\n" * 500),
        lambda file: foreign_database(file, "DELETE"),
        lambda file: foreign_database(file, "WAL"),
        lambda file: foreign_database(file, "WAL", crashed=True),
        Path.mkdir,
    ],
    ids=["one byte", "text", "database", "database in WAL mode", "database with a log", "folder"],
)
async def test_what_is_not_our_database_is_refused_and_left_alone(make, tmp_path, opened):
    def contents():
        return {file: file.is_file() and file.read_bytes() for file in tmp_path.iterdir() if "-shm" not in file.name}

    make(tmp_path / "theirs")
    before, store = contents(), opened(f"sqlite:///{tmp_path}/theirs")
    for use in (store.sessions(), store.acquire(APP, "s", None)):
        with pytest.raises(StoreError, match="theirs is not a graphflow store"):
            await use
    await store.close()
    assert contents() == before


async def test_an_empty_file_becomes_a_store(tmp_path, opened):
    (tmp_path / "runs.db").touch()
    store = opened(f"sqlite:///{tmp_path}/runs.db")
    await write(store, "s", 1)
    assert await store.read(APP, "s") == records(1)


async def test_postgresql_works_in_the_default_schema_beside_other_stores(postgresql_server, postgresql_url, opened):
    plain, odd = opened(postgresql_server.url), opened(with_options(postgresql_server.url, schema="Odd%22%3F%25s;"))
    for number, store in enumerate(stores := (plain, odd, opened(postgresql_url))):
        await write(store, "s", number)
    assert [await store.read(APP, "s") for store in stores] == [records(0), records(1), records(2)]


@pytest.mark.parametrize(
    ("settings", "says"),
    [({"appendonly": "no"}, "appendonly yes"), ({"maxmemory_policy": "allkeys-lru"}, "noeviction")],
)
async def test_a_valkey_that_would_lose_data_is_refused_unless_that_is_meant(settings, says, start_server, opened):
    url = start_server(Valkey, **settings).url
    store = opened(url)
    for use in (store.acquire(APP, "s", None), store.sessions()):
        with pytest.raises(StoreError, match=f"{says}.*volatile=true"):
            await use
    store = opened(with_options(url, volatile="true"))
    await write(store, "s", 1)
    assert await store.read(APP, "s") == records(1)


async def test_a_valkey_password_is_used_and_never_shown(start_server, opened):
    port = start_server(Valkey, requirepass="p@ss/word").port
    assert await opened(f"redis://:p%40ss%2Fword@127.0.0.1:{port}").sessions() == []
    store = opened(f"redis://:{SECRET}@127.0.0.1:{port}")
    with pytest.raises(StoreError, match="password") as caught:
        await store.sessions()
    assert SECRET not in f"{caught.value} {store!r}"


async def test_valkey_over_tls_checks_the_certificate_and_its_name(tmp_path, valkey_server, start_server, opened):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    command = [find_program("openssl", "openssl"), *request.split(), "-keyout", key, "-out", certificate]
    subprocess.run(command, check=True, capture_output=True)
    port = start_server(Valkey, tls_cert_file=certificate, tls_key_file=key, tls_auth_clients="no").port
    for scheme in ("valkeys", "rediss"):
        await write(store := opened(f"{scheme}://127.0.0.1:{port}?ssl_ca_certs={certificate}"), "s", scheme)
    assert await store.read(APP, "s") == records("valkeys", "rediss")
    for url in (f"valkeys://127.0.0.1:{port}", f"valkeys://localhost:{port}?ssl_ca_certs={certificate}"):
        with pytest.raises(StoreError, match="certificate verify failed"):
            await opened(url).sessions()
