"""The thread that makes all of a durable store's writes: it commits in groups, and keeps the leases alive.

Whatever is queued while one commit waits for the disk goes into the next, so batching adds no delay. It is a thread
so that neither a commit stalls the event loop, nor a stalled event loop a lease.
"""

from __future__ import annotations

import asyncio
import concurrent.futures
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from time import monotonic, time
from typing import Any, Literal

from graphflow.engine.courtesy import Courtesy
from graphflow.engine.store import StoreError
from graphflow.stores.backend import Append, Backend, Hold, Unavailable, explained, new_token

MAX_BATCH = 500
MAX_BATCH_BYTES = 8 << 20

Kind = Literal["append", "call", "claim", "free"]


class _Job:
    __slots__ = ("error", "future", "kind", "result", "size", "subject")

    def __init__(self, kind: Kind, subject: Any, size: int, future: asyncio.Future[Any]) -> None:
        self.kind = kind
        self.subject = subject
        self.size = size
        self.future = future
        self.result: Any = None
        self.error: Exception | None = None


class Writer:
    def __init__(self, backend: Backend, lease_seconds: float) -> None:
        self._backend = backend
        self._lease_seconds = lease_seconds
        self._owner = new_token()
        self._queue: SimpleQueue[_Job | None] = SimpleQueue()
        self._held: set[Hold] = set()
        self._unfreed: list[Hold] = []
        self._renew_at = 0.0
        self._alive_until = self._alive_until_by_wall = 0.0
        self._lapses = 0
        self.courtesy = Courtesy(self._next_renewal)
        self.stopping = False
        self._door = threading.RLock()  # A job that got in behind the stop would never be answered.
        self.stopped: concurrent.futures.Future[None] = concurrent.futures.Future()
        self.stopped.set_running_or_notify_cancel()  # So that a cancelled `close` cannot cancel it.
        threading.Thread(target=self._work, name="graphflow-store-writer", daemon=True).start()

    def submit(self, kind: Kind, subject: Append | Hold | Callable[[], Any], size: int = 0) -> asyncio.Future[Any]:
        """Queue a write. Cancelling the future does not stop it."""
        future = asyncio.get_running_loop().create_future()
        with self._door:
            if self.stopping:
                raise StoreError(f"{self._backend.label} was closed while it was in use.")
            self._queue.put(_Job(kind, subject, size, future))
        return self.courtesy.watch(future)

    def stop(self) -> None:
        """Finish what is queued, end every lease and close the connections."""
        with self._door:
            self.stopping = True
            self._queue.put(None)

    def is_sure_of(self, hold: Hold) -> bool:
        """Whether nobody can have taken the lease over. Safe from any thread."""
        return self._is_alive() and hold.lapses == self._lapses

    def make_sure_of(self, hold: Hold) -> None:
        """Renew the lease, or raise why that cannot be done. Submit it as a `call`."""
        if not self.is_sure_of(hold):
            self._renew()
            self._backend.check(hold)
            hold.lapses = self._lapses

    def _is_alive(self) -> bool:
        """By both clocks, since the monotonic one stands still while the machine is suspended."""
        return monotonic() < self._alive_until and time() < self._alive_until_by_wall

    def _next_renewal(self) -> float | None:
        return self._renew_at - monotonic() if (self._held or self._unfreed) and not self.stopping else None

    def _work(self) -> None:
        try:
            while self._next_batch():
                pass
            if self._renew_at:
                with suppress(StoreError):  # Then the leases run out by themselves.
                    self._backend.retire(self._owner)
            self._backend.close()
        finally:
            self.stopping = True
            self.stopped.set_result(None)

    def _next_batch(self) -> bool:
        queue = self._queue
        jobs: dict[Kind, list[_Job]] = {}
        count = size = 0
        renewal = self._next_renewal()
        try:
            job = queue.get(timeout=None if renewal is None else max(renewal, 0))
        except Empty:
            self._keep_alive()
            return True
        while job is not None:
            jobs.setdefault(job.kind, []).append(job)
            count += 1
            size += job.size
            if queue.empty() or count == MAX_BATCH or size > MAX_BATCH_BYTES:
                break
            job = queue.get()
        # In this order a session's next holder sees the last one's records, and a cancelled claim is freed.
        if "append" in jobs:
            self._append(jobs["append"])
            _report(jobs["append"])
        for call in jobs.get("call", ()):
            self._call(call)
            self._keep_alive()
        if "claim" in jobs:
            self._claim(jobs["claim"])
            _report(jobs["claim"])
        if "free" in jobs:
            self._free([free.subject for free in jobs["free"]])
            _report(jobs["free"])
        self._keep_alive()
        return job is not None

    def _append(self, jobs: Sequence[_Job]) -> None:
        """Commit together. If that is refused, halve the batch until the append that is at fault stands alone."""
        for job in jobs:
            job.error = job.subject.hold.failure
        jobs = [job for job in jobs if job.error is None]
        if not jobs:
            return
        try:
            self._backend.append([job.subject for job in jobs])
        except Exception as error:
            if len(jobs) == 1 or isinstance(error, Unavailable):
                for job in jobs:
                    job.error = job.subject.hold.failure = self._explain(error)
            else:
                self._append(jobs[: len(jobs) // 2])
                self._append(jobs[len(jobs) // 2 :])

    def _call(self, job: _Job) -> None:
        try:
            job.result = job.subject()
        except Exception as error:
            job.error = self._explain(error)
        _report([job])

    def _claim(self, jobs: Sequence[_Job]) -> None:
        # Claims for one session meet here only if the earlier ones were cancelled.
        jobs = list({(job.subject.app, job.subject.session): job for job in jobs}.values())
        sent = False
        try:
            if monotonic() >= self._alive_until - self._lease_seconds / 2:
                self._renew()
            sent = True
            granted = self._backend.claim(self._owner, [job.subject for job in jobs])
        except Exception as error:
            if len(jobs) > 1 and not isinstance(error, Unavailable):
                self._claim(jobs[: len(jobs) // 2])
                self._claim(jobs[len(jobs) // 2 :])
                return
            for job in jobs:
                job.error = self._explain(error)
            if sent:  # The claims may have gone through unheard.
                self._unfreed += [job.subject for job in jobs]
        else:
            for job, session in zip(jobs, granted, strict=True):
                job.result = session
                if session is not None:
                    self._held.add(job.subject)
                    job.subject.lapses = self._lapses

    def _free(self, holds: list[Hold]) -> None:
        holds = [hold for hold in holds if hold in self._held]
        self._held.difference_update(holds)
        try:
            self._backend.free(holds)
        except Exception:
            self._unfreed += holds  # Or our renewals would keep them locked for good.

    def _renew(self) -> None:
        began, began_by_wall = monotonic(), time()
        self._backend.renew(self._owner, self._lease_seconds)
        self._lapses += not self._is_alive()
        self._alive_until_by_wall = began_by_wall + self._lease_seconds
        self._renew_at = began + self._lease_seconds / 4
        self._alive_until = began + self._lease_seconds

    def _keep_alive(self) -> None:
        if monotonic() < self._renew_at or not (self._held or self._unfreed):
            return
        try:
            self._renew()
            self._backend.free(self._unfreed)
            self._unfreed = []
        except Exception:  # Nobody waits for this. The next append reports what is wrong.
            self._renew_at = monotonic() + self._lease_seconds / 16

    def _explain(self, error: Exception) -> StoreError:
        return explained(error, self._backend.label, "write")


def _report(jobs: Sequence[_Job]) -> None:
    """Wake each event loop once for the whole batch."""
    by_loop: dict[asyncio.AbstractEventLoop, list[_Job]] = {}
    for job in jobs:
        by_loop.setdefault(job.future.get_loop(), []).append(job)
    for loop, done in by_loop.items():
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_settle, done)


def _settle(jobs: Sequence[_Job]) -> None:
    for job in jobs:
        if job.future.done():
            continue
        if job.error is None:
            job.future.set_result(job.result)
        else:
            job.future.set_exception(job.error)
            job.future.exception()  # A caller may await only its last append; asyncio need not log the others.
