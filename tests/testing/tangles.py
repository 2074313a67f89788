"""Graphs of any shape that compiles, right or wrong: random annotations on nodes whose outputs are generated."""

from functools import partial

from graphflow import (
    CompileError,
    ControlEvent,
    EscalationEvent,
    ExceptionEvent,
    GraphBuilder,
    InputRequest,
    StartEvent,
    StopEvent,
)
from graphflow.agents.typed import typed

EVENTS = [type(name, (ControlEvent,), {"__module__": __name__}) for name in "PQRSTU"]


class Go(StartEvent):
    pass


async def _unused(**events):
    raise AssertionError


async def _enter(**events):
    return Go()


async def _leave(event, stop):
    return event()


def tangle(chooser, depth=0):
    while True:
        try:
            return _attempt(chooser, depth)
        except CompileError:
            continue


def _attempt(chooser, depth):
    builder, sent, count = GraphBuilder("tangle"), [Go], chooser.randint(3, 6 - 2 * depth)
    unread = [Go]
    for number in range(count):
        takes = list(
            dict.fromkeys([*unread[: chooser.choice((1, 1, 2))], *chooser.sample(sent, chooser.choice((0, 0, 1)))])
        )
        takes = takes or [chooser.choice(sent)]
        unread = [each for each in unread if each not in takes]
        inputs = {
            f"in{index}": each if each is Go else chooser.choice([each, each, each, each | None, list[each]])
            for index, each in enumerate(takes)
        }
        a, b = chooser.sample(EVENTS, 2)
        shapes = [([a], [a]), ([a, b], [a, b]), ([tuple[a, b]], [a, b]), ([list[a]], [a]), ([a, None], [a])]
        shapes += [([a, StopEvent], [a]), ([None], []), ([InputRequest[a]], [a]), ([a, EscalationEvent], [a])]
        outputs, events = ([StopEvent], []) if number == count - 1 else chooser.choice(shapes)
        unread += [each for each in events if each not in sent]
        sent += events
        options = chooser.choice([{}, {}, {}, {"stop_on_error": False}, {"timeout": 5}])
        if not depth and chooser.random() < 0.12:
            options |= {
                "input": typed(_enter, [Go], **inputs),
                "output": typed(partial(_leave, a), [a], stop=StopEvent),
            }
            builder.add_node(tangle(chooser, 1), f"n{number}", **options)
        else:
            builder.add_node(typed(_unused, outputs, **inputs), f"n{number}", **options)
    if chooser.random() < 0.3:
        outputs = chooser.choice([[None], [StopEvent], [chooser.choice(sent[1:] or [StopEvent])]])
        handles = chooser.choice([None, [f"n{chooser.randrange(count)}"]])
        builder.add_node(typed(_unused, outputs, error=ExceptionEvent), "handler", handles=handles)
    return builder.build()
