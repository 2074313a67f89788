import pytest

from graphflow.stores import MemoryStore


@pytest.fixture(params=["memory", "sqlite", "postgresql", "valkey"])
def any_store(request):
    """What to pass as `store=`, so that several runners share it."""
    return MemoryStore() if request.param == "memory" else request.getfixturevalue(f"{request.param}_url")
