"""What a runner raises."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphflow.errors import GraphflowError

if TYPE_CHECKING:
    from graphflow.runtime.requests import Request
    from graphflow.runtime.result import RunResult


class RunError(GraphflowError):
    """A run failed, stalled or was cancelled. `node` is where, if anywhere, and `result` is how far it got."""

    def __init__(self, message: str, node: str | None, result: RunResult) -> None:
        super().__init__(message)
        self.node = node
        self.result = result

    def __reduce__(self) -> tuple[Any, ...]:
        """It can cross to another process, as from a process pool, but without its result, which holds the live run."""
        return type(self), (str(self), self.node, None), {**vars(self), "result": None}


class InputError(GraphflowError, ValueError):
    """A run's input, or an id given with it, does not fit."""


class AnswerError(GraphflowError, ValueError):
    """An answer was refused. The run is as it was."""


class NotFound(GraphflowError, LookupError):
    """There is no such run or session."""


class WrongUser(GraphflowError, PermissionError):
    """The session belongs to another user."""


class Conflict(GraphflowError):
    """What was asked for does not go with what the session already holds."""


class SessionPaused(Conflict):
    """A new run was asked for while the session's latest run waits for an answer."""

    def __init__(self, session: str, run_id: str, requests: Sequence[Request]) -> None:
        super().__init__(
            f"the session {session!r} is paused: its run {run_id} waits for an answer. "
            'Answer it with resume(), or pass if_paused="cancel" to drop it.'
        )
        self.run_id = run_id
        self.requests = list(requests)


def no_such_run(app: str, run_id: str) -> NotFound:
    return NotFound(f"{app} has no run {run_id!r}")


def no_such_session(app: str, session: str) -> NotFound:
    return NotFound(f"{app} has no session {session!r}")


def no_open_request(run_id: str, request: str) -> AnswerError:
    return AnswerError(f"the run {run_id} has no open request {request}; it may have been answered already")


def runner_closed() -> Conflict:
    return Conflict("the runner has been closed")
