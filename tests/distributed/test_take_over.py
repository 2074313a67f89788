"""Worker processes that are killed, frozen and stopped."""

import asyncio
import signal
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack

import pytest

from graphflow import Runner
from graphflow.engine.records import Finished
from tests.distributed.cluster import ROOT, Temporal, worker_process
from tests.distributed.flows import Count, counting, side_by_side
from tests.services import with_options

TARGET = "tests.distributed.flows:counting"


@pytest.fixture
def store(postgresql_url):
    return with_options(postgresql_url, lease=2)


@pytest.fixture
def start_worker(temporal, store, tmp_path):
    with ExitStack() as stack:
        yield lambda name, *options, target=TARGET: stack.enter_context(
            worker_process(target, temporal, store, tmp_path / f"{name}.log", *options)
        )


def calls_in(folder):
    """For each step of each run, the process and the time of every call."""
    calls = defaultdict(list)
    lines = (folder / "calls").read_text().split("\n")[:-1] if (folder / "calls").exists() else []
    for name, step, pid, began in map(str.split, lines):
        calls[name, int(step)].append((int(pid), float(began)))
    return calls


async def until(condition):
    while not condition():
        await asyncio.sleep(0.05)


async def freeze(worker, folder):
    (flag := folder / f"freeze-{worker.pid}").touch()
    await until(lambda: not flag.exists())


def runs_of(worker, folder):
    return {name for (name, _), calls in calls_in(folder).items() if any(pid == worker.pid for pid, _ in calls)}


async def test_200_runs_complete_while_one_worker_is_killed_and_another_is_frozen(
    temporal, store, start_worker, tmp_path
):
    steps, killed, frozen = 20, start_worker("killed", "--max-runs=30"), start_worker("frozen", "--max-runs=30")
    async with Runner(counting, store=store, temporal=temporal) as runner:
        orders = [Count(name=f"r{n}", steps=steps, seconds=0.02, folder=str(tmp_path)) for n in range(200)]
        running = asyncio.gather(*(runner.run(order, run_id=order.name) for order in orders))

        await until(lambda: len(runs_of(killed, tmp_path)) >= 10)
        await freeze(killed, tmp_path)
        killed.send_signal(signal.SIGKILL)
        await freeze(frozen, tmp_path)
        held = [name for name in runs_of(frozen, tmp_path) if (await runner.result(name)).status == "running"]
        replacement = await asyncio.to_thread(start_worker, "replacement")
        # It wakes to find that what it was about to do has been committed by another.
        await asyncio.gather(*(runner.resume(name) for name in held))
        frozen.send_signal(signal.SIGCONT)
        results = await running

        replacement.send_signal(signal.SIGTERM)
        await asyncio.to_thread(replacement.wait)
        assert (await runner.run(Count())).output.result == frozen.pid

    calls, taken_from = calls_in(tmp_path), set()
    for result in results:
        records = [record for record in result.records if isinstance(record, Finished)]
        assert (result.status, len(records)) == ("completed", steps)
        writers = [event.pid for event in result.events[1:-1]] + [result.output.result]
        for step, (record, writer) in enumerate(zip(records, writers, strict=True)):
            made = calls[result.run_id, step]
            assert writer in dict(made)
            assert max(began for _, began in made) <= record.at, f"{result.run_id} repeated step {step}: {made}"
        taken_from |= set(writers) - {writers[-1]}
    assert {killed.pid, frozen.pid} <= taken_from


async def test_a_thawed_worker_does_not_start_a_node_that_it_had_queued(temporal, store, start_worker, tmp_path):
    target = "tests.distributed.flows:side_by_side"
    frozen = start_worker("frozen", target=target)
    (flag := tmp_path / f"freeze-{frozen.pid}").touch()
    async with Runner(side_by_side, store=store, temporal=temporal) as runner:
        run_id = await runner.start(Count(seconds=0.1, folder=str(tmp_path)))
        await until(lambda: not flag.exists())
        other = start_worker("other", target=target)
        assert (await runner.resume(run_id)).output.result == other.pid
    frozen.send_signal(signal.SIGCONT)
    frozen.send_signal(signal.SIGTERM)
    await asyncio.to_thread(frozen.wait)
    assert runs_of(frozen, tmp_path) == {"first"}


async def test_a_worker_that_is_told_to_stop_hands_its_runs_on(temporal, store, start_worker, tmp_path):
    first = start_worker("first", "--grace=0")
    async with Runner(counting, store=store, temporal=temporal) as runner:
        run_id = await runner.start(Count(name="r", seconds=1000, folder=str(tmp_path)))
        await until(lambda: runs_of(first, tmp_path))
        first.send_signal(signal.SIGTERM)
        assert await asyncio.to_thread(first.wait) == 0
        lease = await runner.store.try_acquire(runner.app, f"run-{run_id}")
        await lease.release()
        second = start_worker("second")
        await until(lambda: runs_of(second, tmp_path))
        await runner.cancel(run_id)
    assert "Traceback" not in (tmp_path / "first.log").read_text()


DYING = """
import asyncio, os, sys
from graphflow import Runner
from graphflow.runtime.live import LiveRun
from tests.distributed.flows import Count, counting

hand_over = LiveRun.hand_over

async def die(live, opening):
    if sys.argv[3] == "after":
        await hand_over(live, opening)
    os._exit(9)

LiveRun.hand_over = die
asyncio.run(Runner(counting, store=sys.argv[1], temporal=sys.argv[2]).start(Count(), run_id=sys.argv[3]))
"""


async def test_a_submitter_that_dies_leaves_a_run_that_completes_or_no_run_at_all(temporal, store, start_worker):
    start_worker("worker")
    for moment in ("before", "after"):
        assert subprocess.run([sys.executable, "-c", DYING, store, temporal, moment], cwd=ROOT).returncode == 9
    async with Runner(counting, store=store) as onlooker:
        *_, (_, ended) = [item async for item in onlooker.follow("after")]
        assert ended.status == "completed"
        assert await onlooker.store.run(onlooker.app, "before") is None
    async with Runner(counting, store=store, temporal=temporal) as runner:
        assert (await runner.run(Count(), run_id="before")).status == "completed"


def test_the_command_says_why_it_cannot_work(temporal, store, tmp_path):
    def refusal(url, **environment):
        with pytest.raises(ChildProcessError) as caught, worker_process(TARGET, temporal, url, log, **environment):
            pass
        assert "Traceback" not in str(caught.value)
        return str(caught.value)

    log = tmp_path / "log"
    assert "need a PostgreSQL store" in refusal("memory://")
    assert "nowhere" in refusal(store, TEMPORAL_NAMESPACE="nowhere")


async def test_a_run_under_way_outlasts_temporal(start_server, store, tmp_path):
    server = start_server(Temporal)
    with worker_process(TARGET, server.address, store, tmp_path / "log") as worker:
        async with Runner(counting, store=store, temporal=server.address) as runner:
            running = asyncio.create_task(runner.run(Count(name="r", steps=30, seconds=0.1, folder=str(tmp_path))))
            await until(lambda: runs_of(worker, tmp_path))
            server.kill()
            assert (await running).status == "completed"
    assert [len(each) for each in calls_in(tmp_path).values()] == [1] * 30
