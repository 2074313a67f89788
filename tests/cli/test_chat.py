"""The chat, from piped lines."""

import json

from tests.cli.sources import APPROVAL, DESK, ECHO, FRAGILE

PARALLEL = """
import asyncio
from graphflow import ControlEvent, EventDisplayer, Retry, StopEvent, UserMessageEvent, Workflow, step

class Word(ControlEvent):
    text: str

class Said(ControlEvent):
    pass

failures = [OSError("flaky")]

class Chorus(Workflow):
    @step
    async def split(self, message: UserMessageEvent) -> list[Word]:
        return [Word(text=each) for each in message.text.split()]

    @step(retry=Retry(2, wait=0))
    async def say(self, word: Word, displayer: EventDisplayer) -> Said:
        for letter in word.text:
            await displayer.display_chunk(letter)
            await asyncio.sleep(0)
        if word.text == "oops" and failures:
            raise failures.pop()
        return Said()

    @step
    async def finish(self, said: list[Said]) -> StopEvent:
        return StopEvent(final_message="done")
"""


def test_it_shows_transfers_tool_calls_and_each_answer_once(cli, write):
    outcome = cli("run", write("flow.py", DESK), stdin="Where is 7?\n\nRefund it\nyes\n")
    assert outcome.code == 0
    assert outcome.out.splitlines() == [
        "you> Where is 7?",
        "  desk transfers to billing",
        "  billing calls lookup(order=7)",
        '  lookup returns {"status": "late"}',
        r"billing> It is [bold]late[/bold].\x1b[2J",
        "you> Refund it",
        "  billing calls refund(order=7)",
        '  refund returns {"result": "paid back"}',
        "billing> That is settled.",
    ]


def test_the_lines_are_runs_of_one_session(cli, write):
    outcome = cli("run", write("flow.py", ECHO), "--json", stdin="\ufeffone\r\nGrüezi\r\n/exit\r\nunread")
    turns = [json.loads(line) for line in outcome.out.splitlines()]
    assert [(turn["text"], turn["state"]["turns"]) for turn in turns] == [("one", 1), ("Grüezi", 2)]


def test_only_the_very_next_line_can_answer(cli, write):
    outcome = cli("run", write("flow.py", APPROVAL), stdin="the refund\nis it raining?\nyes\n")
    assert outcome.code == 3 and "approved" not in outcome.out and "graphflow resume" in outcome.err


def test_a_script_stops_at_a_failed_turn(cli, write):
    outcome = cli("run", write("flow.py", FRAGILE), stdin="one\ntwo\n")
    assert outcome.code == 1 and "two" not in outcome.out


def test_no_input_at_all_is_an_error(cli, write):
    outcome = cli("run", write("flow.py", ECHO))
    assert outcome.code == 1 and "there is no input" in outcome.err


def test_parallel_streams_do_not_mix(cli, write):
    lines = cli("run", write("flow.py", PARALLEL), stdin="first second\n").out.splitlines()
    assert sorted(lines[1:3]) == ["Chorus> first", "Chorus> second"] and lines[3:] == ["Chorus> done"]


def test_a_retry_is_set_apart_from_the_failed_attempts_text(cli, write):
    lines = cli("run", write("flow.py", PARALLEL), stdin="oops\n").out.splitlines()
    assert lines[1:4] == ["Chorus> oops", "  say tries again after flaky", "Chorus> oops"]


def test_an_agent_with_a_greeting_speaks_first_in_a_new_session_only(cli, write):
    source = """
        from graphflow import Agent
        from graphflow.testing import ScriptedModel
        root_agent = Agent(name="host", model=ScriptedModel(["A", "B"]), instruction="x", greeting_prompt="Greet.")
    """
    assert cli("run", write("flow.py", source), "--session", "s", stdin="hi").out == "host> A\nyou> hi\nhost> B\n"
    assert cli("run", "flow.py", "--session", "s", stdin="hi").out == "you> hi\nhost> A\n"


TWO_PAYMENTS = """
from graphflow import Agent, FunctionTool
from graphflow.testing import ScriptedModel, call

def pay(amount: int):
    return f"paid {amount}"

model = ScriptedModel([[call("pay", amount=1), call("pay", amount=900)], "Done."])
root_agent = Agent("shop", model=model, tools=[FunctionTool(pay, require_confirmation=True)])
"""


def test_piped_answers_meet_the_calls_in_their_order(cli, write):
    outcome = cli("run", write("flow.py", TWO_PAYMENTS), stdin="Pay\nyes\nno\n")
    assert "paid 1" in outcome.out and "paid 900" not in outcome.out
