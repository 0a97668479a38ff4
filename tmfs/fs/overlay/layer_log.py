"""The log beside a fork's upper directory, for what that directory cannot say itself."""

import errno
import os
import struct

from tmfs.fs.nodes import failure
from tmfs.system import files

_RECORD = struct.Struct("<QQH")


class LayerLog:
    """Which lower paths are hidden, and which inode number each copied file goes by.

    A record is an upper inode and its number, or two zeros; then the length and bytes of a path to hide.
    """

    def __init__(self, path: str) -> None:
        self.hidden: set[bytes] = set()
        self.numbers: dict[int, int] = {}
        self._inodes: dict[int, int] = {}
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
        records = b"".join(files.read_chunks(self._descriptor, os.fstat(self._descriptor).st_size))
        self._end = 0
        while (start := self._end + _RECORD.size) <= len(records):
            inode, number, length = _RECORD.unpack_from(records, self._end)
            if start + length > len(records):
                break  # torn by a crash
            self._apply(inode, number, records[start : start + length])
            self._end = start + length
        os.ftruncate(self._descriptor, self._end)
        self._synced = 0

    def hide(self, path: bytes) -> None:
        self._append(0, 0, path)

    def renumber(self, inode: int, number: int) -> None:
        self._append(inode, number, b"")

    def sync(self) -> None:
        if (end := self._end) != self._synced:
            os.fdatasync(self._descriptor)
            self._synced = end

    def _append(self, inode: int, number: int, path: bytes) -> None:
        record = _RECORD.pack(inode, number, len(path)) + path
        if os.pwrite(self._descriptor, record, self._end) < len(record):
            os.ftruncate(self._descriptor, self._end)
            raise failure(errno.ENOSPC)
        self._end += len(record)
        self._apply(inode, number, path)

    def _apply(self, inode: int, number: int, path: bytes) -> None:
        if path:
            self.hidden.add(path)
        elif inode:
            if self.numbers.get(earlier := self._inodes.get(number, 0)) == number:
                del self.numbers[earlier]  # a copy that never got its name
            self.numbers[inode], self._inodes[number] = number, inode
