"""A plan says in words how each join is matched, notices when that changes, and copes with size."""

import gc
import weakref

import graphflow
from graphflow import START, GraphBuilder
from graphflow.engine.matching import Matcher
from tests.joins.flows import Answer, Chunk, Doc, Done, Draft, Feedback, Go, Note, Page, Title, Vector, build, values


def docs(go: Go) -> list[Doc]: ...
def split(doc: Doc) -> list[Chunk]: ...
def embed(chunk: Chunk) -> Vector: ...
def merge(doc: Doc, vectors: list[Vector]) -> Page: ...
def write(pages: list[Page], feedback: Feedback | None) -> Draft: ...
def review(draft: Draft) -> Feedback | Answer: ...


DIGEST = (docs, split, embed, merge, write, review)


def plan_of(graph):
    return graph.regions[START].joins


def test_each_join_is_explained():
    explained = plan_of(build(*DIGEST)).explain()
    assert explained.keys() == {"merge", "write"}
    assert explained["merge"] == "once per Doc; vectors: all under that Doc"
    assert "feedback: feedback from the round before, None at first" in explained["write"]
    assert "pages: all in the run" in explained["write"]


def test_a_fingerprint_survives_new_nodes_and_reordered_parameters():
    def log(event: Doc | Vector | Feedback) -> None: ...
    def embed_too(chunk: Chunk) -> Vector: ...

    before, after = plan_of(build(*DIGEST)), plan_of(build(log, *DIGEST, embed_too, seed=1))
    assert [before.fingerprint(name) for name in ("merge", "write")] == [
        after.fingerprint(name) for name in ("merge", "write")
    ]


def test_a_fingerprint_changes_when_the_same_signature_is_matched_differently():
    def per_doc(doc: Doc) -> Title: ...
    def per_run(go: Go) -> Title: ...
    def group(title: Title, chunks: list[Chunk]) -> Answer: ...

    one, other = (plan_of(build(docs, split, title, group)).fingerprint("group") for title in (per_doc, per_run))
    assert one != other


async def test_a_long_chain_of_diamonds_needs_no_recursion():
    async def begin(go: Go) -> Doc:
        return Doc(0)

    async def side(doc: Doc) -> Doc:
        return doc

    async def join(left: Doc, right: Doc) -> Doc:
        return Doc(max(left.v, right.v) + 1)

    async def end(doc: Doc) -> Answer:
        return Answer(doc.v)

    builder = GraphBuilder("diamonds", autowire=False).add_node(begin, "join0").add_edge(START, "join0")
    for number in range(1, 1501):
        builder.add_node(join, f"join{number}")
        for name in ("left", "right"):
            builder.add_node(side, f"{name}{number}").add_edge(f"join{number - 1}", f"{name}{number}")
            builder.add_edge(f"{name}{number}", f"join{number}", into=name)
    builder.add_node(end).add_edge("join1500", "end")
    assert (await graphflow.run(builder, Go())).output.v == 1500


async def test_lines_of_a_crawl_that_parted_long_ago_stay_in_order():
    async def seeds(go: Go) -> list[Doc]:
        return [Doc(("a", 0)), Doc(("b", 0))]

    async def visit(doc: Doc) -> tuple[Page, list[Doc]]:
        line, depth = doc.v
        return Page(doc.v), [Doc((line, depth + 1))] if depth < 1500 else []

    async def end(pages: list[Page]) -> Answer:
        return Answer(values(pages))

    result = await graphflow.run(GraphBuilder("crawl").add_node(seeds).add_node(visit).add_node(end), Go())
    assert result.output.v == [(line, depth) for depth in range(1501) for line in "ab"]


def test_finished_rounds_are_freed_even_if_causes_keep_their_tickets():
    def begin(go: Go) -> Draft: ...
    def title(draft: Draft) -> Title: ...
    def note(draft: Draft) -> Note: ...
    def judge(draft: Draft, title: Title, note: Note | None) -> Draft | Done: ...
    def end(go: Go, done: list[Done]) -> Answer: ...

    graph = build(begin, title, note, judge, end)
    ready, made = [], []

    def sent(node):
        (kind,) = node.outlets[0].types
        made.append(weakref.ref(event := kind()))
        return [(0, event, tuple(edge for edge in graph.edges if edge.source == node.name and edge.event is kind))]

    def note_ready(frame, name, args, ticket, cause, fault):
        ready.append((graph.nodes[name], ticket))

    # The journal keeps every event of a real run, so only the matcher alone can show this.
    matcher = Matcher(plan_of(graph), note_ready, None, list)
    matcher.finish(None, sent(graph.start), None)
    for _ in range(3000):
        node, ticket = ready.pop(0)
        matcher.finish(ticket, sent(node), ticket)
    gc.collect()
    assert sum(event() is not None for event in made) < 10
    assert all(len(order) < 10 for _, (_, _, order) in ready)
