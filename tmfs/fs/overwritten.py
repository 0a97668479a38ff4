"""Keeping each part of a large file just before it is first overwritten."""

import bisect
import os
import threading
from collections.abc import Callable, Iterator

from tmfs.fs.deferred import Deferred
from tmfs.store.quarantine import SMALL, NotKept, Quarantine
from tmfs.system import files

# Whole blocks are kept, so that many tiny writes make few records.
_BLOCK = 4096


class Spans:
    """A set of byte positions."""

    def __init__(self) -> None:
        # The start and the end of each span, in order.
        self._edges: list[int] = []

    def add(self, start: int, end: int) -> None:
        left, right = bisect.bisect_left(self._edges, start), bisect.bisect_right(self._edges, end)
        self._edges[left:right] = [start] * (1 - left % 2) + [end] * (1 - right % 2)

    def gaps(self, start: int, end: int) -> Iterator[tuple[int, int]]:
        """The offset and length of each part between `start` and `end` that is not in the set."""
        left, right = bisect.bisect_right(self._edges, start), bisect.bisect_left(self._edges, end)
        edges = [start] * (1 - left % 2) + self._edges[left:right] + [end] * (1 - right % 2)
        return ((low, high - low) for low, high in zip(edges[::2], edges[1::2], strict=True))


class Overwritten:
    """The old bytes of a file that had `size` of them, in a range log that grows as they are destroyed."""

    def __init__(self, quarantine: Quarantine, name: bytes, size: int, *, regenerable: bool = False) -> None:
        self.name = name
        self.size = size
        # Why the log was given up, if it was.
        self.failure: str | None = None
        self._quarantine = quarantine
        self._regenerable = regenerable
        self._log_end = 0
        self._kept = Spans()
        self._lock = threading.Lock()

    def keep(self, open_file: Callable[[], int], start: int, end: int | None) -> None:
        """Call before writing from `start` to `end`, or with no `end` before cutting the file at `start`.

        Raises Deferred if there is much to keep. The request then finds it all done when it is made again.
        """
        if self._lock.locked():
            raise Deferred(self._wait)
        low = start // _BLOCK * _BLOCK
        high = self.size if end is None else min(self.size, -(-end // _BLOCK) * _BLOCK)
        if start >= self.size or start == end:
            low = high
        if self.failure or (self._log_end and not self._missing(low, high, None)):
            return
        try:
            source = open_file()
        except OSError as error:
            self.failure = str(error.strerror)
            self._quarantine.give_up(self.name)
            return
        # The holes of a part that is cut off need no record, since extending a file brings them back.
        sparse = source if end is None else None

        def add() -> None:
            with self._lock:
                try:
                    self._add(source, self._missing(low, high, sparse))
                finally:
                    os.close(source)

        if sum(length for _, length in self._missing(low, high, sparse)) > SMALL + 2 * _BLOCK:
            raise Deferred(add)
        add()

    def _wait(self) -> None:
        with self._lock:
            pass

    def _missing(self, low: int, high: int, sparse: int | None) -> list[tuple[int, int]]:
        gaps = list(self._kept.gaps(low, high)) if low < high else []
        if sparse is None:
            return gaps
        return [span for offset, length in gaps for span in files.data_spans(sparse, offset, offset + length)]

    def _add(self, source: int, spans: list[tuple[int, int]]) -> None:
        if self.failure:
            return
        try:
            self._log_end = self._quarantine.add_ranges(
                self.name, self._log_end, source, spans, regenerable=self._regenerable
            )
        except NotKept as reason:
            self.failure = str(reason)
            return
        for offset, length in spans:
            self._kept.add(offset, offset + length)
