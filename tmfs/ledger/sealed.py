"""A SQLite file system layer that encrypts each page of the database and of its log.

SQLite leaves room at the end of every page, and the nonce and tag go there. A page is bound to its
place in its file. SQLite itself sees that room as zeros, so the log's checksums hold.
"""

import functools
import itertools
from typing import Any

import apsw

from tmfs.store.sealing import RECORD_OVERHEAD, Seal, Tampered

PAGE = 4096
_USABLE = PAGE - RECORD_OVERHEAD
_LOG_HEADER, _FRAME_HEADER = 32, 24
_serial = itertools.count()


class _Layer(apsw.VFS):
    def __init__(self, key: bytes) -> None:
        self.name = f"tmfs-sealed-{next(_serial)}"
        self._seal = Seal(key)
        super().__init__(self.name, "")

    def xOpen(self, name: str | apsw.URIFilename | None, flags: list[int]) -> apsw.VFSFile:
        if flags[0] & apsw.SQLITE_OPEN_MAIN_DB:
            return _Pages(name, flags, self._seal)
        if flags[0] & apsw.SQLITE_OPEN_WAL:
            return _Log(name, flags, self._seal)
        raise apsw.CantOpenError("a journal or temporary file would not be encrypted")


class _Pages(apsw.VFSFile):
    def __init__(self, name: str | apsw.URIFilename | None, flags: list[int], seal: Seal) -> None:
        super().__init__("", name, flags)
        self._seal = seal

    def _write_page(self, page: bytes, offset: int) -> None:
        if len(page) != PAGE or any(page[_USABLE:]):
            raise apsw.IOError("SQLite wrote something other than a page with room to spare")
        super().xWrite(self._seal.record(page[:_USABLE], offset.to_bytes(8)), offset)

    def _open_page(self, sealed: bytes, offset: int) -> bytes:
        return self._seal.open_record(sealed, offset.to_bytes(8)) + bytes(RECORD_OVERHEAD)

    def xWrite(self, data: Any, offset: int) -> None:
        self._write_page(bytes(data), offset)

    def xRead(self, amount: int, offset: int) -> bytes:
        start = offset - offset % PAGE
        if not (sealed := super().xRead(PAGE, start)):
            return b""
        try:
            return self._open_page(sealed, start)[offset - start :][:amount]
        except Tampered:
            if amount < PAGE:
                return b""  # a peek at the header, which takes no lock; the log may hold a whole copy
            raise apsw.CorruptError("a page fails authentication") from None


class _Log(_Pages):
    """A header, then frames of a header and a page. The headers hold page numbers and checksums only."""

    def xWrite(self, data: Any, offset: int) -> None:
        if offset < _LOG_HEADER or (offset - _LOG_HEADER) % (_FRAME_HEADER + PAGE) < _FRAME_HEADER:
            apsw.VFSFile.xWrite(self, data, offset)
        else:
            self._write_page(bytes(data), offset)

    def xRead(self, amount: int, offset: int) -> bytes:
        data, header = apsw.VFSFile.xRead(self, amount, offset), amount - PAGE
        if header < 0 or len(data) < amount:
            return data
        try:
            return data[:header] + self._open_page(data[header:], offset + header)
        except Tampered:
            if header:
                return bytes(amount)  # recovery reads whole frames, and takes this one for the torn end
            raise apsw.CorruptError("a page of the log fails authentication") from None


@functools.cache
def _layer(key: bytes) -> _Layer:
    return _Layer(key)


def layer_name(key: bytes) -> str:
    return _layer(key).name
