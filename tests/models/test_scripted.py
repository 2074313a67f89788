"""The scripted model."""

import pytest
from google.genai import types

from graphflow.models import LlmRequest, ModelError, generate
from graphflow.testing import ScriptedModel, ScriptExhausted, call


async def test_replies_come_in_order_and_a_list_is_one_reply():
    model = ScriptedModel([call("lookup", name="x"), [call("a"), call("b")], {"é": 1}, lambda request: request.model])
    first, second, third, fourth = [await generate(model, LlmRequest("asked")) for _ in range(4)]
    assert first.function_calls == [types.FunctionCall(name="lookup", args={"name": "x"})]
    assert [each.name for each in second.function_calls] == ["a", "b"]
    assert (third.text, fourth.text) == ('{"é": 1}', "asked")


async def test_requests_are_kept_as_they_were():
    model, history = ScriptedModel(["Hi"]), [types.UserContent("one")]
    await generate(model, LlmRequest(contents=history))
    history.append(types.UserContent("two"))
    assert len(model.requests[0].contents) == 1


async def test_exceptions_are_raised_and_the_script_goes_on():
    model = ScriptedModel([ModelError("busy", status=503), TimeoutError, "Hi"])
    for expected in (ModelError, TimeoutError):
        with pytest.raises(expected):
            await generate(model, LlmRequest())
    assert (await generate(model, LlmRequest())).text == "Hi"


async def test_running_out_shows_the_unanswered_message():
    with pytest.raises(ScriptExhausted, match=r"call 1, and it has replies for 0.*Anyone\?"):
        await generate(ScriptedModel([]), LlmRequest(contents=[types.UserContent("Anyone?")]))


async def test_text_streams_word_by_word():
    seen = []
    model = ScriptedModel([[types.Part(text="Hmm", thought=True), "All done."]])
    await generate(model, LlmRequest(), lambda *chunk: seen.append(chunk))
    assert seen == [("Hmm", True), ("All ", False), ("done.", False)]


@pytest.mark.parametrize("script", ["Hello", call("a"), [7]])
def test_what_is_not_a_script_is_refused(script):
    with pytest.raises(TypeError):
        ScriptedModel(script)
