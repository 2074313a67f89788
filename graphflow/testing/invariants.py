"""Invariants: the helpers that state the usual ones, and the judging of any of them against a trace."""

from __future__ import annotations

import re
import traceback
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import partial
from typing import Any

from pydantic import BaseModel

from graphflow.events import ControlEvent, Expired
from graphflow.graph.model import Graph, Node
from graphflow.graph.text import suggestion, type_names
from graphflow.testing.errors import CheckError, Violation, is_discard, is_failure
from graphflow.testing.names import name_of, nodes_named
from graphflow.testing.story import shown
from graphflow.testing.trace import Call, Trace

Named = Any
"""A node's name, or the function, tool or flow that it is named after. A rule keeps the name."""
Where = Callable[[Call], object] | None
Per = str | Callable[[Call], Any] | None
_YES_FIELDS = ("approved", "approve", "accepted", "confirmed", "granted", "allowed", "ok", "yes")
_YES_OR_NO = re.compile(
    r"((?P<yes>Approved?|Accept(ed)?|Confirmed)|Reject(ed)?|Deny|Denied|Declined?|Refused?)(Event)?"
)


class Rule(ABC):
    """An invariant that knows its nodes, so that it can be checked against the graph, and perhaps proved."""

    name: Named
    where: Where = None
    per: Per = None

    def __post_init__(self) -> None:
        for key in vars(self).keys() & {"first", "name", "after"}:
            vars(self)[key] = name_of(vars(self)[key])

    def __call__(self, trace: Trace) -> None:
        self.validate(trace.graph)
        if (problem := self.problem(trace)) is not None:
            raise AssertionError(problem)

    @abstractmethod
    def problem(self, trace: Trace) -> str | None:
        """What is wrong, if anything."""

    def is_exercised(self, trace: Trace) -> bool:
        return bool(self.calls(trace))

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def predicates(self) -> list[Any]:
        return [self.where]

    def validate(self, graph: Graph) -> None:
        """Raises `CheckError` for a name that is not in the graph."""
        key = Rule, self.names, self.per if isinstance(self.per, str) else None
        if key in graph.cache:
            return
        nodes = {full: node for full, node, _ in graph.walk()}
        for name in self.names:
            for full in nodes_named(graph, name):
                known = _argument_names(nodes[full])
                if isinstance(self.per, str) and self.per not in known:
                    raise CheckError(
                        f"{self}: {full} has no argument or field {self.per!r}. {suggestion(self.per, known)}"
                    )
        graph.cache[key] = True

    def calls(self, trace: Trace) -> list[Call]:
        return [each for each in trace.calls(self.name) if self.where is None or self.where(each)]

    def group(self, call: Call) -> Any:
        if not isinstance(self.per, str):
            return self.per and self.per(call)
        if self.per in call.args and not isinstance(call.args[self.per], ControlEvent):
            return call.args[self.per]
        found = _values_of(self.per, list(call.args.values()))
        return found[0] if found else call.args.get(self.per)

    def _for(self, call: Call) -> str:
        if self.per is None:
            return ""
        return (
            f" for {self.per}={shown(self.group(call))}"
            if isinstance(self.per, str)
            else f" for {shown(self.group(call))}"
        )

    def __repr__(self) -> str:
        values = dict(vars(self))
        leading = [repr(values.pop(key)) for key in ("first", "name", "times") if key in values]
        named = [f"{key}={getattr(each, '__name__', None) or repr(each)}" for key, each in values.items() if each]
        return f"{type(self).__name__}({', '.join(leading + named)})"


@dataclass(frozen=True, repr=False, eq=False)
class before(Rule):
    """Whenever `name` runs, `first` has finished earlier in the session; with `per`, for the same value."""

    first: Named
    name: Named
    per: Per = None
    where: Where = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.first, self.name

    def problem(self, trace: Trace) -> str | None:
        earlier = trace.calls(self.first)
        for call in self.calls(trace):
            if not any(each.order < call.order and self.group(each) == self.group(call) for each in earlier):
                return f"{self.name} ran{self._for(call)} before {self.first} had"
        return None


@dataclass(frozen=True, repr=False, eq=False)
class _After(Rule):
    """A rule about `name`, which `after` narrows to what follows another node."""

    name: Named
    after: Named = None
    per: Per = None
    where: Where = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name,) if self.after is None else (self.name, self.after)


