"""How far each node of a run has got."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

from graphflow.engine.records import Failed, Finished, Key
from graphflow.engine.work import Execution
from graphflow.runtime.replay import RunState


@dataclass(slots=True)
class NodeProgress:
    """Counts of a node's executions. Only the process that runs them can tell `running` from `queued`."""

    done: int = 0
    failed: int = 0
    running: int = 0
    queued: int = 0
    waiting: int = 0
    """For an answer."""

    def __getitem__(self, name: str) -> int:
        count: int = getattr(self, name)
        return count


def progress_of(state: RunState, running: Collection[Execution], is_over: bool) -> dict[str, NodeProgress]:
    nodes = defaultdict(NodeProgress, {name: NodeProgress() for name in state.machine.layout.sites})
    failed: dict[Key, None] = {}
    for record in state.records:
        if isinstance(record, Finished):
            nodes[record.key[1]].done += 1
            failed.pop(record.key, None)
        elif isinstance(record, Failed) and record.verdict != "retry":
            failed[record.key] = None
    for execution in () if is_over else state.machine.executions():
        counts = nodes[execution.site.name]
        if execution.key in failed and not execution.active:
            continue
        failed.pop(execution.key, None)
        if execution.site.waits:
            counts.waiting += 1
        elif execution in running or (running and execution.child):
            counts.running += 1
        else:
            counts.queued += 1
    for _, name, _ in failed:
        nodes[name].failed += 1
    return dict(nodes)
