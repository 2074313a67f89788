"""What a database must do to be a durable store. Calls block, and are made from the store's own threads.

Here names are already escaped and payloads sealed. Every failure is a `StoreError`.
"""

from __future__ import annotations

import secrets
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from graphflow.engine.store import Checkpoint, Extras, LeaseLost, RunInfo, RunStatus, SessionInfo, StoreError
from graphflow.stores.documents import DocumentShelf
from graphflow.stores.encoding import unescape
from graphflow.stores.memories import MemoryShelf

FORMAT = 1


class Unavailable(StoreError):
    """The database as a whole cannot be used. A write that was under way may or may not have been committed."""


def check_format(found: object, label: str) -> None:
    if not isinstance(found, int) or found < 1:
        raise Unavailable(f"{label} has no valid graphflow format version. It was left as it is.")
    if found > FORMAT:
        raise Unavailable(
            f"{label} has format {found}, from a newer graphflow; this one reads up to format {FORMAT}. "
            "Upgrade graphflow. The store was left as it is."
        )


def new_token() -> int:
    """A number that fits a signed 64-bit column, and is never 0, which stands for nobody."""
    return secrets.randbits(62) + 1


@dataclass(slots=True, eq=False)
class Hold:
    """One lease, as the database knows it. Only a write that shows the session's current `token` is accepted."""

    app: str
    session: str
    user: str | None
    create: bool
    token: int = field(default_factory=new_token)
    number: int = 0
    """The backend's own id for the session, if it has one."""
    failure: StoreError | None = None
    lapses: int = 0
    """How often its owner's leases had run out when it was last known to stand."""

    def lost(self) -> LeaseLost:
        return LeaseLost(
            f"Another writer has taken over session {unescape(self.session)!r}, because this process did not renew "
            "its lease in time (it was frozen, or cut off from the store), or the store has lost the session or its "
            "latest commits. Nothing more was written."
        )


class Append(NamedTuple):
    hold: Hold
    seq: int
    record: bytes
    extras: Extras | None


def last_committed(appends: Sequence[Append]) -> dict[Hold, int]:
    """For each lease, the number of the record that its appends must follow."""
    return {append.hold: append.seq - 1 for append in reversed(appends)}


def explained(error: Exception, label: str, action: str) -> StoreError:
    """Any failure as a `StoreError`: a client can raise others for a bad address, and so can damaged data."""
    if isinstance(error, StoreError):
        return error
    wrapped = StoreError(f"{label} could not {action}: {type(error).__name__}: {error}")
    wrapped.__cause__ = error
    return wrapped


class Backend(Protocol):
    """A lease lasts as long as its owner (one open store) is renewed, so one write renews any number of leases."""

    label: str
    """Names the database in errors, with no password."""

    @property
    def documents(self) -> DocumentShelf: ...

    @property
    def memories(self) -> MemoryShelf: ...

    def renew(self, owner: int, seconds: float) -> None: ...

    def retire(self, owner: int) -> None:
        """End all of an owner's leases."""

    def claim(self, owner: int, holds: Sequence[Hold]) -> list[SessionInfo | None]:
        """Take each session unless another live owner has it. No two holds are for the same session."""

    def check(self, hold: Hold) -> None:
        """Raise `hold.lost()` unless the lease stands."""

    def append(self, appends: Sequence[Append]) -> None:
        """Commit all of them or none, and each only straight after its session's last record.

        A server that has lost its latest commits may still know the lease. Going on would leave a gap for good.
        """

    def free(self, holds: Sequence[Hold]) -> None: ...

    def prune(self, hold: Hold, session: SessionInfo, checkpoint: Checkpoint, runs: Sequence[RunInfo]) -> None: ...

    def delete(self, hold: Hold) -> None: ...

    def post(self, app: str, session: str, key: str, payload: bytes) -> bool: ...

    def session(self, app: str, session: str) -> SessionInfo | None: ...

    def sessions(self, app: str | None, user: str | None) -> list[SessionInfo]: ...

    def run(self, app: str, run: str) -> RunInfo | None: ...

    def runs(
        self, app: str, session: str | None, status: Collection[RunStatus] | None, due_by: float | None
    ) -> list[RunInfo]:
        """At least the runs that match `status` and `due_by`, in any order."""

    def records(self, app: str, session: str, first: int, last: int) -> Mapping[int, object]: ...

    def checkpoints(self, app: str, session: str) -> list[Checkpoint]: ...

    def blob(self, app: str, session: str, digest: str) -> object: ...

    def inbox(self, app: str, session: str) -> list[tuple[str, object]]: ...

    def close(self) -> None:
        """Close the connections. The next call opens new ones."""
