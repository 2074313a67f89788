"""Runs, sessions, requests, artifacts and profiles over HTTP."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing
from decimal import Decimal

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from pydantic import BaseModel

from graphflow import Agent, AgentConfig, EventDisplayer, GraphBuilder, Runner, StartEvent, StopEvent, UserMessageEvent
from graphflow.resources.artifacts import Artifacts
from graphflow.server import ServerError, create_app
from graphflow.testing import ScriptedModel
from tests.distributed.conftest import cluster, temporal  # noqa: F401
from tests.flows import A, Go, flow
from tests.server.conftest import TOKEN
from tests.server.served import Greeter, review


@pytest.fixture(params=["memory", "sqlite"])
def store(request, sqlite_url):
    return sqlite_url if request.param == "sqlite" else None


def gated(gate):
    async def spread(go: Go) -> list[A]:
        return [A(n=n) for n in range(3)]

    async def speak(items: list[A], displayer: EventDisplayer) -> StopEvent:
        for word in "abc":
            await displayer.display_chunk(word)
        await gate.wait()
        return StopEvent(result=len(items))

    return flow(spread, speak)


async def test_runs_continue_a_session_and_are_listed(serve, store):
    client = await serve(Greeter, store=store)
    first = await client.run("Ada", session="a/b ü")
    assert (first["status"], first["text"]) == ("completed", "Hello, Ada!")
    second = await client.run({"text": "Bo"}, session="a/b ü", state={"plan": "pro"}, run_id="r/2")
    assert await client.run({"text": "Bo"}, run_id="r/2") == second == await client.ok("GET", "/api/runs/r%2F2")
    assert (await client.post("/api/runs", json={"input": "other", "run_id": "r/2"})).status_code == 409
    assert [(each["id"], each["title"]) for each in await client.ok("GET", "/api/sessions")] == [("a/b ü", "Ada")]
    session = await client.ok("GET", "/api/sessions/a%2Fb ü")
    assert ([each["run_id"] for each in session["runs"]], session["state"]) == (
        [first["run_id"], "r/2"],
        {"plan": "pro"},
    )
    assert [each["run_id"] for each in await client.ok("GET", "/api/runs?limit=1")] == ["r/2"]
    steps = [each async for each in client.messages("/api/runs/r%2F2/graph")]
    assert [bool(each["edges"]) for each in steps] == [True, True, False]


async def test_a_request_is_answered_once(serve, store):
    client = await serve(review, store=store)
    run = await client.run({"title": "it"})
    (request,) = await client.ok("GET", "/api/requests")
    assert run["requests"] == [request]
    assert (request["prompt"], [each["type"] for each in request["answers"]]) == ("Publish it?", ["Verdict"])
    address = f"/api/runs/{run['run_id']}/answer?wait=true"
    assert (await client.post(address, json={"answer": {"approved": "perhaps"}})).status_code == 422
    again = await client.post("/api/runs", json={"input": {"title": "x"}, "session": run["session_id"]})
    assert again.status_code == 409
    answer = {"answer": {"approved": False}, "request": request["id"]}
    replies = await asyncio.gather(*(client.post(address, json=answer) for _ in range(3)))
    assert sorted(each.status_code for each in replies) == [200, 409, 409]
    assert (await client.ok("GET", f"/api/runs/{run['run_id']}"))["text"] == "False "


async def test_an_event_sent_to_a_session_waits_for_its_request(serve):
    client = await serve(review)
    await client.ok("POST", "/api/sessions/s/send", {"event": {"approved": True, "note": "early"}, "key": "k"})
    assert (await client.run({"title": "it"}, session="s"))["text"] == "True early"


async def test_a_failed_run_is_resumed_and_a_cancelled_one_is_not(serve):
    outcomes = [StopEvent(final_message="at last"), None]

    async def flaky(message: UserMessageEvent) -> StopEvent:
        return outcomes.pop() or 1 / 0

    client = await serve(flow(flaky))
    run = await client.run("go")
    assert run["errors"] == [{"node": "flaky", "error_type": "ZeroDivisionError", "message": None}]
    assert (await client.ok("POST", f"/api/runs/{run['run_id']}/resume?wait=true"))["text"] == "at last"

    client = await serve(gated(asyncio.Event()))
    run = await client.ok("POST", "/api/runs", {})
    assert (await client.ok("POST", f"/api/runs/{run['run_id']}/cancel"))["status"] == "cancelled"
    assert (await client.post(f"/api/runs/{run['run_id']}/resume")).status_code == 409


async def test_a_dropped_client_cancels_nothing_and_rejoins_anywhere_without_loss(serve, store):
    gate = asyncio.Event()
    client = await serve(gated(gate), store=store)
    order = {"json": {"run_id": "r"}, "headers": {"Accept": "text/event-stream"}}
    async with aclosing(client.messages("/api/runs", "POST", **order)) as messages:
        async for message in messages:
            if message.get("text") == "b":
                break
    gate.set()
    run = await client.ok("GET", "/api/runs/r?wait=true")
    assert run["output"]["data"]["result"] == 3
    whole = await client.events(run)
    assert [each["type"] for each in whole] == ["started", "finished", *["chunk"] * 3, "finished", "ended", "result"]
    assert [each["data"]["n"] for each in whole[1]["events"]] == [0, 1, 2]
    for index, message in enumerate(whole[:-2], 1):
        assert await client.events(run, headers={"Last-Event-ID": message["sse_id"]}) == whole[index:]
    for id, status in ((whole[-2]["sse_id"], 204), ("999", 422), ("x", 422)):
        assert (await client.get("/api/runs/r/events", headers={"Last-Event-ID": id})).status_code == status


async def test_a_deadline_is_delivered_with_nobody_asking(serve, store):
    now = [1000.0]

    def clock():
        return now[0]

    runner = Runner(review, store=store, clock=clock)
    client = await serve(runner)
    run = await client.run({"title": "it", "seconds": 60})
    assert run["status"] == "paused"
    async with runner.conductor.feeds.hold(run["run_id"]) as feed:
        done, now[0] = feed.news, 1061.0
        await done.wait()
    assert (await client.ok("GET", f"/api/runs/{run['run_id']}?wait=true"))["text"] == "expired"


async def test_an_artifact_is_a_download_that_cannot_run(serve, store):
    client = await serve(Greeter, store=store)
    await client.run("file", session="s")
    listed = await client.ok("GET", "/api/sessions/s/artifacts")
    assert [(each["name"], each["mime_type"]) for each in listed] == [
        ("out/page.html", "text/html"),
        ("notes.txt", "text/plain"),
    ]
    response = await client.get("/api/sessions/s/artifacts/out/page.html")
    assert response.text == "<script>alert(1)</script>"
    assert response.headers["content-type"] == "application/octet-stream"
    assert response.headers["content-disposition"].startswith("attachment")
    assert response.headers["x-content-type-options"] == "nosniff"
    assert "sandbox" in response.headers["content-security-policy"]
    assert (await client.get("/api/sessions/s/artifacts/notes.txt?version=0")).text == "Grüße"
    assert (await client.get("/api/sessions/s/artifacts/notes.txt?version=1")).status_code == 404


async def test_profiles_are_validated_and_picked_by_name(serve):
    client = await serve(Greeter, translations={"fr": {"form": {"times": {"title": "Fois"}}}})
    refused = await client.put("/api/profiles/p", json={"times": 0})
    assert (refused.status_code, refused.json()["problems"][0]["path"]) == (422, ["times"])
    await client.ok("PUT", "/api/profiles/p", {"greeting": "Hi"})
    assert (await client.run("Ada", profile="p"))["text"] == "Hi, Ada!"
    for language, field, title in (("de-CH,en;q=0.5", "greeting", "Gruß"), ("fr", "times", "Fois")):
        config = await client.ok("GET", "/api/config", headers={"Accept-Language": language})
        assert config["schema"]["properties"][field]["title"] == title
    assert (await client.delete("/api/profiles/p")).status_code == 204
    assert (await client.post("/api/runs", json={"input": "Ada", "profile": "p"})).status_code == 404


async def test_with_several_flows_one_must_be_named(serve):
    client = await serve(Greeter, review)
    flows = await client.ok("GET", "/api/flows")
    assert [(each["name"], each["takes_text"]) for each in flows] == [("Greeter", True), ("review", False)]
    assert "Greeter, review" in (await client.get("/api/graph")).json()["detail"]
    assert "Did you mean 'review'" in (await client.get("/api/graph?flow=reviw")).json()["detail"]
    assert "publish" in [node["name"] for node in (await client.ok("GET", "/api/graph?flow=review"))["nodes"]]
    assert "flowchart" in (await client.get("/api/graph?flow=review&format=mermaid")).text
    with pytest.raises(ServerError, match="two flows are called 'review'"):
        create_app(review, review, token=TOKEN)


@pytest.mark.parametrize("has_lifespan", [True, False])
async def test_mounted_under_a_prefix_it_resumes_interrupted_runs(host, sqlite_url, has_lifespan):
    gate = asyncio.Event()
    async with Runner(gated(gate), store=sqlite_url) as runner:
        run_id = await runner.start({})
    gate.set()
    flows = create_app(gated(gate), store=sqlite_url, token=TOKEN)
    outer = FastAPI(lifespan=flows.lifespan if has_lifespan else None)
    outer.mount("/a/flows", flows)
    client = await host(outer)
    assert (await client.ok("GET", f"/a/flows/api/runs/{run_id}?wait=true"))["status"] == "completed"
    assert (await client.ok("GET", "/a/flows/openapi.json"))["servers"] == [{"url": "/a/flows"}]
    del client.headers["Authorization"]
    statuses = [(await client.get(f"/a/flows/{path}")).status_code for path in ("", "healthz", "api/sessions")]
    assert statuses == [200, 200, 401]


async def test_an_agent_s_input_schema_is_its_form_and_is_checked_at_once(serve):
    class Order(BaseModel):
        number: int

    client = await serve(
        Agent(name="clerk", model=ScriptedModel(["Noted."]), instruction="Note it.", input_schema=Order)
    )
    (described,) = await client.ok("GET", "/api/flows")
    assert (described["takes_text"], described["inputs"][0]["schema"]["required"]) == (False, ["number"])
    refused = await client.post("/api/runs", json={"input": {"number": "x"}})
    assert (refused.status_code, refused.json()["problems"][0]["path"]) == (422, ["number"])
    assert (await client.run({"number": 7}))["text"] == "Noted."


async def test_on_temporal_workers_run_what_is_started_and_answered_here(serve, cluster):  # noqa: F811
    client = await serve(await cluster.of(review))
    run = await client.run({"title": "it"})
    await client.ok("POST", f"/api/runs/{run['run_id']}/answer", {"answer": {"approved": True, "note": "far"}})
    assert (await client.events(run))[-1]["text"] == "True far"
    assert [each async for each in client.messages(f"/api/runs/{run['run_id']}/graph")][-1]["status"] == "completed"


def test_a_test_client_needs_no_lifespan():
    client = TestClient(create_app(Greeter, token=TOKEN), headers={"Authorization": f"Bearer {TOKEN}"})
    for name in ("Ada", "Bo"):
        assert client.post("/api/runs?wait=true", json={"input": name}).json()["text"] == f"Hello, {name}!"


async def test_whatever_is_made_can_be_reached_by_its_address(serve):
    names = ["artifacts/log.txt", "build/artifacts/log.txt", "events", "artifacts"]

    async def save(message: UserMessageEvent, artifacts: Artifacts) -> StopEvent:
        for name in names:
            artifacts.save(name, name)
        return StopEvent()

    client = await serve(flow(save))
    await client.run("x", session="events/7")
    assert [(await client.get(f"/api/sessions/events/7/artifacts/{name}")).text for name in names] == names
    for order in ({"session": "a/events"}, {"session": "a/artifacts/b"}, {"run_id": "a/graph"}, {"run_id": ".."}):
        refused = await client.post("/api/runs", json={"input": "x", **order})
        assert (refused.status_code, refused.json()["problems"][0]["path"]) == (422, [*order])


async def test_a_config_with_a_field_that_no_form_can_show_still_has_its_form(serve):
    class Style(AgentConfig):
        greeting: str = "Hello"
        finish: Callable[[str], str] = str.title

    async def greet(message: UserMessageEvent, config: Style) -> StopEvent:
        return StopEvent(final_message=config.finish(config.greeting))

    client = await serve(GraphBuilder("styled", config=Style()).add_node(greet))
    assert (await client.ok("GET", "/api/config"))["schema"]["properties"]["greeting"]["type"] == "string"
    await client.ok("PUT", "/api/profiles/p", {"greeting": "good day"})
    assert (await client.run("x", profile="p"))["text"] == "Good Day"


async def test_lists_cover_every_flow_unless_one_is_named_and_only_the_callers_own(serve):
    client = await serve(Greeter, review, auth=lambda request: request.headers["x-user"])
    client.headers["x-user"] = "ada"
    await client.ok("POST", "/api/runs?wait=true&flow=Greeter", {"input": "Ada"})
    await client.ok("POST", "/api/runs?wait=true&flow=review", {"input": {"title": "it"}})

    async def flows(path):
        return [each["flow"] for each in await client.ok("GET", f"/api/{path}")]

    assert await flows("sessions") == await flows("runs") == ["review", "Greeter"]
    assert await flows("sessions?flow=Greeter") == await flows("runs?offset=1") == ["Greeter"]
    assert await flows("requests") == ["review"]
    client.headers["x-user"] = "bo"
    assert await flows("sessions") == await flows("runs") == await flows("requests") == []


JSON = {"Content-Type": "application/json"}


@pytest.mark.parametrize("route", ["runs", "runs/r/answer", "sessions/s/send", "agui", "profiles/p"])
async def test_a_key_that_is_given_twice_is_refused(serve, route):
    client = await serve(Greeter)
    method, body = "PUT" if "profiles" in route else "POST", '{"answer": {"approved": false, "approved": true}}'
    response = await client.request(method, f"/api/{route}", content=body, headers=JSON)
    assert response.status_code == 400 and "'approved' is given twice" in response.json()["detail"]


async def test_a_decimal_in_a_body_has_the_digits_as_written(serve, store):
    class Bill(StartEvent):
        amount: Decimal

    async def pay(bill: Bill) -> StopEvent:
        return StopEvent(final_message=str(bill.amount))

    client = await serve(flow(pay), store=store)
    body = '{"input": {"amount": 12345678901234567.80}, "state": {"rate": 1.50}, "session": "s"}'
    response = await client.post("/api/runs?wait=true", content=body, headers=JSON)
    assert response.json()["text"] == "12345678901234567.80"
    assert (await client.ok("GET", "/api/sessions/s"))["state"] == {"rate": 1.5}
