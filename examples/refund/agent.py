"""A refund that a person must approve. The run pauses until then, with no process alive if its store is durable."""

from graphflow import Agent, FunctionTool, ToolContext, ToolError

ORDERS = {7: ("headphones", 89.0), 8: ("keyboard", 45.5)}


def find_order(order: int) -> dict[str, str | float]:
    """Look up what an order was for, and what it cost."""
    if order not in ORDERS:
        raise ToolError(f"There is no order {order}.")
    item, price = ORDERS[order]
    return {"item": item, "price": price}


def refund(order: int, tool_context: ToolContext) -> dict[str, str | float]:
    """Pay an order's price back to the customer."""
    price = find_order(order)["price"]
    refunded = tool_context.state.setdefault("refunded", [])
    if order in refunded:
        raise ToolError(f"Order {order} has been refunded already.")
    refunded.append(order)
    # Give this key to the payment service: if a crash makes the tool run again, it has the same one.
    return {"paid": price, "reference": tool_context.idempotency_key}


root_agent = Agent(
    name="refunds",
    model="gemini-3.5-flash",
    instruction="Help customers with refunds. Look the order up, then refund it. If that is refused, say why.",
    tools=[find_order, FunctionTool(refund, require_confirmation=True)],
)
