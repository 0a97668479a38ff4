"""Invalidating the kernel's caches.

An invalidation can wait for a lock that a pending request holds. Were the serving loop to wait for
it, the server would hang beyond the reach of `kill -9`. So it happens in a thread of its own.
"""

import functools
import queue
import threading
from collections.abc import Callable
from contextlib import suppress

import pyfuse3

from tmfs.fs.deferred import Deferred

_LONGEST_WAIT = 1.0


class Invalidator:
    """Tells the kernel to drop cached names and inodes, from a thread of its own."""

    def __init__(self) -> None:
        self._queue: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._unawaited = False
        threading.Thread(target=self._serve, name="invalidator", daemon=True).start()

    def drop_entry(self, parent: int, name: bytes) -> None:
        self._unawaited = True
        self._queue.put(functools.partial(pyfuse3.invalidate_entry, parent, name))

    def drop_inode(self, number: int, *, content: bool) -> None:
        self._unawaited = True
        self._queue.put(functools.partial(pyfuse3.invalidate_inode, number, not content))

    def await_pending(self) -> None:
        if self._unawaited:
            self._unawaited = False
            done = threading.Event()
            self._queue.put(done.set)
            raise Deferred(lambda: done.wait(_LONGEST_WAIT))

    def _serve(self) -> None:
        while True:
            with suppress(OSError):  # the kernel had already dropped it
                self._queue.get()()