class never(_After):
    """`name` never runs; with `after`, never once that node has; with `where`, never with such a call."""

    def problem(self, trace: Trace) -> str | None:
        for call in self.calls(trace):
            if self.after is None:
                return f"{self.name} ran{f' on {shown(dict(call.args))}' if self.where else ''}"
            if any(
                each.order < call.order and self.group(each) == self.group(call) for each in trace.calls(self.after)
            ):
                return f"{self.name} ran{self._for(call)} after {self.after}"
        return None

    def is_exercised(self, trace: Trace) -> bool:
        subject = self.after or (self.where and self.name)
        return not subject or bool(trace.calls(subject))


class eventually(_After):
    """Every run that completes has run `name`; with `after`, has run it later than each execution of that node.

    A run that fails, escalates or is left waiting is not held to this, nor is one in which `name` itself failed.
    """

    def problem(self, trace: Trace) -> str | None:
        if not self.is_exercised(trace):
            return None
        own = [each for each in self.calls(trace) if each.turn == len(trace.runs)]
        if self.after is None:
            return None if own else f"the run completed without {self.name}"
        for call in trace.calls(self.after):
            is_followed = any(each.order > call.order and self.group(each) == self.group(call) for each in own)
            if call.turn == len(trace.runs) and not is_followed:
                return f"the run completed, and {self.name} never followed {self.after}{self._for(call)}"
        return None

    def is_exercised(self, trace: Trace) -> bool:
        turn = len(trace.runs)
        tried = trace.calls(self.name, unfinished=True)
        if trace.status != "completed" or any(each.turn == turn and each.error for each in tried):
            return False
        return self.after is None or any(each.turn == turn for each in trace.calls(self.after))


@dataclass(frozen=True, repr=False, eq=False)
class at_most(Rule):
    """`name` runs at most so many `times` in the session; with `per`, for each value of that argument or field."""

    name: Named
    times: int
    per: Per = None
    where: Where = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if type(self.times) is not int or self.times < 0:
            raise CheckError(f"at_most takes a node's name and then a whole number, not {self.times!r}")

    def problem(self, trace: Trace) -> str | None:
        calls = self.calls(trace)
        groups = [self.group(each) for each in calls]
        for call, group in zip(calls, groups, strict=True):
            if (count := groups.count(group)) > self.times:
                return f"{self.name} ran {count} time{'s' * (count > 1)}{self._for(call)}"
        return None


@dataclass(frozen=True, repr=False, eq=False)
class approved(Rule):
    """`name` runs only on a person's yes: a tool on its own confirmation, a step after an answer that led to it.

    `by` says which answers are a yes, as a class or a predicate. By default it is one with a true field such as
    `approved` or `ok`, or one of a class such as `Approve`.
    """

    name: Named
    by: type[ControlEvent] | Callable[[Any], object] | None = None
    where: Where = None

    @property
    def predicates(self) -> list[Any]:
        return [self.where, self.by]

    def problem(self, trace: Trace) -> str | None:
        for call in self.calls(trace):
            if call.call_id is None:
                answers = [each for each in call.ancestors() if _is_answer(each) and each.order < call.order]
                answers = _standing(answers)
            else:
                asked = (each for each in trace.executions if _is_answer(each) and each.turn == call.turn)
                answers = [each for each in asked if getattr(each.args["request"], "call_id", None) == call.call_id]
            if not any(self._is_yes(each) for each in answers):
                given = f" (the answer was {shown(answers[-1].result)})" if answers else ""
                return f"{self.name} ran without approval{given}"
        return None

    def _is_yes(self, call: Call) -> bool:
        answer = call.result
        if self.by is not None:
            return (
                isinstance(answer, self.by)
                if isinstance(self.by, type)
                else not isinstance(answer, Expired) and bool(self.by(answer))
            )
        if isinstance(answer, Expired):
            return False
        own = type(answer).model_fields
        if flag := next((each for each in _YES_FIELDS if each in own and own[each].annotation is bool), None):
            return bool(getattr(answer, flag))
        if named := _YES_OR_NO.fullmatch(type(answer).__name__):
            return bool(named["yes"])
        kinds = [each for outlet in call.spec.outlets for each in outlet.types if each is not Expired]
        raise CheckError(
            f"{self}: it is not clear which {type_names(kinds)} is a yes. Say so, with a class or a predicate: "
            f"approved({self.name!r}, by={kinds[0].__name__})"
        )


