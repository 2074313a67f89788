"""`LocaleHandler`: the order of look-up, placeholders, and files as people save them."""

import runpy

import pytest

import graphflow
from graphflow import GraphflowError, LocaleHandler, LocaleString, Runner

SOURCE = """
from graphflow import GraphBuilder, LocaleHandler, StopEvent, UserMessageEvent, Workflow, step

class Says(Workflow):
    @step
    async def say(self, message: UserMessageEvent, t: LocaleHandler) -> StopEvent:
        return StopEvent(final_message=t(message.text))

async def say(message: UserMessageEvent, t: LocaleHandler) -> StopEvent:
    return StopEvent(final_message=t(message.text))

graph = GraphBuilder("says").add_node(say)
"""


def write(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for locale, content in files.items():
        (folder / f"{locale}.yml").write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.fixture
def flows(tmp_path):
    (tmp_path / "flows.py").write_text(SOURCE)
    write(tmp_path / "translations", en="a: own en\nb: own en\nc: own en\nagent: {done: own en}", de="a: own de")
    write(tmp_path / "translations", de_CH="swiss: own ch")
    return runpy.run_path(str(tmp_path / "flows.py"))


async def said(flow, key, locale, **options):
    return (await graphflow.run(flow, {"text": key, "locale": locale}, **options)).text


@pytest.mark.parametrize("name", ["Says", "graph"])
@pytest.mark.parametrize(
    ("key", "locale", "text"),
    [
        ("a", "de", "own de"),
        ("b", "de", "app de"),
        ("agent.done", "de", "Fertig."),
        ("c", "de", "own en"),
        ("d", "de", "app en"),
        ("agent.failed", "ja", "Something went wrong."),
        ("swiss", "de-ch", "own ch"),
        ("a", "de-CH", "own de"),
        ("swiss", "de_CH.UTF-8", "own ch"),
        ("a", "de.UTF-8", "own de"),
        ("a", "de@euro", "own de"),
        ("a", None, "own en"),
        ("a", "../translations/de", "own en"),
    ],
)
async def test_own_then_application_then_library_then_english(flows, tmp_path, name, key, locale, text):
    application = write(tmp_path / "app", de="a: app de\nb: app de", en="c: app en\nd: app en")
    assert await said(flows[name], key, locale, translations=application) == text


async def test_a_subclass_elsewhere_keeps_its_bases_texts_and_a_nested_flow_the_runs_locale(flows):
    class Inherits(flows["Says"]):
        pass

    def ask(message: graphflow.UserMessageEvent) -> str:
        return message.text

    class Outer(graphflow.Workflow):
        inner = graphflow.step.call(Inherits, input=ask)

    assert await said(Outer, "a", "de") == "own de"


async def test_a_missing_key_fails_the_step_with_a_suggestion(flows):
    with pytest.raises(graphflow.RunError, match=r"'agent\.donee' in 'de' or in English\. Did you mean 'agent\.done'"):
        await said(flows["Says"], "agent.donee", "de")


async def test_an_edited_file_is_read_again_by_the_next_runner(flows, tmp_path):
    assert await said(flows["Says"], "a", "de") == "own de"
    write(tmp_path / "translations", de="a: edited since")
    assert await said(flows["Says"], "a", "de") == "edited since"


def test_a_misspelt_folder_is_an_error_before_any_run(flows):
    with pytest.raises(GraphflowError, match="not a folder with files"):
        Runner(flows["Says"], translations="nowhere")


def test_placeholders_are_filled_once():
    t = LocaleHandler("de", {"de": {"hi": "Hallo %{key}, 100% {x} %%{raw}"}})
    assert t("hi", key="%{key}") == "Hallo %{key}, 100% {x} %{raw}"
    assert t(LocaleString(en="In %{city}", de="Nach %{city}"), city=LocaleString(en="Rome", de="Rom")) == "Nach Rom"
    with pytest.raises(GraphflowError, match="pass key="):
        t("hi")


def test_count_picks_a_form_without_leaving_the_language():
    t = LocaleHandler("de", {"de": {"n": {"one": "eins", "other": "%{count} Stück"}}, "en": {"n": {"zero": "none"}}})
    assert [t("n", count=count) for count in (0, 1, 2)] == ["0 Stück", "eins", "2 Stück"]
    assert "n" in t and "m" not in t


@pytest.mark.parametrize("saved", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_words_that_yaml_would_convert_stay_as_written(tmp_path, saved):
    text = "no: Nei\non: på\nanswer: no\nversion: 1.10\nat: 12:30\n404: null\nlong: |\n  én\n  to\nlater:\nnone: ''\n"
    t = LocaleHandler("no", write(tmp_path, no=saved(text), en="later: English"))
    found = [t(key) for key in ("no", "on", "answer", "version", "at", "404", "long", "later", "none")]
    assert found == ["Nei", "på", "no", "1.10", "12:30", "null", "én\nto\n", "English", ""]


def test_a_file_may_stand_under_its_locale(tmp_path):
    assert LocaleHandler("no", write(tmp_path, no="no:\n  hi: Hei"))("hi") == "Hei"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a: x\nb: %{name} left", "de.yml: line 2.*quotes"),
        ("a: x\na: y", "line 2: the key 'a' is given twice"),
        ("a: x\nb: Grüße".encode("cp1252"), "de.yml:2: this is not UTF-8"),
        ("- a list", "must hold keys"),
        ("a: &a [*a]", "nested too deeply"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(30)), "more than"),
    ],
    ids=range(6),
)
def test_a_broken_file_is_named(tmp_path, content, message):
    with pytest.raises(GraphflowError, match=message):
        LocaleHandler("en", write(tmp_path, de=content))


@pytest.mark.parametrize(("name", "text"), [("de_CH", "de:\n  hi: Hoi"), ("de", "de-CH:\n  hi: Hoi")])
def test_the_root_key_may_be_any_locale_of_the_files_language(tmp_path, name, text):
    assert LocaleHandler("de-CH", write(tmp_path, en="hi: Hello", **{name: text}))("hi") == "Hoi"


def test_a_section_that_begins_like_the_locale_is_no_root_key(tmp_path):
    assert (
        LocaleHandler("it", write(tmp_path, en="title: Welcome", it="it_support:\n  title: IT"))("title") == "Welcome"
    )


def test_a_copy_that_kept_the_root_key_of_its_original_is_named(tmp_path):
    with pytest.raises(GraphflowError, match=r"de\.yml has its texts under `en:`"):
        LocaleHandler("de", write(tmp_path, en="en:\n  hi: Hello", de="en:\n  hi: Hallo"))
