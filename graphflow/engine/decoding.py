"""Reads stored records back: loosely, to look at a session, or against the machine, to go on with a run."""

from __future__ import annotations

from collections.abc import Collection, ItemsView, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, get_args

from pydantic_core import ValidationError, from_json, to_json

from graphflow.engine.embedded import MAP_FIELD, from_fields, restore
from graphflow.engine.encoding import EventClasses, event_use, find_event, route_of, stored_name
from graphflow.engine.faults import FlowChanged, RecordError
from graphflow.engine.fingerprints import event_fingerprint, node_fingerprint
from graphflow.engine.layout import Layout
from graphflow.engine.machine import Machine
from graphflow.engine.records import Change, Effects, Ended, Entered, Failed, Finished, Record, Resumed, Started
from graphflow.engine.store import RunStatus
from graphflow.engine.work import Execution
from graphflow.events import ControlEvent, Usage
from graphflow.graph.model import END, Edge, EventType, Graph, Sent
from graphflow.graph.routing import Router

_LAST_TIME = 2.5e11
"""Shortly before the year 10000, where `datetime` ends."""
_SPACES = ("session", "run", "artifacts")
_VALUES: dict[str, type | tuple[type, ...]] = {"set": object, "delete": object, "extend": (list, str), "log": dict}
_VERSION = {"version": int, "hash": str, "size": int, "text": bool}


class StoredEvent(ControlEvent):
    """An event in an old record whose class the flow no longer has, or has in another form."""

    type: str
    fields: dict[str, Any]


@contextmanager
def readable(what: str) -> Iterator[None]:
    """Stands around code that takes the shape of stored JSON for granted."""
    try:
        yield
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, AssertionError) as error:
        raise RecordError(f"{what} is damaged: {type(error).__name__}: {error}") from error


def decode_time(value: Any) -> float:
    if not abs(value) < _LAST_TIME:
        raise ValueError("its time is no date")
    return float(value)


def _one_of(value: Any, allowed: Collection[str]) -> Any:
    if value not in allowed:
        raise ValueError(f"{value!r:.40} is none of {', '.join(allowed)}")
    return value


def decode_changes(changes: Sequence[Any]) -> list[Change]:
    decoded = [Change(space, op, tuple(path), value) for space, op, path, value in changes]
    for space, op, path, value in decoded:
        _one_of(space, _SPACES)
        if space == "artifacts" and not all(_VERSION.items() <= _types_in(version) for version in value):
            raise ValueError("an artifact's version is incomplete")
        if not path or any(type(name) is not str for name in path) or not isinstance(value, _VALUES[op]):
            raise ValueError(f"a change does not have the form of {op!r}")
    return decoded


def _types_in(fields: dict[str, Any]) -> ItemsView[str, type]:
    return {name: type(value) for name, value in fields.items()}.items()


def _configs(recorded: dict[str, Any]) -> dict[str, Any]:
    return {
        slot: {**each, "values": {**each["values"]}, "secrets": [(*path,) for path in each["secrets"]]}
        for slot, each in recorded.items()
    }


def _skeleton(body: dict[str, Any]) -> Record:
    """A record, but for its events."""
    kind, at = body["is"], decode_time(body["at"])
    effects = None
    if "changes" in body or "usage" in body:
        effects = Effects(decode_changes(body.get("changes", ())), Usage(**body["usage"]) if "usage" in body else None)
    if kind == "start":
        return Started(at, (), _configs(body.get("configs", {})), effects)
    if kind == "resume":
        return Resumed(at)
    if kind == "end":
        status, timed = _one_of(body["status"], get_args(RunStatus)), decode_time(body.get("timed", 0))
        return Ended(at, status, body.get("node"), body.get("message"), timed, effects)
    frame, name, ordinal = body["key"]
    key, began = (int(frame), str(name), int(ordinal)), decode_time(at - body["us"] / 1e6)
    then = tuple(map(str, body["then"])) if "then" in body else ()
    if kind == "fail":
        verdict = _one_of(body["verdict"], ("retry", "final", "fatal"))
        return Failed(key, began, at, verdict, str(body["error"]), str(body["message"]), effects, then=then)
    echo = any("event" not in entry and "items" not in entry for entry in body["sent"])
    if kind == "enter":
        return Entered(key, began, at, (), effects, echo)
    if kind == "done":
        return Finished(key, began, at, (), effects, body.get("stands_in", False), echo, then)
    raise ValueError(f"unknown kind {kind!r}")


def load_event(event: EventType, fields: Any, classes: EventClasses | None = None) -> ControlEvent:
    if not isinstance(fields, dict) or MAP_FIELD not in fields:
        return from_fields(event, fields)
    loaded = from_fields(event, _without_map(fields))
    restore(loaded, fields[MAP_FIELD], (classes or EventClasses()).find)
    return loaded


def _without_map(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if name != MAP_FIELD}


def read_effects(payload: bytes, seq: int) -> Record:
    """A record without its events: enough to add up the state."""
    with readable(f"record {seq}"):
        return _skeleton(from_json(payload))


