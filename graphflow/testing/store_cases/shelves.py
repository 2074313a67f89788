"""Conformance: named documents and long-term memory."""

import pytest

from graphflow.engine.store import Store, StoreError
from graphflow.testing.store_cases import APP, AWKWARD_NAMES, case


async def _remember(store: Store, *texts: str, user: str = "ada") -> None:
    for text in texts:
        await store.memories.add(APP, user, text)


async def _found(store: Store, query: str, limit: int = 10) -> list[str]:
    return [memory.text for memory in await store.memories.search(APP, "ada", query, limit)]


class DocumentCases:
    @case
    async def test_documents_are_put_replaced_listed_and_deleted(self, store: Store, other: Store) -> None:
        value = {"text": "Grüße\0🦉", "numbers": [0, 0.1, 2**70], "off": False, "none": None}
        await store.documents.put(APP, "profile", "b", {})
        await store.documents.put(APP, "profile", "b", value)
        await store.documents.put(APP, "profile", "a", {})
        assert await other.documents.get(APP, "profile", "b") == value
        assert list((await other.documents.list(APP, "profile")).items()) == [("a", {}), ("b", value)]
        assert await other.documents.list("blog", "profile") == await other.documents.list(APP, "note") == {}
        assert await other.documents.delete(APP, "profile", "b")
        assert not await other.documents.delete(APP, "profile", "b")
        assert await store.documents.get(APP, "profile", "b") is None

    @case
    async def test_a_document_is_a_copy(self, store: Store, other: Store) -> None:
        value = [1]
        await store.documents.put(APP, "profile", "a", value)
        value.append(2)
        (await store.documents.list(APP, "profile"))["a"].append(3)
        assert await store.documents.get(APP, "profile", "a") == [1]

    @case
    async def test_a_document_that_would_not_read_back_is_refused(self, store: Store, other: Store) -> None:
        for value in ({1, 2}, float("nan"), {1: "a"}, {"a": (1, 2)}):
            with pytest.raises(StoreError, match="'fast'"):
                await store.documents.put(APP, "profile", "fast", value)
        assert await store.documents.list(APP, "profile") == {}

    @case
    async def test_a_document_can_have_any_name(self, store: Store, other: Store) -> None:
        named = {name: number for number, name in enumerate(AWKWARD_NAMES)}
        for name, number in named.items():
            await store.documents.put(APP, "profile", name, number)
        assert await other.documents.list(APP, "profile") == named


class MemoryCases:
    @case
    async def test_a_question_finds_memories_by_any_word_and_rare_words_count_most(
        self, store: Store, other: Store
    ) -> None:
        common = ["The car is red", "The sky is blue", "The flat is small", "The train is late"]
        await _remember(store, *common[:2], "Our dog answers to Rex", *common[2:], "Nothing in common")
        found = await other.memories.search(APP, "ada", "What is the dog called?")
        assert found[0].text == "Our dog answers to Rex"
        assert {memory.text for memory in found[1:]} == set(common)
        assert found[0].score > found[1].score > 0
        assert await _found(other, "What is the dog called?", limit=1) == ["Our dog answers to Rex"]
        assert await _found(other, "dog", limit=0) == await _found(other, "cat") == []

    @case
    async def test_more_matching_words_and_more_mentions_rank_higher(self, store: Store, other: Store) -> None:
        await _remember(store, "green tea now", "tea tea tea", "black tea later", "green grass grows")
        assert (await _found(other, "green tea"))[0] == "green tea now"
        assert (await _found(other, "tea"))[0] == "tea tea tea"

    @case
    async def test_case_accents_and_plurals_do_not_matter(self, store: Store, other: Store) -> None:
        pairs = {
            "Café in Zürich": ["CAFE", "zurich", "Zu\u0308rich"],
            "an old resume": ["Résumé"],
            "Hauptstraße 5": ["HAUPTSTRASSE", "5"],
            "Łódź": ["lodz"],
            "Живу в Москве": ["МОСКВЕ"],
            "我住在北京市": ["北京"],
            "मुझे चाय पसंद है": ["चाय"],
            "peanut allergies": ["peanuts", "allergy"],
        }
        await _remember(store, *pairs)
        for text, queries in pairs.items():
            for query in queries:
                assert await _found(other, query) == [text]

    @case
    async def test_any_query_is_just_text(self, store: Store, other: Store) -> None:
        await _remember(store, "tea", "coffee")
        for noise in [*AWKWARD_NAMES, "NOT", "AND", "NEAR(", "words:", "-", "!", "&", "|", ":*", "^", "x" * 100_000]:
            assert await _found(other, noise) == []
            assert await _found(other, f"{noise} tea {noise}") == ["tea"]

    @case
    async def test_a_memory_comes_back_as_it_was_given(self, store: Store, other: Store) -> None:
        texts = [*AWKWARD_NAMES, " ".join(f"w{number}" for number in range(15_000)), "ha " * 30_000]
        await _remember(store, *texts)
        last = await store.memories.add(APP, "ada", "last", [0.1, -2, 1e-300])
        listed = await other.memories.list(APP, "ada")
        assert [memory.text for memory in listed] == [*texts, "last"]
        assert (listed[0].embedding, listed[-1].id, listed[-1].embedding) == (None, last, (0.1, -2.0, 1e-300))
        assert await _found(other, "w14999") == [texts[-2]]

    @case
    async def test_a_bad_embedding_is_refused(self, store: Store, other: Store) -> None:
        with pytest.raises(StoreError, match="embedding"):
            await store.memories.add(APP, "ada", "text", [float("nan")])

    @case
    async def test_adding_with_the_same_id_replaces(self, store: Store, other: Store) -> None:
        for text in ("tea", "coffee"):
            assert await store.memories.add(APP, "ada", text, id="a\0%") == "a\0%"
        assert [memory[:2] for memory in await other.memories.list(APP, "ada")] == [("a\0%", "coffee")]
        assert await _found(other, "tea") == []

    @case
    async def test_deleted_memories_are_not_found(self, store: Store, other: Store) -> None:
        await _remember(store, "green tea", "black tea")
        mint = await store.memories.add(APP, "ada", "mint tea")
        assert [await other.memories.delete(APP, "ada", id) for id in (mint, mint, "")] == [1, 0, 0]
        await _remember(store, "coffee")
        assert await _found(store, "mint") == []
        assert await other.memories.delete(APP, "ada") == 3
        assert await _found(store, "tea coffee") == []

    @case
    async def test_one_user_never_sees_or_sways_the_memories_of_another(self, store: Store, other: Store) -> None:
        mine = await store.memories.add(APP, "ada", "secret tea")
        before = await other.memories.search(APP, "ada", "secret tea")
        await store.memories.add("blog", "ada", "secret plan")
        for user in AWKWARD_NAMES:
            assert await other.memories.search(APP, user, "secret") == await other.memories.list(APP, user) == []
            assert await other.memories.delete(APP, user, mine) == await other.memories.delete(APP, user) == 0
            await store.memories.add(APP, user, "secret coffee", id=mine)
        assert await other.memories.search(APP, "ada", "secret tea") == before
