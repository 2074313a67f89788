"""`AgentInstanceTopic`: which run, and which attempt, a node is part of."""

from __future__ import annotations

from dataclasses import dataclass

from graphflow.engine.activation import Activation, Provider
from graphflow.resources.binding import Binding


@dataclass(frozen=True, slots=True)
class AgentInstanceTopic:
    agent_id: str
    """The application's name."""
    thread_id: str
    """The session's id."""
    run_id: str
    display_id: str
    """The `execution` that this node's display events carry."""
    idempotency_key: str
    """Shared by this execution's attempts, also after a crash. Give it to services that must not act twice."""
    attempt: int
    """Counts from 1."""
    user: str | None = None

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        def provide(activation: Activation) -> AgentInstanceTopic:
            run, execution = activation.run, activation.execution
            ids = run.settings.app, run.session_id, run.run_id, execution.id
            return cls(*ids, activation.idempotency_key, activation.attempt, run.user)

        return provide
