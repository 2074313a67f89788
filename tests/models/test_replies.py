"""`generate` and `BaseLlm`, with models that users write themselves."""

import subprocess
import sys
from typing import ClassVar

import pytest
from google.genai import types
from pydantic import Field

from graphflow.events import Usage
from graphflow.models import BaseLlm, LlmRequest, LlmResponse, ModelError, generate, is_transient, resolve
from graphflow.testing import call


class Yields(BaseLlm):
    responses: list = []
    closed = False

    async def generate_content_async(self, llm_request, stream=False):
        try:
            for response in self.responses:
                yield response
        finally:
            self.closed = True


def says(*parts, **fields):
    parts = [types.Part(text=part) if isinstance(part, str) else part for part in parts]
    return LlmResponse(content=types.Content(parts=parts), **fields)


async def ask(*responses, on_chunk=None):
    return await generate(Yields(responses=responses), LlmRequest(), on_chunk)


async def test_a_bare_reply_gets_its_role_and_counts_as_a_call():
    reply = await ask(says("Hi"))
    assert (reply.text, reply.content.role, reply.usage) == ("Hi", "model", Usage(model_calls=1))


@pytest.mark.parametrize("pieces", [[], ["Hello"], ["Hel", "lo"]])
async def test_the_callback_gets_the_text_once_whether_or_not_the_model_streams(pieces):
    seen = []
    await ask(*[says(each, partial=True) for each in pieces], says("Hello"), on_chunk=lambda text, _: seen.append(text))
    assert "".join(seen) == "Hello"


async def test_text_and_calls_yielded_apart_are_one_reply():
    counts = types.GenerateContentResponseUsageMetadata(prompt_token_count=5, candidates_token_count=2)
    reply = await ask(says("Looking."), says(call("a")), LlmResponse(turn_complete=True, usage_metadata=counts))
    assert (reply.text, reply.function_calls[0].name, reply.usage.total_tokens) == ("Looking.", "a", 7)


@pytest.mark.parametrize(
    ("responses", "reason", "transient"),
    [
        ([], "EMPTY", True),
        ([LlmResponse()], "EMPTY", True),
        ([says(" \n")], "EMPTY", True),
        ([says(types.Part(text="hmm", thought=True))], "EMPTY", True),
        ([says("Hal", partial=True)], "CUT_OFF", True),
        ([says("One."), says("Tw", partial=True)], "CUT_OFF", True),
        ([says("Hal", finish_reason=types.FinishReason.MAX_TOKENS)], "MAX_TOKENS", False),
        ([says("Hal", partial=True, finish_reason="MAX_TOKENS"), says("Hal")], "MAX_TOKENS", False),
        ([LlmResponse(error_code="SAFETY")], "SAFETY", False),
        ([LlmResponse(error_code="503")], "503", True),
        ([says("Hi", error_message="broken")], "ERROR", False),
        ([says("Hi", finish_reason="SOMETHING_NEW")], "SOMETHING_NEW", False),
        ([says("Hi", call(""))], "MALFORMED_FUNCTION_CALL", True),
    ],
)
async def test_what_is_not_a_whole_answer_is_an_error(responses, reason, transient):
    with pytest.raises(ModelError) as caught:
        await ask(*responses)
    assert (caught.value.reason, is_transient(caught.value)) == (reason, transient)
    assert caught.value.usage.model_calls == 1


@pytest.mark.parametrize("wrong", ["Hi", LlmResponse(content="Hi")])
async def test_a_reply_of_the_wrong_type_is_named(wrong):
    with pytest.raises(ModelError, match="a str, not"):
        await ask(wrong)


async def test_a_model_that_returns_is_told_to_yield():
    class Returns(BaseLlm):
        async def generate_content_async(self, llm_request, stream=False):
            return says("Hi")

    with pytest.raises(ModelError, match="yields LlmResponse"):
        await generate(Returns(), LlmRequest())


async def test_the_stream_is_closed_when_the_callback_raises():
    llm = Yields(responses=[says("a", partial=True), says("a")])
    with pytest.raises(ZeroDivisionError):
        await generate(llm, LlmRequest(), lambda *_: 1 / 0)
    assert llm.closed


def test_fields_are_declared_as_in_adk():
    class Mine(Yields):
        model: str = "mine"
        seen: list = Field(default_factory=list)
        everyone: ClassVar[list] = []

    one, two = Mine(), Mine(model="other", seen=[1])
    assert (one.model, one.seen, two.model, two.seen) == ("mine", [], "other", [1])
    assert one.responses is not two.responses and one.everyone is two.everyone
    with pytest.raises(TypeError, match="no field 'sen'"):
        Mine(sen=[])


@pytest.mark.parametrize("name", ["gpt-5", "openai/", "", None])
def test_an_unknown_name_lists_the_known_kinds(name):
    with pytest.raises(ModelError, match="openai/NAME"):
        resolve(name)


def test_the_interface_imports_no_sdk():
    heavy = "{'google.genai', 'anthropic', 'openai', 'hypothesis', 'tenacity'}"
    code = f"import sys, graphflow.models, graphflow.testing; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
