"""A runner with `temporal=` behaves as one without, while workers do the work."""

import asyncio
import time
from datetime import timedelta

import pytest
from pydantic import SecretStr
from temporalio.client import Client

from graphflow import (
    Agent,
    AgentConfig,
    AnswerError,
    ChunkEvent,
    ConfigError,
    Confirmation,
    Conflict,
    DisplayEvent,
    EventDisplayer,
    Expired,
    FunctionTool,
    GraphBuilder,
    InputError,
    InputRequest,
    Runner,
    SessionPaused,
    StopEvent,
    ThreadContext,
    WrongUser,
)
from graphflow.distributed import QueueError, Worker
from graphflow.engine.records import Ended, Finished
from graphflow.testing import ScriptedModel, call
from tests.distributed.cluster import Temporal
from tests.flows import A, B, C, Go, failure, flow, forever
from tests.runtime.test_tracing import Traces
from tests.services import Postgres, with_options


async def double(go: Go, show: EventDisplayer) -> A:
    await show.display_chunk("doubling")
    return A(n=go.n * 2)


async def ask(a: A) -> InputRequest[B | Expired]:
    return InputRequest(deadline=timedelta(seconds=-a.n / 10) if a.n < 0 else None)


async def end(answer: B | Expired, show: EventDisplayer) -> StopEvent:
    await show.display_thought("ending")
    return StopEvent(result=answer.n if isinstance(answer, B) else "expired")


async def stop(go: Go) -> StopEvent:
    return StopEvent(result=go.n)


async def busy(go: Go) -> None:
    await forever()


ASKING = flow(flow(double, ask, end, name="inner")).build()


async def rest(runner, run_id):
    return [item async for _, item in runner.follow(run_id)][-1].status


async def left_the_queue(runner, run_id):
    queue = runner.conductor.queue
    await queue.client.get_workflow_handle(f"{queue.name}/{run_id}").result()


async def reaches(runner, run_id, node):
    async for _, item in runner.follow(run_id):
        if isinstance(item, Finished) and item.key[1] == node:
            return


async def test_streams_results_and_records_are_those_of_one_process(cluster):
    async def story(runner):
        first = runner.stream(Go(n=2), session="s", user="ann", state={"k": 1}, run_id="r")
        events = [event async for event in first]
        second = runner.stream_resume("r", B(n=5))
        events += [event async for event in second]
        told = [
            (each.status, each.output, each.path, each.state, each.requests) for each in (first.result, second.result)
        ]
        return events, told, list(map(type, second.result.records))

    async with Runner(ASKING) as local:
        expected = await story(local)
    assert await story(await cluster.of(ASKING)) == expected
    assert ChunkEvent in map(type, expected[0])


async def test_a_submitter_does_no_work_and_its_run_waits_for_a_worker(cluster):
    ran = []

    def marked(place):
        async def work(go: Go) -> StopEvent:
            ran.append(place)
            return StopEvent()

        return flow(work)

    runner = await cluster.submitter(marked("submitter"))
    run_id = await runner.start(Go(), run_id="näme / " * 30)
    assert await runner.recover() == []
    assert await runner.start(Go(), run_id=run_id) == run_id
    await cluster.worker(marked("worker"))
    assert (await runner.run(Go(), run_id=run_id)).status == "completed"
    assert ran == ["worker"]


async def test_bad_calls_are_refused_at_once(cluster):
    runner = await cluster.of(ASKING)
    run_id = (await runner.run(Go(), session="s", user="ann")).run_id
    for error, attempt in [
        (InputError, runner.run("text")),
        (WrongUser, runner.start(Go(), session="s", user="bob")),
        (SessionPaused, runner.run(Go(), session="s", user="ann")),
        (Conflict, runner.run(Go(n=1), run_id=run_id, user="ann")),
        (AnswerError, runner.start_resume(run_id, C())),
    ]:
        with pytest.raises(error):
            await attempt
    assert (await runner.resume(run_id)).status == "paused"
    assert (await runner.run(Go(), session="s", user="ann", if_paused="cancel")).status == "paused"
    assert await rest(runner, run_id) == "cancelled"


async def test_the_runs_of_a_session_take_turns_even_while_they_are_queued(cluster):
    async def note(go: Go, thread: ThreadContext) -> StopEvent:
        await thread.set("seen", [*await thread.get("seen", []), go.n])
        return StopEvent()

    runner, other = await cluster.submitter(flow(note)), await cluster.submitter(flow(note))
    await other.start(Go(n=0), session="s")
    later = asyncio.gather(*(runner.run(Go(n=n), session="s") for n in (1, 2, 3)))
    await cluster.worker(flow(note))
    assert (await later)[-1].state == {"seen": [0, 1, 2, 3]}


