"""Conformance: one writer at a time for each session."""

import asyncio

import pytest

from graphflow.engine.store import Store, StoreError
from graphflow.testing.store_cases import APP, case, commit, holding, records, write


class LeaseCases:
    @case
    async def test_a_held_session_cannot_be_taken_until_it_is_released(self, store: Store, other: Store) -> None:
        async with holding(store, "s") as lease:
            await commit(lease, 1)
            assert await store.try_acquire(APP, "s") is None
            assert await other.try_acquire(APP, "s") is None
            await write(other, "unrelated", 1)
        taken = await other.try_acquire(APP, "s")
        assert taken is not None
        assert taken.session.seq == 1
        await taken.release()

    @case
    async def test_waiters_in_one_process_go_in_order(self, store: Store, other: Store) -> None:
        await asyncio.gather(*(write(store, "s", number) for number in range(20)))
        assert await other.read(APP, "s") == records(*range(20))

    @case
    async def test_racing_writers_each_see_all_that_came_before(self, store: Store, other: Store) -> None:
        async def count(writer: Store) -> None:
            for _ in range(8):
                async with holding(writer, "s") as lease:
                    await asyncio.sleep(0)
                    await commit(lease, lease.session.seq)

        await asyncio.gather(count(store), count(other), count(store), count(other))
        assert await store.read(APP, "s") == records(*range(32))

    @case
    async def test_a_released_lease_can_do_nothing(self, store: Store, other: Store) -> None:
        async with holding(store, "s") as old:
            await commit(old, 1)
        async with holding(store, "s"):
            with pytest.raises(StoreError):
                await commit(old, 2)
            with pytest.raises(StoreError):
                await old.delete()
            await old.release()
            assert await store.try_acquire(APP, "s") is await other.try_acquire(APP, "s") is None
        assert await other.read(APP, "s") == records(1)

    @case
    async def test_a_cancelled_waiter_gives_up_its_place(self, store: Store, other: Store) -> None:
        async with holding(store, "s"):
            waiters = [asyncio.create_task(write(store, "s", number)) for number in range(4)]
            await asyncio.sleep(0)
            waiters[1].cancel()
        waiters[0].cancel()  # This one has just been given the turn.
        await asyncio.wait(waiters)
        assert await other.read(APP, "s") == records(2, 3)

    @case
    async def test_an_acquire_cancelled_at_any_point_leaves_the_session_free(self, store: Store, other: Store) -> None:
        for steps in range(0, 400, 20):
            acquiring = asyncio.create_task(store.acquire(APP, "s", None))
            for _ in range(steps + 1):
                await asyncio.sleep(0)
            acquiring.cancel()
            await asyncio.wait([acquiring])
            if not acquiring.cancelled():
                await acquiring.result().release()
            await write(other, "s", steps)
        await write(store, "s", "last")
        assert await other.read(APP, "s") == records(*range(0, 400, 20), "last")

    @case
    async def test_a_cancelled_release_still_frees_the_session(self, store: Store, other: Store) -> None:
        lease = await store.acquire(APP, "s", None)
        lease.append(records(1)[0])
        releasing = asyncio.create_task(lease.release())
        await asyncio.sleep(0)
        releasing.cancel()
        await write(store, "s", 2)
        await write(other, "s", 3)
        assert await other.read(APP, "s") == records(1, 2, 3)

    @case
    async def test_many_leases_are_held_at_once(self, store: Store, other: Store) -> None:
        names = [f"s{number}" for number in range(1200)]
        leases = await asyncio.gather(*(store.acquire(APP, name, None) for name in names))
        assert not any(await asyncio.gather(*(other.try_acquire(APP, name) for name in names)))
        await asyncio.gather(*(lease.release() for lease in leases))
        assert all(await asyncio.gather(*(other.try_acquire(APP, name) for name in names)))
