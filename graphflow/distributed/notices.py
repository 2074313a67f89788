"""What a worker tells a run's followers, as PostgreSQL notifications: how far the run is, and its display events.

A batch is one JSON text, cut into pieces that fit. They are sent in one transaction, so they arrive whole and in order.
"""

from __future__ import annotations

import json
from typing import Any

from pydantic_core import to_json

from graphflow.engine.encoding import find_event
from graphflow.events import DisplayEvent
from graphflow.runtime.feeds import MAX_DISPLAYED, DroppedEvent, Feed

_PIECE = 7900
"""PostgreSQL refuses a payload of 8,000 bytes."""


class Batch:
    """What one run has to tell. It stays bounded while the database is slow or away."""

    def __init__(self) -> None:
        self._head = 0
        self._displayed: list[tuple[int, DisplayEvent]] = []
        self._dropped = 0

    def add(self, head: int, event: DisplayEvent | None) -> None:
        self._head = head
        if event is not None and len(self._displayed) < MAX_DISPLAYED:
            self._displayed.append((head, event))
        elif event is not None:
            self._dropped += 1

    def pieces(self) -> list[str]:
        if self._dropped:
            self._displayed.append((self._displayed[-1][0], DroppedEvent(count=self._dropped)))
        text = json.dumps([self._head, [(head, *_dumped(event)) for head, event in self._displayed]])
        starts = range(0, len(text), _PIECE)
        # Each says how many follow. That also keeps them distinct, as equal payloads would be sent only once.
        return [f"{len(starts) - number} {text[start : start + _PIECE]}" for number, start in enumerate(starts, 1)]


class Inlet:
    """Puts one run's pieces together again, and passes them to its feed."""

    def __init__(self, feed: Feed) -> None:
        self.feed = feed
        self.pieces: list[str] = []

    def take(self, payload: str) -> None:
        following, _, piece = payload.partition(" ")
        self.pieces.append(piece)
        if following == "0":
            text, self.pieces = "".join(self.pieces), []
            last, displayed = json.loads(text)
            for head, name, fields in displayed:
                self.feed.reach(head)
                self.feed(0, _loaded(name, fields))
            self.feed.reach(last)


def _dumped(event: DisplayEvent) -> tuple[str, Any]:
    try:
        return type(event).__name__, event.model_dump(mode="json", round_trip=True, by_alias=False, warnings=False)
    except (ValueError, TypeError):
        return _dumped(DroppedEvent(count=1, node=event.node))


def _loaded(name: str, fields: Any) -> DisplayEvent:
    known: type[DisplayEvent] | None = find_event(name, [DisplayEvent])
    try:
        return known.model_validate_json(to_json(fields), by_name=True) if known else DroppedEvent(count=1)
    except ValueError:
        return DroppedEvent(count=1)
