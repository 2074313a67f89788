"""`Order`: what a caller asks for when starting a run, as the runner hands it to its conductor."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from graphflow.engine.activation import Listener
from graphflow.engine.ledger import Ledger
from graphflow.engine.records import Effects
from graphflow.engine.state import State
from graphflow.engine.store import SessionInfo
from graphflow.events import ControlEvent
from graphflow.resources.config import AgentConfig
from graphflow.runtime.errors import WrongUser


@dataclass(slots=True)
class Order:
    event: ControlEvent
    run_id: str
    session: str
    configs: Mapping[str, AgentConfig]
    listener: Listener | None
    user: str | None = None
    state: Mapping[str, Any] | None = None
    if_paused: Literal["raise", "cancel"] = "raise"
    is_named: bool = False
    """The caller chose the run's id, so it may exist already."""
    is_temporary: bool = True
    """The caller named neither the run nor its session, so a store in memory need not keep them."""


def new_id() -> str:
    return os.urandom(12).hex()


def check_user(session: SessionInfo, user: str | None) -> None:
    if session.user != user:
        hint = "; pass its user=" if user is None else ""
        raise WrongUser(f"the session {session.id!r} belongs to another user{hint}")


def initial_state(values: Mapping[str, Any], ledger: Ledger) -> Effects:
    state = State(ledger, "session", "the caller")
    state.update(values)
    return Effects(state.changes())
