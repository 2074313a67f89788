"""Holds a confirmed call to the defaults that its request showed, which a `default_factory` or a deploy may change."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any

from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import ToolError
from graphflow.agents.events import Call
from graphflow.engine.secrets import Path
from graphflow.events import Frozen

Json = dict[str, Any]


class _Shown(Frozen):
    args: Json


def note_shown(call: Call, args: Json, context: InvocationContext) -> None:
    if args != call.args:
        context.activation.append("run", _log_name(call), _Shown(args=args))


def as_approved(call: Call, show: Callable[[Json], Json], context: InvocationContext) -> Json:
    """The call's arguments, with those defaults that would no longer be as they were shown. The others stay unset.

    `show` validates arguments into what a request would show. A shown value need not be one that the field takes, as
    under a serialiser of its own, so each is tried.
    """
    args, log = call.args, context.activation.log("run", _log_name(call), _Shown)
    for path, value in _moved(args, log[-1].args, show(args), ()) if log else ():
        with suppress(ToolError, LookupError, TypeError):
            shown: Any = show(pinned := _with(args, path, value))
            if reduce(getitem, path, shown) == value:
                args = pinned
    return args


def _log_name(call: Call) -> str:
    return f"shown.{call.event_id}.{call.index}"


def _moved(given: Any, shown: Any, now: Any, path: Path) -> Iterator[tuple[Path, Any]]:
    """The places that the model left out and whose values have changed, each with the value that was shown."""
    values = given, shown, now
    if all(type(each) is list and len(each) == len(given) for each in values):
        for position, item in enumerate(given):
            yield from _moved(item, shown[position], now[position], (*path, position))
    elif all(type(each) is dict for each in values):
        for key in (key for key in shown if key in now and shown[key] != now[key]):
            if key in given:
                yield from _moved(given[key], shown[key], now[key], (*path, key))
            else:
                yield (*path, key), shown[key]


def _with(holder: Any, path: Path, value: Any) -> Any:
    copy = holder.copy()
    copy[path[0]] = _with(holder[path[0]], path[1:], value) if path[1:] else value
    return copy
