"""Agents against a real model under llama.cpp, over both APIs that it serves. Run with `make test-llm`.

The file's name keeps it out of a plain `pytest`. The model is tiny, so the tests look at calls and shapes, not prose.
"""

import socket
import subprocess
from pathlib import Path
from typing import Literal

import httpx2
import pytest
import tenacity
from google.genai import types
from pydantic import BaseModel

import graphflow
from graphflow import Agent, ChunkEvent, RunError, Runner
from graphflow.models import Claude, OpenAICompatible

HERE = Path(__file__).parent
SERVICES = HERE.parents[1] / ".services"


@pytest.fixture(scope="module")
def url():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [SERVICES / "llama/bin/llama-server", "--model", SERVICES / "smollm2.gguf", "--offline", "--jinja"]
    command += ["--chat-template-file", HERE / "chat_template.jinja", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--temp", "0", "--ctx-size", "2048", "--parallel", "1", "--threads", "1"]
    with (SERVICES / "llama.log").open("wb") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            waiting = tenacity.retry_if_exception_type(httpx2.HTTPError)
            for attempt in tenacity.Retrying(stop=tenacity.stop_after_delay(90), wait=lambda _: 0.2, retry=waiting):
                with attempt:
                    assert server.poll() is None, f"llama-server ended; see {log.name}"
                    httpx2.get(f"http://127.0.0.1:{port}/health").raise_for_status()
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


@pytest.fixture(params=["openai", "anthropic"])
def llm(request, url):
    if request.param == "openai":
        return OpenAICompatible("smollm2", base_url=f"{url}/v1")
    return Claude("smollm2", base_url=url, api_key="unused")


def agent(llm, tokens=60, instruction="Answer in one short sentence.", **options):
    config = types.GenerateContentConfig(max_output_tokens=tokens)
    return Agent(name="assistant", model=llm, instruction=instruction, generate_content_config=config, **options)


async def test_an_answer_streams(llm):
    async with Runner(agent(llm)) as runner:
        stream = runner.stream("What is the capital of France?")
        chunks = [event.text async for event in stream if isinstance(event, ChunkEvent)]
    assert len(chunks) > 1 and "".join(chunks) == stream.result.text
    assert stream.result.usage.input_tokens > 0 and stream.result.usage.output_tokens > 0


async def test_an_agent_calls_its_tool_and_answers(llm):
    asked = []

    def weather(city: Literal["Paris", "Rome"]) -> str:
        """Gets the weather in a city."""
        asked.append(city)
        return f"It is sunny in {city}."

    def call_once(invocation_context, llm_request):
        # A model this small must be told when to call, and when to stop.
        choice = types.FunctionCallingConfig(mode="NONE" if asked else "ANY")
        llm_request.config.tool_config = types.ToolConfig(function_calling_config=choice)

    flow = agent(llm, tools=[weather], before_model_callback=call_once)
    result = await graphflow.run(flow, "What is the weather in Paris?")
    assert set(asked) == {"Paris"} and result.usage.model_calls == 2 and result.text


class Verdict(BaseModel):
    sentiment: Literal["positive", "negative"]


async def test_output_fits_its_schema(url):
    llm = OpenAICompatible("smollm2", base_url=f"{url}/v1")
    result = await graphflow.run(agent(llm, instruction="Judge the sentiment.", output_schema=Verdict), "I love it!")
    assert Verdict.model_validate_json(result.text).sentiment in ("positive", "negative")


async def test_a_reply_cut_off_at_the_token_limit_is_no_answer(llm):
    with pytest.raises(RunError, match="MAX_TOKENS"):
        await graphflow.run(agent(llm, tokens=2), "Tell me about Paris.")
