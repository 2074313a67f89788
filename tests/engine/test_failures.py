"""Retries, handlers, tolerance, timeouts and the limits on loops."""

import asyncio
import copy
import pickle
from datetime import timedelta
from itertools import pairwise

import pytest
import tenacity

import graphflow
from graphflow import (
    AgentInstanceTopic,
    ExceptionEvent,
    InputRequest,
    Retry,
    Runner,
    StopEvent,
    ThreadContext,
    Workflow,
    step,
)
from tests.flows import A, B, C, Go, failure, flow, forever, now, virtual


async def broken(go: Go) -> StopEvent:
    raise ValueError("boom")


async def test_a_failure_names_the_node_and_the_line_and_chains_the_cause():
    error = await failure(graphflow.run(flow(flow(broken, name="inner")), Go()))
    assert (error.node, error.result.status, type(error.__cause__)) == ("inner/broken", "failed", ValueError)
    assert f"test_failures.py:{broken.__code__.co_firstlineno + 1}) failed: ValueError: boom" in str(error)
    assert [(e.node, e.error_type, e.message) for e in error.result.errors] == [("inner/broken", "ValueError", "boom")]


async def test_a_run_error_can_be_sent_to_another_process():
    error = await failure(graphflow.run(flow(broken), Go()))
    again = pickle.loads(pickle.dumps(error))
    assert (str(again), again.node) == (str(error), "broken")
    assert copy.copy(error).result is error.result


@pytest.mark.parametrize("duplicate", [copy.copy, lambda error: pickle.loads(pickle.dumps(error))])
def test_errors_that_word_their_own_message_can_be_copied_and_pickled(duplicate):
    with pytest.raises(graphflow.CompileError) as refused:
        graphflow.GraphBuilder("empty").build()
    for error in (refused.value, graphflow.SessionPaused("s", "r", [])):
        error.add_note("while testing")
        again = duplicate(error)
        assert (type(again), str(again), vars(again)) == (type(error), str(error), vars(error))


async def waits_between_attempts(retry, error=None):
    times = []

    async def fails(go: Go) -> StopEvent:
        times.append(now())
        raise error or ValueError(len(times))

    raised = await failure(graphflow.run(flow((fails, {"retry": retry})), Go()))
    assert now() == times[-1]
    assert error or raised.__cause__.args == (len(times),)
    return [round(later - earlier, 3) for earlier, later in pairwise(times)]


@virtual
async def test_retries_wait_as_tenacitys_strategies_say():
    assert await waits_between_attempts(None) == []
    assert await waits_between_attempts(3) == [0.1, 0.2]
    assert await waits_between_attempts(Retry(3, tenacity.wait_fixed(0.05))) == [0.05, 0.05]
    assert await waits_between_attempts(Retry(4, tenacity.wait_exponential(multiplier=2))) == [2, 4, 8]


@virtual
async def test_only_the_errors_named_are_retried_and_a_servers_delay_is_honoured():
    class Busy(Exception):
        retry_after = 7

    assert await waits_between_attempts(Retry(3, 1, on=KeyError)) == []
    assert await waits_between_attempts(Retry(3, 1, on=lambda error: error.args[0] < 2)) == [1]
    assert await waits_between_attempts(Retry(2, 1, on=tenacity.retry_if_exception_type(Busy)), Busy()) == [7]


async def test_attempts_share_an_idempotency_key_and_a_failed_one_leaves_no_writes():
    seen = []

    async def flaky(event: Go | A, topic: AgentInstanceTopic, thread: ThreadContext) -> A | StopEvent:
        seen.append((topic.idempotency_key, topic.attempt))
        await thread.update("count", lambda count: count + 1, 0)
        if topic.attempt == 1:
            raise OSError
        return StopEvent() if isinstance(event, A) else A()

    result = await graphflow.run(flow((flaky, {"retry": Retry(2, 0), "max_executions": 2})), Go())
    keys, attempts = zip(*seen, strict=True)
    assert (attempts, result.state) == ((1, 2, 1, 2), {"count": 2})
    assert keys[0] == keys[1] != keys[2] == keys[3]


