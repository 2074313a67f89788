"""`Workflow` and `@step`, with postponed annotations."""

from __future__ import annotations

import pytest

import graphflow
from graphflow import (
    AgentConfig,
    AgentInstanceTopic,
    ConfigError,
    ControlEvent,
    LocaleString,
    MissingResource,
    Runner,
    StepConfig,
    StopEvent,
    UserMessageEvent,
    Workflow,
    step,
)
from tests.flows import A, B, Go, failure, problems


class Repeat(StepConfig):
    times: int = 2


class ShoutConfig(AgentConfig):
    mark: str = "!"
    repeat: Repeat = Repeat()


class Shout(Workflow):
    config = ShoutConfig()

    @step(name=LocaleString(en="Count", de="Zählen"), max_executions_per_run=1)
    async def count(self, message: UserMessageEvent, repeat: Repeat) -> A:
        self.left_behind = True
        return A(n=len(message.text) * repeat.times)

    @step
    async def finish(self, a: A, config: ShoutConfig) -> StopEvent:
        """Shouts."""
        return StopEvent(final_message=config.mark * a.n, result=hasattr(self, "left_behind"))


async def test_steps_are_nodes_and_each_execution_gets_a_new_instance():
    result = await graphflow.run(Shout, "ab")
    assert (result.path, result.text, result.output.result) == (["count", "finish"], "!!!!", False)
    nodes = graphflow.compile(Shout).nodes
    assert (nodes["count"].label.in_locale("de-CH"), nodes["finish"].description) == ("Zählen", "Shouts.")


async def test_a_step_can_be_called_directly():
    assert await Shout().count(UserMessageEvent(text="a"), Repeat(times=5)) == A(n=5)


async def test_a_runner_or_a_run_overrides_the_config():
    async with Runner(Shout, config=ShoutConfig(mark="?", repeat=Repeat(times=1))) as runner:
        assert (await runner.run("ab")).text == "??"
        assert (await runner.run("a", config=ShoutConfig(mark="."))).text == ".."


def test_a_config_that_nothing_uses_is_refused():
    class Other(AgentConfig): ...

    with pytest.raises(ConfigError, match="Other"):
        Runner(Shout, config=Other())


def test_two_fields_of_a_step_configs_type_are_a_compile_error():
    class Twice(ShoutConfig):
        again: Repeat = Repeat()

    class Ambiguous(Shout):
        config = Twice()

    assert "(repeat, again)" in problems(Ambiguous)[0].message


async def test_steps_are_inherited_overridden_and_may_use_local_events():
    class Doubled(ControlEvent):
        n: int

    class Base(Workflow):
        @step()
        async def first(self, go: Go) -> Doubled: ...

        @step()
        async def note(self, event: Doubled): ...

    class Child(Base):
        async def first(self, go: Go) -> Doubled:
            return Doubled(n=go.n * 2)

        @step
        @staticmethod
        def last(event: Doubled) -> StopEvent:
            return StopEvent(result=event.n)

    result = await graphflow.run(Child, Go(n=4))
    assert (set(result.path), result.output.result) == ({"first", "note", "last"}, 8)


async def test_a_workflow_is_a_step_of_another_with_a_config_of_its_own():
    class OuterConfig(AgentConfig):
        letter: str = "x"

    class Outer(Workflow):
        config = OuterConfig()

        def ask(self, go: Go, config: OuterConfig) -> str:
            return config.letter * go.n

        @staticmethod
        def read(done: StopEvent) -> B:
            return B(n=len(done.final_message))

        shout = step.call(Shout, input=ask, output=read)

        @step
        async def finish(self, b: B) -> StopEvent:
            return StopEvent(result=b.n)

    result = await graphflow.run(Outer, Go(n=3), config=[OuterConfig(letter="xy"), ShoutConfig(mark="!!")])
    assert (result.output.result, result.path) == (24, ["shout/count", "shout/finish", "shout", "finish"])


async def test_the_users_own_resources_are_injected_and_a_missing_one_is_an_error_before_the_run():
    class Database: ...

    class Lookup(Workflow):
        @step
        async def look(self, go: Go, db: Database, topic: AgentInstanceTopic) -> StopEvent:
            return StopEvent(result=[db, topic.agent_id, topic.thread_id, topic.run_id])

    result = await graphflow.run(Lookup, Go(), resources={Database: "db"}, session="s", run_id="r")
    assert result.output.result == ["db", "Lookup", "s", "r"]
    with pytest.raises(MissingResource, match=r"test_workflow.py:\d+  look takes db: Database"):
        Runner(Lookup)


async def test_no_return_annotation_means_none():
    class Forgetful(Workflow):
        @step
        async def only(self, go: Go):
            return StopEvent()

    assert "allows only None" in str(await failure(graphflow.run(Forgetful, Go())))


def test_a_forgotten_mark_or_self_is_named():
    class Unmarked(Workflow):
        @step
        async def first(self, go: Go) -> A:
            return A()

        async def second(self, a: A) -> StopEvent:
            return StopEvent()

    class Selfless(Workflow):
        @step
        async def only(go: Go) -> StopEvent:
            return StopEvent()

    with pytest.raises(graphflow.CompileError, match="second takes it, but is not a step: put @step above it"):
        graphflow.compile(Unmarked)
    with pytest.raises(graphflow.CompileError, match="put `self` first"):
        graphflow.compile(Selfless)


class Marks(Workflow):
    config = ShoutConfig()

    def __init__(self, times=1):
        self.times = times

    @step
    async def mark(self, go: Go) -> StopEvent:
        return StopEvent(final_message=self.config.mark * self.times)


async def test_a_steps_own_config_is_the_runs():
    async with Runner(Marks(), config=ShoutConfig(mark="?")) as runner:
        texts = [(await runner.run(Go(), config=each)).text for each in (None, ShoutConfig(mark="."), None)]
    assert texts == ["?", ".", "?"] and Marks.config.mark == "!"


async def test_a_default_config_that_a_test_patches_holds_only_meanwhile(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Marks, "config", ShoutConfig(mark="?"))
        assert (await graphflow.run(Marks, Go())).text == "?"
    assert (await graphflow.run(Marks, Go())).text == "!"


def test_an_instance_whose_arguments_would_be_lost_is_refused():
    assert "Marks was given arguments" in problems(Marks(times=3))[0].message
    assert "Marks was given arguments" in problems(graphflow.GraphBuilder("outer").add_node(Marks(times=3)))[0].message
