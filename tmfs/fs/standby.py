"""Copies in memory of small files, in case one is overwritten from beneath the mount.

The file server hears of such a write only afterwards, when the old content is gone. So a moment
after a file was last written, its content is read and held here until a checkpoint has it.
"""

import itertools
import os
import stat
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tmfs.fs.backing import RealDirectory
from tmfs.store.quarantine import SMALL
from tmfs.system import files

QUIET_SECONDS = 0.25
_MOST_WAITING = 1024
_READ_AT_ONCE = 64
_MOST_LASTING = 256
_MOST_BYTES = 32 << 20
# Roughly what a copy takes beyond its content.
_COPY_BYTES = 4096


class Copy(NamedTuple):
    """A file as it was when it was read."""

    content: bytes
    status: os.stat_result
    attributes: tuple[tuple[bytes, bytes], ...] | None


class Standby:
    """Does nothing until `start` is called."""

    def __init__(self, directory: RealDirectory) -> None:
        self._directory = directory
        self._wake: Callable[[], None] | None = None
        # When each path was last written, oldest first.
        self.waiting: dict[bytes, float] = {}
        self.copies: dict[bytes, Copy] = {}
        self._bytes = 0
        self._lasting: frozenset[bytes] = frozenset()

    def start(self, paths: Iterable[bytes], wake: Callable[[], None]) -> None:
        """`paths` are those of the workspace. `wake` is called when `read_quiet` has new work.

        Settings that are edited by hand lie at the top or are named `.env`. Those are held from the
        start, and are the last to make way for others.
        """
        self._wake = wake
        likely = [path for path in paths if b"/" not in path or b"/.env" in path]
        likely.sort(key=lambda path: b".env" not in path)
        self._lasting = frozenset(likely[:_MOST_LASTING])
        self.reset()

    def reset(self) -> None:
        """Forget every copy, since any file may have changed."""
        self.copies, self._bytes = {}, 0
        for path in self._lasting:
            self.expect(path)

    def take(self, path: bytes) -> Copy | None:
        """Remove the copy of a file, if there is one."""
        if copy := self.copies.pop(path, None):
            self._bytes -= len(copy.content) + _COPY_BYTES
        return copy

    def expect(self, path: bytes) -> None:
        """Have `path` read once it has been left alone for a moment."""
        if self._wake is None:
            return
        if not self.waiting:
            self._wake()
        self.waiting.pop(path, None)
        self.waiting[path] = time.monotonic()
        if len(self.waiting) > _MOST_WAITING:
            del self.waiting[next(iter(self.waiting))]

    def read_quiet(self, is_wanted: Callable[[bytes, os.stat_result], bool]) -> None:
        """Read a few of the files that have gone quiet, so that busy work is not slowed."""
        due = time.monotonic() - QUIET_SECONDS
        quiet = list(itertools.takewhile(lambda path: self.waiting[path] <= due, self.waiting))
        # An edit tends to come just before or just after a burst of generated files.
        for path in {*quiet[:_READ_AT_ONCE], *quiet[-_READ_AT_ONCE:]}:
            self.waiting.pop(path, None)
            if path not in self.copies and (copy := self._read(path, is_wanted)):
                self.copies[path] = copy
                self._bytes += len(copy.content) + _COPY_BYTES
        while self._bytes > _MOST_BYTES:
            self.take(next((p for p in self.copies if p not in self._lasting), next(iter(self.copies))))

    def _read(self, path: bytes, is_wanted: Callable[[bytes, os.stat_result], bool]) -> Copy | None:
        root = self._directory.root
        try:
            status = os.lstat(path, dir_fd=root)
            plain = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
            if not plain or status.st_size > SMALL or not is_wanted(path, status):
                return None
            with files.opened(path, files.READ, root) as descriptor:
                content = b"".join(files.read_chunks(descriptor, status.st_size))
                changed = os.fstat(descriptor).st_ctime
        except OSError:
            return None  # with no copy, a write from beneath is recorded as one that tmfs did not see
        if changed != status.st_ctime or 0 <= time.time() - changed < QUIET_SECONDS / 2:
            self.expect(path)  # it is being written, and the news of that is still on its way
            return None
        return Copy(content, status, files.extended_attributes(root, path))
