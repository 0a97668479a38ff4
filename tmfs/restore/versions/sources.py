"""The three places that hold a version's bytes: the store, the quarantine, and the workspace itself."""

import functools
import os
from collections.abc import Iterator, Sequence

from tmfs.paths import split
from tmfs.restore.versions.content import Content, Range
from tmfs.store.engine import Engine
from tmfs.store.quarantine import SMALL, NotKept, Quarantine
from tmfs.system import files


class Interfered(Exception):
    """Someone changed the path that is the argument while the restore ran."""


class Stored(Content):
    """An object in the store. Damage to it is an error, since checkpoints promise to hold it."""

    def __init__(self, engine: Engine, id: bytes) -> None:
        self._engine = engine
        self._id = id

    @functools.cached_property
    def size(self) -> int:
        return self._engine.size(self._id)

    @property
    def key(self) -> object:
        return self._id

    @property
    def stored_id(self) -> bytes:
        return self._id

    def chunks(self) -> Iterator[bytes]:
        return self._engine.chunks(self._id)


class Kept(Content):
    """A file in the quarantine, which may have been evicted or damaged since."""

    def __init__(self, quarantine: Quarantine, name: bytes, size: int, modified: int) -> None:
        self._chunks = functools.partial(quarantine.chunks, name, size, modified)
        self._name = name
        self._size = size

    @property
    def size(self) -> int:
        return self._size

    @property
    def key(self) -> object:
        return self._name

    def chunks(self) -> Iterator[bytes]:
        return self._chunks()

    def problem(self) -> str | None:
        return self._problem

    @functools.cached_property
    def _problem(self) -> str | None:
        """Only a small file is read to its end. Damage to a large one shows when it is staged."""
        try:
            for _ in self.chunks():
                if self._size > SMALL:
                    break
        except NotKept as reason:
            return str(reason)
        return None


class Live(Content):
    """A file in the workspace that no checkpoint holds, as it was when `status` was taken."""

    def __init__(self, root: int, path: bytes, status: os.stat_result) -> None:
        self._root = root
        self.path = path
        self.status = status

    @property
    def size(self) -> int:
        return self.status.st_size

    @property
    def key(self) -> object:
        return self.status.st_ino, self.status.st_size, self.status.st_mtime_ns

    def chunks(self) -> Iterator[bytes]:
        return self.read([(at, min(files.CHUNK, self.size - at)) for at in range(0, self.size, files.CHUNK)])

    def read(self, ranges: Sequence[Range]) -> Iterator[bytes]:
        directory, name = split(self.path)
        try:
            with (
                files.directory_at(self._root, directory) as parent,
                files.opened(name, files.READ, parent) as descriptor,
            ):
                for offset, length in ranges:
                    if len(data := os.pread(descriptor, length, offset)) < length:
                        raise Interfered(self.path)
                    yield data
        except OSError as error:
            if error.errno in files.MISSING:
                raise Interfered(self.path) from None
            raise
