"""Loads a session's ledger, and keeps that quick by saving a checkpoint when the records have outgrown the state."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic_core import from_json, to_json

from graphflow.engine.ledger import Ledger
from graphflow.engine.records import Change
from graphflow.engine.repeats import read_records
from graphflow.engine.store import Checkpoint, Store

_WORTHWHILE = 3
"""A checkpoint is saved when it replaces this many times its size. A growing chat never is, so it is stored once."""


async def load_ledger(store: Store, app: str, session: str, until: int) -> tuple[Ledger, int]:
    """The ledger after record `until`, and how many bytes of records were read on top of the checkpoint."""
    ledger = Ledger()
    checkpoint = await store.checkpoint(app, session, until)
    after = checkpoint.seq if checkpoint else 0
    if checkpoint and isinstance(checkpoint.payload, Ledger):
        ledger = checkpoint.payload.copy()
    elif checkpoint:
        ledger.apply(changes_in(checkpoint), "an earlier run")
    payloads, size = await read_records(store, app, session, after, until) if after < until else ([], 0)
    if store.keeps_objects:
        for record in payloads:
            ledger.follow(record)
        return ledger, 0
    from graphflow.engine.decoding import read_effects

    for seq, payload in enumerate(payloads, after + 1):
        if b'"changes":' in payload:
            ledger.follow(read_effects(payload, seq))
    return ledger, size


def changes_in(checkpoint: Checkpoint) -> Sequence[Change]:
    if isinstance(checkpoint.payload, Ledger):
        return checkpoint.payload.snapshot()
    from graphflow.engine.decoding import decode_changes, readable

    with readable(f"the checkpoint at record {checkpoint.seq}"):
        return decode_changes(from_json(checkpoint.payload)["changes"])


def make_checkpoint(store: Store, ledger: Ledger, seq: int) -> Checkpoint:
    if store.keeps_objects:
        lasting = ledger.copy()
        lasting.forget_run()
        return Checkpoint(seq, lasting)
    from graphflow.engine.encoding import encode_changes

    return Checkpoint(seq, to_json({"changes": encode_changes(ledger.snapshot())}))


def checkpoint_if_worthwhile(store: Store, ledger: Ledger, seq: int, unsaved_bytes: int) -> Checkpoint | None:
    if store.keeps_objects:
        return make_checkpoint(store, ledger, seq)
    if unsaved_bytes < max(ledger.views.get(Checkpoint, 0), _WORTHWHILE * _logged_bytes(ledger)):
        return None
    checkpoint = make_checkpoint(store, ledger, seq)
    is_worthwhile = unsaved_bytes > _WORTHWHILE * len(checkpoint.payload)
    # Making one only to weigh it costs as much as the state, so the next try waits until the records have grown.
    ledger.keep_view(Checkpoint, 0 if is_worthwhile else unsaved_bytes * 1.25)
    return checkpoint if is_worthwhile else None


def _logged_bytes(ledger: Ledger) -> int:
    """An estimate from a sample, since writing out a long history after every run would cost as much as the run."""
    logs = [log for (space, _), log in ledger.logs.items() if space != "run"]
    strides = [len(log) // 8 + 1 for log in logs]
    return sum(
        len(to_json(log[::stride], exclude_none=True)) * stride for log, stride in zip(logs, strides, strict=True)
    )
