"""Generates what a tool could return and do, from its annotation and its source, without running it."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args, get_origin

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy
from pydantic_core import to_jsonable_python

from graphflow.agents.tools.base import BaseTool
from graphflow.graph import hints
from graphflow.testing.choices import Choices, Draw, chance, pick
from graphflow.testing.instances import instances
from graphflow.testing.mentions import Mentions
from graphflow.testing.values import Values

_ACTIONS = ("escalate", "transfer_to_agent", "skip_summarization")
_SPELLED = (ast.Dict, ast.Constant, ast.JoinedStr, ast.IfExp)


def code_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", tool.run_async)


def as_response(value: Any) -> Any:
    """A result as JSON that the model and the callbacks get in the same form as the value itself."""
    plain = to_jsonable_python(value, bytes_mode="base64")
    return {"result": plain} if isinstance(plain, dict) and not isinstance(value, dict) else plain


class Results:
    """One tool's. It takes only the actions, and sets only the state keys, that its code names.

    It fails only if its code names `ToolError`, or cannot be read.
    """

    def __init__(self, tool: BaseTool, values: Values) -> None:
        mentions = Mentions.of(code_of(tool))
        self._values = values
        self._texts = mentions.texts
        self._actions = [each for each in _ACTIONS if each in mentions.names and tool.takes_context]
        self._can_fail = "ToolError" in mentions.names or not (mentions.names or hasattr(tool, "func"))
        self._parameters = tool.schema().get("properties", {})
        statements = list(_statements(code_of(tool)))
        self._is_vague = False
        self._writes = self._state_writes(statements)
        self.guesses_state = self._is_vague
        """Whether it sets a state key to something that its source does not spell out."""
        self.unset_keys = frozenset(_keys_changed(statements)) - self._writes.keys()
        """The state keys that the real tool would set in other ways than by assignment."""
        returns = tool.returns
        is_open = returns in (Any, dict, list) or (get_origin(returns) is dict and get_args(returns)[1] is Any)
        made = values.override(f"{tool.name}.result")
        self.is_guessed = is_open and made is None
        """Whether its annotation leaves open what it returns."""
        self._keys: list[object] = []
        returned = [each.value for each in statements if isinstance(each, ast.Return)]
        if self.is_guessed and (spelled := [each for each in returned if isinstance(each, _SPELLED)]):
            made = st.one_of([self._shape(each) for each in spelled])
            dicts = [part for each in spelled for part in ast.walk(each) if isinstance(part, ast.Dict)]
            keys = [key for each in dicts for key in each.keys]
            if all(isinstance(key, ast.Constant) for key in keys):
                self._keys = [key.value for key in keys if isinstance(key, ast.Constant)]
        if made is None:
            made = instances(dict[str, Any] if returns is Any else returns, values, f"{tool.name}.result")
        self._strategy = made

    def draw(self, draw: Draw, choices: Choices, args: Mapping[str, Any], holders: Sequence[str]) -> dict[str, Any]:
        if self._can_fail and chance(draw, 1, 8):
            return {"error": "It did not work."}
        outcome = {"result": as_response(_filled(draw(self._strategy), args))}
        if self._writes:
            outcome["state"] = {
                key: to_jsonable_python(_filled(draw(each), args)) for key, each in self._writes.items()
            }
        if self._actions and chance(draw, 1, 2):
            action = pick(draw, self._actions)
            if action != "transfer_to_agent":
                outcome[action] = True
            elif holders:
                named = [each for each in holders if each in self._texts]
                outcome[action] = choices.pick(draw, named or holders, lambda name: [name])
        return outcome

    def may_have_caused(self, error: Exception) -> bool:
        """Whether a wrong guess could explain this. A key that only some of the source's dicts have is no guess."""
        return self.is_guessed and not (isinstance(error, KeyError) and error.args and error.args[0] in self._keys)

    def _state_writes(self, statements: Sequence[ast.AST]) -> dict[str, SearchStrategy[Any]]:
        writes: dict[str, SearchStrategy[Any]] = {}
        for each in statements:
            match each:
                case ast.Assign([ast.Subscript(ast.Attribute(attr="state"), ast.Constant(str() as key))], value):
                    writes[key] = writes.get(key, st.nothing()) | self._shape(value)
        return writes

    def _shape(self, node: ast.expr) -> SearchStrategy[Any]:
        """The values that an expression spells out, with a guess where it computes one."""
        match node:
            case ast.Constant(value=str() | int() | float() | None as value):
                return st.just(value)
            case ast.Name(id=name) if name in self._parameters:
                return st.just(_Argument(name))
            case ast.Dict():
                pairs = zip(node.keys, node.values, strict=True)
                keyed = {key.value: each for key, each in pairs if isinstance(key, ast.Constant)}
                return st.fixed_dictionaries({str(key): self._shape(each) for key, each in keyed.items()})
            case ast.IfExp():
                return self._shape(node.body) | self._shape(node.orelse)
            case ast.Compare():
                return st.booleans()
            case ast.JoinedStr():
                return self._values.text({})
            case ast.BinOp(right=ast.Constant(value=int() | float())):
                return self._values.of({"type": "integer"}, "")
        self._is_vague = True
        if isinstance(node, ast.List | ast.ListComp):
            return st.lists(self._values.text({}), max_size=2)
        return self._values.of({"type": ["integer", "string"]}, "")


@dataclass(frozen=True)
class _Argument:
    """Stands where the source passes one of the call's arguments on."""

    name: str


def _filled(value: Any, args: Mapping[str, Any]) -> Any:
    if type(value) is dict:
        return {key: _filled(each, args) for key, each in value.items()}
    return args.get(value.name) if isinstance(value, _Argument) else value


def _keys_changed(statements: Sequence[ast.AST]) -> Iterator[object]:
    for node in (part for each in statements[:1] for part in ast.walk(each)):
        match node:
            case ast.Call(ast.Attribute(ast.Attribute(attr="state") | ast.Name(), "setdefault" | "update" | "set")):
                first = node.args[0] if node.args else None
                keys = first.keys if isinstance(first, ast.Dict) else [first]
                yield from (each.value for each in keys if isinstance(each, ast.Constant))
                yield from (each.arg for each in node.keywords)
            case ast.Subscript(slice=ast.Constant(value=key), ctx=ast.Store()):
                yield key


def _statements(function: Any) -> Iterator[ast.AST]:
    """Its own, and not those of the functions inside it."""
    try:
        waiting: list[ast.AST] = [*ast.parse(textwrap.dedent(inspect.getsource(hints.underlying(function)))).body]
    except (OSError, TypeError, SyntaxError):
        return
    for node in waiting:
        yield node
        inner = ast.iter_child_nodes(node)
        waiting += [each for each in inner if not isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.expr)]
