"""What the file server observes. These shapes are part of the store format."""

import enum

import msgspec

from tmfs.store.entry import FILE_TYPES, Entry
from tmfs.store.trees import Change
from tmfs.system.processes import Process

# A file that changed more than this long after its last row changed without tmfs seeing it.
ROW_SLACK_SECONDS = 0.02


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
    # It is what the path holds next, cut or extended to `size`, with the ranges in the quarantine file
    # named `data` written over it.
    PATCHED = 9


class Op(enum.StrEnum):
    """What a write did to its path."""

    CREATE = "create"
    MKDIR = "mkdir"
    MKNOD = "mknod"
    SYMLINK = "symlink"
    LINK = "link"
    WRITE = "write"
    TRUNCATE = "truncate"
    CHMOD = "chmod"
    TOUCH = "touch"
    UNLINK = "unlink"
    RMDIR = "rmdir"
    DELETE = "delete"  # a removal that was noticed afterwards, and not seen through the mount
    RENAME = "rename"  # something arrived at the path from `other`
    MOVE = "move"  # what was at the path left for `other`


REMOVALS = frozenset((Op.UNLINK, Op.RMDIR, Op.DELETE, Op.MOVE))


def op_of(change: Change) -> Op:
    """The operation to record for a change that is known only by its two versions."""
    if change.before is None:
        return Op.CREATE
    return Op.DELETE if change.after is None else Op.WRITE


class Before(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """What a path held just before a write, or where to find that."""

    was: Was
    mode: int = 0  # st_mode, with the type bits
    data: bytes = b""
    size: int = 0
    # The mtime in nanoseconds, or 0 if it is unknown.
    modified: int = 0
    # The extended attributes, ACLs among them, as names and values. None if they were not recorded.
    attributes: tuple[tuple[bytes, bytes], ...] | None = None

    @property
    def is_quarantined(self) -> bool:
        """Whether `data` is a name in the quarantine."""
        return self.was is Was.KEPT or self.was is Was.PATCHED


ABSENT = Before(Was.ABSENT)
PRESERVED = Before(Was.LOST, data=b"regenerable (preservePaths)")
EVICTED = Before(Was.LOST, data=b"pruned from the quarantine")
OLD_DEPENDENCY = Before(Was.LOST, data=b"dependencies are kept only for recent turns")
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
    # Whether the process, or an ancestor below the agent, is a build tool or a compiler.
    building: bool = False


class Write(msgspec.Struct, array_like=True, frozen=True, gc=False, tag=1):
    """One operation on one path, as the file server reports it."""

    time: float
    op: Op
    path: bytes
    before: Before
    # The `Writer.number`; None for a change that went around the mount.
    writer: int | None
    # The other name in a rename or link.
    other: bytes | None = None
    # Set when the file has further names, which changed with it.
    shared_inode: int | None = None


class Lasted(msgspec.Struct, array_like=True, frozen=True, gc=False, tag=2):
    """The last row of a path covered further writes to the open file, up to `time`."""

    path: bytes
    time: float
