"""An event that holds an `ExceptionEvent`, or any event in a place with no declared class, reads back equal."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pytest
from pydantic import BaseModel, ConfigDict, create_model

import graphflow
from graphflow import ControlEvent, ExceptionEvent, FlowChanged, InputRequest, Runner, StartEvent, StopEvent
from graphflow.engine.decoding import LooseReader
from graphflow.testing import check
from tests.flows import A, B, C, Go, failure, flow


class Scan(ControlEvent):
    content: bytes = b"\xff\x00"
    when: datetime = datetime(2025, 1, 1, tzinfo=UTC)
    size: tuple[int, float] = (1, float("inf"))


class Failed(ControlEvent):
    cause: ExceptionEvent


class Report(StopEvent):
    errors: list[ExceptionEvent]


class Decision(ControlEvent):
    about: ExceptionEvent | None = None


class Details(BaseModel):
    error: ExceptionEvent


@dataclass(frozen=True, slots=True)
class Entry:
    error: ExceptionEvent


class Pair(NamedTuple):
    number: int
    anything: Any


def error_of(**inputs):
    return ExceptionEvent(node="work", inputs=inputs, error_type="OSError", message="no")


ERROR = error_of(scan=Scan(), parts=[A(n=1), B(n=2)], note=None)


async def stored(url, graph, start):
    """The result of a run, once it is known that a resume and a look at the session give the same events."""
    written = await graphflow.run(graph, start, store=url)
    async with Runner(graph, store=url) as runner:
        assert (await runner.resume(written.run_id)).events == written.events
        assert (await runner.session(written.session_id)).events == written.events
    return written


def failing_flow():
    async def split(go: Go) -> tuple[Scan, list[A]]:
        return Scan(), [A(n=1), A(n=2)]

    async def work(scan: Scan, parts: list[A]) -> Failed:
        raise OSError("no")

    async def note(error: ExceptionEvent) -> Failed:
        return Failed(cause=error)

    async def report(failed: list[Failed]) -> Report:
        return Report(errors=[each.cause for each in failed])

    return flow(split, work, note, report)


async def test_a_handler_can_pass_its_error_on(store_url):
    (error,) = (await stored(store_url, failing_flow(), Go())).output.errors
    assert error.inputs == {"scan": Scan(), "parts": [A(n=1), A(n=2)]}


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (ExceptionEvent | None, ERROR),
        (tuple[ExceptionEvent, ...], (error_of(), ERROR)),
        (dict[int, list[ExceptionEvent]], {7: [ERROR], 0: []}),
        (Details, Details(error=ERROR)),
        (Entry, Entry(ERROR)),
        (Pair, Pair(1, Scan())),
        (dict[str, Any], ERROR.inputs),
        (Any, ERROR),
        (Any, [{"n": 1}, A(n=1), InputRequest[A | B](prompt="?")]),
        (ExceptionEvent, error_of(failed=Failed(cause=error_of(failed=Failed(cause=ERROR))))),
        (Any, {"@events": {"n": [["A", "", ""], {}]}, "n": {}}),
    ],
)
async def test_it_reads_back_wherever_it_stands(sqlite_url, annotation, value):
    holder = create_model("Holder", __base__=StartEvent, value=(annotation, ...))

    async def end(event: holder) -> StopEvent:
        return StopEvent()

    assert (await stored(sqlite_url, flow(end), holder(value=value))).events[0].value == value


async def test_a_request_and_its_answer_can_hold_one(sqlite_url):
    class WhatNow(InputRequest[Decision]):
        error: ExceptionEvent

    async def ask(go: Go) -> WhatNow:
        return WhatNow(error=ERROR)

    async def end(decision: Decision) -> Report:
        return Report(errors=[decision.about])

    async with Runner(flow(ask, end), store=sqlite_url) as runner:
        await runner.run(Go(), session="s", run_id="r")
        (request,) = await runner.pending()
        await runner.send(Decision(about=request.event.error), session="s")
        assert (await runner.resume("r")).output.errors == [ERROR]


def holding(event):
    """A flow that pauses with the event in a record, though no node sends its class."""

    async def hold(go: Go) -> tuple[Failed, InputRequest[C]]:
        return Failed(cause=error_of(event=event)), InputRequest[C]()

    async def end(failed: Failed, answer: C) -> Report:
        return Report(errors=[failed.cause])

    return flow(hold, end)


async def test_classes_of_one_name_are_told_apart_by_their_modules(sqlite_url):
    twins = [create_model("Twin", __base__=ControlEvent, __module__=module)() for module in ("here", "there")]
    await graphflow.run(holding(twins), Go(), store=sqlite_url, run_id="r")
    async with Runner(holding(twins), store=sqlite_url) as runner:
        assert (await runner.resume("r", C())).output.errors[0].inputs == {"event": twins}


async def test_classes_that_cannot_be_told_apart_are_refused(sqlite_url):
    twins = [create_model("Double", __base__=ControlEvent)() for _ in range(2)]
    assert "two event classes are called Double" in str(
        await failure(graphflow.run(holding(twins), Go(), store=sqlite_url))
    )


async def test_a_resume_refuses_once_the_embedded_class_has_changed(sqlite_url):
    graph = holding(create_model("Amount", __base__=ControlEvent, cents=(int, 5))())
    await graphflow.run(graph, Go(), store=sqlite_url, run_id="r", session="s")
    newer = create_model("Amount", __base__=ControlEvent, cents=(float, 0.0))
    async with Runner(graph, store=sqlite_url) as runner:
        with pytest.raises(FlowChanged, match="the fields of the event Amount have changed"):
            await runner.resume("r", C())
        assert (await runner.session("s")).events[1].cause.inputs == {"event": newer(cents=5)}


async def test_without_the_embedded_class_a_record_shows_its_fields(sqlite_url):
    async with Runner(holding(A(n=3)), store=sqlite_url) as runner:
        await runner.run(Go(), session="s")
        (payload,) = await runner.store.read("flow", "s", 1, 2)
    assert json.loads(payload)["sent"][0]["event"]["@events"] == {
        "cause": {"inputs": {"event": [["A", "tests.flows.A", "7d3dcf8f"], {}]}}
    }
    for reader in (LooseReader(None), LooseReader(holding(A()).build())):
        event = reader.read(payload.replace(b'["A",', b'["Gone",'), 2).sent[0][1]
        assert (event.type, event.fields) == ("Failed", {"cause": error_of(event={"n": 3}).model_dump()})


async def test_a_field_with_the_name_of_the_map_is_refused(sqlite_url):
    class Open(ControlEvent):
        model_config = ConfigDict(extra="allow")

    async def send(go: Go) -> Open:
        return Open(**{"@events": {}})

    async def end(event: Open) -> StopEvent: ...

    assert "Open has a field called @events" in str(
        await failure(graphflow.run(flow(send, end), Go(), store=sqlite_url))
    )


def test_check_finds_nothing_wrong_with_such_a_flow():
    assert check(failing_flow(), max_examples=10, seed=1, faults=False).edge_coverage == 1.0
