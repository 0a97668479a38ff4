"""Reading one live file into an entry."""

import os
import stat
import struct
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tmfs.store.engine import ContentChanged
from tmfs.store.entry import LINK_MODE, Entry, Kind
from tmfs.system import files

# Stores or only hashes a stream of known size, and returns its id.
Sink = Callable[[int, Iterable[bytes]], bytes]

_ATTEMPTS = 3
_SIGNATURE = struct.Struct("<Qqdqd")
# A file can change again without its times changing, until the clock that stamps them has ticked.
_CLOCK_TICK_NS = 20_000_000
_COARSE_CLOCK_TICK_NS = 2_000_000_000


class Reading(NamedTuple):
    """What was found at a path, its stat data, and any reason to doubt that it was read whole."""

    entry: Entry
    status: os.stat_result
    problem: str | None = None

    def trusted_signature(self, began_ns: int) -> bytes:
        """The signature, or b"" if the file changed so recently that a further change might not show in it."""
        changed = self.status.st_ctime_ns
        tick = _CLOCK_TICK_NS if changed % 10**9 else _COARSE_CLOCK_TICK_NS
        return b"" if self.problem or changed + tick > began_ns else signature(self.status)


def visible_status(root: int, path: bytes) -> os.stat_result | None:
    """Stat data for use as a hint only, since None also stands for a path that cannot be reached."""
    try:
        return files.lstat_or_none(path, root)
    except OSError:
        return None


def inode_of(status: os.stat_result) -> int:
    """The inode number, folded into the range of SQLite's integers."""
    return status.st_ino % (1 << 63)


def signature(status: os.stat_result) -> bytes:
    return _SIGNATURE.pack(status.st_ino, status.st_size, status.st_mtime, status.st_ctime_ns, status.st_mode)


def read_entry(directory: int, name: bytes, sink: Sink) -> Reading | None:
    """What is at `name` now; None only if nothing is. A directory is read as its mode alone."""
    reading = None
    for attempt in range(_ATTEMPTS):
        if (status := files.lstat_or_none(name, directory)) is None:
            return None
        mode = stat.S_IMODE(status.st_mode)
        if stat.S_ISDIR(status.st_mode):
            return Reading(Entry(Kind.DIRECTORY, mode), status)
        if not stat.S_ISREG(status.st_mode) and not stat.S_ISLNK(status.st_mode):
            return Reading(Entry(Kind.SPECIAL), status)
        try:
            reading = _read_content(directory, name, status, sink)
        except _Unreadable as reason:
            reading = Reading(Entry(Kind.UNREADABLE), status, str(reason))
            if attempt:
                break
        if reading.problem is None:
            break
        time.sleep(0.001 * attempt)
    return reading


class _Unreadable(Exception):
    """A live file could not be read. Errors in writing to the store are never turned into this."""


def _read_content(directory: int, name: bytes, status: os.stat_result, sink: Sink) -> Reading:
    try:
        if stat.S_ISLNK(status.st_mode):
            target, descriptor = os.readlink(name, dir_fd=directory), None
        else:
            descriptor = os.open(name, files.READ, dir_fd=directory)
    except OSError as error:
        raise _Unreadable(error.strerror) from None
    if descriptor is None:
        return Reading(Entry(Kind.LINK, LINK_MODE, sink(len(target), [target])), status)
    try:
        id = sink(status.st_size, _chunks(descriptor, status.st_size))
        at_rest = signature(os.fstat(descriptor)) == signature(status)
    except ContentChanged:
        raise _Unreadable("kept shrinking while it was read") from None
    finally:
        os.close(descriptor)
    entry = Entry(Kind.FILE, stat.S_IMODE(status.st_mode), id)
    return Reading(entry, status, None if at_rest else "changed while it was read")


def _chunks(descriptor: int, size: int) -> Iterable[bytes]:
    try:
        yield from files.read_chunks(descriptor, size)
    except OSError as error:
        raise _Unreadable(error.strerror) from None


def read_path(root: int, path: bytes, sink: Sink) -> Reading | None:
    """Like `read_entry`, for a whole path. A path that leads through a symlink counts as absent."""
    parent, _, name = path.rpartition(b"/")
    try:
        with files.directory_at(root, parent) as directory:
            return read_entry(directory, name or b".", sink)
    except OSError as error:
        if error.errno in files.MISSING:
            return None
        raise
