"""`Report`: what a `check` that passed has tried, and what it has not."""

from __future__ import annotations

from dataclasses import dataclass

from graphflow.graph.model import END, SEPARATOR, START, Graph
from graphflow.testing.choices import EdgeName

_MAX_LISTED = 12
_ENOUGH_TO_END = 20


@dataclass(frozen=True, repr=False)
class Report:
    """Pass it as `coverage=` to a diagram to see what was missed."""

    graph: Graph
    examples: int
    statuses: dict[str, int]
    """How the stories' last runs ended."""
    with_faults: int
    with_crashes: int
    reordered: int
    nodes: int
    edges: int
    missed_nodes: list[str]
    missed_edges: list[EdgeName]
    """Each as its source, its target and the name of its event."""
    unexercised: list[str]
    """The invariants that held only because no story came to what they are about."""
    real: list[str]
    generated: list[str]
    faked: list[str]
    handled_errors: list[str]
    """Exceptions from real code that a handler took, or that were tolerated."""
    unused_strategies: list[str]
    not_compared: list[str]
    """The places in a result that change from run to run by themselves."""
    usual_failure: str | None = None
    """The commonest error among the stories that failed without a violation."""

    @property
    def node_coverage(self) -> float:
        return 1 - len(self.missed_nodes) / self.nodes if self.nodes else 1.0

    @property
    def edge_coverage(self) -> float:
        return 1 - len(self.missed_edges) / self.edges if self.edges else 1.0

    def __repr__(self) -> str:
        ended = ", ".join(f"{count} {status}" for status, count in self.statuses.items())
        missed = [f"{source} -{event}-> {target}" for source, target, event in self.missed_edges]
        lists = {
            "Missed nodes": self.missed_nodes,
            "Missed edges": [each.replace(START, "START").replace(END, "END") for each in missed],
            "Never exercised": self.unexercised,
            "Ran for real": self.real,
            "Generated": self.generated,
            "Faked": self.faked,
            "Errors that the flow handled": self.handled_errors,
            "Not compared, as they vary by themselves": self.not_compared,
        }
        lines = [
            f"{self.graph.name}: no violation in {self.examples} stories ({ended}).",
            f"  {self.with_faults} had faults, {self.with_crashes} a crash, and {self.reordered} another order.",
            f"  Covered {self.nodes - len(self.missed_nodes)} of {self.nodes} nodes"
            f" and {self.edges - len(missed)} of {self.edges} edges.",
        ]
        for title, items in lists.items():
            more = f", and {len(items) - _MAX_LISTED} more" if len(items) > _MAX_LISTED else ""
            lines += [f"  {title}: {', '.join(items[:_MAX_LISTED])}{more}"] if items else []
        if any(source.split(SEPARATOR)[-1] == "route" for source, _, _ in self.missed_edges):
            lines.append("  An agent that keeps the conversation is routed to by a later message: pass turns=2.")
        return "\n".join(lines)

    @property
    def doubts(self) -> list[str]:
        """Why this pass says less than it seems to. `check` gives each as a warning."""
        found = [f"{each} was never exercised: no story came to what it is about" for each in self.unexercised]
        found += [f"the strategy for {each!r} was never used; check its spelling" for each in self.unused_strategies]
        if not self.examples:
            found.append(f"no story of {self.graph.name} was played, since the settings leave out Phase.generate")
        if self.examples >= _ENOUGH_TO_END and not self.statuses.keys() & {"completed", "escalated"}:
            usual = f" The usual failure: {self.usual_failure}" if self.usual_failure else ""
            found.append(f"no story of {self.graph.name} came to its end.{usual}")
        return found
