"""Writes records as JSON, in the format that docs/record-format.md describes. `decoding` reads them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from pydantic import BaseModel
from pydantic_core import PydanticSerializationError, ValidationError, from_json, to_json

from graphflow.engine.embedded import MAP_FIELD, from_fields, map_of, may_have_zones, restore
from graphflow.engine.faults import FlowChanged, RecordError
from graphflow.engine.fingerprints import event_fingerprint, node_fingerprint
from graphflow.engine.layout import Layout
from graphflow.engine.records import Change, Ended, Entered, Failed, Finished, Record, Resumed, Started
from graphflow.engine.work import Execution
from graphflow.events import ControlEvent
from graphflow.graph import hints
from graphflow.graph.model import END, Edge, EventType, Graph, Sent
from graphflow.graph.routing import Router

MAX_RECORD_BYTES = 256 * 2**20
_ALWAYS_READABLE = 400
"""The JSON reader stops at 200 levels and at 4,300 digits, which the writer does not. So few bytes reach neither."""
KINDS: dict[type, str] = {
    Started: "start",
    Finished: "done",
    Entered: "enter",
    Failed: "fail",
    Resumed: "resume",
    Ended: "end",
}


class Encoder:
    """Encodes one run's records. `used` holds the fingerprints that its earlier records carry."""

    def __init__(self, layout: Layout, used: Iterable[str] = ()) -> None:
        self._layout = layout
        self._classes = EventClasses(layout.graph)
        self.used = set(used)

    def encode(self, record: Record, execution: Execution | None = None) -> bytes:
        body = _without_events(record)
        uses: dict[str, str] = {}
        if isinstance(record, Started | Finished | Entered):
            router, layout = route_of(record, execution, self._layout)
            echo = not isinstance(record, Started) and record.echo
            body["sent"] = self._sent(record.sent, router, layout, echo, uses)
        if uses:
            body["uses"] = uses
        payload = _to_json(body, record)
        self.used.update(uses)
        return payload

    def _sent(
        self, sent: Sequence[Sent], router: Router, layout: Layout, echo: bool, uses: dict[str, str]
    ) -> list[Any]:
        entries = []
        last: tuple[int, type, tuple[Edge, ...]] | None = None
        for outlet, event, edges in sent:
            types, many = router.node.outlets[outlet]
            if event is None:
                entries.append({"type": stored_name(types[0]), "items": []})
                continue
            cls = type(event)
            if last != (outlet, cls, edges) or not many:
                last = outlet, cls, edges
                if find_event(name := stored_name(cls), types) is not cls:
                    raise _namesakes(cls)
                entry: dict[str, Any] = {"type": name, "to": [_stored_target(edge, layout) for edge in edges]}
                entries.append(entry)
                self._note_uses(cls, router, layout, edges, uses)
            if many:
                entry.setdefault("items", []).append(dump(event, self._classes))
            elif not echo:
                entry["event"] = dump(event, self._classes)
        return entries

    def _note_uses(
        self, event: type[BaseModel], router: Router, layout: Layout, edges: Sequence[Edge], uses: dict[str, str]
    ) -> None:
        if (name := event_use(event, router, layout)) not in self.used:
            uses[name] = event_fingerprint(event)
        for edge in edges:
            if edge.target != END and (site := layout.sites[edge.target]).name not in self.used:
                uses[site.name] = node_fingerprint(site)


def encode_ending(record: Ended) -> bytes:
    """An `Ended` names no event, so it can be written without the flow."""
    return _to_json(_without_events(record), record)


