"""Conformance: pruning and deleting a session."""

import pytest

from graphflow.engine.store import Checkpoint, Extras, Letter, RecordsPruned, SessionInfo, Store, StoreError
from graphflow.testing.store_cases import APP, case, commit, holding, record, records, run_info, write


async def _three_runs(store: Store, session: str) -> None:
    """Records 1 to 6, two for each run, with a checkpoint at 5, an artifact and a letter."""
    await store.post(APP, session, Letter("letter", record(0)))
    async with holding(store, session, "ada") as lease:
        for first in (1, 3, 5):
            run = run_info(session, f"{session}{first}", first, "paused", at=7.0, due=9.0)
            await commit(lease, first, Extras(run, Checkpoint(first, record("latest")), {"hash": b"content"}))
            await commit(lease, first + 1)


class PruningCases:
    @case
    async def test_pruning_replaces_the_early_runs_by_a_checkpoint(self, store: Store, other: Store) -> None:
        await _three_runs(store, "s")
        await _three_runs(store, "t")
        async with holding(store, "s") as lease:
            await lease.prune(Checkpoint(2, record("first base")))
            await lease.prune(Checkpoint(4, record("base")))
            await commit(lease, 7)
        assert await other.session(APP, "s") == SessionInfo(APP, "s", "ada", 7, "s5", 7.0, first=5)
        assert await other.read(APP, "s", after=4) == records(5, 6, 7)
        assert await other.read(APP, "s", 5, 6) == records(6)
        assert await other.checkpoint(APP, "s") == (5, record("latest"))
        assert await other.checkpoint(APP, "s", until=4) == (4, record("base"))
        assert await other.checkpoint(APP, "s", until=3) is None
        assert await other.run(APP, "s3") is None
        for found in (await other.runs(APP), await other.runs(APP, due_by=9.0)):
            assert [run.id for run in found] == ["s5", "t1", "t3", "t5"]
        assert other.blob(APP, "s", "hash") == b"content"
        assert len(await other.inbox(APP, "s")) == 1
        assert await other.read(APP, "t") == records(*range(1, 7))

    @case
    async def test_reading_pruned_records_says_where_they_now_begin(self, store: Store, other: Store) -> None:
        await _three_runs(store, "s")
        async with holding(store, "s") as lease:
            await lease.prune(Checkpoint(4, record("base")))
        for after, until in [(0, None), (3, None), (1, 2)]:
            with pytest.raises(RecordsPruned, match=r"'s'.* 5 "):
                await other.read(APP, "s", after, until)

    @case
    async def test_a_session_goes_on_after_all_of_it_is_pruned(self, store: Store, other: Store) -> None:
        await _three_runs(store, "s")
        async with holding(store, "s") as lease:
            await lease.prune(Checkpoint(6, record("base")))
        assert await other.session(APP, "s") == SessionInfo(APP, "s", "ada", 6, None, 7.0, first=7)
        assert await other.checkpoint(APP, "s") == (6, record("base"))
        assert await other.checkpoint(APP, "s", until=5) is None
        assert await other.read(APP, "s", after=6) == []
        await write(other, "s", 7)
        assert await store.read(APP, "s", after=6) == records(7)

    @case
    async def test_pruning_half_a_run_or_past_the_end_is_refused(self, store: Store, other: Store) -> None:
        await _three_runs(store, "s")
        async with holding(store, "s") as lease:
            for seq in (3, 5, 7):
                with pytest.raises(StoreError, match=f"record {seq}"):
                    await lease.prune(Checkpoint(seq, record("base")))
            await commit(lease, 7)
        assert await other.read(APP, "s") == records(*range(1, 8))

    @case
    async def test_deleting_a_session_leaves_nothing_of_it(self, store: Store, other: Store) -> None:
        await _three_runs(store, "t")
        await _three_runs(store, "s")
        async with holding(store, "s") as lease:
            await lease.prune(Checkpoint(2, record("base")))
            await lease.delete()
            with pytest.raises(StoreError):
                await commit(lease, 7)
        assert [session.id for session in await other.sessions(user="ada")] == ["t"]
        assert [run.id for run in await other.runs(APP, due_by=9.0)] == ["t1", "t3", "t5"]
        async with holding(other, "s", "bob") as lease:
            assert lease.session == SessionInfo(APP, "s", "bob")
            await commit(lease, "new")
        assert [session.id for session in await other.sessions(user="ada")] == ["t"]
        assert await store.read(APP, "s") == records("new")
        assert await store.checkpoint(APP, "s") is None
        assert await store.run(APP, "s5") is None
        assert await store.inbox(APP, "s") == []
        with pytest.raises(StoreError):
            store.blob(APP, "s", "hash")
        assert await store.read(APP, "t") == records(*range(1, 7))
