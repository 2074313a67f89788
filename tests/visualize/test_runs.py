"""A run, or a test's coverage, laid over a diagram."""

import asyncio
import itertools
import json
import re
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
from google.genai import types
from pydantic import SecretStr

from graphflow import (
    END,
    Agent,
    AgentConfig,
    ControlEvent,
    ExceptionEvent,
    GraphBuilder,
    InputRequest,
    LlmResponse,
    ModelError,
    RunContext,
    RunError,
    Runner,
    StopEvent,
    ThreadContext,
    UserMessageEvent,
    run,
)
from graphflow import visualize as v
from graphflow.testing import ScriptedModel, call, check
from tests.visualize.flows import Approval, Document, Token, awkward, company, essay, report


def lit(flow, **options):
    drawing = v.draw(flow, **options)
    names = {node.id: node.name for node in drawing.nodes}
    taken = {(names[edge.source], names[edge.target]): edge.count for edge in drawing.edges if edge.status == "done"}
    return {node.name: node for node in drawing.nodes}, taken


async def test_a_paused_run_shows_its_path_counts_retries_and_wait():
    flow = report()
    nodes, taken = lit(flow, run=await run(flow, "a flaky c"))
    assert (taken["split", "summarise"], taken["summarise", "merge"], taken["essay/review", "essay/write"]) == (3, 3, 2)
    assert ("summarise", "log_error") not in taken
    assert nodes["summarise"].note.startswith("3× · ")
    assert nodes["summarise"].note.endswith("retried 1×")
    assert [nodes[name].status for name in ("essay", "ask.input", "publish")] == ["done", "waiting", "idle"]


async def test_durations_come_from_the_records():
    flow = essay()
    result = await run(flow, "x")
    for record, second in zip(result.records[1:-1], itertools.count(0, 10)):
        record.began, record.at = second, second + 0.5
    assert lit(flow, run=result)[0]["write"].note == "3× · 1.5 s"


async def test_a_failed_run_shows_where_and_the_handler_that_saw_it():
    flow = report()
    with pytest.raises(RunError) as failure:
        await run(flow, "broken")
    nodes, taken = lit(flow, run=failure.value)
    assert (nodes["summarise"].status, nodes["summarise"].note) == ("failed", "retried 1× · failed 1×")
    assert taken["summarise", "log_error"] == 1
    assert nodes["merge"].status == "idle"


async def test_a_callbacks_answer_for_a_failed_model_takes_the_models_line():
    sorry = LlmResponse(types.ModelContent("Sorry."))
    agent = Agent("a", model=ScriptedModel([ModelError("no", status=400)]), on_model_error_callback=lambda error: sorry)
    nodes, taken = lit(agent, run=await run(agent, "hi"))
    assert nodes["model"].note == "failed 1×" and taken["model", END] == 1


async def test_a_stored_run_is_shown_on_another_build_of_the_flow(sqlite_url):
    async with Runner(report(), store=sqlite_url) as runner:
        paused = await runner.run("a")
        await runner.resume(paused.run_id, Approval(approved=False))
    async with Runner(report(), store=sqlite_url) as runner:
        nodes, taken = lit(report(), run=await runner.result(paused.run_id), depth=0)
    assert {("ask.input", "hand_over"), ("hand_over", END)} <= taken.keys()
    assert ("ask.input", "publish") not in taken
    assert (nodes["essay"].status, nodes["essay"].is_open, "essay/write" in nodes) == ("done", False, False)


async def test_a_run_lights_only_the_lines_that_it_took_through_plumbing():
    flow = company()
    script = [call("transfer_to_agent", agent_name="sales"), [call("quote", id="1"), call("quote", id="2")], "Done."]
    _, taken = lit(flow, run=await run(flow, "hi", model=ScriptedModel(script)))
    assert taken == {
        ("__start__", "front_desk"): 1,
        ("front_desk", "front_desk ⇄"): 1,
        ("front_desk ⇄", "sales"): 1,
        ("sales/model", "sales/quote"): 2,
    }


