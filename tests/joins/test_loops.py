"""Joins in and after loops, and inputs that are feedback."""

import pytest

import graphflow
from graphflow import GraphBuilder, RunError
from tests.joins.flows import (
    Answer,
    Body,
    Chunk,
    Doc,
    Done,
    Draft,
    Feedback,
    Go,
    Note,
    Page,
    Title,
    Vector,
    answer,
    value,
    values,
)


def begin(go: Go) -> Draft:
    return Draft(0)


async def test_a_join_in_a_loop_never_sees_the_round_before():
    def title(draft: Draft) -> Title:
        return Title(draft.v)

    def note(draft: Draft) -> Note | None:
        return Note("hint") if draft.v == 1 else None

    def judge(title: Title, note: Note | None) -> tuple[Page, Draft] | tuple[Page, Done]:
        return Page((title.v, value(note))), Draft(title.v + 1) if title.v < 2 else Done()

    def end(done: Done, pages: list[Page]) -> Answer:
        return Answer(values(pages))

    assert await answer(begin, title, note, judge, end) == [(0, None), (1, "hint"), (2, None)]


async def test_after_a_loop_a_single_input_is_the_last_round_s():
    def revise(draft: Draft) -> Draft | Done:
        return Draft(draft.v + 1) if draft.v < 3 else Done()

    def end(done: Done, last: Draft) -> Answer:
        return Answer(last.v)

    assert await answer(begin, revise, end) == 3


async def test_a_collector_in_its_own_loop_gets_this_round_s_list():
    def plan(go: Go) -> list[Chunk]:
        return [Chunk(1)]

    def work(chunk: Chunk) -> Vector:
        return Vector(chunk.v * 2)

    def judge(vectors: list[Vector]) -> list[Chunk] | Answer:
        found = values(vectors)
        return [Chunk(each) for each in [*found, 1]] if len(found) < 3 else Answer(found)

    assert await answer(plan, work, judge) == [8, 4, 2]


async def test_a_side_branch_of_an_item_that_a_loop_collects_stays_in_its_round():
    def plan(draft: Draft) -> list[Chunk]:
        return [Chunk(draft.v)]

    def note(chunk: Chunk) -> Note:
        return Note(chunk.v)

    def judge(draft: Draft, chunks: list[Chunk]) -> Draft | None:
        return Draft(draft.v + 1) if draft.v < 1 else None

    def never(draft: Draft) -> list[Chunk] | None:
        return None

    def end(go: Go, notes: list[Note]) -> Answer:
        return Answer(values(notes))

    assert await answer(begin, plan, note, judge, end) == [0, 1]
    assert await answer(begin, never, note, judge, end) == []  # the loop was entered, though the fan-out was not


async def test_feedback_is_none_at_first_and_causes_each_further_run():
    def write(go: Go, feedback: Feedback | None) -> Draft:
        return Draft((*(value(feedback) or ()), "draft"))

    def review(draft: Draft) -> Feedback | Answer:
        return Feedback(draft.v) if len(draft.v) < 3 else Answer(draft.v)

    assert await answer(write, review) == ("draft",) * 3


async def test_several_feedback_inputs_are_awaited_together_and_give_one_further_run():
    def write(go: Go, feedback: Feedback | None, notes: list[Note]) -> Draft | Page:
        return Page((value(feedback), values(notes))) if feedback or notes else Draft()

    def review(draft: Draft) -> Feedback:
        return Feedback("f")

    def spelling(draft: Draft) -> Note:
        return Note("s")

    def grammar(draft: Draft) -> Note:
        return Note("g")

    def end(go: Go, pages: list[Page]) -> Answer:
        return Answer(values(pages))

    assert await answer(write, review, spelling, grammar, end) == [("f", ["s", "g"])]


async def test_a_node_s_own_earlier_output_does_not_cause_a_run():
    def write(go: Go, previous: Draft | None, feedback: Feedback | None) -> Draft:
        return Draft((value(previous) or 0) + 1)

    def review(draft: Draft) -> Feedback | None:
        return Feedback() if draft.v < 3 else None

    def end(go: Go, drafts: list[Draft]) -> Answer:
        return Answer(values(drafts))

    assert await answer(write, review, end) == [1, 2, 3]


async def test_nor_do_notes_that_it_sends_itself_beside_that_output():
    def write(go: Go, note: Note | None, feedback: Feedback | None) -> tuple[Draft, Note]:
        count = (value(note) or 0) + 1
        return Draft(count), Note(count)

    def review(draft: Draft) -> Feedback | None:
        return Feedback() if draft.v < 2 else None

    def end(go: Go, drafts: list[Draft]) -> Answer:
        return Answer(values(drafts))

    assert await answer(write, review, end) == [1, 2]


async def test_nodes_that_take_the_same_feedback_go_round_together():
    def title(go: Go, feedback: Feedback | None) -> Title:
        return Title(value(feedback))

    def body(go: Go, feedback: Feedback | None) -> Body:
        return Body(value(feedback))

    def judge(title: Title, body: Body) -> Feedback | Answer:
        return Answer((title.v, body.v)) if title.v == 2 else Feedback((title.v or 0) + 1)

    assert await answer(title, body, judge) == (2, 2)


async def test_each_item_has_a_feedback_loop_of_its_own():
    def load(go: Go) -> list[Doc]:
        return [Doc(3), Doc(1), Doc(2)]

    def write(doc: Doc, feedback: Feedback | None) -> Draft:
        return Draft((value(feedback) or 0) + 1)

    def review(doc: Doc, draft: Draft) -> Feedback | Done:
        return Feedback(draft.v) if draft.v < doc.v else Done()

    def keep(done: Done, drafts: list[Draft]) -> Page:
        return Page(values(drafts))

    def end(pages: list[Page]) -> Answer:
        return Answer(values(pages))

    assert await answer(load, write, review, keep, end) == [[1, 2, 3], [1], [1, 2]]


async def test_the_rounds_of_a_loop_with_two_entries_are_in_order():
    def route(go: Go) -> Title | Body:
        return Body(0)

    def ping(title: Title) -> Body:
        return Body(title.v + 1)

    def pong(body: Body) -> Title | None:
        return Title(body.v) if body.v < 3 else None

    def log(body: Body) -> Page:
        return Page(body.v)

    def end(go: Go, pages: list[Page]) -> Answer:
        return Answer(values(pages))

    assert await answer(route, ping, pong, log, end) == [0, 1, 2, 3]


async def test_the_steps_of_a_feedback_loop_count_towards_the_limit():
    async def write(go: Go, notes: list[Note]) -> Draft | Answer:
        return Draft()

    async def review(draft: Draft) -> Note:
        return Note()

    with pytest.raises(RunError, match="max_steps"):
        await graphflow.run(GraphBuilder("endless").add_node(write).add_node(review), Go(), max_steps=50)
