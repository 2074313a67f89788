"""Holds a confirmed call to the defaults that its request showed, which a `default_factory` or a deploy may change."""

from __future__ import annotations

from typing import Any

from graphflow.agents.context import InvocationContext
from graphflow.agents.events import Call
from graphflow.events import Frozen


class _Shown(Frozen):
    args: dict[str, Any]


def note_shown(call: Call, args: dict[str, Any], context: InvocationContext) -> None:
    if args != call.args:
        context.activation.append("run", _log_name(call), _Shown(args=args))


def as_approved(call: Call, now: dict[str, Any], context: InvocationContext) -> Any:
    """The call's arguments, and the defaults that are not `now` as they were shown. The other defaults stay unset."""
    log = context.activation.log("run", _log_name(call), _Shown)
    return _pinned(call.args, log[-1].args, now) if log else call.args


def _log_name(call: Call) -> str:
    return f"shown.{call.event_id}.{call.index}"


def _pinned(given: Any, shown: Any, now: Any) -> Any:
    values = given, shown, now
    if all(type(each) is list and len(each) == len(given) for each in values):
        return list(map(_pinned, *values))
    if not all(type(each) is dict for each in values):
        return given
    moved = (key for key in shown if key in now and shown[key] != now[key])
    return given | {key: _pinned(given[key], shown[key], now[key]) if key in given else shown[key] for key in moved}
