"""Fixtures for every test: URLs of empty stores on real servers. Each xdist worker starts its own servers."""

import os
import uuid
from contextlib import ExitStack

import pytest

from tests.services import MissingService, Postgres, Valkey, with_options


def _start(stack, kind, **settings):
    try:
        return stack.enter_context(kind(**settings))
    except MissingService as missing:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(str(missing))


@pytest.fixture
def start_server():
    """`start_server(Postgres)` or `start_server(Valkey, **settings)`: one of the test's own, which it may kill."""
    with ExitStack() as stack:
        yield lambda kind, **settings: _start(stack, kind, **settings)


@pytest.fixture(scope="session")
def postgresql_server():
    with ExitStack() as stack:
        yield _start(stack, Postgres)


@pytest.fixture(scope="session")
def valkey_server():
    with ExitStack() as stack:
        yield _start(stack, Valkey)


@pytest.fixture
def sqlite_url(tmp_path):
    return f"sqlite:///{tmp_path / 'runs.db'}"


@pytest.fixture
def postgresql_url(postgresql_server):
    return with_options(postgresql_server.url, schema=f"test_{uuid.uuid4().hex}")


@pytest.fixture
def valkey_url(valkey_server):
    return with_options(valkey_server.url, prefix=f"test_{uuid.uuid4().hex}")


@pytest.fixture(params=["sqlite", "postgresql", "valkey"])
def store_url(request):
    """An empty store of each durable kind."""
    return request.getfixturevalue(f"{request.param}_url")
