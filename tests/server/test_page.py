"""The web page, in headless Chromium."""

import asyncio
import os
from datetime import UTC, datetime
from decimal import Decimal
from typing import Literal

from fastapi import FastAPI
from google.genai import types
from playwright.async_api import expect
from pydantic import BaseModel

from examples.refund.agent import root_agent as refunds
from examples.support_desk.agent import root_agent as desk
from graphflow import AgentConfig, EventDisplayer, LocaleString, Retry, StopEvent, UserMessageEvent, Workflow, step
from graphflow.server import User, create_app
from graphflow.testing import ScriptedModel, call
from tests.flows import flow
from tests.server.conftest import TOKEN
from tests.server.served import SECRET, Greeter, review

expect.set_options(timeout=20_000)
MARKUP = '<img src=x onerror="window.owned=1"><script>window.owned=1</script> **b** &amp;'


async def visit(page, client, prefix=""):
    await page.goto(f"{str(client.base_url).rstrip('/')}{prefix}/#token={TOKEN}")


async def say(page, text, label="Message"):
    await page.get_by_label(label, exact=True).fill(text)
    await page.keyboard.press("Enter")


async def picture(page, name):
    if folder := os.environ.get("SCREENSHOTS"):
        await page.screenshot(path=f"{folder}/{name}.png")


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


async def test_a_refund_is_approved_and_the_session_is_there_after_a_reload(serve, page, sqlite_url):
    thought = types.Part(text="I should look the order up before I promise anything.", thought=True)
    script = [
        [thought, call("find_order", order=7)],
        ["Order 7 was headphones, for 89.00. I will ask for the refund to be approved.", call("refund", order=7)],
        "Done: 89.00 is on its way back to you.",
        "You are welcome.",
    ]
    client = await serve(refunds, model=ScriptedModel(script), store=sqlite_url)
    await visit(page, client)
    await say(page, "My headphones broke. Please refund order 7.")
    await expect(page.get_by_role("heading", name="Allow refund?")).to_be_visible()
    await expect(page.locator(".gf-node[data-status=waiting]")).to_have_count(1)
    await expect(page.locator(".thought")).to_contain_text("look the order up")
    await expect(page.locator(".badge")).to_have_text("1")
    await picture(page, "refund")

    await button(page, "Approve").press("Enter")
    await expect(page.locator(".tool[data-outcome=ok]")).to_have_count(2)
    await expect(page.locator(".gf-outcome")).to_have_text("completed")
    await expect(button(page, "Send")).to_be_enabled()
    await say(page, "Thanks")
    said = [script[1][0], *script[2:]]
    await expect(page.locator(".bubble.agent")).to_have_text(said)
    (session,) = await client.ok("GET", "/api/sessions")
    assert (await client.ok("GET", f"/api/sessions/{session['id']}"))["state"] == {"refunded": [7]}

    await button(page, "+ New session").click()
    await expect(page.locator(".bubble")).to_have_count(0)
    await page.reload()
    await page.get_by_role("link", name="My headphones broke").click()
    await expect(page.locator(".bubble.agent")).to_have_text(said)
    assert TOKEN not in page.url
    assert all(url.startswith(str(client.base_url)) and TOKEN not in url for url in page.requests)


async def test_text_stays_text_and_transfers_are_shown(serve, page):
    script = [call("transfer_to_agent", agent_name="billing"), call("find_invoice", number=MARKUP), MARKUP]
    await page.emulate_media(color_scheme="dark")
    await visit(page, await serve(desk, model=ScriptedModel(script)))
    await say(page, MARKUP)
    await expect(page.locator(".bubble")).to_have_text([MARKUP, MARKUP])
    await expect(page.get_by_text("front_desk hands over to billing")).to_be_visible()
    await expect(page.locator(".sessions b")).to_contain_text("<img src=x")
    await expect(page.locator(".tool[data-outcome=error]")).to_contain_text("There is no invoice <img")
    await picture(page, "dark")
    await page.set_viewport_size({"width": 390, "height": 760})
    assert await page.evaluate("document.documentElement.scrollWidth") == 390
    await picture(page, "phone")
    assert await page.locator("body img, body script").count() == 0
    assert await page.evaluate("window.owned") is None


async def test_text_streams_while_its_node_is_lit_and_a_failed_attempt_s_is_dropped(serve, page):
    turns = asyncio.Semaphore(0)
    words = iter(["wrong", "right"])

    async def speak(message: UserMessageEvent, displayer: EventDisplayer) -> StopEvent:
        await displayer.display_chunk(word := next(words))
        await turns.acquire()
        if word == "wrong":
            raise ConnectionError
        return StopEvent(final_message=word)

    await visit(page, await serve(flow((speak, {"retry": Retry(attempts=2, wait=lambda _: 0)}))))
    await say(page, "go")
    await expect(page.locator(".bubble.agent")).to_have_text(["wrong"])
    await expect(page.locator(".gf-node[data-status=active]")).to_contain_text("speak")
    turns.release()
    await expect(page.locator(".bubble.agent")).to_have_text(["right"])
    await button(page, "Cancel run").click()
    await expect(page.locator(".note").last).to_have_text("Cancelled")


