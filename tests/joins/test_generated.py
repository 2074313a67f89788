"""On generated flows no result depends on the schedule or on the order of parameters, and no run hangs."""

import asyncio
import inspect
import itertools
import operator
import zlib
from functools import reduce

from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

import graphflow
from graphflow import CompileError, RunError
from tests.joins.flows import Answer, Go, Value, build

QUICK = settings(
    max_examples=120, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
EVENTS = [type(f"E{number}", (Value,), {"__module__": __name__}) for number in range(200)]


def mix(*parts):
    """A number that depends on every part and on their order."""
    return zlib.crc32(repr(parts).encode())


def plain(given):
    return [each.v for each in given] if isinstance(given, list) else getattr(given, "v", None)


def node(name, inputs, returns, body):
    """A function with these annotations, whose body gets its inputs' values in the order given here."""

    def function(**events):
        return body(*(plain(events[f"p{position}"]) for position in range(len(inputs))))

    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    parameters = [inspect.Parameter(f"p{position}", kind, annotation=each) for position, each in enumerate(inputs)]
    function.__name__ = function.__qualname__ = name
    function.__signature__ = inspect.Signature(parameters, return_annotation=returns)
    function.__annotations__ = {each.name: each.annotation for each in parameters} | {"return": returns}
    return function


def run(graph, **limits):
    return asyncio.run(asyncio.wait_for(graphflow.run(graph, Go(), **limits), 60))


class Nest:
    """Lays out nested shapes as nodes. Each method also returns what the shape computes, written as plain Python."""

    def __init__(self):
        self.nodes, self.unused = [], iter(EVENTS)

    def add(self, inputs, returns, body):
        self.nodes.append(node(f"n{len(self.nodes)}", inputs, returns, body))

    def fresh(self, count):
        return itertools.islice(self.unused, count)

    def lay(self, shape, source):
        kind, *inner = shape
        (result,) = self.fresh(1)
        return result, getattr(self, kind)(source, result, *inner)

    def step(self, source, result):
        self.add([source], result, lambda x: result(mix(x)))
        return mix

    def sequence(self, source, result, first, second):
        middle, f = self.lay(first, source)
        last, g = self.lay(second, middle)
        self.add([last, source], result, lambda y, x: result(mix(x, y)))
        return lambda x: mix(x, g(f(x)))

    def diamond(self, source, result, left, right):
        (a, f), (b, g) = self.lay(left, source), self.lay(right, source)
        self.add([a, b], result, lambda y, z: result(mix(y, z)))
        return lambda x: mix(f(x), g(x))

    def choice(self, source, result, left, right):
        odd, even = self.fresh(2)
        self.add([source], odd | even, lambda x: odd(x) if x % 2 else even(x))
        (a, f), (b, g) = self.lay(left, odd), self.lay(right, even)
        self.add([a | b], result, result)
        return lambda x: f(x) if x % 2 else g(x)

    def maybe(self, source, result, inner):
        (odd,) = self.fresh(1)
        self.add([source], odd | None, lambda x: odd(x) if x % 2 else None)
        a, f = self.lay(inner, odd)
        self.add([source, a | None], result, lambda x, y: result(mix(x, y)))
        return lambda x: mix(x, f(x) if x % 2 else None)

    def fan(self, source, result, inner):
        (item,) = self.fresh(1)
        self.add([source], list[item], lambda x: [item(x + index) for index in range(x % 4)])
        a, f = self.lay(inner, item)
        self.add([source, list[a]], result, lambda x, ys: result(mix(ys)))
        return lambda x: mix([f(x + index) for index in range(x % 4)])

    def loop(self, source, result, inner):
        turn, seed, done = self.fresh(3)
        self.add([source], turn, lambda x: turn((x, x % 3)))
        self.add([turn], seed, lambda state: seed(state[0]))
        a, f = self.lay(inner, seed)
        self.add([turn, a], turn | done, lambda state, y: turn((y, state[1] - 1)) if state[1] else done(0))
        self.add([done, list[a]], result, lambda _, ys: result(mix(ys)))
        return lambda x: mix(list(itertools.accumulate(range(x % 3), lambda y, _: f(y), initial=f(x))))

    def feedback(self, source, result, inner):
        draft, again = self.fresh(2)
        self.add([source, again | None], draft, lambda x, y: draft(x if y is None else y))
        a, f = self.lay(inner, draft)
        self.add([source, draft, a], again | result, lambda x, d, y: again(x + 1) if d == x and y % 2 else result(y))
        return lambda x: f(x + 1) if f(x) % 2 else f(x)


def shapes(depth):
    if not depth:
        return st.just(("step",))
    inner = shapes(depth - 1)
    return st.one_of(
        st.tuples(st.sampled_from(["maybe", "fan", "loop", "feedback"]), inner),
        st.tuples(st.sampled_from(["sequence", "diamond", "choice"]), inner, inner),
        st.just(("step",)),
    )


@QUICK
@given(shapes(4), st.integers(0, 1000), st.randoms(use_true_random=False))
def test_nested_shapes_compute_what_plain_python_does(shape, number, rng):
    nest = Nest()
    (first,) = nest.fresh(1)
    nest.add([Go], first, lambda _: first(number))
    last, expected = nest.lay(shape, first)
    nest.add([last], Answer, Answer)
    for seed in range(2):
        rng.shuffle(nest.nodes)
        assert run(build(*nest.nodes, seed=seed)).output.v == expected(number)


@st.composite
def tangles(draw):
    """Nodes wired at random, loops and all, each as its inputs and its alternative outputs."""
    sent, nodes = [], []
    for number in range(draw(st.integers(3, 7))):
        taken = draw(st.lists(st.sampled_from([Go, *sent]), min_size=1, max_size=3, unique=True))
        inputs = [
            each if each is Go else draw(st.sampled_from([each, each, each | None, list[each]])) for each in taken
        ]
        new = EVENTS[2 * number : 2 * number + 2]
        outputs = draw(st.lists(st.sampled_from([*new, *new, *sent[-3:]]), min_size=1, max_size=2, unique=True))
        sent += [each for each in outputs if each not in sent]
        nodes.append((inputs, outputs, draw(st.sampled_from(["one", "one", "tuple", "list"]))))
    return nodes, sent


def tangled_node(name, inputs, outputs, style, calls):
    def body(*given):
        calls.append(repr((name, given)))
        seen = [each for value in given for each in (value if isinstance(value, list) else [value]) if each]
        age, choice = 1 + max((age for age, _ in seen), default=0), mix(name, given)
        if age > 5 or choice % 7 == 0:
            return None
        if style == "tuple":
            return tuple(each((age, choice)) for each in outputs)
        if style == "list":
            return [outputs[index % len(outputs)]((age, choice + index)) for index in range(choice % 3)]
        return outputs[choice % len(outputs)]((age, choice))

    union = reduce(operator.or_, outputs)
    return node(name, inputs, {"one": union, "tuple": tuple[*outputs], "list": list[union]}[style] | None, body)


@QUICK
@given(tangles())
def test_any_flow_that_compiles_does_the_same_under_every_schedule(tangle):
    specs, sent = tangle
    calls = []
    nodes = [tangled_node(f"n{number}", *spec, calls) for number, spec in enumerate(specs)]
    nodes.append(node("end", [Go, list[reduce(operator.or_, sent)]], Answer, lambda _, events: Answer(events)))

    def outcome(seed):
        calls.clear()
        try:
            return run(build(*nodes, seed=seed), max_steps=16).output.v, sorted(calls)
        except CompileError as refused:
            return "refused", [(problem.node, problem.message) for problem in refused.problems]
        except RunError as failed:
            assert "second value" in str(failed) or "max_steps" in str(failed)
            return "failed", None

    first = outcome(0)
    assert outcome(1) == first
    assume(first[0] != "refused")
    assert outcome(2) == first
