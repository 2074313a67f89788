"""Says how a run that has come to rest ended, and words its error."""

from __future__ import annotations

import sysconfig
import traceback
from dataclasses import dataclass

from graphflow.engine.faults import StallError
from graphflow.engine.machine import Machine
from graphflow.engine.stalls import skipped_in, stall, starved_in
from graphflow.engine.store import RunStatus
from graphflow.engine.work import Failure, Frame
from graphflow.errors import GraphflowError
from graphflow.events import EscalationEvent
from graphflow.graph.hints import is_ours
from graphflow.graph.problems import Source
from graphflow.graph.routing import OutputError


class Cancelled(GraphflowError):
    """The run was cancelled through its runner."""


@dataclass(frozen=True, slots=True)
class Outcome:
    status: RunStatus
    node: str | None = None
    message: str | None = None
    cause: BaseException | None = None


_COMPLETED = Outcome("completed")


def outcome_of(machine: Machine, abort: BaseException | None) -> Outcome:
    top = machine.top
    if abort is not None:
        if isinstance(abort, Cancelled):
            return Outcome("cancelled", None, "the run was cancelled")
        live = (each.site.name for each in machine.executions() if not each.child and not each.site.waits)
        node = next(live, None)
        return Outcome("failed", node, f"the run failed{f' at {node}' if node else ''}: {abort}", abort)
    if machine.failure:
        return _failed(machine.failure)
    if top.live:
        return Outcome("paused")
    if top.ending is None:
        error = stall(top)
        return Outcome("failed", _stalled_node(top), str(error), error)
    return Outcome("escalated") if EscalationEvent in type(top.ending).__mro__ else _COMPLETED


def _stalled_node(frame: Frame) -> str | None:
    names = [name for name, _ in skipped_in(frame) or starved_in(frame)]
    needed = [name for name in names if name not in frame.layout.graph.side_nodes] or names
    return frame.layout.prefix + needed[0] if needed else None


def _failed(failure: Failure) -> Outcome:
    origin, record = failure.origin, failure.record
    error, name = record.error, origin.site.name
    if record.error_type == StallError.__name__ and origin.child:
        return Outcome("failed", _stalled_node(origin.child) or name, f"in {name}, {record.message}", error)
    attempts = f" after {origin.attempts} attempts" if origin.attempts > 1 else ""
    cause = record.message if isinstance(error, OutputError) else f"{record.error_type}: {record.message}".rstrip(": ")
    message = f"{name} ({raised_at(error) or origin.site.node.source}) failed{attempts}: {cause}"
    if origin.handling:
        message += f"\nIt was handling this: {_failed(origin.handling).message}"
    return Outcome("failed", name, message, error)


def raised_at(error: BaseException | None) -> Source | None:
    """The innermost line of the user's own code that the error passed."""
    libraries = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen", "<string>")
    lines = [
        Source(frame.f_code.co_filename, line)
        for frame, line in traceback.walk_tb(error.__traceback__ if error else None)
    ]
    return next(
        (each for each in reversed(lines) if not is_ours(each.file) and not each.file.startswith(libraries)), None
    )