def _without_events(record: Record) -> dict[str, Any]:
    body: dict[str, Any] = {"is": KINDS[type(record)], "at": round(record.at, 6)}
    if isinstance(record, Finished | Entered | Failed):
        body["key"] = record.key
        body["us"] = round((record.at - record.began) * 1e6)
    if isinstance(record, Finished | Failed) and record.then:
        body["then"] = record.then
    if isinstance(record, Finished):
        if record.stands_in:
            body["stands_in"] = True
    elif isinstance(record, Failed):
        body |= {"verdict": record.verdict, "error": record.error_type, "message": record.message}
    elif isinstance(record, Ended):
        details = {"status": record.status, "node": record.node, "message": record.message, "timed": record.timed}
        body |= {name: value for name, value in details.items() if value}
    elif isinstance(record, Started) and record.configs:
        body["configs"] = record.configs
    if effects := record.effects:
        if effects.changes:
            body["changes"] = encode_changes(effects.changes)
        if effects.usage:
            body["usage"] = effects.usage.model_dump(exclude_defaults=True)
    return body


def event_use(event: type, router: Router, layout: Layout) -> str:
    """The name under which the fingerprint of an event is kept. It has its sender, as classes may share a name."""
    return f"{layout.prefix}{router.node.name}>{stored_name(event)}"


def route_of(record: Started | Finished | Entered, execution: Execution | None, top: Layout) -> tuple[Router, Layout]:
    """The router that a record's events left by, and the layout that they went into."""
    if execution is None:
        return top.start, top
    site = execution.site
    if isinstance(record, Entered):
        return site.inner.start, site.inner
    if isinstance(record, Finished) and record.stands_in and execution.handling:
        site = execution.handling.execution.site
    return site.router, site.layout


def _stored_target(edge: Edge, layout: Layout) -> Any:
    """The target's name, with the parameter if the target has another that the same event could go to."""
    if edge.target == END:
        return None
    ports = layout.graph.nodes[edge.target].inputs
    if len(ports) > 1 and sum(issubclass(edge.event, port.types) for port in ports) > 1:
        return [edge.target, edge.param]
    return edge.target


def stored_name(event: type) -> str:
    """pydantic's name for `InputRequest[A | B]` varies with its version, and with which order it saw first."""
    if "[" not in event.__name__ or not (generic := getattr(event, "__pydantic_generic_metadata__", None)):
        return event.__name__

    def spelled(member: Any) -> str:
        return stored_name(member) if isinstance(member, type) else hints.spelled(member)

    arguments = ("|".join(sorted(map(spelled, hints.members(each)))) for each in generic["args"])
    return f"{event.__name__.partition('[')[0]}[{','.join(arguments)}]"


def find_event(name: str, declared: Sequence[type]) -> Any:
    """The class of that name among these and their subclasses: the nearest, and the newest of equals."""
    return next(_named(name, declared), None)


def _named(name: str, declared: Sequence[type]) -> Iterator[Any]:
    level: list[type[Any]] = list(declared)
    while level:
        for each in level:
            if stored_name(each) == name:
                yield each
        level = [sub for each in level for sub in reversed(each.__subclasses__())]


def _namesakes(event: type) -> RecordError:
    return RecordError(f"two event classes are called {event.__name__}; rename one, so that records differ")


class EventClasses:
    """Labels the classes of embedded events, and finds them again. `loose` lets their fields have changed."""

    def __init__(self, graph: Graph | None = None, *, loose: bool = False) -> None:
        self._graph, self._loose = graph, loose
        self._found: dict[tuple[str, str], EventType] = {}

    @cached_property
    def declared(self) -> dict[EventType, None]:
        """What the graph's nodes send, at any depth."""
        graphs = self._graph.graphs() if self._graph else ()
        nodes = (node for each in graphs for node in (each.start, *each.nodes.values()))
        return dict.fromkeys(each for node in nodes for outlet in node.outlets for each in outlet.types)

    def label(self, event: EventType) -> list[str]:
        name, home = stored_name(event), f"{event.__module__}.{event.__qualname__}"
        if self._likeliest(name, home) is not event:
            raise _namesakes(event)
        return [name, home, event_fingerprint(event)]

    def find(self, label: Sequence[str]) -> EventType:
        name, home, fingerprint = label
        event = self._likeliest(name, home)
        if not self._loose and event_fingerprint(event) != fingerprint:
            raise FlowChanged(f"the fields of the event {name} have changed")
        return event

    def _likeliest(self, name: str, home: str) -> EventType:
        """A failure may come from another flow, so any event will do. `home` only settles ties, as classes move."""

        def fit(event: EventType) -> tuple[bool, ...]:
            inherits = not self.declared.keys().isdisjoint(event.__mro__)
            return event in self.declared, inherits, f"{event.__module__}.{event.__qualname__}" == home

        if (name, home) not in self._found:
            if (found := max(_named(name, [ControlEvent]), key=fit, default=None)) is None:
                raise FlowChanged(f"the event {name}, which another event holds, is gone")
            self._found[name, home] = found
        return self._found[name, home]


