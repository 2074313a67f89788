"""Turns exceptions into responses. Only a text that was written for the caller is passed on; the rest is logged."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from graphflow.engine.faults import FlowChanged, RecordError, StateError
from graphflow.engine.store import DuplicateRun, RecordsPruned, StoreError
from graphflow.errors import GraphflowError
from graphflow.resources.config import ConfigError
from graphflow.resources.config_values import InvalidConfig
from graphflow.resources.profiles import UnknownProfile
from graphflow.runtime.errors import AnswerError, Conflict, InputError, NotFound, RunError, SessionPaused, WrongUser
from graphflow.server.encoding import Json

log = logging.getLogger("graphflow.server")
_SOURCE = re.compile(r"\S*\.py:\d+")
_MAX_PROBLEMS = 20


class ServerError(GraphflowError, ValueError):
    """A server cannot be set up as it was asked to."""


class Refusal(GraphflowError):
    """A request is refused, with a message for whoever sent it."""

    def __init__(self, status: int, detail: str, problems: Iterable[tuple[Sequence[Any], str]] = ()) -> None:
        super().__init__(detail)
        self.status = status
        self.problems = [{"path": list(path), "message": message} for path, message in problems][:_MAX_PROBLEMS]

    def response(self) -> Json:
        headers = {"WWW-Authenticate": "Bearer"} if self.status == 401 else None
        return Json({"detail": str(self), "problems": self.problems}, self.status, headers)


def refusal_of(error: Exception) -> Refusal:
    match error:
        case Refusal():
            return error
        case HTTPException():
            return Refusal(error.status_code, str(error.detail))
        case RequestValidationError():
            problems = [(each["loc"], each["msg"]) for each in error.errors()[:_MAX_PROBLEMS]]
            said = "; ".join(f"{'.'.join(map(str, path))}: {message}".removeprefix(": ") for path, message in problems)
            return Refusal(422, f"the request does not fit: {said}", problems)
        case InvalidConfig():
            return Refusal(422, str(error), error.problems)
        case NotFound() | UnknownProfile() | RecordsPruned():
            return Refusal(404, str(error))
        case WrongUser() | DuplicateRun():
            return Refusal(409, "that session or run id is taken; choose another")
        case SessionPaused():
            return Refusal(409, f'the run {error.run_id} waits for an answer. Answer it, or send "if_paused": "cancel"')
        case AnswerError() if error.__context__ is None:
            # With no cause behind it, nothing was wrong with the answer itself: it came second, or late.
            return Refusal(409, str(error))
        case InputError() | AnswerError() | ConfigError() | StateError() | RecordError() if not _is_damage(error):
            return Refusal(422, _SOURCE.sub("…", str(error)))
        case Conflict():
            return Refusal(409, str(error))
        case RunError():
            return Refusal(409, f"the run {error.result.run_id} is {error.result.status}")
        case FlowChanged():
            log.warning("%s", error)
            return Refusal(409, "the flow has changed since this run began, so it can only be cancelled")
        case StoreError():
            log.error("%s", error)
            return Refusal(503, "the store is not available; the server's log has the cause")
    log.error("A request failed: %s", error, exc_info=None if isinstance(error, GraphflowError) else error)
    return Refusal(500, "something went wrong; the server's log has the cause")


def _is_damage(error: Exception) -> bool:
    """A record that cannot be read is the server's fault, while one that cannot be written is the input's."""
    return isinstance(error, RecordError) and "is damaged" in str(error)


async def refuse(_: Request, error: Exception) -> Json:
    response = refusal_of(error).response()
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response
