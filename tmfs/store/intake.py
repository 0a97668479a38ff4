"""Making a checkpoint's small objects durable with one sync, instead of one for each.

Their bytes are appended to this log and synced, and their own files are left for the kernel to write. After
a power cut, the log says what those files must hold.
"""

import os
import struct
import zlib
from collections.abc import Iterator

from tmfs.system import files

_HEADER = struct.Struct("<IIB")  # checksum, then the lengths of content and id
_FULL_BYTES = 32 << 20


class Intake:
    """The log of objects whose own files may not have reached the disk yet."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._end = 0
        # The files and directories that must be synced before the log is emptied.
        self.unsynced: set[str] = set()

    def replay(self) -> Iterator[tuple[bytes, bytes]]:
        """Each id with its stored bytes, up to a torn end."""
        is_new = not os.path.exists(self._path)
        with files.opened(self._path, os.O_RDONLY | os.O_CREAT) as descriptor:
            log = b"".join(files.read_chunks(descriptor, os.fstat(descriptor).st_size))
        if is_new:
            files.sync([os.path.dirname(self._path)])
        while (start := self._end + _HEADER.size) <= len(log):
            checksum, size, id_size = _HEADER.unpack_from(log, self._end)
            record = log[start : start + id_size + size]
            if not id_size or zlib.crc32(record) != checksum:
                break
            self._end = start + len(record)
            yield record[:id_size], record[id_size:]

    def append(self, objects: dict[bytes, bytes]) -> None:
        records = [
            _HEADER.pack(zlib.crc32(content, zlib.crc32(id)), len(content), len(id)) + id + content
            for id, content in objects.items()
        ]
        with files.opened(self._path, os.O_WRONLY | os.O_CREAT) as descriptor:
            os.lseek(descriptor, self._end, os.SEEK_SET)  # This overwrites a torn record.
            written = files.write_chunks(descriptor, [b"".join(records)])
            os.fsync(descriptor)
        self._end += written

    @property
    def is_full(self) -> bool:
        return self._end > _FULL_BYTES

    def settle(self) -> None:
        """Make the files themselves durable, and empty the log."""
        if self._end:
            files.sync([path for path in self.unsynced if os.path.exists(path)])
            os.truncate(self._path, 0)
            self._end = 0
            self.unsynced.clear()
