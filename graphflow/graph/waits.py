"""Which `human` nodes follow a node that returns an `InputRequest`."""

from __future__ import annotations

from graphflow.events import InputRequest
from graphflow.graph.model import EventType, Node


def wait_name(asker: str) -> str:
    return f"{asker}.input"


def waits_after(asker: Node) -> dict[str, tuple[EventType, ...]]:
    """The `human` nodes that follow a node, each with its requests.

    The outputs of one node exclude each other, so different requests that are sent together cannot share it: their
    answers could never be joined. The second goes to `<node>.input2`, and so on.
    """
    asked = [[each for each in outlet.types if InputRequest in each.__mro__] for outlet in asker.outlets]
    waits: list[list[EventType]] = []
    for request in dict.fromkeys(each for requests in asked for each in requests):
        own = {index for index, requests in enumerate(asked) if request in requests}
        beside = {index for sent in asker.returns if not own.isdisjoint(sent) for index in sent} - own
        rivals = {each for index in beside for each in asked[index]}
        if (wait := next((each for each in waits if rivals.isdisjoint(each)), None)) is None:
            waits.append(wait := [])
        wait.append(request)
    return {f"{wait_name(asker.name)}{index + 1 if index else ''}": tuple(wait) for index, wait in enumerate(waits)}