class LooseReader:
    """Reads any record, whatever has become of the flow. Its `sent` entries have events, but no outlets or edges."""

    def __init__(self, graph: Graph | None) -> None:
        self._classes = EventClasses(graph, loose=True)
        self._candidates: dict[str, list[EventType]] = {}

    def read(self, payload: bytes, seq: int) -> Record:
        with readable(f"record {seq}"):
            body = from_json(payload)
            record = _skeleton(body)
            if isinstance(record, Started | Finished | Entered):
                entries = ((each["type"], each.get("items", [each.get("event")])) for each in body["sent"])
                stored = ((name, fields) for name, items in entries for fields in items if fields is not None)
                record.sent = [(-1, self._event(name, fields), ()) for name, fields in stored]
            return record

    def _event(self, name: str, fields: dict[str, Any]) -> ControlEvent:
        if name not in self._candidates:
            declared = list(self._classes.declared)
            exact = [each for each in declared if stored_name(each) == name]
            self._candidates[name] = exact or list(filter(None, [find_event(name, declared)]))
        for event in self._candidates[name]:
            try:
                return load_event(event, fields, self._classes)
            except (ValidationError, FlowChanged):
                continue
        return StoredEvent(type=name, fields=_without_map(fields))


class Replayer:
    """Reads one run's records in order, each against the machine that has had those before it.

    Raises `FlowChanged`, naming the node, edge, event or join that is no longer as the run used it.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._classes = EventClasses(machine.layout.graph)
        self.used: dict[str, str] = {}
        self._routes: dict[tuple[Router, str, bool, bytes], tuple[int, EventType, tuple[Edge, ...]]] = {}

    def read(self, payload: bytes, seq: int) -> Record:
        with readable(f"record {seq}"):
            body = from_json(payload)
            record = _skeleton(body)
            self.used.update(body.get("uses", ()))
            if isinstance(record, Started) != (self._machine.position == 0):
                raise ValueError("a run has one start, as its first record")
            execution = self._execution(record) if isinstance(record, Finished | Entered | Failed) else None
            if isinstance(record, Started | Finished | Entered):
                router, layout = route_of(record, execution, self._machine.layout)
                record.sent = [sent for each in body["sent"] for sent in self._sent(each, router, layout, execution)]
            return record

    def adopt(self, record: Record) -> Record:
        """Check a record that a store in memory kept, which another build of the flow may have written."""
        execution = self._execution(record) if isinstance(record, Finished | Entered | Failed) else None
        if not isinstance(record, Started | Finished | Entered):
            return record
        router, layout = route_of(record, execution, self._machine.layout)
        sent = [router.rebind(entry) for entry in record.sent]
        if None in sent:
            raise FlowChanged(f"an edge that an event took from {layout.prefix}{router.node.name} is gone")
        return replace(record, sent=list(filter(None, sent)))

    def _execution(self, record: Finished | Entered | Failed) -> Execution:
        execution = self._machine.find(record.key)
        if execution is None or not execution.active:
            raise FlowChanged(f"the node {record.key[1]} ran at a point where it no longer would")
        if isinstance(record, Entered) and (execution.site.node.graph is None or execution.child):
            raise FlowChanged(f"the node {record.key[1]} is no longer a sub-graph")
        return execution

    def _sent(self, entry: dict[str, Any], router: Router, layout: Layout, execution: Execution | None) -> list[Sent]:
        many, targets = "items" in entry, entry.get("to", [])
        known = (router, entry["type"], many, to_json(targets))
        if known not in self._routes:
            self._routes[known] = self._route(entry["type"], many, targets, router, layout)
        outlet, event, edges = self._routes[known]
        if not many and "event" not in entry:
            assert execution is not None
            return [(outlet, execution.child.ending if execution.child else execution.args["start"], edges)]
        try:
            stored = entry["items"] if many else [entry["event"]]
            events = [load_event(event, fields, self._classes) for fields in stored]
        except ValidationError as error:
            problem = error.errors()[0]
            field = ".".join(map(str, problem["loc"]))
            raise FlowChanged(f"a stored {error.title} no longer fits its class: {field}: {problem['msg']}") from None
        return [(outlet, each, edges) for each in events] or [(outlet, None, ())]

    def _route(
        self, name: str, many: bool, targets: list[Any], router: Router, layout: Layout
    ) -> tuple[int, EventType, tuple[Edge, ...]]:
        sender = "the start" if router is layout.start else f"the node {layout.prefix}{router.node.name}"
        event = find_event(name, [each for outlet in router.node.outlets for each in outlet.types])
        outlet = event and router.outlet_of(event, many)
        if outlet is None:
            raise FlowChanged(f"{sender} no longer sends {f'list[{name}]' if many else name}")
        stored = self.used.get(event_use(event, router, layout))
        if stored is not None and stored != event_fingerprint(event):
            raise FlowChanged(f"the fields of the event {name} have changed")
        possible = router.edges_for(outlet, event)
        edges = []
        for target in targets:
            node, param = target if isinstance(target, list) else (END if target is None else target, None)
            site = layout.sites.get(node)
            if site is None and node != END:
                raise FlowChanged(f"the node {layout.prefix}{node} is gone")
            if site and self.used.get(site.name) != node_fingerprint(site):
                what = "join" if site.node.is_join else "node"
                raise FlowChanged(f"the {what} {site.name} no longer takes its inputs in the same way")
            edge = next((each for each in possible if each.target == node and param in (None, each.param)), None)
            if edge is None:
                raise FlowChanged(f"the edge that took {name} from {sender} to {target or 'the end'} is gone")
            edges.append(edge)
        return outlet, event, tuple(edges)
