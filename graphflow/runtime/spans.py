"""The spans of one run, named as OpenTelemetry's GenAI conventions say.

A node's span ends with its record and not with its function, since a timeout, a wrong output or a conflict in state
fails it only afterwards. Parents come from the machine's frames, whichever task does the work.
"""

from __future__ import annotations

import traceback
from contextlib import AbstractContextManager
from typing import Any

from opentelemetry.trace import Span, StatusCode, Tracer, set_span_in_context, use_span
from pydantic_core import to_json

from graphflow.engine.records import Entered, Failed, Finished
from graphflow.engine.work import Execution
from graphflow.events import Usage
from graphflow.graph.model import Graph
from graphflow.runtime.outcome import Outcome
from graphflow.runtime.replay import RunState

Attributes = dict[str, Any]


class RunSpans:
    def __init__(self, tracer: Tracer, state: RunState, content: bool) -> None:
        self._tracer = tracer
        self._machine = state.machine
        self._content = content
        self._scope = state.scope
        self._usage = Usage()
        self._open: dict[Execution, list[Span]] = {}
        """Each has one span, but an agent that is a tool has the tool's and, inside it, the agent's."""
        self._failed_inside: dict[Execution, Failed] = {}
        scope, graph = state.scope, state.machine.layout.graph
        self._common = {"gen_ai.conversation.id": scope.session_id, "graphflow.run.id": scope.run_id}
        name, attributes = _invocation(graph, graph.name)
        self._run = self._start(name, attributes | {"graphflow.app": scope.settings.app}, None)

    def around(self, execution: Execution | None) -> Span:
        """The span that the execution's work goes under. What only holds a graph together has none of its own."""
        while execution and execution.site.node.plumbing and not execution.site.node.graph:
            execution = execution.frame.parent
        return self._spans(execution, execution.attempts + 1)[-1] if execution else self._run

    def note(self, execution: Execution, record: Finished | Entered | Failed) -> None:
        """The machine has just had this record."""
        if record.effects and record.effects.usage:
            self._usage += record.effects.usage
        if isinstance(record, Failed):
            for span in self._spans(execution, execution.attempts):
                self._mark_raised(span, record.error_type, record.message, record.error)
            self._end(execution, "retried" if record.verdict == "retry" else "failed")
            while record.verdict != "retry" and execution.frame.parent:
                execution = execution.frame.parent
                self._failed_inside[execution] = record
        elif isinstance(record, Entered):
            self.around(execution)
        elif execution in self._open or not execution.site.node.plumbing:
            self._conclude(self._spans(execution, execution.attempts + 1)[0], execution, record)
            self._end(execution, "done")
        for each in self._machine.interrupted:
            # One that a failure holds up is still in the machine; one that was cancelled is not.
            failure = self._failed_inside.get(each) if self._machine.find(each.key) else None
            if failure:
                for span in self._open.get(each, ()):
                    mark_failed(span, failure.error_type, failure.message)
            self._end(each, "failed" if failure else "cancelled")

    def fail(self, error: Exception) -> None:
        self._mark_raised(self._run, type(error).__name__, self._scope.mask(str(error)), error)

    def _mark_raised(self, span: Span, kind: str, message: str, error: BaseException | None) -> None:
        mark_failed(span, kind, message)
        if error is not None:
            stack = self._scope.mask("".join(traceback.format_exception(error)))
            span.record_exception(error, {"exception.message": message, "exception.stacktrace": stack})

    def close(self, outcome: Outcome | None) -> None:
        status = outcome.status if outcome and outcome.status != "running" else "interrupted"
        for execution in reversed(list(self._open)):
            self._end(execution, "cancelled" if status == "failed" else status)
        if outcome and status == "failed":
            mark_failed(self._run, type(outcome.cause).__name__ if outcome.cause else "RunError", outcome.message)
        # Not gen_ai.usage, which a backend would add to that of the model calls.
        totals = {f"graphflow.usage.{name}": count for name, count in self._usage if count}
        self._run.set_attributes({"graphflow.status": status, **totals})
        self._run.end()

    def _spans(self, execution: Execution, attempt: int) -> list[Span]:
        if execution not in self._open:
            site, node = execution.site, execution.site.node
            own = {
                "graphflow.node": site.name,
                "graphflow.node.kind": node.kind,
                "graphflow.execution": execution.id,
                "graphflow.attempt": attempt,
            }
            levels = [self._tool_call(execution)] if _tool_of(execution) else []
            if node.graph:
                levels.append(_invocation(node.graph, node.name))
            spans, parent = [], self.around(execution.frame.parent)
            for name, attributes in levels or [(f"node {node.name}", {})]:
                parent = self._start(name, attributes | own, parent)
                spans.append(parent)
            self._open[execution] = spans
        return self._open[execution]

    def _start(self, name: str, attributes: Attributes, parent: Span | None) -> Span:
        within = None if parent is None else set_span_in_context(parent)
        return self._tracer.start_span(name, within, attributes=present(self._common | attributes))

    def _end(self, execution: Execution, status: str) -> None:
        self._failed_inside.pop(execution, None)
        for span in reversed(self._open.pop(execution, [])):
            span.set_attribute("graphflow.status", status)
            span.end()

    def _tool_call(self, execution: Execution) -> tuple[str, Attributes]:
        tool, call = _tool_of(execution), execution.args.get("call")
        name = execution.site.node.name
        arguments = getattr(call, "args", None) if self._content else None
        return f"execute_tool {name}", {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.agent.name": getattr(call, "agent", None),
            "gen_ai.tool.name": name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.description": getattr(tool, "description", None) or None,
            "gen_ai.tool.call.id": getattr(call, "call_id", None),
            "gen_ai.tool.call.arguments": None if arguments is None else as_json(arguments),
        }

    def _conclude(self, span: Span, execution: Execution, record: Finished) -> None:
        if execution.site.waits:
            span.set_attribute("graphflow.waited", record.at - record.began)
        elif _tool_of(execution) and record.sent:
            result = record.sent[0][1]
            # The node is done, and the model is told of the error. The error's text is the tool's result.
            if kind := {"error": "ToolError", "invalid": "InvalidArguments"}.get(getattr(result, "outcome", "")):
                mark_failed(span, kind, None)
            if self._content:
                span.set_attribute("gen_ai.tool.call.result", as_json(getattr(result, "response", result)))


def _tool_of(execution: Execution) -> object:
    node = execution.site.node
    return node.meta.get("tool") or node.kind == "tool"


def _invocation(graph: Graph, name: str) -> tuple[str, Attributes]:
    operation = "invoke_agent" if graph.kind == "agent" else "invoke_workflow"
    # The conventions first named a workflow with an attribute of its own, and later with the agent's.
    workflow = None if graph.kind == "agent" else name
    attributes = {"gen_ai.operation.name": operation, "gen_ai.agent.name": name, "gen_ai.workflow.name": workflow}
    return f"{operation} {name}", attributes


def current(span: Span) -> AbstractContextManager[Span]:
    return use_span(span, record_exception=False, set_status_on_exception=False)


def mark_failed(span: Span, kind: str, message: str | None) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR, message or None)


def present(attributes: Attributes) -> Attributes:
    return {name: value for name, value in attributes.items() if value is not None}


def as_json(value: Any) -> str:
    """A span's attributes cannot nest, so the conventions have structured ones written as JSON."""
    try:
        return to_json(value, bytes_mode="base64", inf_nan_mode="strings", serialize_unknown=True).decode()
    except ValueError:  # such as half of a surrogate pair; a trace must not fail a run
        return to_json(ascii(value)).decode()
