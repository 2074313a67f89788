"""Digests a file or a folder of Markdown and text. It needs no model and no key."""

import os
from collections import Counter
from itertools import chain, islice
from pathlib import Path

from pydantic import Field

from graphflow import (
    AgentConfig,
    ControlEvent,
    EscalationEvent,
    EventDisplayer,
    StepConfig,
    StopEvent,
    UserMessageEvent,
    Workflow,
    step,
)

from . import files, prose

MAX_CANDIDATES = 40
"""The sentences that a summary starts from."""


class SummaryConfig(StepConfig):
    max_length: int = Field(default=700, ge=20, description="The most characters that the summary may have")


class DigestConfig(AgentConfig):
    summary: SummaryConfig = SummaryConfig()
    key_terms: int = Field(default=10, ge=1, description="How many key terms to list")
    skip: tuple[str, ...] = Field(default=files.GENERATED, description="Patterns for the names of folders to leave out")


class Corpus(ControlEvent):
    title: str
    paths: dict[str, str]
    """Each document's path, with the name that the digest gives it."""


class File(ControlEvent):
    path: str


class Document(ControlEvent):
    path: str
    title: str


class Section(ControlEvent):
    heading: str
    paragraphs: list[str]


class Terms(ControlEvent):
    words: int
    counts: dict[str, int]


class Sentences(ControlEvent):
    texts: list[str]


class DocumentSummary(ControlEvent):
    path: str
    title: str
    sections: int
    words: int
    counts: dict[str, int]
    best: list[str]
    """Its opening sentence, then its most telling ones."""


class Draft(ControlEvent):
    sentences: list[tuple[int, str]]
    """The best first, each with its place in the order of reading."""


class Summary(ControlEvent):
    text: str


class Entry(ControlEvent):
    name: str
    title: str
    sections: int
    words: int
    key_terms: list[str]
    lead: str


class Overview(ControlEvent):
    title: str
    key_terms: list[str]
    documents: list[Entry]
    unreadable: list[str]


class Digest(StopEvent):
    summary: str
    key_terms: list[str]
    documents: list[Entry]
    unreadable: list[str]


