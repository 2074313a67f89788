"""What takes the place of models, tools and code executors in a story."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, Any

from hypothesis.strategies import SearchStrategy
from pydantic_core import from_json, to_json

from graphflow.agents.code.base import CodeResult
from graphflow.agents.errors import ToolError
from graphflow.agents.stand_in import StandIn
from graphflow.engine.activation import Activation
from graphflow.models import BaseLlm, LlmRequest, LlmResponse
from graphflow.testing import story
from graphflow.testing.choices import Choices, Draw, chance, pick
from graphflow.testing.errors import CheckError
from graphflow.testing.faults import FAULTY_STORIES, Faults
from graphflow.testing.names import is_agents_model
from graphflow.testing.replies import Replier, reply_of, response_of
from graphflow.testing.results import Results, as_response
from graphflow.testing.scripted import ScriptedModel, ScriptExhausted
from graphflow.testing.trace import Call

if TYPE_CHECKING:
    from graphflow.agents.context import ToolContext
    from graphflow.agents.tools.base import BaseTool
    from graphflow.testing.rig import Rig


@dataclass(slots=True)
class Attempt:
    """The call of a node's function that is under way in this task."""

    call: Call
    activation: Activation
    replies: int = 0
    results: Results | None = None
    """What made up its tool's result."""


current: ContextVar[Attempt] = ContextVar("attempt")


class GeneratedModel(BaseLlm):
    def __init__(self, rig: Rig, choices: Choices) -> None:
        self.model = "generated"
        self._rig = rig
        self._choices = choices
        self._replier = Replier(rig.schemas, choices)

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        attempt = current.get()
        call = attempt.call
        attempt.replies += 1
        is_agent = is_agents_model(call.spec)
        member = attempt.activation.execution.site.layout.graph.meta.get("member") if is_agent else None

        def choose(draw: Draw) -> dict[str, Any]:
            # An agent's node fails as a whole, but a step may catch its model's failure.
            if (
                not is_agent
                and self._rig.faults
                and self._choices.mood("faults", FAULTY_STORIES)
                and chance(draw, 1, 6)
            ):
                return {"error": pick(draw, (400, 503))}
            reply = self._replier.draw(draw, llm_request, member)
            self._replier.remember(reply)
            return reply

        number = f" {attempt.replies}" if attempt.replies > 1 else ""
        reply = self._choices.value(f"{call.label} reply{number}", choose)
        call.is_generated = True
        if is_agent:
            call.told = story.Line(story.of_reply, reply)
        elif "error" not in reply:
            call.notes.append(f"its model {story.of_reply(reply)}")
        yield response_of(reply)


class ReplayedScript(BaseLlm):
    """Starts a test's script anew in each story. A call that a fault or a crash repeats gets the same reply again."""

    def __init__(self, script: ScriptedModel, positions: dict[Any, int], faults: Faults) -> None:
        self.model = script.model
        self._script = script
        self._positions = positions
        self._faults = faults
        self._errors: Counter[str] = Counter()

    async def generate_content_async(
        self, llm_request: LlmRequest, stream: bool = False
    ) -> AsyncGenerator[LlmResponse, None]:
        attempt = current.get()
        call = attempt.call
        key = call.label, attempt.replies, self._errors[call.label]
        try:
            reply = await self.reply_at(self._positions.setdefault(key, len(self._positions)), llm_request)
        except ScriptExhausted as error:
            raise CheckError(f"{error} Each story starts it anew, and it must last for all turns.") from None
        except Exception as error:
            if self.is_scripted(error):
                self._errors[call.label] += 1
                self._faults.own(error)
            raise
        attempt.replies += 1
        if is_agents_model(call.spec):
            call.told = story.Line(story.of_reply, reply_of(reply))
        yield reply

    async def reply_at(self, position: int, request: LlmRequest) -> LlmResponse:
        return self._script.reply_at(position, request)

    def is_scripted(self, error: Exception) -> bool:
        """Whether it is a failure that the test asked for. A failed assertion on the request is not."""
        return not isinstance(error, AssertionError)


