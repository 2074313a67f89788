"""The less usual things that a request may hold, and that a server may answer."""

import pytest
from google import genai
from google.genai import types
from pydantic import BaseModel

from graphflow.models import Claude, Gemini, LlmRequest, ModelError, OpenAICompatible, generate
from graphflow.models.clients import MOST_CLIENTS
from tests.models.asking import LOOKUP, ask, called, failure, model, only, result, user
from tests.models.loopback import KEY, Fail, Raw, openai


class Item(BaseModel):
    quantity: int


class Order(BaseModel):
    items: list[Item]


@only("claude", "claude-vertex")
async def test_the_anthropic_sdk_does_not_copy_the_history(server, monkeypatch):
    from anthropic._utils import _prepare

    copied, copy = [], _prepare.copy_mapping
    monkeypatch.setattr(_prepare, "copy_mapping", lambda value, *a, **k: copied.append(value) or copy(value, *a, **k))
    server.script.append("Hi")
    await ask(server.llm(), user("?"), model(called("a", "1")), user(result("a", "1")))
    assert copied and not any("role" in each for each in copied) and len(server.body["messages"]) == 3


@only("claude")
async def test_claudes_own_output_settings_leave_the_schema_in_place(server):
    server.script.append("{}")
    options = types.HttpOptions(extra_body={"output_config": {"effort": "max"}})
    await ask(server.llm(), response_schema=Order, http_options=options)
    assert server.body["output_config"].keys() == {"effort", "format"}


@only("claude", "openai")
async def test_a_response_schema_may_be_json_schema(server):
    server.script.append("{}")
    await ask(server.llm(), response_schema=Order.model_json_schema())
    assert "#/$defs/Item" in str(server.body) and "quantity" in str(server.body)


@only("openai")
async def test_a_schema_in_geminis_form_keeps_its_meaning(server):
    server.script.append("{}")
    given = {"size": {"type": "STRING", "enum": ["S"], "nullable": True}, "count": {"ref": "#/defs/Count"}}
    schema = types.Schema(type="OBJECT", properties=given, defs={"Count": {"type": "INTEGER", "nullable": True}})
    await ask(server.llm(), response_schema=schema)
    null = {"type": "null"}
    assert server.body["response_format"]["json_schema"]["schema"] == {
        "type": "object",
        "properties": {
            "size": {"anyOf": [{"type": "string", "enum": ["S"]}, null]},
            "count": {"$ref": "#/$defs/Count"},
        },
        "$defs": {"Count": {"anyOf": [{"type": "integer"}, null]}},
    }


@only("claude", "openai")
async def test_an_empty_file_is_refused_as_that(server):
    assert "empty" in str(await failure(server.llm(), user(types.Part.from_bytes(data=b"", mime_type="image/png"))))


@only("gemini", "gemini-vertex")
async def test_gemini_takes_functions_beside_its_built_in_tools(server):
    server.script.append("Found.")
    choice = types.ToolConfig(function_calling_config=types.FunctionCallingConfig(mode="VALIDATED"))
    await ask(server.llm(), tools=[LOOKUP, types.Tool(google_search=types.GoogleSearch())], tool_config=choice)
    assert "VALIDATED" in str(server.body["toolConfig"])


@only("gemini")
async def test_gemini_2_is_asked_in_words_for_any_json_beside_tools(server):
    server.script.append("{}")
    await ask(server.llm("gemini-2.5-flash"), response_mime_type="application/json", tools=[LOOKUP])
    assert "JSON" in str(server.body["systemInstruction"])


@only("gemini")
async def test_a_request_may_name_any_model_of_the_same_provider(server):
    server.script.append("Hi")
    await generate(server.llm(), LlmRequest("gemma-4-31b-it", [user("Hi")]))
    assert "/gemma-4-31b-it:" in server.requests[0].path


