"""Decides where a failure goes: to a handler, to the node's tolerance, or out of its graph.

The steps are kept in the record, like the edges that an event took. A replay follows them, so the failures of the past
stay as they were when a handler has been added or a tolerance has changed since.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from graphflow.engine.layout import Site
from graphflow.engine.work import Execution
from graphflow.graph.regions import handler_extras

TOLERATED: Final = "tolerated"
RAISED: Final = "raised"
TO: Final = "to "
"""Followed by a handler's name."""


def fate_of(failed: Execution, handlers: Sequence[str] | None = None) -> list[str]:
    """The steps of its failure, until it comes to rest. `handlers` are those that have not had it yet."""
    frame, site = failed.frame, failed.site
    for name in site.handlers if handlers is None else handlers:
        if extra_args(frame.layout.sites[name], failed) is not None:
            return [TO + name]
    policy = site.node.policy
    if not policy.stop_on_error and (
        policy.max_failures is None or frame.tolerated.get(site.name, 0) < policy.max_failures
    ):
        return [TOLERATED, *fate_after(failed)]
    return [RAISED, *(fate_of(frame.parent) if frame.parent else ())]


def fate_after(handler: Execution) -> list[str]:
    """The further steps of the failure that a handler was given and did not take. Any other node has none."""
    failure = handler.handling
    return fate_of(failure.execution, failure.handlers) if failure else []


def extra_args(handler: Site, failed: Execution) -> dict[str, Any] | None:
    """A handler's arguments beside the exception. None if it needs an event that did not lead to this failure."""
    args: dict[str, Any] = {}
    for port in handler_extras(handler.node):
        given = (event for event in failed.args.values() if isinstance(event, port.types))
        event = next(given, None) or (failed.trail or {}).get((handler.node.name, port.name))
        if event is None and port.mode == "one":
            return None
        args[port.name] = event if port.mode != "list" else [] if event is None else [event]
    return args
