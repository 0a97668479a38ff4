"""Range logs: the parts of a file that were overwritten, kept without a copy of the rest.

A log is a header, which says where the last whole record ends, and then the records. A record is an
offset and a length, and then the bytes unless they are all zeros. Every piece has a checksum, or is
sealed. An empty file is a log that was given up.
"""

import os
import struct
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from tmfs.store.sealing import RECORD_OVERHEAD, Seal, Tampered
from tmfs.system import files

_HEADER = struct.Struct("<Q")
_RECORD = struct.Struct("<QI?")
_CHECKSUM_BYTES = 4


class KeptRange(NamedTuple):
    """Up to 1 MiB of a file's old content."""

    offset: int
    length: int
    # Where the bytes lie in the log, or 0 if they are all zeros.
    place: int


class RangeLog:
    """One open log. Reading it raises Tampered if it is damaged."""

    def __init__(self, descriptor: int, name: bytes, seal: Seal | None, end: int = 0) -> None:
        self._descriptor = descriptor
        self._name = name
        self._seal = seal
        self._overhead = RECORD_OVERHEAD if seal else _CHECKSUM_BYTES
        self._start = _HEADER.size + self._overhead
        # Where the next record goes, in a log that is being written.
        self.end = end or self._start

    def append(self, offset: int, content: bytes) -> None:
        """Add at most 1 MiB. It is part of the log from the next `commit`."""
        zeros = files.is_zeros(content)
        record = self._wrap(_RECORD.pack(offset, len(content), zeros), self.end)
        if not zeros:
            record += self._wrap(content, self.end + len(record))
        files.write_at(self._descriptor, record, self.end)
        self.end += len(record)

    def commit(self) -> None:
        files.write_at(self._descriptor, self._wrap(_HEADER.pack(self.end), 0), 0)

    def ranges(self) -> list[KeptRange]:
        (end,) = _HEADER.unpack(self._unwrap(0, _HEADER.size))
        found, position = [], self._start
        while position < end:
            offset, length, zeros = _RECORD.unpack(self._unwrap(position, _RECORD.size))
            position += _RECORD.size + self._overhead
            found.append(KeptRange(offset, length, 0 if zeros else position))
            position += 0 if zeros else length + self._overhead
        return found

    def read(self, kept: KeptRange) -> bytes:
        return self._unwrap(kept.place, kept.length) if kept.place else bytes(kept.length)

    def _wrap(self, piece: bytes, position: int) -> bytes:
        if self._seal:
            return self._seal.record(piece, b"%s %d" % (self._name, position))
        return piece + zlib.crc32(piece).to_bytes(_CHECKSUM_BYTES)

    def _unwrap(self, position: int, length: int) -> bytes:
        wrapped = os.pread(self._descriptor, length + self._overhead, position)
        if self._seal:
            return self._seal.open_record(wrapped, b"%s %d" % (self._name, position))
        if wrapped != self._wrap(piece := wrapped[:length], position):
            raise Tampered
        return piece


def pieces(descriptor: int, spans: Iterable[tuple[int, int]]) -> Iterator[tuple[int, bytes]]:
    """Read (offset, length) spans in pieces that fit a record. What lies past the end reads as zeros."""
    for start, length in spans:
        for offset in range(start, start + length, files.CHUNK):
            wanted = min(files.CHUNK, start + length - offset)
            yield offset, os.pread(descriptor, wanted, offset).ljust(wanted, b"\0")


def patched(
    chunks: Iterator[bytes], size: int, ranges: list[KeptRange], read: Callable[[KeptRange], bytes]
) -> Iterator[bytes]:
    """`chunks`, cut or extended to `size`, with `ranges` written over them. The earliest range wins."""
    by_chunk = defaultdict(list)
    for kept in reversed(ranges):
        for number in range(kept.offset // files.CHUNK, (kept.offset + kept.length - 1) // files.CHUNK + 1):
            by_chunk[number].append(kept)
    source = files.as_file(chunks)
    for start in range(0, size, files.CHUNK):
        length = min(files.CHUNK, size - start)
        chunk = bytearray(source.read(length).ljust(length, b"\0"))
        for kept in by_chunk.get(start // files.CHUNK, ()):
            at = max(0, kept.offset - start)
            piece = read(kept)[max(0, start - kept.offset) :]
            chunk[at : at + len(piece)] = piece
        yield bytes(chunk[:length])
