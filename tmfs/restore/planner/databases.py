"""What a restore needs to know about SQLite. The formats are those of sqlite.org/fileformat.html."""

import functools
import struct

from tmfs.restore.versions.content import Content, Patch, Patched, same_content
from tmfs.restore.versions.versions import Unknown, Version, is_regular

WAL, JOURNAL = b"-wal", b"-journal"
# SQLite makes this index anew from the log, so no version of it is ever brought back.
INDEX = b"-shm"
SIDE_FILES = (WAL, JOURNAL, INDEX)
_DATABASE_MAGIC = b"SQLite format 3\0"
_WAL_MAGIC = b"\x37\x7f\x06"
_HOT_JOURNAL_MAGIC = b"\xd9\xd5\x05\xf9"
_WAL_HEADER = struct.Struct(">8xI4x8s8x")
_FRAME_HEADER = struct.Struct(">II8s8x")
_LARGEST_FOLDED_WAL = 64 << 20


def main_file(path: bytes) -> bytes | None:
    """The database that a path would belong to, if it is named like a side file."""
    main = next((path.removesuffix(side) for side in SIDE_FILES if path.endswith(side)), None)
    return main if main and not main.endswith(b"/") else None


def is_database(version: Version) -> bool:
    return is_regular(version) and version.content.starts_with(_DATABASE_MAGIC)


def is_pending(side_file: Version) -> bool:
    """Whether SQLite would apply this log or journal to whichever database it finds beside it."""
    if not is_regular(side_file):
        return isinstance(side_file, Unknown)
    return any(map(side_file.content.starts_with, (_WAL_MAGIC, _HOT_JOURNAL_MAGIC)))


def same_rows(one: dict[bytes, Version], other: dict[bytes, Version]) -> bool:
    """Whether two databases hold the same. Each is given as its files by their endings, b"" for the main one.

    Closing a database, even after only reading it, moves its log into the main file. That changes no row.
    """
    ours, theirs = _committed(one), _committed(other)
    return ours is not None and theirs is not None and same_content(ours, theirs)


def _committed(files: dict[bytes, Version]) -> Content | None:
    """The main file with the log's transactions in it. None if that cannot be told."""
    main, wal = files[b""], files[WAL]
    if not is_regular(main) or isinstance(wal, Unknown) or is_pending(files[JOURNAL]):
        return None
    if not is_regular(wal) or wal.content.size < _WAL_HEADER.size:
        return main.content
    if wal.content.size > _LARGEST_FOLDED_WAL:
        return None
    log = wal.content.whole()
    page_size, salt = _WAL_HEADER.unpack_from(log)
    pages: list[Patch] = []
    size, committed, frame_size = main.content.size, 0, _FRAME_HEADER.size + page_size
    load = functools.partial(bytes, log)
    for at in range(_WAL_HEADER.size, len(log) - frame_size + 1, frame_size):
        page, pages_after_commit, frame_salt = _FRAME_HEADER.unpack_from(log, at)
        if frame_salt != salt or not page:  # left over from before the log was last restarted
            break
        pages.append(Patch((page - 1) * page_size, page_size, load, at + _FRAME_HEADER.size))
        if pages_after_commit:
            size, committed = pages_after_commit * page_size, len(pages)
    return Patched(main.content, size, pages[:committed][::-1], wal.content.key)
