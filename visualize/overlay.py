"""Lays a run, or the coverage of a test, over a drawing."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any, Protocol

from graphflow.engine.records import Ended, Record
from graphflow.runtime.live import FINAL
from graphflow.runtime.result import RunResult
from graphflow.visualize.drawing import Drawing, DrawingError, EdgeKey
from graphflow.visualize.steps import Step, Steps


class Coverage(Protocol):
    """Names are full ones, such as `research/model`. An edge is its source, its target and its event's name."""

    @property
    def missed_nodes(self) -> Collection[str]: ...

    @property
    def missed_edges(self) -> Collection[EdgeKey]: ...


def result_of(run: Any) -> Any:
    """What has the records: the run's `.result`, as of a `RunError`, a stream or a trace, or else the run itself."""
    for candidate in (getattr(run, "result", None) if getattr(run, "records", True) else None, run):
        if isinstance(getattr(candidate, "records", None), Sequence):
            return candidate
    raise DrawingError(
        f"run= takes a RunResult, or something with .records or a .result, not a {type(run).__name__}. "
        "For a stored run, pass await runner.result(run_id)."
    )


def steps_of(drawing: Drawing, run: Any, contents: bool) -> Iterator[Step]:
    result = result_of(run)
    records: Sequence[Record] = result.records
    # A durable store's records leave the config's secrets out, so only the result knows what to look for.
    drawing.censor.learn(result.configs if isinstance(result, RunResult) else None)
    is_over = any(isinstance(record, Ended) and record.status in FINAL for record in records[-1:])
    follower = Steps(drawing, contents, is_resumable=not is_over)
    return map(follower.step, records)


def lay_run(drawing: Drawing, run: Any) -> None:
    for node in drawing.nodes:
        node.status = "idle"
    for edge in drawing.edges:
        edge.status = "idle"
    for step in steps_of(drawing, run, contents=False):
        for id, (status, note) in step["nodes"].items():
            drawing.by_id[id].status, drawing.by_id[id].note = status, note
        for id, count in step["edges"].items():
            drawing.edges_by_id[id].status, drawing.edges_by_id[id].count = "done", count


def lay_coverage(drawing: Drawing, coverage: Coverage) -> None:
    if not hasattr(coverage, "missed_nodes") or not hasattr(coverage, "missed_edges"):
        raise DrawingError(f"coverage= needs .missed_nodes and .missed_edges, which a {type(coverage).__name__} lacks")
    nodes, edges = set(coverage.missed_nodes), set(map(tuple, coverage.missed_edges))
    for node in drawing.nodes:
        if node.name in nodes:
            node.status = "missed"
    for edge in drawing.edges:
        if not edges.isdisjoint(edge.edges):
            edge.status = "missed"
