"""How a model call fails, and which failures the scheduler tries again."""

from __future__ import annotations

import random
from typing import TYPE_CHECKING

from graphflow.errors import GraphflowError
from graphflow.events import Usage
from graphflow.graph.policy import Retry

if TYPE_CHECKING:
    from tenacity import RetryCallState

TRANSIENT_STATUSES = frozenset({408, 429, 500, 502, 503, 504, *range(520, 525), 529})
"""520 to 524 are how Cloudflare says that the server behind it is down or slow."""


class ModelError(GraphflowError):
    """A model gave no answer.

    `status` is the HTTP status, if there was one. `transient` says whether the same request may work later, and by
    default follows from the status. `retry_after` is the delay that the server asked for, in seconds. `reason` says
    why a reply that did arrive was refused (`MAX_TOKENS`, `SAFETY`, `EMPTY`, ...), and `usage` is what it cost.
    """

    def __init__(
        self,
        message: str = "The model call failed.",
        *,
        status: int | None = None,
        transient: bool | None = None,
        retry_after: float | None = None,
        reason: str | None = None,
        usage: Usage | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.transient = status in TRANSIENT_STATUSES if transient is None else transient
        self.retry_after = retry_after
        self.reason = reason
        self.usage = usage or Usage()


def is_transient(error: BaseException) -> bool:
    """Whether a model call that raised this may work if it is made again."""
    if isinstance(error, ModelError):
        return error.transient
    # A user's own BaseLlm may let its SDK's errors through; these have `status_code`, or in google-genai `code`.
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return isinstance(error, ConnectionError | TimeoutError) or (
        isinstance(status, int) and status in TRANSIENT_STATUSES
    )


def _backoff(state: RetryCallState) -> float:
    # Jitter keeps the calls of a fan-out, which hit a rate limit together, from coming back together.
    return min(30.0, 2.0 ** min(state.attempt_number - 1, 6)) * random.uniform(0.5, 1.0)


MODEL_RETRY = Retry(attempts=5, wait=_backoff, on=is_transient)
"""The default for model calls: five attempts, up to 1, 2, 4 and 8 seconds apart, or longer if the server asks."""
