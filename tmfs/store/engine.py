"""What the engines share: immutable objects, one file each, named by their hash.

An object is written to a scratch name, made durable, and only then renamed into place, so one that
has its name is whole. There is one writer at a time; readers may be in any thread or process.
"""

import abc
import itertools
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple, Protocol

from tmfs.errors import TmfsError
from tmfs.store.entry import Listing
from tmfs.store.intake import Intake
from tmfs.system import files

BLOB = b"blob"
TREE = b"tree"

_CACHED_ENTRIES = 40_000
# On top of that, each generation of the cache has room for this many listings the size of its largest.
_CACHED_LARGE_LISTINGS = 4
_LARGEST_SMALL = 256 << 10


class Hash(Protocol):
    """The part of a `hashlib` object that the engines use."""

    def update(self, data: bytes, /) -> None: ...
    def digest(self) -> bytes: ...


class Roots(NamedTuple):
    """The objects that the ledger refers to. Whatever they do not lead to may be deleted."""

    trees: set[bytes]
    files: set[bytes]
    # The commits, by the names under which they were published.
    commits: dict[str, bytes]


class ContentChanged(Exception):
    """A stream did not have the size that was announced for it."""


def damaged(id: bytes, problem: str) -> TmfsError:
    return TmfsError(
        "STORE_DAMAGED",
        f"The stored object {id.hex()} {problem}.",
        "Run `tmfs fsck` to see which checkpoints it affects; the others are usable.",
    )


