"""The engine and `prove`, tried on graphs that nobody wrote."""

import random
import warnings
from collections import Counter

from hypothesis import HealthCheck, Phase, find, settings

from graphflow.engine.faults import JoinError, StallError
from graphflow.testing import FlowViolation, NotExercised, at_most, before, check, eventually, never, prove, strategies
from graphflow.testing.graphs import Begin, graph_of
from tests.testing.tangles import tangle

NO_SHRINKING = settings(max_examples=200, phases=[Phase.generate], derandomize=True)
STARTS = [Begin(value=value) for value in range(6)]


def some_graphs(count, max_blocks):
    """Drawn beforehand, since `check` runs Hypothesis itself."""
    found = {}

    def collect(graph):
        found[graph.meta["plan"]] = graph
        return len(found) >= count

    options = settings(max_examples=100 * count, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
    find(strategies.graphs(max_blocks), collect, settings=options)
    return list(found.values())


def has_the_expected_result(trace):
    if trace.status == "failed":
        assert trace.faults
    elif trace.status == "completed":
        assert trace.output.result == trace.graph.meta["expected"](trace.result.events[0].value)


def has_counted_each_execution_once(trace):
    counted = [each for each in trace.executions if "counted" in each.node and each.outcome == "done"]
    assert trace.state.get("total", 0) == sum(each.args["event"].value for each in counted)


def test_the_engine_gets_the_expected_result_under_any_order_fault_and_crash():
    invariants = [has_the_expected_result, has_counted_each_execution_once]
    reports = [check(graph, STARTS, invariants, max_examples=12) for graph in some_graphs(70, 7)]
    for tried in ("with_faults", "with_crashes", "reordered"):
        assert sum(getattr(report, tried) for report in reports) > 80
    assert sum(report.statuses.get("completed", 0) for report in reports) > 600


def rules_of(graph):
    names = [name for name, _, _ in graph.walk()]
    for name in names:
        yield from (never(name), eventually(name), at_most(name, 1))
        for other in names:
            yield from (before(other, name), never(name, after=other), eventually(name, after=other))


def test_what_is_proved_holds_in_every_story():
    verdicts = Counter()
    for graph in some_graphs(40, 4):
        if len(list(graph.walk())) > 18:
            continue
        proofs = [prove(graph, rule) for rule in rules_of(graph)]
        verdicts.update((type(each.rule).__name__, each.verdict) for each in proofs)
        traces = []
        check(graph, STARTS, [traces.append], max_examples=16)
        for proof in filter(None, proofs):
            for trace in traces:
                proof.rule(trace)
    for kind in ("before", "never", "eventually", "at_most"):
        assert verdicts[kind, "proved"] > 50


def stories_of(graph, count, seed=0):
    """A tangle may stall or loop, which is no fault of the engine's. Anything else that `check` raises is."""
    traces = []
    fakes = {name: ... for name, node, _ in graph.walk() if node.body}
    options = {"allow": (StallError, JoinError), "allow_races": True, "max_steps": 25}
    with warnings.catch_warnings(action="ignore", category=NotExercised):
        check(graph, invariants=[traces.append], fakes=fakes, max_examples=count, seed=seed, **options)
    return traces


def test_what_is_proved_of_a_tangle_holds_whatever_its_nodes_return():
    proved = 0
    for seed in range(35):
        graph = tangle(random.Random(seed))
        traces = stories_of(graph, 20)
        for proof in filter(None, (prove(graph, rule) for rule in rules_of(graph))):
            proved += 1
            for trace in traces:
                proof.rule(trace)
    assert proved > 300


def test_a_counter_example_is_confirmed_by_a_story_when_no_code_rules_it_out():
    confirmed = 0
    for plan in (("either", ("step", 1), ("side", 2)), ("both", ("step", 1), ("nested", ("step", 2)))):
        graph = graph_of(plan)
        for proof in (prove(graph, rule) for rule in rules_of(graph)):
            if proof.verdict == "counterexample":
                try:
                    check(graph, STARTS, [proof.rule], faults=False, crashes=False, settings=NO_SHRINKING)
                except FlowViolation:
                    confirmed += 1
                else:
                    raise AssertionError(proof)
    assert confirmed > 50
