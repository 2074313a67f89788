"""An order's life as a state machine, built from two tables. It has no model, and no process runs while it waits."""

import operator
from collections.abc import Callable
from datetime import timedelta
from functools import reduce
from typing import Any, NamedTuple

from pydantic import Field

from graphflow import (
    START,
    AgentConfig,
    ControlEvent,
    Expired,
    Graph,
    GraphBuilder,
    InputRequest,
    StartEvent,
    StopEvent,
    ThreadContext,
)


class OrderPlaced(StartEvent):
    order: str


class Paid(ControlEvent):
    payment: str


class PaymentFailed(ControlEvent):
    may_retry: bool


class Shipped(ControlEvent):
    tracking: str


class Cancelled(ControlEvent):
    reason: str


class OrderConfig(AgentConfig):
    pay_within: timedelta = Field(default=timedelta(minutes=30), gt=timedelta(0), description="For each attempt to pay")


class Transition(NamedTuple):
    source: str
    event: type[ControlEvent]
    target: str
    when: dict[str, Any] | None = None


STATES = {
    "awaiting_payment": "Order {order} is waiting for its payment.",
    "awaiting_shipment": "Order {order} is paid, and waiting to be shipped.",
    "shipped": "Order {order} has been shipped.",
    "refunded": "Order {order} was cancelled, and its payment is to be refunded.",
    "cancelled": "Order {order} was cancelled.",
    "declined": "The payment for order {order} was declined.",
    "expired": "Order {order} was not paid in time.",
}

TRANSITIONS = [
    Transition(START, OrderPlaced, "awaiting_payment"),
    Transition("awaiting_payment", Paid, "awaiting_shipment"),
    Transition("awaiting_payment", PaymentFailed, "awaiting_payment", when={"may_retry": True}),
    Transition("awaiting_payment", PaymentFailed, "declined", when={"may_retry": False}),
    Transition("awaiting_payment", Cancelled, "cancelled"),
    Transition("awaiting_payment", Expired, "expired"),
    Transition("awaiting_shipment", Shipped, "shipped"),
    Transition("awaiting_shipment", Cancelled, "refunded"),
]


def state_node(name: str, text: str, transitions: list[Transition]) -> Callable[..., Any]:
    """A state with ways out waits for one of their events. One with none ends the order."""
    ways_in = [each.event for each in transitions if each.target == name]
    ways_out = [each.event for each in transitions if each.source == name]
    returns: Any = InputRequest[reduce(operator.or_, ways_out)] if ways_out else StopEvent  # type: ignore[misc]

    async def enter(event: ControlEvent, session: ThreadContext, config: OrderConfig) -> Any:
        order = {} if isinstance(event, OrderPlaced) else await session.get("order")
        order |= {**event.model_dump(mode="json"), "status": name}
        await session.set("order", order)
        if not ways_out:
            return StopEvent(final_message=text.format(**order), result=order)
        return returns(prompt=text.format(**order), deadline=config.pay_within if Expired in ways_out else None)

    # The compiler reads the annotations, so it checks the table as it would check code.
    enter.__annotations__.update({"event": reduce(operator.or_, ways_in or [OrderPlaced]), "return": returns})
    return enter


def build(states: dict[str, str], transitions: list[Transition]) -> Graph:
    builder = GraphBuilder("orders", autowire=False, config=OrderConfig())
    for name, text in states.items():
        builder.add_node(state_node(name, text, transitions), name)
    for source, event, target, when in transitions:
        # An answer comes out of the node that waits for it, which is named after the one that asked.
        builder.add_edge(source if source == START else f"{source}.input", target, on=event, when=when)
    return builder.build()


root_agent = build(STATES, TRANSITIONS)
