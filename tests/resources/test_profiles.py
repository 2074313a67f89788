"""Named config profiles."""

import json
from dataclasses import dataclass

import pytest
from pydantic import BaseModel, Field, RootModel, SecretStr

from graphflow import (
    AgentConfig,
    ConfigError,
    InputRequest,
    LocaleString,
    Runner,
    StartEvent,
    StopEvent,
    UserMessageEvent,
    Workflow,
    step,
)


class Server(BaseModel):
    url: str
    token: SecretStr = Field(alias="access-token")


class InnerConfig(AgentConfig):
    word: str = "inner"


class OuterConfig(AgentConfig):
    length: int = Field(default=10, ge=1)
    key: SecretStr = SecretStr("live-key")
    servers: list[Server] = [Server(**{"url": "a", "access-token": "live-token"})]
    backup: Server | None = None


class Go(StartEvent):
    pass


class Word(StopEvent):
    pass


class Inner(Workflow):
    config = InnerConfig()

    @step
    async def say(self, go: Go, config: InnerConfig) -> Word:
        return Word(final_message=config.word)


class Outer(Workflow):
    config = OuterConfig()

    @step
    async def begin(self, message: UserMessageEvent) -> Go | InputRequest[Go]:
        return InputRequest[Go]() if message.text == "wait" else Go()

    inner = step.call(Inner)

    @step
    async def end(self, word: Word, config: OuterConfig) -> StopEvent:
        secrets = [config.key.get_secret_value(), config.servers[0].token.get_secret_value()]
        return StopEvent(result=[word.final_message, config.length, *secrets])


@pytest.fixture(params=["memory", "sqlite"])
async def runner(request, sqlite_url):
    async with Runner(Outer, store=sqlite_url if request.param == "sqlite" else None) as runner:
        yield runner


async def test_a_run_picks_a_profile_and_other_runs_are_untouched(runner):
    await runner.profiles.save("short", {"length": 3, "Inner": {"word": "brief"}})
    assert (await runner.run("go", profile="short")).output.result == ["brief", 3, "live-key", "live-token"]
    assert (await runner.run("go")).output.result[:2] == ["inner", 10]


async def test_a_resumed_run_keeps_the_values_that_it_began_with(runner):
    await runner.profiles.save("p", {"length": 3})
    paused = await runner.run("wait", profile="p")
    await runner.profiles.delete("p")
    assert (await runner.resume(paused.run_id, Go())).output.result[1:3] == [3, "live-key"]


async def test_what_a_form_shows_can_be_saved_back_and_holds_no_secret(runner):
    values, schema = await runner.profiles.values(), runner.profiles.schema()
    assert values == {"length": 10, "servers": [{"url": "a"}], "backup": None, "Inner": {"word": "inner"}}
    assert list(schema["properties"]) == list(values) and list(schema["$defs"]["Server"]["properties"]) == ["url"]
    await runner.profiles.save("form", {**values, "length": 4})
    assert (await runner.run("go", profile="form")).output.result[1:] == [4, "live-key", "live-token"]
    assert "live-" not in json.dumps([schema, await runner.profiles.list(), await runner.profiles.values("form")])


async def test_a_whole_config_is_saved_without_its_secrets(runner):
    stored = await runner.profiles.save("whole", OuterConfig(length=2, key=SecretStr("hunter2")))
    assert "hunter2" not in json.dumps(stored)
    assert (await runner.run("go", profile="whole")).output.result[1:3] == [2, "live-key"]


@pytest.mark.parametrize(
    "values",
    [
        {"key": "hunter2"},
        {"key": "live-key"},
        {"OuterConfig": {"key": SecretStr("hunter2")}},
        {"servers": [{"url": "b", "token": "hunter2"}]},
        {"backup": {"url": "b", "access-token": "hunter2"}},
    ],
)
async def test_a_secret_is_refused_wherever_it_stands(runner, values):
    with pytest.raises(ConfigError, match="this is a secret") as caught:
        await runner.profiles.save("p", values)
    assert "hunter2" not in str(caught.value) and await runner.profiles.list() == {}


async def test_a_live_secret_is_not_sent_to_a_server_that_a_profile_names(runner):
    with pytest.raises(ConfigError, match="Field required"):
        await runner.profiles.save("p", {"servers": [{"url": "elsewhere"}]})


async def test_problems_carry_their_place(runner):
    with pytest.raises(ConfigError) as caught:
        await runner.profiles.save("p", {"length": 0, "Inner": {"word": 3}})
    assert [each.path for each in caught.value.problems] == [("length",), ("Inner", "word")]


async def test_an_unknown_or_outdated_profile_stops_the_run_before_it_starts(runner):
    await runner.store.documents.put(runner.app, "profile", "old", {"gone": 1})
    for name, message in (("odl", "Did you mean 'old'"), ("old", "gone: there is no such setting"), ("", "name")):
        with pytest.raises(ConfigError, match=message):
            await runner.run("go", profile=name, session="s")
    assert await runner.store.sessions() == []


async def test_a_root_model_is_replaced_as_a_whole():
    class Texts(AgentConfig):
        greeting: LocaleString = LocaleString(en="Hello", de="Hallo")
        farewell: LocaleString | None = None
        prices: RootModel[dict[str, int]] = RootModel[dict[str, int]]({"tea": 1})

    class Greet(Workflow):
        config = Texts()

        @step
        async def greet(self, go: Go, config: Texts) -> StopEvent:
            return StopEvent(result=[config.greeting.in_locale("de-CH"), str(config.farewell), config.prices.root])

    values = {"greeting": {"en": "Hi", "de_CH": "Hoi"}, "farewell": {"en": "Bye"}, "prices": {"root": 2}}
    async with Runner(Greet) as runner:
        await runner.profiles.save("swiss", values)
        assert (await runner.run(Go(), profile="swiss")).output.result == ["Hoi", "Bye", {"root": 2}]
        assert (await runner.profiles.values("swiss"))["greeting"] == {"en": "Hi", "de-ch": "Hoi"}
        with pytest.raises(ConfigError, match="greeting"):
            await runner.profiles.save("empty", {"greeting": {}})


async def test_secrets_in_a_root_model_are_left_out_and_taken_from_the_live_config(sqlite_url):
    class Keys(AgentConfig):
        keys: RootModel[dict[str, SecretStr]] = RootModel[dict[str, SecretStr]]({"shop": "live-key"})

    class Use(Workflow):
        config = Keys()

        @step
        async def use(self, go: Go, config: Keys) -> StopEvent:
            return StopEvent(result=config.keys.root["shop"].get_secret_value())

    async with Runner(Use, store=sqlite_url) as runner:
        await runner.profiles.save("form", await runner.profiles.values())
        assert (await runner.run(Go(), profile="form")).output.result == "live-key"
        with pytest.raises(ConfigError, match="secret"):
            await runner.profiles.save("own", {"keys": {"shop": "other"}})


async def test_a_secret_in_a_dataclass_with_slots_is_left_out_and_taken_from_the_live_config(sqlite_url):
    @dataclass(frozen=True, slots=True)
    class Login:
        key: SecretStr

    class Keys(AgentConfig):
        login: Login = Login(SecretStr("live-key"))

    class Use(Workflow):
        config = Keys()

        @step
        async def use(self, go: Go, config: Keys) -> StopEvent:
            return StopEvent(result=config.login.key.get_secret_value())

    async with Runner(Use, store=sqlite_url) as runner:
        assert await runner.profiles.values() == {"login": {}}
        assert (await runner.run(Go())).output.result == "live-key"
