"""What a handler, and a collector on its recovery path, get for a list."""

import asyncio

import pytest

import graphflow
from graphflow import ControlEvent, ExceptionEvent, Runner, StopEvent
from tests.flows import A, B, C, Go, failure, flow, problems, virtual


class Spare(ControlEvent):
    n: int = 0


async def split(go: Go) -> list[A]:
    return [A(n=n) for n in range(go.n)]


def failing_at(number, *, after=0):
    async def fetch(a: A) -> B:
        if a.n == number:
            await asyncio.sleep(after)
            raise OSError("down")
        await asyncio.sleep(1)
        return B(n=a.n)

    return fetch


async def rescue(error: ExceptionEvent) -> Spare:
    return Spare(n=9)


async def render(given: B | Spare) -> C:
    return C(n=given.n)


async def render_twice(given: B | Spare) -> list[C]:
    return [C(n=given.n)] * 2


async def report(go: Go, rows: list[C]) -> StopEvent:
    return StopEvent(result=[row.n for row in rows])


RESCUE = rescue, {"handles": ["fetch"]}


@pytest.mark.parametrize("after", [0, 2], ids=["the others are live", "the others have arrived"])
@pytest.mark.parametrize("shared", [render, render_twice])
@virtual
async def test_a_path_that_takes_the_place_of_one_item_does_not_pass_for_all(shared, after):
    error = await failure(graphflow.run(flow(split, failing_at(1, after=after), RESCUE, shared, report), Go(n=3)))
    assert error.node == "report" and "only some C came" in str(error) and "the handler rescue" in str(error)


@virtual
async def test_a_path_that_takes_the_place_of_the_only_item_has_the_whole_list():
    result = await graphflow.run(flow(split, failing_at(0), RESCUE, render, report), Go(n=1))
    assert result.output.result == [9]


@virtual
async def test_a_path_that_starts_again_above_the_fan_out_has_the_whole_list():
    async def split_again(given: Go | Spare) -> list[A]:
        return [A(n=n) for n in ((0, 1, 2) if isinstance(given, Go) else (7, 8))]

    async def show(given: B) -> C:
        return C(n=given.n)

    result = await graphflow.run(flow(split_again, failing_at(1, after=2), RESCUE, show, report), Go())
    assert result.output.result == [7, 8]


@virtual
async def test_a_path_that_sends_one_item_round_again_does_not_pass_for_all():
    async def parts(a: A) -> list[Spare]:
        return [Spare(n=a.n)]

    async def fetch(part: Spare) -> C:
        if part.n == 1:
            await asyncio.sleep(1)
            raise OSError("down")
        return C(n=part.n)

    async def again(error: ExceptionEvent) -> A:
        return A(n=9)

    error = await failure(graphflow.run(flow(split, parts, fetch, (again, {"handles": ["fetch"]}), report), Go(n=3)))
    assert "only some C came" in str(error)


async def test_a_path_that_starts_a_loop_again_has_all_its_rounds():
    failures = [OSError("down")]

    async def begin(given: Go | Spare) -> A:
        return A()

    async def fetch(page: A) -> tuple[C, A] | C:
        if page.n == 1 and failures:
            raise failures.pop()
        return (C(n=page.n), A(n=page.n + 1)) if page.n < 2 else C(n=page.n)

    assert (await graphflow.run(flow(begin, fetch, RESCUE, report), Go())).output.result == [0, 1, 2]


@virtual
async def test_the_skip_holds_after_a_resume(sqlite_url):
    batch = flow(split, failing_at(1, after=2), RESCUE, render, report)
    async with Runner(batch, store=sqlite_url) as runner:
        await failure(runner.run(Go(n=3), run_id="r"))
    async with Runner(batch, store=sqlite_url) as runner:
        assert "only some C came" in str(await failure(runner.resume("r")))


async def count(error: ExceptionEvent, items: list[A]) -> StopEvent:
    return StopEvent(result=[item.n for item in items])


@pytest.mark.parametrize("size", [0, 3])
async def test_a_handler_gets_the_list_that_the_failed_node_had(size):
    async def summarise(items: list[A]) -> StopEvent:
        raise OSError("down")

    assert (await graphflow.run(flow(split, summarise, count), Go(n=size))).output.result == [*range(size)]


def test_a_handler_may_not_take_a_list_that_a_failed_node_has_left_behind():
    async def summarise(items: list[A]) -> B: ...

    async def publish(b: B) -> StopEvent: ...

    (problem,) = problems(flow(split, summarise, publish, count))
    assert problem.node == "count" and "also handles publish" in problem.message
