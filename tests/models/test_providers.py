"""Settings, client reuse, and what is particular to one provider."""

import json
import subprocess
import sys

import pytest
from google import genai
from google.genai import types

from graphflow.models import Claude, Gemini, LlmRequest, OpenAICompatible, close_clients, generate, resolve
from tests.models.asking import LOOKUP, ask, called, failure, model, only, result, user
from tests.models.loopback import KEY, Raw, claude, openai

SCHEMA = {"type": "object", "properties": {"size": {"type": "integer"}}, "required": ["size"]}


@pytest.mark.parametrize(
    ("name", "variable"),
    [
        ("gemini-3.5-flash", "GOOGLE_API_KEY"),
        ("claude-sonnet-5", "ANTHROPIC_API_KEY"),
        ("claude-haiku-4-5@20251001", "GOOGLE_CLOUD_PROJECT"),
        ("openai/gpt-5", "OPENAI_API_KEY"),
    ],
)
async def test_a_missing_key_is_one_line_that_names_the_variable(name, variable):
    error = await failure(resolve(name))
    assert variable in str(error) and "\n" not in str(error) and not error.transient


@only("gemini-vertex", "claude-vertex")
async def test_missing_cloud_credentials_say_how_to_get_them(server):
    error = await failure(server.llm(credentials=None))
    assert "GOOGLE_APPLICATION_CREDENTIALS" in str(error) and not error.transient


@only("gemini", "gemini-vertex", "claude", "openai")
async def test_a_name_and_the_environment_are_enough(server, monkeypatch):
    llm = resolve(server.model)
    for name, value in server.env.items():
        monkeypatch.setenv(name, value + "\r\n" * (value == KEY))
    server.script.append("Hi")
    assert (await ask(llm)).text == "Hi"


@only("gemini", "claude", "openai")
async def test_a_mangled_key_is_not_shown(server):
    error = await failure(server.llm(api_key="secret\nsecret"))
    assert "copy the key again" in str(error) and "secret" not in str(error)


