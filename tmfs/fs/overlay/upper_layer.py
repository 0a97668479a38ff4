"""A fork's backing: an upper directory of what it changed, over a lower layer that it never writes.

Every change of names is one atomic step, either in the upper directory or in the log of hidden paths. The
steps that prepare for it, such as copying a file up, change nothing that a program can see.
"""

import errno
import itertools
import os
import shutil
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tmfs.errors import TmfsError
from tmfs.fs.backing import STORED_NUMBERS, RealDirectory
from tmfs.fs.deferred import Slow
from tmfs.fs.nodes import LONG, SHORT, Remains, failure
from tmfs.fs.overlay import git_index
from tmfs.fs.overlay.layer_log import LayerLog
from tmfs.fs.overlay.links import Links
from tmfs.fs.overlay.lower_layer import Lower
from tmfs.paths import ancestors, join, split
from tmfs.system import files
from tmfs.system.syscalls import RENAME_EXCHANGE

# In an inherited directory that was renamed: a symlink whose text is "/" and its path in the lower layer.
ORIGIN = b".tmfs-origin"
_LARGEST_INLINE_COPY = 256 << 10
_EXTRA_STATUS = ("st_atime_ns", "st_mtime_ns", "st_ctime_ns", "st_blksize", "st_blocks", "st_rdev")


