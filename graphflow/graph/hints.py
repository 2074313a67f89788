"""Reads a function's annotations as real types, also postponed ones that name classes local to a function."""

from __future__ import annotations

import functools
import inspect
import os
import sys
import typing
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from types import FrameType, NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

from graphflow.graph.problems import Source

Scopes = Sequence[Mapping[str, Any]]
_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep


@functools.lru_cache(maxsize=1024)
def is_ours(file: str) -> bool:
    return file.startswith(_PACKAGE)


def _user_frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame is not None:
        if not is_ours(frame.f_code.co_filename):
            yield frame
        frame = frame.f_back


def caller() -> Source:
    """The line of the user's code that called into graphflow."""
    frame = next(_user_frames())
    return Source(frame.f_code.co_filename, frame.f_lineno)


def underlying(func: Callable[..., Any]) -> Any:
    """The plain function behind a partial, a method, a callable object or a decorator."""
    while isinstance(func, functools.partial):
        func = func.func
    if not inspect.isroutine(func) and not inspect.isclass(func):
        func = type(func).__call__
    return inspect.unwrap(getattr(func, "__func__", func))


def is_async(func: Callable[..., Any]) -> bool:
    """Whether calling it gives a coroutine, also through a plain decorator."""
    return inspect.iscoroutinefunction(func) or inspect.iscoroutinefunction(underlying(func))


def defined_at(func: Callable[..., Any]) -> Source | None:
    """Where the user wrote the function; None if it is built in or is one of graphflow's."""
    code = getattr(underlying(func), "__code__", None)
    if code is None or is_ours(code.co_filename):
        return None
    return Source(code.co_filename, code.co_firstlineno)


def local_scopes(func: Callable[..., Any]) -> Scopes:
    """The variables of the functions and classes that enclose `func`, as far as they are still running.

    A postponed annotation keeps no reference to them, so they must be caught while the user's code is on the stack.
    """
    plain = underlying(func)
    name = getattr(plain, "__qualname__", "")
    if "." not in name or not hasattr(plain, "__code__"):
        return ()
    return [
        dict(frame.f_locals)
        for frame in _user_frames()
        if frame.f_globals is plain.__globals__ and name.startswith(frame.f_code.co_qualname + ".")
    ]


def resolve(annotation: Any, func: Callable[..., Any], scopes: Scopes = ()) -> Any:
    """One annotation of `func` as a type, `Annotated` kept. Raises what evaluating it raises."""
    if type(annotation) is not str and isinstance(annotation, type):
        return annotation
    plain = underlying(func)
    closure = {}
    for name, cell in zip(plain.__code__.co_freevars, plain.__closure__ or (), strict=True):
        with suppress(ValueError):  # a variable that is not set yet
            closure[name] = cell.cell_contents

    def holder() -> None: ...

    holder.__annotations__ = {"value": annotation}
    names = ChainMap[str, Any](closure, *scopes)  # type: ignore[arg-type]
    return typing.get_type_hints(holder, plain.__globals__, names, include_extras=True)["value"]


def members(annotation: Any) -> list[Any]:
    """The alternatives of a union, or the annotation alone; `Annotated` and aliases are seen through."""
    if isinstance(annotation, type):
        return [annotation]
    origin = get_origin(annotation)
    if origin is Annotated:
        return members(get_args(annotation)[0])
    if origin is Union or origin is UnionType:
        return [member for argument in get_args(annotation) for member in members(argument)]
    if type(annotation).__name__ == "TypeAliasType":
        return members(annotation.__value__)
    return [NoneType if annotation is None else annotation]


def spelled(annotation: Any) -> str:
    """An annotation much as the user wrote it."""
    parts = []
    for member in members(annotation):
        name = "None" if member is NoneType else "..." if member is ... else getattr(member, "__name__", repr(member))
        arguments = ", ".join(map(spelled, get_args(member)))
        parts.append(f"{name}[{arguments}]" if arguments else name)
    return " | ".join(parts)
