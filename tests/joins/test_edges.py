"""The rules hold for unions, subclasses, guards, stated edges and tuples as they do for plain types."""

import pytest

import graphflow
from graphflow import START, GraphBuilder
from tests.joins.flows import (
    Answer,
    Body,
    Config,
    Doc,
    Draft,
    Go,
    Note,
    Page,
    Title,
    Value,
    Vector,
    answer,
    refusal,
    value,
    values,
)


class Summary(graphflow.StopEvent): ...


class Verdict(Value): ...


class Accepted(Verdict): ...


class Rejected(Verdict): ...


def all_pages(pages: list[Page]) -> Answer:
    return Answer(values(pages))


def mixed(go: Go) -> list[Title | Body]:
    return [Body(1), Title(2), Body(3)]


def verdicts(go: Go) -> list[Verdict]:
    return [Accepted(1), Rejected(2), Accepted(3)]


async def test_a_union_is_one_input():
    def config(go: Go) -> Config:
        return Config(10)

    def page(part: Title | Body, config: Config) -> Page:
        return Page(part.v * config.v)

    assert await answer(mixed, config, page, all_pages) == [10, 20, 30]


async def test_a_list_of_a_union_keeps_the_order_across_its_types():
    def note(title: Title) -> Note:
        return Note(-title.v)

    def end(parts: list[Note | Body]) -> Answer:
        return Answer(values(parts))

    assert await answer(mixed, note, end) == [1, -2, 3]


async def test_an_optional_union_takes_whichever_came():
    def load(go: Go) -> list[Doc]:
        return [Doc(0), Doc(1), Doc(2)]

    def read(doc: Doc) -> Title | Body | None:
        return [Title("t"), None, Body("b")][doc.v]

    def page(doc: Doc, part: Title | Body | None) -> Page:
        return Page(value(part))

    assert await answer(load, read, page, all_pages) == ["t", None, "b"]


async def test_a_union_input_groups_what_follows_from_either_of_its_types():
    def note(body: Body) -> Note:
        return Note(body.v)

    def page(part: Title | Body, notes: list[Note]) -> Page:
        return Page((part.v, values(notes)))

    def other(title: Title) -> Note | None:
        return None

    assert await answer(mixed, note, other, page, all_pages) == [(1, [1]), (2, []), (3, [3])]


async def test_a_collector_s_loop_can_come_back_as_another_type_of_a_union():
    def plan(go: Go) -> list[Title]:
        return [Title(1), Title(2)]

    def work(task: Title | Body) -> Vector:
        return Vector(task.v)

    def log(retry: Body) -> None:
        return None

    def judge(vectors: list[Vector]) -> list[Body] | Answer:
        return [Body(each.v * 10) for each in vectors] if vectors[0].v < 100 else Answer(values(vectors))

    assert await answer(plan, work, log, judge) == [100, 200]


async def test_a_base_class_collects_the_subclasses_of_several_senders():
    def yes(go: Go) -> Accepted:
        return Accepted("y")

    def no(go: Go) -> Rejected:
        return Rejected("n")

    def end(votes: list[Verdict]) -> Answer:
        return Answer(values(votes))

    assert await answer(yes, no, end) == ["y", "n"]


async def test_subclasses_sort_a_list_of_their_base():
    def end(good: list[Accepted], bad: list[Rejected]) -> Answer:
        return Answer((values(good), values(bad)))

    assert await answer(verdicts, end) == ([1, 3], [2])


async def test_a_branch_for_one_subclass_joins_the_item_that_it_came_from():
    def explain(rejected: Rejected) -> Note:
        return Note(f"why {rejected.v}")

    def page(verdict: Verdict, note: Note | None) -> Page:
        return Page(value(note))

    assert await answer(verdicts, explain, page, all_pages) == [None, "why 2", None]


async def test_parallel_senders_of_a_base_class_can_supply_one_subclass_each():
    def first(go: Go) -> Verdict:
        return Rejected("r")

    def second(go: Go) -> Verdict:
        return Accepted("a")

    def both(good: Accepted, bad: Rejected) -> Page:
        return Page((good.v, bad.v))

    def either(good: Accepted | None, bad: Rejected | None) -> Page:
        return Page((value(good), value(bad)))

    assert await answer(first, second, both, either, all_pages) == [("a", "r"), ("a", "r")]


async def test_a_subclass_can_be_the_feedback_and_its_sibling_the_way_out():
    def write(go: Go, rejected: Rejected | None) -> Draft:
        return Draft((value(rejected) or 0) + 1)

    def review(draft: Draft) -> Verdict:
        return Rejected(draft.v) if draft.v < 3 else Accepted()

    def end(accepted: Accepted, drafts: list[Draft]) -> Answer:
        return Answer(values(drafts))

    assert await answer(write, review, end) == [1, 2, 3]


def test_unrelated_subclasses_from_one_sender_exclude_each_other():
    def review(go: Go) -> Verdict:
        return Accepted()

    def end(good: Accepted, bad: Rejected) -> Answer:
        return Answer()

    assert "exclude each other" in refusal(review, end).message


