"""Follows how far the attempts of a model's or tool's node get, to tell whether a failure is that of the call itself.

Only an agent with an error callback pays for this.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from graphflow.agents.context import InvocationContext
from graphflow.engine.faults import FinalError, StateConflict, StateError
from graphflow.engine.records import Failed
from graphflow.engine.work import Failure
from graphflow.errors import GraphflowError

NodeFunction = Callable[..., Awaitable[Any]]


@dataclass(slots=True)
class Progress:
    """How far an execution's latest attempt got. It is `over` once its function has returned the call's result."""

    attempt: int
    stage: Literal["before", "call", "after", "over"] = "before"
    sent: Any = None
    """During the call: its arguments or its request, as the `before_` callback left them."""


def followed(func: NodeFunction) -> NodeFunction:
    """A node's function that keeps its `Progress`. It must use `call_begins` and `call_ends`."""
    return partial(_follow, func)


async def _follow(func: NodeFunction, /, *, context: InvocationContext, **given: Any) -> Any:
    activation = context.activation
    progress = activation.run.scratch[Progress, activation.execution.key] = Progress(activation.attempt)
    value = await func(context=context, **given)
    progress.stage, progress.sent = "before" if progress.stage == "before" else "over", None
    return value


def call_begins(context: InvocationContext, sent: Any) -> None:
    progress = context.activation.run.scratch[Progress, context.activation.execution.key]
    progress.stage, progress.sent = "call", sent


def call_ends(context: InvocationContext) -> None:
    context.activation.run.scratch[Progress, context.activation.execution.key].stage = "after"


def failure_of(context: InvocationContext) -> Failure:
    """The failure that an `on_error` node was given."""
    failure = context.activation.execution.handling
    assert failure is not None
    return failure


def failed_call(context: InvocationContext, has_callbacks: bool) -> tuple[Exception | None, Any]:
    """The error, if the call itself failed, and what the call was sent, if that is known.

    `has_callbacks` says whether the node runs code of the user's besides the call.
    """
    failure = failure_of(context)
    record, execution = failure.record, failure.execution
    if execution.site.body is None:  # an `AgentTool`, whose call lasts until its graph has ended
        is_calling = (graph := execution.child) is not None and (bool(graph.live) or graph.ending is None)
        return _error(record, ()) if is_calling else None, None
    progress: Progress | None = context.activation.run.scratch.pop((Progress, execution.key), None)
    if progress is not None and progress.attempt == execution.attempts:
        if progress.stage == "call":
            return _error(record, (FinalError,)), progress.sent
        if progress.stage != "over":
            return None, None
    elif record.error is None and has_callbacks:  # the process that knew has ended
        return None, None
    # What is left struck from outside the function, as the faults of `check` do. A refused commit is not the call's.
    return _error(record, (FinalError, StateConflict, StateError)), None


def _error(record: Failed, withheld: tuple[type[Exception], ...]) -> Exception | None:
    """None for those classes, and for a test's own mistake, which a callback that takes everything would hide."""
    error = record.error
    kind: type[BaseException] = type(error) if error is not None else Exception
    if not isinstance(error, Exception):  # its process has ended since, or the call awaited something cancelled
        kind = next((each for each in _family(GraphflowError) if each.__name__ == record.error_type), kind)
        is_timeout = record.error_type == TimeoutError.__name__
        error = TimeoutError(record.message) if is_timeout else RuntimeError(f"{record.error_type}: {record.message}")
    return None if issubclass(kind, withheld) or getattr(kind, "is_test_mistake", False) else error


def _family(base: type[Exception]) -> Iterator[type[Exception]]:
    for each in base.__subclasses__():
        yield each
        yield from _family(each)
