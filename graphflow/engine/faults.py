"""The errors with which the engine itself fails a node."""

from graphflow.errors import GraphflowError


class FinalError(GraphflowError):
    """Another attempt would end the same way, so none is made."""


class LimitError(FinalError):
    """A node has passed its `max_executions`."""


class StallError(FinalError):
    """A graph has nothing left to do, and nothing stopped it."""


class FatalError(FinalError):
    """Fails the whole run: no handler or tolerance takes it."""


class RunLimitError(FatalError):
    """A run has passed one of the runner's limits."""


class JoinError(FatalError):
    """A second value came for a single input."""


class StateError(GraphflowError, ValueError):
    """A value put in state is not JSON."""


class StateConflict(GraphflowError):
    """A node read a key and wrote it, and another node changed it in between."""


class RecordError(FinalError):
    """Something cannot be written so that it reads back the same, or a stored record cannot be read."""


class FlowChanged(GraphflowError):
    """A stored run used a node, edge, event or join that is no longer the same."""


def too_wide(max_live: int) -> RunLimitError:
    return RunLimitError(f"the run would pass max_live={max_live}; send less at once, or raise it")


def timed_out(seconds: float) -> TimeoutError:
    return TimeoutError(f"it took longer than timeout={seconds:g} s")
