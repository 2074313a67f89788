"""The agent examples, with their models replaced."""

from examples import _empty_agent, refund, research, support_desk, writer_critic
from graphflow import Confirmation, Runner, run, tool_uses
from graphflow.testing import ScriptedModel, call
from tests.agents.reading import results, speakers, texts, transfer


async def test_empty_agent():
    assert (await run(_empty_agent.root_agent, "hi", model=ScriptedModel(["Hello."]))).text == "Hello."


async def test_support_desk():
    script = [transfer("billing"), call("find_invoice", number="A-101"), "Overdue."]
    script += [
        transfer("technical"),
        [call("service_status", service="api"), call("open_ticket", summary="Slow")],
        "Ok.",
    ]
    model = ScriptedModel(script)
    async with Runner(support_desk.root_agent, model=model) as runner:
        await runner.run("Is A-101 paid?", session="s")
        result = await runner.run("The API is slow.", session="s")
    assert results(model.requests[2])[0]["status"] == "overdue"
    assert speakers(result) == ["billing", "technical", "technical"] and result.state == {"tickets": ["Slow"]}


async def test_writer_critic():
    model = ScriptedModel(["Draft 1", "Shorter.", "Draft 2", call("exit_loop"), "Title: Draft 2"])
    result = await run(writer_critic.root_agent, "Bridges", model=model)
    assert result.text == "Title: Draft 2" and "Shorter." in model.requests[2].config.system_instruction
    assert "Draft 2" in model.requests[4].config.system_instruction


async def test_research():
    def answer(request):
        return f"Because {texts(request)[0][1]}"

    model = ScriptedModel([{"questions": ["A?", "B?"]}, answer, answer, "Report."])
    assert (await run(research.root_agent, "Topic", model=model)).text == "Report."
    assert texts(model.requests[3])[0][1].endswith("A?\nBecause A?\n\nB?\nBecause B?")


async def test_refund_pays_once_however_often_it_is_approved():
    model = ScriptedModel([call("refund", order=7), "Paid.", call("refund", order=7), "Not again."])
    outcomes = []
    async with Runner(refund.root_agent, model=model) as runner:
        for _ in range(2):
            paused = await runner.run("Refund 7", session="s")
            result = await runner.resume(paused.run_id, Confirmation(approved=True))
            outcomes.append(tool_uses(result.events)[0].result.outcome)
    assert outcomes == ["ok", "error"] and result.state == {"refunded": [7]}
