"""What every provider does, through its real SDK and a loopback server."""

import asyncio
import base64
import json
import time
import traceback

import pytest
from google.genai import types
from pydantic import BaseModel, Field

from graphflow.events import Usage
from graphflow.models import LOCAL_CALL_ID, LlmRequest, generate, is_transient
from tests.models.asking import LOOKUP, ask, called, failure, model, result, user
from tests.models.loopback import KEY, KINDS, Cut, Drop, Fail, Loopback, Raw, Say, Stall

USAGE = Usage(model_calls=1, input_tokens=10, output_tokens=5, cached_tokens=4)
TWO_CALLS = Say("Looking.", [("lookup", {"order": 7, "note": 'größe "x"'}), ("now", {})], thought="Two things to find")


def sent(server):
    return json.dumps(server.body, ensure_ascii=False)


def answers(reply):
    return user(*[result(call.name, call.id, found=call.name) for call in reply.function_calls])


def stored(content):
    return types.Content.model_validate_json(content.model_dump_json(exclude_none=True))


async def test_an_answer_has_its_text_and_usage(server, stream):
    server.script.append("Grüezi, 世界\u2028 🙂")
    reply = await ask(server.llm(), user("Salü"), system_instruction="Be brief.", stream=stream)
    assert (reply.content, reply.usage) == (model("Grüezi, 世界\u2028 🙂"), USAGE)
    assert "Salü" in sent(server) and "Be brief." in sent(server)


async def test_thoughts_and_text_stream_apart(server):
    server.script.append(Say("It is late.", thought="Check clock"))
    seen = []
    reply = await generate(server.llm(), LlmRequest(contents=[user("Time?")]), lambda *piece: seen.append(piece))
    assert seen == [("Check ", True), ("clock", True), ("It ", False), ("is ", False), ("late.", False)]
    assert [(part.text, bool(part.thought)) for part in reply.parts] == [("Check clock", True), ("It is late.", False)]


async def test_parallel_calls_and_their_thinking_survive_being_stored(server, stream):
    server.script += [TWO_CALLS, "Done."]
    first = await ask(server.llm(), tools=[LOOKUP], stream=stream)
    assert [(call.name, call.args) for call in first.function_calls] == TWO_CALLS.calls
    assert "Finds an order." in sent(server) and '"integer"' in sent(server)
    history = [stored(each) for each in (user("Hi"), first.content, answers(first))]
    assert (await ask(server.llm(), *history, tools=[LOOKUP], stream=stream)).text == "Done."


async def test_the_server_notices_a_lost_signature(server):
    server.script += [TWO_CALLS, "Done."]
    first = await ask(server.llm(), tools=[LOOKUP])
    unsigned = model(*[part.model_copy(update={"thought_signature": None}) for part in first.parts])
    assert (await failure(server.llm(), user("Hi"), unsigned, answers(first), tools=[LOOKUP])).status == 400


async def test_the_server_notices_an_unpaired_call(server):
    server.script += ["One", "Two"]
    await ask(server.llm(), user("Hi"), model(called("now")), user(result("now")), model("Late."), user("So?"))
    name = "contents" if "contents" in server.body else "messages"
    unpaired = types.HttpOptions(extra_body={name: server.body[name][:2] + server.body[name][4:]})
    assert (await failure(server.llm(), http_options=unpaired)).status == 400


@pytest.mark.parametrize("other", ["gemini", "claude", "openai"])
async def test_a_turn_begun_by_another_provider_goes_on(server, other):
    if server.kind.startswith(other):
        other = "openai" if other == "claude" else "claude"
    with Loopback(other, [TWO_CALLS]) as before:
        first = await ask(before.llm(), tools=[LOOKUP])
    server.script.append("Done.")
    await ask(server.llm(), user("Hi"), stored(first.content), answers(first), tools=[LOOKUP])
    assert "größe" in sent(server) and "found" in sent(server)


