import enum
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal
from uuid import UUID

import pytest
from hypothesis import find, given, settings
from hypothesis import strategies as st
from pydantic import (
    AwareDatetime,
    BaseModel,
    Field,
    HttpUrl,
    JsonValue,
    NaiveDatetime,
    create_model,
    model_validator,
)

import graphflow
from graphflow import ControlEvent, FunctionTool, StopEvent
from graphflow.testing import ScriptedModel, run_virtual, strategies
from graphflow.testing.graphs import Begin
from tests.testing.planted import Claim, agent, graph

QUICK = settings(max_examples=15, derandomize=True, deadline=None)


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Circle(BaseModel):
    kind: Literal["circle"]
    radius: float = Field(gt=0)


class Square(BaseModel):
    kind: Literal["square"]
    side: int = Field(alias="Side")


class Tree(BaseModel):
    children: list["Tree"]
    parent: "Tree | None"


class Span(BaseModel):
    low: int
    high: int

    @model_validator(mode="after")
    def _is_ordered(self):
        if self.low > self.high:
            raise ValueError("backwards")
        return self


@dataclass
class Point:
    x: float


SHAPES = [
    Annotated[int, Field(ge=1000, le=2000, multiple_of=7)],
    Annotated[int, Field(lt=-5)],
    Annotated[float, Field(gt=0, lt=1)],
    Annotated[Decimal, Field(gt=0, max_digits=6, decimal_places=2)],
    Annotated[str, Field(min_length=3, max_length=5)],
    Annotated[str, Field(pattern=r"^[A-Z]{2}-\d{3}$")],
    Annotated[list[int], Field(min_length=6)],
    Annotated[Circle | Square, Field(discriminator="kind")],
    *(bytes, Colour, Tree, Span, Point, UUID, HttpUrl, Any, JsonValue, Decimal),
    *(date, time, datetime, timedelta, AwareDatetime, NaiveDatetime),
    *(set[str], tuple[int, str], tuple[int, ...], dict[int, list[str]], dict[Colour, int], int | str | None),
]


@pytest.mark.parametrize("shape", SHAPES, ids=lambda shape: str(shape)[:40])
def test_an_event_is_generated_for_an_ordinary_field(shape):
    kind = create_model("Sample", __base__=ControlEvent, field=(shape, ...))
    seen = set()

    @QUICK
    @given(strategies.events(kind))
    def collect(event):
        assert kind.model_validate(dict(event)) == event
        seen.add(repr(event))

    collect()
    assert len(seen) > 1


def test_start_events_lean_on_what_the_code_mentions():
    async def pay(claim: Claim) -> StopEvent:
        return StopEvent(result=claim.amount > 987_654)

    assert find(strategies.start_events(graph(pay)), lambda claim: claim.amount > 987_654).amount == 987_655


def paint(colour: Colour, shape: Circle | Square, coats: int = 1) -> str:
    return "painted"


@QUICK
@given(strategies.tool_arguments(paint))
def test_tool_arguments_pass_the_tools_validation(args):
    assert isinstance(FunctionTool(paint).validate(args)["shape"], Circle | Square)


@QUICK
@given(st.lists(strategies.model_replies([paint], malformed=True), max_size=3))
def test_model_replies_can_be_scripted(replies):
    model = ScriptedModel([*replies, "Done."])
    assert run_virtual(graphflow.run(agent("painter", tools=[paint]), "Go.", model=model)).status == "completed"


@QUICK
@given(strategies.graphs(), st.integers(0, 5))
def test_a_generated_graph_knows_its_result(flow, value):
    async def run():
        async with graphflow.Runner(flow) as runner:
            result = await runner.run(Begin(value=value))
            while result.requests:
                request = result.requests[0]
                result = await runner.resume(result.run_id, request.event.answer_types()[0](), request=request.id)
            return result

    assert run_virtual(run()).output.result == flow.meta["expected"](value)
