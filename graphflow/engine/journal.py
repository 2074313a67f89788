"""A run's journal: its records in order, the state that they add up to, and the lease that they are written under."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from graphflow.engine.activation import RunScope
from graphflow.engine.records import Failed, Record
from graphflow.engine.repeats import Repeats
from graphflow.engine.store import Extras, Lease, Payload
from graphflow.engine.work import Execution

if TYPE_CHECKING:
    from graphflow.engine.encoding import Encoder


class Journal:
    """`first` is the number that the run's first record has in the session. `records` are those replayed so far."""

    __slots__ = ("_encoder", "_repeats", "_run", "bytes_written", "confirm", "first", "lease", "published", "records")

    def __init__(self, run: RunScope, lease: Lease, first: int, records: list[Record], encoder: Encoder | None) -> None:
        self.lease = lease
        self.first = first
        self.records = records
        self.bytes_written = 0
        self.published = len(records)
        self._run = run
        self._encoder = encoder
        self._repeats = None if encoder is None else Repeats()
        self.confirm: Callable[[], Awaitable[None] | None] | None = getattr(lease, "confirm", None)
        """That of an `ExpiringLease`."""

    def encode(self, record: Record, execution: Execution | None = None) -> Payload:
        """Raises `RecordError` if the record would not read back the same. Append it before encoding another."""
        if self._encoder is not None:
            return self._encoder.encode(record, execution)
        # The error's traceback leads to the lease, and a store in memory keeps a session while its lease lives.
        return replace(record, error=None) if type(record) is Failed else record

    def append(self, record: Record, payload: Payload, extras: Extras | None = None) -> Awaitable[None] | None:
        """Apply the record's changes and queue it. Returns what to await for its commit."""
        self.records.append(record)
        if (effects := record.effects) is not None:
            self._run.ledger.apply(effects.changes, record.key[1] if hasattr(record, "key") else "the caller")
            if effects.blobs or effects.letter:
                extras = extras or Extras()
                extras.blobs, extras.consumed = effects.blobs, [effects.letter] if effects.letter else []
                # Other nodes can see an artifact's name before the store has its content.
                self._run.scratch.update({("blob", digest): blob for digest, blob in (effects.blobs or {}).items()})
                effects.blobs = None
        if self._repeats is not None:
            payload = self._repeats.shorten(record, payload)
            self.bytes_written += len(payload)
        return self.lease.append(payload, extras)

    def publish(self, committed: int) -> None:
        """Tell the listeners of the first `committed` records, in order, each once."""
        while self.published < committed:
            self.published += 1
            self._run.publish(self.first + self.published - 1, self.records[self.published - 1])
