"""What the file server observes. These shapes are part of the store format."""

import enum

import msgspec

from tmfs.store.entry import FILE_TYPES, Entry
from tmfs.system.processes import Process


class Was(enum.IntEnum):
    """Where to find what a path held just before an operation."""

    ABSENT = 0
    STORED = 1  # a file or link, in the engine: `data` is its id
    KEPT = 2  # a file in the quarantine: `data` is its name there
    LINK = 3  # a symlink: `data` is its target
    DIRECTORY = 4
    # The next two destroy nothing, so the content is found by reading on in the ledger.
    MOVED = 5  # it is what the path `data` holds once `size` more rows have passed
    PREFIX = 6  # it is the first `size` bytes of what the path holds next
    OWN = 7  # not kept, because the same author had put it there
    LOST = 8  # not kept: `data` says why


class Before(msgspec.Struct, array_like=True, frozen=True, gc=False):
    was: Was
    mode: int = 0  # st_mode, with the type bits
    data: bytes = b""
    size: int = 0


ABSENT = Before(Was.ABSENT)
PRESERVED = Before(Was.LOST, data=b"regenerable (preservePaths)")
UNOBSERVED = Before(Was.LOST, data=b"tmfs did not see it change")


def before_of(entry: Entry | None) -> Before:
    if entry is None:
        return ABSENT
    if entry.is_left_out:
        return UNOBSERVED
    mode = FILE_TYPES[entry.kind] | entry.mode
    return Before(Was.DIRECTORY, mode) if entry.is_directory else Before(Was.STORED, mode, entry.id)


class Writer(msgspec.Struct, array_like=True, frozen=True, tag=0):
    """One program run by one process, with the evidence of whom it works for."""

    number: int
    command: str
    # The process itself, then its ancestors.
    lineage: tuple[Process, ...]
    stamps: tuple[str, ...] = ()
    session_hint: str | None = None


class Write(msgspec.Struct, array_like=True, frozen=True, gc=False, tag=1):
    time: float
    op: str
    path: bytes
    before: Before
    # The `Writer.number`; None for a change that went around the mount.
    writer: int | None
    # The other name in a rename or link.
    other: bytes | None = None
    # Set when the file has further names, which changed with it.
    shared_inode: int | None = None
