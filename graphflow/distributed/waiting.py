"""How a submitter waits for workers: until a run has come to rest, or has taken an answer."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import TYPE_CHECKING

from graphflow.engine.activation import Listener, tell
from graphflow.engine.records import Finished
from graphflow.engine.timing import pauses
from graphflow.engine.work import Execution
from graphflow.runtime.following import Item, follow
from graphflow.runtime.live import LiveRun, returned
from graphflow.runtime.outcome import Outcome
from graphflow.runtime.remote_answers import AnswerByLetter
from graphflow.runtime.result import RunResult
from graphflow.stores.backend import Unavailable

if TYPE_CHECKING:
    from graphflow.distributed.submitter import Submitter


async def result_at_rest(submitter: Submitter, run_id: str, after: int, listener: Listener | None) -> RunResult:
    """It sits out an outage of the store, as the workers do. Raises `RunError`."""
    waits, shown = pauses(longest=1), 0
    while True:
        try:
            repeats = shown  # following anew gives the display events since the last record again
            async with aclosing(follow(submitter, run_id, after)) as items:
                async for seq, item in items:
                    if not seq and repeats:
                        repeats -= 1
                        continue
                    after, shown, repeats = (seq, 0, 0) if seq else (after, shown + 1, 0)
                    if listener:
                        tell(listener, seq, item)
            state, _ = await submitter.look(run_id)
        except Unavailable:
            await asyncio.sleep(next(waits))
            continue
        if (ended := state.machine.ended) and after >= state.seq:
            result = RunResult(ended.status, state.scope, state.machine, state.records)
            return returned(Outcome(ended.status, ended.node, ended.message), result)


async def answer_workers(submitter: Submitter, copy: LiveRun, request: Execution) -> None:
    """Get the answer that `copy` has accepted to the worker that holds the run. Raises `AnswerError` if it loses."""
    scope, letter = copy.state.scope, AnswerByLetter(copy, request)
    await letter.post()
    await submitter.wake(scope.session_id, scope.run_id)  # its worker may have let go before the letter came
    after, waits = copy.state.seq, pauses()
    while not await _finishes(follow(submitter, scope.run_id, after), request):
        state, info = await submitter.look(scope.run_id)
        if info.status == "failed":
            return  # the letter is kept for its resume
        if info.status == "cancelled" or request.key not in state.machine.waiting:
            break
        await asyncio.sleep(next(waits))
    if await letter.is_unread():
        raise letter.lost


async def _finishes(items: AsyncGenerator[Item, None], execution: Execution) -> bool:
    async with aclosing(items):
        async for _, item in items:
            if isinstance(item, Finished) and item.key == execution.key:
                return True
    return False
