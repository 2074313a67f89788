"""`Trace`: all that happened in one story, for invariants to judge and for people to read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from os import PathLike
from typing import Any, Literal

from graphflow.engine.records import Record
from graphflow.events import ControlEvent
from graphflow.graph.model import Graph, Node
from graphflow.runtime.result import RunResult
from graphflow.testing.names import nodes_named
from graphflow.testing.story import numbered

Outcome = Literal["done", "failed", "cancelled", "refused"]


@dataclass(eq=False, repr=False)
class Call:
    """One execution of a node, with all its attempts."""

    node: str
    label: str
    """Names it within the story, whatever the order: `2:refund#3` is the third of that node in the second turn."""
    spec: Node
    turn: int
    args: Mapping[str, Any]
    """A step's events by parameter, or a tool's arguments."""
    causes: list[Call]
    idempotency_key: str = ""
    outcome: Outcome = "cancelled"
    """`refused` is a tool call with bad arguments, or one that a callback answered in the tool's place."""
    result: Any = None
    error: BaseException | None = None
    attempts: int = 0
    """How often its function was entered, counting retries and attempts that a crash undid."""
    failures: int = 0
    is_generated: bool = False
    has_guessed_state: bool = False
    unset_keys: frozenset[object] = frozenset()
    order: int = -1
    """Its place among the story's commits."""
    notes: list[str] = field(default_factory=list)
    told: object = None
    """What the story says of it, if not what it returned."""
    call_id: str | None = None
    """A tool's: the id of the model's call."""

    def ancestors(self) -> Iterator[Call]:
        """The executions that led to this one, nearest first."""
        found, seen = [self], {self}
        for call in found:
            for cause in call.causes:
                if cause not in seen:
                    seen.add(cause)
                    found.append(cause)
                    yield cause

    def __repr__(self) -> str:
        return f"<call {self.node} {dict(self.args)!r}: {self.outcome}>"


@dataclass(frozen=True)
class TraceSummary:
    """The plain values of a `Trace`, which can be pickled. `replay(flow, summary.choices)` gives the rest again."""

    steps: list[str]
    choices: dict[str, Any]
    status: str
    text: str
    state: dict[str, Any]
    path: list[str]
    faults: list[str]
    crashes: int

    def summary(self) -> TraceSummary:
        return self

    def __str__(self) -> str:
        return numbered(self.steps)


class Trace:
    """One session of one or more turns. `status`, `output`, `text` and `state` are as the latest turn left them."""

    def __init__(self, graph: Graph, resources: Mapping[Any, Any]) -> None:
        self.graph = graph
        self.resources = resources
        self.runs: list[RunResult] = []
        """One for each turn."""
        self.executions: list[Call] = []
        """Those that ended, in the order of commit, then those that were cut off."""
        self.choices: dict[str, Any] = {}
        """What `replay` takes to play this story again."""
        self.faults: list[str] = []
        """The nodes that were made to fail or time out."""
        self.crashes = 0
        self.happenings: list[Any] = []
        self.lookups: list[bool] = []
        """Whether each use of `calls` found any; this shows an invariant that was never exercised."""

    @property
    def result(self) -> RunResult:
        return self.runs[-1]

    @property
    def records(self) -> list[Record]:
        """The latest run's journal."""
        return list(self.runs[-1].records) if self.runs else []

    @property
    def status(self) -> str:
        return self.runs[-1].status if self.runs else "failed"

    @property
    def output(self) -> Any:
        return self.result.output

    @property
    def text(self) -> str:
        return self.result.text

    @property
    def state(self) -> dict[str, Any]:
        return self.result.state

    @property
    def path(self) -> list[str]:
        """Node names in order of completion, over all turns."""
        return [name for run in self.runs for name in run.path]

    @property
    def events(self) -> list[ControlEvent]:
        return [event for run in self.runs for event in run.events]

    def calls(self, name: Any, *, unfinished: bool = False) -> list[Call]:
        """A node's committed executions in order; with `unfinished`, also the failed, refused and cancelled ones."""
        names = nodes_named(self.graph, name)
        found = [each for each in self.executions if each.node in names and (unfinished or each.outcome == "done")]
        self.lookups.append(bool(found))
        return found

    @property
    def steps(self) -> list[str]:
        """The story, one line for each thing that happened."""
        return [str(each) for each in self.happenings]

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write a page that shows the latest run in the viewer."""
        from graphflow.visualize import to_html

        with open(path, "w", encoding="utf-8") as file:
            file.write(to_html(self.graph, run=self))

    def summary(self) -> TraceSummary:
        ended = (self.text, self.state) if self.runs else ("", {})
        return TraceSummary(self.steps, self.choices, self.status, *ended, self.path, self.faults, self.crashes)

    def __str__(self) -> str:
        return numbered(self.steps)

    def __repr__(self) -> str:
        return f"<trace of {self.graph.name}: {len(self.happenings)} steps, {self.status}>"
