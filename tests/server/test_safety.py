"""Who gets in, what they see, and what a request may hold."""

import re

import pytest

from examples.refund.agent import root_agent as refunds
from graphflow import ControlEvent, ExceptionEvent, StopEvent, UserMessageEvent
from graphflow.server import ServerError, User, create_app
from graphflow.testing import ScriptedModel, call
from tests.flows import flow
from tests.server.conftest import TOKEN
from tests.server.served import SECRET, Greeter, review

JSON = {"Content-Type": "application/json"}


def by_header(request):
    name = request.headers.get("x-user")
    return User(name, may_edit_profiles=True) if name == "admin" else name


async def operations(client):
    paths = (await client.ok("GET", "/openapi.json"))["paths"]
    return [(method, path) for path, methods in paths.items() for method in methods if path != "/healthz"]


async def test_all_but_the_page_and_the_health_check_needs_the_token(serve):
    client = await serve(Greeter)
    closed = [*await operations(client), ("get", "/openapi.json"), ("get", "/nowhere"), ("get", "/static/../api/me")]
    for wrong in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer ü".encode()):
        for method, path in closed:
            response = await client.request(method, f"{path}?token={TOKEN}", headers={"Authorization": wrong})
            assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer"), path
    del client.headers["Authorization"]
    for path in ("/", "/healthz", "/static/main.js", "/static/viewer.js"):
        assert (await client.get(path)).status_code == 200


def test_the_token_is_the_environment_s_or_random(monkeypatch, capsys):
    monkeypatch.setenv("GRAPHFLOW_TOKEN", "from-env")
    assert (create_app(Greeter).token, capsys.readouterr().err) == ("from-env", "")
    monkeypatch.setenv("GRAPHFLOW_TOKEN", "")
    first, second = create_app(Greeter).token, create_app(Greeter).token
    assert first != second and f"#token={first}" in capsys.readouterr().err
    with pytest.raises(ServerError, match="token"):
        create_app(Greeter, token="")


async def test_other_hosts_and_origins_are_refused(serve):
    client = await serve(Greeter, hosts=["*.corp.test"], origins=["https://chat.test/"])
    for name, value, status in [
        ("Host", "localhost:1", 200),
        ("Host", "[::1]:1", 200),
        ("Host", "Flows.corp.test", 200),
        ("Host", "other.test", 400),
        ("Host", "localhost.other.test", 400),
        ("Host", "other.test/.corp.test", 400),
        ("Origin", str(client.base_url).rstrip("/"), 200),
        ("Origin", "https://chat.test", 200),
        ("Origin", "http://127.0.0.1:1", 403),
        ("Origin", "null", 403),
    ]:
        assert (await client.get("/api/sessions", headers={name: value})).status_code == status, value
    asking = {"Origin": "https://chat.test", "Access-Control-Request-Method": "POST", "Authorization": ""}
    allowed = await client.options("/api/agui", headers=asking)
    assert allowed.headers["access-control-allow-origin"] == "https://chat.test"


async def test_a_user_sees_and_moves_only_their_own(serve, sqlite_url):
    client = await serve(review, auth=by_header, store=sqlite_url)
    client.headers["X-User"] = "ada"
    run = await client.run({"title": "private"}, session="s", run_id="r")
    client.headers["X-User"] = "bo"
    bodies = {"answer": {"answer": {"approved": True}}, "send": {"event": {"approved": True}}}
    for method, path in await operations(client):
        if re.search("{run_id}|{session}", path):
            body = bodies.get(path.rpartition("/")[2])
            response = await client.request(method, path.format(run_id="r", session="s", name="a"), json=body)
            assert response.status_code == 404, path
    for path in ("sessions", "requests", "requests?session=s", "runs", "runs?session=s"):
        assert await client.ok("GET", f"/api/{path}") == []
    for order, status in [
        ({"session": "s", "if_paused": "cancel"}, 409),
        ({"run_id": "r"}, 409),
        ({"user": "ada"}, 403),
        ({"state": {"plan": "pro"}}, 403),
    ]:
        assert (await client.post("/api/runs", json={"input": {"title": "private"}, **order})).status_code == status
    resume = [{"interruptId": run["requests"][0]["id"], "status": "cancelled"}]
    given = {"threadId": "s", "runId": "x", "messages": [], "resume": resume}
    assert (await client.post("/api/agui", json=given)).status_code == 404
    client.headers["X-User"] = "ada"
    assert await client.ok("GET", "/api/runs/r") == run
    del client.headers["X-User"]
    assert (await client.get("/api/sessions")).status_code == 401


