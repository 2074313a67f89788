"""What the latest long sessions added up to when this runner let go of them.

Without it, every turn of a chat and every answer to a run would read the whole journal again. The store stays the
truth: an entry counts only while the session is exactly as it was left.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from graphflow.engine.activation import RunScope
from graphflow.engine.ledger import Ledger
from graphflow.engine.records import Started
from graphflow.engine.store import RunInfo, SessionInfo
from graphflow.runtime.replay import RunState
from graphflow.runtime.requests import OpenRequests

MAX_SESSIONS = 64
MAX_BYTES = 64 * 2**20
"""Of their stored records, together."""
FEWEST_RECORDS = 32
"""A shorter session is quick to read again."""


class _Left(NamedTuple):
    stamp: tuple[int, str | None, float]
    ledger: Ledger
    unsaved_bytes: int
    paused: RunState | None


class Recent:
    def __init__(self) -> None:
        self._left: dict[str, _Left] = {}

    def keep(self, state: RunState) -> None:
        """The run has paused or finished, and all its records are committed."""
        scope, ended, seq, left = state.scope, state.machine.ended, state.seq, self._left
        if ended and seq >= FEWEST_RECORDS:
            paused = _afresh(state, scope.ledger) if ended.status == "paused" else None
            left.pop(scope.session_id, None)
            left[scope.session_id] = _Left((seq, scope.run_id, ended.at), scope.ledger, state.unsaved_bytes, paused)
            while len(left) > MAX_SESSIONS or sum(each.unsaved_bytes for each in left.values()) > MAX_BYTES:
                del left[next(iter(left))]

    def ledger(self, session: SessionInfo) -> tuple[Ledger, int] | None:
        """What `load_ledger` would give."""
        left = self._find(session)
        return left and (left.ledger.copy(), left.unsaved_bytes)

    def paused(self, session: SessionInfo, run: RunInfo) -> RunState | None:
        """What `replay` would give, only to be looked at, and before the next `await`."""
        left = self._find(session)
        return left.paused if left and run.id == session.run else None

    def take(self, session: SessionInfo, run: RunInfo) -> RunState | None:
        """The same, to go on with. Results that were handed out keep the old ledger and the old list of records."""
        if (state := self.paused(session, run)) is None:
            return None
        del self._left[session.id]
        return _afresh(state, state.scope.ledger.copy())

    def _find(self, session: SessionInfo) -> _Left | None:
        left = self._left.get(session.id)
        return left if left and left.stamp == (session.seq, session.run, session.updated) else None


def _afresh(state: RunState, ledger: Ledger) -> RunState:
    """A paused run as a replay leaves it: with no listeners, no scratch, and its configs as they were recorded."""
    old, started = state.scope, state.records[0]
    assert isinstance(started, Started)
    scope = RunScope(old.settings, old.session_id, old.user, old.run_id, ledger)
    scope.start, scope.configs, scope.cells_before = old.start, started.configs, old.cells_before
    scope.scratch[OpenRequests] = old.scratch.get(OpenRequests)
    return replace(state, scope=scope, records=state.records.copy(), is_at_rest=True)
