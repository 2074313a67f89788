"""What resources are made from: the runner's settings, the run, and the attempt that is under way."""

from __future__ import annotations

import asyncio
import hashlib
import sys
import threading
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from graphflow.engine.faults import RunLimitError
from graphflow.engine.gates import Gates
from graphflow.engine.ledger import Entry, Ledger
from graphflow.engine.records import Change, Effects, Record, SpaceName
from graphflow.engine.secrets import Mask, secrets_in
from graphflow.engine.slots import Slots
from graphflow.engine.state import State
from graphflow.engine.store import Store
from graphflow.engine.timing import Countdown
from graphflow.engine.work import Execution
from graphflow.events import ControlEvent, DisplayEvent, Usage
from graphflow.graph.model import Body
from graphflow.graph.policy import require_positive

if TYPE_CHECKING:
    from graphflow.engine.tracer import Tracer

Provider = Callable[["Activation"], Any]
Interceptor = Callable[["Activation", Callable[[], Awaitable[Any]]], Awaitable[Any]]
"""Stands around every call of a node's function. It is given the attempt, and a function that makes the call."""
Listener = Callable[[int, Record | DisplayEvent], None]
"""Hears each record once it is committed, with its number in the session, and each display event, with 0."""


@dataclass(frozen=True, slots=True)
class Limits:
    """None lifts a limit. Steps and model calls are counted along one chain of causes."""

    max_steps: int | None = 10_000
    max_model_calls: int | None = 500
    max_live: int | None = 1_000_000
    max_concurrent_model_calls: int | None = 16
    timeout: float | None = None

    def __post_init__(self) -> None:
        for name in self.__slots__:
            require_positive(name, getattr(self, name), whole=name != "timeout")


@dataclass(slots=True)
class Settings:
    """What all the runs of one runner share."""

    app: str
    store: Store
    limits: Limits
    providers: Mapping[Body, Sequence[tuple[str, Provider]]]
    """For each function that takes resources, what makes each of them."""
    clock: Callable[[], float] = time.time
    intercept: Interceptor | None = None
    gates: Gates = field(default_factory=Gates)
    tracer: Tracer | None = None
    configs: Mapping[str, Any] = field(default_factory=dict)
    """The live ones, which have the secrets that records leave out."""


class RunScope:
    """One run, for as long as this process is working on it."""

    __slots__ = (
        "_mask",
        "cells_before",
        "configs",
        "exit_stack",
        "ledger",
        "listeners",
        "model_slots",
        "run_id",
        "scratch",
        "session_id",
        "settings",
        "start",
        "user",
    )
    start: ControlEvent
    configs: Mapping[str, Any]

    def __init__(self, settings: Settings, session: str, user: str | None, run: str, ledger: Ledger) -> None:
        self.settings = settings
        self.session_id = session
        self.user = user
        self.run_id = run
        self.ledger = ledger
        self.exit_stack: AsyncExitStack | None = None
        self.cells_before = cells.copy() if (cells := ledger.cells.get("session")) else None
        """The session's state as the run found it. Its records hold only the changes."""
        self.listeners: list[Listener] = []
        self.scratch: dict[Any, Any] = {}
        """For front ends to keep what can be made again. It is not journaled, so a resume starts with an empty one."""
        self.model_slots: Slots | None = None
        self._mask: Mask | None = None

    @property
    def mask(self) -> Mask:
        """Takes the secrets of the run's configs out of a text, such as an error that quotes an address with a key."""
        if self._mask is None:
            self._mask = Mask(value for _, value in secrets_in(self.configs))
        return self._mask

    def defer(self, cleanup: Callable[[], Awaitable[Any]]) -> None:
        """Have `cleanup` awaited when the run ends, pauses or is interrupted, after its nodes have stopped."""
        self.exit_stack = self.exit_stack or AsyncExitStack()
        self.exit_stack.push_async_callback(cleanup)

    def digest(self, execution: Execution) -> str:
        """An id for an execution that no other run shares, and that a resume does not change."""
        name = repr((self.settings.app, self.session_id, self.run_id, execution.key))
        return hashlib.sha256(name.encode()).hexdigest()[:32]

    def publish(self, seq: int, item: Record | DisplayEvent) -> None:
        for listener in tuple(self.listeners):
            tell(listener, seq, item)


def tell(listener: Listener, seq: int, item: Record | DisplayEvent) -> None:
    try:
        listener(seq, item)
    except Exception:
        import logging

        logging.getLogger("graphflow").exception("A listener failed; the run goes on.")