class Overlay(RealDirectory):
    """Shows the upper directory over the lower layer, and copies a file up before it is changed."""

    is_exposed = False

    def __init__(self, upper: int, lower: Lower, directory: str) -> None:
        """`directory` is the fork's own, on the upper directory's file system."""
        super().__init__(upper)
        self._lower = lower
        self.links = Links(lower.own_path, lower.ancestors, self._link_or_none)
        self._log = LayerLog(f"{directory}/layers")
        self._work = f"{directory}/work"
        shutil.rmtree(self._work, ignore_errors=True)
        os.makedirs(self._work, 0o700, exist_ok=True)
        self._serial = itertools.count()
        self._merged: dict[bytes, bytes | None] = {b"": b""}
        self._copies: dict[bytes, Slow[str]] = {}
        self._indexes: dict[bytes, Slow[None]] = {}

    # Finding

    def _beneath(self, path: bytes) -> bytes | None:
        """The lower path that shows at `path`, if the upper directory has nothing there."""
        directory, name = split(path)
        if not path or (above := self._merged_with(directory)) is None:
            return None if path else b""
        return None if (lower := join(above, name)) in self._log.hidden else lower

    def _merged_with(self, directory: bytes) -> bytes | None:
        unknown = itertools.takewhile(lambda path: path not in self._merged, _upward(directory))
        for path in reversed(list(unknown)):
            origin = self._origin(path)
            self._merged[path] = self._beneath(path) if origin is None else origin
        return self._merged[directory]

    def _origin(self, directory: bytes) -> bytes | None:
        try:
            return super().readlink(join(directory, ORIGIN))[1:]
        except OSError as error:
            if error.errno not in (*files.MISSING, errno.ENAMETOOLONG):
                raise
            return None

    def _existing_beneath(self, path: bytes) -> bytes:
        if (lower := self._beneath(path)) is None:
            raise failure(errno.ENOENT)
        return lower

    def is_on_disk(self, path: bytes) -> bool:
        return super().lstat(path) is not None

    def lstat(self, path: bytes) -> os.stat_result | None:
        return self._as_shown(path, self._stored_status(path), self.readlink)

    def _as_shown(
        self, path: bytes, status: os.stat_result | None, readlink: Callable[[bytes], bytes]
    ) -> os.stat_result | None:
        """A symlink's size is the length of the text that it is shown with."""
        if status is None or not stat.S_ISLNK(status.st_mode):
            return status
        size = len(self.shown_link(path, readlink(path)))
        if size == status.st_size:
            return status
        extra = {name: getattr(status, name) for name in _EXTRA_STATUS}
        return os.stat_result((*status[: stat.ST_SIZE], size, *status[stat.ST_SIZE + 1 :]), extra)

    def shown_link(self, path: bytes, target: bytes) -> bytes:
        return self.links.shown(path, target)

    def _link_or_none(self, path: bytes) -> bytes | None:
        status = self._stored_status(path)
        return self.readlink(path) if status and stat.S_ISLNK(status.st_mode) else None

    def _stored_status(self, path: bytes) -> os.stat_result | None:
        if status := super().lstat(path):
            return None if path.endswith(ORIGIN) and split(path)[1] == ORIGIN else status
        lower = self._beneath(path)
        return None if lower is None else self._lower.lstat(lower)

    def names(self, path: bytes) -> dict[bytes, bool]:
        names = {}
        if (lower := self._merged_with(path)) is not None:
            hidden = self._log.hidden
            names = {n: kind for n, kind in self._lower.names(lower).items() if join(lower, n) not in hidden}
        with suppress(FileNotFoundError):
            names |= super().names(path)
        names.pop(ORIGIN, None)
        return names

    def readlink(self, path: bytes) -> bytes:
        try:
            return super().readlink(path)
        except FileNotFoundError:
            return self._lower.readlink(self._existing_beneath(path))

    def open(self, path: bytes, flags: int, mode: int = 0) -> int:
        if (b"/" + path).endswith(b"/.git/index") and not flags & (os.O_ACCMODE | os.O_PATH):
            self._complete_index(path)
        try:
            return super().open(path, flags, mode)
        except FileNotFoundError:
            if flags & (os.O_ACCMODE | os.O_CREAT):
                raise
            return self._lower.open(self._existing_beneath(path))

    def number(self, status: os.stat_result) -> int:
        if status.st_ino >= STORED_NUMBERS:
            return status.st_ino
        return self._log.numbers.get(status.st_ino) or super().number(status)

    def lifetime(self, path: bytes) -> int:
        status = super().lstat(path)
        if status and not stat.S_ISDIR(status.st_mode):
            return LONG
        lower = self._merged_with(path) if status else self._beneath(path)
        return SHORT if lower is not None and self._lower.can_change(lower) else LONG

    def _complete_index(self, path: bytes) -> None:
        """Fill in a Git index's stat data. It takes time for every file, so it waits for the first read."""
        top = path.removesuffix(b".git/index")

        def status_if_unchanged(inside: bytes, id: bytes) -> os.stat_result | None:
            status = self._lower.status_if_stored(top + inside, id)
            return self._as_shown(top + inside, status, self._lower.readlink)

        def complete() -> None:
            # In place, so that it keeps its number. Any mixture of old and new entries is true.
            with (
                suppress(OSError, TmfsError),
                files.opened(path, os.O_RDWR | os.O_NOFOLLOW, self.root) as index,
            ):
                status = os.fstat(index)
                old = b"".join(files.read_chunks(index, status.st_size))
                if new := git_index.with_stat_data(old, status_if_unchanged):
                    files.write_chunks(index, [new])
                    os.utime(index, ns=(status.st_atime_ns, status.st_mtime_ns))

        self._indexes.setdefault(path, Slow(complete)).result()

    # Copying up

    def make_writable(self, path: bytes, *, content: bool = True) -> bool:
        missing = list(itertools.takewhile(lambda each: not self.is_on_disk(each), _upward(path)))
        for each in reversed(missing):
            self._copy_up(each, content)
        return bool(missing)

    def _copy_up(self, path: bytes, content: bool) -> None:
        """Its directory must be in the upper directory already."""
        lower = self._existing_beneath(path)
        if (status := self._lower.lstat(lower)) is None:
            raise failure(errno.ENOENT)
        mode, times = stat.S_IMODE(status.st_mode), (status.st_atime_ns, status.st_mtime_ns)
        copy = None if stat.S_ISDIR(status.st_mode) else self._copy(lower, status, content)
        with self._quietly_in(split(path)[0]):
            if copy is None:
                super().mkdir(path, mode)
                os.chmod(path, mode, dir_fd=self.root)
                os.utime(path, ns=times, dir_fd=self.root)
                self._log.renumber(os.lstat(path, dir_fd=self.root).st_ino, status.st_ino)
            else:
                os.utime(copy, ns=times, follow_symlinks=False)
                self._log.renumber(os.lstat(copy).st_ino, status.st_ino)
                os.rename(copy, path, dst_dir_fd=self.root)

    def take_over(self, path: bytes, copied: Callable[[bytes], None]) -> None:
        """Stop `path` from following the parent's live files. `copied` is told of each path that is copied up.

        An inherited file is copied. An inherited directory keeps the entries that it has now, and its
        subdirectories stay inherited until they are taken over in their turn.
        """
        is_directory = self._is_directory(path)
        lower = self._merged_with(path) if is_directory else self._beneath(path)
        if lower is None or not self._lower.is_inherited(lower):
            return
        try:
            names, is_whole = self.names(path) if is_directory else {}, True
        except PermissionError:
            return  # the capture cannot list it either
        for each in (path, *(join(path, name) for name in names)):
            try:
                if self._stored_status(each) and self.make_writable(each):
                    copied(each)
            except PermissionError:
                is_whole = False  # the capture lists it as unreadable, so it is in no checkpoint
            if each != path and self._is_directory(each):
                self._unmoor(each)
        if is_directory and is_whole:
            self._hide(path)
            if self._origin(path) is not None:
                with self._quietly_in(path):
                    os.unlink(join(path, ORIGIN), dir_fd=self.root)
            self._merged.pop(path, None)

    def _copy(self, lower: bytes, status: os.stat_result, content: bool) -> str:
        copy = f"{self._work}/{next(self._serial)}"

        def write() -> str:
            try:
                with files.opened(copy, os.O_WRONLY | os.O_CREAT | os.O_EXCL) as descriptor:
                    files.write_chunks(descriptor, self._lower.chunks(lower) if content else ())
                    os.fchmod(descriptor, stat.S_IMODE(status.st_mode))
            except Exception:
                with suppress(FileNotFoundError):
                    os.unlink(copy)
                raise
            return copy

        if stat.S_ISLNK(status.st_mode):
            os.symlink(self._lower.readlink(lower), copy)
            return copy
        if not content or status.st_size <= _LARGEST_INLINE_COPY:
            return write()
        finished = self._copies.setdefault(lower, Slow(write)).result()
        del self._copies[lower]
        return finished

    @contextmanager
    def _quietly_in(self, directory: bytes) -> Iterator[None]:
        """Add to an upper directory, even a read-only one, and leave its mode and times as they were."""
        self.make_writable(directory)
        path = directory or b"."
        status = os.lstat(path, dir_fd=self.root)
        locked = ~status.st_mode & 0o300
        if locked:
            os.chmod(path, status.st_mode | 0o300, dir_fd=self.root)
        try:
            yield
        finally:
            if locked:
                os.chmod(path, status.st_mode, dir_fd=self.root)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns), dir_fd=self.root)

    def pin(self, path: bytes) -> int | Remains:
        if self.is_on_disk(path):
            return super().pin(path)
        lower = self._existing_beneath(path)
        if (status := self._lower.lstat(lower)) is None:
            raise failure(errno.ENOENT)

        def copy() -> int:
            if not stat.S_ISREG(status.st_mode):
                raise failure(errno.ESTALE)
            descriptor = os.open(name := self._copy(lower, status, True), os.O_PATH)
            os.unlink(name)
            return descriptor

        return Remains(status, lambda: self._lower.open(lower), copy)

    def sync_layout(self) -> None:
        self._log.sync()

    # Changing names

    def _provide_parent(self, path: bytes) -> None:
        directory, name = split(path)
        if name == ORIGIN:
            raise failure(errno.EPERM)
        self.make_writable(directory)

    def _hide(self, path: bytes) -> None:
        lower = self._beneath(path)
        # What the parent makes there later must not show through, either.
        if lower is not None and (self._lower.is_inherited(lower) or self._lower.lstat(lower)):
            self._log.hide(lower)

    def mkdir(self, path: bytes, mode: int) -> None:
        self._provide_parent(path)
        if self.lstat(path):
            raise failure(errno.EEXIST)
        self._hide(path)
        self._merged.pop(path, None)
        super().mkdir(path, mode)

    def symlink(self, path: bytes, target: bytes) -> None:
        super().symlink(path, self.links.stored(target))

    def unlink(self, path: bytes) -> None:
        self._provide_parent(path)
        self._hide(path)
        try:
            super().unlink(path)
        except FileNotFoundError:
            os.utime(split(path)[0] or b".", dir_fd=self.root)

    def rmdir(self, path: bytes) -> None:
        if self.names(path):
            raise failure(errno.ENOTEMPTY)
        self._provide_parent(path)
        self._hide(path)
        self._merged.pop(path, None)
        if self._origin(path) is not None:
            discarded = f"{self._work}/{next(self._serial)}"
            os.chmod(path, 0o700, dir_fd=self.root)
            os.rename(path, discarded, src_dir_fd=self.root)
            shutil.rmtree(discarded)
        elif self.is_on_disk(path):
            super().rmdir(path)
        else:
            os.utime(split(path)[0] or b".", dir_fd=self.root)

    def rename(self, source: bytes, target: bytes, flags: int) -> None:
        """The caller must first have made writable whatever moves."""
        self._provide_parent(target)
        self._unmoor(source)
        if flags & RENAME_EXCHANGE:
            self._unmoor(target)
        elif self._is_directory(source):
            if self._is_directory(target):
                self.rmdir(target)
            self._hide(target)
        super().rename(source, target, flags)
        if self._is_directory(target) or self._is_directory(source):
            self._merged = {b"": b""}

    def _unmoor(self, path: bytes) -> None:
        """Prepare to move `path`: a directory notes where its lower files are, and the old name is hidden."""
        lower = self._merged_with(path) if self._is_directory(path) else None
        if lower is not None and self._lower.lstat(lower) and self._origin(path) is None:
            with self._quietly_in(path):
                os.symlink(b"/" + lower, join(path, ORIGIN), dir_fd=self.root)
        self._hide(path)

    def _is_directory(self, path: bytes) -> bool:
        status = self._stored_status(path)
        return status is not None and stat.S_ISDIR(status.st_mode)


def _upward(path: bytes) -> Iterator[bytes]:
    """A path and the directories above it. Walking these in a loop lets a tree be of any depth."""
    return itertools.chain([path], ancestors(path))
