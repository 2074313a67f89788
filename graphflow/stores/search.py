"""What counts as a word in a search, the same in every store, and BM25 for the stores with no search of their own."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from graphflow.engine.memories import Memory

MAX_WORD = 64
MAX_QUERY_WORDS = 512
"""A longer query is searched by this many of its longest words, which are the likeliest to be rare."""

# Accents, and the optional vowel points of Hebrew and Arabic. The marks of other scripts tell words apart.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u064b-\u065f\ufe00-\ufe0f]")
_STROKED = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ħ": "h", "ı": "i", "æ": "ae", "œ": "oe"})
# Thai, Lao, Burmese, Khmer, kana, Chinese and Korean: no space marks where a word ends.
_UNSPACED = re.compile("([\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]+)")


def words(text: str) -> list[str]:
    """The words of a text, folded. They hold only letters, digits and marks, so no query language can see syntax."""
    folded = unicodedata.normalize("NFKD", text).casefold()
    folded = unicodedata.normalize("NFC", _ACCENTS.sub("", folded).translate(_STROKED))
    spaced = folded.translate({ord(char): " " for char in set(folded) if unicodedata.category(char)[0] not in "LNM"})
    found: list[str] = []
    for index, part in enumerate(_UNSPACED.split(spaced)):
        if index % 2:
            found += part
            found += (part[start : start + 2] for start in range(len(part) - 1))
        else:
            found += (_singular(word[:MAX_WORD]) for word in part.split())
    return found


def query_words(query: str) -> list[str]:
    return sorted(set(words(query)), key=lambda word: (-len(word), word))[:MAX_QUERY_WORDS]


def rank(memories: Sequence[Memory], asked: Sequence[str], limit: int) -> list[Memory]:
    """The best matches among all of a user's memories, by BM25. Of equal ones the newest comes first."""
    counts = [Counter(words(memory.text)) for memory in memories]
    wanted = set(asked)
    holders = Counter(word for count in counts for word in wanted & count.keys())
    if not holders:
        return []
    total = len(memories)
    rarity = {word: math.log(1 + (total - held + 0.5) / (held + 0.5)) for word, held in holders.items()}
    matches = [(memory, count) for memory, count in zip(memories, counts, strict=True) if not wanted.isdisjoint(count)]
    usual = sum(count.total() for _, count in matches) / len(matches)
    scored = []
    for memory, count in matches:
        damping = 1.2 * (0.25 + 0.75 * count.total() / usual)
        shared = sorted(wanted & count.keys())
        score = sum(rarity[word] * count[word] * 2.2 / (count[word] + damping) for word in shared)
        scored.append(memory._replace(score=score))
    return sorted(scored, key=lambda memory: memory.score)[::-1][:limit]


def _singular(word: str) -> str:
    """Drop a plural ending. A full stemmer would need to know the language."""
    if len(word) > 4 and word.endswith("ies"):
        return word[:-3] + "y"
    if len(word) > 4 and word.endswith("ie"):  # So that "movie" still meets "movies".
        return word[:-2] + "y"
    if len(word) > 3 and word.endswith("s") and not word.endswith("ss"):
        return word[:-1]
    return word