class Engine(abc.ABC):
    """A store of file contents and directory listings. Subclasses choose the format and the hash."""

    name: str
    ref_prefix = "refs/dsh-tm"

    def __init__(self, directory: str) -> None:
        self.directory = directory
        self._objects = f"{directory}/objects"
        self._incoming = f"{directory}/incoming"
        self._unsynced: dict[bytes, str] = {}
        self._small: dict[bytes, bytes] = {}
        self._intake = Intake(f"{directory}/intake")
        self._serial = itertools.count()
        self._trusting = True
        self.bytes_written = 0
        # Two generations of a cache: when the newer is full, the older goes.
        self._listings: dict[bytes, Listing] = {}
        self._older_listings: dict[bytes, Listing] = {}
        self._cached_entries = self._largest_listing = 0

    def prepare(self) -> None:
        """Become the writer: create the store if need be, and drop what a crash left half written."""
        os.makedirs(self._objects, exist_ok=True)
        os.makedirs(self._incoming, exist_ok=True)
        for name in os.listdir(self._incoming):
            os.unlink(f"{self._incoming}/{name}")
        for id, encoded in self._intake.replay():
            path = self._path(id)
            self._intake.unsynced |= {path, os.path.dirname(path), self._objects}
            if not os.path.exists(path) or Path(path).read_bytes() != encoded:
                self._place(path, self._write([encoded]))

    def listing(self, id: bytes) -> Listing:
        """The entries of one directory. The result is cached, so the caller must not change it."""
        if (listing := self._listings.get(id)) is None:
            listing = self._older_listings.get(id) or self._read_listing(id)
            self._remember(id, listing)
        return listing

    def put_listing(self, listing: Listing) -> bytes:
        """Store one directory. Equal listings get equal ids."""
        self._remember(id := self._write_listing(listing), listing)
        return id

    def forget_listings(self) -> None:
        self._listings, self._older_listings, self._cached_entries = {}, {}, 0
        self._largest_listing = 0

    def _remember(self, id: bytes, listing: Listing) -> None:
        if self._cached_entries > _CACHED_ENTRIES + _CACHED_LARGE_LISTINGS * self._largest_listing:
            self._listings, self._older_listings, self._cached_entries = {}, self._listings, 0
            self._largest_listing = 0
        if id not in self._listings:
            self._cached_entries += len(listing) + 1
        self._listings[id] = listing
        self._largest_listing = max(self._largest_listing, len(listing))

    @abc.abstractmethod
    def _write_listing(self, listing: Listing) -> bytes: ...

    @abc.abstractmethod
    def size(self, id: bytes) -> int: ...

    def commit(self, tree: bytes, parent: bytes | None, message: str, time: float) -> bytes | None:
        """Store the engine's own record of a checkpoint, if it has such records. It may equal the parent's."""
        return None

    def publish(self, name: str, tree: bytes, commit: bytes | None) -> None:  # noqa: B027
        """Make flushed objects reachable for the engine's own tools."""

    def unpublish(self, name: str) -> None:  # noqa: B027
        pass

    @abc.abstractmethod
    def _read_listing(self, id: bytes) -> Listing: ...

    @abc.abstractmethod
    def _new_hash(self, type: bytes, size: int) -> Hash: ...

    @abc.abstractmethod
    def _encode(self, type: bytes, size: int, chunks: Iterable[bytes]) -> Iterator[bytes]: ...

    @abc.abstractmethod
    def _decode(self, id: bytes, file: BinaryIO) -> Iterator[bytes]: ...

    def hash(self, size: int, chunks: Iterable[bytes], type: bytes = BLOB) -> bytes:
        digest = self._new_hash(type, size)
        for chunk in chunks:
            digest.update(chunk)
        return digest.digest()

    def put(self, content: bytes, type: bytes = BLOB) -> bytes:
        id = self.hash(len(content), [content], type)
        if not self._has(id) and not (self._trusting and self._has_packed(id)):
            encoded = b"".join(self._encode(type, len(content), [content]))
            self._unsynced[id] = self._write([encoded])
            if len(self._small) < files.MOST_SINGLE_SYNCS and len(encoded) <= _LARGEST_SMALL:
                self._small[id] = encoded
        return id

    def put_stream(self, size: int, chunks: Iterable[bytes]) -> bytes:
        """Store a file without holding it in memory."""
        if size <= files.CHUNK:
            content = b"".join(chunks)
            if len(content) != size:
                raise ContentChanged
            return self.put(content)
        digest = self._new_hash(BLOB, size)
        written = self._write(self._encode(BLOB, size, _measured(chunks, size, digest)))
        id = digest.digest()
        if self._has(id):
            os.unlink(written)
        else:
            self._unsynced[id] = written
        return id

    def distrust(self) -> None:
        """Until the next flush, write every object anew, even if a file of its name is there."""
        self._trusting = False

    def flush(self) -> None:
        """Make everything that was put durable."""
        self._trusting = True
        if not self._unsynced:
            return
        few = len(self._small) == len(self._unsynced) and not self._intake.is_full
        if few:
            self._intake.append(self._small)
        else:
            files.sync(list(self._unsynced.values()))
        placed = set()
        for id, written in list(self._unsynced.items()):
            placed |= self._place(self._path(id), written)
            del self._unsynced[id]
            self._small.pop(id, None)
        if few:
            self._intake.unsynced |= placed
        else:
            files.sync({self._objects, *map(os.path.dirname, placed)} - {self.directory})
        if self._intake.is_full:
            self._intake.settle()

    def settle(self) -> None:
        """Leave every object durable in its own file."""
        self.flush()
        self._intake.settle()

    def _place(self, path: str, written: str) -> set[str]:
        """Give the new objects their names. Returns the paths that changed."""
        directory = os.path.dirname(path)
        try:
            os.replace(written, path)
        except FileNotFoundError:
            os.makedirs(directory, exist_ok=True)
            os.replace(written, path)
        return {path, directory, self._objects}

    def chunks(self, id: bytes) -> Iterator[bytes]:
        """A file's content. Damage is raised by the end of the stream at the latest."""
        digest = self._new_hash(BLOB, self.size(id))
        for chunk in self._stored_chunks(id):
            digest.update(chunk)
            yield chunk
        if digest.digest() != id:
            raise damaged(id, "does not match its hash")

    def read(self, id: bytes, type: bytes = BLOB) -> bytes:
        content = b"".join(self._stored_chunks(id))
        if self.hash(len(content), [content], type) != id:
            raise damaged(id, "does not match its hash")
        return content

    def is_whole(self, id: bytes) -> bool:
        try:
            for _ in self.chunks(id):
                pass
        except TmfsError:
            return False
        return True

    def collect(self, roots: Roots, *, repack: bool = False) -> None:
        """Delete every object that `roots` do not lead to."""
        self.settle()
        self._sweep(self._mark(roots))

    def _mark(self, roots: Roots) -> set[bytes]:
        live, seen, pending = set(roots.files), set(roots.trees), list(roots.trees)
        while pending:
            id = pending.pop()
            live.add(id)
            with suppress(TmfsError):  # what only a damaged listing leads to is out of reach already
                live.update(self._parts(id))
                for entry in self.listing(id).values():
                    if entry.has_content:
                        live.add(entry.id)
                    elif entry.is_directory and entry.id not in seen:
                        seen.add(entry.id)
                        pending.append(entry.id)
        return live

    def _parts(self, listing: bytes) -> Iterable[bytes]:
        """The objects that a listing is made of, if it is not one itself."""
        return ()

    def _sweep(self, live: set[bytes]) -> None:
        wanted = {id.hex() for id in live}
        for prefix in os.listdir(self._objects):
            for name in os.listdir(f"{self._objects}/{prefix}") if len(prefix) == 2 else ():
                if prefix + name not in wanted:
                    os.unlink(f"{self._objects}/{prefix}/{name}")
        self.forget_listings()

    def _stored_chunks(self, id: bytes) -> Iterator[bytes]:
        with self._open(id) as file:
            yield from self._decode(id, file)

    def _open(self, id: bytes) -> BinaryIO:
        try:
            return open(self._unsynced.get(id) or self._path(id), "rb", buffering=0)
        except FileNotFoundError:
            raise damaged(id, "is missing") from None

    def _path(self, id: bytes) -> str:
        name = id.hex()
        return f"{self._objects}/{name[:2]}/{name[2:]}"

    def _has(self, id: bytes) -> bool:
        if id in self._unsynced:
            return True
        status = files.lstat_or_none(self._path(id)) if self._trusting else None
        return bool(status and status.st_size)

    def _has_packed(self, id: bytes) -> bool:
        return False

    def _write(self, chunks: Iterable[bytes]) -> str:
        path = f"{self._incoming}/{next(self._serial)}"
        with files.opened(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
            try:
                self.bytes_written += files.write_chunks(descriptor, chunks)
            except BaseException:
                os.unlink(path)
                raise
        return path


def _measured(chunks: Iterable[bytes], size: int, digest: Hash) -> Iterator[bytes]:
    for chunk in chunks:
        size -= len(chunk)
        digest.update(chunk)
        yield chunk
    if size:
        raise ContentChanged
