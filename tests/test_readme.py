"""The README's picture is of the README's example."""

from xml.etree import ElementTree

from graphflow.visualize import to_svg
from tests.test_docs import BLOCK, ROOT


def words(svg):
    return sorted(text.text for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text"))


def test_the_picture_shows_the_example():
    example = {}
    exec(BLOCK.search((ROOT / "README.md").read_text())[1], example)
    committed = (ROOT / "docs/images/word_count.svg").read_text()
    assert words(committed) == words(to_svg(example["WordCount"], direction="right", legend=False))
