"""Single inputs are matched by ancestry, optional ones wait until nothing can come, and the rest is skipped."""

import asyncio

import pytest

import graphflow
from graphflow import GraphBuilder, RunError
from tests.joins.flows import (
    Answer,
    Body,
    Chunk,
    Config,
    Doc,
    Draft,
    Go,
    Note,
    Page,
    Title,
    answer,
    build,
    value,
    values,
)


def three_docs(go: Go) -> list[Doc]:
    return [Doc(1), Doc(2), Doc(3)]


def all_pages(pages: list[Page]) -> Answer:
    return Answer(values(pages))


async def test_a_join_waits_for_the_longer_branch_and_runs_once():
    def title(go: Go) -> Title:
        return Title("t")

    def draft(go: Go) -> Draft:
        return Draft("d")

    def body(draft: Draft) -> Body:
        return Body(draft.v + "!")

    def page(title: Title, body: Body) -> Page:
        return Page((title.v, body.v))

    assert await answer(title, draft, body, page, all_pages) == [("t", "d!")]


async def test_inputs_under_a_fan_out_are_paired_by_item():
    def title(doc: Doc) -> Title:
        return Title(doc.v)

    def body(doc: Doc) -> Body:
        return Body(-doc.v)

    def page(title: Title, body: Body) -> Page:
        return Page((title.v, body.v))

    assert await answer(three_docs, title, body, page, all_pages) == [(1, -1), (2, -2), (3, -3)]


async def test_an_event_made_once_serves_every_item():
    def config(go: Go) -> Config:
        return Config(10)

    def page(config: Config, doc: Doc) -> Page:
        return Page(config.v * doc.v)

    assert await answer(three_docs, config, page, all_pages) == [10, 20, 30]


async def test_each_item_can_be_set_against_a_total_of_all_items():
    def total(docs: list[Doc]) -> Config:
        return Config(sum(values(docs)))

    def page(doc: Doc, total: Config) -> Page:
        return Page(total.v - doc.v)

    assert await answer(three_docs, total, page, all_pages) == [5, 4, 3]


async def test_an_optional_input_of_one_item_is_not_given_to_another():
    def note(doc: Doc) -> Note | None:
        return Note("even") if doc.v == 2 else None

    def page(doc: Doc, note: Note | None) -> Page:
        return Page((doc.v, value(note)))

    assert await answer(three_docs, note, page, all_pages) == [(1, None), (2, "even"), (3, None)]


async def test_a_router_picks_two_of_three_branches_and_the_join_runs_once():
    def route(go: Go) -> tuple[Doc, Chunk] | tuple[Chunk, Draft]:
        return Doc("a"), Chunk("b")

    def title(doc: Doc) -> Title:
        return Title(doc.v)

    def body(chunk: Chunk) -> Body:
        return Body(chunk.v)

    def note(draft: Draft) -> Note:
        return Note(draft.v)

    def page(title: Title | None, body: Body | None, note: Note | None) -> Page:
        return Page((value(title), value(body), value(note)))

    assert await answer(route, title, body, note, page, all_pages) == [("a", "b", None)]


async def test_an_item_whose_required_input_never_comes_is_skipped_and_the_rest_go_on():
    def title(doc: Doc) -> Title | None:
        return None if doc.v == 1 else Title(doc.v)

    def body(doc: Doc) -> Body | None:
        return None if doc.v == 3 else Body(doc.v)

    def page(title: Title, body: Body) -> Page:
        return Page((title.v, body.v))

    assert await answer(three_docs, title, body, page, all_pages) == [(2, 2)]


async def test_a_join_is_skipped_without_waiting_for_its_other_inputs():
    went_on = asyncio.Event()

    async def slow(go: Go) -> Body:
        await went_on.wait()
        return Body()

    async def silent(go: Go) -> Note | None:
        return None

    async def title(go: Go) -> Title:
        return Title()

    async def page(title: Title, body: Body, note: Note) -> Page:
        return Page()

    async def end(go: Go, page: Page | None) -> Answer:
        went_on.set()
        return Answer(page)

    builder = GraphBuilder("early")
    for node in (slow, silent, title, page, end):
        builder.add_node(node)
    assert (await graphflow.run(builder, Go())).output.v is None


@pytest.mark.parametrize("missing", ["title", "body"])
async def test_a_stall_names_the_skipped_join_and_its_missing_input(missing):
    def first(go: Go) -> Title | None:
        return None if missing == "title" else Title()

    def second(go: Go) -> Body | None:
        return None if missing == "body" else Body()

    def combine(title: Title, body: Body) -> Answer:
        return Answer()

    with pytest.raises(RunError, match=f"(?i)combine.*{missing}"):
        await graphflow.run(build(first, second, combine), Go())


async def test_a_second_value_for_a_single_input_fails_the_run():
    def one(go: Go) -> Note:
        return Note(1)

    def two(go: Go) -> Note:
        return Note(2)

    def end(go: Go, note: Note | None) -> Answer:
        return Answer()

    with pytest.raises(RunError, match=r"end got a second value for note.*list\[Note\]"):
        await graphflow.run(build(one, two, end), Go())


async def test_a_join_that_waited_on_cancelled_work_is_not_given_part_of_a_list():
    first_done, saved = asyncio.Event(), []

    async def load(go: Go) -> list[Doc]:
        return [Doc(1), Doc(2)]

    async def work(doc: Doc) -> Page | Answer:
        if doc.v == 2:
            await asyncio.Event().wait()
        first_done.set()
        return Page(doc.v)

    async def give_up(go: Go) -> Answer:
        await first_done.wait()
        await asyncio.sleep(0)
        return Answer("gave up")

    async def summarise(pages: list[Page]) -> Note:
        saved.append(pages)
        return Note()

    async def save(go: Go, note: Note | None) -> None:
        saved.append(note)

    builder = GraphBuilder("race")
    for node in (load, work, give_up, summarise, save):
        builder.add_node(node)
    result = await graphflow.run(builder, Go())
    assert (result.output.v, saved) == ("gave up", [])
    assert "work" in result.path
