"""Putting a file's present content in the quarantine in the cheapest way: a link, ranges or a copy."""

import functools
import os

import msgspec

from tmfs.fs.backing import RealDirectory
from tmfs.fs.deferred import Slow
from tmfs.fs.nodes import Authorship
from tmfs.fs.overwritten import Overwritten
from tmfs.fs.standby import Copy
from tmfs.ledger.events import Before, Was
from tmfs.store import quarantine
from tmfs.store.quarantine import NotKept, Quarantine
from tmfs.system import files

_LARGEST_INLINE_COPY = 256 << 10


class Keeper:
    """Each method says where the content now is, or why it is lost. None of them fails the user's write."""

    def __init__(self, directory: RealDirectory, quarantine: Quarantine) -> None:
        self._directory = directory
        self._quarantine = quarantine

    def unnamed(self, state: Authorship, path: bytes, status: os.stat_result, regenerable: bool) -> Before:
        """Keep a file that is about to lose this name.

        A link to a file with other names changes when they are written. Package managers share files
        that nobody writes, so those are linked. Any other is linked only if it cannot be copied.
        """
        shared = status.st_nlink > 1 and not regenerable
        if not shared and (linked := self._link(path, status, regenerable)):
            return linked
        copied = self.copy(state, path, status, regenerable)
        return (shared and copied.was is Was.LOST and self._link(path, status, regenerable)) or copied

    def departing(self, path: bytes, status: os.stat_result, regenerable: bool) -> Before:
        """Keep a file that moves to where nothing is kept. It never defers, so it suits whole directories."""
        large = files.occupied(status) > _LARGEST_INLINE_COPY
        linked = self._link(path, status, regenerable) if large or regenerable else None
        return linked or self.copy(None, path, status, regenerable)

    def _link(self, path: bytes, status: os.stat_result, regenerable: bool) -> Before | None:
        if not self._directory.is_on_disk(path):
            return None
        root, space = self._directory.root, files.occupied(status)
        try:
            name = self._quarantine.adopt(root, path, space, regenerable=regenerable)
        except NotKept as reason:
            return _lost(status, reason)
        return Before(Was.KEPT, status.st_mode, name, status.st_size) if name else None

    def copy(
        self, state: Authorship | None, path: bytes, status: os.stat_result, regenerable: bool
    ) -> Before:
        """With `state`, a large file is copied in a thread, and the request is deferred meanwhile."""
        if state is None or state.copy is None:
            try:
                descriptor = self._directory.open(path, os.O_RDONLY)
            except OSError as error:
                return _lost(status, error.strerror)
            if state is None or files.occupied(status) <= _LARGEST_INLINE_COPY:
                return self._copy_and_close(descriptor, status, regenerable)
            state.copy = Slow(lambda: self._copy_and_close(descriptor, status, regenerable))
        kept = state.copy.result()
        state.copy = None
        return kept

    def from_memory(self, copy: Copy) -> Before:
        """Keep a file that has already been overwritten from beneath the mount."""
        try:
            kept = self._copy_and_close(files.in_memory(copy.content), copy.status)
        except OSError as error:
            kept = _lost(copy.status, error.strerror)
        return msgspec.structs.replace(kept, modified=copy.status.st_mtime_ns, attributes=copy.attributes)

    def _copy_and_close(self, descriptor: int, status: os.stat_result, regenerable: bool = False) -> Before:
        try:
            name = self._quarantine.copy(descriptor, status.st_size, regenerable=regenerable)
        except NotKept as reason:
            return _lost(status, reason)
        finally:
            os.close(descriptor)
        return Before(Was.KEPT, status.st_mode, name, status.st_size)

    def ranges(
        self,
        state: Authorship,
        path: bytes,
        status: os.stat_result,
        span: tuple[int, int | None],
        regenerable: bool,
    ) -> Before:
        """Keep one part of a file. The log is left in `state`, where the same row can add to it."""
        if state.overwritten is None:
            name = quarantine.new_ranges_name()
            state.overwritten = Overwritten(self._quarantine, name, status.st_size, regenerable=regenerable)
        log = state.overwritten
        log.keep(functools.partial(self._directory.open, path, os.O_RDONLY), *span)
        if log.failure:
            state.overwritten = None
            self._quarantine.discard(log.name)
            return _lost(status, log.failure)
        return Before(Was.PATCHED, status.st_mode, log.name, log.size)

    def guard(self, before: Before) -> Overwritten | None:
        """If `before` is a link, the patch that saves it from programs that still have the file open."""
        name = quarantine.patch_name(before.data) if before.was is Was.KEPT else None
        return Overwritten(self._quarantine, name, before.size) if name else None

    def abandon(self, before: Before) -> None:
        """The operation failed, so what was kept for it is not needed."""
        if before.is_quarantined:
            self._quarantine.discard(before.data)


def _lost(status: os.stat_result, reason: object) -> Before:
    return Before(Was.LOST, status.st_mode, str(reason).encode())
