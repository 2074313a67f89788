"""`RunContext` and `ThreadContext`: key-value state for steps."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from functools import partial
from typing import Any, ClassVar

from graphflow.engine.activation import Activation, Provider
from graphflow.engine.records import SpaceName
from graphflow.engine.state import State
from graphflow.errors import GraphflowError
from graphflow.resources.binding import Binding


class ContextClosed(GraphflowError, RuntimeError):
    """A context was used after the node that it was given to had finished."""


def _at_once(write: Callable[..., Coroutine[Any, Any, None]], /, *args: Any, **kwargs: Any) -> Awaitable[None]:
    """A plain `def` cannot await its write, which would be lost. None of them has anything to wait for."""
    with suppress(StopIteration):
        write(*args, **kwargs).send(None)
    return asyncio.sleep(0)


class _Context:
    """Values are JSON. Writes are committed with the node's outputs, so a failed attempt leaves none."""

    _space: ClassVar[SpaceName]

    def __init__(self, activation: Activation) -> None:
        self._activation = activation
        if not activation.body.is_async:
            for name in ("set", "update", "delete", "delete_all"):
                setattr(self, name, partial(_at_once, getattr(self, name)))

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        return cls

    async def get(self, key: str, default: Any = None) -> Any:
        return self._state().get(key, default)

    async def set(self, key: str, value: Any) -> None:
        self._state()[key] = value

    async def update(self, key: str, fn: Callable[[Any], Any], default: Any = None) -> None:
        """Replace the value with `fn(value)` at commit. Unlike a `get` and a `set`, this never conflicts."""
        self._state().update(key, fn, default)

    async def delete(self, key: str) -> None:
        self._state().discard(key)

    async def delete_all(self) -> None:
        state = self._state()
        for key in list(state):
            state.discard(key)

    async def get_all(self) -> dict[str, Any]:
        return self._state().to_dict()

    def _state(self) -> State:
        if self._activation.is_over:
            name = type(self).__name__
            raise ContextClosed(
                f"this {name} was given to {self._activation.node}, which has finished; ask for your own"
            )
        return self._activation.state(self._space)


class RunContext(_Context):
    """State that lasts for one run: kept while the run can be resumed, and unreadable once it has completed."""

    _space = "run"


class ThreadContext(_Context):
    """The session's state, which lasts across runs. Agents see it as `state`, and as `{var}` in instructions."""

    _space = "session"
