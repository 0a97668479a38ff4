"""A stored tree, presented as files."""

import errno
import hashlib
import os
import tempfile

from tmfs.fs.backing import STORED_NUMBERS
from tmfs.fs.deferred import Slow
from tmfs.fs.nodes import failure
from tmfs.store.engine import Engine
from tmfs.store.entry import FILE_TYPES, Entry, Kind
from tmfs.system import files


def stored_number(identity: bytes) -> int:
    return STORED_NUMBERS + (int.from_bytes(hashlib.blake2b(identity, digest_size=8).digest()) >> 3)


def make_status(identity: bytes, mode: int, size: int, nanoseconds: int) -> os.stat_result:
    """Stat data for something that is on no disk. Its inode number depends on `identity` alone."""
    number, seconds = stored_number(identity), nanoseconds // 10**9
    extra = {"st_blksize": 4096, "st_blocks": -(-size // 512), "st_rdev": 0}
    extra |= {"st_atime_ns": nanoseconds, "st_mtime_ns": nanoseconds, "st_ctime_ns": nanoseconds}
    # A link count of 1 tells `find` that it cannot count subdirectories by it.
    return os.stat_result((mode, number, 0, 1, os.getuid(), os.getgid(), size, *[seconds] * 3), extra)


class StoredFiles:
    """Gives stored entries the stat data and the descriptors of real files."""

    def __init__(self, engine: Engine, scratch: str) -> None:
        self.engine = engine
        self._scratch = scratch
        self._unpacked: dict[bytes, Slow[int]] = {}

    def status(self, identity: bytes, entry: Entry, time: float) -> os.stat_result:
        size = self.engine.size(entry.id) if entry.has_content else 4096
        return make_status(identity, FILE_TYPES[entry.kind] | entry.mode, size, int(time) * 10**9)

    def open(self, entry: Entry) -> int:
        """A descriptor of the entry's content. Large files are unpacked to disk, in a thread."""
        if entry.kind is not Kind.FILE:
            raise failure(errno.EISDIR if entry.is_directory else errno.ELOOP)
        if self.engine.size(entry.id) <= files.CHUNK:
            return files.in_memory(self.engine.read(entry.id))
        unpacked = self._unpacked.setdefault(entry.id, Slow(lambda: self._unpack(entry.id)))
        descriptor = unpacked.result()
        del self._unpacked[entry.id]
        return descriptor

    def _unpack(self, id: bytes) -> int:
        with tempfile.TemporaryFile(dir=self._scratch) as file:
            files.write_chunks(file.fileno(), self.engine.chunks(id))
            return os.dup(file.fileno())
