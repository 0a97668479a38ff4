"""Completing the ledger: each difference between two captures that no row explains gets a row."""

import stat
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress

from tmfs.capture import renames
from tmfs.capture.attribution import Attribution
from tmfs.capture.live_files import inode_of, visible_status
from tmfs.capture.trackers import Tracker
from tmfs.ledger.events import REMOVALS, ROW_SLACK_SECONDS, UNOBSERVED, Write, before_of, op_of
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.workspaces import TrackingMode, WorkspaceRow
from tmfs.ledger.writes import Author, Evidence, WriteRow
from tmfs.paths import ancestors, in_git_directory
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Kind
from tmfs.store.trees import Change
from tmfs.system import syscalls

_UNKNOWN = Author(Evidence.UNOBSERVED)
# The clock that stamps files may lag this far behind the real one.
_CLOCK_TICK_SECONDS = 0.01


class Unrecorded:
    """Compares one capture with the last. It is made before the scan, and adds its rows after it."""

    def __init__(
        self, ledger: Ledger, engine: Engine, root: int, row: WorkspaceRow, last_began: float
    ) -> None:
        """`row` describes the last capture, which began at `last_began`."""
        self._ledger = ledger
        self._engine = engine
        self._root = root
        self._row = row
        self._last_began = last_began
        self.written = ledger.writes.changed_since(row.captured)
        # Each further name of a written file, with the name that it was written through.
        self.aliases = {
            alias: path
            for path, inode in self.written.items()
            if inode is not None
            for alias in ledger.stat_cache.names_of(inode)
            if alias not in self.written
        }
        self._from_beneath = {write.path for write in ledger.writes.unobserved_since(row.captured)}
        self._former_names: dict[bytes, bytes] = {}

    def note_inodes(self, inodes: Iterable[tuple[bytes, int]]) -> None:
        """Look up what these paths were called at the last capture. Call before the stat cache is updated."""
        for path, inode in inodes:
            if path not in self.written or path in self._from_beneath:
                for former in self._ledger.stat_cache.names_of(inode):
                    status = visible_status(self._root, former) if former != path else None
                    if former != path and (status is None or inode_of(status) != inode):
                        self._former_names[path] = former

    def add_rows(self, tree: bytes, tracker: Tracker, *, after_gap: bool) -> None:
        """With `after_gap`, even a path that has rows may have changed again unseen."""
        now, unwatched = time.time(), self._row.mode is TrackingMode.NO_MOUNT
        changes = list(self._changes(tree, unwatched))
        rowless = {c.path for c in changes if c.path not in self.written and c.path not in self.aliases}
        if rowless and not after_gap:
            # Writers go on during a capture, so it may have read a change whose row is still on its way.
            rowless -= tracker.written_since_barrier(list(rowless))
        renamed_from, retold = self._renames(changes, rowless, tree)
        self._ledger.writes.remove(row for rows in retold.values() for row in rows)
        untold = [change for change in changes if change.path in rowless or change.path in retold]
        attribution = Attribution(self._ledger.turns, self._ledger.writes)
        rows = [
            (write, attribution.without_mount(write.path) if unwatched else _UNKNOWN)
            for write in renames.writes_for(untold, renamed_from, now)
        ]
        for change in changes:
            path, op = change.path, op_of(change)
            if path in self.aliases:
                through = self._rows_on(self.aliases[path])[-1]
                rows.append((Write(now, op, path, before_of(change.before), None), through.author))
            elif after_gap and path in self.written and path not in retold and self._changed_after_rows(path):
                rows.append((Write(now, op, path, UNOBSERVED, None), _UNKNOWN))
        self._ledger.writes.add(rows)

    def _rows_on(self, path: bytes) -> list[WriteRow]:
        return self._ledger.writes.on_path(path, self._row.captured)

    def _renames(
        self, changes: list[Change], rowless: set[bytes], tree: bytes
    ) -> tuple[dict[bytes, bytes], dict[bytes, list[WriteRow]]]:
        """The renames to tell, and the rows that they replace.

        The file server notes a rename from beneath the mount as a removal and a creation. Those rows can
        be replaced, as long as they keep no content and nothing else has happened to the same paths.
        """
        if not self._former_names:
            return {}, {}
        replaceable = {}
        for path in self._from_beneath.intersection(change.path for change in changes):
            rows = self._rows_on(path)
            if all(row.evidence is Evidence.UNOBSERVED and not row.before.is_quarantined for row in rows):
                replaceable[path] = rows
        told = [
            change.path for change in changes if change.path not in rowless and change.path not in replaceable
        ]
        blocked = {each for path in told for each in (path, *ancestors(path))}
        renamed_from = {
            path: former
            for path, former in self._former_names.items()
            if blocked.isdisjoint((path, former)) and self._is_same_file(former, path, tree)
        }
        ends = {*renamed_from, *renamed_from.values()}
        above = {directory for path in ends for directory in ancestors(path)}
        return renamed_from, {
            path: rows
            for path, rows in replaceable.items()
            if path in above or not ends.isdisjoint((path, *ancestors(path)))
        }

    def _is_same_file(self, former: bytes, path: bytes, tree: bytes) -> bool:
        """A deleted file's inode number is soon given to a new one, which its birth time gives away."""
        born = None
        with suppress(OSError):  # it has gone again
            born = syscalls.born_at(self._root, path)
        if born is not None and not 0 <= self._last_began - born <= _CLOCK_TICK_SECONDS:
            return born < self._last_began
        assert self._row.tree is not None
        return trees.lookup(self._engine, self._row.tree, former) == trees.lookup(self._engine, tree, path)

    def _changes(self, tree: bytes, unwatched: bool) -> Iterator[Change]:
        engine, last = self._engine, self._row.tree
        assert last is not None
        for change in trees.diff(engine, last, tree):
            if in_git_directory(change.path):
                continue
            kinds = [entry.kind for entry in (change.before, change.after) if entry]
            if len(kinds) == 1 or Kind.IGNORED not in kinds:
                yield change
            elif unwatched and kinds[0] <= Kind.DIRECTORY:
                # It has just become ignored, and may have been changed too. No later capture will read it.
                yield change
                old = trees.lookup(engine, last, change.path)
                if old and old.is_directory:
                    yield from (
                        Change(p, e, change.after) for p, e in trees.walk(engine, old.id, change.path)
                    )

    def _changed_after_rows(self, path: bytes) -> bool:
        last = self._rows_on(path)[-1]
        if last.restore is not None:
            return False
        if status := visible_status(self._root, path):
            return not stat.S_ISDIR(status.st_mode) and status.st_ctime > last.time + ROW_SLACK_SECONDS
        return last.op not in REMOVALS
