"""Every store that ships passes the suite that ships."""

import pytest

from graphflow.stores import open_store
from graphflow.testing.stores import StoreConformance


class TestMemory(StoreConformance):
    @pytest.fixture
    def connect(self):
        store = open_store("memory://")
        return lambda: store


class TestDurable(StoreConformance):
    @pytest.fixture
    def connect(self, store_url):
        return lambda: open_store(store_url)
