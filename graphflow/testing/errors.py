"""What `check` raises and warns of."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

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


class CheckError(GraphflowError, ValueError):
    """The test cannot be run as it was written. It says nothing about the flow."""


class CannotGenerate(CheckError):
    """There is no way to make a value for a field."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(
            f"cannot generate {field}: {reason}. Give it a Hypothesis strategy, as in "
            f'check(flow, strategies={{"{field}": st.just(...)}}), or give whole start events with inputs=.'
        )
        self.field = field


class NetworkBlocked(CheckError):
    """Code under test tried to use the network."""


class InjectedFault(ConnectionError):
    """The failure that `check` gives a node."""


class NotExercised(UserWarning):
    """A check passed, but no story came to something that it was meant to try, such as an invariant's subject."""


def is_failure(error: BaseException) -> bool:
    """Whether it comes from `sys.exit` or `pytest.fail`, which mean a failure but raise no `Exception`."""
    return isinstance(error, SystemExit) or type(error).__name__ == "Failed"
