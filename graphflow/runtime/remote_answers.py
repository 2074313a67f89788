"""Answers a run whose session someone else holds.

Waiting for the session would not do: the run's other branches may keep it until the deadline has passed, or may be
waiting for this very answer. So the answer goes through the inbox, which the holder reads.
"""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING, Any, cast

from graphflow.engine.activation import Listener, tell
from graphflow.engine.records import Finished
from graphflow.engine.store import Lease
from graphflow.runtime.background import Receipt
from graphflow.runtime.errors import AnswerError, Conflict
from graphflow.runtime.letters import answer_letter
from graphflow.runtime.live import FINAL, LiveRun
from graphflow.runtime.replay import RunState
from graphflow.runtime.requests import request_id

if TYPE_CHECKING:
    from graphflow.runtime.conductor import Conductor

_FIRST_PAUSE, _LONGEST_PAUSE = 0.004, 0.25


async def answer_from_afar(
    conductor: Conductor, state: RunState, answer: Any, request: str | None, known_up_to: int, listener: Listener | None
) -> Lease:
    """Returns the lease when its holder has let go. Raises `AnswerError` if the answer does not fit, or has lost."""
    store, app, scope = conductor.settings.store, conductor.settings.app, state.scope
    copy = LiveRun(state, cast(Lease, None))  # it only checks the answer, and writes nothing
    copy.reopen()
    asker = copy.answers.give(answer, request, known_up_to)
    decided, name = copy.scheduler.decided[asker], request_id(scope, asker)
    event = decided.sent[0][1] if isinstance(decided, Finished) else None
    assert event is not None
    letter = answer_letter(store, f"request:{name}", event, decided.at, name)  # one letter for each request
    lost = AnswerError(f"the run {scope.run_id} has no open request {name}; it may have been answered already")
    if not await store.post(app, scope.session_id, letter):
        raise lost

    async def is_unread() -> bool:
        return any(each.key == letter.key for each in await store.inbox(app, scope.session_id))

    if isinstance(listener, Receipt):
        listener.answer = asker.key
    pause = _FIRST_PAUSE
    while (lease := await store.try_acquire(app, scope.session_id)) is None:
        if isinstance(listener, Receipt) and not listener.signed.done() and not await is_unread():
            listener.sign()
        await asyncio.sleep(pause)
        pause = min(pause * 2, _LONGEST_PAUSE)
        if conductor.is_closing:
            raise Conflict("the runner has been closed")
    try:
        now, info = await conductor.look(scope.run_id)
        if await is_unread() and (info.status in FINAL or now.machine.find(asker.key) is None):
            raise lost
    except BaseException:
        await lease.release()
        raise
    if listener:
        for seq, record in enumerate(now.records[len(state.records) :], state.first + len(state.records)):
            tell(listener, seq, record)
    return lease
