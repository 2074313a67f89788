"""Leases between processes that race, die, freeze or are just busy. Leases end by a server's clock, so these wait."""

import asyncio
import os
import random
import signal
import sys
import time
from contextlib import nullcontext

import pytest

from graphflow import Rate, Runner, StopEvent
from graphflow.engine.store import Checkpoint, LeaseLost, StoreError
from graphflow.stores.backend import Unavailable
from graphflow.testing.store_cases import holding
from tests.flows import A, B, Go, failure, flow
from tests.services import with_options


async def test_processes_that_create_one_database_at_once_take_turns_on_a_session(store_url, spawn, opened):
    racers = [spawn("count", store_url) for _ in range(4)]
    assert [racer.hear() for racer in racers] == ["ready"] * 4
    for racer in racers:
        racer.go_on()
    assert [racer.hear() for racer in racers] == ["done"] * 4
    assert await opened(store_url).read("app", "s") == [b"%d" % seq for seq in range(1, 61)]


async def test_a_killed_writer_loses_no_acknowledged_record_and_frees_its_session(store_url, spawn, opened):
    url, moments = with_options(store_url, lease=0.3), random.Random(7)
    store = opened(url)
    for _ in range(3):
        writer = spawn("flood", url)
        for _ in range(moments.randrange(1, 300)):
            acknowledged = int(writer.hear())
        writer.kill()
        async with holding(store, "s", app="app") as lease:
            assert lease.session.seq >= acknowledged
            assert await store.read("app", "s") == [b"%d" % seq for seq in range(1, lease.session.seq + 1)]


@pytest.mark.skipif(sys.platform != "linux", reason="needs waitid")
@pytest.mark.parametrize("reaped", [True, False])
async def test_on_sqlite_a_dead_process_frees_its_session_at_once(sqlite_url, spawn, opened, reaped):
    writer, store = spawn("hold", with_options(sqlite_url, lease=3600)), opened(sqlite_url)
    assert writer.hear() == "holding"
    assert await store.try_acquire("app", "s") is None
    writer.kill()
    os.waitid(os.P_PID, writer.pid, os.WEXITED | (0 if reaped else os.WNOWAIT))
    assert await store.try_acquire("app", "s") is not None


async def test_a_writer_that_was_frozen_and_replaced_cannot_append(store_url, spawn, opened):
    frozen, store = spawn("hold", with_options(store_url, lease=1)), opened(store_url)
    assert frozen.hear() == "holding"
    frozen.send_signal(signal.SIGSTOP)
    lease = await store.acquire("app", "s", None)
    frozen.send_signal(signal.SIGCONT)
    frozen.go_on()
    assert frozen.hear().startswith("LeaseLost: Another writer has taken over session 's'")
    frozen.wait()
    assert await opened(store_url).try_acquire("app", "s") is None
    await lease.append(b'"new"')
    assert await store.read("app", "s") == [b'"before"', b'"new"']


@pytest.mark.parametrize("act", ["hold", "spin"])
async def test_a_writer_whose_event_loop_is_blocked_or_saturated_keeps_its_lease(store_url, spawn, opened, act):
    busy, store = spawn(act, with_options(store_url, lease=1)), opened(store_url)
    assert busy.hear() == "holding"
    waiting = asyncio.create_task(store.acquire("app", "s", None))
    await asyncio.wait([waiting], timeout=1.6)
    assert not waiting.done()
    busy.go_on()
    assert (await waiting).session.seq == 2


async def test_a_fenced_session_does_not_fail_the_others_in_its_commit(store_url, opened, monkeypatch):
    negligent, store = opened(store_url), opened(store_url)
    monkeypatch.setattr(negligent.backend, "renew", lambda owner, seconds: None)
    leases = await asyncio.gather(*(negligent.acquire("app", f"s{number}", None) for number in range(30)))
    await store.acquire("app", "s7", None)
    outcomes = await asyncio.gather(*(lease.append(b"1") for lease in leases * 2), return_exceptions=True)
    assert {number: type(error) for number, error in enumerate(outcomes) if error} == {7: LeaseLost, 37: LeaseLost}
    for change in (leases[7].prune(Checkpoint(0, b"0")), leases[7].delete()):
        with pytest.raises(LeaseLost):
            await change
    await leases[7].release()
    assert await negligent.try_acquire("app", "s7") is None
    assert {info.id for info in await store.sessions() if info.seq != 2} == {"s7"}


@pytest.mark.parametrize("is_taken_over", [True, False])
async def test_a_lease_that_ran_out_is_confirmed_with_the_store(store_url, opened, monkeypatch, is_taken_over):
    store, other = opened(with_options(store_url, lease=60)), opened(store_url)
    lease = await store.acquire("app", "s", None)
    assert lease.confirm() is None
    if is_taken_over:
        await asyncio.to_thread(store.backend.retire, store._threads.writer._owner)
        await other.acquire("app", "s", None)
    monkeypatch.setattr("graphflow.stores.writer.time", lambda: time.time() + 61)  # the machine was suspended
    with pytest.raises(LeaseLost) if is_taken_over else nullcontext():
        await lease.confirm()
    assert (await asyncio.gather(lease.append(b"1"), return_exceptions=True) == [None]) is not is_taken_over


async def test_a_runner_that_was_cut_off_does_not_start_what_another_has_finished(store_url, opened, monkeypatch):
    calls, has_begun = [], asyncio.Event()

    async def items(go: Go) -> list[A]:
        return [A(n=0), A(n=1)]

    async def work(a: A) -> B:
        calls.append(a.n)
        has_begun.set()
        return B()

    async def end(results: list[B]) -> StopEvent:
        return StopEvent()

    def refuse(owner, seconds):
        raise Unavailable("cut off")

    store = opened(with_options(store_url, lease=0.5))
    slow, quick = flow(items, (work, {"rate": Rate(1, per=2)}), end), flow(items, work, end)
    async with Runner(slow, store=store) as first, Runner(quick, store=opened(store_url)) as second:
        cut_off = asyncio.create_task(first.run(Go(), run_id="r"))
        await has_begun.wait()
        with monkeypatch.context() as patch:
            patch.setattr(store.backend, "renew", refuse)
            assert (await second.resume("r")).status == "completed"
        assert isinstance((await failure(cut_off)).__cause__, StoreError)
    assert calls.count(1) == 1
