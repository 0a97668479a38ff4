"""What a path held at any point in the ledger."""

import stat
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tmfs.capture.capturer import Snapshot
from tmfs.capture.live_files import read_path
from tmfs.ledger.events import Before, Was
from tmfs.ledger.writes import WriteRow
from tmfs.paths import is_staging
from tmfs.store import trees
from tmfs.store.entry import LINK_MODE, Entry, Kind
from tmfs.store.quarantine import NotKept, Quarantine
from tmfs.workspace.workspace import Workspace


class Unknown(NamedTuple):
    """Something was there, and tmfs does not have it. This is never the same as nothing being there."""

    reason: str


# A directory is its mode alone. Files and links are in the store by the time they are versions.
Version = Entry | Unknown | None

OMITTED = Unknown("over the size limit")
_LEFT_OUT = {
    Kind.IGNORED: Unknown("ignored, and not kept"),
    Kind.SPECIAL: Unknown("a socket, FIFO or device"),
    Kind.UNREADABLE: Unknown("unreadable"),
    Kind.OMITTED: OMITTED,
}
_SUPERSEDED = Unknown("overwritten by the process that wrote it")


def version_of(entry: Entry | None) -> Version:
    if entry is None or entry.has_content:
        return entry
    return Entry(Kind.DIRECTORY, entry.mode) if entry.is_directory else _LEFT_OUT[entry.kind]


class Past:
    def __init__(self, workspace: Workspace, snapshot: Snapshot, quarantine: Quarantine) -> None:
        self._quarantine = quarantine
        self._workspace = workspace
        self._engine = workspace.engine
        self._snapshot = snapshot
        self._live: dict[bytes, Version] = {}
        self._before: dict[int, Version] = {}

    def is_ignored_in(self, tree: bytes, path: bytes) -> bool:
        entry = trees.lookup(self._engine, tree, path)
        return entry is not None and entry.kind is Kind.IGNORED

    def live(self, path: bytes) -> Version:
        if path not in self._live:
            entry = trees.lookup(self._engine, self._snapshot.tree, path)
            if not path or (entry is not None and entry.kind is Kind.IGNORED):
                try:
                    reading = read_path(self._workspace.root, path, self._engine.put_stream)
                    entry = reading.entry if reading else None
                except PermissionError:
                    entry = Entry(Kind.UNREADABLE)
            self._live[path] = version_of(entry)
        return self._live[path]

    def before(self, row: WriteRow) -> Version:
        if row.id not in self._before:
            self._before[row.id] = self._resolve(row)
        return self._before[row.id]

    def is_of_target(self, row: WriteRow, version: Version) -> bool:
        """Whether the restore that wrote `row` put back its checkpoint's version, with nothing merged in."""
        restore = self._workspace.ledger.restores.find(row.restore)
        target = self._workspace.ledger.checkpoints.find(restore.target if restore else None)
        return target is not None and version == version_of(trees.lookup(self._engine, target.tree, row.path))

    def _resolve(self, row: WriteRow) -> Version:
        """Follow rows that destroyed nothing to the one that says where the content is."""
        first, size, mode = row, None, None
        while True:
            before = row.before
            if before.was is Was.PREFIX:
                size = before.size if size is None else min(size, before.size)
                mode = stat.S_IMODE(before.mode) if mode is None else mode
                path, position = row.path, row.id
            elif before.was is Was.MOVED and not is_staging(before.data):
                path, position = before.data, row.id + before.size
            else:
                version = self._recorded(before)
                break
            if size == 0:
                version = Entry(Kind.FILE, 0, self._engine.put(b""))
                break
            if (following := self._workspace.ledger.writes.next_on_path(path, position)) is None:
                version = self.live(path)
                break
            row = following
        if size is not None and mode is not None:
            version = self._prefix(version, size, mode)
        if version is None and first.before.was is not Was.ABSENT:
            version = _SUPERSEDED
        if isinstance(version, Unknown) and first.before.was is not Was.LOST:
            return self._from_checkpoint(first) or version
        return version

    def _recorded(self, before: Before) -> Version:
        mode = stat.S_IMODE(before.mode)
        match before.was:
            case Was.ABSENT:
                return None
            case Was.STORED:
                return Entry(Kind.LINK if stat.S_ISLNK(before.mode) else Kind.FILE, mode, before.data)
            case Was.LINK:
                return Entry(Kind.LINK, LINK_MODE, self._engine.put(before.data))
            case Was.DIRECTORY:
                return Entry(Kind.DIRECTORY, mode)
            case Was.KEPT:
                return self._kept(before)
            case Was.LOST:
                return Unknown(before.data.decode())
        return _SUPERSEDED

    def _kept(self, before: Before) -> Version:
        try:
            id = self._engine.put_stream(before.size, self._quarantine.chunks(before.data, before.size))
        except NotKept as reason:
            return Unknown(str(reason))
        return Entry(Kind.FILE, stat.S_IMODE(before.mode), id)

    def _prefix(self, version: Version, size: int, mode: int) -> Version:
        if isinstance(version, Unknown):
            return version
        if (
            version is None
            or version.kind is not Kind.FILE
            or (whole := self._engine.size(version.id)) < size
        ):
            return _SUPERSEDED
        if whole == size:
            return version._replace(mode=mode)
        return Entry(
            Kind.FILE, mode, self._engine.put_stream(size, _first(size, self._engine.chunks(version.id)))
        )

    def _from_checkpoint(self, row: WriteRow) -> Entry | None:
        """The last checkpoint's version, if nothing had touched the path since."""
        checkpoint = self._workspace.ledger.checkpoints.last_before(row.id)
        if (
            checkpoint is None
            or self._workspace.ledger.writes.next_on_path(row.path, checkpoint.captured) != row
        ):
            return None
        version = version_of(trees.lookup(self._engine, checkpoint.tree, row.path))
        return version if isinstance(version, Entry) else None


def _first(size: int, chunks: Iterable[bytes]) -> Iterator[bytes]:
    for chunk in chunks:  # to the end, where the hash is checked
        yield chunk[:size]
        size = max(0, size - len(chunk))