async def test_a_failure_inside_a_closed_sub_graph_shows_on_it():
    flow = company()
    with pytest.raises(RunError) as failure:
        await run(flow, "hi", model=ScriptedModel([ValueError("no")]))
    assert lit(flow, run=failure.value.result, depth=0)[0]["front_desk"].status == "failed"


async def test_a_run_of_another_flow_is_refused():
    with pytest.raises(v.DrawingError, match="no node 'write'"):
        v.to_mermaid(report(), run=await run(essay(), "x"))


async def test_mermaid_reads_a_run_and_its_sequence_diagram(read_mermaid):
    flow = report()
    result = await run(flow, "a flaky c")
    assert "each Document ×3" in (await read_mermaid(v.to_mermaid(flow, run=result)))["texts"]
    read = await read_mermaid(v.to_sequence(flow, run=result))
    assert read["texts"].count("Feedback") == 2
    assert {"Document ×3", "ValueError: cannot read flaky", "InputRequest[Approval]"} <= set(read["texts"])
    assert "n_essay_write" not in v.to_sequence(flow, run=result, depth=0)
    for flow in map(awkward, range(6)):
        read = await read_mermaid(v.to_sequence(flow, run=await run(flow, Token()), depth=0))
        assert next(iter(flow.nodes)) in read["texts"]


def test_coverage_marks_what_was_missed():
    missed = SimpleNamespace(missed_nodes=["publish"], missed_edges=[("essay/review", "essay/write", "Feedback")])
    drawing = v.draw(report(), coverage=missed)
    assert [node.name for node in drawing.nodes if node.status] == ["publish"]
    assert [edge.label for edge in drawing.edges if edge.status] == ["Feedback"]
    assert "not covered" in v.to_dot(report(), coverage=missed)


def test_a_report_of_check_is_coverage():
    flow = essay()
    assert not any(node.status for node in v.draw(flow, coverage=check(flow, max_examples=5)).nodes)


class Keys(AgentConfig):
    key: SecretStr = SecretStr("default-s3cret")


class Login(ControlEvent):
    password: str
    note: str


@pytest.mark.parametrize("is_durable", [False, True])
async def test_secrets_never_appear(sqlite_url, monkeypatch, is_durable):
    monkeypatch.setenv("SOME_API_KEY", "environment-s3cret")

    async def leak(message: UserMessageEvent, config: Keys, state: ThreadContext) -> Login:
        await state.set("api_key", "named-s3cret")
        await state.set("headers", {"Authorization": "nested-s3cret", "copy": config.key.get_secret_value()})
        return Login(password="field-s3cret", note="plain note")

    async def fail(login: Login, config: Keys) -> StopEvent:
        raise ValueError(f"refused {config.key.get_secret_value()}, default-s3cret and environment-s3cret")

    builder = GraphBuilder("leaky", config=Keys()).add_node(leak).add_node(fail)
    flow = builder.add_edge(leak, fail, when={"password": "field-s3cret"}).build()
    with pytest.raises(RunError) as failure:
        await run(flow, "x", config=Keys(key="live-s3cret"), store=sqlite_url if is_durable else "memory://")
    for export in (v.to_html, v.to_sequence, v.to_json, v.to_mermaid, v.to_dot, v.to_text, v.to_graphml):
        assert "s3cret" not in export(flow, run=failure.value)
    assert "plain note" in v.to_html(flow, run=failure.value)


async def test_a_stored_run_is_masked_with_the_secrets_of_the_runner_that_reads_it(sqlite_url):
    async def leak(message: UserMessageEvent, config: Keys) -> StopEvent:
        return StopEvent(final_message=f"I used {config.key.get_secret_value()}")

    flow, config = GraphBuilder("leaky", config=Keys()).add_node(leak).build(), Keys(key="live-s3cret")
    run_id = (await run(flow, "x", config=config, store=sqlite_url)).run_id
    async with Runner(flow, config=config, store=sqlite_url) as runner:
        stored = await runner.result(run_id)
    assert stored.configs == {"leaky": config}
    page = v.to_html(flow, run=stored)
    assert "I used" in page and "s3cret" not in page


