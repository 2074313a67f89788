"""Answers a run whose session someone else holds.

Waiting for the session would not do: the run's other branches may keep it until the deadline has passed, or may be
waiting for this very answer. So the answer goes through the inbox, which the holder reads.
"""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any

from graphflow.engine.activation import Listener, tell
from graphflow.engine.records import Finished
from graphflow.engine.store import Lease
from graphflow.engine.timing import pauses
from graphflow.engine.work import Execution
from graphflow.runtime.background import Receipt
from graphflow.runtime.errors import no_open_request, runner_closed
from graphflow.runtime.letters import answer_letter
from graphflow.runtime.live import FINAL, LiveRun
from graphflow.runtime.replay import RunState
from graphflow.runtime.requests import request_id

if TYPE_CHECKING:
    from graphflow.runtime.conductor import Conductor

_LONGEST_PAUSE = 0.25


class AnswerByLetter:
    """The answer to `request` that a `copy` of the run has accepted, on its way to the holder of the session."""

    def __init__(self, copy: LiveRun, request: Execution) -> None:
        scope, decided = copy.state.scope, copy.scheduler.decided[request]
        event = decided.sent[0][1] if isinstance(decided, Finished) else None
        assert event is not None
        name = request_id(scope, request)
        self._store, self._app, self._session = scope.settings.store, scope.settings.app, scope.session_id
        # The key is the request's, so that the store takes one letter for it.
        self._letter = answer_letter(self._store, f"request:{name}", event, decided.at, name)
        self.lost = no_open_request(scope.run_id, name)
        """The error for its sender if something else closed the request first."""

    async def post(self) -> None:
        if not await self._store.post(self._app, self._session, self._letter):
            raise self.lost

    async def is_unread(self) -> bool:
        return any(each.key == self._letter.key for each in await self._store.inbox(self._app, self._session))


async def answer_from_afar(
    conductor: Conductor, state: RunState, answer: Any, request: str | None, known_up_to: int, listener: Listener | None
) -> Lease:
    """Returns the lease when its holder has let go. Raises `AnswerError` if the answer does not fit, or has lost."""
    store, app, scope = conductor.settings.store, conductor.settings.app, state.scope
    copy = LiveRun.without_lease(state)
    copy.reopen()
    asker = copy.answers.give(answer, request, known_up_to)
    letter = AnswerByLetter(copy, asker)
    await letter.post()
    if isinstance(listener, Receipt):
        listener.answer = asker.key
    waits = pauses(_LONGEST_PAUSE)
    while (lease := await store.try_acquire(app, scope.session_id)) is None:
        if isinstance(listener, Receipt) and not listener.signed.done() and not await letter.is_unread():
            listener.sign()
        await asyncio.sleep(next(waits))
        if conductor.is_closing:
            raise runner_closed()
    try:
        now, info = await conductor.look(scope.run_id)
        if await letter.is_unread() and (info.status in FINAL or now.machine.find(asker.key) is None):
            raise letter.lost
    except BaseException:
        await lease.release()
        raise
    if listener:
        for seq, record in enumerate(now.records[len(state.records) :], state.seq + 1):
            tell(listener, seq, record)
    return lease
