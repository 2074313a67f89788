"""The test that a failure prints can be pasted beside the one that failed."""

import pytest

from graphflow import GraphBuilder, StopEvent
from graphflow.testing import FlowViolation, approved, check
from tests.testing.planted import BUGS, A, Number

FLOW, _ = BUGS["expiry_taken_for_a_yes"].make(fixed=False)


def pasted(found, **changed):
    names = globals() | changed
    exec(str(found.value).partition("ordinary test:\n\n")[2], names)
    return names["test_story"]


def test_the_snippet_is_a_test_that_fails_until_the_bug_is_fixed():
    with pytest.raises(FlowViolation) as found:
        check(FLOW, invariants=[approved("pay")], seed=1)
    assert str(found.value).endswith("replay(FLOW, story, invariants=[approved('pay')])")
    with pytest.raises(FlowViolation, match="without approval"):
        pasted(found)()
    pasted(found, FLOW=BUGS["expiry_taken_for_a_yes"].make(fixed=True)[0])()


@pytest.mark.parametrize("limit", [3])
def test_it_brings_what_the_test_had_made_and_nothing_else(limit, tmp_path):
    async def read(start: Number) -> A:
        return A(n=start.n)

    async def finish(a: A) -> StopEvent:
        return StopEvent(result=[a.n, tmp_path.name])

    unrelated = check
    builder = GraphBuilder("flow")
    for node in (read, finish):
        builder.add_node(node)
    assert unrelated(builder, max_examples=1)
    options = {"turns": 2, "faults": False}
    options["invariants"] = [lambda trace: trace.output.result[0] < limit]
    with pytest.raises(FlowViolation) as found:
        check(builder, seed=0, **options)
    assert "unrelated" not in str(found.value)
    with pytest.raises(FlowViolation) as again:
        pasted(found)(tmp_path)
    assert again.value.trace.steps == found.value.trace.steps
