"""A process is killed at random moments, and every run still comes to the uninterrupted result."""

import asyncio
import itertools
import multiprocessing
import os
import random
import signal

import pytest

from graphflow import AnswerError, InputRequest, Runner, StopEvent, ThreadContext
from graphflow.engine.records import Finished
from tests.crashes.scenario import Scenario, complete
from tests.flows import A, Go, flow
from tests.services import with_options

# Children are forked from a process that has run the flow once, so that hundreds of them take seconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(["psycopg", "valkey", "tests.crashes.warm", __name__])


def victim(url, first_run, log, fuse, delay):
    """Completes runs one after another, until it kills itself `delay` seconds after call number `fuse` began."""
    calls = itertools.count(1)

    def intercept(activation, proceed):
        os.write(descriptor, f"{activation.run.run_id} {activation.execution.key}\n".encode())
        if next(calls) == fuse:
            signal.setitimer(signal.ITIMER_REAL, delay)
        return proceed()

    async def main():
        async with Runner(Scenario, store=url, intercept=intercept) as runner:
            for number in itertools.count(first_run):
                await complete(runner, str(number))

    descriptor = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    asyncio.run(main())


def summary(result):
    return result.output, result.state, sorted(result.path), result.usage


@pytest.mark.parametrize(("kind", "kills"), [("sqlite", 200), ("postgresql", 30), ("valkey", 30)])
def test_every_run_resumes_and_no_committed_node_runs_twice(request, tmp_path, kind, kills):
    url = request.getfixturevalue(f"{kind}_url")
    url = url if kind == "sqlite" else with_options(url, lease=1)
    rng, log = random.Random(kind), tmp_path / "calls"

    async def main():
        async with Runner(Scenario) as runner:
            expected = summary(await complete(runner, "whole"))
        committed, current = set(), 0
        async with Runner(Scenario, store=url) as runner:
            for _ in range(kills):
                child = processes.Process(
                    target=victim, args=(url, current, log, rng.randint(1, 25), rng.uniform(1e-5, 3e-3))
                )
                child.start()
                child.join()
                assert child.exitcode == -signal.SIGKILL
                assert not committed & set(log.read_text().splitlines())
                while await runner.store.run(runner.app, str(current)):
                    result = await runner.result(str(current))
                    committed |= {f"{current} {each.key}" for each in result.records if isinstance(each, Finished)}
                    if result.status != "completed":
                        break
                    current += 1
            assert current > kills // 20
            for number in range(current + 1):
                assert summary(await complete(runner, str(number))) == expected

    asyncio.run(main())


async def count(go: Go, thread: ThreadContext) -> StopEvent:
    seen = await thread.get("n", 0)
    await asyncio.sleep(0)
    await thread.set("n", seen + 1)
    return StopEvent()


async def ask(go: Go) -> InputRequest[A]:
    return InputRequest[A]()


async def answered(a: A) -> StopEvent:
    return StopEvent(result=a.n)


def racer(url, number, barrier, accepted):
    async def main():
        async with Runner(flow(count), store=url) as runner:
            barrier.wait()
            for _ in range(20):
                await runner.run(Go(), session="shared")
        async with Runner(flow(ask, answered, name="asking"), store=url) as runner:
            for run in range(10):
                barrier.wait()
                try:
                    await runner.resume(str(run), A(n=number))
                    accepted.put((run, number))
                except AnswerError:
                    pass

    asyncio.run(main())


async def test_two_processes_racing_on_a_session_or_an_answer_lose_nothing_and_do_nothing_twice(store_url):
    barrier, accepted = processes.Barrier(2), processes.SimpleQueue()
    async with Runner(flow(ask, answered, name="asking"), store=store_url) as runner:
        for run in range(10):
            await runner.run(Go(), run_id=str(run))
        children = [processes.Process(target=racer, args=(store_url, number, barrier, accepted)) for number in (1, 2)]
        for child in children:
            child.start()
        for child in children:
            child.join()
        assert [child.exitcode for child in children] == [0, 0]
        winners = sorted(accepted.get() for _ in range(10))
        assert accepted.empty()
        assert winners == [(run, (await runner.result(str(run))).output.result) for run in range(10)]
    async with Runner(flow(count), store=store_url) as runner:
        assert (await runner.session("shared")).state == {"n": 40}