async def items(go: Go) -> list[A]:
    return [A(n=n) for n in range(4)]


async def even_only(a: A) -> B:
    if a.n % 2:
        raise ValueError(f"odd {a.n}")
    return B(n=a.n)


async def gather(results: list[B]) -> StopEvent:
    return StopEvent(result=[b.n for b in results])


async def test_a_handlers_output_stands_in_for_the_failed_nodes():
    async def patch(error: ExceptionEvent) -> B:
        assert (error.node, error.error_type, error.attempts) == ("even_only", "ValueError", 2)
        return B(n=-error.inputs["a"].n)

    builder = flow(items, (even_only, {"retry": Retry(2, 0)}), gather, patch)
    result = await graphflow.run(builder, Go())
    assert (result.output.result, result.errors) == ([0, -1, 2, -3], [])


async def test_a_handler_may_take_the_events_that_led_to_the_failure():
    async def patch(error: ExceptionEvent, a: A, go: Go) -> B:
        return B(n=a.n * go.n)

    builder = flow(items, even_only, gather, (patch, {"handles": [even_only]}))
    assert (await graphflow.run(builder, Go(n=10))).output.result == [0, 10, 2, 30]


async def test_any_other_event_is_a_recovery_path_that_cancels_the_other_work():
    log, started = [], asyncio.Event()

    async def fails(go: Go) -> A:
        await started.wait()
        raise OSError

    async def other(go: Go) -> B:
        started.set()
        try:
            await forever()
        finally:
            await asyncio.sleep(0)
            log.append("cancelled")

    async def join(a: A, b: B) -> StopEvent: ...

    async def rescue(error: ExceptionEvent) -> C:
        return C(n=1)

    async def fallback(c: C, go: Go) -> StopEvent:
        log.append("fallback")
        return StopEvent(result=c.n + go.n)

    result = await graphflow.run(flow(fails, other, join, rescue, fallback), Go(n=5))
    assert (result.output.result, log) == (6, ["cancelled", "fallback"])


async def test_a_recovery_path_may_lead_back_into_the_normal_flow_and_its_joins():
    async def load(go: Go) -> C:
        raise OSError

    async def split(c: C) -> list[A]:
        return [A(n=0), A(n=2)]

    async def from_cache(error: ExceptionEvent) -> list[A]:
        return [A(n=4), A(n=6)]

    builder = flow(load, split, even_only, gather, (from_cache, {"handles": ["load"]}))
    assert (await graphflow.run(builder, Go())).output.result == [4, 6]


async def test_a_recovery_path_never_hands_a_collector_part_of_a_list():
    async def first(a: A) -> C:
        if a.n == 2:
            raise OSError
        return C()

    async def second(c: C) -> B:
        return B()

    async def patch(error: ExceptionEvent) -> B:
        return B()

    assert (await failure(graphflow.run(flow(items, first, second, gather, patch), Go()))).node == "gather"


async def test_a_handler_that_returns_none_only_observes_and_the_next_one_decides():
    seen = []

    async def watch(error: ExceptionEvent) -> None:
        seen.append(error.message)

    async def declines(error: ExceptionEvent) -> StopEvent | None: ...

    async def rescue(error: ExceptionEvent) -> StopEvent:
        return StopEvent(result="rescued")

    assert (await failure(graphflow.run(flow(broken, watch), Go()))).node == "broken"
    result = await graphflow.run(flow(broken, rescue, (declines, {"handles": ["broken"]}), watch), Go())
    assert (result.path, seen) == (["watch", "declines", "rescue"], ["boom", "boom"])


