"""Collects the numbers, texts and names that a flow's own code mentions.

Random values seldom hit `amount > 500` or `"refund" in text`, so generated values lean on what the code compares with.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import math
import sysconfig
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from types import CodeType
from typing import Any

from pydantic import BaseModel

from graphflow.graph import hints
from graphflow.graph.model import Graph
from graphflow.graph.signature import Method

_LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")
_MAX_DEPTH = 6
_MAX_ITEMS = 24
_MAX_TEXT = 32


@dataclass(slots=True)
class Mentions:
    """The dicts are sets with a stable order, so that a seed gives the same stories in every process."""

    numbers: dict[float, None] = field(default_factory=dict)
    texts: dict[str, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """The attributes and globals that the code uses."""
    fields: dict[str, list[Any]] = field(default_factory=dict)
    """The values that guards ask of a field of this name."""
    _seen: dict[int, object] = field(default_factory=dict)

    @classmethod
    def of(cls, *things: object) -> Mentions:
        found = cls()
        for thing in things:
            found.add(thing)
        return found

    def add_graph(self, graph: Graph) -> None:
        for each in graph.graphs():
            self.add(each.config)
            for node in each.nodes.values():
                self.add([body.call for body in node.bodies])
            for edge in (*each.edges, *each.exits):
                if edge.guard:
                    self.add(edge.guard.test)
                    for name, value in (edge.guard.fields or {}).items():
                        self.fields.setdefault(name, []).append(value)

    def add(self, thing: Any, depth: int = 0) -> None:
        if isinstance(thing, Enum):
            thing = thing.value
        if thing is None or isinstance(thing, bool):
            return
        if isinstance(thing, int | float):
            if abs(thing) < 2**53 and math.isfinite(thing):
                self.numbers[thing] = None
        elif isinstance(thing, str):
            # Steps run for real, so they are never handed something that reads as a place outside their folder.
            is_place = thing.startswith(("/", ".", "~", "\\")) or "://" in thing
            if 0 < len(thing) <= _MAX_TEXT and thing.isprintable() and not is_place:
                self.texts[str.__str__(thing)] = None
        elif depth < _MAX_DEPTH and id(thing) not in self._seen:
            self._seen[id(thing)] = thing
            for part in self._parts(thing):
                self.add(part, depth + 1)

    def _parts(self, thing: Any) -> Iterable[Any]:
        if isinstance(thing, BaseModel):
            return list(vars(thing).values())
        if isinstance(thing, Mapping):
            return [part for pair in list(thing.items())[:_MAX_ITEMS] for part in pair] if type(thing) is dict else ()
        if isinstance(thing, set | frozenset):
            return sorted(thing, key=repr)[:_MAX_ITEMS]
        if isinstance(thing, list | tuple):
            return thing[:_MAX_ITEMS]
        if isinstance(thing, functools.partial):
            return [thing.func, *thing.args, *thing.keywords.values()]
        if inspect.isfunction(thing) or inspect.ismethod(thing):
            return self._function(hints.underlying(thing), type(getattr(thing, "__self__", None)))
        if isinstance(thing, Method):
            return self._function(hints.underlying(thing.function), thing.owner)
        if callable(thing) and not isinstance(thing, type):
            return self._function(hints.underlying(thing), type(thing))
        return ()

    def _function(self, function: Any, owner: type) -> list[Any]:
        code = getattr(function, "__code__", None)
        if not isinstance(code, CodeType):
            return []
        parts = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        if hints.is_ours(code.co_filename) or code.co_filename.startswith(_LIBRARIES):
            return []
        for cell in function.__closure__ or ():
            with contextlib.suppress(ValueError):
                parts.append(cell.cell_contents)
        codes = [code]
        for each in codes:
            codes += [const for const in each.co_consts if isinstance(const, CodeType)]
            parts += [const for const in each.co_consts if not _is_plumbing(const, function)]
            self.names.update(each.co_names)
            for name in each.co_names:
                parts += [function.__globals__.get(name), inspect.getattr_static(owner, name, None)]
        return parts


def _is_plumbing(const: object, function: Any) -> bool:
    """Docstrings and the names of keyword arguments are constants too."""
    if isinstance(const, tuple):
        return const in _keyword_names(function.__code__)
    return isinstance(const, CodeType) or const == function.__doc__


@functools.lru_cache(maxsize=1024)
def _keyword_names(code: CodeType) -> list[object]:
    found: list[object] = []
    last = None
    for instruction in dis.get_instructions(code):
        if instruction.opname == "KW_NAMES" and instruction.arg is not None:
            found.append(code.co_consts[instruction.arg])
        elif instruction.opname == "CALL_KW":
            found.append(last)
        last = instruction.argval
    return found + [name for const in code.co_consts if isinstance(const, CodeType) for name in _keyword_names(const)]
