"""Picks the model for each call in a story: a model node's fake, the test's `model`, or a generated one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from hypothesis.strategies import SearchStrategy

from graphflow.models import BaseLlm, LlmRequest, LlmResponse
from graphflow.testing.choices import Choices
from graphflow.testing.errors import CheckError
from graphflow.testing.faults import Faults
from graphflow.testing.replies import reply_of, response_of
from graphflow.testing.scripted import ScriptedModel
from graphflow.testing.stand_ins import GeneratedModel, ReplayedScript, call_fake, current, is_error

if TYPE_CHECKING:
    from graphflow.testing.recorder import Labels
    from graphflow.testing.rig import Rig


def models_for(rig: Rig, choices: Choices, labels: Labels, faults: Faults) -> Any:
    """What to give a runner as its `model`."""
    generated = GeneratedModel(rig, choices)

    def standing_for(node: str, fake: Any) -> Any:
        if isinstance(fake, ScriptedModel):
            return ReplayedScript(fake, labels.positions[node], faults)
        if not node or isinstance(fake, BaseLlm):
            return fake or generated
        return generated if fake is ... else FakedModel(fake, labels.positions[node], faults, choices)

    usual = standing_for("", rig.options.get("model"))
    faked = {name: standing_for(name, rig.fakes[name]) for name in rig.faked_models}

    def choose(config: Any) -> Any:
        model = faked.get(current.get().call.node, usual)
        return model(config) if callable(model) and not isinstance(model, BaseLlm) else model

    return choose if faked else usual


class FakedModel(ReplayedScript):
    """A list of replies goes round, since the rest of the story decides how often this node is called."""

    def __init__(self, fake: Any, positions: dict[Any, int], faults: Faults, choices: Choices) -> None:
        super().__init__(ScriptedModel([], "faked"), positions, faults)
        self._replies: Sequence[Any] = fake if isinstance(fake, list | tuple) and fake else [fake]
        self._choices = choices

    def is_scripted(self, error: Exception) -> bool:
        return any(is_error(each) and (error is each or type(error) is each) for each in self._replies)

    async def reply_at(self, position: int, request: LlmRequest) -> LlmResponse:
        attempt, fake = current.get(), self._replies[position % len(self._replies)]
        call = attempt.call

        def response(reply: Any) -> LlmResponse:
            try:
                script = ScriptedModel([reply])
            except TypeError as error:
                raise CheckError(f"the fake of {call.node} gave no reply. {error}") from None
            return script.reply_at(0, request)

        if isinstance(fake, SearchStrategy):
            call.is_generated = True
            return response_of(self._choices.value(f"{call.label} reply", lambda draw: reply_of(response(draw(fake)))))
        return response(await call_fake(fake, {"request": request}, attempt.activation.arguments))
