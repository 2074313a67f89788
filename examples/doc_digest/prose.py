"""Terms, sentences, and which sentences say most. Ties go to what came first, so a digest is always the same."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

MAX_SENTENCE = 400

_WORD = re.compile(r"[^\W\d_][\w-]*(?:['’]\w+)?")
_ADDRESS = re.compile(r"https?://\S+")
_BREAK = re.compile(r"(?<=[.!?])\s+|(?<=[.!?][\"'”’)])\s+|(?<=[。！？])")
_ABBREVIATION = re.compile(r"\b(?:e\.g|i\.e|vs|cf|Mrs?|Ms|Dr|Prof|St|No|Fig|[A-Z])\.\Z")
_LEANS_ON_THE_LAST = re.compile(r"(?:It|Its|This|That|These|Those|They|Their|Such|So|But|Then|Otherwise|Both)\b")
_COMMON_WORDS = """
    about above after again all also and another any are because been before being below between both but can cannot
    could did does doing done down during each either else even ever every few for from further get gets give given
    gives goes had has have her here him his how into its itself just least less let like made make makes many may
    might more most much must need needs neither never new next nor not nothing now off once one only onto other
    others our out over own per same say says see shall she should since some still such take takes than that the
    their them then there these they this those though three through too two under unless until use used uses using
    very was way were what whatever when where whether which while who whose why will with within without would yet
    you your aber als auch auf aus bei das dass dem den der des die diese ein eine einem einen einer für hat ist kann
    mit nach nicht oder sich sie sind und von werden wie wird zum zur aux avec ces cette dans elle est les mais par
    pas plus pour que qui ses son sont sur une che come con dei del della gli non più può sono una uno las los para por
"""
_COMMON = frozenset(_COMMON_WORDS.split())


def terms(text: str) -> list[str]:
    words = (re.sub(r"['’]s\Z", "", word).strip("-_") for word in _WORD.findall(_ADDRESS.sub(" ", text).lower()))
    return [word for word in words if 2 < len(word) <= 40 and word not in _COMMON and not word.endswith(("'t", "’t"))]


def sentences(paragraph: str) -> list[str]:
    found: list[list[str]] = []
    for piece in filter(None, _BREAK.split(paragraph)):
        if found and _ABBREVIATION.search(found[-1][-1][-8:]):
            found[-1].append(piece)
        else:
            found.append([piece])
    return [cut(" ".join(pieces), MAX_SENTENCE) for pieces in found]


def is_whole(sentence: str) -> bool:
    return sentence.rstrip("\"'”’)").endswith((".", "!", "?", "。", "！", "？"))


def cut(text: str, length: int) -> str:
    """At the end of a word, if there is one."""
    if len(text) <= length:
        return text
    return (text[:length].rpartition(" ")[0] or text[: length - 1]).rstrip(",;: ") + "…"


def total(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    summed: Counter[str] = Counter()
    for each in counts:
        summed.update(each)
    return summed


def shared(documents: Sequence[Mapping[str, int]]) -> Counter[str]:
    """Weights for a whole corpus. Roots are summed, so that one long document does not drown the rest."""
    return total({term: round(10 * math.sqrt(count)) for term, count in each.items()} for each in documents)


def distinctive(documents: Sequence[Mapping[str, int]], limit: int) -> list[list[str]]:
    """For each document, the terms that it uses often and the others seldom (tf-idf)."""
    holders = Counter(term for each in documents for term in each)
    rarity = {term: math.log(1 + len(documents) / held) for term, held in holders.items()}
    weighted = (Counter({term: count * rarity[term] for term, count in each.items()}) for each in documents)
    return [[term for term, _ in each.most_common(limit)] for each in weighted]


def most_telling(groups: Sequence[Sequence[str]], weights: Mapping[str, int], limit: int) -> list[str]:
    """The best first. A term counts for less each time that it has been covered, so the picks do not repeat."""
    left = {term: math.sqrt(weight) for term, weight in weights.items()}
    candidates: dict[str, tuple[list[str], float]] = {}
    for number, group in enumerate(filter(None, groups)):
        for place, text in enumerate(group):
            # Writers say what a text is about at its start, and what a section is about at that section's.
            lead = 1 + (2.0 if number == 0 else 0.4) / (1 + place)
            candidates.setdefault(text, (list(dict.fromkeys(terms(text))), lead * _fitness(text)))

    def score(text: str) -> float:
        own, factor = candidates[text]
        return factor * sum(left.get(term, 0) for term in own) / math.pow(max(len(own), 8), 0.75)

    pool = sorted(candidates, key=score, reverse=True)[: limit * 5]
    chosen: list[str] = []
    while pool and len(chosen) < limit:
        chosen.append(max(pool, key=score))
        pool.remove(chosen[-1])
        left.update({term: left[term] / 3 for term in candidates[chosen[-1]][0] if term in left})
    return chosen


def _fitness(text: str) -> float:
    """Whether it can stand by itself: a whole sentence, of words more than of signs, that leans on no other."""
    signs = sum(not (char.isalpha() or char in " ,.'’-") for char in text) / len(text)
    return (1.0 if is_whole(text) else 0.2) * (0.5 if _LEANS_ON_THE_LAST.match(text) else 1.0) * (1 - signs) ** 8
