"""The conformance suite that every store must pass. It needs pytest, and no plugin.

class TestMyStore(StoreConformance):
    @pytest.fixture
    def connect(self, tmp_path):
        return lambda: MyStore(tmp_path)
"""

import pytest

pytest.register_assert_rewrite("graphflow.testing.store_cases")

from graphflow.testing.store_cases.journal import JournalCases  # noqa: E402
from graphflow.testing.store_cases.leases import LeaseCases  # noqa: E402
from graphflow.testing.store_cases.pruning import PruningCases  # noqa: E402
from graphflow.testing.store_cases.shelves import DocumentCases, MemoryCases  # noqa: E402

__all__ = ["StoreConformance"]


class StoreConformance(JournalCases, LeaseCases, PruningCases, DocumentCases, MemoryCases):
    """Subclass it with a `connect` fixture: a function that opens the test's own, empty database.

    Each test calls it twice, and takes the second store for another process. A store that cannot be shared between
    processes returns the same object both times.
    """
