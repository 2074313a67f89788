"""The base of every error that graphflow raises on purpose, and the error for a missing extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, TypeVar


class GraphflowError(Exception):
    """An error whose message is meant for the user, and says enough without a traceback."""

    def __reduce__(self) -> tuple[Any, ...]:
        """Deep copies and pickles, also of a subclass whose `__init__` does not take its message."""
        return _with_args, (type(self), self.args), vars(self)

    def __copy__(self) -> Self:
        """A copy keeps all that it holds, also where a subclass leaves something out of its pickle."""
        twin = _with_args(type(self), self.args)
        vars(twin).update(vars(self))
        return twin


_E = TypeVar("_E", bound=GraphflowError)


def _with_args(cls: type[_E], args: tuple[Any, ...]) -> _E:
    error = cls.__new__(cls)
    error.args = args
    return error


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
