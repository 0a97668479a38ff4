"""The manifest engine, for directories outside Git: SHA-256 names and zstandard frames."""

import hashlib
import hmac
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec
import zstandard

from tmfs.store.engine import TREE, Engine, Hash, damaged
from tmfs.store.entry import Entry, Listing
from tmfs.store.sealing import Seal, Tampered
from tmfs.system import files

_LONGEST_FRAME_HEADER = 18
_manifest_decoder = msgspec.msgpack.Decoder(list[tuple[bytes, Entry]])


class ManifestEngine(Engine):
    """Stores each file and each listing as one compressed object."""

    name = "manifest"

    def __init__(self, directory: str) -> None:
        super().__init__(directory)
        self._compressor = zstandard.ZstdCompressor()

    def _write_listing(self, listing: Listing) -> bytes:
        return self.put(msgspec.msgpack.encode(sorted(listing.items())), TREE)

    def _read_listing(self, id: bytes) -> Listing:
        return dict(_manifest_decoder.decode(self.read(id, TREE)))

    def size(self, id: bytes) -> int:
        with self._open(id) as file:
            try:
                return zstandard.frame_content_size(self._compressed(id, file).read(_LONGEST_FRAME_HEADER))
            except zstandard.ZstdError:
                raise damaged(id, "has no header") from None

    def _new_hash(self, type: bytes, size: int) -> Hash:
        return hashlib.sha256()

    def _encode(self, type: bytes, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
        frame = self._compressor.compressobj(size)
        for chunk in chunks:
            yield frame.compress(chunk)
        yield frame.flush()

    def _compressed(self, id: bytes, file: BinaryIO) -> BinaryIO:
        return file

    def _decode(self, id: bytes, file: BinaryIO) -> Iterator[bytes]:
        try:
            yield from zstandard.ZstdDecompressor().read_to_iter(
                self._compressed(id, file), write_size=files.CHUNK // 8
            )
        except zstandard.ZstdError:
            raise damaged(id, "is corrupt") from None


class SealedEngine(ManifestEngine):
    """An encrypted manifest engine. Names are keyed hashes, so nobody can confirm a guess at a file."""

    name = "sealed"

    def __init__(self, directory: str, seal: Seal) -> None:
        super().__init__(directory)
        self._seal = seal
        self._naming = hmac.new(seal.derive(b"names"), digestmod="sha256")

    def _new_hash(self, type: bytes, size: int) -> Hash:
        return self._naming.copy()

    def _encode(self, type: bytes, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
        return self._seal.stream(super()._encode(type, size, chunks))

    def _compressed(self, id: bytes, file: BinaryIO) -> BinaryIO:
        def frames() -> Iterator[bytes]:
            try:
                yield from self._seal.open_stream(file)
            except Tampered:
                raise damaged(id, "fails authentication") from None

        return files.as_file(frames())
