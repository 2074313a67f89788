"""Generates what a tool could return and do, from its annotation and its source, without running it."""

from __future__ import annotations

import ast
import inspect
import textwrap
from collections.abc import Sequence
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


def code_of(tool: BaseTool) -> Any:
    return getattr(tool, "func", tool.run_async)


def as_response(value: Any) -> Any:
    """A result as JSON that the model and the callbacks get in the same form as the value itself."""
    plain = to_jsonable_python(value, bytes_mode="base64")
    return {"result": plain} if isinstance(plain, dict) and not isinstance(value, dict) else plain


class Results:
    """One tool's. It takes only the actions that its code names, and fails only if its code names `ToolError`."""

    def __init__(self, tool: BaseTool, values: Values) -> None:
        mentions = Mentions.of(code_of(tool))
        is_opaque = not mentions.names and not mentions.texts and not hasattr(tool, "func")
        self._texts = mentions.texts
        self._actions = [each for each in _ACTIONS if each in mentions.names and tool.takes_context]
        self._can_fail = is_opaque or "ToolError" in mentions.names
        returns = tool.returns
        self.is_guessed = returns in (Any, dict, list) or (get_origin(returns) is dict and get_args(returns)[1] is Any)
        """Whether its annotation leaves open what it returns."""
        made = _from_source(code_of(tool), values) if self.is_guessed else None
        if made is None:
            made = instances(dict[str, Any] if returns is Any else returns, values, f"{tool.name}.result")
        given = values.override(f"{tool.name}.result")
        self._strategy = made if given is None else given
        self.is_guessed &= given is None

    def draw(self, draw: Draw, choices: Choices, holders: Sequence[str]) -> dict[str, Any]:
        if self._can_fail and chance(draw, 1, 8):
            return {"error": "It did not work."}
        outcome = {"result": as_response(draw(self._strategy))}
        if self._actions and chance(draw, 1, 2):
            action = pick(draw, self._actions)
            if action != "transfer_to_agent":
                outcome[action] = True
            elif holders:
                named = [each for each in holders if each in self._texts]
                outcome[action] = choices.pick(draw, named or holders, lambda name: [name])
        return outcome


def _from_source(function: Any, values: Values) -> SearchStrategy[Any] | None:
    """The dicts that its `return` statements spell out, with any value where they compute one."""
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(hints.underlying(function))))
    except (OSError, TypeError, SyntaxError):
        return None
    returned = [each.value for each in ast.walk(tree) if isinstance(each, ast.Return) and each.value]
    options = [_shape(each, values) for each in returned if isinstance(each, ast.Dict | ast.Constant | ast.JoinedStr)]
    return st.one_of(options) if options else None


def _shape(node: ast.expr, values: Values) -> SearchStrategy[Any]:
    match node:
        case ast.Constant(value=str() | int() | float() | None as value):
            return st.just(value)
        case ast.Dict():
            pairs = zip(node.keys, node.values, strict=True)
            keyed = {key.value: each for key, each in pairs if isinstance(key, ast.Constant)}
            return st.fixed_dictionaries({str(key): _shape(each, values) for key, each in keyed.items()})
        case ast.IfExp():
            return _shape(node.body, values) | _shape(node.orelse, values)
        case ast.Compare():
            return st.booleans()
        case ast.JoinedStr():
            return values.text({})
        case ast.List() | ast.ListComp():
            return st.lists(values.text({}), max_size=2)
    return values.of({"type": ["integer", "string"]}, "")
