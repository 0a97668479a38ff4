"""What a view reads from and writes to, addressed by path."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Protocol, TypeVar

from tmfs.fs.nodes import LONG, ROOT_NUMBER, Remains, failure
from tmfs.paths import ancestors, join
from tmfs.system import files, syscalls

# Real inode numbers are shown as they are. Files on other devices and stored files get numbers from these.
_OTHER_DEVICE_NUMBERS = 1 << 62
STORED_NUMBERS = 3 << 61
_OWNER_READS_AND_WRITES = stat.S_IRUSR | stat.S_IWUSR

Result = TypeVar("Result")


def reopen(descriptor: int, flags: int) -> int:
    """Open a file again, although its mode may have changed since a program opened it."""
    path = f"/proc/self/fd/{descriptor}"
    try:
        return os.open(path, flags)
    except PermissionError:
        mode = stat.S_IMODE(os.fstat(descriptor).st_mode)
        os.chmod(path, mode | _OWNER_READS_AND_WRITES)
        try:
            return os.open(path, flags)
        finally:
            os.chmod(path, mode)


class Backing(Protocol):
    """A tree of files that a view can read: a directory on disk, a fork's layers, or the checkpoints."""

    def lstat(self, path: bytes) -> os.stat_result | None: ...
    def names(self, path: bytes) -> Iterable[bytes]: ...
    def readlink(self, path: bytes) -> bytes: ...
    def open(self, path: bytes, flags: int, mode: int = 0) -> int: ...
    def number(self, status: os.stat_result) -> int: ...

    def lifetime(self, path: bytes) -> int:
        """For how many seconds what is at `path` may be cached."""


class RealDirectory:
    """A directory on disk, reached only through its descriptor, since a mount may cover its path."""

    # Whether other programs may change it, so that a path need not lead to the file that it led to.
    is_exposed = True

    def __init__(self, root: int) -> None:
        self.root = root
        self._device = os.fstat(root).st_dev
        self._foreign_numbers: dict[tuple[int, int], int] = {}

    def lstat(self, path: bytes) -> os.stat_result | None:
        return files.lstat_or_none(path, self.root)

    def names(self, path: bytes) -> dict[bytes, bool]:
        """Each name in a directory, and whether it is a directory."""
        return files.list_directory(self.root, path)

    def readlink(self, path: bytes) -> bytes:
        return os.readlink(path, dir_fd=self.root)

    def open(self, path: bytes, flags: int, mode: int = 0) -> int:
        return os.open(path or b".", flags | os.O_NOFOLLOW, mode, dir_fd=self.root)

    def number(self, status: os.stat_result) -> int:
        if status.st_dev == self._device and status.st_ino != ROOT_NUMBER:
            return status.st_ino
        numbers = self._foreign_numbers
        return numbers.setdefault((status.st_dev, status.st_ino), _OTHER_DEVICE_NUMBERS + len(numbers))

    def lifetime(self, path: bytes) -> int:
        return LONG

    def make_writable(self, path: bytes, *, content: bool = True) -> bool:
        """Prepare to change `path` in place. Returns whether its open descriptors are now out of date."""
        return False

    def shown_link(self, path: bytes, target: bytes) -> bytes:
        """The text that users see for a symlink whose stored text is `target`."""
        return target

    def take_over(self, path: bytes, copied: Callable[[bytes], None]) -> None:
        """Make what is at `path` this directory's own, if it is not. `copied` is told of each new copy."""

    def unlocked(self, path: bytes, work: Callable[[], Result]) -> Result:
        """Do `work` while the directories above `path` may be searched. Files stay open when they may not."""
        with ExitStack() as locks:
            for above in reversed(list(ancestors(path))):
                status = os.lstat(above, dir_fd=self.root) if above else os.fstat(self.root)
                if stat.S_ISDIR(status.st_mode) and not status.st_mode & stat.S_IXUSR:
                    whole = b"/proc/self/fd/%d/%s" % (self.root, above)
                    os.chmod(whole, stat.S_IMODE(status.st_mode) | stat.S_IXUSR)
                    locks.callback(os.chmod, whole, stat.S_IMODE(status.st_mode))
            return work()

    def pin(self, path: bytes) -> int | Remains:
        """Hold a file that is about to lose its last name, since a program may have it open."""
        return self.open(path, os.O_PATH)

    def sync_layout(self) -> None:
        """Make durable whatever else an fsync depends on. Called in a thread."""

    def _provide_parent(self, path: bytes) -> None:
        """Make sure that the directory above `path` is on disk. Called before `path` is made."""

    def is_on_disk(self, path: bytes) -> bool:
        """Whether what is at `path` really lies there below `root`."""
        return True

    def create(self, path: bytes, mode: int) -> int:
        self._provide_parent(path)
        return self.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, mode)

    def create_nameless(self, directory: bytes, mode: int) -> int:
        self.make_writable(directory)
        return self.open(directory, os.O_RDWR | os.O_TMPFILE, mode)

    def give_name(self, path: bytes, descriptor: int) -> None:
        self._provide_parent(path)
        os.link(f"/proc/self/fd/{descriptor}", path, dst_dir_fd=self.root, follow_symlinks=True)

    def mkdir(self, path: bytes, mode: int) -> None:
        os.mkdir(path, mode, dir_fd=self.root)

    def mknod(self, path: bytes, mode: int, device: int) -> None:
        self._provide_parent(path)
        os.mknod(path, mode, device, dir_fd=self.root)

    def symlink(self, path: bytes, target: bytes) -> None:
        self._provide_parent(path)
        os.symlink(target, path, dir_fd=self.root)

    def link(self, path: bytes, existing: bytes) -> None:
        self._provide_parent(path)
        os.link(existing, path, src_dir_fd=self.root, dst_dir_fd=self.root, follow_symlinks=False)

    def unlink(self, path: bytes) -> None:
        os.unlink(path, dir_fd=self.root)

    def rmdir(self, path: bytes) -> None:
        os.rmdir(path, dir_fd=self.root)

    def rename(self, source: bytes, target: bytes, flags: int) -> None:
        if flags & ~(syscalls.RENAME_NOREPLACE | syscalls.RENAME_EXCHANGE):
            raise failure(errno.EINVAL)
        syscalls.rename(self.root, source, self.root, target, flags)

    def walk(self, path: bytes, descend: "PathTest") -> Iterator[bytes]:
        """Every path below a directory, parents first."""
        pending = [path]
        while pending:
            directory = pending.pop()
            try:
                names = self.names(directory)
            except OSError:
                continue  # It is unreadable or gone, and the next capture finds out which.
            for name, is_directory in names.items():
                yield (child := join(directory, name))
                if is_directory and descend(child):
                    pending.append(child)


class PathTest(Protocol):
    """A question about a path, such as whether to walk into it."""

    def __call__(self, path: bytes, /) -> bool: ...