class DocDigest(Workflow):
    config = DigestConfig()

    @step(name="Find documents", max_in_flight=32)
    def find(self, message: UserMessageEvent, config: DigestConfig) -> tuple[Corpus, list[File]] | EscalationEvent:
        """Lists the documents, and fans out over them."""
        given = os.path.expanduser(message.text.strip())
        if not os.path.exists(given):
            return EscalationEvent(reason=f"There is no file or folder {given!r}.")
        root = Path(given).resolve()
        paths = files.find(root, config.skip)
        if not paths:
            return EscalationEvent(reason=f"{given} has no Markdown or text files.")
        if len(paths) > files.MAX_DOCUMENTS:
            return EscalationEvent(reason=f"{given} has more than {files.MAX_DOCUMENTS:,} documents. Pick a part.")
        base = root if root.is_dir() else root.parent
        corpus = Corpus(
            title=files.printable(root.name),
            paths={files.escaped(path): files.printable(path.relative_to(base).as_posix()) for path in paths},
        )
        return corpus, [File(path=path) for path in corpus.paths]

    @step(name="Read", stop_on_error=False, concurrency=4)
    def read(self, file: File) -> tuple[Document, list[Section]]:
        """Fans out over a document's sections. If it cannot be read, only its own branch ends."""
        path = files.unescaped(file.path)
        parts = files.sections(path)
        title = next((heading for heading, _ in parts if heading), "")
        return Document(path=file.path, title=title), [Section(heading=h, paragraphs=texts) for h, texts in parts]

    @step(name="Count terms")
    async def count_terms(self, section: Section) -> Terms:
        body = " ".join(section.paragraphs)
        # What a heading names is what the section is about, so it counts double.
        counts = Counter(prose.terms(body) + 2 * prose.terms(section.heading))
        return Terms(words=len(f"{section.heading} {body}".split()), counts=counts)

    @step(name="Split sentences")
    async def split_sentences(self, section: Section) -> Sentences:
        return Sentences(texts=[sentence for text in section.paragraphs for sentence in prose.sentences(text)])

    @step(name="Summarise a document")
    async def summarise(
        self, document: Document, terms: list[Terms], sentences: list[Sentences], displayer: EventDisplayer
    ) -> DocumentSummary:
        """Runs once for each document, with the results of all its sections."""
        await displayer.display_thought(files.printable(files.unescaped(document.path).name))
        counts = prose.total(each.counts for each in terms)
        groups = [each.texts for each in sentences]
        opening = list(islice(filter(prose.is_whole, chain(*groups)), 1))
        return DocumentSummary(
            path=document.path,
            title=document.title,
            sections=len(terms),
            words=sum(each.words for each in terms),
            counts=dict(counts.most_common(200)),
            best=list(dict.fromkeys(opening + prose.most_telling(groups, counts, MAX_CANDIDATES))),
        )

    @step(name="Combine")
    async def combine(
        self, corpus: Corpus, summaries: list[DocumentSummary], config: DigestConfig
    ) -> tuple[Overview, Draft] | EscalationEvent:
        """Runs once, when every document has been summarised or has failed."""
        if not summaries:
            return EscalationEvent(reason="None of the documents could be read.")
        counts = [each.counts for each in summaries]
        entries = [
            Entry(
                name=corpus.paths[each.path],
                title=each.title,
                sections=each.sections,
                words=each.words,
                key_terms=key_terms,
                lead=next(filter(prose.is_whole, each.best), ""),
            )
            for each, key_terms in zip(summaries, prose.distinctive(counts, 5), strict=True)
        ]
        read, shared = {each.path for each in summaries}, prose.shared(counts)
        overview = Overview(
            title=corpus.title,
            key_terms=[term for term, _ in shared.most_common(config.key_terms)],
            documents=entries,
            unreadable=[name for path, name in corpus.paths.items() if path not in read],
        )
        candidates = [each.best for each in summaries]
        places = {text: place for place, text in enumerate(text for best in candidates for text in best)}
        chosen = prose.most_telling(candidates, shared, MAX_CANDIDATES)
        return overview, Draft(sentences=[(places[text], text) for text in chosen])

    @step(name="Shorten", max_executions_per_run=20)
    async def shorten(self, draft: Draft, config: SummaryConfig) -> Draft | Summary:
        """Each round drops the weakest sentences that make up half of the excess, so 16 rounds are always enough."""
        text = " ".join(sentence for _, sentence in sorted(draft.sentences))
        excess = len(text) - config.max_length
        if excess <= 0 or len(draft.sentences) == 1:
            return Summary(text=prose.cut(text, config.max_length))
        kept, dropped = list(draft.sentences), 0
        while len(kept) > 1 and dropped < excess / 2:
            dropped += len(kept.pop()[1]) + 1
        return Draft(sentences=kept)

    @step(name="Write the digest")
    async def publish(self, overview: Overview, summary: Summary) -> Digest:
        entries = overview.documents
        size = f"{_count(sum(e.sections for e in entries), 'section')}, {_count(sum(e.words for e in entries), 'word')}"
        lines = [f"# Digest of {overview.title}", "", f"{_count(len(entries), 'document')}, {size}."]
        lines += ["", "## Summary", "", summary.text or "There is no running text to summarise."]
        lines += ["", "## Key terms", "", ", ".join(overview.key_terms) or "None.", "", "## Documents"]
        for entry in (each for each in entries if each.lead):
            about = [_count(entry.words, "word"), *filter(None, [", ".join(entry.key_terms)])]
            lines += ["", f"- {entry.name}{f': {entry.title}' if entry.title else ''} ({'; '.join(about)})"]
            lines += [f"  {entry.lead}"]
        if without_prose := [each.name for each in entries if not each.lead]:
            lines += ["", f"With no running text: {', '.join(without_prose)}."]
        if overview.unreadable:
            lines += ["", "## Could not be read", "", *(f"- {name}" for name in overview.unreadable)]
        return Digest(
            final_message="\n".join(lines),
            summary=summary.text,
            key_terms=overview.key_terms,
            documents=entries,
            unreadable=overview.unreadable,
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


root_agent = DocDigest
