"""Events for the join tests, and a way to run a flow under many schedules and with its parameters reordered."""

import asyncio
import functools
import inspect
import random
from typing import Any

import pytest

import graphflow
from graphflow import CompileError, ControlEvent, GraphBuilder, StartEvent, StopEvent


class Value(ControlEvent):
    v: Any = None

    def __init__(self, v=None, **fields):
        super().__init__(v=v, **fields)


class Go(StartEvent): ...


class Answer(StopEvent, Value): ...


class Doc(Value): ...


class Chunk(Value): ...


class Vector(Value): ...


class Title(Value): ...


class Body(Value): ...


class Note(Value): ...


class Page(Value): ...


class Config(Value): ...


class Draft(Value): ...


class Feedback(Value): ...


class Done(Value): ...


def values(events):
    return [event.v for event in events]


def value(event):
    return None if event is None else event.v


def shaken(function, rng):
    """The same node, with its parameters in another order and a random delay before each execution."""

    @functools.wraps(function)
    async def node(**inputs):
        for _ in range(rng.choice([0, 0, 1, 4, 15])):
            await asyncio.sleep(0)
        return function(**inputs)

    del node.__wrapped__
    signature = inspect.signature(function)
    parameters = rng.sample(list(signature.parameters.values()), len(signature.parameters))
    node.__signature__ = signature.replace(parameters=parameters)
    return node


def build(*nodes, edges=(), seed=0):
    """An edge is `(source, target)`, with a dict of options if it has any."""
    builder, rng = GraphBuilder("flow"), random.Random(seed)
    for node in nodes:
        builder.add_node(shaken(node, rng))
    for source, target, *options in edges:
        builder.add_edge(source, target, **dict(*options))
    return builder.build()


async def answer(*nodes, edges=()):
    """What the flow answers, which must be the same under every schedule and order of parameters."""
    first, *others = [(await graphflow.run(build(*nodes, edges=edges, seed=seed), Go())).output.v for seed in range(6)]
    assert all(other == first for other in others)
    return first


def problems(*nodes, edges=()):
    with pytest.raises(CompileError) as refused:
        build(*nodes, edges=edges)
    return refused.value.problems


def refusal(*nodes, edges=()):
    """The one problem for which the flow is refused."""
    (only,) = problems(*nodes, edges=edges)
    assert only.message.startswith(only.node)
    return only
