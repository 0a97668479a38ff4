"""Whose a write through a mapping is.

The kernel writes a changed page back later, and does not know who changed it. At best the request names
the thread that caused the write-back, by unmapping, syncing or closing the file. So the write has an author
only if everyone who could have made it has that same author.
"""

import os
import threading
import time

from tmfs.fs.deferred import Deferred
from tmfs.fs.nodes import Node
from tmfs.fs.writers import Writers, work_together
from tmfs.ledger.events import Writer
from tmfs.system import processes
from tmfs.system.stamps import OWN_STAMP

# A process that waits for the write can hold the lock on its list of mappings, so the search may hang.
_PATIENCE_SECONDS = 1.0
# One search serves a whole burst of writes.
_FRESH_SECONDS = 0.05
_KERNEL_THREAD = 0x200000


class _Search:
    """The processes that map one file, and the one that caused its write-back."""

    def __init__(self, writers: Writers, device: int, inode: int, thread: int) -> None:
        # None if the search did not finish.
        self.found: list[Writer] | None = None
        self.ended: float | None = None
        self._done = threading.Event()
        self._give_up = time.monotonic() + _PATIENCE_SECONDS
        threading.Thread(target=self._run, args=(writers, device, inode, thread), daemon=True).start()

    def _run(self, writers: Writers, device: int, inode: int, thread: int) -> None:
        fields, found = processes.stat_fields(thread), []
        if fields and not int(fields[6]) & _KERNEL_THREAD:
            found.append(writers.of_thread(thread))
        others = set(processes.all_pids()) - {writer.lineage[0].pid for writer in found}
        found += [writers.of_process(pid) for pid in others if processes.shares_mapping(pid, device, inode)]
        self.found = [writer for writer in found if OWN_STAMP not in writer.stamps]
        self._done.set()

    def wait(self) -> None:
        self._done.wait(max(0, self._give_up - time.monotonic()))
        self.ended = time.monotonic()


class MappedWrites:
    """Finds the writer of each write-back."""

    def __init__(self, writers: Writers) -> None:
        self._writers = writers
        self._searches: dict[tuple[int, int], _Search] = {}
        self.device = os.makedev(0, 0)
        # Set while a barrier is having all mappings written back.
        self.is_flushing = False

    def writer(self, node: Node, thread: int, last: Writer | None) -> Writer:
        """`last` is whoever has written the file since the last barrier, if anyone has."""
        possible = self._search(node, thread)
        if possible is not None and not thread and not self.is_flushing:
            # Most kernels name no thread, and a process that has just unmapped the file leaves no trace.
            possible = [last, *possible] if last else None
        if not possible or self._writers.has_hidden_users:
            return self._writers.unknown
        first = last if last and last in possible else possible[0]
        return first if all(work_together(first, other) for other in possible) else self._writers.unknown

    def _search(self, node: Node, thread: int) -> list[Writer] | None:
        stale = time.monotonic() - _FRESH_SECONDS
        for key in [key for key, search in self._searches.items() if search.ended and search.ended < stale]:
            del self._searches[key]
        if (search := self._searches.get((node.number, thread))) is None:
            search = _Search(self._writers, self.device, node.inode, thread)
            self._searches[node.number, thread] = search
        if search.ended is None:
            raise Deferred(search.wait)
        return search.found