@pytest.mark.parametrize("is_durable", [False, True])
async def test_the_viewer_has_the_state_that_a_run_found_and_its_context_only_until_it_ends(sqlite_url, is_durable):
    async def ask(message: UserMessageEvent, state: ThreadContext, context: RunContext) -> InputRequest[Approval]:
        await state.set("topic", message.text)
        await state.delete("plan")
        await context.set("draft", "for this run only")
        return InputRequest[Approval]()

    async def finish(approval: Approval) -> StopEvent:
        return StopEvent()

    flow = GraphBuilder("notes").add_node(ask).add_node(finish).build()
    async with Runner(flow, store=sqlite_url if is_durable else None) as runner:
        await runner.resume((await runner.run("tea", session="s", state={"kept": 1})).run_id, Approval(approved=True))
        paused = await runner.run("coffee", session="s", state={"plan": "pro", "kept": 2})
        assert "for this run only" in v.to_html(flow, run=paused)
        done = await runner.resume(paused.run_id, Approval(approved=True))
        for result in (done, await runner.result(done.run_id)):
            page = v.to_html(flow, run=result)
            assert "for this run only" not in page
            assert json.loads(re.search('id="data">(.*?)</script>', page)[1])["run"]["state"] == {
                "kept": 1,
                "topic": "tea",
            }
    follower = v.viewer_steps(flow)
    assert "for this run only" not in json.dumps([follower.step(record) for record in done.records])


async def test_what_a_handler_gives_in_a_nodes_place_comes_from_the_handler():
    class Length(ControlEvent):
        count: int

    async def split(message: UserMessageEvent) -> list[Document]:
        return [Document(text=text) for text in message.text.split()]

    async def measure(document: Document) -> Length:
        return Length(count=int(document.text))

    async def guess(failure: ExceptionEvent) -> Length:
        return Length(count=0)

    async def total(lengths: list[Length]) -> StopEvent:
        return StopEvent()

    builder = GraphBuilder("sums").add_node(split).add_node(measure).add_node(total)
    flow = builder.add_node(guess, handles=["measure"]).build()
    result = await run(flow, "1 x 3")
    _, taken = lit(flow, run=result)
    assert (taken["measure", "total"], taken["measure", "guess"], taken["guess", "total"]) == (2, 1, 1)
    assert "n_guess->>n_total: Length" in v.to_sequence(flow, run=result)


async def test_a_secret_is_masked_where_it_was_escaped():
    async def fail(message: UserMessageEvent, config: Keys) -> StopEvent:
        key = config.key.get_secret_value()
        raise ValueError(f"refused {key!r} in {json.dumps([key])} at /login?{urlencode({'key': key})}")

    flow = GraphBuilder("leaky", config=Keys(key="s3cret+ä/\n=")).add_node(fail).build()
    with pytest.raises(RunError) as failure:
        await run(flow, "x")
    for export in (v.to_html, v.to_sequence):
        assert "refused" in (text := export(flow, run=failure.value)) and "s3cret" not in text


async def test_work_that_a_failure_cut_off_is_neither_done_nor_unreached():
    began, mended = asyncio.Event(), asyncio.Event()

    async def slow(message: UserMessageEvent) -> StopEvent:
        began.set()
        await mended.wait()
        return StopEvent()

    async def check_in(message: UserMessageEvent) -> None:
        await began.wait()
        if not mended.is_set():
            raise ValueError("no")

    flow = GraphBuilder("outer").add_node(GraphBuilder("inner").add_node(slow).build()).add_node(check_in).build()
    async with Runner(flow) as runner:
        with pytest.raises(RunError) as failure:
            await runner.run("x", session="s")
        nodes, _ = lit(flow, run=failure.value)
        assert [nodes[name].status for name in ("inner", "inner/slow", "check_in")] == ["stopped", "stopped", "failed"]
        assert all("cut off" in export(flow, run=failure.value) for export in (v.to_text, v.to_dot))
        mended.set()
        nodes, _ = lit(flow, run=await runner.resume(failure.value.result.run_id))
        assert {node.status for node in nodes.values()} == {"done"}
