"""A time keeps its zone in a durable store, so that arithmetic after a resume follows summer time."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, create_model

from graphflow import AgentConfig, ControlEvent, FlowChanged, InputRequest, Runner, StartEvent, StopEvent
from graphflow.engine.decoding import load_event
from graphflow.engine.encoding import dump
from graphflow.resources.config_records import restore_config
from tests.flows import flow

ZURICH, BERLIN = ZoneInfo("Europe/Zurich"), ZoneInfo("Europe/Berlin")
WINTER = datetime(2027, 3, 25, 9, tzinfo=ZURICH)


class Booking(StartEvent):
    at: datetime


class Moved(ControlEvent):
    to: datetime


class Slot(BaseModel):
    at: datetime


@dataclass(frozen=True)
class Visit:
    at: datetime


class Office(AgentConfig):
    opened: datetime = WINTER


async def test_an_input_and_a_config_keep_their_zones_across_a_restart(sqlite_url):
    async def ask(booking: Booking) -> InputRequest[Moved]:
        return InputRequest(prompt="When?")

    async def later(booking: Booking, moved: Moved, office: Office) -> StopEvent:
        return StopEvent(result=[str(each + timedelta(days=7)) for each in (booking.at, moved.to, office.opened)])

    async with Runner(flow(ask, later), store=sqlite_url, config=Office()) as runner:
        await runner.run(Booking(at=WINTER), session="s")
    async with Runner(flow(ask, later), store=sqlite_url, config=Office()) as runner:
        result = await runner.send(Moved(to=WINTER), session="s")
    assert result.output.result == ["2027-04-01 09:00:00+02:00"] * 3


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (datetime, datetime(2027, 10, 31, 2, 30, tzinfo=ZURICH)),
        (datetime, datetime(2027, 10, 31, 2, 30, tzinfo=ZURICH, fold=1)),
        (datetime, datetime(2027, 3, 28, 2, 30, tzinfo=ZURICH)),
        (time, time(9, tzinfo=ZURICH)),
        (tuple[datetime, ...], (WINTER, WINTER.astimezone(BERLIN))),
        (dict[str, list[Slot | None]], {"a": [None, Slot(at=WINTER)]}),
        (Visit, Visit(WINTER)),
        (Any, Moved(to=WINTER)),
    ],
)
def test_a_zone_reads_back_wherever_it_stands(annotation, value):
    event = create_model("Holder", __base__=ControlEvent, value=(annotation, ...))(value=value)
    assert repr(load_event(type(event), json.loads(json.dumps(dump(event))))) == repr(event)


def test_a_config_field_that_was_added_takes_the_live_value_with_its_zone():
    assert restore_config({"values": {}, "secrets": []}, Office(opened=WINTER)).opened.tzinfo is ZURICH


def test_a_config_may_lose_a_field_that_had_a_zone():
    class Rota(AgentConfig):
        first: Slot = Slot(at=WINTER)

    zones = {"gone": "Europe/Berlin", "first": {"gone": "Europe/Berlin", "at": "Europe/Zurich"}}
    recorded = {"values": Rota().model_dump(mode="json"), "secrets": [], "zones": zones}
    assert restore_config(recorded, Rota()).first.at.tzinfo is ZURICH


def test_a_time_without_a_named_zone_is_stored_as_it_is():
    assert dump(Moved(to=datetime(2027, 1, 1, tzinfo=UTC))) == {"to": "2027-01-01T00:00:00Z"}


def test_a_zone_that_this_machine_lacks_is_named():
    with pytest.raises(FlowChanged, match="Mars/Olympus"):
        load_event(Moved, {"to": "2027-01-01T00:00:00Z", "@events": {"to": "Mars/Olympus"}})
