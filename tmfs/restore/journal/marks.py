"""Recognising a file again, so that a restore can tell whether anyone has touched it."""

import stat
import struct

from tmfs.capture.live_files import read_path
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind
from tmfs.system import files

# No hash has this length.
_STAT = struct.Struct("<Qq")


def by_stat(mode: int, size: int, modified: int) -> Entry:
    """An entry that stands for a file too large to hash."""
    return Entry(Kind.FILE, mode, _STAT.pack(size, modified))


def size_and_time(entry: Entry) -> tuple[int, int] | None:
    """What `by_stat` was given, or None for an entry that has a hash."""
    return _STAT.unpack(entry.id) if len(entry.id) == _STAT.size else None


def matches(root: int, path: bytes, engine: Engine, expected: Entry | None) -> bool:
    if expected is None or (marked := size_and_time(expected)) is None:
        reading = read_path(root, path, engine.hash) if expected else None
        return reading is not None and reading.entry == expected
    status = files.lstat_or_none(path, root)
    found = status and (status.st_mode, status.st_size, status.st_mtime_ns)
    return found == (stat.S_IFREG | expected.mode, *marked)
