"""Times the exporters and the viewer: python -m benchmarks.diagrams. Needs the dev extra and Chromium.

Each figure is the median of 5 calls on a compiled graph, after one that is not counted.
"""

import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import sync_playwright

import graphflow
from graphflow import visualize
from tests.browser import QUIET, find_chromium
from tests.visualize.flows import chain, company, dense, report


def show(what: str, work: Callable[[], object]) -> None:
    times = []
    for _ in range(6):
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    print(f"{what:<52}{statistics.median(times[1:]) * 1000:>8.0f} ms")


def main() -> None:
    small, large, huge, tree, flow = chain(50), chain(1000), chain(10_000), company().to_graph(), report()
    show("Mermaid, 1,000 nodes", lambda: visualize.to_mermaid(large))
    show("DOT, 1,000 nodes", lambda: visualize.to_dot(large))
    show("SVG, 50 nodes", lambda: visualize.to_svg(small))
    tangle = dense(48, exits=True, handler=True)
    show("SVG, 50 nodes, each with an exit and an error edge", lambda: visualize.to_svg(tangle))
    show("SVG, 10 agents with 40 tools", lambda: visualize.to_svg(tree))
    show("SVG, 1,000 nodes", lambda: visualize.to_svg(large))
    show("SVG, 10,000 nodes (collapsed)", lambda: visualize.to_svg(huge))

    result = graphflow.run_sync(flow, "word " * 10_000)
    size = f"{len(result.records):,} records, {len(result.events):,} events"
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        file = Path(folder, "run.html")
        show(f"Write the viewer, {size}", lambda: visualize.export(flow, file, run=result))
        page = playwright.chromium.launch(executable_path=find_chromium(), args=QUIET).new_page()

        def open_it() -> None:
            page.goto(file.as_uri())
            page.wait_for_selector(".gf-row")
            page.evaluate("new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)))")

        show(f"Open it ({file.stat().st_size / 1e6:.1f} MB)", open_it)
        show("Step back once", lambda: page.keyboard.press("ArrowLeft"))
        visualize.export(large, file)
        show("Open the viewer, 1,000 nodes", lambda: page.goto(file.as_uri()))


if __name__ == "__main__":
    main()
