"""`Lane`: one of a run's tasks, and the execution that it is working on."""

from __future__ import annotations

import asyncio

from graphflow.engine.work import Execution


class Lane:
    __slots__ = ("execution", "is_cancelled", "is_unwinding", "place", "task")
    task: asyncio.Task[None]

    def __init__(self, lanes: list[Lane]) -> None:
        """It adds itself to `lanes`. Most runs have one, and a list of one is a third of the size of a set."""
        self.place = len(lanes)
        lanes.append(self)
        self.execution: Execution | None = None
        self.is_cancelled = False
        self.is_unwinding = False
        """Its task has been cancelled, by a node's `timeout=` or by the scheduler."""

    def leave(self, lanes: list[Lane]) -> None:
        if (last := lanes.pop()) is not self:
            lanes[self.place], last.place = last, self.place

    def cancel(self) -> None:
        """Only once, since a second cancel would cut the node's `finally` short.

        `task.cancelling()` would not do: it also counts a timeout of the node's own that the node is about to catch.
        """
        self.is_cancelled = True
        if not self.is_unwinding:
            self.is_unwinding = True
            self.task.cancel()

    async def back_off(self, execution: Execution, seconds: float) -> None:
        """Wait before the execution's next attempt. Stopping the execution cancels this too."""
        self.execution, execution.lane = execution, self
        try:
            await asyncio.sleep(seconds)
        finally:
            self.execution = execution.lane = None