async def test_a_diamond_in_which_every_node_takes_and_returns_the_same_type():
    def load(go: Go) -> list[Doc]:
        return [Doc(1), Doc(2)]

    def left(doc: Doc) -> Doc:
        return Doc(doc.v * 10)

    def right(doc: Doc) -> Doc:
        return Doc(-doc.v)

    def both(a: Doc, b: Doc) -> Doc:
        return Doc((a.v, b.v))

    def end(docs: list[Doc]) -> Answer:
        return Answer(values(docs))

    edges = [
        ("load", "left"),
        ("load", "right"),
        ("left", "both", {"into": "a"}),
        ("right", "both", {"into": "b"}),
        ("both", "end"),
    ]
    assert await answer(load, left, right, both, end, edges=edges) == [(10, -1), (20, -2)]


async def test_a_guarded_branch_is_none_for_the_items_that_did_not_take_it():
    def load(go: Go) -> list[Doc]:
        return [Doc(1), Doc(2), Doc(3)]

    def note(doc: Doc) -> Note:
        return Note("odd")

    def page(doc: Doc, note: Note | None) -> Page:
        return Page(value(note))

    edges = [("load", "note", {"when": lambda doc: doc.v % 2}), ("load", "page")]
    assert await answer(load, note, page, all_pages, edges=edges) == ["odd", None, "odd"]


async def test_a_guard_on_a_list_input_filters_it():
    def load(go: Go) -> list[Page]:
        return [Page(1), Page(2), Page(1)]

    def drop(page: Page) -> None:
        return None

    edges = [("load", "all_pages", {"when": {"v": 1}}), ("load", "drop", {"otherwise": True})]
    assert await answer(load, drop, all_pages, edges=edges) == [1, 1]


async def test_otherwise_leaves_a_guarded_loop_so_the_list_has_every_round():
    def begin(go: Go) -> Draft:
        return Draft(0)

    def revise(draft: Draft) -> tuple[Draft, Page]:
        return Draft(draft.v + 1), Page(draft.v)

    def end(last: Draft, pages: list[Page]) -> Answer:
        return Answer((last.v, values(pages)))

    edges = [
        ("begin", "revise"),
        ("revise", "revise", {"when": lambda draft: draft.v < 3}),
        ("revise", "end", {"on": Draft, "otherwise": True}),
    ]
    assert await answer(begin, revise, end, edges=edges) == (3, [0, 1, 2])


def triage(go: Go) -> Doc:
    return Doc("a")


def title(doc: Doc) -> Title:
    return Title("t")


def body(doc: Doc) -> Body:
    return Body("b")


def combine(title: Title, body: Body) -> Answer:
    return Answer(title.v + body.v)


@pytest.mark.parametrize("other", [{"when": {"v": "b"}}, {"otherwise": True}])
def test_disjoint_guards_exclude_each_other(other):
    edges = [("triage", "title", {"when": {"v": "a"}}), ("triage", "body", other)]
    assert "exclude each other" in refusal(triage, title, body, combine, edges=edges).message


@pytest.mark.parametrize("other", [{"when": {"v": "a"}}, {"when": lambda doc: True}, {}])
async def test_guards_that_can_pass_together_do_not(other):
    edges = [("triage", "title", {"when": {"v": "a"}}), ("triage", "body", other)]
    assert await answer(triage, title, body, combine, edges=edges) == "tb"


async def test_a_list_and_a_single_event_can_be_sent_together():
    def load(go: Go) -> tuple[list[Doc], Config]:
        return [Doc(1), Doc(2)], Config(5)

    def page(doc: Doc, config: Config) -> Page:
        return Page(doc.v + config.v)

    assert await answer(load, page, all_pages) == [6, 7]


async def test_one_type_twice_in_a_tuple_is_two_events_in_that_order():
    def pair(go: Go) -> tuple[Doc, Doc]:
        return Doc(2), Doc(1)

    def config(go: Go) -> Config:
        return Config(5)

    def page(doc: Doc, config: Config) -> Page:
        return Page(doc.v + config.v)

    assert await answer(pair, config, page, all_pages) == [7, 6]


async def test_two_lists_in_a_tuple_are_collected_apart_even_if_one_is_empty():
    def load(go: Go) -> tuple[list[Title], list[Body]]:
        return [], [Body(1)]

    def end(titles: list[Title], bodies: list[Body]) -> Answer:
        return Answer((values(titles), values(bodies)))

    assert await answer(load, end) == ([], [1])


async def test_a_sub_graph_is_an_ordinary_sender():
    async def load(go: Go) -> list[Doc]:
        return [Doc(1), Doc(2)]

    async def inner(doc: Doc) -> Summary:
        return Summary(result=-doc.v)

    async def page(doc: Doc, summary: Summary) -> Page:
        return Page((doc.v, summary.result))

    builder = GraphBuilder("outer").add_node(load).add_node(page).add_node(all_pages)
    builder.add_node(GraphBuilder("summarise").add_node(inner).add_edge(START, "inner"))
    assert (await graphflow.run(builder, Go())).output.v == [(1, -1), (2, -2)]