@only("gemini", "claude")
async def test_no_error_shows_the_key_of_ones_own_client(server):
    import anthropic

    server.script.append(Fail(403, f"{KEY} is suspended"))
    if server.kind == "gemini":
        client = genai.Client(api_key=KEY, http_options={"base_url": server.url, "api_version": "v1beta"})
        provider, closing = Gemini, client.aio
    else:
        closing = client = anthropic.AsyncAnthropic(auth_token=KEY, base_url=server.url)
        provider = Claude
    async with closing:
        assert "*** is suspended" in str(await failure(provider(server.model, client=client)))


@only("openai")
async def test_the_key_for_an_https_server_is_not_sent_to_it_in_the_clear(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", server.url.replace("http:", "https:"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert (await failure(OpenAICompatible("local", base_url=server.url))).status == 401


@only("openai")
async def test_only_the_clients_used_last_are_kept(server):
    server.wire.needs_key = False
    others = [f"key-{number}" for number in range(MOST_CLIENTS - 1)]
    keys = ["often", "once", "often", *others, "often", "once"]
    server.script += ["Hi"] * len(keys)
    for key in keys:
        await ask(server.llm(api_key=key))
    ports = [request.port for request in server.requests]
    assert ports[-2] == ports[0] and ports[-1] != ports[1]


def piece(name, arguments, **more):
    return {"index": 0, "function": {"name": name, "arguments": arguments}, **more}


@only("openai")
@pytest.mark.parametrize(
    ("pieces", "calls"),
    [
        ([piece("a", ""), piece("b", "")], [(None, "a", {}), (None, "b", {})]),
        ([piece("a", '{"n": 1}'), piece("a", '{"n": 2}')], [(None, "a", {"n": 1}), (None, "a", {"n": 2})]),
        ([piece("a", ""), piece("a", '{"n": '), piece("a", "{}}"), piece("a", "")], [(None, "a", {"n": {}})]),
        ([piece("a", ""), piece(None, "{}", id="late")], [("late", "a", {})]),
    ],
    ids=["two tools", "one tool twice", "a repeated name", "a late id"],
)
async def test_streamed_calls_without_an_index_or_id_of_their_own_are_told_apart(server, pieces, calls):
    server.script.append(Raw([*[openai.chunk({"tool_calls": [each]}) for each in pieces], openai.chunk({}, "stop")]))
    reply = await ask(server.llm(), stream=True)
    assert [(call.id, call.name, call.args) for call in reply.function_calls] == calls


@only("openai")
async def test_a_whole_reply_may_come_with_an_empty_delta(server):
    choice = {"message": {"content": "Hi"}, "delta": {"content": ""}, "finish_reason": "stop"}
    server.script.append(Raw({"choices": [choice]}))
    assert (await ask(server.llm())).text == "Hi"


@only("openai")
async def test_a_reply_that_the_server_gave_up_is_retried_and_says_why(server):
    choice = {"message": {"content": "Half"}, "finish_reason": "error", "error": {"message": f"{KEY} lost its host"}}
    server.script.append(Raw({"choices": [choice]}))
    error = await failure(server.llm())
    assert error.transient and "*** lost its host" in str(error)


@pytest.mark.parametrize("before", ["A", ["A"], types.Part(text="A"), types.UserContent("A")])
@pytest.mark.parametrize("added", [["B", "", "C"], ("B", "C"), "B\n\nC", types.UserContent(["B", "C"])])
def test_instructions_are_appended_to_a_copy_of_the_config(before, added):
    shared = types.GenerateContentConfig(system_instruction=before, temperature=0.5)
    saved, request = shared.model_dump(), LlmRequest(config=shared)
    request.append_instructions(added)
    assert (request.config.system_instruction, request.config.temperature) == ("A\n\nB\n\nC", 0.5)
    assert shared.model_dump() == saved


def test_only_text_can_be_appended():
    request = LlmRequest()
    request.append_instructions([])
    assert request.config.system_instruction is None
    with pytest.raises(ModelError, match="must be text"):
        request.append_instructions(["A", 7])