class GeneratedTools(StandIn):
    def __init__(self, rig: Rig, choices: Choices) -> None:
        self._rig = rig
        self._choices = choices

    async def call_tool(
        self, tool: BaseTool, args: dict[str, Any], context: ToolContext, proceed: Callable[[], Awaitable[Any]]
    ) -> Any:
        rig, choices, attempt = self._rig, self._choices, current.get()
        call = attempt.call
        call.args = args
        fake = rig.fakes.get(call.node, ...)
        if call.node in rig.real_tools:
            return await rig.for_real(proceed)
        if isinstance(fake, SearchStrategy):
            outcome = choices.value(f"{call.label} gives", lambda draw: {"result": as_response(draw(fake))})
        elif fake is not ...:
            return await call_fake(fake, args, {"tool_context": context})
        else:
            holders = context.member.holders
            outcome = choices.value(
                f"{call.label} gives", lambda draw: rig.results(tool).draw(draw, choices, args, holders)
            )
            attempt.results = rig.results(tool)
            call.has_guessed_state = rig.results(tool).guesses_state
            call.unset_keys = rig.results(tool).unset_keys
        call.is_generated = True
        call.notes += [f"it sets {key} to {story.shown(value)}" for key, value in outcome.get("state", {}).items()]
        if "error" in outcome:
            raise ToolError(outcome["error"])
        context.state.update(from_json(to_json(outcome.get("state", {}))))
        for action in outcome.keys() - {"result", "state"}:
            setattr(context.actions, action, outcome[action])
        return from_json(to_json(outcome["result"]))

    async def execute_code(
        self, executor: Any, code: str, context: Any, proceed: Callable[[], Awaitable[CodeResult]]
    ) -> CodeResult:
        rig, call = self._rig, current.get().call
        if call.node in rig.real_tools:
            result: CodeResult = await rig.for_real(proceed)
        elif (fake := rig.fakes.get(call.node, ...)) is not ...:
            result = await call_fake(fake, {"code": code}, {})
        else:
            streams = ("stdout", "stderr")
            printed = self._choices.value(
                f"{call.label} gives", lambda draw: {pick(draw, streams): draw(rig.schemas.text)}
            )
            result, call.is_generated = CodeResult(**printed), True
        call.told = f"runs {story.shown(code)} and gives {story.shown(result)}"
        return result


def is_error(fake: Any) -> bool:
    return issubclass(fake if isinstance(fake, type) else type(fake), BaseException)


async def call_fake(fake: Any, values: Mapping[str, Any], extras: Mapping[str, Any]) -> Any:
    """A fake is a value, an exception to raise, or a function. Its parameters are filled by name, or else in order."""
    if isinstance(fake, BaseException):
        raise fake.with_traceback(None)
    if is_error(fake):
        raise fake()
    if not callable(fake):
        return fake
    signature = inspect.signature(fake)
    parameters = signature.parameters
    offered = {**extras, **values}
    unnamed = ((name, value) for name, value in values.items() if name not in parameters)
    takes_keywords = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    leading: list[Any] = []
    named: dict[str, Any] = {}
    for name, each in parameters.items():
        if each.kind is each.VAR_KEYWORD:
            named.update(unnamed)
        elif each.kind is each.VAR_POSITIONAL:
            leading += [] if takes_keywords else [value for _, value in unnamed]
        elif each.kind is not each.KEYWORD_ONLY and each.default is each.empty:
            leading += [offered[name]] if name in offered else [value for _, value in islice(unnamed, 1)]
        elif name in offered:
            named[name] = offered[name]
    try:
        signature.bind(*leading, **named)
    except TypeError as error:
        raise CheckError(f"a fake takes {signature}, but there is only {', '.join(offered)}: {error}") from None
    result = fake(*leading, **named)
    return await result if inspect.isawaitable(result) else result