async def test_a_failure_is_the_outcome_and_only_a_caller_resumes_it(cluster):
    calls = []

    async def flaky(go: Go) -> StopEvent:
        calls.append(go)
        if len(calls) <= 2:
            raise ValueError("not yet")
        return StopEvent()

    runner = await cluster.of(flow((flaky, {"retry": 2})))
    error = await failure(runner.run(Go(), run_id="r"))
    assert (error.node, error.result.status, error.result.errors[0].attempts) == ("flaky", "failed", 2)
    assert "ValueError: not yet" in str(error)
    await left_the_queue(runner, "r")
    assert len(calls) == 2
    assert (await runner.resume("r")).status == "completed"


@pytest.mark.parametrize("is_live", [False, True])
async def test_of_racing_answers_from_several_processes_one_is_taken(cluster, is_live):
    graph = flow(double, ask, end, *[busy] * is_live)
    runners = [await cluster.of(graph), await cluster.submitter(graph), await cluster.submitter(graph)]
    run_id = await runners[0].start(Go())
    await (reaches(runners[0], run_id, "ask") if is_live else rest(runners[0], run_id))
    answers = (runner.start_resume(run_id, B(n=n)) for n, runner in enumerate(runners))
    outcomes = await asyncio.gather(*answers, return_exceptions=True)
    assert sorted(type(each).__name__ for each in outcomes) == ["AnswerError", "AnswerError", "str"]
    taken = [event for event in (await runners[1].result(run_id)).events if isinstance(event, B)]
    assert taken == [B(n=outcomes.index(run_id))]


async def test_two_requests_are_answered_at_the_same_time(cluster):
    async def split(go: Go) -> list[A]:
        return [A(n=0), A(n=1)]

    async def total(answers: list[B]) -> StopEvent:
        return StopEvent(result=[each.n for each in answers])

    async def question(a: A) -> InputRequest[B]:
        return InputRequest(prompt=str(a.n))

    runner = await cluster.of(flow(split, question, total))
    paused = await runner.run(Go())
    await asyncio.gather(*(runner.resume(paused.run_id, {"n": r.event.prompt}, request=r.id) for r in paused.requests))
    assert (await runner.resume(paused.run_id)).output.result == [0, 1]


async def test_a_caller_may_leave_a_stream_at_a_request_and_answer_it(cluster):
    runner = await cluster.of(ASKING)
    for n in range(5):
        stream = runner.stream(Go())
        async for event in stream:
            if isinstance(event, InputRequest):
                break
        assert (await runner.resume(stream.run_id, B(n=n))).output.result == n


async def test_what_is_sent_to_a_session_is_taken_before_or_after_it_is_asked_for(cluster):
    runner = await cluster.of(ASKING)
    assert await runner.send(B(n=1), session="s", key="one") is None
    assert (await runner.run(Go(), session="s")).output.result == 1
    await runner.run(Go(), session="s")
    assert (await runner.send(B(n=1), session="s", key="one")).status == "paused"
    assert (await runner.send(B(n=2), session="s", key="two")).output.result == 2


async def test_temporals_timer_delivers_a_deadline(cluster, postgresql_url):
    store = with_options(postgresql_url, lease=3600)  # so that no worker comes across it in the store
    runner = await cluster.of(ASKING, store=store)
    assert (await runner.run(Go(n=-5), run_id="r")).status == "paused"
    await left_the_queue(runner, "r")
    assert (await runner.result("r")).output.result == "expired"


async def test_a_cancel_from_another_process_is_awaited(cluster):
    entered, left = asyncio.Event(), []

    async def endless(go: Go) -> StopEvent:
        entered.set()
        try:
            await forever()
        finally:
            left.append(True)

    runner, other = await cluster.submitter(flow(endless)), await cluster.submitter(flow(endless))
    await other.cancel(queued := await runner.start(Go()))
    await cluster.worker(flow(endless))
    waiting = asyncio.create_task(failure(runner.run(Go(), run_id="r")))
    await entered.wait()
    await other.cancel("r")
    assert left == [True]
    assert (await waiting).result.status == await rest(runner, queued) == "cancelled"


class Picture(DisplayEvent):
    data: bytes


async def test_display_events_of_any_size_reach_another_process_whole_and_in_order(cluster):
    shown = [ChunkEvent(text="x" * 50_000), *[ChunkEvent(text="same")] * 2000, ChunkEvent(text="ü\0'😀" * 5000)]
    shown.append(Picture(data=bytes(range(256))))
    joined = asyncio.Event()

    async def talk(go: Go, show: EventDisplayer) -> StopEvent:
        await joined.wait()
        for event in shown:
            await show.display_event(event)
        return StopEvent()

    runner, other = await cluster.of(flow(talk)), await cluster.submitter(flow(talk))
    run_id = await runner.start(Go())
    early = other.follow(run_id)
    await anext(early)
    joined.set()
    expected = [each.model_copy(update={"node": "talk", "execution": "talk#0.0", "attempt": 1}) for each in shown]
    for items in (early, runner.follow(run_id, after=1)):  # the starter's follower comes after the end
        *displayed, finished, ended = [item async for _, item in items]
        assert (displayed, type(finished), type(ended)) == (expected, Finished, Ended)


