"""`Prompter`: makes an agent's requests. All that does not change from call to call is put together once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from graphflow.agents import templates
from graphflow.agents.callbacks import awaitable
from graphflow.agents.context import InvocationContext
from graphflow.agents.errors import AgentError
from graphflow.agents.examples import BaseExampleProvider, render_examples
from graphflow.agents.tools.base import BaseTool
from graphflow.agents.tools.provider import ProviderTool
from graphflow.resources.deferred import types

if TYPE_CHECKING:
    from graphflow.agents.tree import Member

_PLAN = (
    "Do not answer or call a tool yet. First write a short numbered plan for answering the user's latest message, "
    "naming the tools that each step needs."
)
_WRITE_CODE = (
    "You can run Python. To do so, end your reply with one ```python code block that prints what you want to see; "
    "the next message will hold its output. Files that it writes in its working folder are kept. "
    "Your final answer must have no such block."
)


class Prompter:
    def __init__(self, member: Member, tools: Sequence[BaseTool], targets: Sequence[Member], plans: bool) -> None:
        agent = member.agent
        self._member, self._tools, self._plans = member, tools, plans
        self._static = static_text(agent.static_instruction)
        self._given = [each for each in (member.global_instruction, agent.instruction) if each]
        self._provider = agent.examples if isinstance(agent.examples, BaseExampleProvider) else None
        self._is_constant = self._provider is None and all(
            isinstance(each, str) and templates.is_constant(each) for each in self._given
        )
        executor = agent.code_executor
        self._own = [
            f'You are the agent "{agent.name}".'
            + (f" Your description: {agent.description}" * bool(agent.description)),
            _transfer_guide(member, targets),
            render_examples(agent.examples) if isinstance(agent.examples, Sequence) else "",
            _WRITE_CODE if executor and not executor.is_built_in else "",
            _PLAN if plans else "",
        ]
        self._configs: dict[frozenset[Any], types.GenerateContentConfig] = {}

    async def config(self, context: InvocationContext) -> types.GenerateContentConfig:
        """It may be shared with other calls: copy it before a callback sees it."""
        supplied = frozenset(context.binding.supplies.resources)
        config = self._configs.get(supplied)
        if config is None:
            config = self._base(supplied)
            if self._is_constant:
                config.system_instruction = await self._instruction(context)
            self._configs[supplied] = config
        if self._is_constant:
            return config
        return config.model_copy(update={"system_instruction": await self._instruction(context)})

    async def _instruction(self, context: InvocationContext) -> str:
        texts = [self._static]
        for each in self._given:
            text = templates.expand(each, context) if isinstance(each, str) else await awaitable(each)(context)
            if not isinstance(text, str):
                raise AgentError(f"the instruction of {context.agent_name} returned {type(text).__name__}, not a text")
            texts.append(text)
        if self._provider:
            texts.append(render_examples(await awaitable(self._provider.get_examples)(context.user_message.text)))
        return "\n\n".join(filter(None, (*texts, *self._own)))

    def _base(self, supplied: frozenset[Any]) -> types.GenerateContentConfig:
        agent = self._member.agent
        config = types.GenerateContentConfig.model_validate(agent.generate_content_config or {}).model_copy(deep=True)
        tools: list[Any] = []
        if self._tools:
            tools.append(types.Tool(function_declarations=[each.declaration(supplied) for each in self._tools]))
            if self._plans:
                calling = types.FunctionCallingConfig(mode=types.FunctionCallingConfigMode.NONE)
                config.tool_config = types.ToolConfig(function_calling_config=calling)
        if agent.code_executor and agent.code_executor.is_built_in and not self._plans:
            tools.append(types.Tool(code_execution=types.ToolCodeExecution()))
        tools += [types.Tool.model_validate({each.name: {}}) for each in agent.tools if isinstance(each, ProviderTool)]
        config.tools = tools or None
        if agent.output_schema and not self._plans:
            config.response_json_schema = agent.output_schema.model_json_schema()
            config.response_mime_type = "application/json"
        return config


def static_text(instruction: object) -> str:
    """Raises `ModelError` if there is more than text in it."""
    if instruction is None or isinstance(instruction, str):
        return instruction or ""
    from graphflow.models.config import paragraphs  # it imports google.genai

    return paragraphs(instruction)


def _transfer_guide(member: Member, targets: Sequence[Member]) -> str:
    if not targets:
        return ""
    lines = [
        f"- {each.name}{' (your parent)' * (each is member.parent)}: {each.agent.description}".removesuffix(": ")
        for each in targets
    ]
    guide = "If one of these agents suits the user's request better than you, call transfer_to_agent with its name:"
    return "\n".join([guide, *lines])
