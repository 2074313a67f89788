"""Small events and shorthands that many tests share."""

import asyncio
import functools

import pytest

import graphflow
from graphflow import CompileError, ControlEvent, GraphBuilder, RunError, StartEvent
from graphflow.testing.virtual_time import run_virtual


class Go(StartEvent):
    n: int = 0


class A(ControlEvent):
    n: int = 0


class B(ControlEvent):
    n: int = 0


class C(ControlEvent):
    n: int = 0


def flow(*nodes, name="flow"):
    """A builder with these nodes; a `(node, options)` pair is a node with options."""
    builder = GraphBuilder(name)
    for node in nodes:
        function, options = node if isinstance(node, tuple) else (node, {})
        builder.add_node(function, **options)
    return builder


def problems(builder):
    with pytest.raises(CompileError) as caught:
        graphflow.compile(builder)
    return caught.value.problems


async def failure(awaitable):
    with pytest.raises(RunError) as caught:
        await awaitable
    return caught.value


def virtual(test):
    """Run an async test in virtual time, where sleeps cost nothing and `now()` is exact."""

    @functools.wraps(test)
    def run(*args, **kwargs):
        return run_virtual(test(*args, **kwargs))

    return run


def now():
    return asyncio.get_running_loop().time()


async def forever():
    await asyncio.Event().wait()


def other_tasks():
    return asyncio.all_tasks() - {asyncio.current_task()}