async def test_only_some_users_may_see_into_profiles_and_edit_them(serve):
    async def who(request):
        return by_header(request)

    client = await serve(Greeter, auth=who, token=None)
    await client.ok("PUT", "/api/profiles/p", {"greeting": "Hi"}, headers={"X-User": "admin"})
    client.headers["X-User"] = "ada"
    for method, path in (("PUT", "profiles/p"), ("GET", "profiles/p"), ("DELETE", "profiles/p"), ("GET", "config")):
        assert (await client.request(method, f"/api/{path}", json={})).status_code == 403
    assert await client.ok("GET", "/api/profiles") == ["p"]
    message = {"attachments": [{"mime_type": "text/plain", "uri": "gs://bucket/file"}]}
    assert (await client.post("/api/runs", json={"input": message})).status_code == 403


async def test_a_confirmation_is_signed_by_whoever_gave_it(serve):
    client = await serve(refunds, model=ScriptedModel([call("refund", order=7), "Done."]), auth=lambda _: "ada")
    run = await client.run("refund")
    await client.ok("POST", f"/api/runs/{run['run_id']}/answer", {"answer": {"approved": True, "by": "the boss"}})
    events = [event for each in await client.events(run) for event in each.get("events", ())]
    assert [each["data"]["by"] for each in events if each["type"] == "Confirmation"] == ["ada"]


async def test_a_user_may_be_kept_from_answering_and_none_can_make_a_request_expire(serve):
    client = await serve(review, auth=lambda request: User("ada", may_answer="x-trusted" in request.headers))
    await client.run({"title": "it", "seconds": 1000}, session="s", run_id="r")
    for path, key in (("runs/r/answer", "answer"), ("runs/r/resume", "answer"), ("sessions/s/send", "event")):
        assert (await client.post(f"/api/{path}", json={key: {"approved": True}})).status_code == 403
        assert (await client.post(f"/api/{path}", json={key: {}}, headers={"X-Trusted": "1"})).status_code == 422
    assert (await client.ok("GET", "/api/runs/r"))["status"] == "paused"


async def test_bodies_past_a_limit_or_unfit_to_store_are_refused(serve):
    client = await serve(Greeter, max_body_bytes=5000)

    async def chunked():
        for _ in range(6):
            yield b" " * 1000

    def nested(depth):
        return b'{"state":{"a":%s}}' % (b"[" * (depth - 2) + b"]" * (depth - 2))

    for body, status, words in [
        (b" " * 5001, 413, "5,000 bytes"),
        (chunked(), 413, "5,000 bytes"),
        (nested(64), 200, ""),
        (nested(65), 400, "64 deep"),
        (nested(2000), 400, "64 deep"),
        (b'{"input":"\\ud800"}', 400, "JSON"),
        (b'{"input":"\xff"}', 400, "JSON"),
        (b'{"state":{"a":NaN}}', 400, "JSON"),
        (b'{"state":{"a":1e999}}', 400, "JSON"),
        (b'{"session":"a\\u0000"}', 422, "session"),
        (b'\xef\xbb\xbf{"input":"Ada"}\r\n', 200, ""),
    ]:
        response = await client.post("/api/runs", content=body, headers=JSON)
        assert response.status_code == status and words in response.text, body
    assert (await client.post("/api/runs", content="{}")).status_code == 415


class Report(ControlEvent):
    failure: ExceptionEvent


async def test_nothing_shows_an_exception_s_text_a_path_or_a_secret(serve, sqlite_url, caplog):
    async def leak(message: UserMessageEvent) -> StopEvent:
        raise ValueError(SECRET)

    async def wrap(failure: ExceptionEvent) -> Report:
        return Report(failure=failure)

    async def stop(report: Report) -> StopEvent:
        return StopEvent(result=report.model_dump(mode="json"))

    caplog.set_level("INFO", "graphflow")
    for served in (Greeter, flow(leak, wrap, stop)):
        client = await serve(served, store=sqlite_url)
        await client.run("fail", session="s", run_id="r")
        paths = ["runs/r", "runs/r/events", "runs/r/graph", "sessions/s", "sessions/s/events", "config", "graph"]
        replies = [await client.get(f"/api/{path}") for path in paths]
        given = {"threadId": "t", "runId": "q", "messages": [{"id": "1", "role": "user", "content": "fail"}]}
        replies += [await client.post("/api/agui", json=given)]
        assert {each.status_code for each in replies} == {200}
        replies += [await client.post("/api/runs", json=body) for body in ({"input": {"x": SECRET}}, {"x": SECRET})]
        for reply in replies:
            assert SECRET not in reply.text and "/tests/server" not in reply.text and "Traceback" not in reply.text
        assert ".py" not in replies[-2].text
    assert "cannot log in" in caplog.text
    shown = await (await serve(Greeter, show_errors=True)).run("fail")
    assert "cannot log in" in shown["errors"][0]["message"]


async def test_a_fault_of_the_server_s_own_is_only_logged(serve, caplog):
    def broken(request):
        raise KeyError(SECRET)

    response = await (await serve(Greeter, auth=broken)).get("/api/sessions")
    assert response.status_code == 500 and SECRET not in response.text and SECRET in caplog.text
