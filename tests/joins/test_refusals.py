"""What is ambiguous or cannot work is refused when compiling, with the way round."""

import pytest

from graphflow import CompileError, ControlEvent, GraphBuilder
from tests.joins.flows import (
    Answer,
    Body,
    Chunk,
    Config,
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
    problems,
    refusal,
    value,
    values,
)


def docs(go: Go) -> list[Doc]:
    return [Doc(1), Doc(2)]


def split(doc: Doc) -> list[Chunk]:
    return [Chunk(doc.v)]


def either(go: Go) -> Title | Body:
    return Title()


def test_a_cross_product():
    def notes(go: Go) -> list[Note]: ...
    def pair(doc: Doc, note: Note) -> Answer: ...

    problem = refusal(docs, notes, pair)
    assert problem.node == "pair"
    assert "cross product" in problem.message
    assert "list[Doc]" in problem.fix


def test_a_list_under_two_fan_outs_that_no_input_pins():
    async def merge(chunks: list[Chunk]) -> Answer: ...

    with pytest.raises(CompileError) as refused:
        GraphBuilder("digest").add_node(docs).add_node(split).add_node(merge).build()
    (problem,) = refused.value.problems
    assert problem.message == "merge takes list[Chunk], which is under two fan-outs (Doc, then Chunk)."
    assert problem.fix == "Add a Doc parameter for one list per Doc, or a Go parameter for one list in all."
    assert problem.source == (__file__, merge.__code__.co_firstlineno)


def test_a_loop_that_comes_back_under_a_fan_out_that_no_input_pins():
    def judge(go: Go, vectors: list[Vector]) -> list[Chunk] | Answer: ...
    def embed(chunk: Chunk) -> Vector: ...

    assert "Add a Doc parameter" in refusal(docs, split, embed, judge).fix


def test_a_feedback_loop_per_item_whose_collector_is_not_pinned_to_the_item():
    def write(doc: Doc, feedback: Feedback | None) -> list[Chunk]: ...
    def judge(chunks: list[Chunk]) -> Feedback | Answer: ...

    assert "Add a Doc parameter" in refusal(docs, write, judge).fix


def test_required_inputs_on_branches_that_exclude_each_other():
    def both(title: Title, body: Body) -> Answer: ...

    problem = refusal(either, both)
    assert "exclude each other" in problem.message
    assert "Title | None" in problem.fix


def test_branches_that_exclude_each_other_behind_another_join():
    def config(go: Go) -> Config: ...
    def note(title: Title, config: Config) -> Note: ...
    def both(note: Note, body: Body) -> Answer: ...

    assert "both needs both Body and Note" in refusal(either, config, note, both).message


def test_an_optional_that_is_always_none():
    def one(title: Title, body: Body | None) -> Answer: ...

    assert "Body | None, which is always None" in refusal(either, one).message


def test_a_required_input_that_only_the_node_itself_leads_to():
    def write(go: Go, feedback: Feedback) -> Draft: ...
    def review(draft: Draft) -> Feedback | Answer: ...

    problem = refusal(write, review)
    assert problem.message.startswith("write needs Feedback from review")
    assert "Feedback | None" in problem.fix


def test_nodes_that_wait_for_each_other():
    def title(go: Go, body: Body | None) -> Title: ...
    def body(go: Go, title: Title | None) -> Body: ...
    def end(title: Title, body: Body) -> Answer: ...

    assert "title and body wait for each other" in refusal(title, body, end).message


def test_a_node_that_waits_for_itself():
    def hint(go: Go) -> Note: ...
    def write(go: Go, note: Note | None) -> Draft: ...
    def review(draft: Draft) -> Note | Answer: ...

    assert "write waits for itself" in refusal(hint, write, review).message


def test_two_loop_variables():
    def begin(go: Go) -> tuple[Title, Body]: ...
    def revise(title: Title, body: Body) -> tuple[Title, Body] | Answer: ...

    assert "Send one event that holds Body and Title" in refusal(begin, revise).fix


def test_a_different_feedback_type_for_each_of_two_branches():
    def title(go: Go, feedback: Feedback | None) -> Title: ...
    def body(go: Go, note: Note | None) -> Body: ...
    def judge(title: Title, body: Body) -> Feedback | Note | Answer: ...

    assert "Share one feedback type" in refusal(title, body, judge).fix


def test_two_parallel_senders_of_a_loop_s_first_round():
    def more(go: Go) -> list[Doc]: ...
    def work(doc: Doc) -> Page: ...
    def judge(pages: list[Page]) -> list[Doc] | Answer: ...

    problem = refusal(docs, more, work, judge)
    assert "Doc comes from docs and more" in problem.message
    assert "Merge them first" in problem.fix


def test_optional_feedback_after_its_loop():
    def write(go: Go, feedback: Feedback | None) -> Draft: ...
    def review(draft: Draft) -> Feedback | Done: ...
    def end(done: Done, last: Feedback | None) -> Answer: ...

    assert "Take list[Feedback]" in refusal(write, review, end).fix


