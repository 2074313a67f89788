"""The digest of a folder."""

import os

import pytest

import graphflow
from examples.doc_digest.agent import DigestConfig, DocDigest, SummaryConfig

BEES = """---
title: ignored
---
# Bees

Bees pollinate the orchard in spring. A hive holds about fifty thousand bees.

```
# not a heading
secret_code()
```

## Honey

The keeper takes [honey](https://example.org/honey) from each hive in *August*, e.g. after the heather.
"""
CAFE = "The café serves crème brûlée every day.\n\nGuests come to the café from all over Zürich.\n"


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(folder)


async def test_each_document_gets_its_own_sections_results(tmp_path):
    result = await graphflow.run(DocDigest, fill(tmp_path, {"bees.md": BEES, "sub/café.txt": CAFE, "empty.md": ""}))
    bees, empty, cafe = result.output.documents
    assert (bees.name, bees.title, bees.sections, bees.key_terms[:2]) == ("bees.md", "Bees", 2, ["bees", "honey"])
    assert (cafe.name, cafe.words, cafe.key_terms[0]) == ("sub/café.txt", 16, "café")
    assert (empty.sections, empty.words) == (0, 0)
    assert "The keeper takes honey from each hive in August, e.g. after the heather." in result.output.summary
    assert not any(word in result.text for word in ("secret_code", "ignored", "example.org"))


@pytest.mark.parametrize("limit", [20, 60, 150, 5000])
async def test_the_summary_is_shortened_until_it_fits(tmp_path, limit):
    text = " ".join(f"Sentence {n} tells of topic{n} {'and more ' * 50}at length." for n in range(100))
    config = DigestConfig(summary=SummaryConfig(max_length=limit))
    result = await graphflow.run(DocDigest, fill(tmp_path, {"a.md": text}), config=config)
    assert limit / 2 < len(result.output.summary) <= limit and result.path.count("shorten") > 1


async def test_unreadable_files_are_named_and_the_rest_go_on(tmp_path):
    folder = fill(tmp_path, {"bees.md": BEES, "latin.txt": CAFE.encode("cp1252"), "wide.md": CAFE.encode("utf-16-le")})
    os.symlink("nowhere", tmp_path / "link.md")
    os.mkfifo(tmp_path / "pipe.txt")
    result = await graphflow.run(DocDigest, folder)
    assert result.output.unreadable == ["latin.txt", "link.md", "pipe.txt", "wide.md"]
    assert [each.name for each in result.output.documents] == ["bees.md"]
    assert len(result.errors) == 4 and "- latin.txt" in result.text


async def test_what_people_did_not_write_is_left_out(tmp_path):
    skipped = [".git/a.md", "env/lib/a.md", "web/node_modules/p/a.md", "build/a.txt", "x.egg-info/a.txt", "a.py"]
    folder = fill(tmp_path / ".hidden root", {"bees.md": BEES, "env/pyvenv.cfg": "", **dict.fromkeys(skipped, CAFE)})
    os.symlink(folder, f"{folder}/loop")
    assert [each.name for each in (await graphflow.run(DocDigest, folder)).output.documents] == ["bees.md"]


async def test_a_file_saved_on_windows_gives_the_same_digest(tmp_path):
    texts = {"unix": BEES + CAFE, "windows": "\ufeff" + (BEES + CAFE).replace("\n", "\r\n").replace("é", "e\u0301")}
    results = [
        await graphflow.run(DocDigest, fill(tmp_path / key, {"a.md": text}) + "/a.md") for key, text in texts.items()
    ]
    assert results[0].output == results[1].output


@pytest.mark.parametrize(
    ("files", "reason"), [({}, "no file or folder"), ({"a.py": ""}, "no Markdown"), ({"a.md": b"\xff"}, "None of")]
)
async def test_with_nothing_to_digest_it_says_so(tmp_path, files, reason):
    result = await graphflow.run(DocDigest, fill(tmp_path / "folder", files))
    assert result.status == "escalated" and reason in result.text


@pytest.mark.parametrize(
    "matter",
    [
        "---\n# ignored\n\ntitle: ignored\n---",
        '---\n"date created": ignored\n...',
        '+++\n# ignored\ntitle = "ignored"\n+++',
    ],
)
async def test_front_matter_is_left_out(tmp_path, matter):
    result = await graphflow.run(DocDigest, fill(tmp_path, {"cafe.md": f"{matter}\n{CAFE}"}))
    assert "ignored" not in result.text and result.output.documents[0].words == 16


async def test_prose_between_two_rules_is_no_front_matter(tmp_path):
    result = await graphflow.run(DocDigest, fill(tmp_path, {"cafe.md": f"---\n# Café\n\n{CAFE}\n---\n"}))
    assert result.output.documents[0].title == "Café"


async def test_a_file_is_read_whatever_bytes_its_name_has(tmp_path, sqlite_url):
    names = [os.fsdecode(name) for name in (b"caf%E9.md", b"caf\xe8.md", b"caf\xe9.md")]
    try:
        folder = fill(tmp_path / "docs", dict.fromkeys(names, CAFE) | {os.fsdecode(b"\xe9.md"): b"\xff"})
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    result = await graphflow.run(DocDigest, folder, store=sqlite_url)
    assert [each.words for each in result.output.documents] == [16] * 3
    assert result.output.unreadable == ["\ufffd.md"] and "not UTF-8" in result.errors[0].message
