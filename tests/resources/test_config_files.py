"""`config=Path(...)`: a file's values, laid over the flow's configs."""

from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Annotated, Any, Literal

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator, model_validator

import graphflow
from graphflow import AgentConfig, GraphflowError, Runner, StepConfig, StopEvent, UserMessageEvent, Workflow, step
from graphflow.resources.files import read_mapping


class Summary(StepConfig):
    length: int = 100
    style: str = "plain"


class Disk(BaseModel):
    kind: Literal["disk"] = "disk"
    folder: str = "."


class Bucket(BaseModel):
    kind: Literal["bucket"] = "bucket"
    name: str


class Settings(AgentConfig):
    country: str = "ch"
    note: str | None = "none yet"
    strict: bool = False
    level: Literal[1, 2] = 1
    opens: time = time(9)
    codes: tuple[str, ...] = ()
    extra: dict[str, Any] = {}
    max_size: int = Field(default=1, alias="max-size")
    key: SecretStr | None = None
    summary: Summary = Summary()
    storage: Disk | Bucket = Disk()
    price: Decimal = Decimal(0)
    prices: dict[int, list[Decimal | None]] = {}
    ratio: float = 0
    since: datetime | None = None
    holidays: dict[date, str] = {}
    breaks: frozenset[time] = frozenset()
    wait: timedelta = timedelta(0)


class Shows(Workflow):
    config = Settings(summary=Summary(style="terse"))

    @step
    async def show(self, message: UserMessageEvent, config: Settings) -> StopEvent:
        return StopEvent(final_message=config.country)


@pytest.fixture
def file(tmp_path):
    def write(content, name="settings.yml"):
        (tmp_path / name).write_bytes(content.encode())
        return tmp_path / name

    return write


def loaded(path):
    return Runner(Shows, config=path).configs.slots["Shows"]


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "note: Zürich\nsummary:\n  length: 5\n"),
        ("a.JSON", '{"note": "Zürich",\n"summary": {"length": 5}}\n'),
        ("a.toml", 'note = "Zürich"\n[summary]\nlength = 5\n'),
    ],
)
def test_each_format_changes_only_what_it_names(file, saved, name, text):
    assert loaded(file(saved(text), name)) == Settings(note="Zürich", summary=Summary(length=5, style="terse"))


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("country: no", "no"),
        ("country: true", "true"),
        ("country: 1.10", "1.10"),
        ("country: 2024-01-02", "2024-01-02"),
        ("note: on", "on"),
        ("note: null", None),
        ("note: 'null'", "null"),
        ("strict: yes", True),
        ("strict: off", False),
        ("level: 2", 2),
        ("opens: 12:30", time(12, 30)),
        ("codes: [no, 007, 8]", ("no", "007", "8")),
        ("extra: {on: no, n: 3, t: true, q: '3'}", {"on": "no", "n": 3, "t": True, "q": "3"}),
        ("max-size: 010", 10),
        ("max-size: 10.0", 10),
        ("ratio: 1.000", 1.0),
        ("wait: 90", timedelta(seconds=90)),
        ("since: 2024-02-01", datetime(2024, 2, 1)),
        ("since: 1706745600", datetime(2024, 2, 1, tzinfo=UTC)),
        ("key: 12345", SecretStr("12345")),
        ("storage: {kind: bucket, name: 2024}", Bucket(name="2024")),
        ("storage: {folder: /data}", Disk(folder="/data")),
    ],
)
def test_the_field_decides_what_a_bare_yaml_word_means(file, line, value):
    assert getattr(loaded(file(line)), line.partition(":")[0].replace("-", "_")) == value


def test_every_problem_is_listed_and_no_value_is_quoted(file):
    with pytest.raises(graphflow.ConfigError) as caught:
        loaded(file("contry: x\nlevel: hunter2\nsummary: {length: hunter2, stile: x}"))
    message = str(caught.value)
    assert all(each in message for each in ("settings.yml", "'country'?", "level: ", "summary.length: ", "'style'?"))
    assert "hunter2" not in message


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.ini", "", r"must be named \.yml"),
        ("a.json", '{"level": 1,\n}', "a.json: .*line [12]"),
        ("a.json", '{"level": 1, "level": 2}', "given twice"),
        ("a.toml", "level 1", "a.toml: .*line 1"),
        ("a.yml", "level: !!python/object/apply:os.getpid []", "not supported"),
    ],
)
def test_a_file_that_cannot_be_read_is_named(file, name, text, message):
    with pytest.raises(GraphflowError, match=message):
        loaded(file(text, name))


@pytest.mark.parametrize("section", ["Shows", "Settings"])
async def test_a_nested_workflows_values_stand_under_its_name(file, section):
    class Outer(Workflow):
        inner = step.call(Shows)

    assert (await graphflow.run(Outer, "hi", config=file(f"{section}:\n  country: no"))).text == "no"


async def test_a_file_serves_one_run_or_goes_over_a_given_config(file):
    async with Runner(Shows, config=[Settings(country="de"), file("strict: on")]) as runner:
        assert (await runner.run("hi", config=file("country: fr", "run.yml"))).text == "fr"
        assert (await runner.run("hi")).text == "de"