async def test_a_runs_config_reaches_the_worker_but_a_secret_of_its_own_is_refused(cluster):
    class Settings(AgentConfig):
        tone: str = "dry"
        key: SecretStr = SecretStr("shared")

    async def tell(go: Go, config: Settings) -> StopEvent:
        return StopEvent(result=[config.tone, config.key.get_secret_value()])

    builder = GraphBuilder("told", config=Settings())
    builder.add_node(tell)
    runner = await cluster.of(builder)
    assert (await runner.run(Go(), config=Settings(tone="warm"))).output.result == ["warm", "shared"]
    with pytest.raises(ConfigError, match="secret"):
        await runner.run(Go(), config=Settings(key=SecretStr("a tenant's")))


async def test_two_stores_do_not_share_a_queue(cluster, postgresql_server):
    runners = [await cluster.of(flow(stop), store=with_options(postgresql_server.url, schema=each)) for each in "ab"]
    results = await asyncio.gather(*(runner.run(Go(n=n), run_id="same") for n, runner in enumerate(runners)))
    assert [each.output.result for each in results] == [0, 1]


async def test_a_node_that_blocks_the_event_loop_past_the_heartbeat_is_not_repeated(cluster, postgresql_url):
    calls = []

    async def blocking(go: Go) -> StopEvent:
        calls.append(go)
        time.sleep(2.5)
        await asyncio.sleep(1)
        return StopEvent()

    runner = await cluster.of(flow(blocking), store=with_options(postgresql_url, lease=1))
    assert (await runner.run(Go())).status == "completed"
    assert len(calls) == 1


async def test_an_outage_of_the_store_is_sat_out(cluster, start_server):
    postgres, calls = start_server(Postgres), []

    async def outage(a: A) -> StopEvent:
        calls.append(a)
        if len(calls) == 1:
            postgres.kill()
            restarts.append(asyncio.create_task(restart()))
        return StopEvent()

    async def restart():
        await asyncio.sleep(1.5)
        await asyncio.to_thread(postgres.start)

    restarts = []
    runner = await cluster.of(flow(double, outage), store=with_options(postgres.url, lease=1))
    result = await runner.run(Go())
    assert (result.path, result.errors, len(calls)) == (["double", "outage"], [], 2)
    await restarts[0]
    assert ChunkEvent in [type(event) async for event in runner.stream(Go())]


async def test_a_run_that_temporal_never_heard_of_is_found(cluster, postgresql_url):
    store = with_options(postgresql_url, lease=1)

    async def stuck(go: Go) -> StopEvent:
        await forever()

    await cluster.worker(flow((stop, {"name": "stuck"})), store=store)
    async with Runner(flow(stuck), store=store) as plain:
        run_id = await plain.start(Go())
    async with Runner(flow(stuck), store=store) as plain:
        assert await rest(plain, run_id) == "completed"


async def test_with_temporal_away_nothing_is_committed(cluster, start_server):
    server = start_server(Temporal)
    client = await Client.connect(server.address)
    server.kill()
    for given in (server.address, client):
        runner = await cluster.submitter(flow(stop), temporal=given)
        with pytest.raises(QueueError, match=server.address):
            await runner.start(Go())
        assert await runner.store.runs(runner.app) == []


def test_settings_that_cannot_work_are_refused(postgresql_url, sqlite_url):
    for options, problem in [
        ({"temporal": "temporal.invalid:7233"}, "PostgreSQL store"),
        ({"temporal": "temporal.invalid:7233", "store": sqlite_url}, "PostgreSQL store"),
        ({"temporal": "http://temporal.invalid", "store": postgresql_url}, "HOST:PORT"),
        ({"temporal": "temporal.invalid:7233", "store": with_options(postgresql_url, lease=0.5)}, "at least 1 s"),
    ]:
        with pytest.raises(QueueError, match=problem):
            Runner(flow(stop), **options)
    with pytest.raises(QueueError, match="temporal="):
        Worker(Runner(flow(stop)))


async def test_a_workers_spans_go_under_the_submitters(cluster):
    traces = Traces()
    runner = await cluster.of(flow(stop), tracing=traces.on)
    with traces.span("caller"):
        await runner.run(Go(), run_id="r")
    await left_the_queue(runner, "r")
    assert traces.tree() == ["caller", "  invoke_workflow flow", "    node stop"]


async def test_an_agent_streams_from_its_worker_and_goes_on_after_a_confirmation(cluster):
    def refund(order: int) -> str:
        """Refunds an order."""
        return "done"

    model = ScriptedModel([call("refund", order=7), "It is refunded."])
    runner = await cluster.of(Agent(name="a", model=model, tools=[FunctionTool(refund, require_confirmation=True)]))
    stream = runner.stream_resume((await runner.run("Refund 7")).run_id, Confirmation(True))
    assert [event.text async for event in stream if isinstance(event, ChunkEvent)] == ["It ", "is ", "refunded."]
    assert stream.result.text == "It is refunded."
