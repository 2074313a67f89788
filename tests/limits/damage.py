"""Seeded makers of bad input, and the one thing that is asked of whatever reads it."""

import copy
import json
import os
from contextlib import contextmanager

from graphflow import GraphflowError

ROUNDS = int(os.environ.get("GRAPHFLOW_FUZZ", "1"))
"""Set GRAPHFLOW_FUZZ=50 to try fifty times as much."""

ODD_VALUES = [
    *(None, True, 0, -1, 7, 1.5, 1e308, 10**400, float("nan"), float("inf")),
    *("", "x", "log", "extend", "delete", "done", "enter", "start", "retry", "raised", "tolerated", "to x"),
    *([], [None], [[]], ["x"], ["x", "y"], [0, "x", 0], {}, {"x": 1}, {"values": 1}),
]
ODD_TEXTS = [
    "\0",
    "\n",
    " ",
    "é",
    "ß",
    "٣",
    "²",
    "💥",
    "\udc80",
    "\ufeff",
    "\\",
    "'",
    '"',
    "%",
    "..",
    "9" * 5000,
    "a" * 300,
]


def texts(random, pieces, count):
    for _ in range(count * ROUNDS):
        yield "".join(random.choice(random.choice([pieces, pieces, ODD_TEXTS])) for _ in range(random.randint(0, 7)))


def damaged_json(payload):
    """Each value replaced by each odd one, each left out, and the text cut short or buried."""
    body = json.loads(payload)
    for path in _paths(body):
        for odd in [*ODD_VALUES, ...]:
            holder = root = [copy.deepcopy(body)]
            *way, last = 0, *path
            for step in way:
                holder = holder[step]
            if odd is ...:
                del holder[last]
            else:
                holder[last] = odd
            yield json.dumps(root, separators=(",", ":"))[1:-1].encode()
    yield from (payload[: len(payload) // 2], b"\xff" + payload, b'{"changes":' + b"[" * 100_000)


def _paths(value, path=()):
    yield path
    for key, inner in value.items() if type(value) is dict else enumerate(value) if type(value) is list else ():
        yield from _paths(inner, (*path, key))


@contextmanager
def works_or_is_refused(given):
    try:
        yield
    except GraphflowError as error:
        assert str(error)
    except Exception as error:
        raise AssertionError(f"{type(error).__name__} for {ascii(given)[:600]}") from error
