"""The viewer, in Chromium. The `page` fixture fails a test that logs an error."""

import itertools
import json

import pytest
from playwright.async_api import expect

from graphflow import GraphBuilder, Runner, StopEvent, ThreadContext, UserMessageEvent, run
from graphflow import visualize as v
from tests.visualize.flows import AWKWARD, awkward, chain, company, machine, report


@pytest.fixture
def show(page, tmp_path):
    async def show(flow, **options):
        await page.goto(v.export(flow, tmp_path / "viewer.html", **options).as_uri())

    return show


def node(page, name):
    return page.locator(f".gf-node[data-name={json.dumps(name)}]")


async def test_it_loads_nothing_and_draws_every_node_and_edge_with_no_overlap(page, show):
    for flow in (report(), company(), *map(awkward, range(6))):
        await show(flow)
        drawing = v.draw(flow)
        await expect(page.locator(".gf-canvas .gf-edge")).to_have_count(len(drawing.edges))
        await expect(page.locator(".gf-canvas .gf-node")).to_have_count(len(drawing.nodes))
        texts = await page.locator(".gf-canvas .gf-node:not(.gf-open) > text").all_text_contents()
        assert {each.label for each in drawing.nodes if each.kind == "step"} <= set(texts)
        boxes = await page.locator(".gf-canvas .gf-node:not(.gf-open)").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().toJSON())"
        )
        for a, b in itertools.combinations(boxes, 2):
            assert (
                a["right"] <= b["left"] or b["right"] <= a["left"] or a["bottom"] <= b["top"] or b["bottom"] <= a["top"]
            )
    assert all(url.endswith("/viewer.html") for url in page.requests)


async def test_a_node_tells_its_details_and_a_sub_graph_opens_and_closes(page, show):
    await show(report(), depth=0)
    await expect(node(page, "essay/write")).to_have_count(0)
    await node(page, "essay").locator(".gf-sign").click()
    await node(page, "essay/write").click()
    for text in ("Writes a draft.", "feedback: Feedback | None", "Draft", "3 attempts", "flows.py:"):
        await expect(page.get_by_label("Details")).to_contain_text(text)
    await page.get_by_label("Close all sub-graphs").click()
    await expect(node(page, "essay/write")).to_have_count(0)


async def test_it_pans_zooms_and_fits(page, show):
    await show(report())
    place = node(page, "merge").bounding_box
    first = await place()
    await page.mouse.move(100, 300)
    await page.mouse.down()
    await page.mouse.move(160, 300, steps=3)
    await page.mouse.up()
    assert (await place())["x"] == pytest.approx(first["x"] + 60, abs=1)
    await page.locator(".gf-canvas").dispatch_event("wheel", {"deltaY": -200})
    assert (await place())["width"] > first["width"] * 1.2
    await page.get_by_label("Fit").click()
    assert await place() == pytest.approx(first, abs=1)


async def test_it_works_from_the_keyboard(page, show):
    await show(company(), depth=0)
    await page.keyboard.type("/check_pol")
    await expect(page.locator(".gf-found")).to_have_attribute("data-name", "refunds")
    await page.keyboard.press("Enter")
    await expect(page.locator(".gf-selected")).to_have_attribute("data-name", "refunds/check_policy")
    await page.keyboard.press("Escape")
    await node(page, "front_desk").focus()
    for key in ("Space", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator(".gf-selected")).to_have_attribute("data-name", "front_desk/model")


async def test_it_follows_the_systems_theme_and_can_be_switched(page, show):
    await page.emulate_media(color_scheme="dark")
    await show(report())
    await expect(page.locator(".gf")).to_have_css("background-color", "rgb(15, 23, 42)")
    await page.keyboard.press("t")
    await expect(page.locator(".gf")).to_have_css("background-color", "rgb(255, 255, 255)")


async def test_the_timeline_shows_each_event_and_the_state_at_that_point(page, show):
    flow = report()
    await show(flow, run=await run(flow, "a b"))
    state = page.locator(".gf-state")
    await expect(state).to_contain_text('["a","b","merged"]')
    await expect(node(page, "ask.input")).to_have_attribute("data-status", "waiting")
    await page.keyboard.press("Home")
    await expect(state).to_contain_text("empty")
    await page.keyboard.press("ArrowRight")
    await expect(state).to_contain_text('["a","b"]')
    await expect(page.locator(".gf-card")).to_have_text(["Documenttexta", "Documenttextb"])
    await expect(node(page, "merge")).to_have_attribute("data-status", "idle")
    await page.locator(".gf-row", has_text="merge").click()
    await node(page, "merge").click()
    await expect(page.get_by_label("Details")).to_contain_text("A B")


async def test_contents_stay_text_and_the_state_begins_as_the_last_run_left_it(page, show):
    async def echo(message: UserMessageEvent, state: ThreadContext) -> StopEvent:
        await state.update("said", lambda said: [*said, message.text], [])
        await state.set("__proto__", {"polluted": True})
        return StopEvent(final_message=message.text)

    flow, text = GraphBuilder("</title><b>").add_node(echo).build(), " ".join(AWKWARD)
    async with Runner(flow) as runner:
        await runner.run("earlier", session="s")
        await show(flow, run=await runner.run(text, session="s"))
    await page.keyboard.press("Home")
    await expect(page.locator(".gf-card")).to_contain_text(text)
    await expect(page.locator(".gf-state")).to_contain_text('["earlier"]')
    assert await page.title() == "</title><b>"
    assert await page.evaluate("[document.images.length, ({}).polluted]") == [0, None]


async def test_another_page_can_feed_it_a_run_step_by_step(page):
    flow = report()
    follower = v.viewer_steps(flow)
    steps = [json.loads(json.dumps(follower.step(record))) for record in (await run(flow, "a b")).records]
    await page.set_content('<div id="graph" style="height: 600px"></div>')
    await page.add_style_tag(content=v.viewer_style())
    await page.evaluate(
        """async ([script, data]) => {
            const { mount } = await import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
            window.viewer = mount(document.getElementById("graph"), JSON.parse(data), { compact: true });
        }""",
        [v.viewer_script(), json.dumps(v.viewer_data(flow))],
    )
    feed = "steps => steps.forEach(viewer.feed)"
    await page.evaluate(feed, steps[:2])
    await expect(node(page, "summarise")).to_have_attribute("data-status", "active")
    await page.evaluate(feed, steps[2:])
    await expect(node(page, "summarise")).to_contain_text("2×")
    await page.evaluate("viewer.reset()")
    await expect(node(page, "summarise")).to_have_attribute("data-status", "")
    await page.evaluate("viewer.destroy()")
    await expect(page.locator(".gf")).to_have_count(0)


async def test_a_long_run_lists_only_the_steps_in_sight(page, show):
    flow = report()
    await show(flow, run=await run(flow, "word " * 5000))
    await expect(node(page, "summarise")).to_contain_text("5,000×")
    assert 5 < await page.locator(".gf-row").count() < 50


async def test_a_large_graph_begins_collapsed_and_says_so(page, show):
    await show(machine(["inside"], [("inside", "inside")], inner={"inside": chain(1500)}))
    await expect(page.locator(".gf-legend")).to_contain_text("drawn collapsed")
    await page.keyboard.press("o")
    await expect(node(page, "inside/step_1499")).to_have_count(1)
