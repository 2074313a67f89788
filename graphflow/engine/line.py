"""The queue of work that is ready to start."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeVar

T = TypeVar("T")


class Line(list[T]):
    """A double-ended queue that takes a tenth of a `deque`'s memory while it is short, as it is in most live runs.

    The list itself is the front, last to first. It is empty only if the whole line is.
    """

    __slots__ = ("_back",)

    def __init__(self) -> None:
        self._back: list[T] | None = None

    @property
    def length(self) -> int:
        return len(self) + len(self._back or ())

    def take(self) -> T:
        first = self.pop()
        if not self and self._back:
            self[:], self._back = reversed(self._back), None
        return first

    def put_first(self, items: Sequence[T]) -> None:
        self += items[::-1]

    def put_last(self, items: Sequence[T]) -> None:
        if not self:
            self.put_first(items)
        elif self._back is None:
            self._back = list(items)
        else:
            self._back += items
