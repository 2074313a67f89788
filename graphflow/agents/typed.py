"""Gives the compiler's own node functions the annotations that fit the agent at hand."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable
from functools import partial, reduce
from typing import Any

_KEYWORD = inspect.Parameter.KEYWORD_ONLY


def union(types: Iterable[Any]) -> Any:
    return reduce(operator.or_, types)


def typed(
    func: Callable[..., Any], returns: Iterable[Any], *extra: inspect.Parameter, **takes: Any
) -> Callable[..., Any]:
    """`func` as a node that takes these parameters and returns one of these types: only those exits become edges."""
    node = partial(func)
    parameters = [inspect.Parameter(name, _KEYWORD, annotation=annotation) for name, annotation in takes.items()]
    signature = inspect.Signature([*parameters, *extra], return_annotation=union(returns))
    vars(node)["__signature__"] = signature
    return node
