"""Gets answers to a live run's requests: from a caller, from the inbox, or from the clock. Each is taken once."""

from __future__ import annotations

import asyncio
from collections.abc import Iterator, Sequence
from typing import Any

from graphflow.engine.faults import RecordError
from graphflow.engine.records import Effects, Finished
from graphflow.engine.scheduler import Scheduler
from graphflow.engine.store import Letter
from graphflow.engine.work import Execution
from graphflow.events import ControlEvent, Expired
from graphflow.graph.routing import OutputError
from graphflow.runtime.errors import AnswerError, no_open_request
from graphflow.runtime.inputs import to_answer
from graphflow.runtime.outcome import Cancelled
from graphflow.runtime.requests import OpenRequests, asked, due_at, request_id

_SHORTEST_WAIT = 0.05
"""A run with nothing else to do pauses within this time, whatever its deadline, and does not race its own timer."""


class Answers:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._run = scheduler.run
        self._timer: asyncio.TimerHandle | None = None
        self._due = float("inf")
        self._requests: OpenRequests = self._run.scratch.get(OpenRequests) or OpenRequests(scheduler.machine)
        self._run.scratch[OpenRequests] = self._requests
        self._reading_soon = False
        self._used: set[str] = set()

    def give(self, answer: Any, request: str | None, known_up_to: float = float("inf")) -> Execution:
        """Answer a request and return it, or raise `AnswerError`.

        With no `request` named, only those opened by record `known_up_to` of the run count, so that the loser of a
        race does not answer the next question, which its sender has never seen.
        """
        execution = self._choose(request, known_up_to)
        due = due_at(execution)
        if due is not None and due <= self._run.settings.clock() and not isinstance(answer, Expired):
            raise AnswerError(f"the request of {execution.site.name} has expired; resume the run with no answer")
        try:
            self._decide(execution, to_answer(answer, asked(execution).answer_types()))
        except (ValueError, OutputError, RecordError) as error:
            raise AnswerError(f"the answer does not fit {execution.site.name}: {error}") from None
        return execution

    def check_soon(self) -> None:
        """Have the inbox read, and then the deadlines watched. A burst of requests shares one reading."""
        if not self._reading_soon:
            self._reading_soon = self._scheduler.run_job(self._collect)

    async def _collect(self) -> None:
        self._reading_soon = False
        await self.deliver_inbox()
        self._watch_deadlines()

    async def deliver_inbox(self) -> bool:
        """Whether any letter was for this run."""
        delivered = False
        for key, execution, event in self.matches(await self._inbox()):
            if execution is None or event is None:
                self._scheduler.stop(Cancelled())
                return True
            self._decide(execution, event, key)
            self._used.add(key)
            delivered = True
        return delivered

    async def has_mail(self) -> bool:
        return any(True for _ in self.matches(await self._inbox()))

    def matches(self, letters: Sequence[Letter]) -> Iterator[tuple[str, Execution | None, ControlEvent | None]]:
        """Each letter that is for this run, with the request that it answers; with none, it cancels the run."""
        if not letters:
            return
        from graphflow.runtime.letters import open_letter

        for letter in letters:
            mail = open_letter(letter)
            if mail.cancel == self._run.run_id:
                yield letter.key, None, None
            for execution in self._open(mail.request) if letter.key not in self._used else ():
                event = mail.answer_for(execution)
                if event is not None and _has_a_route(execution, event):
                    yield letter.key, execution, event
                    break

    def expire_due(self) -> bool:
        """Deliver `Expired` wherever a deadline has passed. Returns whether there was any."""
        now, expired = self._run.settings.clock(), False
        while (first := self._requests.earliest(self._scheduler.is_decided)) and first[0] <= now:
            self._decide(first[1], Expired())
            expired = True
        return expired

    def earliest_deadline(self) -> float | None:
        first = self._requests.earliest(self._scheduler.is_decided)
        return first[0] if first else None

    def close(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    async def _inbox(self) -> list[Letter]:
        settings = self._run.settings
        return await settings.store.inbox(settings.app, self._run.session_id)

    def _open(self, request: str | None = None) -> Iterator[Execution]:
        """The requests that have no answer yet: all, or the one with that id."""
        scheduler = self._scheduler
        found = scheduler.machine.waiting.values() if request is None else [self._requests.named(self._run, request)]
        return (each for each in found if each and not scheduler.is_decided(each))

    def _choose(self, request: str | None, known_up_to: float) -> Execution:
        run = self._run
        if request is not None:
            for execution in self._open(str(request)):
                return execution
            raise no_open_request(run.run_id, request)
        choices = [each for each in self._open() if each.asked[0] < known_up_to]
        if not choices:
            raise AnswerError(f"the run {run.run_id} is not waiting for an answer; it may have been answered already")
        if len(choices) > 1:
            ids = ", ".join(f"{request_id(run, each)} ({each.site.name})" for each in choices[:10])
            raise AnswerError(f"the run {run.run_id} has {len(choices)} open requests; say which, with request=: {ids}")
        return choices[0]

    def _decide(self, execution: Execution, event: ControlEvent, letter: str | None = None) -> None:
        settings = self._run.settings
        sent = execution.site.router.route(event)
        if not settings.store.keeps_objects:
            from graphflow.engine.encoding import dump

            dump(event)  # an answer that cannot be stored is the caller's error, not the run's
        effects = Effects(letter=letter) if letter else None
        self._scheduler.decide(execution, Finished(execution.key, execution.asked[1], settings.clock(), sent, effects))

    def _watch_deadlines(self) -> None:
        """While other branches keep the run alive, deadlines are met here. Once it is paused, `wake_due` meets them."""
        due = self.earliest_deadline()
        if due is not None and due < self._due:
            self.close()
            self._due = due
            delay = max(due - self._run.settings.clock(), _SHORTEST_WAIT)
            self._timer = asyncio.get_running_loop().call_later(delay, self._scheduler.run_job, self._on_deadline)

    async def _on_deadline(self) -> None:
        await self.deliver_inbox()
        self.expire_due()
        self._timer, self._due = None, float("inf")
        self._watch_deadlines()


def _has_a_route(execution: Execution, event: ControlEvent) -> bool:
    try:
        execution.site.router.route(event)
    except OutputError:
        return False
    return True
