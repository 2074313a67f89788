"""Holds a confirmed call to the defaults that its request showed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from graphflow.agents.context import InvocationContext
from graphflow.agents.defaults import with_defaults
from graphflow.agents.events import Call
from graphflow.events import Frozen

Json = dict[str, Any]


class _Shown(Frozen):
    args: Json


def note_shown(call: Call, args: Json, context: InvocationContext) -> None:
    if args != call.args:
        context.activation.append("run", _log_name(call), _Shown(args=args))


def as_approved(call: Call, show: Callable[[Json], Json], context: InvocationContext) -> Json:
    """`show` validates arguments into what a request would show."""
    log = context.activation.log("run", _log_name(call), _Shown)
    return with_defaults(call.args, log[-1].args, show(call.args), show) if log else call.args


def _log_name(call: Call) -> str:
    return f"shown.{call.event_id}.{call.index}"