ODD_HISTORIES = {
    "no messages": [user("")],
    "calls without ids": [user("?"), model(called("a"), called("a")), user(result("a", v="A1"), result("a", v="A2"))],
    "results in another order, apart": [
        *(user("?"), model(called("a", "1"), called("b", "2"))),
        *(user("Hurry"), user(result("b", "2", v="A2")), user(result("a", "1", v="A1"))),
    ],
    "the same id in every turn": [
        *(user("?"), model(called("a", "0")), user(result("a", "0", v="A1"))),
        *(model(called("a", "0")), user(result("a", "0", v="A2"))),
    ],
    "ids that others refuse": [user("?"), model(called("a", "f.a:0" * 9)), user(result("a", "f.a:0" * 9, v="A1"))],
    "an id given only to the result": [user("?"), model(called("a")), user(result("a", "x", v="A1"))],
    "a call without a result": [user("?"), model(called("a", "1")), user("Never mind")],
    "a late second result": [
        *(user("?"), model(called("a", "1")), user(result("a", "1", v="A1"))),
        *(model("Started."), user(result("a", "1", v="A2"))),
    ],
    "the model first and last": [model(called("a")), user(result("a", v="A1")), model("A2")],
    "blank and thought-only messages": [
        *(user("A1"), model(types.Part(text="hmm", thought=True)), types.Content(role="model")),
        *(user(" "), model("\n"), types.Content(parts=[types.Part(text="A2")])),
    ],
    "code that was run": [
        *(user("?"), model(types.Part.from_executable_code(code="A1", language="PYTHON"))),
        user(types.Part.from_code_execution_result(outcome="OUTCOME_OK", output="A2")),
    ],
}


@pytest.mark.parametrize("name", ODD_HISTORIES)
async def test_an_odd_history_is_accepted_and_loses_nothing(server, name):
    server.script.append("Fine.")
    await ask(server.llm(), *ODD_HISTORIES[name], tools=[LOOKUP])
    marks = [mark for mark in ("A1", "A2") if any(mark in each.model_dump_json() for each in ODD_HISTORIES[name])]
    assert sorted(marks, key=sent(server).index) == marks


async def test_an_id_that_we_gave_a_call_does_not_upset_its_signature(server):
    server.script += [Say(calls=[("now", {})]), "Done."]
    [part] = (await ask(server.llm(), tools=[LOOKUP])).parts
    part.function_call.id = part.function_call.id or LOCAL_CALL_ID + "1"
    await ask(server.llm(), user("Hi"), model(part), user(result("now", part.function_call.id)), tools=[LOOKUP])
    assert LOCAL_CALL_ID not in sent(server)


class Item(BaseModel):
    quantity: int = Field(ge=1)


class Order(BaseModel):
    items: list[Item]


class Counts(BaseModel):
    counts: dict[str, int]


class Tree(BaseModel):
    branches: list["Tree"] = []


@pytest.mark.parametrize("tools", [None, [LOOKUP]], ids=["alone", "with tools"])
@pytest.mark.parametrize(("shape", "mark"), [(Order, "quantity"), (Counts, "integer"), (Tree, "branches")])
async def test_an_output_schema_reaches_the_model_whole(server, shape, mark, tools):
    server.script.append("{}")
    await ask(server.llm(), response_json_schema=shape.model_json_schema(), tools=tools)
    assert mark in json.dumps({name: value for name, value in server.body.items() if name != "tools"})
    assert ("tools" in server.body) == bool(tools)


async def test_images_and_files_are_sent(server):
    server.script.append("Seen.")
    image, pdf, chart = b"\x89PNG\r\n", b"%PDF-1.7\n", b"GIF89a"
    with_file = result("now", "1")
    with_file.function_response.parts = [types.FunctionResponsePart.from_bytes(data=chart, mime_type="image/gif")]
    files = user(
        types.Part.from_bytes(data=image, mime_type="image/png"),
        types.Part(inline_data=types.Blob(data=pdf, mime_type="application/pdf", display_name="a.pdf")),
        types.Part.from_uri(file_uri="https://example.com/cat.jpg", mime_type="image/jpeg"),
    )
    await ask(server.llm(), files, model(called("now", "1")), user(with_file), tools=[LOOKUP])
    for data in (image, pdf, chart):
        assert base64.b64encode(data).decode() in sent(server)
    assert "https://example.com/cat.jpg" in sent(server)


