"""The flow that wrote format_1.db and format_1.jsonl. Like them it never changes, but to follow the library's API."""

from datetime import timedelta

from pydantic import SecretStr

from graphflow import (
    Agent,
    AgentConfig,
    AgentMemory,
    Artifacts,
    ControlEvent,
    ExceptionEvent,
    Expired,
    FunctionTool,
    InputRequest,
    Retry,
    RunContext,
    StartEvent,
    StopEvent,
    ThreadContext,
    Workflow,
    step,
)

LONG_ANSWER = "The order has been shipped, and the customer has been told. " * 4


class ShopConfig(AgentConfig):
    currency: str = "EUR"
    key: SecretStr = SecretStr("live")


class Order(StartEvent):
    items: list[str]


class Item(ControlEvent):
    name: str


class Price(ControlEvent):
    cents: int


class Paid(ControlEvent):
    receipt: bytes


def ship(parcels: int) -> dict:
    """Send parcels."""
    return {"sent": parcels}


def instruct(paid: Paid) -> str:
    return "Ship it."


class Shop(Workflow):
    config = ShopConfig()

    @step
    async def split(self, order: Order, thread: ThreadContext, memory: AgentMemory) -> list[Item]:
        await thread.update("orders", lambda orders: [*orders, order.items], [])
        await memory.add(f"Ordered {' and '.join(order.items)}")
        return [Item(name=name) for name in order.items]

    @step(retry=Retry(2, 0))
    async def price(self, item: Item) -> Price:
        return Price(cents={"tea": 450, "café": 300}[item.name])

    @step(handles=["price"])
    async def estimate(self, error: ExceptionEvent) -> Price:
        return Price(cents=1000)

    @step
    async def bill(self, prices: list[Price], run: RunContext, artifacts: Artifacts) -> InputRequest[Paid | Expired]:
        await run.set("total", sum(price.cents for price in prices))
        artifacts.save("invoice", f"{len(prices)} items")
        return InputRequest(prompt="Pay", deadline=timedelta(days=36500))

    @step
    async def lapse(self, expired: Expired) -> StopEvent:
        return StopEvent(final_message="Not paid.")

    clerk = step.call(
        Agent("clerk", instruction="Ship.", tools=[FunctionTool(ship, require_confirmation=True)]),
        input=instruct,
        history="session",
    )

    @step
    async def close(self, done: StopEvent, paid: Paid, run: RunContext, config: ShopConfig) -> StopEvent:
        result = [await run.get("total"), config.currency, paid.receipt.hex()]
        return StopEvent(final_message=done.final_message, result=result)
