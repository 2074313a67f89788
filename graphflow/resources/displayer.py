"""`EventDisplayer`: how a node shows things to whoever is watching the run."""

from __future__ import annotations

from graphflow.engine.activation import Activation, Provider
from graphflow.events import ChunkEvent, DisplayEvent, ThoughtEvent
from graphflow.resources.binding import Binding


class EventDisplayer:
    """Display events go to the run's streams. They are not routed or stored, and never wait for a reader."""

    def __init__(self, activation: Activation) -> None:
        self._activation = activation

    @classmethod
    def __graphflow_provide__(cls, binding: Binding) -> Provider:
        return cls

    async def display_thought(self, text: str) -> None:
        self._activation.display(ThoughtEvent(text=text))

    async def display_chunk(self, text: str) -> None:
        self._activation.display(ChunkEvent(text=text))

    async def display_event(self, event: DisplayEvent) -> None:
        if not isinstance(event, DisplayEvent):
            raise TypeError(f"display_event takes a DisplayEvent, not {type(event).__name__}; return control events")
        self._activation.display(event)