async def test_common_settings_are_sent(server):
    server.script.append(Say(calls=[("now", {})]))
    choice = types.FunctionCallingConfig(mode="ANY", allowed_function_names=["now"])
    await ask(
        server.llm(headers={"x-team": "a"}),
        max_output_tokens=777,
        stop_sequences=["FIN"],
        thinking_config=types.ThinkingConfig(thinking_level="HIGH"),
        tools=[LOOKUP],
        tool_config=types.ToolConfig(function_calling_config=choice),
        http_options=types.HttpOptions(headers={"x-trace": "b"}, extra_body={"metadata": {"user_id": "u1"}}),
    )
    for mark in ("777", '["fin"]', '"high"', '"u1"'):
        assert mark in sent(server).lower()
    assert '"any"' in sent(server).lower() or server.body["tool_choice"] == "required"
    assert [server.requests[0].headers[name] for name in ("x-team", "x-trace")] == ["a", "b"]


async def test_several_candidates_are_refused_before_anything_is_sent(server):
    error = await failure(server.llm(), candidate_count=2)
    assert "candidate_count" in str(error) and not error.transient and not server.requests


@pytest.mark.parametrize(
    ("say", "reason", "transient"),
    [
        (Say("Half an", finish="length"), "MAX_TOKENS", False),
        (Say(calls=[("lookup", {"order": 7})], finish="length"), "MAX_TOKENS", False),
        (Say("I would", finish="blocked"), "SAFETY", False),
        (Say(), "EMPTY", True),
        (Say(thought="Only this"), "EMPTY", True),
        (Say("Looking.", [("lookup", {})], finish="malformed"), "MALFORMED_FUNCTION_CALL", True),
    ],
)
async def test_what_is_no_answer_is_an_error_that_keeps_its_usage(server, stream, say, reason, transient):
    server.script.append(say)
    error = await failure(server.llm(), stream=stream)
    assert (error.reason, error.transient, error.usage) == (reason, transient, USAGE)


@pytest.mark.parametrize(("status", "transient"), [(400, False), (404, False), (429, True), (503, True), (529, True)])
async def test_a_status_says_whether_to_retry_and_the_sdk_does_not(server, stream, status, transient):
    server.script += [Fail(status, "The reason.", retry_after=2.5), "Too late."]
    error = await failure(server.llm(), stream=stream)
    assert (error.status, is_transient(error), error.retry_after) == (status, transient, 2.5)
    assert "The reason." in str(error) and len(server.requests) == 1


@pytest.mark.parametrize(
    ("headers", "delay", "transient"),
    [
        ({"retry-after": "7"}, 7, True),
        ({"retry-after-ms": "250", "retry-after": "1"}, 0.25, True),
        ({"retry-after": "Wed, 21 Oct 2015 07:28:00 GMT"}, 0, True),
        ({"retry-after": "soon"}, None, True),
        ({"retry-after": "nan"}, None, True),
        ({"retry-after": "86400"}, 86400, False),
    ],
)
async def test_the_delay_is_read_from_headers(server, headers, delay, transient):
    server.script.append(Fail(429, headers=headers))
    error = await failure(server.llm())
    assert (error.retry_after, error.transient) == (delay, transient)


LONG = Say("This answer goes on for quite a few words")


@pytest.mark.parametrize(
    "fault",
    [
        Drop(),
        Cut(LONG),
        Cut(LONG, clean=True),
        Cut(TWO_CALLS, clean=True),
        Fail(529, midstream=True),
        Raw(b"<html>Bad gateway</html>", 502),
        Raw(b"<html>Welcome</html>"),
        Raw({}),
        Raw({"candidates": [{"content": {"parts": [{"text": 7}]}}], "choices": [7], "content": [7]}),
    ],
    ids=["drop", "cut", "clean cut", "cut in calls", "mid-stream", "proxy error", "html", "nothing", "wrong shape"],
)
async def test_a_broken_exchange_is_transient_and_the_next_one_works(server, stream, fault):
    server.script += [fault, "Fine."]
    assert (await failure(server.llm(), stream=stream)).transient
    assert (await ask(server.llm(), stream=stream)).text == "Fine."


