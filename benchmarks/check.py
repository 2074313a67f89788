"""How long `check` takes on a tree of five agents, in CPU time: python benchmarks/check.py"""

import statistics
import time
from typing import Literal

from graphflow import Agent, FunctionTool, ToolContext
from graphflow.testing import approved, check

RUNS = 5


def find_invoice(number: str) -> dict[str, float]:
    raise NotImplementedError


def refund(order: int, amount: float) -> str:
    raise NotImplementedError


def service_status(service: Literal["api", "dashboard", "email"]) -> str:
    raise NotImplementedError


def open_ticket(summary: str, tool_context: ToolContext) -> int:
    tool_context.actions.escalate = True
    raise NotImplementedError


def quote(plan: Literal["basic", "pro"], seats: int = 1) -> float:
    raise NotImplementedError


def five_agents() -> Agent:
    refunds = Agent(name="refunds", instruction="Refund.", tools=[FunctionTool(refund, require_confirmation=True)])
    children = [
        Agent(name="billing", instruction="Explain invoices.", tools=[find_invoice], children=[refunds]),
        Agent(name="technical", instruction="Find the fault.", tools=[service_status, open_ticket]),
        Agent(name="sales", instruction="Sell.", tools=[quote]),
    ]
    return Agent(name="desk", model="gemini-3.5-flash", instruction="Find the specialist.", children=children)


def main() -> None:
    check(five_agents(), max_examples=1)  # imports are not counted
    for turns in (1, 2):
        seconds, coverage = [], []
        for seed in range(RUNS):
            began = time.process_time()
            report = check(five_agents(), invariants=[approved("refund")], turns=turns, seed=seed)
            seconds.append(time.process_time() - began)
            coverage.append(report.edge_coverage)
        print(
            f"{report.examples} stories of {turns} turn(s): median {statistics.median(seconds):.2f} s, "
            f"slowest {max(seconds):.2f} s; edge coverage {min(coverage):.0%} to {max(coverage):.0%} of {report.edges}"
        )


if __name__ == "__main__":
    main()