def dump(model: BaseModel, classes: EventClasses | None = None, *, sparse: bool = False) -> Any:
    """A model as JSON values, checked to read back equal."""
    cls = type(model)
    try:
        dumped = model.model_dump(mode="json", round_trip=True, by_alias=False, exclude_defaults=sparse, warnings=False)
        again = from_fields(cls, dumped)
        equal = again == model
        if isinstance(model, ControlEvent) and isinstance(dumped, dict):
            if MAP_FIELD in dumped:
                raise RecordError(f"{cls.__name__} has a field called {MAP_FIELD}, which records reserve")
            if not equal or may_have_zones(cls):
                classes = classes or EventClasses()
                if places := map_of(model, again, classes.label):
                    dumped[MAP_FIELD] = places
                    equal = restore(again, places, classes.find) == model
    except ValidationError as error:
        problem = error.errors()[0]
        field = ".".join(map(str, problem["loc"])) or next(
            (name for name, value in dumped.items() if _fault(value)), ""
        )
        raise RecordError(f"{cls.__name__}.{field} would not read back from the store: {problem['msg']}") from None
    except (PydanticSerializationError, ValueError, TypeError) as error:
        field = next((name for name in cls.model_fields if not _serialises(model, name)), "")
        raise RecordError(f"{cls.__name__}.{field} cannot be stored as JSON: {error}") from None
    if not equal:
        field = next((name for name, value in model if getattr(again, name, None) != value), "(a private attribute)")
        raise RecordError(
            f"{cls.__name__}.{field} would not read back from the store as it was written; "
            "give the field the exact type of its value"
        )
    return dumped


def _serialises(model: BaseModel, field: str) -> bool:
    try:
        model.model_dump_json(include={field}, warnings=False)
    except (PydanticSerializationError, ValueError, TypeError):
        return False
    return True


def encode_changes(changes: Iterable[Change]) -> list[Any]:
    return [
        (space, op, path, dump(value, sparse=True) if isinstance(value, BaseModel) else value)
        for space, op, path, value in changes
    ]


def _to_json(body: dict[str, Any], record: Record) -> bytes:
    try:
        payload = to_json(body)
    except PydanticSerializationError as error:
        raise RecordError(f"{_culprit(record)} cannot be stored as JSON: {error}") from None
    if len(payload) > MAX_RECORD_BYTES:
        raise RecordError(f"its record would pass {MAX_RECORD_BYTES // 2**20} MiB; pass references, or use artifacts")
    if len(payload) > _ALWAYS_READABLE:
        try:
            from_json(payload)
        except ValueError as error:
            raise RecordError(
                f"{_culprit(record)} would not read back from the store, as it is nested too deeply "
                f"or has too long a number: {error}"
            ) from None
    return payload


def _culprit(record: Record) -> str:
    changes = record.effects.changes if record.effects else ()
    key = next((change.path[0] for change in changes if _fault(change)), None)
    return f"state key {key!r}" if key else "the record"


def _fault(value: Any) -> ValueError | None:
    try:
        from_json(to_json([value]))
    except ValueError as error:
        return error
    return None