async def test_a_handlers_own_failure_has_no_handler():
    async def clumsy(error: ExceptionEvent) -> StopEvent:
        raise KeyError("worse")

    async def rescue(error: ExceptionEvent) -> StopEvent: ...

    assert (await failure(graphflow.run(flow(broken, clumsy, rescue), Go()))).node == "clumsy"


async def test_an_unhandled_failure_fails_the_enclosing_subgraph_node():
    async def rescue(error: ExceptionEvent) -> StopEvent:
        return StopEvent(result=[error.node, error.error_type, error.message])

    result = await graphflow.run(flow(flow(broken, name="inner"), rescue), Go())
    assert result.output.result == ["inner", "ValueError", "inner/broken: boom"]


async def test_a_tolerated_failure_ends_only_its_branch_up_to_max_failures():
    result = await graphflow.run(flow(items, (even_only, {"stop_on_error": False}), gather), Go())
    assert (result.output.result, [e.message for e in result.errors]) == ([0, 2], ["odd 1", "odd 3"])
    strict = flow(items, (even_only, {"stop_on_error": False, "max_failures": 1}), gather)
    assert "odd 3" in str(await failure(graphflow.run(strict, Go())))


async def tick(event: Go | A) -> A | StopEvent:
    return A(n=event.n + 1)


async def test_passing_max_executions_is_a_failure_that_a_handler_can_finish():
    async def settle(error: ExceptionEvent) -> StopEvent:
        return StopEvent(result=error.inputs["event"].n)

    limited = (tick, {"max_executions": 3})
    assert "max_executions=3" in str(await failure(graphflow.run(flow(limited), Go())))
    assert (await graphflow.run(flow(limited, settle), Go())).output.result == 3


async def test_max_steps_counts_along_a_chain_of_causes_and_no_handler_takes_it():
    async def again(error: ExceptionEvent) -> A:
        return A()

    async def wide(go: Go) -> list[A]:
        return [A()] * 100

    error = await failure(graphflow.run(flow(tick, again), Go(), max_steps=20))
    assert (len(error.result.path), "max_steps=20" in str(error)) == (20, True)
    assert len((await graphflow.run(flow(wide, even_only, gather), Go(), max_steps=3)).output.result) == 100
    assert "max_live=50" in str(await failure(graphflow.run(flow(wide, even_only, gather), Go(), max_live=50)))


async def hangs(go: Go) -> StopEvent:
    await forever()


@virtual
async def test_a_timeout_is_per_attempt():
    began = now()
    error = await failure(graphflow.run(flow((hangs, {"timeout": 5, "retry": Retry(3, 1)})), Go()))
    assert (now() - began, type(error.__cause__)) == (pytest.approx(17), TimeoutError)
    assert "timeout=5" in str(error)


@virtual
async def test_a_run_and_a_subgraph_have_timeouts_of_their_own():
    async def rescue(error: ExceptionEvent) -> StopEvent:
        return StopEvent(result=error.error_type)

    began = now()
    error = await failure(graphflow.run(flow(hangs), Go(), timeout=30))
    assert (now() - began, error.node, type(error.__cause__)) == (pytest.approx(30), "hangs", TimeoutError)
    result = await graphflow.run(flow((flow(hangs, name="inner"), {"timeout": 2}), rescue), Go())
    assert (now() - began, result.output.result) == (pytest.approx(32), "TimeoutError")


async def test_a_resume_after_a_failure_runs_only_what_had_not_finished():
    calls, healthy = [], False

    async def work(a: A) -> B:
        calls.append(a.n)
        if a.n == 2 and not healthy:
            raise OSError
        return B(n=a.n)

    async def watch(error: ExceptionEvent) -> None: ...

    async with Runner(flow(flow(items, (work, {"retry": Retry(2, 0)}), gather, name="inner"), watch)) as runner:
        run_id = (await failure(runner.run(Go()))).result.run_id
        await failure(runner.resume(run_id))
        healthy = True
        assert (await runner.resume(run_id)).output.result == [0, 1, 2, 3]
    assert sorted(calls) == [0, 1, 2, 2, 2, 2, 2, 3]


