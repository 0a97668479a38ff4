"""`.tm/objects/N` in a fork: the Git objects that its Nth repository borrows, read-only.

They are served through the mount because a sandbox may show nothing else, and because Git touches
the files that it borrows.
"""

import errno
import os
from contextlib import suppress

from tmfs.fs.nodes import failure
from tmfs.fs.stored_files import make_status
from tmfs.system import files

NAME = b"objects"


class Borrowed:
    """The backing of `.tm/objects`. It reads the object directories of the lending repositories."""

    def __init__(self, lenders: list[list[bytes]]) -> None:
        self._lenders = {b"%d" % index: directories for index, directories in enumerate(lenders)}

    def _candidates(self, path: bytes) -> list[bytes]:
        _, index, *inside = path.split(b"/")
        # `info` would lead Git to the lenders' own alternates, which are in the list already.
        return (
            [] if inside[:1] == [b"info"] else [b"/".join([d, *inside]) for d in self._lenders.get(index, ())]
        )

    def lstat(self, path: bytes) -> os.stat_result | None:
        if path == NAME or path.removeprefix(NAME + b"/") in self._lenders:
            return make_status(b"\0" + path, 0o40555, 4096, 0) if self._lenders else None
        real = next(filter(None, map(files.lstat_or_none, self._candidates(path))), None)
        return real and make_status(b"\0" + path, real.st_mode & ~0o222, real.st_size, 0)

    def names(self, path: bytes) -> list[bytes]:
        found = set(self._lenders) if path == NAME else set()
        for directory in () if path == NAME else self._candidates(path):
            with suppress(FileNotFoundError):
                found.update(os.listdir(directory))
        return sorted(found)

    def open(self, path: bytes) -> int:
        for candidate in self._candidates(path):
            with suppress(FileNotFoundError):
                return os.open(candidate, files.READ)
        raise failure(errno.ENOENT)
