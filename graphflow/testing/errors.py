"""What `check` raises and warns of."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from graphflow.errors import GraphflowError

if TYPE_CHECKING:
    from graphflow.testing.trace import Trace


class Violation(NamedTuple):
    """What went wrong in one story. Shrinking keeps to the same `kind` and `subject`."""

    kind: str
    subject: str
    message: str
    cause: BaseException | None = None


class FlowViolation(GraphflowError, AssertionError):
    """A story in which the flow goes wrong.

    `kind` is `invariant`, `exception`, `stall`, `conflict`, `changed event`, `round trip`, `limit`, `repeated`,
    `race` or `crash`. For the last two, `expected` is the same story in plain order and without a crash.
    """

    def __init__(self, message: str, kind: str, trace: Trace, expected: Trace | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.trace = trace
        self.expected = expected

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The traces are shared, since a story that has been played does not change."""
        twin = self.__copy__()
        rest = {name: each for name, each in vars(self).items() if name not in ("trace", "expected")}
        vars(twin).update(copy.deepcopy(rest, memo))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        """A trace holds the flow's code and resources, so another process gets its summary."""
        told = {"trace": self.trace.summary(), "expected": self.expected and self.expected.summary()}
        return type(self), (str(self), self.kind, told["trace"]), vars(self) | told


class CheckError(GraphflowError, ValueError):
    """The test cannot be run as it was written. It says nothing about the flow."""

    is_test_mistake = True
    """Keeps it from an agent's error callbacks."""


class CannotGenerate(CheckError):
    """There is no way to make a value for a field."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(
            f"cannot generate {field}: {reason}. Give it a Hypothesis strategy, as in "
            f'check(flow, strategies={{"{field}": st.just(...)}}), or give whole start events with inputs=.'
        )
        self.field = field
        self.reason = reason


class Discarded(CheckError):
    """Hypothesis's `assume` or `reject` has ruled a story out."""


class NetworkBlocked(CheckError):
    """Code under test tried to use the network."""


class InjectedFault(ConnectionError):
    """The failure that `check` gives a node."""


class NotExercised(UserWarning):
    """A check passed, but no story came to something that it was meant to try, such as an invariant's subject."""


def is_failure(error: BaseException) -> bool:
    """Whether it comes from `sys.exit` or `pytest.fail`, which mean a failure but raise no `Exception`."""
    return isinstance(error, SystemExit) or type(error).__name__ == "Failed"


def is_discard(error: BaseException | None) -> bool:
    """Whether it comes from Hypothesis's `assume` or `reject`. By name, since `prove` works without Hypothesis."""
    return type(error).__name__ == "UnsatisfiedAssumption"
