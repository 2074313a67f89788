"""A list waits until no more can come, is grouped by the other inputs, and is in source order."""

import pytest

from tests.joins.flows import Answer, Chunk, Doc, Go, Note, Page, Title, Vector, answer, value, values


def docs(go: Go) -> list[Doc]:
    return [Doc("ab"), Doc(""), Doc("c")]


def split(doc: Doc) -> list[Chunk]:
    return [Chunk(letter) for letter in doc.v]


def embed(chunk: Chunk) -> Vector:
    return Vector(chunk.v.upper())


def all_pages(pages: list[Page]) -> Answer:
    return Answer(values(pages))


@pytest.mark.parametrize("numbers", [[1, 2, 3], []])
async def test_a_collector_runs_once_however_many_items_there_are(numbers):
    def load(go: Go) -> list[Doc]:
        return [Doc(number) for number in numbers]

    def double(doc: Doc) -> Vector:
        return Vector(doc.v * 2)

    def collect(vectors: list[Vector]) -> Page:
        return Page(values(vectors))

    assert await answer(load, double, collect, all_pages) == [[number * 2 for number in numbers]]


async def test_an_ancestor_input_groups_the_list():
    def merge(doc: Doc, vectors: list[Vector]) -> Page:
        return Page((doc.v, values(vectors)))

    assert await answer(docs, split, embed, merge, all_pages) == [("ab", ["A", "B"]), ("", []), ("c", ["C"])]


async def test_a_sibling_input_groups_the_list_too():
    def title(doc: Doc) -> Title:
        return Title(len(doc.v))

    def merge(title: Title, vectors: list[Vector]) -> Page:
        return Page((title.v, values(vectors)))

    assert await answer(docs, split, embed, title, merge, all_pages) == [(2, ["A", "B"]), (0, []), (1, ["C"])]


async def test_with_the_start_event_the_list_is_that_of_the_whole_run():
    def merge(go: Go, vectors: list[Vector]) -> Answer:
        return Answer(values(vectors))

    assert await answer(docs, split, embed, merge) == ["A", "B", "C"]


async def test_the_order_is_item_first_and_then_the_order_of_declaration():
    def zulu(doc: Doc) -> Page:
        return Page("z" + doc.v)

    def alpha(doc: Doc) -> Page:
        return Page("a" + doc.v)

    assert await answer(docs, zulu, alpha, all_pages) == ["zab", "aab", "z", "a", "zc", "ac"]


async def test_a_list_is_empty_once_its_senders_have_run_and_sent_nothing():
    def quiet(go: Go) -> Page | None:
        return None

    assert await answer(quiet, all_pages) == []


async def test_a_collector_is_skipped_if_its_fan_out_was_never_entered():
    def maybe(go: Go) -> list[Chunk] | None:
        return None

    def collect(vectors: list[Vector]) -> Note:
        return Note("ran")

    def end(go: Go, note: Note | None) -> Answer:
        return Answer(value(note))

    assert await answer(maybe, embed, collect, end) is None


async def test_a_crawl_is_collected_level_by_level():
    def seeds(go: Go) -> list[Doc]:
        return [Doc("x"), Doc("y")]

    def visit(doc: Doc) -> tuple[Page, list[Doc]]:
        return Page(doc.v), [Doc(doc.v + link) for link in "01" if len(doc.v) < 3 and doc.v != "x0"]

    expected = ["x", "y", "x0", "x1", "y0", "y1", "x10", "x11", "y00", "y01", "y10", "y11"]
    assert await answer(seeds, visit, all_pages) == expected


async def test_an_item_that_retries_keeps_its_place():
    def load(go: Go) -> list[Doc]:
        return [Doc(("a", 3)), Doc(("b", 0)), Doc(("c", 1))]

    def fetch(doc: Doc) -> Doc | Page:
        name, failures = doc.v
        return Doc((name, failures - 1)) if failures else Page(name)

    assert await answer(load, fetch, all_pages) == ["a", "b", "c"]
