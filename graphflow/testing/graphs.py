"""A strategy for whole graphs: nests of branches, joins, fan-outs, loops, sub-graphs and pauses, with known results."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from graphflow.agents.typed import typed
from graphflow.events import ControlEvent, ExceptionEvent, InputRequest, StartEvent, StopEvent
from graphflow.graph.builder import GraphBuilder
from graphflow.graph.model import Graph
from graphflow.resources.contexts import ThreadContext

Plan = tuple[Any, ...]
"""A kind of block, then a number or the blocks inside it."""
_LEAVES = ("step", "retried", "handled", "counted", "side", "ask")
_ONE_INSIDE = ("fan", "loop", "nested", "optional")
_TWO_INSIDE = ("then", "then", "either", "guarded", "both")
_MODULUS = 1009


class Begin(StartEvent):
    value: int


class Value(ControlEvent):
    value: int
    rounds: tuple[int, ...] = ()
    """How far each loop around it has got."""


class Reply(ControlEvent):
    pass


@functools.cache
def _event(number: int, base: type[ControlEvent] = Value) -> Any:
    return type(f"{base.__name__}{number}", (base,), {"__module__": __name__})


def graphs(max_blocks: int = 6) -> SearchStrategy[Graph]:
    """Correct graphs from `Begin(value)` to a stop, whose `result` is `graph.meta["expected"](value)`."""
    leaves = st.tuples(st.sampled_from(_LEAVES), st.integers(1, 9))

    def around(inner: SearchStrategy[Plan]) -> SearchStrategy[Plan]:
        return st.tuples(st.sampled_from(_TWO_INSIDE), inner, inner) | st.tuples(st.sampled_from(_ONE_INSIDE), inner)

    return st.recursive(leaves, around, max_leaves=max_blocks).filter(lambda plan: _depth(plan) <= 4).map(graph_of)


def _depth(plan: Plan) -> int:
    return 0 if plan[0] in _LEAVES else 1 + max(map(_depth, plan[1:]))


def _mixed(values: Sequence[int]) -> int:
    """Depends on every value and on their order."""
    return functools.reduce(lambda total, each: (total * 31 + each + 1) % _MODULUS, values, 7)


def expected(plan: Plan, value: int) -> int:
    """What a plan computes, worked out with no graph."""
    kind, first, *rest = plan
    match kind:
        case "then":
            return expected(rest[0], expected(first, value))
        case "either" | "guarded":
            return expected(rest[0] if value % 2 else first, value)
        case "both":
            return _mixed([expected(first, value), expected(rest[0], value)])
        case "fan":
            return _mixed([expected(first, value + index) for index in range(value % 3)])
        case "loop":
            return expected(first, expected(first, value))
        case "nested":
            return expected(first, value)
        case "optional":
            return _mixed([value, expected(first, value)] if value % 2 else [value])
    return _mixed([value, first])


def graph_of(plan: Plan) -> Graph:
    return _Layer(itertools.count(1)).graph("generated", plan)


def _like(event: Any, kind: Any, value: int | None = None) -> Any:
    return kind(value=event.value if value is None else value, rounds=event.rounds)


class _Layer:
    """Builds one graph. Every block takes an event class of its own and ends by sending the one that it is told to."""

    def __init__(self, numbers: itertools.count[int]) -> None:
        self._numbers = numbers

    def graph(self, name: str, plan: Plan) -> Graph:
        self._builder = GraphBuilder(name, meta={"expected": functools.partial(expected, plan), "plan": plan})
        first, last = self._new(), self._new()
        self._node("begin", lambda event: first(value=event.value), [first], event=Begin)
        self._block(plan, first, last)
        self._node("end", lambda event: StopEvent(result=event.value), [StopEvent], event=last)
        return self._builder.build()

    def _new(self) -> Any:
        return _event(next(self._numbers))

    def _node(
        self, kind: str, compute: Callable[..., Any], outputs: list[Any], options: Any = None, **inputs: Any
    ) -> str:
        name = f"{kind}{next(self._numbers)}"
        self._builder.add_node(_function(compute, outputs, **inputs), name, **options or {})
        return name

    def _block(self, plan: Plan, given: Any, sent: Any) -> None:
        kind, first, *rest = plan
        if kind in _LEAVES:
            return self._leaf(kind, first, given, sent)
        a, b, c, d = (self._new() for _ in range(4))
        if kind == "then":
            self._block(first, given, a)
            self._block(rest[0], a, sent)
        elif kind == "either":
            self._node(kind, lambda event: _like(event, b if event.value % 2 else a), [a, b], event=given)
            self._block(first, a, sent)
            self._block(rest[0], b, sent)
        elif kind == "guarded":
            source = self._node(kind, lambda event: _like(event, c), [c], event=given)
            even = self._node("even", lambda event: _like(event, a), [a], event=c)
            odd = self._node("odd", lambda event: _like(event, b), [b], event=c)
            self._builder.add_edge(source, odd, when=lambda event: event.value % 2).add_edge(
                source, even, otherwise=True
            )
            self._block(first, a, sent)
            self._block(rest[0], b, sent)
        elif kind == "both":
            self._node(kind, lambda event: (_like(event, a), _like(event, b)), [tuple[a, b]], event=given)  # type: ignore[valid-type]
            self._block(first, a, c)
            self._block(rest[0], b, d)
            self._node("join", lambda x, y: _like(x, sent, _mixed([x.value, y.value])), [sent], x=c, y=d)
        elif kind == "loop":
            self._loop(first, given, sent, a, b)
        elif kind == "nested":
            inner = _Layer(self._numbers).graph("inner", first)
            enter = _function(lambda event: Begin(value=event.value), [Begin], event=given)
            leave = _function(lambda stop, event: _like(event, sent, stop.result), [sent], stop=StopEvent, event=given)
            self._builder.add_node(inner, f"nested{next(self._numbers)}", input=enter, output=leave)
        else:
            self._node("pin", lambda event: _like(event, c), [c], event=given)
            self._block(first, a, b)
            (self._fan if kind == "fan" else self._optional)(c, a, b, sent)
        return None

    def _fan(self, pin: Any, item: Any, done: Any, sent: Any) -> None:
        def spread(event: Value) -> list[Value]:
            return [_like(event, item, event.value + index) for index in range(event.value % 3)]

        def collect(event: Value, parts: list[Value]) -> Any:
            return _like(event, sent, _mixed([each.value for each in parts]))

        self._node("fan", spread, [list[item]], event=pin)
        self._node("collect", collect, [sent], event=pin, parts=list[done])

    def _optional(self, pin: Any, extra: Any, done: Any, sent: Any) -> None:
        def merge(event: Value, part: Value | None) -> Any:
            return _like(event, sent, _mixed([event.value, part.value] if part else [event.value]))

        self._node("maybe", lambda event: _like(event, extra) if event.value % 2 else None, [extra, None], event=pin)
        self._node("merge", merge, [sent], event=pin, part=done | None)

    def _loop(self, plan: Plan, given: Any, sent: Any, again: Any, done: Any) -> None:
        def decide(event: Value) -> Any:
            *outer, own = event.rounds
            return sent(value=event.value, rounds=outer) if own else again(value=event.value, rounds=(*outer, 1))

        self._node("loop", lambda event: again(value=event.value, rounds=(*event.rounds, 0)), [again], event=given)
        self._block(plan, again, done)
        self._node("until", decide, [again, sent], event=done)

    def _leaf(self, kind: str, number: int, given: Any, sent: Any) -> None:
        def compute(event: Value, **_: Any) -> Any:
            return _like(event, sent, _mixed([event.value, number]))

        async def count(event: Value, context: ThreadContext) -> Any:
            await context.update("total", lambda total: total + event.value, 0)
            return compute(event)

        if kind == "counted":
            self._builder.add_node(
                typed(count, [sent], event=given, context=ThreadContext), f"{kind}{next(self._numbers)}"
            )
        elif kind == "ask":
            pin, reply = self._new(), _event(next(self._numbers), Reply)
            self._node("pin", lambda event: _like(event, pin), [pin], event=given)
            self._node(kind, lambda event: InputRequest[reply](), [InputRequest[reply]], event=pin)  # type: ignore[valid-type]
            self._node("answered", compute, [sent], event=pin, answer=reply)
        else:
            name = self._node(
                kind, compute, [sent], {"retry": 2, "timeout": 5} if kind == "retried" else {}, event=given
            )
            if kind == "side":
                self._node("log", lambda event: None, [None], {"stop_on_error": False}, event=given)
            elif kind == "handled":
                handles = {"handles": [name]}
                self._node(
                    "rescue", lambda error: compute(error.inputs["event"]), [sent], handles, error=ExceptionEvent
                )


def _function(compute: Callable[..., Any], outputs: list[Any], **inputs: Any) -> Any:
    async def node(**events: Any) -> Any:
        return compute(**events)

    return typed(node, outputs, **inputs)
