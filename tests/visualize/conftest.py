from pathlib import Path

import pytest

from tests.browser import browser, page, require  # noqa: F401

MERMAID = Path(__file__).parents[2] / ".services/mermaid/node_modules/mermaid/dist/mermaid.min.js"
_READ = """async (source) => {
    const { svg, warnings } = await mermaid.render("diagram", source);
    document.body.innerHTML = svg;
    const all = (selector) => [...document.querySelectorAll(selector)];
    return {
        warnings,
        nodes: all(".node, .cluster").map((each) => each.dataset.id),
        edges: all(".flowchart-link").map((each) => each.dataset.ast.match(/^e:(\\w+)>(\\w+)/).slice(1)),
        // A text may have been wrapped, and a node's marks follow its name.
        texts: all("text").flatMap((text) => {
            const lines = [...(text.children.length ? text.children : [text])].map((line) => line.textContent);
            return lines.map((_, last) => lines.slice(0, last + 1).join(" ").trim());
        }),
    };
}"""


@pytest.fixture
async def read_mermaid(page):  # noqa: F811
    """What Mermaid itself parses from a diagram, and the texts that it then shows."""
    await page.add_script_tag(path=require(MERMAID.exists() and MERMAID, "Mermaid"))
    await page.evaluate("mermaid.initialize({startOnLoad: false})")
    return lambda source: page.evaluate(_READ, source)
