"""What a path holds now, and what it held before any write. Finding that out copies and stores nothing."""

import functools
import os
import stat

from tmfs.ledger.events import Before, Was
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.writes import WriteRow
from tmfs.paths import is_staging, split
from tmfs.restore.versions.content import InMemory, Patch, Patched
from tmfs.restore.versions.sources import Kept, Live, Stored
from tmfs.restore.versions.versions import OMITTED, File, Unknown, Version, is_regular
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import LINK_MODE, Entry, Kind
from tmfs.store.quarantine import NotKept, Quarantine
from tmfs.system import files

_LEFT_OUT = {
    Kind.IGNORED: Unknown("ignored, and not kept"),
    Kind.SPECIAL: Unknown("a socket, FIFO or device"),
    Kind.UNREADABLE: Unknown("unreadable"),
    Kind.OMITTED: OMITTED,
}
_SUPERSEDED = Unknown("overwritten by the process that wrote it")


class Past:
    """The versions of one workspace's files, given a capture of how they are now."""

    def __init__(
        self, ledger: Ledger, engine: Engine, quarantine: Quarantine, root: int, tree: bytes
    ) -> None:
        self._ledger = ledger
        self._engine = engine
        self._quarantine = quarantine
        self._root = root
        self._tree = tree
        self._live: dict[bytes, Version] = {}
        self._resolved: dict[tuple[int, bytes], Version] = {}
        self._checked: dict[tuple[int, bytes], Version] = {}
        # The ignored files that have been looked at. No capture vouches that they have not changed since.
        self.uncaptured: list[bytes] = []

    def of_entry(self, entry: Entry | None) -> Version:
        if entry is None or entry.is_left_out:
            return entry and _LEFT_OUT[entry.kind]
        if entry.is_directory:
            return File(Kind.DIRECTORY, entry.mode)
        return File(entry.kind, entry.mode, Stored(self._engine, entry.id))

    def in_tree(self, tree: bytes, path: bytes) -> Version:
        return self.of_entry(trees.lookup(self._engine, tree, path))

    def is_ignored_in(self, tree: bytes, path: bytes) -> bool:
        entry = trees.lookup(self._engine, tree, path)
        return entry is not None and entry.kind is Kind.IGNORED

    def live(self, path: bytes) -> Version:
        if path not in self._live:
            entry = trees.lookup(self._engine, self._tree, path)
            is_captured = path and (entry is None or entry.kind is not Kind.IGNORED)
            self._live[path] = self.of_entry(entry) if is_captured else self._on_disk(path)
        return self._live[path]

    def _on_disk(self, path: bytes) -> Version:
        directory, name = split(path)
        self.uncaptured.append(path)
        try:
            with files.directory_at(self._root, directory) as parent:
                status = os.lstat(name or b".", dir_fd=parent)
                if stat.S_ISLNK(status.st_mode):
                    return File(Kind.LINK, LINK_MODE, InMemory(os.readlink(name, dir_fd=parent)))
                is_readable = os.access(name or b".", os.R_OK, dir_fd=parent)
        except PermissionError:
            return _LEFT_OUT[Kind.UNREADABLE]
        except OSError as error:
            if error.errno in files.MISSING:
                return None
            raise
        if stat.S_ISDIR(status.st_mode):
            return File(Kind.DIRECTORY, stat.S_IMODE(status.st_mode))
        if not (stat.S_ISREG(status.st_mode) and is_readable):
            return _LEFT_OUT[Kind.UNREADABLE if stat.S_ISREG(status.st_mode) else Kind.SPECIAL]
        return File(
            Kind.FILE, stat.S_IMODE(status.st_mode), Live(self._root, path, status), status.st_mtime_ns
        )

    def pin(self, row: WriteRow, version: File | None) -> None:
        """Say what a checkpoint holds just before a write. That counts for more than the write's own record."""
        self._checked[row.id, row.path] = version and _dated(version, row.before)

    def before(self, row: WriteRow) -> Version:
        if (key := (row.id, row.path)) not in self._checked:
            version = self._resolve(row)
            if isinstance(version, File) and (problem := version.content.problem()):
                version = Unknown(problem)
            if isinstance(version, Unknown) and row.before.was is not Was.LOST:
                version = self._from_checkpoint(row) or version
            self._checked[key] = version
        return self._checked[key]

    def _resolve(self, first: WriteRow) -> Version:
        """A write that destroyed nothing leaves its old version to be worked out from the next one."""
        waiting: list[WriteRow] = []
        row = first
        while (row.id, row.path) not in self._resolved:
            before = row.before
            if before.was is Was.MOVED and not is_staging(before.data):
                path, position = before.data, row.id + before.size
            elif before.was in (Was.PREFIX, Was.PATCHED) and before.size:
                path, position = row.path, row.id
            else:
                self._resolved[row.id, row.path] = self._recorded(before)
                break
            waiting.append(row)
            if (following := self._ledger.writes.next_on_path(path, position)) is None:
                return self._unwind(waiting, self.live(path))
            row = following
        return self._unwind(waiting, self._resolved[row.id, row.path])

    def _unwind(self, waiting: list[WriteRow], version: Version) -> Version:
        for row in reversed(waiting):
            if version is None:
                version = _SUPERSEDED
            elif row.before.was is not Was.MOVED and not isinstance(version, Unknown):
                version = self._earlier(row, version)
            self._resolved[row.id, row.path] = version
        return version

    def _earlier(self, row: WriteRow, later: File) -> Version:
        before, content = row.before, later.content
        if not is_regular(later) or (before.was is Was.PREFIX and content.size < before.size):
            return _SUPERSEDED
        try:
            ranges = self._quarantine.ranges(before.data) if before.was is Was.PATCHED else []
        except NotKept as reason:
            return Unknown(str(reason))
        if ranges or content.size != before.size:
            read = functools.partial(self._quarantine.read_range, before.data)
            patches = [Patch(kept.offset, kept.length, functools.partial(read, kept)) for kept in ranges]
            content = Patched(content, before.size, patches, row.id)
        return _dated(File(Kind.FILE, stat.S_IMODE(before.mode), content), before)

    def _recorded(self, before: Before) -> Version:
        kind = Kind.LINK if stat.S_ISLNK(before.mode) else Kind.FILE
        file = _dated(File(kind, stat.S_IMODE(before.mode)), before)
        match before.was:
            case Was.ABSENT:
                return None
            case Was.STORED:
                return file._replace(content=Stored(self._engine, before.data))
            case Was.KEPT:
                return file._replace(
                    content=Kept(self._quarantine, before.data, before.size, before.modified)
                )
            case Was.LINK:
                return File(Kind.LINK, LINK_MODE, InMemory(before.data))
            case Was.DIRECTORY:
                return file._replace(kind=Kind.DIRECTORY)
            case Was.PREFIX | Was.PATCHED:
                return file  # it was empty
            case Was.LOST:
                return Unknown(before.data.decode())
        return _SUPERSEDED

    def _from_checkpoint(self, row: WriteRow) -> File | None:
        """The last checkpoint's version, if nothing had touched the path since."""
        checkpoint = self._ledger.checkpoints.last_before(row.id)
        if checkpoint is None or self._ledger.writes.next_on_path(row.path, checkpoint.captured) != row:
            return None
        version = self.in_tree(checkpoint.tree, row.path)
        return _dated(version, row.before) if isinstance(version, File) else None


def _dated(file: File, before: Before) -> File:
    return file._replace(modified=before.modified, attributes=before.attributes)
