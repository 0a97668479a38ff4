"""Descriptor-relative access, durable writes, and locks."""

import errno
import fcntl
import io
import os
import signal
import stat
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tmfs.system import syscalls

CHUNK = 1 << 20
DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# O_NONBLOCK: a FIFO that has taken a file's place must not hang the reader.
READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
# What a path gives when it, or a directory above it, is not there as a real directory.
MISSING = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP)

# Past this many files, one syncfs is cheaper than an fsync of each.
MOST_SINGLE_SYNCS = 128


@contextmanager
def opened(path: str | bytes, flags: int, dir_fd: int | None = None, mode: int = 0o600) -> Iterator[int]:
    descriptor = os.open(path, flags, mode, dir_fd=dir_fd)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def directory_at(root: int, path: bytes) -> Iterator[int]:
    """Open a directory below `root` one name at a time, so that no symlink is followed."""
    descriptor = os.dup(root)
    try:
        for name in path.split(b"/") if path else ():
            below = os.open(name, DIRECTORY, dir_fd=descriptor)
            os.close(descriptor)
            descriptor = below
        yield descriptor
    finally:
        os.close(descriptor)


def lstat_or_none(path: str | bytes, dir_fd: int | None = None) -> os.stat_result | None:
    try:
        return os.lstat(path or b".", dir_fd=dir_fd)
    except OSError as error:
        if error.errno in MISSING:
            return None
        raise


def list_directory(root: int | None, path: bytes = b"") -> dict[bytes, bool]:
    """Each name in a directory, and whether it is a real directory."""
    # A descriptor of its own, because copies of one descriptor share their position.
    with opened(path or b".", DIRECTORY, root) as descriptor, os.scandir(descriptor) as entries:
        return {os.fsencode(entry.name): entry.is_dir(follow_symlinks=False) for entry in entries}


def read_chunks(descriptor: int, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a file; fewer if it is shorter."""
    offset = 0
    while offset < size and (chunk := os.pread(descriptor, min(CHUNK, size - offset), offset)):
        offset += len(chunk)
        yield chunk


def write_chunks(descriptor: int, chunks: Iterable[bytes]) -> int:
    total = 0
    for chunk in chunks:
        total += len(chunk)
        while chunk:
            chunk = chunk[os.write(descriptor, chunk) :]
    return total


def write_at(descriptor: int, content: bytes, offset: int) -> None:
    while content:
        written = os.pwrite(descriptor, content, offset)
        content, offset = content[written:], offset + written


def is_zeros(content: bytes) -> bool:
    return content == bytes(len(content))


def data_spans(descriptor: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The offset and length of each part between `start` and `end` that is not a hole."""
    while start < end:
        try:
            start = os.lseek(descriptor, start, os.SEEK_DATA)
        except OSError as error:
            if error.errno == errno.ENXIO:
                return
            raise
        stop = min(end, os.lseek(descriptor, start, os.SEEK_HOLE))
        if start < stop:
            yield start, stop - start
        start = max(start, stop)


def occupied(status: os.stat_result) -> int:
    """A file's size without its holes."""
    return min(status.st_size, status.st_blocks * 512)


def extended_attributes(root: int, path: bytes) -> tuple[tuple[bytes, bytes], ...] | None:
    """The names and values, ACLs among them. None if they cannot be read."""
    whole = b"/proc/self/fd/%d/%s" % (root, path or b".")
    try:
        names = sorted(map(os.fsencode, os.listxattr(whole, follow_symlinks=False)))
        return tuple([(name, os.getxattr(whole, name, follow_symlinks=False)) for name in names])
    except OSError:
        return None


def in_memory(content: bytes) -> int:
    descriptor = syscalls.memory_file()
    write_chunks(descriptor, [content])
    return descriptor


def sync(paths: Collection[str] | Collection[bytes], dir_fd: int | None = None) -> None:
    """Make files or directories of one file system durable."""
    together = len(paths) > MOST_SINGLE_SYNCS and syscalls.can_sync_file_system()
    for path in paths:
        with opened(path, os.O_RDONLY | os.O_NONBLOCK, dir_fd) as descriptor:
            if together:
                syscalls.sync_file_system(descriptor)
                return
            os.fsync(descriptor)


def save(path: str, content: bytes, mode: int = 0o600) -> None:
    """Replace a file atomically and durably."""
    temporary = f"{path}.{os.getpid()}.new"
    with opened(temporary, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode=mode) as descriptor:
        write_chunks(descriptor, [content])
        os.fsync(descriptor)
    os.replace(temporary, path)
    sync([os.path.dirname(path)])


def try_lock(path: str) -> int | None:
    """Take a lock that dies with this process. Returns its descriptor, or None if it is held."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        return None
    return descriptor


def has_no_writer(path: bytes) -> bool:
    """Whether it is certain that nobody has a file open for writing. Only then does Linux grant a read lease."""
    try:
        with opened(path, READ) as descriptor:
            # A writer that arrives before the close raises a signal, and the usual one would end this process.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError:
        return False
    return True


def as_file(chunks: Iterator[bytes]) -> BinaryIO:
    return io.BufferedReader(_Stream(chunks))


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "memoryview") -> int:  # type: ignore[override]
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        count = min(len(buffer), len(self._rest))
        buffer[:count], self._rest = self._rest[:count], self._rest[count:]
        return count


def disk_usage(path: str) -> tuple[int, int]:
    """The bytes and the number of the files at or below `path`."""
    status = lstat_or_none(path)
    if status is None or not stat.S_ISDIR(status.st_mode):
        return (occupied(status), 1) if status else (0, 0)
    size = count = 0
    with suppress(PermissionError, FileNotFoundError):
        for name in os.listdir(path):
            below = disk_usage(f"{path}/{name}")
            size, count = size + below[0], count + below[1]
    return size, count


def free_space(path: str) -> int:
    space = os.statvfs(path)
    return space.f_bavail * space.f_frsize
