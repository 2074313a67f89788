"""What the engine needs from a store: an ordered journal for each session, written by one holder at a time.

A store does not look inside records. It keeps payloads in order, and a small index of sessions and runs beside them.
"""

from __future__ import annotations

from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from graphflow.errors import GraphflowError

if TYPE_CHECKING:
    from graphflow.engine.documents import Documents
    from graphflow.engine.memories import Memories

RunStatus = Literal["running", "paused", "completed", "escalated", "failed", "cancelled"]
Payload = Any
"""UTF-8 JSON as `bytes`, or any object if the store's `keeps_objects` is true."""


class StoreError(GraphflowError):
    """A store could not do what was asked. What was committed before is still there."""


class LeaseLost(StoreError):
    """Another writer has taken the session over, so this one may not append."""


class DuplicateRun(StoreError):
    """A run's id is already used in another session of the application."""


class DamagedRecord(StoreError):
    """A record is missing, or is not what was written. The records before it can still be read."""


class RecordsPruned(StoreError):
    """The records that were asked for have been replaced by a checkpoint."""


class SessionInfo(NamedTuple):
    """`seq` is the number of the last record (they count from 1, with no gaps), and `run` the latest run's id.

    `first` is the number of the first record that can be read: 1, unless the session has been pruned.
    """

    app: str
    id: str
    user: str | None
    seq: int = 0
    run: str | None = None
    updated: float = 0.0
    first: int = 1


class RunInfo(NamedTuple):
    """A run's records are `first` up to the one before the next run's `first`. `due` is its earliest deadline."""

    app: str
    session: str
    id: str
    first: int
    status: RunStatus
    updated: float
    due: float | None = None


class Checkpoint(NamedTuple):
    """What a session's records up to `seq` add up to. A session keeps only its latest one."""

    seq: int
    payload: Payload


class Letter(NamedTuple):
    """Something sent to a session from outside its lease, such as an answer or a request to cancel."""

    key: str
    payload: Payload


@dataclass(slots=True)
class Extras:
    """What is committed in the same transaction as a record."""

    run: RunInfo | None = None
    """Inserted or replaced; it becomes the session's latest run, and sets the session's `updated`."""
    checkpoint: Checkpoint | None = None
    blobs: Mapping[str, bytes] | None = None
    """Artifact contents by their hash."""
    consumed: Sequence[str] = ()
    """Keys of letters that leave the inbox. The keys stay known, so that they cannot be posted again."""


class Lease(Protocol):
    """The right to append to one session. The store keeps it alive until it is released or the process dies."""

    @property
    def session(self) -> SessionInfo:
        """The session as it was when the lease was granted."""

    def append(self, payload: Payload, extras: Extras | None = None) -> Awaitable[None] | None:
        """Queue a record as the next of the session, and return what to await for its commit (None: it is done).

        Records commit in the order of these calls, and once one has failed so do all later ones. The commit goes
        on whether or not the result is awaited, and also if the awaiting task is cancelled.
        """

    async def prune(self, checkpoint: Checkpoint) -> None:
        """Replace the records up to `checkpoint.seq`, which must be the end of a run, and forget their runs.

        The checkpoint is kept for good, beside any later one. Artifacts and the inbox stay.
        """

    async def delete(self) -> None:
        """Remove the session and all that belongs to it. After this the lease can only be released."""

    async def release(self) -> None:
        """Wait for the queued records, then let the next writer in. It does not raise if the lease was lost."""


class ExpiringLease(Lease, Protocol):
    """A lease that can run out without its holder's knowing, as when the process is frozen or cut off."""

    def confirm(self) -> Awaitable[None] | None:
        """None if it surely still stands. Otherwise what to await to find out, which may raise `LeaseLost`.

        It is asked before each attempt: the next holder may have finished that very node.
        """


class Store(Protocol):
    """Connects on first use. Every failure is a `StoreError` that names its cause and no password."""

    keeps_objects: bool

    @property
    def documents(self) -> Documents: ...

    @property
    def memories(self) -> Memories: ...

    async def acquire(self, app: str, session: str, user: str | None, *, temporary: bool = False) -> Lease:
        """Wait for the session's turn, creating it for `user` if it is new. The caller checks whose it is.

        `temporary` says that nobody chose the name of the session, so if it is new a store in memory may forget it
        once its run has ended and its lease is no longer referenced. Acquiring it again without `temporary` makes it
        permanent.
        """

    async def try_acquire(self, app: str, session: str) -> Lease | None:
        """The lease of an existing session, or None at once if there is no such session or a live writer has it."""

    async def session(self, app: str, session: str) -> SessionInfo | None: ...

    async def sessions(self, app: str | None = None, user: str | None = None) -> list[SessionInfo]:
        """Sessions, the most recently updated first. None means any."""

    async def run(self, app: str, run: str) -> RunInfo | None: ...

    async def runs(
        self,
        app: str,
        *,
        session: str | None = None,
        status: Collection[RunStatus] | None = None,
        due_by: float | None = None,
    ) -> list[RunInfo]:
        """The runs that match, ordered by session and then by `first`."""

    async def read(self, app: str, session: str, after: int = 0, until: int | None = None) -> list[Payload]:
        """The records numbered `after + 1` to `until`, in order."""

    async def checkpoint(self, app: str, session: str, until: int | None = None) -> Checkpoint | None:
        """The latest checkpoint or, if that is past `until`, the one that pruning left (unless that is too)."""

    def blob(self, app: str, session: str, digest: str) -> bytes:
        """An artifact's content. It is a plain call, safe from any thread."""

    async def post(self, app: str, session: str, letter: Letter) -> bool:
        """Put a letter in a session's inbox (the session need not exist yet). False if its key was ever used."""

    async def inbox(self, app: str, session: str) -> list[Letter]:
        """The letters that have not been consumed, oldest first."""

    async def close(self) -> None: ...
