"""What is left in a session's inbox for whoever is running it: an answer, or a request to cancel."""

from __future__ import annotations

from typing import Any, NamedTuple

from pydantic_core import ValidationError, from_json, to_json

from graphflow.engine.decoding import decode_time, load_event, readable
from graphflow.engine.encoding import dump, find_event, stored_name
from graphflow.engine.store import Letter, Store
from graphflow.engine.work import Execution
from graphflow.events import ControlEvent
from graphflow.runtime.requests import asked, due_at


class Mail(NamedTuple):
    """A letter, opened. It asks to `cancel` a run, or holds an `event`, which may be meant for one `request`."""

    at: float
    cancel: str | None = None
    type: str | None = None
    event: Any = None
    request: str | None = None

    def answer_for(self, execution: Execution) -> ControlEvent | None:
        """The event, if it is of a kind that answers this request and was sent before its deadline."""
        due, types = due_at(execution), asked(execution).answer_types()
        if self.type is None or (due is not None and self.at > due):
            return None
        if isinstance(self.event, ControlEvent):
            return self.event if isinstance(self.event, types) else None
        try:
            return load_event(found, self.event) if (found := find_event(self.type, types)) else None
        except ValidationError:
            return None


def answer_letter(store: Store, key: str, event: ControlEvent, at: float, request: str | None = None) -> Letter:
    mail = Mail(at, None, stored_name(type(event)), event if store.keeps_objects else dump(event), request)
    return _seal(store, f"answer:{key}", mail)


def cancel_letter(store: Store, run_id: str, at: float) -> Letter:
    return _seal(store, cancel_key(run_id), Mail(at, run_id))


def cancel_key(run_id: str) -> str:
    return f"cancel:{run_id}"


def open_letter(letter: Letter) -> Mail:
    if isinstance(letter.payload, Mail):
        return letter.payload
    with readable(f"the letter {letter.key!r} in the session's inbox"):
        mail = Mail(**from_json(letter.payload))
        if not all(isinstance(name, str | None) for name in (mail.cancel, mail.type, mail.request)):
            raise TypeError("a name in it is no text")
        return mail._replace(at=decode_time(mail.at))


def _seal(store: Store, key: str, mail: Mail) -> Letter:
    return Letter(key, mail if store.keeps_objects else to_json(mail._asdict()))
