"""Stores a long value once, though a run's events, state and history all hold it, and puts it back when reading.

A repeat is written as `null`, and the record's last field says where its bytes stand. See docs/record-format.md.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

from pydantic_core import from_json, to_json

from graphflow.engine.faults import RecordError
from graphflow.engine.records import Record
from graphflow.engine.store import Payload, Store

SHORTEST = 128
"""In bytes. Below this a reference saves too little."""

_RECALLED = 16
"""How many values and records are looked through, which bounds the time for each record and the memory of a run."""
_PROBE = 24
_BLANK = b"null"
_FIELD = b',"repeats":'
_LAST_FIELD = re.compile(rb',"repeats":(\[[\d,\[\]]*\])\}')

Place = tuple[int, int]
"""A record's number, and an offset in its stored bytes."""


class Repeats:
    """Shortens the records that one journal appends. It must be given each of them, in order."""

    def __init__(self) -> None:
        self._number = 0
        self._recent: deque[tuple[int, bytes, int]] = deque(maxlen=_RECALLED)
        """Stored records, each with its number and how many of its bytes are not its events' texts."""
        self._values: dict[bytes, Place | None] = {}

    def shorten(self, record: Record, payload: bytes) -> bytes:
        self._number += 1
        if len(payload) < 2 * SHORTEST:
            return payload
        values, own = self._values, self._note(record)
        found = [(at, -len(value), value) for value in own for at in _places(value, payload)]
        # Most of a record is often its own text, and no other long value fits in the rest.
        room = len(payload) - sum(len(value) for _, _, value in found if _is_text(value))
        others = (value for value in values if len(value) < room and value not in own)
        found += [(at, -len(value), value) for value in others for at in _places(value, payload)]
        pieces, repeats, done, saved = [], [], 0, 0
        for at, _, value in sorted(found):
            if at < done:
                continue
            place, end = values[value], at + len(value)
            if place is None:
                values[value] = self._number, at - saved
                pieces.append(payload[done:end])
            else:
                repeats.append((at - saved, self._number - place[0], place[1], len(value)))
                pieces += payload[done:at], _BLANK
                saved += len(value) - len(_BLANK)
            done = end
        if repeats:
            payload = b"".join([*pieces, payload[done:-1], _FIELD, to_json(repeats), b"}"])
        self._recent.appendleft((self._number, payload, room))
        return payload

    def _note(self, record: Record) -> list[bytes]:
        """Recall the long values of its events, and return them."""
        values, own = self._values, []
        for value in dict.fromkeys(islice(_long_values(record), _RECALLED)):
            # Pass over one whose larger part is stored already, as the text in {"result": text} is.
            if _is_text(value) or not any(len(value) / 2 < len(each) < len(value) and each in value for each in values):
                values[value] = values.pop(value, None) or self._find_earlier(value)
                own.append(value)
        while len(values) > _RECALLED:
            del values[next(iter(values))]
        return own

    def _find_earlier(self, value: bytes) -> Place | None:
        """The history may hold a text, or a larger value a part, before any event has it as a field."""
        probe = value[:_PROBE]
        for number, stored, room in self._recent:
            if room > len(value) and probe in stored and (at := stored.find(value)) >= 0:
                return number, at
        return None


def _is_text(value: bytes) -> bool:
    return value.startswith(b'"')


def _long_values(record: Record) -> Iterator[bytes]:
    """The JSON of the long fields of its events."""
    for _, event, _ in islice(getattr(record, "sent", ()), _RECALLED):
        for value in vars(event).values() if event is not None else ():
            if len(value) >= SHORTEST if isinstance(value, str) else isinstance(value, dict | list) and value:
                try:
                    text = to_json(value)
                except ValueError:  # Only the event's own serialiser can write it.
                    continue
                if len(text) >= SHORTEST:
                    yield text


def _places(value: bytes, payload: bytes) -> Iterator[int]:
    """Where it stands as a value, and not as a key."""
    at = payload.find(value) if len(payload) > len(value) and value[:_PROBE] in payload else -1
    while at > 0:
        end = at + len(value)
        if payload[at - 1] in b":[," and payload[end] in b",]}":
            yield at
        at = payload.find(value, end)


async def read_records(store: Store, app: str, session: str, after: int, until: int) -> tuple[list[Payload], int]:
    """The records after one number and up to another, made whole, and how many bytes they take in the store."""
    payloads = await store.read(app, session, after, until)
    if store.keeps_objects:
        return payloads, 0
    stored = dict(enumerate(payloads, after + 1))
    for seq, payload in enumerate(payloads, after + 1):
        if not payload.endswith(b"]]}") or not (field := _LAST_FIELD.fullmatch(payload, payload.rfind(_FIELD))):
            continue
        pieces, done = list[bytes](), 0
        try:
            for at, back, start, size in from_json(field[1]):
                if (source := seq - back) not in stored:
                    [stored[source]] = await store.read(app, session, source - 1, source)
                value = stored[source][start : start + size]
                if len(value) != size or not payload.startswith(_BLANK, at):
                    raise ValueError("a repeat points to nothing")
                pieces += payload[done:at], value
                done = at + len(_BLANK)
        except (ValueError, TypeError) as error:
            raise RecordError(f"record {seq} is damaged: {error}") from error
        payloads[seq - after - 1] = b"".join([*pieces, payload[done : field.start()], b"}"])
    return payloads, sum(map(len, stored.values()))