def _values_of(field: str, level: list[Any]) -> list[Any]:
    """The shallowest values of that name inside events, models, dataclasses and dicts. A list of them gives a list."""
    found: list[Any] = []
    deeper: list[Any] = []
    for each in level:
        if isinstance(each, Mapping):
            found += [each[field]] if field in each else []
            deeper += each.values()
        elif isinstance(each, BaseModel) or is_dataclass(each) or hasattr(each, "_fields"):
            found += [getattr(each, field)] if hasattr(each, field) else []
            deeper += [getattr(each, name) for name in _field_names(each)]
        elif isinstance(each, list | tuple) and (inner := _values_of(field, list(each))):
            deeper.append({field: inner})
    return found or (_values_of(field, deeper) if deeper else [])


def _field_names(record: Any) -> Iterable[str]:
    if isinstance(record, BaseModel):
        return type(record).model_fields
    return [each.name for each in fields(record)] if is_dataclass(record) else record._fields


def _is_answer(call: Call) -> bool:
    return call.spec.body is None and call.spec.graph is None and call.outcome == "done"


def _standing(answers: list[Call]) -> list[Call]:
    """Without those that a later round asked again. The answers for a fan-out's items do not replace each other."""
    standing: list[Call] = []
    replaced: set[Call] = set()
    for answer in sorted(answers, key=lambda each: -each.order):
        if answer not in replaced:
            standing.append(answer)
            replaced.update(each for each in answer.ancestors() if each.node == answer.node)
    return standing[::-1]


def _argument_names(node: Node) -> list[str]:
    if tool := node.meta.get("tool"):
        schema: Mapping[str, Any] = tool.schema()
        nested = (key for each in schema.get("$defs", {}).values() for key in each.get("properties", ()))
        return [*schema.get("properties", ()), *nested]
    names = (name for port in node.inputs for each in port.types for name in (*each.model_fields, *_properties(each)))
    return list(dict.fromkeys([*names, *(port.name for port in node.inputs)]))


def _properties(cls: type) -> list[str]:
    own = (base for base in cls.__mro__ if issubclass(base, ControlEvent))
    return [name for base in own for name, each in vars(base).items() if isinstance(each, property)]


def title_of(invariant: object) -> str:
    if isinstance(invariant, partial):
        return title_of(invariant.func)
    return getattr(invariant, "__name__", None) or repr(invariant)


def judge(invariants: Sequence[Callable[[Trace], object]], trace: Trace, exercised: set[int]) -> Violation | None:
    """The first that fails. Adds the indices of those that had something to judge to `exercised`."""
    for index, invariant in enumerate(invariants):
        trace.lookups.clear()
        title, cause = title_of(invariant), None
        try:
            verdict = invariant(trace)
            if hasattr(verdict, "__await__"):
                getattr(verdict, "close", lambda: None)()
                raise CheckError(f"the invariant {title} is async; make it a plain function")
            if isinstance(verdict, Iterator) or callable(verdict):  # these are always true
                raise CheckError(
                    f"the invariant {title} returned a {type(verdict).__name__}, which is neither true nor false. "
                    'Give helpers as they are, as in invariants=[never("refund")], and put all(...) round a generator.'
                )
            problem = None if verdict is None or verdict is NotImplemented or verdict else f"it returned {verdict!r}"
        except CheckError:
            raise
        except BaseException as error:
            if is_discard(error) or (not isinstance(error, Exception) and not is_failure(error)):
                raise
            if type(error).__module__ == "hypothesis.errors":  # such as from `target`, which a story would call twice
                raise CheckError(
                    f"the invariant {title} uses Hypothesis in a way that check cannot: {error}"
                ) from error
            is_verdict = isinstance(invariant, Rule) and isinstance(error, AssertionError)
            problem, cause = _explained(error, trace), None if is_verdict else error
        if problem is not None:
            return Violation("invariant", str(index), f"{title} does not hold: {problem}", cause)
        if isinstance(invariant, Rule):
            is_exercised = index in exercised or invariant.is_exercised(trace)
        else:
            is_exercised = verdict is not NotImplemented and (not trace.lookups or any(trace.lookups))
        if is_exercised:
            exercised.add(index)
    return None


def _explained(error: BaseException, trace: Trace) -> str:
    if isinstance(error, AssertionError) or is_failure(error):
        return str(error) or traceback.extract_tb(error.__traceback__)[-1].line or "an assertion failed"
    text = f"it raised {error!r}"
    if trace.status not in ("completed", "escalated"):
        text += f" (invariants also see runs that did not complete, and this one is {trace.status})"
    return text