@only("openai")
async def test_a_local_server_needs_no_key_and_is_not_given_openais(server, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai-only")
    server.wire.needs_key = False
    server.script.append("Hi")
    await ask(OpenAICompatible("org/local", base_url=server.url))
    assert "for-openai-only" not in str(server.requests[0].headers) and server.body["model"] == "org/local"


async def test_one_connection_serves_until_the_clients_are_closed(server):
    server.script += ["One", "Two", "Three"]
    llm = server.llm()
    await ask(llm)
    await ask(llm, stream=True)
    await close_clients()
    await ask(llm)
    first, second, third = (request.port for request in server.requests)
    assert first == second != third


async def test_closing_the_clients_spares_a_call_in_progress(server):
    server.script.append("One two three")
    responses = server.llm().generate_content_async(LlmRequest(contents=[user("Hi")]), stream=True)
    await anext(responses)
    await close_clients()
    assert [response async for response in responses][-1].text == "One two three"


def test_repeated_event_loops_leave_no_warning():
    code = """
import asyncio, gc
from tests.models.asking import ask
from tests.models.loopback import KINDS, Loopback
for kind in KINDS:
    with Loopback(kind, ["One", "Two"]) as server:
        llm = server.llm()
        assert [asyncio.run(ask(llm, stream=stream)).text for stream in (False, True)] == ["One", "Two"]
gc.collect()
"""
    done = subprocess.run([sys.executable, "-W", "always::ResourceWarning", "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@only("claude", "openai")
@pytest.mark.parametrize(
    ("config", "words"),
    [
        ({"cached_content": "x"}, "cached_content"),
        ({"tools": [types.Tool(google_search=types.GoogleSearch())]}, "google_search"),
    ],
)
async def test_a_setting_that_a_provider_lacks_is_refused_by_name(server, config, words):
    assert words in str(await failure(server.llm(), **config)) and not server.requests


@only("claude", "openai")
async def test_text_files_go_as_text_and_videos_are_refused(server):
    server.script.append("Read.")
    await ask(server.llm(), user(types.Part.from_bytes(data="größe".encode("utf-8-sig"), mime_type="text/csv")))
    assert ":\\ngröße" in str(server.body)
    assert "video/mp4" in str(
        await failure(server.llm(), user(types.Part.from_bytes(data=b"x", mime_type="video/mp4")))
    )


@only("gemini")
async def test_a_blocked_prompt_says_why(server):
    server.script.append(Raw({"promptFeedback": {"blockReason": "PROHIBITED_CONTENT"}}))
    error = await failure(server.llm())
    assert "PROHIBITED_CONTENT" in str(error) and not error.transient


@only("gemini")
async def test_gemini_2_is_asked_in_words_for_a_schema_beside_tools(server):
    server.script.append("{}")
    await ask(Gemini("gemini-2.5-flash", api_key=KEY, base_url=server.url), response_json_schema=SCHEMA, tools=[LOOKUP])
    assert "size" in str(server.body["systemInstruction"])


@only("openai")
@pytest.mark.parametrize(("dialect", "enforced"), [("openai", True), ("compatible", False)])
async def test_only_openai_enforces_a_schema_beside_tools(server, dialect, enforced):
    server.script.append("{}")
    await ask(server.llm(dialect=dialect), response_json_schema=SCHEMA, tools=[LOOKUP], max_output_tokens=9)
    assert ("response_format" in server.body, "max_completion_tokens" in server.body) == (enforced, enforced)


@only("openai")
async def test_calls_that_share_an_index_are_told_apart_by_id(server):
    calls = [{"index": 0, "id": name, "function": {"name": name, "arguments": "{}"}} for name in "ab"]
    server.script.append(Raw([*[openai.chunk({"tool_calls": [call]}) for call in calls], openai.chunk({}, "stop")]))
    assert [call.name for call in (await ask(server.llm(), stream=True)).function_calls] == ["a", "b"]


@only("claude")
async def test_claude_goes_on_after_pausing_its_code_execution(server):
    use = {"type": "server_tool_use", "id": "s1", "name": "bash_code_execution", "input": {"command": "echo 4"}}
    output = {"type": "bash_code_execution_result", "stdout": "4", "stderr": "", "return_code": 0, "content": []}
    rest = [{"type": "bash_code_execution_tool_result", "tool_use_id": "s1", "content": output}]
    rest.append({"type": "text", "text": "Four."})
    server.script += [Raw(claude.events(claude.message([use], "pause_turn"))), Raw(claude.events(claude.message(rest)))]
    reply = await ask(server.llm(), tools=[types.Tool(code_execution=types.ToolCodeExecution())], stream=True)
    code, ran, text = reply.parts
    assert (code.executable_code.code, ran.code_execution_result.output, text.text) == ("echo 4", "4", "Four.")
    assert (reply.usage.model_calls, reply.usage.output_tokens) == (2, 10)
    server.script.append("Yes.")
    await ask(server.llm(), user("2+2?"), reply.content, user("Sure?"))
    assert server.body["messages"][1]["content"] == [use, *rest]


@only("claude")
async def test_a_client_of_ones_own_is_used_and_left_open(server):
    import anthropic

    server.script.append("Hi")
    async with anthropic.AsyncAnthropic(api_key=KEY, base_url=server.url) as client:
        await generate(Claude("claude-sonnet-5", client=client), LlmRequest(contents=[user("Hi")]))
        await close_clients()
        assert not client.is_closed() and len(server.requests) == 1


@only("gemini", "gemini-vertex")
async def test_gemini_gets_the_messages_that_the_sdk_itself_would_send(server):
    server.script += ["One", "Two"]
    image = types.Part.from_bytes(data=b"\xff\xfe\xfb", mime_type="image/png")
    history = [user("größe", image), model(called("a", "1", snake_case=None)), user(result("a", "1", in_turn=[None]))]
    await ask(server.llm("gemini-2.5-flash"), *history)
    async with genai.Client(
        enterprise=server.vertex,
        api_key=KEY,
        http_options={"base_url": server.url, "api_version": "v1beta1" if server.vertex else "v1beta"},
    ).aio as sdk:
        await sdk.models.generate_content(model="gemini-2.5-flash", contents=history)
    for request in server.requests:
        assert [types.Content.model_validate_json(json.dumps(each)) for each in request.body["contents"]] == history
