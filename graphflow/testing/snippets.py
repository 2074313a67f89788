"""Writes the test that plays a failing story again, from the source of the test that called `check`."""

from __future__ import annotations

import ast
import inspect
import linecache
import pprint
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from types import FrameType
from typing import Any

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_MAX_LITERAL = 200


def snippet(
    choices: Mapping[str, Any], caller: FrameType | None, parameters: Sequence[str], given: Sequence[str]
) -> str:
    """`parameters` are those of `check`, and `given` the arguments that `replay` needs beside the flow."""
    nodes = _nodes_around(caller) if caller else []
    call = _replay_call(nodes[-1] if nodes else None, parameters, given)
    setup: list[ast.stmt] = []
    fixtures: list[str] = []
    literals: list[str] = []
    if caller and (function := next((each for each in reversed(nodes) if isinstance(each, _FUNCTIONS)), None)):
        own = dict(caller.f_locals)
        setup, unbound = _setup(function, nodes, (_loaded(call) - {"replay", "story"}) & own.keys(), set(own))
        for name in sorted(unbound):
            if _is_literal(own[name]):
                literals.append(f"{name} = {own[name]!r}")
            else:
                fixtures.append(name)
    entries = (f"{name!r}: {pprint.pformat(value, width=200, sort_dicts=False)}," for name, value in choices.items())
    story = "story = {\n" + textwrap.indent("\n".join(entries), "    ") + "\n}"
    parts = ["from graphflow.testing import replay\n", *literals, *map(ast.unparse, setup), story, ast.unparse(call)]
    awaits = any(isinstance(part, ast.Await) for each in setup if not _is_definition(each) for part in ast.walk(each))
    return f"{'async ' * awaits}def test_story({', '.join(fixtures)}):\n" + textwrap.indent("\n".join(parts), "    ")


def _nodes_around(caller: FrameType) -> list[Any]:
    """From the module down to the call of `check`; empty if the source cannot be read."""
    code = "".join(linecache.getlines(caller.f_code.co_filename, caller.f_globals))
    at = inspect.getframeinfo(caller, 0).positions
    with suppress(SyntaxError):
        ways: list[list[Any]] = [[ast.parse(code)]]
        for way in ways:
            node = way[-1]
            is_call = isinstance(node, ast.Call)
            if at and is_call and (node.end_lineno, node.end_col_offset) == (at.end_lineno, at.end_col_offset):
                return way
            ways += [[*way, child] for child in ast.iter_child_nodes(node)]
    return []


def _replay_call(written: ast.Call | None, parameters: Sequence[str], given: Sequence[str]) -> ast.Call:
    """With each argument as the test wrote it; failing that, by its name."""
    sources: dict[str, ast.expr] = {}
    unpacked: list[ast.keyword] = []
    if written and not any(isinstance(each, ast.Starred) for each in written.args):
        sources = dict(zip(parameters, written.args, strict=False))
        sources |= {each.arg: each.value for each in written.keywords if each.arg}
        unpacked = [each for each in written.keywords if not each.arg]
    named = [ast.keyword(name, sources.get(name, ast.Name(name))) for name in given if name in sources or not unpacked]
    return ast.Call(ast.Name("replay"), [sources.get("flow", ast.Name("flow")), ast.Name("story")], named + unpacked)


def _setup(
    function: ast.AST, way: Sequence[ast.AST], needed: set[str], own: set[str]
) -> tuple[list[ast.stmt], set[str]]:
    """The earlier statements that make the needed locals, and the locals that none of them makes."""
    earlier: list[ast.stmt] = []
    inner = way[way.index(function) :]
    for outer, step in pairwise(inner):
        for _, block in ast.iter_fields(outer):
            if isinstance(block, list) and isinstance(step, ast.stmt) and step in block:
                earlier += block[: block.index(step)]
    kept: list[ast.stmt] = []
    used = set(needed)
    for statement in reversed(earlier):
        bound, changed = _effects(statement)
        if not used.isdisjoint(bound | changed):
            kept.insert(0, statement)
            is_compound = hasattr(statement, "body") or isinstance(statement, ast.AugAssign)
            reads = (_loaded(statement) & own) - (bound if is_compound else set())
            needed = (needed - bound) | reads
            used |= reads
    # A function that was defined earlier may use what is only made later.
    definitions = [each for each in kept if _is_definition(each)]
    needed -= {name for each in kept for name in _effects(each)[0]} & {n for each in definitions for n in _loaded(each)}
    return kept, needed


def _is_definition(node: ast.AST) -> bool:
    return isinstance(node, (*_FUNCTIONS, ast.ClassDef))


def _effects(statement: ast.AST) -> tuple[set[str], set[str]]:
    """The names that it binds, and those whose values it may change, as `builder.add_node(step)` does."""
    bound: set[str] = set()
    changed: set[str] = set()
    nodes = [statement]
    for node in nodes:
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                bound.add(name)
                continue
            case ast.Lambda() | ast.Assert() | ast.comprehension():
                continue
            case ast.Name(id=name, ctx=ast.Store()):
                bound.add(name)
            case ast.alias(name=name, asname=other):
                bound.add(other or name.partition(".")[0])
            case ast.Expr(target) | ast.Subscript(target, ctx=ast.Store()) | ast.Attribute(target, ctx=ast.Store()):
                changed.update(_root(target))
        nodes += ast.iter_child_nodes(node)
    return bound, changed


def _root(node: ast.AST) -> Iterable[str]:
    while isinstance(node, ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return [node.id] if isinstance(node, ast.Name) else []


def _loaded(node: ast.AST) -> set[str]:
    """The names that it takes from outside itself."""
    if isinstance(node, ast.Name):
        return set() if isinstance(getattr(node, "ctx", None), ast.Store) else {node.id}
    names = {name for child in ast.iter_child_nodes(node) for name in _loaded(child)}
    if isinstance(node, (*_FUNCTIONS, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)):
        for each in ast.walk(node):
            if isinstance(each, ast.arg):
                names.discard(each.arg)
            elif isinstance(each, ast.Name) and isinstance(each.ctx, ast.Store):
                names.discard(each.id)
    return names


def _is_literal(value: object) -> bool:
    text = repr(value)
    with suppress(ValueError, SyntaxError, TypeError):
        return len(text) <= _MAX_LITERAL and type(value) is type(read := ast.literal_eval(text)) and read == value
    return False
