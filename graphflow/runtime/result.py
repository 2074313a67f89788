"""`RunResult`: what a run came to. Its longer parts are worked out from the records when they are first read."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, Self

from graphflow.engine.activation import RunScope
from graphflow.engine.faults import FlowChanged
from graphflow.engine.ledger import Ledger
from graphflow.engine.machine import Machine
from graphflow.engine.records import Finished, Record, new_events
from graphflow.engine.store import RunStatus
from graphflow.events import ControlEvent, EscalationEvent, ExceptionEvent, StopEvent, Usage
from graphflow.graph.model import Graph
from graphflow.resources.config import AgentConfig
from graphflow.runtime.requests import Request, describe


class RunResult:
    """`status` is `completed`, `paused` or `escalated`; on a `RunError`'s result, `failed` or `cancelled`."""

    def __init__(
        self, status: RunStatus, run: RunScope, machine: Machine, records: Sequence[Record], keep: object = None
    ) -> None:
        self.status = status
        self.run_id = run.run_id
        self.session_id = run.session_id
        self.records = records
        """The run's journal, from its start, whichever process wrote it."""
        self.output: Any = machine.top.ending if status in ("completed", "escalated") else None
        """The stop or escalation event."""
        self._run = run
        self._layout = machine.layout
        # The machine of a paused run goes on when the run does.
        self._waiting = list(machine.waiting.values()) if status in ("paused", "running") else ()
        self._tolerated = tuple(machine.tolerated)
        self._failure = machine.failure
        self._keep = keep  # a store in memory keeps an unnamed session for as long as its lease is referenced

    @property
    def graph(self) -> Graph:
        return self._layout.graph

    @property
    def text(self) -> str:
        """The stop's `final_message` or the escalation's `reason`; empty if there is none."""
        if isinstance(self.output, EscalationEvent):
            return self.output.reason
        return (self.output.final_message or "") if isinstance(self.output, StopEvent) else ""

    @cached_property
    def state(self) -> dict[str, Any]:
        """The session's state as the run left it."""
        return self._run.ledger.values()

    @cached_property
    def state_before(self) -> dict[str, Any]:
        """The session's state as earlier runs left it."""
        ledger = Ledger()
        ledger.cells["session"] = self._run.cells_before or {}
        return ledger.values()

    @cached_property
    def configs(self) -> dict[str, AgentConfig]:
        """The configs that the run sees, by their flow's name.

        A durable store keeps no secrets, so those are the runner's, as is a config whose stored values fit no more.
        """
        from graphflow.resources.config_records import restore_config

        configs = dict(self._run.settings.configs)
        for slot, held in self._run.configs.items():
            if isinstance(held, AgentConfig):
                configs[slot] = held
            elif slot in configs:
                with suppress(FlowChanged):
                    configs[slot] = restore_config(held, configs[slot])
        return configs

    @cached_property
    def events(self) -> list[ControlEvent]:
        """The start event, then every control event in the order of commit."""
        return [event for record in self.records for event in new_events(record)]

    @cached_property
    def path(self) -> list[str]:
        """Node names in order of completion. A node inside a sub-graph is `outer/inner`."""
        return [record.key[1] for record in self.records if isinstance(record, Finished)]

    @cached_property
    def requests(self) -> list[Request]:
        """What the run is waiting for."""
        return [describe(self._run, execution) for execution in self._waiting]

    @property
    def tolerated(self) -> list[ExceptionEvent]:
        """The failures that ended only their own branch."""
        return list(self._tolerated)

    @cached_property
    def errors(self) -> list[ExceptionEvent]:
        """The failures that were tolerated, then the one that failed the run, if any did."""
        errors, failure = self.tolerated, self._failure
        return [*errors, failure.at_origin()] if failure else errors

    @cached_property
    def usage(self) -> Usage:
        """Of every model call, failed attempts included."""
        return sum((each.effects.usage for each in self.records if each.effects and each.effects.usage), Usage())

    def snapshot(self) -> Self:
        """Work out now what would otherwise be read later from a run that has moved on."""
        self.records = list(self.records)
        _ = self.state, self.requests, self.errors
        return self

    def __repr__(self) -> str:
        return f"RunResult(status={self.status!r}, output={self.output!r}, run_id={self.run_id!r})"
