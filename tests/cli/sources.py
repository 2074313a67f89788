"""The source of small flows, for tests to write to files."""

from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"

ECHO = """
from graphflow import StopEvent, ThreadContext, UserMessageEvent, Workflow, step

class Echo(Workflow):
    @step
    async def echo(self, message: UserMessageEvent, session: ThreadContext) -> StopEvent:
        await session.update("turns", lambda turns: turns + 1, 0)
        return StopEvent(final_message=message.text)
"""

ADD = """
from graphflow import StartEvent, StopEvent, Workflow, step

class Numbers(StartEvent):
    a: int
    b: int

class Sum(StopEvent):
    total: int

class Add(Workflow):
    @step
    async def add(self, numbers: Numbers) -> Sum:
        print("adding")
        return Sum(total=numbers.a + numbers.b)
"""

APPROVAL = """
from graphflow import ControlEvent, InputRequest, StopEvent, UserMessageEvent, Workflow, step

class Verdict(ControlEvent):
    approved: bool

class Approval(Workflow):
    @step
    async def ask(self, message: UserMessageEvent) -> InputRequest[Verdict]:
        return InputRequest[Verdict](prompt=f"Approve {message.text}?")

    @step
    async def act(self, verdict: Verdict) -> StopEvent:
        return StopEvent(final_message="approved" if verdict.approved else "refused")
"""

FRAGILE = """
from pathlib import Path
from graphflow import ControlEvent, StopEvent, UserMessageEvent, Workflow, step

class Charged(ControlEvent):
    pass

class Fragile(Workflow):
    @step
    async def charge(self, message: UserMessageEvent) -> Charged:
        with open("charges", "a") as file:
            file.write("x")
        return Charged()

    @step
    async def ship(self, charged: Charged) -> StopEvent:
        return StopEvent(final_message=Path("address").read_text())
"""

DESK = r"""
from graphflow import Agent, FunctionTool
from graphflow.testing import ScriptedModel, call

def lookup(order: int) -> dict:
    "Find an order."
    return {"status": "late"}

def refund(order: int) -> str:
    "Refund an order."
    return "paid back"

model = ScriptedModel([
    call("transfer_to_agent", agent_name="billing"),
    call("lookup", order=7),
    "It is [bold]late[/bold].\x1b[2J",
    call("refund", order=7),
    "That is settled.",
])
tools = [lookup, FunctionTool(refund, require_confirmation=True)]
billing = Agent(name="billing", description="Money.", instruction="Help.", tools=tools)
desk = Agent(name="desk", model=model, instruction="Route.", children=[billing])
"""


INVOICE = """
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any
from pydantic import BaseModel, ConfigDict, Field
from graphflow import StartEvent, StopEvent, Workflow, step

class Row(BaseModel):
    net: Decimal = Field(alias="netAmount")

class Invoice(StartEvent):
    rows: list[Row] = []
    extra: Any = None
    day: date | None = None
    sent: datetime | None = None
    due: time | None = None
    pieces: int = 1

class Shows(Workflow):
    @step
    async def show(self, invoice: Invoice) -> StopEvent:
        return StopEvent(final_message=f"{invoice!r} {type(invoice.extra).__name__}")
"""
