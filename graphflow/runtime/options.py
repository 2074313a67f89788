"""The options of a runner and of a run, and their checks."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from graphflow.engine.activation import Interceptor, Limits
from graphflow.engine.store import Store
from graphflow.graph.text import suggestion
from graphflow.resources.config import GivenConfig
from graphflow.runtime.errors import InputError
from graphflow.runtime.inputs import check_id

if TYPE_CHECKING:
    from opentelemetry.trace import TracerProvider

_DEFAULT_LIMITS = Limits()


@dataclass(frozen=True, kw_only=True)
class Tracing:
    """Spans go to `provider`, by default the global one. With `content` they hold prompts, replies and tools' data."""

    provider: TracerProvider | None = None
    content: bool = False


class RunnerOptions(TypedDict, total=False):
    """See docs/running.md."""

    store: str | Store | None
    app: str
    config: GivenConfig
    model: Any
    resources: Mapping[Any, Any] | None
    translations: Any
    embedder: Any
    max_steps: int | None
    max_model_calls: int | None
    max_live: int | None
    max_concurrent_model_calls: int | None
    timeout: float | None
    clock: Callable[[], float]
    intercept: Interceptor | None
    tracing: bool | Tracing | None
    temporal: Any


class RunOptions(TypedDict, total=False):
    """See docs/running.md."""

    session: str | None
    user: str | None
    state: Mapping[str, Any] | None
    run_id: str | None
    config: GivenConfig
    profile: str | None
    if_paused: Literal["raise", "cancel"]


def check_names(what: str, given: Iterable[str], known: frozenset[str]) -> None:
    for name in given:
        if name not in known:
            raise TypeError(f"{what} has no option {name!r}. {suggestion(name, sorted(known))}")


def check_run_options(options: RunOptions) -> None:
    check_names("run", options, RunOptions.__optional_keys__)
    for name in ("session", "user", "run_id"):
        check_id(name, options.get(name))
    if not isinstance(state := options.get("state"), Mapping | None):
        raise InputError(f"state must be a dict of JSON values, not a {type(state).__name__}")
    if (if_paused := options.get("if_paused", "raise")) not in ("raise", "cancel"):
        raise InputError(f'if_paused must be "raise" or "cancel", not {if_paused!r}')


def limits_in(options: RunnerOptions) -> Limits:
    chosen: dict[str, Any] = {name: value for name, value in options.items() if name in Limits.__slots__}
    return Limits(**chosen) if chosen else _DEFAULT_LIMITS
