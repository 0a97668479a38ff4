"""Invalidating the kernel's caches.

An invalidation can wait for a lock that a pending request holds. Were the serving loop to wait for
it, the server would hang beyond the reach of `kill -9`. So it happens in threads of its own.
"""

import functools
import os
import queue
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from tmfs.fs.deferred import Deferred
from tmfs.fs.fuse import wire
from tmfs.fs.fuse.companion import Companion, Echo
from tmfs.fs.watcher import Seen

# A request gives up sooner than a barrier, since it may hold the very lock that is being waited for.
_REQUEST_PATIENCE, _BARRIER_PATIENCE = 1.0, 30.0
_SECOND_TRY_SECONDS = 0.05
_ECHOES = {Seen.DELETE: Echo.DELETED, Seen.CLOSE: Echo.CLOSED}


class _Worker:
    """A thread that does its jobs in order."""

    def __init__(self, name: str) -> None:
        self._queue: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._given = self._done = 0
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    @property
    def is_busy(self) -> bool:
        return self._done != self._given

    def give(self, job: Callable[[], object]) -> None:
        self._given += 1
        self._queue.put(job)

    def marker(self) -> threading.Event:
        """An event that is set once the jobs given so far are done."""
        self.give((done := threading.Event()).set)
        return done

    def _serve(self) -> None:
        while True:
            with suppress(OSError):  # the kernel had already dropped it
                self._queue.get()()
            self._done += 1


class Invalidator:
    """Tells the kernel to drop cached names and inodes.

    Dropping a name takes its directory's lock, which many requests hold. Dropping an inode does not. They
    have a thread each, so that such a request can wait for an inode.
    """

    def __init__(self, companion: Companion) -> None:
        self._companion = companion
        self._device = -1
        self._names, self._inodes, self._late = _Worker("names"), _Worker("inodes"), _Worker("late")
        self._listings = _Worker("listings")

    def start(self, device: int) -> None:
        self._device = device

    def drop_entry(self, parent: int, name: bytes) -> None:
        self._names.give(functools.partial(os.write, self._device, wire.drop_entry(parent, name)))

    def drop_inode(self, number: int, *, content: bool) -> None:
        self._inodes.give(functools.partial(self._drop_inode, wire.drop_inode(number, content=content)))

    def _drop_inode(self, notice: bytes) -> None:
        try:
            os.write(self._device, notice)
        except FileNotFoundError:
            # The reply that introduces the inode may be on its way, with the attributes that are now stale.
            self._late.give(functools.partial(self._send_at, time.monotonic() + _SECOND_TRY_SECONDS, notice))

    def drop_listing(self, number: int, delay: float) -> None:
        notice = wire.drop_inode(number, content=True)
        worker = self._listings if delay else self._inodes
        worker.give(functools.partial(self._send_at, time.monotonic() + delay, notice))

    def _send_at(self, moment: float, notice: bytes) -> None:
        time.sleep(max(0, moment - time.monotonic()))
        os.write(self._device, notice)

    def tell_watchers(self, changes: list[tuple[bytes, Seen]]) -> None:
        echoes = list(dict.fromkeys((_ECHOES.get(seen, Echo.MODIFIED), path) for path, seen in changes))
        self._names.give(functools.partial(self._companion.echo, echoes))

    def await_inodes(self) -> None:
        if self._inodes.is_busy:
            raise Deferred(functools.partial(self._inodes.marker().wait, _REQUEST_PATIENCE))

    def await_pending(self) -> None:
        if markers := [worker.marker() for worker in (self._inodes, self._names) if worker.is_busy]:
            raise Deferred(lambda: [marker.wait(_BARRIER_PATIENCE) for marker in markers])
