"""Wires an LLM agent: its model, its tools, the node that gathers their results, and its exits."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from graphflow.agents import model_node, turns
from graphflow.agents.code.node import run_code
from graphflow.agents.context import InvocationContext
from graphflow.agents.error_nodes import handle_model
from graphflow.agents.events import CodeEvent, Done, ToolCallEvent, ToolResultEvent, TransferEvent, Turn
from graphflow.agents.failures import NodeFunction, followed
from graphflow.agents.prompts import Prompter
from graphflow.agents.tools.transfer import TransferTool, settle_transfers
from graphflow.agents.tools.wiring import ToolWiring
from graphflow.agents.typed import typed
from graphflow.events import ControlEvent, EscalationEvent
from graphflow.graph.model import END
from graphflow.graph.options import FrontEndOptions
from graphflow.graph.policy import Retry
from graphflow.models import MODEL_RETRY, ModelError

if TYPE_CHECKING:
    from graphflow.agents.flow_builder import FlowBuilder
    from graphflow.agents.tree import Member


def add_model_loop(builder: FlowBuilder, targets: Sequence[Member]) -> str:
    """`targets` are those to offer a transfer to. Returns the name of the first node."""
    member, agent = builder.member, builder.agent
    tools = [*member.tools, TransferTool([each.name for each in targets])] if targets else member.tools
    executor = agent.code_executor if agent.code_executor and not agent.code_executor.is_built_in else None
    common: FrontEndOptions = {"source": agent.source, "scopes": (), "meta": {"agent": agent}}
    as_model: FrontEndOptions = {**common, "kind": "llm", "retry": _retry(agent.retry), "timeout": agent.timeout}
    as_model["meta"] = {"agent": agent, "model": member.model}

    def add_llm(name: str, func: NodeFunction, prompter: Prompter, outputs: list[Any]) -> None:
        run: NodeFunction = partial(func, prompter)
        run = followed(run) if member.hooks.on_model_error else run
        builder.add_node(typed(run, outputs, event=Turn, context=InvocationContext), name, **as_model)
        if member.hooks.on_model_error:
            handle_model(builder, name, func, prompter, outputs)

    first = model = builder.free_name("model")
    if agent.planning:
        first = builder.free_name("plan")
        add_llm(first, model_node.plan, Prompter(member, tools, targets, True), [Turn])
        builder.add_edge(first, model)
    outputs: list[Any] = [list[ToolCallEvent], Done]
    outputs += [Turn] * bool(agent.output_schema) + [CodeEvent] * bool(executor)
    add_llm(model, model_node.reply, Prompter(member, tools, targets, False), outputs)
    builder.add_edge(model, END, on=Done)
    if agent.output_schema:
        builder.add_edge(model, model, on=Turn, possible=True)
    if executor:
        code = builder.free_name("code")
        runner = typed(partial(run_code, executor), [Turn], event=CodeEvent, context=InvocationContext)
        builder.add_node(runner, code, **common | {"kind": "code", "meta": {"agent": agent, "executor": executor}})
        builder.add_edge(model, code, on=CodeEvent).add_edge(code, model)

    acts = member.reaches_actions or (bool(targets) and member.hooks.sees_tools)
    skips = any(tool.skip_summarization for tool in tools)
    can_end = acts or skips or bool(targets)
    takes = {"results": list[ToolResultEvent], **({"context": InvocationContext} if acts or targets else {})}
    node = typed(partial(_gather, agent.output_schema), [Turn, Done] if can_end else [Turn], **takes)
    gather = builder.add_helper(node, "gather")
    ToolWiring(builder, tools, model, gather).add_all()
    builder.add_edge(gather, model, on=Turn, possible=all(tool.skip_summarization for tool in member.tools))
    if can_end:
        builder.add_edge(gather, END, on=Done, possible=not (skips or targets))
    if acts:
        builder.may_end_with(EscalationEvent, possible=True)
    if targets or (acts and member.holders):
        builder.may_end_with(TransferEvent, possible=not targets)
    return first


def _retry(retry: int | Retry | None) -> Retry:
    if isinstance(retry, int):
        return replace(
            MODEL_RETRY, attempts=retry, on=lambda error: not isinstance(error, ModelError) or error.transient
        )
    return retry or MODEL_RETRY


async def _gather(
    schema: type[BaseModel] | None, results: list[ToolResultEvent], context: InvocationContext | None = None
) -> ControlEvent:
    """It has a `context` if the agent can transfer."""
    if len(results) > 1:
        results = sorted(results, key=lambda each: each.index)
    for each in results:
        if each.escalate:
            if context:
                settle_transfers(context, results, None)
            return Done(escalate=_reason(each))
    for each in results:
        if each.transfer:
            if context:
                settle_transfers(context, results, each.transfer)
            return Done(transfer=each.transfer)
    for each in results:
        if each.skip_summarization and (not schema or turns.fits(schema, each.response)):
            return Done(result=each.response)
    return turns.TURN


def _reason(result: ToolResultEvent) -> str:
    given = (result.response.get(key) for key in ("reason", "result", "message", "error"))
    return next(
        (each for each in given if each and isinstance(each, str)), f"{result.agent} escalated in {result.tool}"
    )