async def test_an_edited_profile_takes_effect_under_a_prefix(host, page):
    outer = FastAPI()
    outer.mount("/flows", create_app(Greeter, token=TOKEN))
    client = await host(outer)
    await visit(page, client, "/flows")
    await page.get_by_role("link", name="Profiles").click()
    await page.get_by_label("Profile name").fill("loud")
    await page.get_by_label("Greeting").fill("Ahoy")
    await page.get_by_label("Shout").check()
    await button(page, "+ Add").click()
    await page.keyboard.type("?")
    await page.get_by_label("Times").fill("0")
    await button(page, "Save").click()
    await expect(page.locator("small.fault")).to_contain_text("greater than 0")
    assert "422" in page.errors.pop()
    await picture(page, "profile")
    await page.get_by_label("Times").fill("1")
    await button(page, "Save").click()
    await expect(page.get_by_text("Saved.")).to_be_visible()
    saved = await client.ok("GET", "/flows/api/profiles/loud")
    assert saved["values"] == {"greeting": "Ahoy", "style": {"shout": True, "endings": ["!", "?"]}}

    await page.get_by_role("link", name="Chat").click()
    await page.get_by_label("Profile", exact=True).select_option("loud")
    await say(page, "Ada")
    await expect(page.locator(".bubble.agent")).to_have_text(["AHOY, ADA!?"])
    await expect(button(page, "Send")).to_be_enabled()
    await say(page, "fail")
    await expect(page.locator(".failure")).to_contain_text("greet failed: RuntimeError")
    assert SECRET not in await page.content()
    await page.reload()
    await expect(page.locator(".bubble")).to_have_text(["Ada", "AHOY, ADA!?", "fail"])


async def test_forms_start_a_run_and_answer_its_request(serve, page):
    await visit(page, await serve(review))
    await page.get_by_label("Title").fill("the report")
    await page.get_by_label("Due").fill("2030-01-02")
    await button(page, "Start").click()
    await expect(page.locator(".bubble.user")).to_contain_text("2030-01-02")
    await expect(page.get_by_role("heading", name="Publish the report?")).to_be_visible()
    await picture(page, "form")
    await page.get_by_role("link", name="Requests").click()
    await expect(page.get_by_role("link", name="Open session")).to_be_visible()
    await page.get_by_label("Approved").check()
    await page.get_by_label("Note").fill("fine")
    await button(page, "Answer").click()
    await expect(page.locator(".request")).to_have_count(0)
    await page.get_by_role("link", name="the report").click()
    await expect(page.locator(".bubble.agent")).to_have_text(["True fine"])


class Circle(BaseModel):
    kind: Literal["circle"] = "circle"
    radius: float = 1


class Square(BaseModel):
    kind: Literal["square"] = "square"
    side: int = 2


class Tree(BaseModel):
    child: "Tree | None" = None


class Rich(AgentConfig):
    shape: Circle | Square = Square()
    limits: dict[str, int] = {"a": 1, "b": 2}
    welcome: LocaleString = LocaleString(en="Hi")
    tree: Tree | None = None
    pair: tuple[int, str] = (1, "x")
    since: datetime = datetime(2030, 1, 2, 3, 4, 5, tzinfo=UTC)
    cap: int | None = 5
    prompt: str = "Two\nlines"
    price: Decimal = Decimal("1.50")


async def test_a_form_gives_back_every_kind_of_value(serve, page):
    class Echo(Workflow):
        config = Rich()

        @step
        async def echo(self, message: UserMessageEvent, config: Rich) -> StopEvent:
            return StopEvent(result=config.model_dump(mode="json"))

    client = await serve(Echo)
    await visit(page, client)
    await page.get_by_role("link", name="Profiles").click()
    await page.get_by_label("Profile name").fill("p")
    await button(page, "Save").click()
    await expect(page.get_by_text("Saved.")).to_be_visible()
    assert (await client.ok("GET", "/api/profiles/p"))["values"] == {}

    await page.get_by_label("Shape").select_option("Circle")
    await page.get_by_label("Radius").fill("2.5")
    await button(page, "Remove").first.click()
    await page.get_by_label("Tree").select_option("Tree")
    await page.get_by_label("Cap").fill("")
    await page.get_by_label("Price").fill("12345678901234567.10")
    await page.get_by_label("Welcome en").fill("Hello")
    await page.get_by_label("Prompt").fill("")
    await page.get_by_label("Pair").fill('[2, "y"]')
    async with page.expect_response(lambda response: response.request.method == "PUT"):
        await button(page, "Save").click()
    await picture(page, "rich")
    changes = {"shape": Circle(radius=2.5), "limits": {"b": 2}, "tree": Tree(), "cap": None, "prompt": ""}
    changes |= {"price": Decimal("12345678901234567.10"), "welcome": LocaleString(en="Hello")}
    expected = Rich(**changes, pair=(2, "y")).model_dump(mode="json")
    assert (await client.run("go", profile="p"))["output"]["data"]["result"] == expected


async def test_labels_follow_the_locale_and_a_token_is_asked_for(serve, page):
    client = await serve(Greeter, auth=lambda request: User("ada", may_edit_profiles=True))
    await page.goto(str(client.base_url))
    await page.get_by_label("Access token").fill(TOKEN)
    await page.keyboard.press("Enter")
    await page.get_by_label("Language").select_option("de")
    await say(page, "file", "Nachricht")
    assert all("401" in each for each in page.errors)
    page.errors.clear()
    await expect(page.locator(".thought")).to_contain_text("Thinking in de")
    await expect(page.locator(".gf-canvas")).to_contain_text("Grüßen")
    async with page.expect_download() as download:
        await button(page, "↓ notes.txt").click()
    assert (await (await download.value).path()).read_text() == "Grüße"
    await page.get_by_role("link", name="Profile").click()
    await expect(page.get_by_label("Gruß")).to_have_value("Hello")
