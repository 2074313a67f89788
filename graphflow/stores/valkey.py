"""Journals, leases and inboxes in Valkey or Redis."""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any, get_args

from graphflow.engine.store import Checkpoint, Extras, RunInfo, RunStatus, SessionInfo, StoreError
from graphflow.stores import rules, valkey_scripts
from graphflow.stores.backend import Append, Hold, last_committed
from graphflow.stores.encoding import unescape
from graphflow.stores.valkey_scripts import SESSION_FIELDS
from graphflow.stores.valkey_server import Command, ValkeyServer, chunked
from graphflow.stores.valkey_shelves import ValkeyDocuments, ValkeyMemories

_STATUSES: tuple[RunStatus, ...] = get_args(RunStatus)
_PARTS = ("session", "records", "history", "blobs", "letters", "inbox")
"""The keys that belong to one session. `history` is the set of its runs' ids."""


class ValkeyBackend:
    def __init__(self, server: ValkeyServer) -> None:
        self.label = server.label
        self.documents = ValkeyDocuments(server)
        self.memories = ValkeyMemories(server)
        self._server = server
        self._key = server.key

    def renew(self, owner: int, seconds: float) -> None:
        self._server.script(valkey_scripts.RENEW, (self._key("owners"), owner, seconds))

    def retire(self, owner: int) -> None:
        self._server.call("ZREM", self._key("owners"), owner)

    def claim(self, owner: int, holds: Sequence[Hold]) -> list[SessionInfo | None]:
        arguments: list[str | int] = [self._key("owners"), owner, self._key("sessions")]
        for hold in holds:
            users = "" if hold.user is None else self._key("user", hold.user)
            arguments += self._of(hold), hold.token, int(hold.create), _member(hold), users, hold.user or ""
        granted = self._server.script(valkey_scripts.CLAIM, arguments)
        return [found and _session(hold.app, hold.session, found) for hold, found in zip(holds, granted, strict=True)]

    def check(self, hold: Hold) -> None:
        if self._server.call("HGET", self._of(hold), "lease") != b"%d" % hold.token:
            raise hold.lost()

    def append(self, appends: Sequence[Append]) -> None:
        commands: list[Command] = []
        for hold, seq, record, extras in appends:
            commands += ("HSET", self._of(hold, "records"), seq, record), ("HSET", self._of(hold), "seq", seq)
            if extras:
                commands += self._extras(hold, extras)
        runs = [(hold, extras.run.id) for hold, _, _, extras in appends if extras and extras.run]
        self._commit(last_committed(appends), commands, runs)

    def free(self, holds: Sequence[Hold]) -> None:
        if holds:
            self._server.script(valkey_scripts.FREE, [part for hold in holds for part in (self._of(hold), hold.token)])

    def prune(self, hold: Hold, session: SessionInfo, checkpoint: Checkpoint, runs: Sequence[RunInfo]) -> None:
        key = self._of(hold)
        commands: list[Command] = [  # The removal goes first, so that a full server takes the script.
            *chunked("HDEL", self._of(hold, "records"), range(session.first, checkpoint.seq + 1)),
            ("HSET", key, "first", checkpoint.seq + 1, "base", _pack(checkpoint)),
            *self._forget(hold, [run.id for run in runs]),
        ]
        if any(run.id == session.run for run in runs):
            commands.append(("HDEL", key, "run"))
        if all(kept.seq <= checkpoint.seq for kept in self.checkpoints(hold.app, hold.session)):
            commands.append(("HDEL", key, "checkpoint"))
        self._commit({hold: session.seq}, commands)

    def delete(self, hold: Hold) -> None:
        commands: list[Command] = [
            *self._forget(hold, list(self._server.call("SMEMBERS", self._of(hold, "history")))),
            ("UNLINK", *(self._of(hold, part) for part in _PARTS)),
            ("SREM", self._key("sessions"), _member(hold)),
        ]
        if (session := self.session(hold.app, hold.session)) is None:
            raise hold.lost()
        if session.user is not None:
            commands.append(("SREM", self._key("user", session.user), _member(hold)))
        self._commit({hold: session.seq}, commands)

    def post(self, app: str, session: str, key: str, payload: bytes) -> bool:
        arguments = self._key("letters", app, session), self._key("inbox", app, session), key, payload
        return bool(self._server.script(valkey_scripts.POST, arguments))

    def session(self, app: str, session: str) -> SessionInfo | None:
        return _session(app, session, self._server.call("HMGET", self._key("session", app, session), *SESSION_FIELDS))

    def sessions(self, app: str | None, user: str | None) -> list[SessionInfo]:
        members = self._server.call("SMEMBERS", self._key("sessions") if user is None else self._key("user", user))
        names = [name for name in (member.decode().split("\0") for member in members) if app in (None, name[0])]
        found = self._server.call_all(("HMGET", self._key("session", *name), *SESSION_FIELDS) for name in names)
        return [info for (app, id), row in zip(names, found, strict=True) if (info := _session(app, id, row))]

    def run(self, app: str, run: str) -> RunInfo | None:
        found = self._server.call("HGET", self._key("runs", app), run)
        return _run(app, found) if found else None

    def runs(
        self, app: str, session: str | None, status: Collection[RunStatus] | None, due_by: float | None
    ) -> list[RunInfo]:
        command: Command
        if session is not None:
            command = "SMEMBERS", self._key("history", app, session)
        elif due_by is not None:
            command = "ZRANGEBYSCORE", self._key("due", app), "-inf", float(due_by)
        else:
            command = "SUNION", *(self._key("status", app, one) for one in status or _STATUSES)
        found = self._server.fields(self._key("runs", app), list(self._server.call(*command)))
        return [_run(app, stored) for stored in found if stored]

    def records(self, app: str, session: str, first: int, last: int) -> Mapping[int, object]:
        numbers = range(first, last + 1)
        return dict(zip(numbers, self._server.fields(self._key("records", app, session), numbers), strict=True))

    def checkpoints(self, app: str, session: str) -> list[Checkpoint]:
        found = self._server.call("HMGET", self._key("session", app, session), "checkpoint", "base")
        return [Checkpoint(int.from_bytes(packed[:4]), packed[4:]) for packed in found if packed]

    def blob(self, app: str, session: str, digest: str) -> object:
        return self._server.call("HGET", self._key("blobs", app, session), digest)

    def inbox(self, app: str, session: str) -> list[tuple[str, object]]:
        keys = self._server.call("ZRANGE", self._key("inbox", app, session), 0, -1)
        payloads = self._server.fields(self._key("letters", app, session), keys)
        return [(key.decode(), payload) for key, payload in zip(keys, payloads, strict=True) if payload]

    def close(self) -> None:
        self._server.close()

    def _of(self, hold: Hold, part: str = "session") -> str:
        return self._key(part, hold.app, hold.session)

    def _commit(self, last: Mapping[Hold, int], commands: list[Command], runs: Sequence[tuple[Hold, str]] = ()) -> None:
        """Run the commands if each lease stands with that `last` record, and no other session has one of the runs."""
        holds: list[Hold] = []
        arguments: list[str | bytes | int | float] = [2 * len(last) + len(runs)]
        for hold, seq in last.items():
            key = self._of(hold)
            holds += hold, hold
            arguments += key, "lease", hold.token, 0, key, "seq", seq or "", 0
        for hold, run in runs:
            arguments += self._key("runs", hold.app), run, hold.session + "\0", 1
        for command in commands:
            arguments += len(command), *command
        failed = self._server.script(valkey_scripts.CHECKED, arguments)
        if failed > len(holds):
            hold, run = runs[failed - len(holds) - 1]
            raise rules.duplicate_run(unescape(hold.app), unescape(run))
        if failed:
            raise holds[failed - 1].lost()

    def _extras(self, hold: Hold, extras: Extras) -> list[Command]:
        commands: list[Command] = []
        if run := extras.run:
            stored = json.dumps([run.id, run.first, run.status, run.updated, run.due])
            commands += [
                *self._unindex(hold.app, [run.id]),
                ("HSET", self._key("runs", hold.app), run.id, f"{hold.session}\0{stored}"),
                ("SADD", self._key("status", hold.app, run.status), run.id),
                ("SADD", self._of(hold, "history"), run.id),
                ("HSET", self._of(hold), "run", run.id, "updated", float(run.updated)),
            ]
            if run.due is not None:
                commands.append(("ZADD", self._key("due", hold.app), float(run.due), run.id))
        if extras.checkpoint:
            commands.append(("HSET", self._of(hold), "checkpoint", _pack(extras.checkpoint)))
        commands += [("HSET", self._of(hold, "blobs"), *blob) for blob in (extras.blobs or {}).items()]
        for key in extras.consumed:
            commands += ("HSET", self._of(hold, "letters"), key, ""), ("ZREM", self._of(hold, "inbox"), key)
        return commands

    def _unindex(self, app: str, runs: Sequence[str]) -> list[Command]:
        indexes = [("ZREM", self._key("due", app)), *(("SREM", self._key("status", app, one)) for one in _STATUSES)]
        return [command for remove, key in indexes for command in chunked(remove, key, runs)]

    def _forget(self, hold: Hold, runs: Sequence[str]) -> list[Command]:
        return [
            *self._unindex(hold.app, runs),
            *chunked("HDEL", self._key("runs", hold.app), runs),
            *chunked("SREM", self._of(hold, "history"), runs),
        ]


def _member(hold: Hold) -> str:
    return f"{hold.app}\0{hold.session}"  # An escaped name has no NUL.


def _pack(checkpoint: Checkpoint) -> bytes:
    sealed: bytes = checkpoint.payload
    return checkpoint.seq.to_bytes(4) + sealed


def _session(app: str, session: str, fields: Sequence[Any]) -> SessionInfo | None:
    user, seq, run, updated, first = (None if field is None else field.decode() for field in fields)
    return SessionInfo(app, session, user, int(seq or 0), run, float(updated or 0), int(first)) if first else None


def _run(app: str, stored: bytes) -> RunInfo:
    try:
        session, _, rest = stored.decode().partition("\0")
        return RunInfo(app, session, *json.loads(rest))
    except (TypeError, ValueError) as error:
        raise StoreError(f"The index of runs of {unescape(app)!r} is damaged. Restore it from a backup.") from error
