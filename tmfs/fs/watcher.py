"""Hearing, through inotify, of changes to the real directory."""

import enum
import errno
import logging
import os
import select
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
_DEEPEST = 2048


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
        self._poll = select.poll()
        self._poll.register(self._inotify, select.POLLIN)
        self._watches: dict[int, tuple[int | None, bytes]] = {}
        # Set when events were lost. The caller clears it once it has made up for them.
        self.overflowed = False
        # Set for good once the system has no more watches to give.
        self.exhausted = False

    def fileno(self) -> int:
        return int(self._inotify.fileno())

    def close(self) -> None:
        self._inotify.close()

    def pending(self) -> bool:
        return bool(self._poll.poll(0))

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
            directory, name = split(path)
            self._watches[watch] = (self.watch(directory) if path else None, name)
        return watch

    def watch_tree(self, path: bytes) -> list[bytes]:
        """Watch a directory and those below it. Returns all that they hold."""

        def enter(directory: bytes) -> bool:
            return self._descend(directory) and self.watch(directory) is not None

        return list(self._directory.walk(path, enter)) if enter(path) else []

    def read(self, own: Container[bytes] = ()) -> list[tuple[bytes, Seen]]:
        """What has changed, apart from the paths in `own`, which the caller has just changed itself."""
        seen: list[tuple[bytes, Seen]] = []
        for watch, mask, _, name in self._inotify.read(0):
            if mask & _OF_THE_WATCH:
                self._follow(watch, mask)
                continue
            if not name or (directory := self._path_of(watch)) is None:
                continue
            path = join(directory, os.fsencode(name))
            if path not in own:
                seen.append((path, _classify(mask)))
                if mask & _IS_DIRECTORY and mask & _ARRIVED:
                    seen += [(inside, Seen.CREATE) for inside in self.watch_tree(path)]
            elif mask & _IS_DIRECTORY and mask & _ARRIVED and (mask & flags.MOVED_TO or self._descend(path)):
                self.watch(path)
        return seen

    def _follow(self, watch: int, mask: int) -> None:
        if mask & flags.Q_OVERFLOW:
            self.overflowed = True
            self.watch_tree(b"")
        elif mask & flags.IGNORED:
            self._watches.pop(watch, None)
        elif (path := self._path_of(watch)) and self.watch(path) != watch:
            self._remove(watch)  # it was moved out of the workspace

    def _remove(self, watch: int) -> None:
        del self._watches[watch]
        with suppress(OSError):
            self._inotify.rm_watch(watch)

    def _path_of(self, watch: int | None) -> bytes | None:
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
