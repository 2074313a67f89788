"""The options of `add_node`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from graphflow.graph import hints
from graphflow.graph.model import EventType, Kind
from graphflow.graph.policy import Rate, Retry
from graphflow.graph.problems import Source
from graphflow.graph.text import Label


class NodeOptions(TypedDict, total=False):
    """The options that `add_node`, `@step` and `step.call` share."""

    description: Label | None
    retry: int | Retry | None
    timeout: float | None
    max_executions: int | None
    stop_on_error: bool
    max_failures: int | None
    concurrency: int | None
    rate: Rate | None
    max_in_flight: int | None
    handles: Sequence[object] | None
    """Nodes, by name or by what they were made from."""
    input: Callable[..., Any] | None
    output: Callable[..., Any] | None
    history: Literal["own", "session"]


class FrontEndOptions(NodeOptions, total=False):
    """More options of `add_node`, for those who write a front end. See `Node` for most of them."""

    label: Label | None
    kind: Kind
    writes: Sequence[str]
    """On a sub-graph it replaces those of its nodes, for a front end that orders the sub-graph's runs itself."""
    plumbing: bool
    meta: Mapping[str, Any]
    possible: Sequence[EventType]
    """The outputs that only code which the graph cannot see would send."""
    scopes: hints.Scopes
    """Where to look up the names in postponed annotations."""
    source: Source


def listed(handles: Any) -> list[Any]:
    """`handles=` may be one node."""
    return list(handles) if isinstance(handles, Iterable) and not isinstance(handles, str) else [handles]
