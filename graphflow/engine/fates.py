"""Decides where a failure goes: to a handler, to the node's tolerance, or out of its graph.

The steps are kept in the record, like the edges that an event took. A replay follows them, so the failures of the past
stay as they were when a handler has been added or a tolerance has changed since.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Final

from graphflow.engine.layout import Site
from graphflow.engine.work import Execution
from graphflow.graph.regions import handler_extras, starts_afresh

TOLERATED: Final = "tolerated"
RAISED: Final = "raised"
TO: Final = "to "
"""Followed by a handler's name."""
WITHOUT: Final = "without "
"""Followed by a list parameter, a space and its node."""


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
        values = list(failed.args.values())
        if port.mode == "list":
            values = [each for value in values for each in (value if type(value) is list else [value])]
        given = [event for event in values if isinstance(event, port.types)]
        if not given and (latest := (failed.trail or {}).get((handler.node.name, port.name))):
            given = [latest]
        if not given and port.mode == "one":
            return None
        args[port.name] = given if port.mode == "list" else next(iter(given), None)
    return args


def steps_for_lost_lists(handler: Execution) -> list[str]:
    """The lists that the handler's recovery path would have only a part of, because other work fed them too."""
    assert handler.handling is not None
    frame, failed = handler.frame, handler.handling.execution
    shared = frame.matcher.shared_lists(failed.ticket) if frame.matcher and failed.ticket else ()
    graph, name = frame.layout.graph, handler.site.node.name
    return [
        f"{WITHOUT}{param} {node}"
        for node, param, fan_outs in shared
        if not starts_afresh(graph, name, fan_outs or {failed.site.node.name}, node)
    ]


def lists_lost_in(steps: Sequence[str]) -> dict[str, str]:
    """From each of those nodes to its parameter."""
    named = (step.removeprefix(WITHOUT).partition(" ") for step in steps if step.startswith(WITHOUT))
    return {node: param for param, _, node in named}