async def test_a_file_supplies_a_config_that_has_no_default(file):
    class Account(AgentConfig):
        name: str

    class Needs(Workflow):
        @step
        async def show(self, message: UserMessageEvent, account: Account) -> StopEvent:
            return StopEvent(final_message=account.name)

    assert (await graphflow.run(Needs, "hi", config=file("name: Ada"))).text == "Ada"
    with pytest.raises(graphflow.ConfigError, match="name: Field required"):
        Runner(Needs, config=file("# nothing"))


@pytest.mark.parametrize("number", ["12345678901234567.89", "1.123456789012345678", "19.90"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", "price: N\nprices: {1: [N]}\nratio: N\nextra: {n: [N]}"),
        ("a.json", '{"price": N, "prices": {"1": [N]}, "ratio": N, "extra": {"n": [N]}}'),
        ("a.toml", "price = N\nprices = {1 = [N]}\nratio = N\nextra = {n = [N]}"),
    ],
)
async def test_a_decimal_has_the_digits_as_written_and_the_rest_get_floats(file, name, text, number):
    path = file(text.replace("N", number), name)
    config = loaded(path)
    assert [str(config.price), str(config.prices[1][0])] == [number] * 2
    assert [(type(each), each) for each in (config.ratio, config.extra["n"][0])] == [(float, float(number))] * 2
    async with Runner(Shows) as runner:
        await runner.profiles.save("p", read_mapping(path))
        assert (await runner.profiles.values("p"))["price"] == number


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("a.yml", "opens: 18.30", "opens"),
        ("a.yml", "opens: 1830", "opens"),
        ("a.json", '{"opens": 18}', "opens"),
        ("a.toml", "opens = 18.30", "opens"),
        ("a.yml", "since: 20240201", "since"),
        ("a.yml", "since: 1022024", "since"),
        ("a.yml", "since: '20240201'", "since"),
        ("a.yml", "breaks: [12:00, 15]", "breaks.1"),
        ("a.yml", "holidays: {0: none}", "holidays.0"),
    ],
)
def test_a_number_is_no_time_and_no_date(file, name, text, place):
    with pytest.raises(graphflow.ConfigError, match=f"{place}: a number would be read as seconds; write it as in"):
        loaded(file(text, name))


def test_a_validator_may_make_a_time_of_a_number(file):
    class Hours(Settings):
        @field_validator("opens", mode="before")
        @classmethod
        def hour(cls, value):
            return time(value) if isinstance(value, int) else value

    assert Runner(Shows, config=[Hours(), file("opens: 8")]).configs.slots["Shows"].opens == time(8)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yml", "summary: {length: 1.000}"),
        ("a.yml", "summary: {length: '50.000'}"),
        ("a.json", '{"summary": {"length": 1.000}}'),
        ("a.toml", "summary.length = 1.000"),
    ],
)
def test_a_point_that_may_mark_thousands_is_refused_in_a_whole_number(file, name, text):
    with pytest.raises(graphflow.ConfigError, match=r"summary\.length: the point may mark thousands"):
        loaded(file(text, name))


def test_a_rule_may_end_a_yaml_file_but_not_divide_it(file):
    assert loaded(file("---\ncountry: de\n---\n# level: 2\n")).country == "de"
    with pytest.raises(GraphflowError, match="line 3: a second document begins here; remove the ---"):
        loaded(file("country: de\n---\nlevel: 2\n"))


def test_a_section_whose_lines_are_commented_out_changes_nothing(file):
    assert loaded(file("summary:\n  # length: 5\nShows:\n  # level: 2\n")) == Shows.config
    with pytest.raises(graphflow.ConfigError, match=r"codes: .*Nothing stands after the key"):
        loaded(file("codes:\n  # - a\n"))


def test_an_untyped_number_is_a_plain_float_wherever_a_validator_moves_it(file):
    class Sorted(Settings):
        marks: list = []

        @field_validator("marks")
        @classmethod
        def in_order(cls, value):
            return sorted(value)

    marks = Runner(Shows, config=[Sorted(), file("marks: [2.50, 1.50]")]).configs.slots["Shows"].marks
    assert [(type(each), each) for each in marks] == [(float, 1.5), (float, 2.5)]


def test_validators_see_all_the_digits_of_a_decimal(file):
    class Shares(Settings):
        parts: list[Annotated[Decimal, Field(max_digits=18)]] = []
        loose: Any = None

        @field_validator("parts")
        @classmethod
        def add_up(cls, value):
            assert sum(value) == 1
            return value

    text = "parts: [0.333333333333333333, 0.666666666666666667]\nloose: 1.50"
    config = Runner(Shows, config=[Shares(), file(text)]).configs.slots["Shows"]
    assert [str(each) for each in config.parts] == ["0.333333333333333333", "0.666666666666666667"]
    assert type(config.loose) is float


def test_a_validator_that_changes_its_input_does_so_once(file):
    class Minutes(BaseModel):
        seconds: int = 0

        @model_validator(mode="before")
        @classmethod
        def convert(cls, values):
            values["seconds"] = values.get("seconds", 0) * 60
            return values

    class Timed(Settings):
        limits: list[Minutes] = []
        loose: Any = None

    config = Runner(Shows, config=[Timed(), file("limits: [{seconds: 2}]\nloose: 0.70")]).configs.slots["Shows"]
    assert config.limits[0].seconds == 120
