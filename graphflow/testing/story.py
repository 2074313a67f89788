"""Puts a story into words."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from graphflow.events import UserMessageEvent

if TYPE_CHECKING:
    from graphflow.agents.events import ToolResultEvent
    from graphflow.testing.trace import Call

_MAX_VALUE = 160
_MAX_LINES = 40
_LOOP_SHOWN = 6


class Line:
    """A line that is worded only if it is read, since nearly all stories pass."""

    __slots__ = ("_parts", "_word")

    def __init__(self, word: Callable[..., str], *parts: Any) -> None:
        self._word = word
        self._parts = parts

    def __str__(self) -> str:
        return self._word(*self._parts)


def shown(value: Any) -> str:
    text = _spelled(value)
    return text if len(text) <= _MAX_VALUE else f"{text[: _MAX_VALUE - 3]}..."


def _spelled(value: Any) -> str:
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        given = ((name, each) for name, each in value if name in value.model_fields_set or each != fields[name].default)
        name = type(value).__name__.partition("[")[0]
        return f"{name}({', '.join(f'{key}={_spelled(each)}' for key, each in given)})"
    if type(value) is list:
        return f"[{', '.join(map(_spelled, value[:20]))}]"
    return repr(value).removeprefix("datetime.")


def spelled_call(name: str, args: Any) -> str:
    if not isinstance(args, Mapping):
        return f"{name}({shown(args)})"
    return f"{name}({', '.join(f'{key}={shown(value)}' for key, value in args.items())})"


def of_start(event: Any, turn: int) -> str:
    if type(event) is UserMessageEvent and not event.attachments and not event.locale:
        return f"The user {'then ' * (turn > 1)}says {shown(event.text)}."
    return f"{'Another' if turn > 1 else 'A'} run starts with {shown(event)}."


def is_worth_telling(call: Call) -> bool:
    """What only holds a graph together is left out, and so is a transfer, which the model's line has."""
    node = call.spec
    if "tool" in node.meta:
        return call.outcome != "done" or node.meta["tool"].name != "transfer_to_agent"
    if node.graph is not None:
        return node.output_adapter is not None and "member" not in node.graph.meta
    return not node.plumbing


def of_tool(call: Call, result: ToolResultEvent) -> str:
    given = spelled_call("", call.args)
    if call.outcome == "refused":
        return f"is not run on {given}; the model is told {shown(result.response)}"
    actions = [", and escalates"] * result.escalate + [f", and transfers to {result.transfer}"] * bool(result.transfer)
    return f"runs on {given} and gives {shown(result.response)}{''.join(actions)}"


def of_reply(reply: Mapping[str, Any]) -> str:
    if calls := reply.get("calls"):
        return f"calls {' and '.join(spelled_call(name, args) for name, args in calls)}"
    return f"says {shown(reply.get('text', reply.get('json')))}"


def of_call(call: Call, notes: Sequence[str], others: Sequence[Call]) -> str:
    if call.told is not None:
        what = str(call.told)
    elif call.spec.body is None and call.spec.graph is None:
        what = f"is answered with {shown(call.result)}"
    elif isinstance(call.result, tuple):
        what = f"returns {' and '.join(map(shown, call.result))}"
    else:
        what = f"returns {shown(call.result)}"
    # Executions that were ready together are told apart by their inputs.
    siblings = (each for each in others[:_MAX_LINES] if each is not call and each.node == call.node)
    has_sibling = (
        call.told is None
        and call.spec.body
        and any(each.causes == call.causes and each.turn == call.turn for each in siblings)
    )
    given = f", given {' and '.join(map(shown, call.args.values()))}," if has_sibling else ""
    return f"{call.node}{given} {what}{_aside(notes)}."


def of_failure(call: Call, error_type: str, message: str, will_retry: bool, notes: Sequence[str]) -> str:
    error = f"{error_type}: {textwrap.shorten(message, _MAX_VALUE, placeholder='...')}".rstrip(": ")
    given = f" on {' and '.join(map(shown, call.args.values()))}" if call.spec.kind == "step" and call.args else ""
    return f"{call.node} fails{given} with {error}{_aside([*notes, *['will be retried'] * will_retry])}."


def _aside(notes: Sequence[str]) -> str:
    return f" ({'; '.join(notes)})" if notes else ""


def cut_loop(happenings: list[Any], length: int) -> None:
    """Tell only the beginning and the end of the last `length` steps, which went round until a limit."""
    first = max(len(happenings) - length, 1) + _LOOP_SHOWN
    if (hidden := len(happenings) - 1 - first) > 1:
        happenings[first:-1] = [f"... and so on, for {hidden:,} more steps ..."]


def numbered(steps: Sequence[str]) -> str:
    width = len(str(len(steps)))
    lines = [f"  {number:>{width}}. {step}" for number, step in enumerate(steps, 1)]
    if len(lines) > _MAX_LINES:
        lines[12:-4] = [f"  {'':>{width}}  ... {len(lines) - 16:,} more steps ..."]
    return "\n".join(lines)
