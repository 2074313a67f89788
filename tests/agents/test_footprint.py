"""What is shared or left unchecked for the sake of speed and memory makes no difference to users."""

import gc
from enum import Enum

from google.genai import types
from pydantic import ConfigDict

import graphflow
from graphflow import Agent, Attachment, ControlEvent, Runner, StopEvent, UserMessageEvent
from graphflow.agents.events import ToolCallEvent, ToolResultEvent
from graphflow.testing import ScriptedModel, call
from tests.flows import Go, flow


async def add_one(value: int) -> int:
    return value + 1


def counter(rounds, runs=1):
    model = ScriptedModel([*(call("add_one", value=n) for n in range(rounds)), "Done."] * runs)
    return Agent(name="counter", model=model, instruction="Count.", tools=[add_one])


async def test_a_finished_run_leaves_nothing_to_the_garbage_collector():
    async with Runner(counter(5, runs=2)) as runner:
        await runner.run("count")
        gc.collect()
        gc.disable()
        try:
            await runner.run("count")
            assert not {"Activation", "Execution", "Machine"} & {type(each).__name__ for each in gc.get_objects(0)}
        finally:
            gc.enable()


async def test_messages_and_tool_events_equal_those_that_pydantic_makes():
    agent = counter(1)
    result = await graphflow.run(agent, "count")
    events = [each for each in result.events if isinstance(each, ToolCallEvent | ToolResultEvent)]
    made = [*events, *agent.model.requests[-1].contents]
    assert len(made) == 5
    for each in made:
        checked = type(each).model_validate(each.model_dump(exclude_unset=True))
        assert (checked, checked.model_dump_json()) == (each, each.model_dump_json())


async def test_changing_one_message_changes_no_other():
    agent = counter(2)
    await graphflow.run(agent, "count")
    _, _, first, _, second = agent.model.requests[-1].contents
    first.parts[0].thought = True
    first.parts[0].function_response.will_continue = True
    assert second.parts[0].model_dump(exclude_unset=True).keys() == {"function_response"}
    assert second.parts[0].function_response.model_fields_set == {"id", "name", "response"}


async def test_each_event_keeps_which_of_its_fields_were_given():
    class Frozen(ControlEvent):
        a: int = 0
        b: int = 0

    class Thawed(Frozen):
        model_config = ConfigDict(frozen=False)

    events = [Frozen(a=1), Frozen(b=1), Frozen(a=2), Frozen(), Thawed(a=1), Thawed(a=2)]
    unsent = iter(events)

    async def emit(event: Go | Frozen) -> Frozen | StopEvent:
        return next(unsent, StopEvent())

    await graphflow.run(flow(emit), Go())
    assert events[0].model_copy(update={"b": 1}).model_fields_set == {"a", "b"}
    events[4].b = 1
    events[0].model_fields_set.clear()
    assert ["".join(sorted(each.model_fields_set)) for each in events] == ["a", "b", "a", "", "ab", "a"]


async def test_a_name_that_is_a_member_of_an_enum_reaches_models_as_its_value():
    name = Enum("Name", {"FIRST": "first"}, type=str).FIRST
    model = ScriptedModel(["One.", "Two."])
    await graphflow.run(Agent("both", flow="sequential", children=[Agent(name), Agent("second")]), "go", model=model)
    assert model.requests[1].contents[-1].parts[0].text == "For context: [first] said: One."


async def test_a_model_is_told_an_attachments_name():
    agent = counter(0)
    file = Attachment(mime_type="text/csv", data=b"1,2", name="sales.csv")
    await graphflow.run(agent, UserMessageEvent(attachments=[file]))
    blob = types.Blob(mime_type="text/csv", data=b"1,2", display_name="sales.csv")
    assert agent.model.requests[0].contents[0].parts == [types.Part(inline_data=blob)]
