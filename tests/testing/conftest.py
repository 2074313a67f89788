import pytest
from hypothesis import settings


@pytest.fixture(autouse=True)
def _the_same_stories_every_time():
    """No failure is carried from one run of the tests to the next, and no draw differs."""
    name = settings.get_current_profile_name()
    settings.register_profile("graphflow", settings.get_profile("default"), derandomize=True, deadline=None)
    settings.load_profile("graphflow")
    yield
    settings.load_profile(name)
