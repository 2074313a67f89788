"""`@step` and `step.call`: they mark what a workflow's nodes are made from."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack, overload

from graphflow.graph import hints
from graphflow.graph.model import Flow
from graphflow.graph.options import FrontEndOptions, NodeOptions
from graphflow.graph.text import Label

Method = TypeVar("Method", bound=Callable[..., Any])
_MARK = "__graphflow_step__"


class StepOptions(NodeOptions, total=False):
    max_executions_per_run: int | None
    """Another name for `max_executions`."""


@dataclass(frozen=True, slots=True)
class Call:
    """A flow that is a step of a workflow."""

    flow: Flow
    options: FrontEndOptions


def options_of(member: Any) -> FrontEndOptions | None:
    """The node options of a class's attribute, if it is a step."""
    if isinstance(member, Call):
        return member.options
    function = member.__func__ if isinstance(member, staticmethod | classmethod) else member
    options = getattr(member, _MARK, None) or getattr(function, _MARK, None)
    return options if isinstance(options, dict) else None  # type: ignore[return-value]


def _node_options(name: Label | None, given: StepOptions, *functions: Any) -> FrontEndOptions:
    options: Any = {"label": name, **given}
    if "max_executions_per_run" in options:
        options["max_executions"] = options.pop("max_executions_per_run")
    options["scopes"] = [
        scope for function in functions if callable(function) for scope in hints.local_scopes(function)
    ]
    typed: FrontEndOptions = options
    return typed


class _Step:
    """Marks a method as a step. The node is named after the method; `name` and `description` are its labels.

    The method is returned as it is, so a unit test can call it directly.
    """

    @overload
    def __call__(self, name: Method, /) -> Method: ...

    @overload
    def __call__(self, name: Label | None = None, **options: Unpack[StepOptions]) -> Callable[[Method], Method]: ...

    def __call__(self, name: Any = None, **options: Unpack[StepOptions]) -> Any:
        def mark(method: Method, label: Label | None = name) -> Method:
            described: StepOptions = {"description": inspect.cleandoc(method.__doc__ or "") or None, **options}
            setattr(method, _MARK, _node_options(label, described, method))
            return method

        return mark(name, None) if callable(name) or isinstance(name, classmethod) else mark

    def call(self, flow: Flow, *, name: Label | None = None, **options: Unpack[StepOptions]) -> Call:
        """Make an agent or another workflow a step: `research = step.call(agent, input=ask, output=read)`."""
        node_options = _node_options(name, options, options.get("input"), options.get("output"))
        return Call(flow, {**node_options, "source": hints.caller()})


step = _Step()
