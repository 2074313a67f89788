import pytest

from graphflow.testing import FlowViolation, check, replay
from tests.testing.planted import BUGS

every_bug = pytest.mark.parametrize("name", BUGS)
five_seeds = pytest.mark.parametrize("seed", range(5))


@five_seeds
@every_bug
def test_a_planted_bug_is_found_and_told_in_ten_steps(name, seed):
    flow, options = BUGS[name].make(fixed=False)
    with pytest.raises(FlowViolation) as found:
        check(flow, seed=seed, **options)
    assert found.value.kind == BUGS[name].kind
    assert len(found.value.trace.steps) <= 10

    if seed == 0:
        options.pop("turns", None)
        with pytest.raises(FlowViolation) as again:
            replay(flow, found.value.trace.choices, **options)
        assert again.value.trace.steps == found.value.trace.steps


@five_seeds
@every_bug
def test_its_corrected_twin_passes(name, seed):
    flow, options = BUGS[name].make(fixed=True)
    report = check(flow, seed=seed, **options)
    assert (report.examples, report.node_coverage, report.unexercised) == (200, 1.0, [])
