"""Headless Chromium for tests. Import `browser` and `page` into a test module or a conftest.py.

`page` is an asynchronous Playwright page. Its test fails if the page logs an error, and `page.requests` lists what it
asked for. A test that expects an error removes it from `page.errors`.
"""

import os
import shutil

import pytest
from playwright.async_api import async_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def require(thing, what):
    """Gives `thing` back. If it is missing the test is skipped, or in CI fails."""
    if not thing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed: run .ci/browser")
    return thing


def find_chromium():
    names = (os.environ.get("CHROMIUM", "chromium"), "chromium-browser", "google-chrome")
    return next(filter(None, map(shutil.which, names)), None)


@pytest.fixture
async def browser():
    """One for each test, because each test has an event loop of its own."""
    path = require(find_chromium(), "Chromium")
    async with async_playwright() as playwright:
        launched = await playwright.chromium.launch(executable_path=path, args=QUIET)
        yield launched
        await launched.close()


@pytest.fixture
async def page(browser):
    opened = await browser.new_page(viewport={"width": 1280, "height": 800})
    opened.errors, opened.requests = [], []
    opened.on("console", lambda message: message.type == "error" and opened.errors.append(message.text))
    opened.on("pageerror", lambda error: opened.errors.append(str(error)))
    opened.on("request", lambda request: opened.requests.append(request.url))
    yield opened
    assert opened.errors == []
