"""State: buffered writes, JSON values, conflicts and compact changes."""

import asyncio
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import graphflow
from graphflow import RunContext, Runner, StateConflict, StopEvent, ThreadContext
from graphflow.engine.values import changed, difference, same
from tests.flows import A, B, Go, failure, flow


async def test_a_change_in_place_is_a_write_and_does_not_reach_the_callers_value():
    async def append(go: Go, thread: ThreadContext) -> StopEvent:
        (await thread.get("cart"))["items"].append(go.n)
        return StopEvent()

    given = {"cart": {"items": [1]}}
    result = await graphflow.run(flow(append), Go(n=2), state=given)
    assert (result.state, given) == ({"cart": {"items": [1, 2]}}, {"cart": {"items": [1]}})


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize("value", [{1, 2}, float("nan"), (1, 2), {1: "a"}, [b"x"], A(), circular()], ids=type)
async def test_a_value_that_is_not_json_fails_the_write_and_names_the_key(value):
    async def write(go: Go, thread: ThreadContext) -> StopEvent:
        await thread.set("odd", value)
        return StopEvent()

    assert "'odd'" in str(await failure(graphflow.run(flow(write), Go())))


async def test_a_defaultdict_comes_back_equal():
    value = defaultdict(list, a=[1])

    async def stop(go: Go) -> StopEvent:
        return StopEvent()

    assert (await graphflow.run(flow(stop), Go(), state={"d": value})).state == {"d": value}


def racers(first, second):
    barrier = asyncio.Barrier(2)

    async def left(go: Go, thread: ThreadContext) -> A:
        await first(thread, barrier)
        return A()

    async def right(go: Go, thread: ThreadContext) -> B:
        await second(thread, barrier)
        return B()

    async def join(a: A, b: B) -> StopEvent:
        return StopEvent()

    return flow(left, right, join)


async def read_then_write(thread, barrier):
    count = await thread.get("count", 0)
    await barrier.wait()
    await thread.set("count", count + 1)


async def update(thread, barrier):
    await thread.update("count", lambda count: count + 1, 0)
    assert await thread.get("count") == 1
    await barrier.wait()


async def test_a_lost_update_is_a_conflict_that_names_the_key_and_both_nodes():
    cause = (await failure(graphflow.run(racers(read_then_write, read_then_write), Go()))).__cause__
    assert isinstance(cause, StateConflict)
    assert all(word in str(cause) for word in ("'count'", "left", "right"))


async def test_update_never_conflicts_and_neither_do_different_keys():
    async def other_key(thread, barrier):
        await thread.get_all()
        await barrier.wait()
        await thread.set("other", True)

    assert (await graphflow.run(racers(update, update), Go())).state == {"count": 2}
    assert (await graphflow.run(racers(other_key, read_then_write), Go())).state == {"count": 1, "other": True}


async def test_thread_state_lasts_for_the_session_and_run_state_for_the_run():
    async def count(go: Go, run: RunContext, thread: ThreadContext) -> A:
        for context in (run, thread):
            await context.update("n", lambda n: n + 1, 0)
            await context.set("gone", 1)
            await context.delete("gone")
        return A()

    async def report(a: A, run: RunContext, thread: ThreadContext) -> StopEvent:
        return StopEvent(result=[await run.get_all(), await thread.get_all()])

    async with Runner(flow(count, report)) as runner:
        await runner.run(Go(), session="s")
        result = await runner.run(Go(), session="s")
    assert (result.output.result, result.state) == ([{"n": 1}, {"n": 2}], {"n": 2})


async def test_a_context_cannot_be_used_after_its_node():
    kept = []

    async def keep(go: Go, run: RunContext) -> StopEvent:
        kept.append(run)
        return StopEvent()

    await graphflow.run(flow(keep), Go())
    with pytest.raises(RuntimeError, match="has finished"):
        await kept[0].get("anything")


json_values = st.recursive(
    st.sampled_from([None, 0, 1, False, True, 1.0, "", "a", "ab"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("xyz"), inner, max_size=3),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(json_values, json_values)
def test_the_recorded_difference_gives_exactly_the_new_value(old, new):
    value, before = old, repr(old)
    for change in difference("session", ("key",), old, new):
        value = changed(value, change)
    assert (repr(value), repr(old), same(old, new)) == (repr(new), before, before == repr(new))


def test_growth_is_recorded_as_growth():
    old = {"chat": ["a"], "text": "ab", "fixed": 1}
    changes = difference("session", ("key",), old, {"chat": ["a", "b"], "text": "abc", "fixed": 1})
    assert [(change.op, change.value) for change in changes] == [("extend", ["b"]), ("extend", "c")]


async def test_an_update_in_a_loop_sees_the_loops_variable_as_it_was():
    async def collect(go: Go, thread: ThreadContext) -> StopEvent:
        for word in "abc":
            await thread.update("words", lambda words: [*words, word], [])  # noqa: B023
        return StopEvent()

    assert (await graphflow.run(flow(collect), Go())).state == {"words": ["a", "b", "c"]}


@pytest.mark.filterwarnings("ignore:coroutine .* was never awaited")
async def test_a_plain_functions_write_is_not_lost():
    def note(go: Go, thread: ThreadContext) -> StopEvent:
        thread.set("seen", True)
        return StopEvent()

    assert (await graphflow.run(flow(note), Go())).state == {"seen": True}
