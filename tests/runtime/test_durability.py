"""What a durable store keeps, and resuming after the code has changed."""

import asyncio
from datetime import UTC, datetime
from typing import Any

import pytest
from pydantic import SecretStr, create_model

import graphflow
from graphflow import (
    AgentConfig,
    AgentInstanceTopic,
    Artifacts,
    ControlEvent,
    ExceptionEvent,
    FlowChanged,
    InputRequest,
    Retry,
    Runner,
    StopEvent,
    ThreadContext,
)
from graphflow.runtime.sessions import prune_session
from tests.flows import A, B, C, Go, failure, flow, forever


class Blob(ControlEvent):
    anything: Any = None
    content: bytes = b""
    when: datetime | None = None
    nested: A | None = None


class Special(A):
    extra: str = ""


async def stop_blob(blob: Blob) -> StopEvent:
    return StopEvent()


async def stop(a: A) -> StopEvent:
    return StopEvent(result=a.n)


async def test_events_and_their_subclasses_read_back_equal(store_url):
    async def send(go: Go) -> tuple[Blob, list[A]]:
        return Blob(content=b"\xff\x00", when=datetime.now(UTC), anything="\x00é"), [A(), Special(extra="x"), A()]

    async def sink(a: A) -> None: ...

    graph = flow(send, stop_blob, sink)
    written = await graphflow.run(graph, Go(), store=store_url)
    async with Runner(graph, store=store_url) as runner:
        assert (await runner.resume(written.run_id)).events == written.events
        assert (await runner.session(written.session_id)).events == written.events


@pytest.mark.parametrize(
    ("blob", "field"),
    [
        (Blob(anything=(1, 2)), "anything"),
        (Blob(anything=object()), "anything"),
        (Blob(anything="\ud800"), "anything"),
        (Blob(nested=Special(extra="x")), "nested"),
    ],
)
async def test_an_event_that_would_not_read_back_fails_its_node_and_names_the_field(sqlite_url, blob, field):
    async def send(go: Go) -> Blob:
        return blob

    error = await failure(graphflow.run(flow(send, stop_blob), Go(), store=sqlite_url))
    assert (error.node, f"Blob.{field}" in str(error)) == ("send", True)


async def test_commits_under_a_frozen_clock_read_back_in_order(any_store):
    async def tick(event: Go | A) -> A | StopEvent:
        return A(n=event.n + 1) if event.n < 12 else StopEvent()

    async with Runner(flow(tick), store=any_store, clock=lambda: 5.0) as runner:
        await runner.run(Go(), session="s")
        assert [event.n for event in (await runner.session("s")).events[:-1]] == list(range(13))


async def test_a_resume_after_a_crash_goes_on_counting_attempts_with_the_same_key(store_url):
    seen, hanging = [], asyncio.Event()

    async def flaky(go: Go, topic: AgentInstanceTopic) -> StopEvent:
        seen.append((topic.attempt, topic.idempotency_key))
        if len(seen) == 2:
            hanging.set()
            await forever()
        raise OSError

    graph = flow((flaky, {"retry": Retry(3, 0)}))
    task = asyncio.create_task(graphflow.run(graph, Go(), store=store_url, run_id="r"))
    await hanging.wait()
    task.cancel()
    await asyncio.wait([task])
    async with Runner(graph, store=store_url) as runner:
        (result,) = await runner.recover()
    assert (result.status, [attempt for attempt, _ in seen], len({key for _, key in seen})) == (
        "failed",
        [1, 2, 2, 3],
        1,
    )


class Settings(AgentConfig):
    tone: str = "plain"
    key: SecretStr = SecretStr("hunter2")


async def ask(go: Go) -> InputRequest[A]:
    return InputRequest[A]()