async def test_one_verdict_sent_back_to_all_items_and_the_way_round():
    def work(doc: Doc, feedback: Feedback | None) -> Page:
        return Page((doc.v, value(feedback)))

    def judge(pages: list[Page]) -> Feedback | Answer:
        return Answer(values(pages)) if pages[0].v[1] else Feedback("x")

    def docs_again(go: Go, feedback: Feedback | None) -> list[Doc]:
        return docs(go)

    assert "Let docs take Feedback | None too" in refusal(docs, work, judge).fix
    assert await answer(docs_again, work, judge) == [(1, "x"), (2, "x")]


def test_all_problems_are_reported_at_once():
    def both(title: Title, body: Body) -> Answer: ...
    def merge(chunks: list[Chunk]) -> Answer: ...

    assert {problem.node for problem in problems(either, docs, split, both, merge)} == {"both", "merge"}


def with_writers(*nodes, writers):
    builder = GraphBuilder("flow")
    for node in nodes:
        builder.add_node(node, writes=("summary",) if node in writers else ())
    return builder.build()


def title(go: Go) -> Title: ...
def body(go: Go) -> Body: ...
def page(title: Title, body: Body) -> Page: ...
def end(page: Page) -> Answer: ...
def from_title(title: Title) -> Page: ...
def from_body(body: Body) -> Page: ...
def from_doc(doc: Doc) -> Page: ...
def collect(pages: list[Page]) -> Answer: ...
def again(page: Page) -> Title | Answer: ...
def docs_or_title(go: Go) -> list[Doc] | Title: ...
def answer_title(title: Title) -> Answer: ...
def retitle(title: Title) -> Title | None: ...
def collect_titles(titles: list[Title]) -> Answer: ...
def docs_and_title(go: Go) -> tuple[list[Doc], Title]: ...
def title_of(pages: list[Page]) -> Title: ...
def page_or_title(go: Go) -> Page | Title: ...


@pytest.mark.parametrize(
    ("nodes", "writers", "where"),
    [
        ((title, body, page, end), (title, body), "from parallel branches"),
        ((title, body, page, again), (title, body), "from parallel branches"),
        ((title, body, from_title, from_body, end), (end,), "from parallel branches"),
        ((docs, from_doc, collect), (from_doc,), "under a fan-out"),
        ((docs_and_title, from_doc, title_of, answer_title), (answer_title,), "from parallel branches"),
        ((docs, title, from_doc, title_of, answer_title), (answer_title,), "from parallel branches"),
        ((page_or_title, title_of, answer_title), (answer_title,), "from parallel branches"),
    ],
)
def test_a_key_written_by_executions_that_can_overlap(nodes, writers, where):
    with pytest.raises(CompileError, match=f"output_key 'summary' {where}"):
        with_writers(*nodes, writers=writers)


@pytest.mark.parametrize(
    ("nodes", "writers"),
    [
        ((title, from_title, end), (title, from_title, end)),
        ((title, body, page, end), (title, page, end)),
        ((title, body, page, end), (body, page, end)),
        ((either, from_title, from_body, end), (from_title, from_body, end)),
        ((either, from_title, from_body, again), (from_title, from_body, again)),
        ((title, from_title, again), (title, from_title, again)),
        ((docs, from_doc, collect), (docs, collect)),
        ((docs_or_title, from_doc, collect, answer_title), (collect, answer_title)),
        ((docs_or_title, from_doc, title_of, answer_title), (answer_title,)),
        ((title, retitle, collect_titles), (retitle, collect_titles)),
    ],
)
def test_sequences_joins_exclusive_branches_and_loops_may_share_a_key(nodes, writers):
    graph = with_writers(*nodes, writers=writers)
    assert [node.name for node in graph.nodes.values() if node.writes] == [each.__name__ for each in writers]


def test_a_fan_out_that_a_loop_collects_does_not_repeat_what_follows_the_loop():
    def begin(go: Go) -> Draft: ...
    def plan(draft: Draft) -> list[Doc] | Title: ...
    def plan_and_answer(draft: Draft) -> tuple[list[Doc], Title]: ...
    def expand(doc: Doc) -> Body: ...
    def sort(found: list[Doc | Body]) -> list[Chunk]: ...
    def work(chunk: Chunk) -> Page: ...
    def judge(pages: list[Page]) -> Draft | Title: ...

    others = (begin, expand, sort, work, judge, answer_title)
    assert with_writers(plan, *others, writers=[answer_title]).nodes["answer_title"].writes
    with pytest.raises(CompileError, match="output_key 'summary' from parallel branches"):
        with_writers(plan_and_answer, *others, writers=[answer_title])


def test_many_densely_connected_states_may_share_a_key():
    class Move(ControlEvent):
        to: str

    def first(go: Go) -> Move: ...
    def state(move: Move) -> Move | Answer: ...
    def also(go: Go) -> None: ...

    def machine(*extra_edges):
        builder = GraphBuilder("flow")
        builder.add_node(first)
        builder.add_node(also)
        names = [f"s{number}" for number in range(30)]
        for name in names:
            builder.add_node(state, name, writes=("summary",))
        builder.add_edge("first", "s0")
        for source in names:
            for target in names:
                builder.add_edge(source, target, on=Move, when={"to": target})
        for source, target, to in extra_edges:
            builder.add_edge(source, target, on=Move, when={"to": to})
        return builder.build()

    assert len(machine().edges) > 900
    with pytest.raises(CompileError, match="output_key 'summary'"):
        machine(("s3", "s4", "s5"))
