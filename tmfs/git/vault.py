"""Keeping the files of Git directories, so that they outlive `git gc` and `rm -rf .git`.

Git never changes an object or an index in place, so a hard link keeps one, and takes no space until
Git lets go of it. Other files go in the store. So does everything when the store is encrypted, or on
another file system.
"""

import enum
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from tmfs.errors import TmfsError
from tmfs.settings import Settings
from tmfs.store.engine import Engine
from tmfs.system import files


class Place(enum.IntEnum):
    """The numbers are part of the store format."""

    STORED = 1  # `data` is its id in the engine
    LINKED = 2  # `data` is its name in the vault
    LOST = 3  # `data` says why


class Kept(msgspec.Struct, array_like=True, frozen=True):
    """Where the content of a file or symlink is."""

    place: Place
    mode: int  # st_mode, with the type bits
    data: bytes

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)


decode = msgspec.msgpack.Decoder(Kept).decode


class Vault:
    """The kept files of a project's repositories."""

    def __init__(self, directory: str, engine: Engine, settings: Settings, *, in_clear: bool) -> None:
        self._directory = directory
        self._engine = engine
        self._settings = settings
        self._in_clear = in_clear
        self._unsynced = False

    def keep(self, root: int, path: bytes, status: os.stat_result, *, unchanging: bool) -> Kept:
        """Raises FileNotFoundError if the file has gone, and ContentChanged if it shrinks as it is read."""
        if stat.S_ISLNK(status.st_mode):
            return self.put(os.readlink(path, dir_fd=root), status.st_mode)
        if unchanging and self._in_clear and (name := self._link(root, path)):
            return Kept(Place.LINKED, status.st_mode, name)
        if status.st_size > files.CHUNK and (why := self._obstacle(status.st_size)):
            return Kept(Place.LOST, status.st_mode, why)
        if not os.access(path, os.R_OK, dir_fd=root) and files.lstat_or_none(path, root):
            return Kept(Place.LOST, status.st_mode, b"it could not be read")
        with files.opened(path, files.READ, root) as descriptor:
            size = os.fstat(descriptor).st_size
            id = self._engine.put_stream(size, files.read_chunks(descriptor, size))
        return Kept(Place.STORED, status.st_mode, id)

    def put(self, content: bytes, mode: int = 0) -> Kept:
        return Kept(Place.STORED, mode, self._engine.put(content))

    def describe(self, content: bytes, mode: int = 0) -> Kept:
        """What `put` would return."""
        return Kept(Place.STORED, mode, self._engine.hash(len(content), [content]))

    def _obstacle(self, size: int) -> bytes | None:
        if 0 < self._settings.max_kept_copy_bytes < size:
            return b"too large to copy"
        if files.free_space(self._engine.directory) - size < self._settings.min_free_bytes:
            return b"too little free disk space"
        return None

    def _link(self, root: int, path: bytes) -> bytes | None:
        if not self._unsynced:
            os.makedirs(self._directory, exist_ok=True)
        self._unsynced, name = True, os.urandom(12).hex().encode()
        try:
            os.link(path, self._path(name), src_dir_fd=root, follow_symlinks=False)
        except OSError:
            return None  # it is copied instead, and that reports any failure that matters
        return name

    def flush(self) -> None:
        """Make the links durable. The engine's objects become so with its own flush."""
        if self._unsynced:
            files.sync([self._directory])
            self._unsynced = False

    def chunks(self, kept: Kept) -> Iterator[bytes]:
        if kept.place is Place.STORED:
            yield from self._engine.chunks(kept.data)
            return
        if kept.place is Place.LOST:
            cause = f"A file of the repository was not kept: {kept.data.decode()}."
            raise TmfsError("GIT_FAILED", cause, "Add --keep-git to restore only the files.")
        if not os.access(path := self._path(kept.data), os.R_OK):  # a link shares the repository's modes
            os.chmod(path, stat.S_IMODE(kept.mode) | stat.S_IRUSR)
        with files.opened(path, files.READ) as descriptor:
            yield from files.read_chunks(descriptor, os.fstat(descriptor).st_size)

    def has_lost(self, kept: Kept) -> bool:
        return kept.place is Place.LINKED and not os.path.lexists(self._path(kept.data))

    def read(self, value: bytes | None) -> bytes:
        return b"".join(self.chunks(decode(value))) if value else b""

    def release(self, value: bytes) -> None:
        """No row has this value any more. Each link belongs to one value, so it can go at once."""
        if (kept := decode(value)).place is Place.LINKED:
            with suppress(FileNotFoundError):
                os.unlink(self._path(kept.data))

    def collect(self, values: Iterable[bytes]) -> set[bytes]:
        """Delete the links that none of `values` names. Returns the objects that they need from the engine."""
        kept = list(map(decode, values))
        linked = {each.data.decode() for each in kept if each.place is Place.LINKED}
        for name in set(os.listdir(self._directory)) - linked if os.path.isdir(self._directory) else ():
            os.unlink(f"{self._directory}/{name}")
        return {each.data for each in kept if each.place is Place.STORED}

    def copy_to(self, target: Engine, value: bytes) -> bytes:
        """Put a kept file in another engine, and return its value there."""
        if (kept := decode(value)).place is Place.LOST:
            return value
        try:
            linked = kept.place is Place.LINKED
            size = os.stat(self._path(kept.data)).st_size if linked else self._engine.size(kept.data)
            return Kept(Place.STORED, kept.mode, target.put_stream(size, self.chunks(kept))).encode()
        except (FileNotFoundError, TmfsError):
            return Kept(Place.LOST, kept.mode, b"its copy was damaged").encode()

    def _path(self, name: bytes) -> str:
        return f"{self._directory}/{name.decode()}"


def usage(directory: str) -> tuple[int, int]:
    """The bytes and the number of the files that only the vault still has."""
    paths = [f"{directory}/{name}" for name in os.listdir(directory)] if os.path.isdir(directory) else []
    sizes = [status.st_size for status in map(files.lstat_or_none, paths) if status and status.st_nlink == 1]
    return sum(sizes), len(sizes)
