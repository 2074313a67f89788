"""`compile`: any flow to its graph."""

from __future__ import annotations

from contextvars import ContextVar

from graphflow.graph import hints
from graphflow.graph.model import Flow, Graph
from graphflow.graph.problems import CompileError, Problem

MAX_NESTING = 64
_enclosing: ContextVar[tuple[object, ...]] = ContextVar("enclosing", default=())
_refused: ContextVar[dict[int, tuple[object, CompileError]]] = ContextVar("refused")
"""The flows that have failed during the outermost compile. One used twice at each of 30 levels is tried once."""


def flow_name(flow: object) -> str:
    name = getattr(flow, "name", None)
    return name if isinstance(name, str) else getattr(flow, "__name__", type(flow).__name__)


def compile(flow: Flow) -> Graph:
    """The immutable graph of an `Agent`, a `Workflow` or a `GraphBuilder`. Raises `CompileError`."""
    if isinstance(flow, Graph):
        return flow.to_graph()
    if not hasattr(flow, "to_graph"):
        raise TypeError(f"{flow!r} is not a flow: expected an Agent, a Workflow, a GraphBuilder or a Graph")
    enclosing = _enclosing.get()
    if any(each is flow for each in enclosing):
        raise refusal(flow_name(flow), "contains itself.", "Use a loop, or a fan-out that sends to itself.")
    if len(enclosing) > MAX_NESTING:
        raise too_deep(flow_name(flow))
    refused = _refused.get() if enclosing else {}
    if id(flow) in refused:
        raise refused[id(flow)][1]
    token, refused_token = _enclosing.set((*enclosing, flow)), _refused.set(refused)
    try:
        return flow.to_graph()
    except CompileError as error:
        refused[id(flow)] = flow, error
        raise
    finally:
        _refused.reset(refused_token)
        _enclosing.reset(token)


def too_deep(name: str) -> CompileError:
    return refusal(name, f"nests sub-graphs more than {MAX_NESTING} deep.", "Flatten some of them.")


def refusal(name: str, message: str, fix: str) -> CompileError:
    """An error about a flow as a whole, placed at the user's call."""
    return CompileError(name, [Problem(name, hints.caller(), f"{name} {message}", fix)])