async def test_a_retry_and_a_handler_get_the_whole_list_whatever_an_attempt_did_with_it():
    sizes = []

    async def split(go: Go) -> list[A]:
        return [A(), A(), A()]

    async def drain(items: list[A]) -> StopEvent:
        sizes.append(len(items))
        items.pop()
        raise OSError

    async def handle(error: ExceptionEvent) -> StopEvent:
        return StopEvent(result=len(error.inputs["items"]))

    result = await graphflow.run(flow(split, (drain, {"retry": Retry(2, 0)}), handle), Go())
    assert (sizes, result.output.result) == ([3, 3], 3)


@pytest.mark.parametrize("on", [[KeyError, OSError], KeyError | OSError, {OSError}])
@virtual
async def test_a_retry_takes_a_timedelta_and_classes_in_any_usual_form(on):
    async def down(go: Go) -> StopEvent:
        raise OSError("down")

    error = await failure(graphflow.run(flow((down, {"retry": Retry(3, timedelta(minutes=1), on)})), Go()))
    assert (type(error.__cause__), now()) == (OSError, 120)


@pytest.mark.parametrize("option", [{"wait": "1"}, {"wait": -1}, {"on": "OSError"}, {"on": int}, {"on": None}])
def test_a_retry_that_could_not_work_is_refused_before_any_failure(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be"):
        Retry(**option)


async def test_handles_takes_one_function_without_a_list():
    async def handle(error: ExceptionEvent) -> StopEvent:
        return StopEvent(result=error.node)

    assert (await graphflow.run(flow(broken, (handle, {"handles": broken})), Go())).output.result == "broken"


async def test_an_error_names_what_lies_behind_it():
    async def fetch():
        raise OSError("disk gone")

    async def gather(go: Go) -> StopEvent:
        async with asyncio.TaskGroup() as group:
            group.create_task(fetch())

    async def handle(error: ExceptionEvent) -> StopEvent:
        raise KeyError("typo")

    error = await failure(graphflow.run(flow(gather, handle), Go()))
    assert error.node == "handle"
    assert all(words in str(error) for words in ("typo", "gather", "OSError: disk gone"))


async def test_an_error_that_cannot_be_printed_still_reaches_its_handler():
    class Mute(Exception):
        def __str__(self):
            return self.missing

    async def work(go: Go) -> StopEvent:
        raise Mute

    async def handle(error: ExceptionEvent) -> StopEvent:
        return StopEvent(result=error.error_type)

    assert (await graphflow.run(flow(work, handle), Go())).output.result == "Mute"


async def test_handles_finds_every_node_that_was_made_from_what_it_is_given():
    class Service:
        async def call(self, go: Go) -> A:
            raise OSError

    async def handle(error: ExceptionEvent) -> A:
        return A()

    async def count(items: list[A]) -> StopEvent:
        return StopEvent(result=len(items))

    service = Service()
    twice = [(service.call, {"name": name}) for name in ("one", "two")]
    result = await graphflow.run(flow(*twice, (handle, {"handles": [service.call]}), count), Go())
    assert result.output.result == 2

    class Outer(Workflow):
        inner = step.call(flow(broken))

        @step(handles=[inner])
        async def recover(self, error: ExceptionEvent) -> StopEvent:
            return StopEvent(result=error.node)

    assert (await graphflow.run(Outer, Go())).output.result == "inner"


async def test_a_handlers_bare_request_stands_in_like_one_that_names_its_answer():
    async def ask(go: Go) -> InputRequest[A]:
        raise OSError

    async def handle(error: ExceptionEvent) -> InputRequest[A]:
        return InputRequest()

    async def end(a: A) -> StopEvent: ...

    assert (await graphflow.run(flow(ask, handle, end), Go())).requests[0].node == "ask.input"
