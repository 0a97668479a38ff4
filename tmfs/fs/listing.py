"""Positions in a directory's listing that stay valid while names come and go.

A reader has no handle, only the position of the last name that it got. So each name keeps its position for
as long as it is listed, and new names go at the end. A name that is there throughout is read exactly once.
"""

import bisect
from array import array
from collections.abc import Iterator

DOTS = (b".", b"..")


class Listing:
    """The names that a directory held when it was last read from the start."""

    __slots__ = ("_last", "_names", "_positions")

    def __init__(self) -> None:
        self._names = list(DOTS)
        self._positions = array("Q", range(1, len(DOTS) + 1))
        self._last = len(DOTS)

    def update(self, names: list[bytes]) -> None:
        present, known = {*names, *DOTS}, set(self._names)
        if not known <= present:
            kept = [index for index, name in enumerate(self._names) if name in present]
            self._names = [self._names[index] for index in kept]
            self._positions = array("Q", [self._positions[index] for index in kept])
        new = [name for name in names if name not in known]
        self._names += new
        self._positions.extend(range(self._last + 1, self._last + 1 + len(new)))
        self._last += len(new)

    def after(self, position: int) -> Iterator[tuple[int, bytes]]:
        for index in range(bisect.bisect_right(self._positions, position), len(self._names)):
            yield self._positions[index], self._names[index]
