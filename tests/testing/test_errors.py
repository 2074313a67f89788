"""What `check` raises can be copied, and sent to another process."""

import copy
import pickle

import pytest

from graphflow import StopEvent, ThreadContext
from graphflow.testing import CannotGenerate, CheckError, FlowViolation, InjectedFault, check, never, replay
from tests.testing.planted import Number, graph


def pickled(error):
    return pickle.loads(pickle.dumps(error))


def local_flow():
    class Local(StopEvent):
        pass

    async def work(start: Number, context: ThreadContext) -> Local:
        await context.set("n", start.n)
        return Local(final_message="done")

    return graph(work)


@pytest.mark.parametrize("twin_of", [copy.copy, copy.deepcopy, pickled, lambda error: pickled(pickled(error))])
def test_a_violation_keeps_its_message_its_notes_and_a_story_that_replays(twin_of):
    with pytest.raises(FlowViolation) as found:
        check(local_flow(), invariants=[never("work")])
    error = found.value
    error.add_note("seen on Tuesday")
    twin = twin_of(error)
    assert (type(twin), str(twin), twin.kind, twin.__notes__) == (
        FlowViolation,
        str(error),
        "invariant",
        error.__notes__,
    )
    assert (str(twin.trace), twin.trace.state, twin.trace.text) == (str(error.trace), {"n": 0}, "done")
    assert replay(local_flow(), twin.trace.choices).path == twin.trace.path == ["work"]


def test_a_copy_has_the_whole_trace():
    with pytest.raises(FlowViolation) as found:
        check(local_flow(), invariants=[never("work")])
    assert copy.copy(found.value).trace.calls("work") == copy.deepcopy(found.value).trace.calls("work") != []


@pytest.mark.parametrize("twin_of", [copy.copy, copy.deepcopy, pickled])
@pytest.mark.parametrize("error", [CannotGenerate("Order.id", "it is odd"), CheckError("no"), InjectedFault("down")])
def test_the_other_errors_come_back_the_same(error, twin_of):
    twin = twin_of(error)
    assert (type(twin), str(twin), vars(twin)) == (type(error), str(error), vars(error))
