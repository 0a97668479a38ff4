"""System calls that the standard library lacks."""

import ctypes
import errno
import os
import struct

RENAME_NOREPLACE = 1
RENAME_EXCHANGE = 2
FALLOCATE_KEEP_SIZE = 0x01
FALLOCATE_ZEROING = 0x02 | 0x10  # punching a hole, and zeroing a range

_AT_FDCWD = -100
_AT_SYMLINK_NOFOLLOW = 0x100
_CLONE_NEWUSER, _CLONE_NEWNS, _MS_BIND = 0x10000000, 0x20000, 0x1000
_MFD_CLOEXEC = 1
_UTIME_NOW, _UTIME_OMIT = (1 << 30) - 1, (1 << 30) - 2
_STATX_BTIME = 0x800
_STATX_BTIME_OFFSET = 80

_libc = ctypes.CDLL(None, use_errno=True)


def _call(name: str, *arguments: object) -> int:
    if not hasattr(_libc, name):
        raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
    if (result := int(getattr(_libc, name)(*arguments))) < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return result


def memory_file() -> int:
    """Open a new file in memory. Portable builds of Python, such as conda's, lack `os.memfd_create`."""
    return _call("memfd_create", b"tmfs", _MFD_CLOEXEC)


def rename(source_dir: int, source: bytes, target_dir: int, target: bytes, flags: int = 0) -> None:
    if flags:
        _call("renameat2", source_dir, source, target_dir, target, flags)
    else:
        os.rename(source, target, src_dir_fd=source_dir, dst_dir_fd=target_dir)


def allocate(descriptor: int, mode: int, offset: int, length: int) -> None:
    name = "fallocate64" if hasattr(_libc, "fallocate64") else "fallocate"  # musl has only the second
    _call(name, descriptor, mode, ctypes.c_int64(offset), ctypes.c_int64(length))


def mark_modified(directory: int, name: bytes) -> None:
    """Set only the modification time, to now. inotify reports that as a write."""
    times = (ctypes.c_long * 4)(0, _UTIME_OMIT, 0, _UTIME_NOW)
    _call("utimensat", directory, name, times, _AT_SYMLINK_NOFOLLOW)


def enter_new_namespaces() -> None:
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)


def bind(source: bytes, target: bytes) -> None:
    _call("mount", source, target, None, ctypes.c_ulong(_MS_BIND), None)


def can_sync_file_system() -> bool:
    return hasattr(_libc, "syncfs")


def sync_file_system(descriptor: int) -> None:
    _call("syncfs", descriptor)


def birth_time(path: str) -> str | None:
    """When the inode was made, where the file system records it."""
    if not hasattr(_libc, "statx"):
        born = getattr(os.stat(path), "st_birthtime", None)
        return None if born is None else str(born)
    stamp = _statx_birth(_AT_FDCWD, os.fsencode(path), 0)
    return stamp and "{}.{}".format(*stamp)


def born_at(directory: int, path: bytes) -> float | None:
    """Like `birth_time`, in seconds, for a path below a descriptor. A symlink is not followed."""
    if not hasattr(_libc, "statx"):
        return getattr(os.lstat(path, dir_fd=directory), "st_birthtime", None)
    stamp = _statx_birth(directory, path, _AT_SYMLINK_NOFOLLOW)
    return stamp and stamp[0] + stamp[1] / 1e9


def _statx_birth(directory: int, path: bytes, flags: int) -> tuple[int, int] | None:
    buffer = ctypes.create_string_buffer(256)
    _call("statx", directory, path, flags, _STATX_BTIME, buffer)
    if not struct.unpack_from("I", buffer)[0] & _STATX_BTIME:
        return None
    return struct.unpack_from("qI", buffer, _STATX_BTIME_OFFSET)