async def test_a_resume_sees_the_recorded_config_and_the_live_secret(sqlite_url, tmp_path):
    async def reveal(a: A, settings: Settings) -> StopEvent:
        return StopEvent(result=[settings.tone, settings.key.get_secret_value() == "rotated"])

    paused = await graphflow.run(flow(ask, reveal), Go(), store=sqlite_url, config=Settings(tone="warm"))
    async with Runner(flow(ask, reveal), store=sqlite_url, config=Settings(tone="cold", key="rotated")) as runner:
        assert (await runner.resume(paused.run_id, A())).output.result == ["warm", True]
    assert not any(b"hunter2" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


async def prepare(go: Go) -> B:
    return B(n=1)


async def confirm(b: B) -> InputRequest[A]:
    return InputRequest[A]()


async def total(a: A, b: B) -> StopEvent:
    return StopEvent(result=a.n + b.n)


async def test_a_run_resumes_after_bodies_changed_and_nodes_and_edges_were_added(sqlite_url):
    run_id = (await graphflow.run(flow(prepare, confirm, total), Go(), store=sqlite_url)).run_id

    async def never_again(go: Go) -> B | C:
        raise AssertionError

    async def audit(event: A | C) -> None: ...

    async def early(b: B) -> None:
        raise AssertionError

    newer = flow(audit, early, (never_again, {"name": "prepare"}), confirm, total)
    async with Runner(newer, store=sqlite_url) as runner:
        assert await runner.stranded() == {}
        result = await runner.resume(run_id, A(n=2))
    assert (result.output.result, "audit" in result.path) == (3, True)


def with_a_wider_b():
    wider = create_model("B", __base__=ControlEvent, n=(int, 0), more=(str, ""))

    async def prepare(go: Go) -> wider: ...

    async def confirm(b: wider) -> InputRequest[A]: ...

    async def total(a: A, b: wider) -> StopEvent: ...

    return flow(prepare, confirm, total)


def with_another_join():
    async def total(a: A, b: list[B]) -> StopEvent: ...

    return flow(prepare, confirm, total)


def without_an_edge():
    async def other(go: Go) -> B: ...

    return flow(prepare, confirm, total, other).add_edge("other", "total").add_edge("prepare", "confirm")


@pytest.mark.parametrize(
    ("newer", "named"),
    [
        (flow(prepare, (confirm, {"name": "renamed"}), total), "node confirm is gone"),
        (with_a_wider_b(), "event B"),
        (with_another_join(), "join total"),
        (without_an_edge(), "total"),
    ],
)
async def test_a_resume_refuses_and_names_what_the_run_used_that_has_changed(sqlite_url, newer, named):
    run_id = (await graphflow.run(flow(prepare, confirm, total), Go(), store=sqlite_url, session="s")).run_id
    async with Runner(newer, store=sqlite_url) as runner:
        with pytest.raises(FlowChanged, match=named):
            await runner.resume(run_id, A())
        assert named in (await runner.stranded())[run_id]
        assert len((await runner.session("s")).events) == 3
    async with Runner(flow(prepare, confirm, total), store=sqlite_url) as runner:
        assert (await runner.resume(run_id, A())).status == "completed"


async def note(go: Go, thread: ThreadContext, artifacts: Artifacts) -> StopEvent:
    await thread.update("notes", lambda notes: [*notes, go.n], [])
    artifacts.save("text", f"note {go.n}")
    artifacts.save("image", bytes([255, go.n]))
    return StopEvent(final_message=artifacts.load("text", 0))


async def test_pruning_keeps_state_and_artifacts_and_the_session_can_still_be_forked(any_store):
    async with Runner(flow(note), store=any_store) as runner:
        for n in range(3):
            await runner.run(Go(n=n), session="s")
        assert await prune_session(runner.store, await runner.store.session("flow", "s"), float("inf")) == 3
        result = await runner.run(Go(n=3), session="s")
        assert (result.text, result.state) == ("note 0", {"notes": [0, 1, 2, 3]})
        fork = await runner.fork("s", into="t")
        assert (fork.state, len(fork.runs)) == (result.state, 1)
        assert dict(fork.artifacts) == {"text": "note 3", "image": b"\xff\x03"}
        assert (await runner.run(Go(n=4), session="t")).state == {"notes": [0, 1, 2, 3, 4]}


async def test_the_journal_grows_linearly_and_a_new_run_does_not_read_old_ones(sqlite_url):
    async def say(event: Go | A, thread: ThreadContext) -> A | StopEvent:
        await thread.set("chat", [*await thread.get("chat", []), "x" * 1024])
        return A(n=event.n - 1) if event.n else StopEvent()

    async with Runner(flow(say), store=sqlite_url) as runner:
        await runner.run(Go(n=49), session="s")
        assert sum(map(len, await runner.store.read("flow", "s"))) < 50 * 1024 * 1.3
    async with Runner(flow((prepare, {"name": "first"}), (stop_b, {})), store=sqlite_url) as runner:
        for n in range(20):
            await runner.run(Go(), session="t", state={"n": n})
        checkpoint, session = await runner.store.checkpoint("flow", "t"), await runner.store.session("flow", "t")
        assert checkpoint.seq == session.seq


async def stop_b(b: B) -> StopEvent:
    return StopEvent()


@pytest.mark.parametrize(
    ("before", "after", "collected"),
    [
        ("", "tolerant", [0, 1]),
        ("", "observe repair", [0, 1]),
        ("tolerant", "", [1]),
        ("tolerant", "repair", [1]),
        ("tolerant", "tolerant observe", [1]),
        ("tolerant observe", "observe repair", [1]),
        ("repair", "observe repair", [9, 1]),
        ("repair", "tolerant", None),
    ],
)
async def test_past_failures_stay_as_they_were_when_handlers_and_tolerance_change(any_store, before, after, collected):
    faults = [OSError()]

    async def split(go: Go) -> list[A]:
        return [A(n=0), A(n=1)]

    async def work(a: A) -> B:
        if a.n == 0 and faults:
            raise faults.pop()
        return B(n=a.n)

    async def ask(done: list[B]) -> InputRequest[C]:
        return InputRequest()

    async def end(c: C, done: list[B]) -> StopEvent:
        return StopEvent(result=[each.n for each in done])

    async def observe(error: ExceptionEvent) -> None: ...

    async def repair(error: ExceptionEvent) -> B:
        return B(n=9)

    def runner_with(words):
        handlers = [each for each in (observe, repair) if each.__name__ in words]
        return Runner(
            flow(split, (work, {"stop_on_error": "tolerant" not in words}), ask, end, *handlers), store=any_store
        )

    async with runner_with(before) as runner:
        if not before:
            await failure(runner.run(Go(), run_id="r"))
        assert (await runner.run(Go(), run_id="r")).status == "paused"
    async with runner_with(after) as runner:
        if collected is None:
            with pytest.raises(FlowChanged, match="repair no longer handles the failures of work"):
                await runner.resume("r", C())
        else:
            assert (await runner.resume("r", C())).output.result == collected


async def test_a_session_whose_runs_were_all_pruned_can_be_forked(any_store):
    async def count(go: Go, thread: ThreadContext) -> StopEvent:
        await thread.update("runs", lambda runs: runs + 1, 0)
        return StopEvent()

    async with Runner(flow(count), store=any_store) as runner:
        await runner.run(Go(), session="s")
        await prune_session(runner.store, await runner.store.session(runner.app, "s"), float("inf"))
        assert (await runner.fork("s", into="t")).state == {"runs": 1}
        assert (await runner.run(Go(), session="t")).state == {"runs": 2}
