"""Decides whether a failure is the flow's fault, or only what the story did to it."""

from __future__ import annotations

import dis
from collections.abc import Callable, Iterator, Sequence

from graphflow.engine.faults import (
    JoinError,
    LimitError,
    RecordError,
    RunLimitError,
    StallError,
    StateConflict,
    StateError,
)
from graphflow.graph.routing import OutputError
from graphflow.models import ModelError
from graphflow.runtime.errors import RunError
from graphflow.testing.errors import Violation
from graphflow.testing.mentions import LIBRARIES
from graphflow.testing.trace import Call

_NEVER_MEANT: dict[type[BaseException], str] = {
    StateConflict: "conflict",
    RecordError: "round trip",
    StateError: "round trip",
    OutputError: "exception",
    JoinError: "exception",
    StallError: "stall",
}
"""These are violations even if a handler takes them."""
_RECENT = 100


class Judge:
    """One turn."""

    had_fault = False
    had_final_failure = False
    _lost_work = False

    def __init__(self, is_injected: Callable[[BaseException], bool], allowed: tuple[type[BaseException], ...]) -> None:
        self._is_injected = is_injected
        self._allowed = allowed

    def of_failure(self, call: Call, error: BaseException) -> Violation | None:
        """A node has failed for good. A handler or `stop_on_error=False` may yet take that."""
        self.had_final_failure = True
        if self.excuses(error):
            self._lost_work = True
            return None
        kind = next((kind for cls, kind in _NEVER_MEANT.items() if isinstance(error, cls)), None)
        return Violation(kind, call.node, f"{call.node} failed: {error}", error) if kind else None

    def of_run(self, failure: RunError, error: BaseException, calls: Sequence[Call]) -> Violation | None:
        """`calls` are the turn's, in the order of commit."""
        node = failure.node or ""
        if self.excuses(error):
            return None
        if isinstance(error, LimitError | RunLimitError):
            if _was_driven(error, calls):
                return None
            return Violation("limit", node if isinstance(error, LimitError) else "", str(failure), error)
        if isinstance(error, StallError):
            return Violation("stall", node, str(failure), error)
        return Violation("exception", f"{node} {type(error).__name__}", str(failure), error)

    def excuses(self, error: BaseException) -> bool:
        if isinstance(error, StallError) and self._lost_work:
            return True
        if isinstance(error, TimeoutError) and self.had_fault:
            return True
        return isinstance(error, self._allowed) or any(
            self._is_injected(each) or isinstance(each, ModelError) for each in _chain(error)
        )


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    """The error and those that it wraps. A slip in an `except` block does not wrap what was being handled."""
    for _ in range(20):
        if error is None:
            return
        yield error
        if isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        else:
            error = error.__cause__ or (error.__context__ if _is_deliberate(error) else None)


def _is_deliberate(error: BaseException) -> bool:
    """Whether the `except` block raised it itself, or had a helper raise one of the application's own classes."""
    place, caught = error.__traceback__, error.__context__ and error.__context__.__traceback__
    if not place or not caught or isinstance(error, AssertionError):
        return False
    while place.tb_next:
        place = place.tb_next
    code = place.tb_frame.f_code
    if dis.opname[code.co_code[place.tb_lasti]] != "RAISE_VARARGS":
        return False
    is_own = type(error).__module__ != "builtins" and not code.co_filename.startswith(LIBRARIES)
    return is_own or place.tb_frame is caught.tb_frame


def _was_driven(error: BaseException, calls: Sequence[Call]) -> bool:
    """Whether generated replies or answers kept the run going, so that the limit only did its job."""
    if isinstance(error, RunLimitError):
        return "max_model_calls" in str(error) or any(each.is_generated for each in calls[-_RECENT:])
    stopped = next(each for each in reversed(calls) if each.error is error)
    for each in stopped.ancestors():
        if each.is_generated:
            return True
        if each.node == stopped.node:
            return any(later.is_generated for later in calls if later.order > each.order)
    return False
