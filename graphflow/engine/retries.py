"""Asks tenacity's strategies whether to try again, and when. Nothing here runs until an attempt has failed."""

from __future__ import annotations

from typing import Any

from graphflow.engine.faults import FinalError
from graphflow.graph.policy import Retry


def delay_before_next(retry: Retry | None, attempt: int, error: BaseException) -> float | None:
    """The seconds to wait after attempt number `attempt` failed, or None if it was the last."""
    if retry is None or attempt >= retry.attempts or isinstance(error, FinalError):
        return None
    import tenacity

    on: Any = retry.on
    if retry.classes is not None:
        on = tenacity.retry_if_exception_type(retry.classes)
    elif not isinstance(on, tenacity.retry_base):
        on = tenacity.retry_if_exception(on)
    wait = tenacity.wait_exponential(multiplier=0.1, max=30) if retry.wait is None else retry.wait
    # The scheduler makes the attempts, so that each is journaled and the count survives a crash.
    state = tenacity.RetryCallState(tenacity.AsyncRetrying(), None, (), {})
    state.attempt_number = attempt
    state.set_exception((type(error), error, error.__traceback__))
    if not on(state):
        return None
    asked = getattr(error, "retry_after", None)
    return max(
        (wait if callable(wait) else tenacity.wait_fixed(wait))(state), asked if isinstance(asked, int | float) else 0.0
    )
