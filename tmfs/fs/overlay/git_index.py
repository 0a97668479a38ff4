"""Filling in the stat data of a fork's Git index, without which the first `git status` reads every file.

The format is Git's `gitformat-index`, version 2, which is what libgit2 writes.
"""

import hashlib
import os
import struct
from collections.abc import Callable

_HEADER = struct.Struct(">4sII")
# ctime, mtime, device and inode; then the mode, which stays; then owner, group and size.
_TIMES, _OWNER = struct.Struct(">6I"), struct.Struct(">3I")
_OWNER_AT, _ID_AT, _FLAGS_AT, _NAME_AT = 28, 40, 60, 62
_CHECKSUM = 20
_LOW = 0xFFFFFFFF


def with_stat_data(index: bytes, status_of: Callable[[bytes, bytes], os.stat_result | None]) -> bytes | None:
    """The index with stat data filled in, or None if nothing changes.

    `status_of(path, id)` gives a file's stat data if the file is known to hold that object.
    """
    body, at = bytearray(index[:-_CHECKSUM]), _HEADER.size
    if len(body) < at or hashlib.sha1(body).digest() != index[-_CHECKSUM:]:
        return None
    signature, version, count = _HEADER.unpack_from(index)
    for _ in range(count if (signature, version) == (b"DIRC", 2) else 0):
        if any(index[at : at + _TIMES.size]):
            return None  # Git has already filled it in.
        end = index.index(b"\0", at + _NAME_AT)
        if status := status_of(index[at + _NAME_AT : end], index[at + _ID_AT : at + _FLAGS_AT]):
            times = (*divmod(status.st_ctime_ns, 10**9), *divmod(status.st_mtime_ns, 10**9))
            _TIMES.pack_into(body, at, *times, 0, status.st_ino & _LOW)
            _OWNER.pack_into(body, at + _OWNER_AT, status.st_uid, status.st_gid, status.st_size & _LOW)
        at += (end - at + 8) & ~7
    return None if index.startswith(body) else bytes(body) + hashlib.sha1(body).digest()
