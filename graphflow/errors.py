"""The base of every error that graphflow raises on purpose, and the error for a missing extra."""

from collections.abc import Iterator
from contextlib import contextmanager


class GraphflowError(Exception):
    """An error whose message is meant for the user, and says enough without a traceback."""


class MissingExtra(GraphflowError, ImportError):
    """A feature needs packages that are not installed."""


@contextmanager
def needs_extra(extra: str, feature: str) -> Iterator[None]:
    """Wrap the imports of an optional dependency, so that their failure gives the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtra(
            f"{feature} needs the '{extra}' extra ({error.name} is not installed). "
            f"In graphflow's checkout, run: pip install '.[{extra}]', "
            f"or add graphflow-agents[{extra}] to your requirements."
        ) from error