async def test_a_silent_server_times_out(server, stream):
    server.script.append(Stall())
    error = await failure(server.llm(timeout=0.02), stream=stream)
    assert error.transient and "Timeout" in str(error)


async def test_text_arrives_live_and_cancelling_hangs_up(server):
    server.script.append(stall := Stall())
    began = asyncio.Event()
    task = asyncio.create_task(generate(server.llm(), LlmRequest(contents=[user("Hi")]), lambda *_: began.set()))
    await began.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert await asyncio.to_thread(stall.left.wait, 30)


async def test_no_error_shows_the_key(server, stream):
    server.script.append(Fail(401, f"Incorrect key\nprovided: {KEY}"))
    error = await failure(server.llm(), stream=stream)
    assert "Incorrect key provided" in str(error) and "(check " in str(error)
    assert KEY not in "".join(traceback.format_exception(error)) + repr(error) + repr(server.llm())
    assert error.__cause__ is None and error.__context__ is None


async def test_a_redirect_does_not_take_the_key_elsewhere(server):
    with Loopback(KINDS[0]) as elsewhere:
        server.script.append(Fail(307, headers={"location": elsewhere.url}))
        assert (await failure(server.llm())).status == 307
        assert not elsewhere.requests


async def test_a_message_that_was_changed_in_place_is_sent_as_it_is_now(server):
    server.script += ["One", "Two"]
    llm, history = server.llm(), [user("old"), model(called("a", "1", v=["old"])), user(result("a", "1", v="old"))]
    await ask(llm, *history)
    history[0].parts[0].text = history[1].parts[0].function_call.args["v"][0] = "new"
    history[2].parts[0].function_response.response["v"] = "new"
    await ask(llm, *history)
    assert (sent(server).count("old"), sent(server).count("new")) == (0, 3)


async def test_parts_that_say_nothing_are_not_sent_and_geminis_searches_go_to_gemini_only(server):
    server.script.append("Fine.")
    search = types.Part(tool_call=types.ToolCall(id="search-1"))
    await ask(server.llm(), user("Hi"), model(types.Part(), search, "Found."), user("So?"))
    messages = json.dumps(server.body.get("contents") or server.body["messages"])
    assert "{}" not in messages and ("search-1" in messages) == server.kind.startswith("gemini")


@pytest.mark.parametrize(
    ("status", "headers", "transient"),
    [(429, {"x-should-retry": "false"}, False), (409, {"x-should-retry": "true"}, True), (524, {}, True)],
)
async def test_a_server_or_its_gateway_may_say_whether_to_retry(server, status, headers, transient):
    server.script.append(Fail(status, headers=headers))
    assert (await failure(server.llm())).transient == transient


async def test_a_date_without_a_zone_is_not_local_time(server, monkeypatch):
    server.script.append(Fail(429, headers={"retry-after": time.asctime(time.gmtime(time.time() + 300))}))
    try:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "EST5")
            time.tzset()
            assert 0 < (await failure(server.llm())).retry_after <= 300
    finally:
        time.tzset()


async def test_no_error_shows_a_token_from_a_header(server):
    server.script.append(Fail(403, "tenant-token-1 and tenant-token-1-admin have expired"))
    error = await failure(server.llm(headers={"x-a": "Token tenant-token-1", "x-b": "tenant-token-1-admin"}))
    assert str(error).endswith(": *** and *** have expired")


@pytest.mark.parametrize("url", ["http://[::1", "http://me:hunter2@127.0.0.1:port/v1"])
async def test_a_broken_url_is_named_and_not_quoted(server, url):
    error = await failure(server.llm(base_url=url))
    assert "base_url must be a URL" in str(error) and "hunter2" not in str(error)
