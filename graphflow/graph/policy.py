"""How a node is run: retries, time, limits and load."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import timedelta
from types import UnionType
from typing import TYPE_CHECKING, Any, get_args

if TYPE_CHECKING:
    from tenacity import RetryCallState, retry_base

ErrorFilter = type[BaseException] | Collection[type[BaseException]] | UnionType | Callable[[BaseException], bool]


def require_positive(name: str, value: float | None, *, whole: bool = True) -> None:
    """Refuse a limit that is neither None nor a number above zero."""
    kinds = int if whole else (int, float)
    if value is not None and (isinstance(value, bool) or not isinstance(value, kinds) or not value > 0):
        raise ValueError(f"{name} must be a {'whole ' * whole}number above 0, not {value!r}")


@dataclass(frozen=True, slots=True)
class Retry:
    """Try a node up to `attempts` times in all.

    `wait` is one of tenacity's `wait_*` strategies or a number of seconds; by default 0.1 s, doubling up to 30 s.
    An error with a longer `retry_after` (seconds) is waited for that long. `on` picks the errors to retry: classes,
    a predicate, or one of tenacity's `retry_if_*` conditions.
    """

    attempts: int = 3
    wait: Callable[[RetryCallState], float] | float | timedelta | None = None
    on: ErrorFilter | retry_base = Exception

    def __post_init__(self) -> None:
        require_positive("attempts", self.attempts)
        # Both are first used when a node has failed, where a fault in them would hide the real error.
        if not callable(self.wait) and not isinstance(self.wait, timedelta):
            require_positive("wait", self.wait or None, whole=False)
        if self.classes is not None and not (self.classes and all(map(_is_error, self.classes))):
            raise ValueError(f"on must be exception classes or a predicate, not {self.on!r}")

    @property
    def classes(self) -> tuple[Any, ...] | None:
        """The errors that are retried; None if a function decides."""
        if members := get_args(self.on):
            return members
        if isinstance(self.on, Collection):
            return tuple(self.on)
        return None if callable(self.on) and not isinstance(self.on, type) else (self.on,)


def _is_error(cls: object) -> bool:
    return isinstance(cls, type) and issubclass(cls, BaseException)


@dataclass(frozen=True, slots=True)
class Rate:
    """At most `count` attempts start in any `per` seconds."""

    count: int
    per: float = 1.0

    def __post_init__(self) -> None:
        require_positive("a Rate's count", self.count)
        require_positive("a Rate's per", self.per, whole=False)


@dataclass(frozen=True, slots=True)
class Policy:
    """The options of `add_node` that the engine acts on."""

    retry: Retry | None = None
    timeout: float | None = None
    max_executions: int | None = None
    stop_on_error: bool = True
    max_failures: int | None = None
    concurrency: int | None = None
    rate: Rate | None = None
    max_in_flight: int | None = None

    def __post_init__(self) -> None:
        require_positive("timeout", self.timeout, whole=False)
        require_positive("max_executions", self.max_executions)
        require_positive("concurrency", self.concurrency)
        require_positive("max_in_flight", self.max_in_flight)
        require_positive("max_failures", self.max_failures or None)
        if not isinstance(self.stop_on_error, bool):
            raise ValueError(f"stop_on_error must be True or False, not {self.stop_on_error!r}")
        if self.max_failures is not None and self.stop_on_error:
            raise ValueError("max_failures has no effect without stop_on_error=False")
        if not isinstance(self.retry, Retry | None):
            raise ValueError(f"retry must be a number of attempts or a Retry, not {self.retry!r}")
        if not isinstance(self.rate, Rate | None):
            raise ValueError(f"rate must be a Rate, as in Rate(600, per=60), not {self.rate!r}")
