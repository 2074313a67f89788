"""A store for each test: in memory, which keeps objects, and SQLite, which reads everything back from JSON."""

import pytest


@pytest.fixture(params=["memory", "sqlite"])
def store(request, sqlite_url):
    return None if request.param == "memory" else sqlite_url