class Activation:
    """One attempt of one function. All that it writes is buffered, and committed with its record or not at all."""

    __slots__ = (
        "_blobs",
        "_home",
        "_logged",
        "_model_calls",
        "_states",
        "arguments",
        "attempt",
        "body",
        "countdowns",
        "execution",
        "is_over",
        "run",
        "usage",
    )

    def __init__(
        self,
        run: RunScope,
        execution: Execution,
        body: Body,
        arguments: dict[str, Any],
        countdowns: Sequence[Countdown],
    ) -> None:
        self.run = run
        self.execution = execution
        self.body = body
        self.arguments = arguments
        """What the function is called with: its events, and its resources."""
        self.countdowns = countdowns
        self.attempt = execution.attempts + 1
        self.usage: Usage | None = None
        self.is_over = False
        self._states: dict[SpaceName, State] | None = None
        self._logged: list[Change] = []
        self._blobs: dict[str, bytes] | None = None
        self._model_calls = 0
        may_show_from_afar = run.listeners or not body.is_async
        self._home = (threading.get_ident(), asyncio.get_running_loop()) if may_show_from_afar else None

    @property
    def node(self) -> str:
        """The node's full name."""
        return self.execution.site.name

    @property
    def idempotency_key(self) -> str:
        """The same for every attempt of this execution, also after a crash, and for no other execution."""
        return self.run.digest(self.execution)

    def state(self, space: SpaceName = "session") -> State:
        if self._states is None:
            self._states = {}
        state = self._states.get(space)
        if state is None:
            state = self._states[space] = State(self.run.ledger, space, self.node)
        return state

    def log(self, space: SpaceName, name: str, entry_type: type[Entry]) -> Sequence[Entry]:
        """The committed entries of an append-only log. It is not a copy: do not change it or its entries."""
        return self.run.ledger.log(space, name, entry_type)

    def append(self, space: SpaceName, name: str, entry: BaseModel) -> None:
        """Add to a log at commit. Appends never conflict."""
        self._logged.append(Change(space, "log", (name,), entry))

    def put_blob(self, content: bytes) -> str:
        """Store bytes beside the journal at commit, and return their hash."""
        digest = hashlib.sha256(content).hexdigest()
        self._blobs = {**(self._blobs or {}), digest: content}
        return digest

    def get_blob(self, digest: str) -> bytes:
        content = (self._blobs or {}).get(digest, self.run.scratch.get(("blob", digest)))
        settings = self.run.settings
        return settings.store.blob(settings.app, self.run.session_id, digest) if content is None else content

    def display(self, event: DisplayEvent) -> None:
        """Show an event to whoever listens, marked with where it came from. Safe from any thread."""
        if not self.run.listeners or self.is_over:
            return
        marked = event.model_copy(update={"node": self.node, "execution": self.execution.id, "attempt": self.attempt})
        if self._home is None or threading.get_ident() == self._home[0]:
            self.run.publish(0, marked)
        else:
            self._home[1].call_soon_threadsafe(self.run.publish, 0, marked)

    def add_usage(self, usage: Usage) -> None:
        """Count tokens and model calls. They are recorded even if the attempt fails."""
        self.usage = usage if self.usage is None else self.usage + usage

    def count_model_call(self) -> Slots:
        """Hold a model call to the run's limit, and return the slots of which it must take one."""
        run = self.run
        limits = run.settings.limits
        self._model_calls += 1
        if (limit := limits.max_model_calls) is not None and self.execution.model_calls + self._model_calls > limit:
            raise RunLimitError(f"the run passed max_model_calls={limit}; end the loop sooner, or raise the limit")
        if run.model_slots is None:
            run.model_slots = Slots(limits.max_concurrent_model_calls or sys.maxsize)
        return run.model_slots

    async def untimed(self, wait: Awaitable[None]) -> None:
        """Wait, without that counting towards any timeout."""
        countdowns = self.countdowns
        for countdown in countdowns:
            countdown.stop()
        try:
            await wait
        finally:
            for countdown in countdowns:
                countdown.start()

    def close(self, has_failed: bool = False) -> Effects | None:
        """End the attempt, and return what to commit. Raises `StateConflict` or `StateError`."""
        self.is_over = True
        self.arguments = self.execution.args  # its resources refer to it, so all would wait for the garbage collector
        if has_failed:
            return None if self.usage is None else Effects(usage=self.usage)
        changes = self._logged
        if self._states is not None:
            for state in self._states.values():
                changes += state.changes()
        return Effects(changes, self.usage, self._blobs, None) if changes or self.usage is not None else None
