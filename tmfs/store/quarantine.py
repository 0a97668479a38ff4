"""Old content that no checkpoint holds, kept in files under random names.

A name stands for a copy, a hard link or a range log. A copy or a link may have a second file, its
patch: a range log to be written over it. A patch holds what a program overwrote in a linked file
that it still had open. It also holds the data of a sealed sparse file, since a sealed copy has no holes.
"""

import fcntl
import functools
import itertools
import os
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from tmfs.settings import Settings
from tmfs.store.ranges import KeptRange, RangeLog, patched, pieces
from tmfs.store.sealing import Seal, Tampered
from tmfs.system import files

__all__ = ["SMALL", "KeptRange", "NotKept", "Quarantine", "new_ranges_name", "patch_name"]

# A file up to this size is kept whole, and even when larger things have filled the quarantine.
SMALL = 1 << 20

_FICLONE = 0x40049409
_LINK, _RANGES, _PATCH = b".link", b".ranges", b".patch"
_SEALED = ".sealed"
_NEW = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
_SEALED_AT_ONCE = 256
_ESTIMATE_SECONDS = 60


class NotKept(Exception):
    """A limit or a failure stood in the way. The argument says which, in words for the user."""


class Quarantine:
    """The directory of kept files, with its quota. Several threads may use it at once."""

    def __init__(self, directory: str, settings: Settings, seal: Seal | None) -> None:
        self.directory = directory
        self.settings = settings
        self._seal = seal
        self._used: int | None = None
        self._measured = 0.0
        self._counting = threading.Lock()
        os.makedirs(directory, exist_ok=True)

    def path(self, name: bytes) -> str:
        """Where the file is. A plain file is used until a migration has sealed it."""
        plain = f"{self.directory}/{name.decode()}"
        return plain if self._seal is None or os.path.exists(plain) else plain + _SEALED

    def contents(self) -> dict[bytes, os.stat_result]:
        """The names that writes can refer to."""
        return {file.removesuffix(_PATCH): status for file, status in self._files()}

    def sizes(self) -> dict[bytes, int]:
        """How much of the quota each name takes, with its patch."""
        sizes: dict[bytes, int] = {}
        for file, status in self._files():
            name = file.removesuffix(_PATCH)
            sizes[name] = sizes.get(name, 0) + files.occupied(status)
        return sizes

    def _files(self) -> Iterator[tuple[bytes, os.stat_result]]:
        for name in os.listdir(self.directory):
            if status := files.lstat_or_none(f"{self.directory}/{name}"):
                yield name.removesuffix(_SEALED).encode(), status

    def measure(self) -> int:
        self._measured = time.monotonic()
        self._used = used = sum(self.sizes().values())
        return used

    def estimate(self) -> int:
        """The size as of a measurement in the last minute."""
        if self._used is None or time.monotonic() - self._measured > _ESTIMATE_SECONDS:
            return self.measure()
        return self._used

    # Keeping within the quota, for the file server. A refusal is NotKept.

    def adopt(self, root: int, path: bytes, space: int, *, regenerable: bool = False) -> bytes | None:
        """Keep a file that is about to lose its name, by a hard link. None if it cannot be linked."""
        if self._seal:
            return None
        self._reserve(space, regenerable)
        if (name := self._link(root, path)) is None:
            self._count(-space)
        return name

    def copy(self, source: int, size: int, *, regenerable: bool = False) -> bytes:
        name, space = _new_name(), min(size, files.occupied(os.fstat(source)))
        self._reserve(space, regenerable)
        try:
            if not self._clone(source, name):
                self._check_copy(space, space)
                self._write_copy(source, size, name)
        except (OSError, NotKept) as error:
            self._remove(name)
            self._count(-space)
            raise NotKept(error.strerror if isinstance(error, OSError) else str(error)) from None
        return name

    def add_ranges(
        self, name: bytes, end: int, source: int, spans: list[tuple[int, int]], *, regenerable: bool = False
    ) -> int:
        """Add (offset, length) spans of `source` to a range log. If that fails, the whole log is given up.

        `end` is what the last call returned, or 0 to begin the log.
        """
        space = sum(length for _, length in spans)
        try:
            with files.opened(self.path(name), os.O_WRONLY if end else _NEW) as descriptor:
                log = RangeLog(descriptor, name, self._seal, end)
                if space:
                    self._check_copy(end + space, space)
                    self._reserve(space, regenerable, whole=end + space)
                try:
                    _fill(log, pieces(source, spans))
                finally:
                    self._count(log.end - end - space)
        except (OSError, NotKept) as error:
            self.give_up(name)
            raise NotKept(error.strerror if isinstance(error, OSError) else str(error)) from None
        return log.end

    def give_up(self, name: bytes) -> None:
        """Empty a range log that lacks some of what was overwritten. This works on a full disk too."""
        self._count(-self._space(name))
        with suppress(FileNotFoundError):
            os.truncate(self.path(name), 0)

    def _reserve(self, space: int, regenerable: bool, whole: int = 0) -> None:
        """Small files may overdraw the quota by as much again, until eviction has made room."""
        overdraws = not regenerable and max(space, whole) <= SMALL
        limit = self.settings.max_quarantine_bytes * (2 if overdraws else 1)
        if 0 < limit < (self.measure() if self._used is None else self._used) + space:
            raise NotKept("the quarantine is full")
        self._count(space)

    def _count(self, space: int) -> None:
        with self._counting:
            if self._used is not None:
                self._used = max(0, self._used + space)

    def _check_copy(self, whole: int, more: int) -> None:
        if 0 < self.settings.max_kept_copy_bytes < whole:
            raise NotKept("too large to copy")
        if files.free_space(self.directory) - more < self.settings.min_free_bytes:
            raise NotKept("too little free disk space")

    # Keeping whatever the quota says, for restores. A failure is OSError.

    def keep_ranges(self, descriptor: int, spans: Iterable[tuple[int, int]]) -> bytes:
        """Keep (offset, length) spans of an open file, in a new range log."""
        with self._making(name := new_ranges_name()):
            self._write_log(name, self.path(name), pieces(descriptor, spans))
        return name

    def keep_displaced(self, root: int, path: bytes, size: int) -> bytes:
        """Keep a file that is about to lose its name: by a hard link, or else a reflink or a copy."""
        if not self._seal and (name := self._link(root, path)):
            self._count(self._space(name))
            return name
        with self._making(name := _new_name()), files.opened(path, files.READ, root) as source:
            if not self._clone(source, name):
                self._write_copy(source, size, name)
        return name

    @contextmanager
    def _making(self, name: bytes) -> Iterator[None]:
        try:
            yield
        except OSError:
            self._remove(name)
            raise
        self._count(self._space(name))

    def _link(self, root: int, path: bytes) -> bytes | None:
        name = _new_name(_LINK)
        try:
            os.link(path, self.path(name), src_dir_fd=root, follow_symlinks=False)
        except OSError:
            return None
        return name

    def _clone(self, source: int, name: bytes) -> bool:
        if self._seal:
            return False
        with files.opened(self.path(name), _NEW) as target:
            try:
                fcntl.ioctl(target, _FICLONE, source)
            except OSError:
                return False
        return True

    def _write_copy(self, source: int, size: int, name: bytes) -> None:
        if self._seal:
            self._write_sealed(source, size, name)
            return
        with files.opened(self.path(name), _NEW) as target:
            for offset, piece in pieces(source, files.data_spans(source, 0, size)):
                files.write_at(target, piece, offset)
            os.ftruncate(target, min(size, os.fstat(source).st_size))

    def _write_sealed(
        self, source: int, size: int, name: bytes, patch: Iterator[tuple[int, bytes]] | None = None
    ) -> None:
        assert self._seal is not None
        plain = f"{self.directory}/{name.decode()}"
        if size - files.occupied(os.fstat(source)) > SMALL:
            patch, size = itertools.chain(patch or (), pieces(source, files.data_spans(source, 0, size))), 0
        if patch:
            self._write_log(name + _PATCH, plain + _PATCH.decode() + _SEALED, patch)
        with files.opened(plain + _SEALED, _NEW) as target:
            files.write_chunks(target, self._seal.stream(files.read_chunks(source, size), name))

    def _write_log(self, name: bytes, path: str, content: Iterable[tuple[int, bytes]]) -> None:
        with files.opened(path, _NEW) as descriptor:
            _fill(RangeLog(descriptor, name, self._seal), content)

    # Reading. Whatever is not all there is NotKept.

    def chunks(self, name: bytes, size: int, modified: int = 0) -> Iterator[bytes]:
        """The `size` bytes that were kept. `modified` is the file's mtime when it was kept."""
        if os.path.exists(self.path(patch := name + _PATCH)):
            read = functools.partial(self.read_range, patch)
            yield from patched(self._whole(name, size, 0), size, self.ranges(patch), read)
            return
        for chunk in self._whole(name, size, modified):
            size -= len(chunk)
            yield chunk
        if size:
            raise NotKept("its copy in the quarantine is cut short")

    def check(self, name: bytes, size: int) -> None:
        """Read a copy or a link back. A file with other names is not judged, since they may change it."""
        status = files.lstat_or_none(self.path(name))
        for _ in self.chunks(name, size) if status is None or status.st_nlink == 1 else ():
            pass

    def _whole(self, name: bytes, size: int, modified: int) -> Iterator[bytes]:
        with self._opened(name) as (descriptor, seal), open(descriptor, "rb", closefd=False) as file:
            # A backup made with tar keeps only whole seconds.
            unchanged = (modified, modified - modified % 10**9)
            if modified and name.endswith(_LINK) and os.fstat(descriptor).st_mtime_ns not in unchanged:
                raise NotKept("it has since been changed through another hard link")
            yield from seal.open_stream(file, name) if seal else files.read_chunks(descriptor, size)

    def ranges(self, name: bytes) -> list[KeptRange]:
        """What a range log holds, checked. Where ranges overlap, the earliest is the old content."""
        with self._opened(name) as (descriptor, seal):
            if not os.fstat(descriptor).st_size:
                raise NotKept("there was no room to keep all that was overwritten")
            log = RangeLog(descriptor, name, seal)
            for kept in (found := log.ranges()):
                if kept.place:
                    log.read(kept)
            return found

    def was_given_up(self, name: bytes) -> bool:
        """Whether a limit cut short this range log, or this link's patch. That is no damage."""
        status = files.lstat_or_none(self.path(patch_name(name) or name))
        return status is not None and not status.st_size

    def read_range(self, name: bytes, kept: KeptRange) -> bytes:
        with self._opened(name) as (descriptor, seal):
            return RangeLog(descriptor, name, seal).read(kept)

    @contextmanager
    def _opened(self, name: bytes) -> Iterator[tuple[int, Seal | None]]:
        path = self.path(name)
        seal = self._seal if path.endswith(_SEALED) else None
        try:
            with files.opened(path, os.O_RDONLY) as descriptor:
                yield descriptor, seal
        except (FileNotFoundError, PermissionError):
            raise NotKept("no longer in the quarantine") from None
        except Tampered:
            fault = "fails authentication" if seal else "is damaged"
            raise NotKept(f"its copy in the quarantine {fault}") from None

    # Upkeep

    def seal_all(self) -> None:
        """Encrypt the plain files. Each goes only once its sealed copy is durable."""
        names = {name for name, _ in self._files() if not name.endswith(_PATCH)}
        plain = [name for name in names if not self.path(name).endswith(_SEALED)]
        for start in range(0, len(plain), _SEALED_AT_ONCE):
            batch = plain[start : start + _SEALED_AT_ONCE]
            for name in batch:
                self._seal_one(name)
            # A patch goes after its file, so that a migration that is run again still finds it.
            paths = [f"{self.directory}/{name.decode()}{end}" for name in batch for end in ("", ".patch")]
            files.sync([*(p + _SEALED for p in paths if os.path.exists(p + _SEALED)), self.directory])
            for path in filter(os.path.exists, paths):
                os.unlink(path)
        for name, _ in self._files():
            if name.endswith(_PATCH) and not (path := self.path(name)).endswith(_SEALED):
                os.unlink(path)

    def _seal_one(self, name: bytes) -> None:
        path, patch = self.path(name), name + _PATCH
        try:
            if name.endswith(_RANGES):
                self._write_log(name, path + _SEALED, self._logged(name))
                return
            if not os.access(path, os.R_OK):
                os.chmod(path, 0o600)
            with files.opened(path, files.READ) as source:
                status, is_patched = os.fstat(source), not self.path(patch).endswith(_SEALED)
                self._write_sealed(source, status.st_size, name, self._logged(patch) if is_patched else None)
            os.utime(path + _SEALED, ns=(status.st_atime_ns, status.st_mtime_ns))
        except NotKept:
            files.save(path + _SEALED, b"")  # it was lost before, and an empty file still says so

    def _logged(self, name: bytes) -> Iterator[tuple[int, bytes]]:
        return ((kept.offset, self.read_range(name, kept)) for kept in self.ranges(name))

    def discard(self, name: bytes) -> None:
        self._count(-self._space(name))
        self._remove(name)

    def _space(self, name: bytes) -> int:
        found = (files.lstat_or_none(self.path(file)) for file in (name, name + _PATCH))
        return sum(files.occupied(status) for status in found if status)

    def _remove(self, name: bytes) -> None:
        for file in (name, name + _PATCH):
            with suppress(FileNotFoundError):
                os.unlink(self.path(file))

    def sync(self, names: list[bytes]) -> None:
        if names:
            # A link adds only a name, so syncing the directory is enough for it.
            written = [file for n in names for file in (n, n + _PATCH) if not file.endswith(_LINK)]
            files.sync([*(p for p in map(self.path, written) if os.access(p, os.R_OK)), self.directory])


def new_ranges_name() -> bytes:
    return _new_name(_RANGES)


def patch_name(name: bytes) -> bytes | None:
    """The name of a kept link's patch. None for a copy, which nothing can change."""
    return name + _PATCH if name.endswith(_LINK) else None


def _new_name(kind: bytes = b"") -> bytes:
    return os.urandom(12).hex().encode() + kind


def _fill(log: RangeLog, content: Iterable[tuple[int, bytes]]) -> None:
    for offset, piece in content:
        log.append(offset, piece)
    log.commit()
