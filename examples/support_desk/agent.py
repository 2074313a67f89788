"""A front desk that hands each customer to the right specialist."""

from typing import Literal

from graphflow import Agent, ToolContext, ToolError

INVOICES: dict[str, dict[str, float | str]] = {
    "A-100": {"amount": 49.0, "status": "paid"},
    "A-101": {"amount": 120.0, "status": "overdue"},
}
SERVICES = {"api": "up", "dashboard": "slow since 09:10", "email": "up"}


def find_invoice(number: str) -> dict[str, float | str]:
    """Look up an invoice by its number, such as A-100."""
    if number not in INVOICES:
        raise ToolError(f"There is no invoice {number}. Ask the customer to check the number.")
    return {"number": number, **INVOICES[number]}


def service_status(service: Literal["api", "dashboard", "email"]) -> str:
    """Say whether one of our services is working."""
    return SERVICES[service]


def open_ticket(summary: str, tool_context: ToolContext) -> dict[str, int]:
    """Open a ticket for the engineers, and return its number."""
    tickets = tool_context.state.setdefault("tickets", [])
    tickets.append(summary)
    return {"ticket": len(tickets)}


billing = Agent(
    name="billing",
    description="Answers questions about invoices and payments.",
    instruction="Look an invoice up before you say anything about it.",
    tools=[find_invoice],
)

technical = Agent(
    name="technical",
    description="Helps when a service is slow or broken.",
    instruction="Check the service's status first. If that does not explain the problem, open a ticket. "
    "Tickets so far: {tickets?}",
    tools=[service_status, open_ticket],
)

root_agent = Agent(
    name="front_desk",
    model="gemini-3.5-flash",
    description="Greets customers and finds out what they need.",
    global_instruction="You work at Acme's support desk. Be brief and friendly.",
    instruction="Find out what the customer needs, then transfer them to a specialist.",
    greeting_prompt="Greet the customer, and ask how you can help.",
    children=[billing, technical],
)
