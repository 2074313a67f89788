"""Collects the numbers, texts and names that a flow's own code mentions.

Random values seldom hit `amount > 500` or `"refund" in text`, so generated values lean on what the code compares with.
"""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import itertools
import math
import os
import re
import sysconfig
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from types import CodeType
from typing import Any, NamedTuple

from pydantic import BaseModel

from graphflow.graph import hints
from graphflow.graph.model import Graph
from graphflow.graph.signature import Method

LIBRARIES = (*(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")), "<frozen")
_MAX_DEPTH = 6
_MAX_ITEMS = 24
_MAX_TEXT = 32
_SMALL = 100
_UNIT = 10
_MAX_UNSCALED = 10**7
_TESTS = ("startswith", "endswith")
_COMMAND = re.compile(r"/[a-z]+ ?")


@dataclass(slots=True)
class Mentions:
    """The dicts are sets with a stable order, so that a seed gives the same stories in every process."""

    numbers: dict[float, None] = field(default_factory=dict)
    texts: dict[str, None] = field(default_factory=dict)
    names: set[str] = field(default_factory=set)
    """The attributes and globals that the code uses."""
    fields: dict[str, list[Any]] = field(default_factory=dict)
    """The values that guards and comparisons hold a field of this name against."""
    compared: dict[str, None] = field(default_factory=dict)
    """Those of the texts that stand in a comparison or a `case`."""
    keys: dict[str, None] = field(default_factory=dict)
    """What the code looks up in dicts."""
    patterns: dict[re.Pattern[str], None] = field(default_factory=dict)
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
            if 0 < len(thing) <= _MAX_TEXT and thing.isprintable() and not is_place(thing):
                self.texts[str.__str__(thing)] = None
        elif isinstance(thing, re.Pattern):
            if isinstance(thing.pattern, str):
                self.patterns[thing] = None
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
        if hints.is_ours(code.co_filename) or code.co_filename.startswith(LIBRARIES):
            return []
        closure = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))

        def value_of(use: _Use) -> Any:
            if use.name is None:
                return None if use.constant == function.__doc__ else use.constant
            if use.name in closure:
                with contextlib.suppress(ValueError):
                    return closure[use.name].cell_contents
            return function.__globals__.get(use.name, inspect.getattr_static(owner, use.name, None))

        uses, comparisons = _read(code)
        self.names.update(use.name for use in uses if use.name)
        self.names.update(str(getattr(each, "__name__", each)) for each in function.__annotations__.values())
        parts += [value for use in uses if _is_of_interest(value := value_of(use), use.is_weighed)]
        roles = [(use.role, value_of(use)) for use in uses if use.role]
        self.keys |= {value: None for role, value in roles if role == "key" and type(value) is str}
        for pattern in (value for role, value in roles if role == "pattern" and type(value) is str):
            with contextlib.suppress(re.error):
                parts.append(re.compile(pattern))
        for compared in comparisons:
            values = [each for use in compared for each in _scalars(value_of(use))]
            self.compared |= {each: None for each in values if type(each) is str and len(each) <= _MAX_TEXT}
            parts += [unscaled for each in values for role, by in roles if (unscaled := _unscaled(each, role, by))]
            for use in compared:
                if use.is_attribute and use.name and values:
                    self.fields.setdefault(use.name, []).extend(values)
        return parts


class _Use(NamedTuple):
    """A constant or a name in a function's code. One that `is_weighed` is compared, or put in a variable."""

    name: str | None
    constant: Any
    is_attribute: bool
    is_weighed: bool
    role: str
    """`key`, `pattern`, the operator of which it is the right side, or nothing."""


@functools.lru_cache(maxsize=1024)
def _read(code: CodeType) -> tuple[list[_Use], list[list[_Use]]]:
    """All that the code uses, and what stands together in each comparison."""
    instructions = [each for each in dis.get_instructions(code) if each.opname != "PUSH_NULL"]  # its place varies
    tests = [each for each in instructions if each.opname in ("COMPARE_OP", "CONTAINS_OP") or each.argval in _TESTS]
    spans = [span for each in tests if (span := _span(each))]
    comparisons: list[list[_Use]] = [[] for _ in spans]
    uses, inner = [], []
    for index, (each, following) in enumerate(itertools.pairwise([*instructions, instructions[-1]])):
        is_constant = each.opcode in dis.hasconst or each.opname == "LOAD_SMALL_INT"
        if isinstance(each.argval, CodeType):
            inner.append(_read(each.argval))
        elif each.opname != "KW_NAMES" and following.opname != "CALL_KW" if is_constant else _is_name(each):
            own = _span(each)
            around = [at for at, span in enumerate(spans) if own and span[0] <= own[0] and own[1] <= span[1]]
            is_weighed = bool(around) or following.opname == "STORE_FAST"
            name = None if is_constant else each.argval
            role = _role(instructions[max(index - 2, 0) : index], following)
            constant = each.argval if is_constant else None
            uses.append(_Use(name, constant, each.opname == "LOAD_ATTR", is_weighed, role))
            for at in around:
                comparisons[at].append(uses[-1])
    return uses + [use for part, _ in inner for use in part], comparisons + [each for _, part in inner for each in part]


def _role(earlier: list[dis.Instruction], following: dis.Instruction) -> str:
    called = [each.argval for each in earlier if _is_name(each)]
    if following.opname == "BINARY_SUBSCR" or following.argrepr == "[]" or called[-1:] == ["get"]:
        return "key"
    if called[:1] == ["re"]:
        return "pattern"
    return following.argrepr if following.opname == "BINARY_OP" else ""


def _unscaled(threshold: Any, operator: str, factor: Any) -> float | None:
    """The input that meets a threshold after a change of unit: 75,000 for `cents / 100 < 750`."""
    if type(threshold) is str or type(factor) not in (int, float) or factor < _UNIT or operator not in ("*", "/", "//"):
        return None
    value: float = threshold / factor if operator == "*" else threshold * factor
    return value if abs(value) <= _MAX_UNSCALED else None


def _is_name(instruction: dis.Instruction) -> bool:
    return instruction.opcode in dis.hasname or instruction.opname == "LOAD_DEREF"


def _span(instruction: dis.Instruction) -> tuple[tuple[int, int], tuple[int, int]] | None:
    at = instruction.positions
    if at is None or at.lineno is None or at.end_lineno is None:
        return None
    is_method = instruction.opname not in ("COMPARE_OP", "CONTAINS_OP") and instruction.argval in _TESTS
    # A method's arguments follow it, so the rest of its line is taken.
    return (at.lineno, at.col_offset or 0), (at.end_lineno, 10_000 if is_method else at.end_col_offset or 0)


def _is_of_interest(value: Any, is_weighed: bool) -> bool:
    """A large number that is only passed on, such as a timeout, would only make loops and fan-outs run long."""
    return is_weighed or not isinstance(value, int | float) or abs(value) <= _SMALL


def _scalars(value: Any) -> list[Any]:
    values = sorted(value, key=repr) if isinstance(value, tuple | list | set | frozenset) else [value]
    plain = (each.value if isinstance(each, Enum) else each for each in values[:_MAX_ITEMS])
    return [each for each in plain if (not is_place(each) if type(each) is str else type(each) in (int, float))]


def _is_command(text: object) -> bool:
    return isinstance(text, str) and bool(_COMMAND.fullmatch(text)) and not os.path.lexists(text.strip())


def is_place(text: str) -> bool:
    """Steps run for real, so they are never handed something that reads as a place outside their folder."""
    return (text.startswith(("/", ".", "~", "\\")) or "://" in text) and not _is_command(text)
