"""Follows a run's records over a drawing, and turns each into a step that the viewer and the overlay can show."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from graphflow.engine.encoding import KINDS
from graphflow.engine.records import Ended, Entered, Failed, Finished, Key, Record, Resumed, Started
from graphflow.graph.model import SEPARATOR, Edge, Sent
from graphflow.visualize.drawing import Drawing, DrawingError, DrawnEdge, DrawnNode, Status, edge_name
from graphflow.visualize.privacy import MAX_ITEMS, names_secret
from graphflow.visualize.words import duration

Step = dict[str, Any]
Origin = tuple[str, str]
"""Where an event last left a drawn node: that node's full name, and the `edge_name` of the edge that it took."""


@dataclass(slots=True)
class _Tally:
    status: Status = "idle"
    runs: int = 0
    seconds: float = 0.0
    retries: int = 0
    failures: int = 0
    has_failed: bool = False
    is_entered: bool = False
    fed: set[str] = field(default_factory=set)
    inputs: int = 0
    """Events that it has been sent and has not yet dealt with."""


class Steps:
    """Give `step` each record of one run, in order. Without `contents` the steps hold no events and no state.

    `RunContext` values may be read only while a run can be resumed, so they are left out unless `is_resumable`.
    """

    def __init__(self, drawing: Drawing, contents: bool = True, is_resumable: bool = False) -> None:
        self._is_resumable = is_resumable
        self._drawing, self._contents, self._censor = drawing, contents, drawing.censor
        self._named = {node.name: node for node in drawing.nodes}
        self._lines: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
        self._errors: defaultdict[str, list[DrawnEdge]] = defaultdict(list)
        for edge in drawing.edges:
            if edge.style == "error":
                self._errors[edge.target].append(edge)
            for hop in edge.hops:
                self._lines[hop].append(edge.id)
        self._tallies: defaultdict[str, _Tally] = defaultdict(_Tally)
        self._counts: Counter[str] = Counter()
        self._inside: defaultdict[tuple[int, str, str], deque[set[Origin]]] = defaultdict(deque)
        """For each parameter of a hidden node, where the events that wait at it came from."""
        self._began: dict[Key, float] = {}
        self._position = -1
        self._changed: dict[str, None] = {}

    def step(self, record: Record) -> Step:
        """Plain JSON. `nodes` and `edges` hold the new status, note and count of what this record changed."""
        self._position = 0 if isinstance(record, Started) else self._position + 1
        self._changed = {}
        step: Step = {"kind": KINDS[type(record)], "at": record.at, "edges": {}}
        if isinstance(record, Started):
            self._censor.learn(record.configs)
            self._send(step, record.sent, 0, "", None)
        elif isinstance(record, Ended):
            step |= {"status": record.status, "message": self._censor.text(record.message or "")}
            self._end(record.status == "paused")
        elif isinstance(record, Resumed):
            for id, tally in self._tallies.items():
                tally.has_failed = False
                if tally.status == "stopped":
                    self._touch(id, "waiting" if self._drawing.by_id[id].kind == "human" else "active")
        else:
            self._execution(step, record)
        if record.effects and self._contents:
            step["changes"] = [
                [space, op, [*map(self._censor.text, path)], self._censor.value(value, any(map(names_secret, path)))]
                for space, op, path, value in record.effects.changes
                if self._is_resumable or space != "run" or op == "log"
            ]
            if record.effects.usage:
                step["usage"] = record.effects.usage.model_dump(exclude_defaults=True)
        step["nodes"] = {id: [self._tallies[id].status, self._note(id)] for id in self._changed}
        return step

    def _execution(self, step: Step, record: Finished | Entered | Failed) -> None:
        frame, name, _ = record.key
        node, hidden = self._named.get(name), self._drawing.hidden.get(name)
        nearest = self._nearest(name)
        if not node and not hidden and (nearest is None or nearest.is_open):
            raise DrawingError(f"this is not a run of {self._drawing.name} as it is now, which has no node {name!r}")
        step |= {"node": name, "id": nearest and nearest.id, "took": duration(record.at - record.began)}
        if hidden:
            step["plumbing"] = True
        if isinstance(record, Failed):
            step |= {"verdict": record.verdict, "message": self._censor.text(f"{record.error_type}: {record.message}")}
            self._fail(record, node, nearest)
        elif isinstance(record, Entered):
            if node:
                self._touch(node.id, "active").is_entered = True
                self._began[record.key] = record.began
            self._send(step, record.sent, self._position, name + SEPARATOR, None)
        elif hidden:
            prefix = name.removesuffix(hidden.name)
            # What stands in for a failed node's output is recorded on that node's edges, and takes its lines.
            self._send(step, record.sent, frame, prefix, None if record.stands_in else self._take(frame, name))
        elif node:
            self._finish(record, node)
            self._take_error_lines(step, node)
            parent = self._drawing.by_id[node.parent].name + SEPARATOR if node.parent else ""
            sent = self._from_handler(record.sent, node) if record.stands_in else record.sent
            self._send(step, sent, frame, parent, None)

    def _from_handler(self, sent: Sequence[Sent], handler: DrawnNode) -> list[Sent]:
        """An event that stands in is recorded on the failed node's edges, but its lines are the handler's own."""

        def own(edge: Edge) -> Edge:
            fitting = (each for each in handler.leaving if (each.target, each.param) == (edge.target, edge.param))
            return next((each for each in fitting if issubclass(edge.event, each.event)), edge)

        return [(outlet, event, tuple(map(own, edges))) for outlet, event, edges in sent]

    def _finish(self, record: Finished, node: DrawnNode) -> None:
        tally = self._tallies[node.id]
        tally.runs += 1
        tally.seconds += record.at - self._began.pop(record.key, record.began)
        tally.inputs = (
            0 if len(node.ports) > 1 or any(port.mode == "list" for port in node.ports) else max(tally.inputs - 1, 0)
        )
        self._touch(node.id, "failed" if tally.has_failed else "active" if tally.inputs else "done")

    def _fail(self, record: Failed, node: DrawnNode | None, nearest: DrawnNode | None) -> None:
        if nearest is None:
            return
        tally = self._touch(nearest.id, "active")
        tally.seconds += record.at - record.began if node else 0
        if record.verdict == "retry":
            tally.retries += 1
            return
        self._began.pop(record.key, None)
        tally.failures += 1
        tally.has_failed, tally.inputs = True, max(tally.inputs - 1, 0)
        for each in self._outwards(nearest):
            self._touch(each.id, "failed")

    def _take_error_lines(self, step: Step, handler: DrawnNode) -> None:
        """No record holds an error edge: a handler that has run was sent the failures that lead to it."""
        for edge in self._errors.get(handler.id, ()):
            tally = self._tallies[edge.source]
            if max(tally.failures, tally.status == "failed") > self._counts[edge.id]:
                self._take_line(step, edge.id)
                return

    def _end(self, is_paused: bool) -> None:
        waiting = [id for id, tally in self._tallies.items() if is_paused and tally.status == "waiting"]
        unfinished = {self._named[name].id for _, name, _ in self._began}
        for id, tally in self._tallies.items():
            if tally.status not in ("active", "waiting"):
                continue
            if tally.has_failed:
                self._touch(id, "failed")
            elif not is_paused and (id in unfinished or not tally.runs):
                self._touch(id, "stopped")
            else:
                self._touch(id, "done" if tally.runs or tally.is_entered else "idle")
        for id in waiting:
            for each in self._outwards(self._drawing.by_id[id]):
                self._touch(each.id, "waiting")

    def _take(self, frame: int, name: str) -> set[Origin]:
        origins: set[Origin] = set()
        for port in self._drawing.hidden[name].inputs:
            queue = self._inside[frame, name, port.name]
            for _ in range(len(queue) if port.mode == "list" else min(len(queue), 1)):
                origins |= queue.popleft()
        return origins

    def _send(self, step: Step, sent: Sequence[Sent], frame: int, prefix: str, origins: set[Origin] | None) -> None:
        """`origins` is given if the sender is hidden."""
        groups: dict[tuple[type, tuple[object, ...]], Step] = {}
        for _, event, edges in sent:
            if event is None:
                continue
            kind = type(event)
            group = groups.setdefault((kind, edges), {"type": kind.__name__, "count": 0, "events": [], "moves": []})
            group["count"] += 1
            if self._contents and group["count"] <= MAX_ITEMS:
                group["events"].append(self._censor.value(event))
            for edge in edges:
                name, target = edge_name(prefix, edge), prefix + edge.target
                came = {(prefix + edge.source, name)} if origins is None else origins
                if target in self._drawing.hidden:
                    self._inside[frame, target, edge.param].append(came)
                    continue
                for id in sorted({id for _, first in came for id in self._lines.get((first, name), ())}):
                    self._take_line(step, id)
                if group["count"] == 1 and (arrival := self._nearest(target)):
                    sources = filter(None, (self._nearest(source) for source, _ in sorted(came)))
                    group["moves"] += ([id, arrival.id] for id in dict.fromkeys(each.id for each in sources))
                if node := self._named.get(target):
                    self._arrive(node, edge.param)
        step["sent"] = list(groups.values())

    def _arrive(self, node: DrawnNode, param: str) -> None:
        """No record says that a node has begun, so it counts as running once it has something for each input."""
        tally = self._tallies[node.id]
        tally.inputs += 1
        tally.fed.add(param)
        if all(port.name in tally.fed or port.mode == "optional" for port in node.ports):
            self._touch(node.id, "done" if node.kind == "end" else "waiting" if node.kind == "human" else "active")

    def _take_line(self, step: Step, id: str) -> None:
        self._counts[id] += 1
        step["edges"][id] = self._counts[id]
        edge = self._drawing.edges_by_id[id]
        for end in (edge.source, edge.target):
            if self._drawing.by_id[end].kind in ("start", "hub"):
                self._touch(end, "done")

    def _touch(self, id: str, status: Status) -> _Tally:
        self._changed[id] = None
        tally = self._tallies[id]
        tally.status = status
        return tally

    def _nearest(self, name: str) -> DrawnNode | None:
        """The node of that name if it is drawn, or else the sub-graph around it."""
        while name and name not in self._named:
            name = name.rpartition(SEPARATOR)[0]
        return self._named.get(name)

    def _outwards(self, node: DrawnNode) -> Iterator[DrawnNode]:
        yield node
        while node.parent:
            node = self._drawing.by_id[node.parent]
            yield node

    def _note(self, id: str) -> str:
        tally, words = self._tallies[id], self._drawing.words
        parts = [f"{tally.runs:,}×" * (tally.runs > 1), duration(tally.seconds) if tally.runs else ""]
        parts.append(words["retried"].format(tally.retries) * bool(tally.retries))
        parts.append(f"{words['failed']} {tally.failures:,}×" * bool(tally.failures))
        return " · ".join(filter(None, parts))
