"""What a name in a checkpoint stands for."""

import enum
import stat
from typing import NamedTuple


class Kind(enum.IntEnum):
    """What an entry is. The numbers are part of the store format."""

    FILE = 1
    LINK = 2
    DIRECTORY = 3
    # The rest mark a name that was on disk but whose content the checkpoint lacks, and say why.
    IGNORED = 4
    SPECIAL = 5
    UNREADABLE = 6
    OMITTED = 7


class Entry(NamedTuple):
    """One name in a stored directory: its kind, its permission bits and the id of its content."""

    kind: Kind
    mode: int = 0
    id: bytes = b""

    @property
    def is_left_out(self) -> bool:
        return self.kind >= Kind.IGNORED

    @property
    def is_directory(self) -> bool:
        return self.kind is Kind.DIRECTORY

    @property
    def has_content(self) -> bool:
        return self.kind <= Kind.LINK


Listing = dict[bytes, Entry]

LINK_MODE = 0o777
FILE_TYPES = {Kind.FILE: stat.S_IFREG, Kind.LINK: stat.S_IFLNK, Kind.DIRECTORY: stat.S_IFDIR}


def shallow(entry: Entry | None) -> Entry | None:
    """An entry without what is below it, so that two directories with the same mode are equal."""
    return Entry(Kind.DIRECTORY, entry.mode) if entry and entry.is_directory else entry
