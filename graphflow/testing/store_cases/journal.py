"""Conformance: records, the index of sessions and runs, checkpoints, artifacts and the inbox."""

import asyncio
from itertools import product

import pytest

from graphflow.engine.store import Checkpoint, DuplicateRun, Extras, Letter, RunInfo, SessionInfo, Store, StoreError
from graphflow.testing.store_cases import APP, AWKWARD_NAMES, case, commit, holding, record, records, run_info, write


class JournalCases:
    @case
    async def test_an_empty_store_has_nothing(self, store: Store, other: Store) -> None:
        assert await store.session(APP, "s") is None
        assert await store.run(APP, "r") is None
        assert await store.checkpoint(APP, "s") is None
        assert await store.try_acquire(APP, "s") is None
        assert await store.sessions() == []
        assert await store.runs(APP) == []
        assert await store.read(APP, "s") == []
        assert await store.inbox(APP, "s") == []

    @case
    async def test_records_come_back_in_order_under_a_frozen_clock(self, store: Store, other: Store) -> None:
        async with holding(store, "s") as lease:
            for number in range(12):
                await commit(lease, number, Extras(run_info("s", "r", at=5.0)))
                assert await other.read(APP, "s") == records(*range(number + 1))

    @case
    async def test_a_range_of_records_can_be_read(self, store: Store, other: Store) -> None:
        async with holding(store, "s") as lease:
            for number in range(1, 6):
                await commit(lease, number)
        assert await other.read(APP, "s", 1, 3) == records(2, 3)
        assert await other.read(APP, "s", 3) == await other.read(APP, "s", 3, 2**40) == records(4, 5)
        for after, until in [(5, None), (9, None), (0, 0), (3, 3), (4, 2)]:
            assert await other.read(APP, "s", after, until) == []

    @case
    async def test_release_waits_for_appends_that_nobody_awaited(self, store: Store, other: Store) -> None:
        async with holding(store, "s") as lease:
            for number in range(2500):
                lease.append(record(number))
        assert await other.read(APP, "s") == records(*range(2500))

    @case
    async def test_a_commit_goes_on_when_its_waiter_is_cancelled(self, store: Store, other: Store) -> None:
        async with holding(store, "s") as lease:
            waiter = asyncio.create_task(commit(lease, 1))
            await asyncio.sleep(0)
            waiter.cancel()
            await commit(lease, 2)
        assert await other.read(APP, "s") == records(1, 2)

    @case
    async def test_many_sessions_append_at_once(self, store: Store, other: Store) -> None:
        async def fill(name: str) -> None:
            async with holding(store, name) as lease:
                for number in range(5):
                    await commit(lease, (name, number), Extras(run_info(name, name)) if number % 2 else None)

        names = [f"s{number}" for number in range(50)]
        await asyncio.gather(*map(fill, names))
        for name in names:
            assert await other.read(APP, name) == records(*((name, number) for number in range(5)))

    @case
    async def test_a_large_record_comes_back(self, store: Store, other: Store) -> None:
        await write(store, "s", "é🦉" * 500_000)
        assert await other.read(APP, "s") == records("é🦉" * 500_000)

    @case
    async def test_a_session_keeps_its_first_user_and_tells_its_latest_run(self, store: Store, other: Store) -> None:
        async with holding(store, "s", "ada") as lease:
            await commit(lease, 1, Extras(run_info("s", "r1", 1, "completed", at=10.0)))
            await commit(lease, 2, Extras(run_info("s", "r2", 2, at=1767225600.123456)))
            await commit(lease, 3)
            assert lease.session == SessionInfo(APP, "s", "ada")
        expected = SessionInfo(APP, "s", "ada", 3, "r2", 1767225600.123456)
        assert await other.session(APP, "s") == expected
        async with holding(other, "s", "bob") as lease:
            assert lease.session == expected

    @case
    async def test_sessions_are_listed_newest_first_by_app_and_user(self, store: Store, other: Store) -> None:
        made = [(APP, "a", "ada", 2.0), (APP, "b", "bob", 4.0), ("blog", "c", "ada", 3.0), (APP, "d", None, 1.0)]
        for app, name, user, at in made:
            async with holding(store, name, user, app) as lease:
                await commit(lease, 1, Extras(RunInfo(app, name, name, 1, "completed", at)))
        for app_or_any, user, names in [
            (None, None, "bcad"),
            (APP, None, "bad"),
            (None, "ada", "ca"),
            (APP, "ada", "a"),
        ]:
            assert [session.id for session in await other.sessions(app_or_any, user)] == list(names)
        assert await other.sessions(APP, "") == []

    @case
    async def test_runs_are_found_by_id_session_status_and_deadline(self, store: Store, other: Store) -> None:
        done, waiting = run_info("a", "z", 1, "completed"), run_info("a", "y", 2, "paused", due=50.5)
        late, going = run_info("b", "x", 1, "paused", due=99.0), run_info("c", "w")
        for run in (going, late, done, waiting):
            await write(store, run.session, 0, Extras(run))
        assert await other.run(APP, "y") == waiting
        assert await other.run("blog", "y") is None
        assert await other.runs(APP) == [done, waiting, late, going]
        assert await other.runs(APP, session="a") == [done, waiting]
        assert await other.runs(APP, session="a", status=["paused"]) == [waiting]
        assert await other.runs(APP, status={"running", "completed"}) == [done, going]
        assert await other.runs(APP, due_by=50.5) == [waiting]
        assert await other.runs(APP, due_by=float("inf"), status=["paused"]) == [waiting, late]
        assert await other.runs(APP, status=[]) == await other.runs("blog", status=["paused"]) == []

    @case
    async def test_a_run_is_replaced_by_its_later_entry(self, store: Store, other: Store) -> None:
        done = run_info("s", "r", status="completed", at=2.0)
        async with holding(store, "s") as lease:
            lease.append(record(1), Extras(run_info("s", "r")))
            await commit(lease, 2, Extras(run_info("s", "r", status="paused", due=5.0)))
            await commit(lease, 3, Extras(done))
        assert await other.runs(APP) == [done]
        assert await other.runs(APP, status=["paused", "running"]) == await other.runs(APP, due_by=9.0) == []

    @case
    async def test_a_used_run_id_fails_that_append_and_the_later_ones(self, store: Store, other: Store) -> None:
        await write(other, "first", 1, Extras(run_info("first", "r")))
        async with holding(store, "second") as lease:
            await commit(lease, 1)
            with pytest.raises(DuplicateRun, match="'r'"):
                await commit(lease, 2, Extras(run_info("second", "r"), Checkpoint(2, record(0))))
            with pytest.raises(StoreError):
                await commit(lease, 3)
        assert await other.checkpoint(APP, "second") is None
        assert await other.run(APP, "r") == run_info("first", "r")
        await write(store, "second", 4)
        assert await other.read(APP, "second") == records(1, 4)

    @case
    async def test_one_of_many_racers_gets_a_run_id_and_bystanders_commit(self, store: Store, other: Store) -> None:
        leases = [await (store, other)[number % 2].acquire(APP, f"s{number}", None) for number in range(24)]
        wanted = ["same" if number % 3 == 0 else f"r{number}" for number in range(24)]
        commits = [commit(lease, 1, Extras(run_info(lease.session.id, wanted[n]))) for n, lease in enumerate(leases)]
        outcomes = await asyncio.gather(*commits, return_exceptions=True)
        assert sorted(run for run, error in zip(wanted, outcomes, strict=True) if not error) == sorted(set(wanted))
        for lease, error in zip(leases, outcomes, strict=True):
            assert error is None or isinstance(error, DuplicateRun)
            assert await store.read(APP, lease.session.id) == ([] if error else records(1))

    @case
    async def test_only_the_latest_checkpoint_is_kept(self, store: Store, other: Store) -> None:
        for seq in (1, 2):
            await write(store, "s", seq, Extras(checkpoint=Checkpoint(seq, record(-seq))))
        assert await other.checkpoint(APP, "s") == await other.checkpoint(APP, "s", 2) == (2, record(-2))
        assert await other.checkpoint(APP, "s", until=1) is None

    @case
    async def test_artifacts_belong_to_their_session(self, store: Store, other: Store) -> None:
        blobs = {"empty": b"", "binary": bytes(range(256)) * 4000}
        await write(store, "s", 1, Extras(blobs=blobs))
        await write(store, "s", 2, Extras(blobs=blobs))
        await write(store, "t", 1)
        assert other.blob(APP, "s", "empty") == b""
        assert await asyncio.to_thread(other.blob, APP, "s", "binary") == blobs["binary"]
        for session, digest in [("s", "unknown"), ("t", "binary"), ("nowhere", "binary")]:
            with pytest.raises(StoreError, match=digest):
                other.blob(APP, session, digest)

    @case
    async def test_letters_wait_in_order_and_a_key_is_used_once(self, store: Store, other: Store) -> None:
        letters = [Letter(key, record(key)) for key in "cab"]
        for letter in letters:
            assert await other.post(APP, "s", letter)
        assert not await store.post(APP, "s", Letter("a", record("again")))
        assert await store.session(APP, "s") is None
        assert await store.inbox(APP, "s") == letters
        await write(store, "s", 1, Extras(consumed=["a", "never posted"]))
        assert await other.inbox(APP, "s") == [letters[0], letters[2]]
        assert not await other.post(APP, "s", letters[1])
        assert not await other.post(APP, "s", Letter("never posted", record(0)))
        assert await other.post(APP, "t", letters[1])

    @case
    async def test_one_of_many_racing_letters_is_accepted(self, store: Store, other: Store) -> None:
        posts = [(store, other)[number % 2].post(APP, "s", Letter("key", record(number))) for number in range(10)]
        accepted = await asyncio.gather(*posts)
        assert accepted.count(True) == 1
        assert await store.inbox(APP, "s") == [Letter("key", record(accepted.index(True)))]

    @case
    async def test_any_name_stays_itself(self, store: Store, other: Store) -> None:
        for number, name in enumerate(AWKWARD_NAMES):
            assert await store.post(APP, name, Letter(name, record(number)))
            async with holding(store, name, name) as lease:
                await commit(lease, number, Extras(run_info(name, name), blobs={name: record(number)}))
        for number, name in enumerate(AWKWARD_NAMES):
            assert await other.sessions(APP, name) == [SessionInfo(APP, name, name, 1, name, 1.0)]
            assert await other.runs(APP, session=name) == [await other.run(APP, name)] == [run_info(name, name)]
            assert await other.read(APP, name) == [other.blob(APP, name, name)] == records(number)
            assert await other.inbox(APP, name) == [Letter(name, record(number))]

    @case
    async def test_app_and_session_names_never_run_together(self, store: Store, other: Store) -> None:
        names = [("a", "b"), ("A", "b"), ("ab", ""), ("", "ab")]
        for glue, app_has_more in product(":/|\0%{", (True, False)):
            names.append((f"a{glue}b", "c") if app_has_more else ("a", f"b{glue}c"))
        for number, (app, session) in enumerate(names):
            async with holding(store, session, app=app) as lease:
                await commit(lease, number)
        assert sorted((session.app, session.id) for session in await other.sessions()) == sorted(names)
        for number, (app, session) in enumerate(names):
            assert await other.read(app, session) == records(number)
