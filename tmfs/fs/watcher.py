"""Hearing, through inotify, of changes to the real directory."""

import enum
import errno
import logging
import os
import select
import struct
from collections.abc import Container
from contextlib import suppress

from inotify_simple import INotify, flags

from tmfs.fs.backing import PathTest, RealDirectory
from tmfs.paths import join, split

log = logging.getLogger(__name__)

_ARRIVED = int(flags.CREATE | flags.MOVED_TO)
_LEFT = int(flags.DELETE | flags.MOVED_FROM)
_MODIFY, _ATTRIB, _IS_DIRECTORY = int(flags.MODIFY), int(flags.ATTRIB), int(flags.ISDIR)
_OF_THE_WATCH = int(flags.MOVE_SELF | flags.IGNORED | flags.Q_OVERFLOW)
_MASK = _ARRIVED | _LEFT | _MODIFY | _ATTRIB | flags.CLOSE_WRITE | flags.MOVE_SELF
_MASK |= flags.ONLYDIR | flags.DONT_FOLLOW | flags.EXCL_UNLINK
_CLOSE, _MOVED_TO = int(flags.CLOSE_WRITE), int(flags.MOVED_TO)
_DEEPEST = 2048
_EVENT = struct.Struct("iI4xI")  # the watch, the mask, and the length of the name that follows
_READ_AT_ONCE = 1 << 16
# Far more than the queue holds. A writer that keeps filling it must not keep the reader for ever.
_MOST_EVENTS = 1 << 20
_LONGEST_EVENT = _EVENT.size + 256


class Seen(enum.Enum):
    """What inotify reported. Apart from CLOSE, each value is that of the operation to record."""

    CREATE = "create"
    DELETE = "delete"
    WRITE = "write"
    ATTRIBUTES = "chmod"
    # A writer closed the file. It may have written through a mapping, which raises no other event.
    CLOSE = "close"


class Watcher:
    """Reports changes below a directory.

    A watch is stored as its parent and its name, so that renaming a directory costs one update.
    """

    def __init__(self, directory: RealDirectory, descend: PathTest) -> None:
        self._directory = directory
        self._descend = descend
        self._inotify = INotify(nonblocking=True)
        self._descriptor = self._inotify.fileno()
        poller = select.poll()
        poller.register(self._inotify, select.POLLIN)
        # Call it with 0 to learn whether any event is queued.
        self.poll = poller.poll
        self._buffer = bytearray(_READ_AT_ONCE)
        self._paths: dict[int, bytes] = {}
        self._watches: dict[int, tuple[int | None, bytes]] = {}
        # Set when events were lost. The caller clears it once it has made up for them.
        self.overflowed = False
        # Set for good once the system has no more watches to give.
        self.exhausted = False

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def close(self) -> None:
        self._inotify.close()

    def watch(self, path: bytes) -> int | None:
        """Watch one directory, and those above it."""
        try:
            watch: int = self._inotify.add_watch(
                b"/proc/self/fd/%d/%s" % (self._directory.root, path or b"."), _MASK
            )
        except OSError as error:
            if error.errno == errno.ENOSPC and not self.exhausted:
                self.exhausted = True
                log.warning("out of inotify watches: raise fs.inotify.max_user_watches to avoid full scans")
            return None
        if self._path_of(watch) != path:
            if watch in self._watches:
                self._paths.clear()
            directory, name = split(path)
            self._watches[watch] = (self.watch(directory) if path else None, name)
        return watch

    def watch_tree(self, path: bytes) -> list[bytes]:
        """Watch a directory and those below it. Returns all that they hold."""

        def enter(directory: bytes) -> bool:
            return self._descend(directory) and self.watch(directory) is not None

        return list(self._directory.walk(path, enter)) if enter(path) else []

    def _events(self) -> list[tuple[int, int, bytes]]:
        """This is read after each of the server's own operations, so it does without inotify_simple."""
        events: list[tuple[int, int, bytes]] = []
        buffer = self._buffer
        while True:
            try:
                at, end = 0, os.readv(self._descriptor, [buffer])
            except BlockingIOError:
                return events
            while at < end:
                watch, mask, length = _EVENT.unpack_from(buffer, at)
                at += _EVENT.size + length
                events.append((watch, mask, bytes(buffer[at - length : at]).rstrip(b"\0")))
            if end < _READ_AT_ONCE - _LONGEST_EVENT or len(events) > _MOST_EVENTS:
                return events

    def read(self, own: Container[bytes] = (), closed: Container[bytes] = ()) -> list[tuple[bytes, Seen]]:
        """What has changed, apart from what the caller has just done: changed `own`, and closed `closed`."""
        seen: list[tuple[bytes, Seen]] = []
        for watch, mask, name in self._events():
            if mask & _OF_THE_WATCH:
                self._follow(watch, mask)
                continue
            if not name or (directory := self._path_of(watch)) is None:
                continue
            path = join(directory, name)
            if mask == _CLOSE and path in closed:
                continue
            if path not in own:
                seen.append((path, _classify(mask)))
                if mask & _IS_DIRECTORY and mask & _ARRIVED:
                    seen += [(inside, Seen.CREATE) for inside in self.watch_tree(path)]
            elif mask & _IS_DIRECTORY and mask & _ARRIVED and (mask & _MOVED_TO or self._descend(path)):
                self.watch(path)
        return seen

    def _follow(self, watch: int, mask: int) -> None:
        if mask & flags.Q_OVERFLOW:
            self.overflowed = True
            self.watch_tree(b"")
        elif mask & flags.IGNORED:
            self._watches.pop(watch, None)
            self._paths.pop(watch, None)
        elif (path := self._path_of(watch)) and self.watch(path) != watch:
            self._remove(watch)  # it was moved out of the workspace

    def _remove(self, watch: int) -> None:
        del self._watches[watch]
        self._paths.clear()
        with suppress(OSError):
            self._inotify.rm_watch(watch)

    def _path_of(self, watch: int) -> bytes | None:
        if (path := self._paths.get(watch)) is None and (path := self._trace(watch)) is not None:
            self._paths[watch] = path
        return path

    def _trace(self, watch: int | None) -> bytes | None:
        names: list[bytes] = []
        while watch in self._watches and len(names) < _DEEPEST:
            assert watch is not None
            watch, name = self._watches[watch]
            if not name:
                return b"/".join(names[::-1])
            names.append(name)
        return None


def _classify(mask: int) -> Seen:
    if mask & _ARRIVED:
        return Seen.CREATE
    if mask & _LEFT:
        return Seen.DELETE
    if mask & _MODIFY:
        return Seen.WRITE
    return Seen.ATTRIBUTES if mask & _ATTRIB else Seen.CLOSE
