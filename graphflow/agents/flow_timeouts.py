"""Lets a flow function's own timeouts strike in a replay as they first did.

Only they raise what the function caught, at the place where it did, so they are waited for. Meanwhile the other calls
end at their old pace, or a timeout around one of those would begin too soon, and strike as well.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from functools import partial
from itertools import accumulate
from math import inf
from typing import Any

from graphflow.engine.faults import FlowChanged
from graphflow.events import Frozen

REPLAY_PATIENCE = 60.0


class Timing(Frozen):
    """What had happened by the time that the function was given an exit."""

    dropped: tuple[int, ...] = ()
    """The calls that it had cancelled since the exit before."""
    struck_by: float = 0.0
    """If a timer did that: the seconds for which the function had been running, which no timeout can exceed."""
    gap: float = 0.0
    """If other calls were open: the seconds since the exit before."""


class Timeouts:
    """Follows the calls of one function. `is_advancing` tells whether the function is reacting to an exit."""

    def __init__(self, agent: str, is_advancing: Callable[[], bool]) -> None:
        self._agent, self._is_advancing = agent, is_advancing
        self._now = asyncio.get_running_loop().time
        self._began = self._last_exit = self._now()
        self._calls: list[asyncio.Future[Any]] = []
        self._dropped: set[int] = set()
        self._has_struck = False
        self._recorded: Sequence[Timing] = ()
        self._first_to_strike: list[float] = []
        self._all_dropped: set[int] = set()

    def watch(self, call: asyncio.Future[Any]) -> None:
        call.add_done_callback(partial(self._note, len(self._calls)))
        self._calls.append(call)

    def timing(self, number: int, are_others_open: bool) -> Timing:
        """To record with the exit of that call."""
        self._note(number, self._calls[number])  # its callback may not have run yet
        now = self._now()
        timing = Timing(
            dropped=tuple(sorted(self._dropped)),
            struck_by=now - self._began if self._has_struck else 0.0,
            gap=round(now - self._last_exit, 3) if are_others_open else 0.0,
        )
        self._dropped, self._has_struck, self._last_exit = set(), False, now
        return timing

    def expect(self, recorded: Sequence[Timing]) -> None:
        self._recorded = recorded
        self._all_dropped = {number for each in recorded for number in each.dropped}
        struck = (each.dropped[0] if each.struck_by else inf for each in reversed(recorded))
        self._first_to_strike = [*accumulate(struck, min, initial=inf)][::-1]

    async def repeat(self, order: int, number: int) -> None:
        """Wait until it is time for the recorded exit of that call."""
        timing = self._recorded[order]
        if self._first_to_strike[order + 1] < len(self._calls):
            await asyncio.sleep(self._last_exit + timing.gap - self._now())
        dropped = [self._calls[each] for each in timing.dropped if each < len(self._calls)]
        if dropped:
            await asyncio.wait(dropped, timeout=timing.struck_by + REPLAY_PATIENCE)
        self._dropped, self._has_struck, self._last_exit = set(), False, self._now()
        for each in (*timing.dropped, number):
            if each < len(self._calls) and self._calls[each].cancelled() != (was := each in self._all_dropped):
                raise FlowChanged(
                    f"the flow of {self._agent} had {'stopped waiting' if was else 'waited'} for its call {each + 1}, "
                    "but now does not; to be resumed, its timeouts must strike as they did"
                )

    def _note(self, number: int, call: asyncio.Future[Any]) -> None:
        if call.cancelled():
            self._dropped.add(number)
            self._has_struck |= not self._is_advancing()
