"""Recording writes, and deciding which of the bytes that they destroy must be kept.

Every version that a file had at a barrier, or when its author changed, can be found again. So a
writer may destroy without keeping only what it has itself written since the last barrier.
"""

import enum
import errno
import logging
import os
import stat
import time
from collections.abc import Sequence
from itertools import islice
from typing import Any

from tmfs.errors import TmfsError
from tmfs.fs.backing import RealDirectory
from tmfs.fs.keeper import Keeper
from tmfs.fs.nodes import Authorship, Node, failure
from tmfs.fs.standby import Standby
from tmfs.fs.writers import work_together
from tmfs.ledger.events import (
    PRESERVED,
    ROW_SLACK_SECONDS,
    UNOBSERVED,
    Before,
    Lasted,
    Op,
    Was,
    Write,
    Writer,
    before_of,
)
from tmfs.ledger.spool import SpoolWriter
from tmfs.paths import in_git_directory, is_staging, split, within
from tmfs.settings import PreservedPaths, Settings, native_paths
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind
from tmfs.store.quarantine import SMALL, Quarantine
from tmfs.system import files
from tmfs.system.stamps import OWN_STAMP

log = logging.getLogger(__name__)

_GIT_INTERNAL = b"Git's own data"
# The rows whose old content is worked out from the version that follows them.
_DEPENDENT = (Was.PREFIX, Was.MOVED, Was.PATCHED)
_MOST_STOOD_BY = 512
_MOST_READINGS_REMEMBERED = 50_000


class Harm(enum.Enum):
    """What an operation does to a file's present bytes."""

    NONE = enum.auto()
    OVERWRITE = enum.auto()
    REPLACE = enum.auto()  # another file takes its name
    REMOVE = enum.auto()
    DEPART = enum.auto()  # it moves to where nothing is kept


class Batch:
    """Many rows that are made ready bit by bit, and then recorded in one short step."""

    def __init__(self) -> None:
        self.paths: dict[bytes, None] = {}
        self.frames: list[bytes] = []


class Recorder:
    """Writes the spool, and knows what the last capture holds and who owns each file's bytes."""

    def __init__(
        self,
        directory: RealDirectory,
        spool: SpoolWriter,
        engine: Engine,
        quarantine: Quarantine,
        settings: Settings,
    ) -> None:
        self._directory = directory
        self._spool = spool
        self._engine = engine
        self.keeper = Keeper(directory, quarantine)
        self.standby = Standby(directory)
        self.configure(settings)
        self._epoch = 0  # counts barriers
        self._barrier_times: dict[int, int] = {}
        # The last capture, and the epoch of each path's last change.
        self._tree: bytes | None = None
        self._dirty: dict[bytes, int] = {}
        # When a capture last looked at every file, and when it has looked at some of them since. A file
        # that is newer has changed with no event, as through a mapping or a hard link outside the mount.
        self._all_read_at = 0
        self._read_at: dict[bytes, int] = {}
        self.written_since_barrier: set[bytes] = set()
        self._last_outside: set[bytes] = set()
        self._suspects: set[bytes] = set()
        self._gap_epoch = -1
        self._has_lost_writes = False
        self._stopped = False
        # Cleared if another machine's clock sets the files' times.
        self.trusts_times = True

    def configure(self, settings: Settings) -> None:
        self._preserved, self._native = PreservedPaths(settings), native_paths(settings)

    # What a path held

    def before(
        self,
        node: Node | None,
        path: bytes,
        status: os.stat_result,
        writer: Writer,
        harm: Harm,
        span: tuple[int, int | None] = (0, None),
    ) -> Before:
        """Say where the content of `path` can be found after the operation, and keep it if need be.

        `span` is the start and the end of what is overwritten. It has no end if the file is cut short.
        """
        before = self._known(node, path, status, writer, harm)
        if before is None:
            before = self._keep(node, path, status, harm, span)
        return before if before is PRESERVED else self.described(before, path, status)

    def described(self, before: Before, path: bytes, status: os.stat_result) -> Before:
        """Add the mode, the time and the extended attributes of the file that is at `path`."""
        attributes = files.extended_attributes(self._directory.root, path)
        return Before(before.was, status.st_mode, before.data, before.size, status.st_mtime_ns, attributes)

    def _known(
        self, node: Node | None, path: bytes, status: os.stat_result, writer: Writer, harm: Harm
    ) -> Before | None:
        """The answer, if it needs nothing to be kept."""
        if stat.S_ISDIR(status.st_mode):
            return Before(Was.DIRECTORY)
        if stat.S_ISLNK(status.st_mode):
            return Before(Was.LINK, data=self._directory.readlink(path))
        if not stat.S_ISREG(status.st_mode):
            return Before(Was.LOST, data=b"not a regular file")
        if self._stopped or OWN_STAMP in writer.stamps:
            return Before(Was.OWN)
        is_as_read = status.st_ctime_ns < self._read_at.get(path, self._all_read_at)
        if status.st_nlink == 1 and is_as_read and self.trusts_times:
            held = self._held(path)
            if held and held.has_content:
                return Before(Was.STORED, data=held.id)
        if not self.records_inside(path):
            return PRESERVED
        owner = self._owner(node)
        if harm is Harm.NONE or not status.st_size:
            return Before(Was.OWN) if owner is writer else Before(Was.PREFIX, size=status.st_size)
        if in_git_directory(path):
            if harm is Harm.OVERWRITE and status.st_nlink > 1 and path.startswith(b".git/objects/pack/"):
                raise failure(errno.EACCES)  # the store shares it, and only root gets past its mode
            # Git replaces its files all day long. Only a deletion by some other program is a loss.
            by_git = path.startswith(b".git/") and os.path.basename(writer.command.split(" ")[0])[:3] == "git"
            if harm is not Harm.REMOVE or by_git or owner is writer:
                return Before(Was.LOST, data=_GIT_INTERNAL)
        elif work_together(owner, writer) or is_staging(path):
            return Before(Was.OWN)
        return None

    def _keep(
        self, node: Node | None, path: bytes, status: os.stat_result, harm: Harm, span: tuple[int, int | None]
    ) -> Before:
        regenerable = self._preserved.dependency_root(path) is not None and not self._captures(path)
        if node is None or harm is Harm.DEPART:
            return self.keeper.departing(path, status, regenerable)
        self.end_row(node)  # no write may slip past while a thread is keeping the file
        state = authorship_of(node)
        if harm is not Harm.OVERWRITE:
            return self.keeper.unnamed(state, path, status, regenerable)
        if status.st_size > SMALL and span != (0, None):
            return self.keeper.ranges(state, path, status, span, regenerable)
        return self.keeper.copy(state, path, status, regenerable)

    # Whose bytes they are

    def settle_owner(self, node: Node, writer: Writer, before: Before) -> None:
        """Call after each change. A writer owns a file once no row depends on the bytes in it."""
        self.end_row(node)
        state = authorship_of(node)
        moved_own = before.was is Was.MOVED and work_together(self._owner(node), writer)
        was_empty = before.was is Was.PREFIX and not before.size
        state.owner = writer if moved_own or was_empty or before.was not in _DEPENDENT else None
        state.epoch = self._epoch
        state.copy = state.overwritten = None

    def _owner(self, node: Node | None) -> Writer | None:
        state = node.authorship if node else None
        return state.owner if state and state.epoch == self._epoch else None

    def last_writer(self, node: Node) -> Writer | None:
        """Who has written the file's present bytes since the last barrier, if that is known."""
        row = node.authorship.row if node.authorship else None
        return row.writer if row else self._owner(node)

    def interrupt(self, node: Node, writer: Writer) -> None:
        """`writer` has done something that makes the file's present version matter, unless it is its own."""
        if state := node.authorship:
            if state.row and not work_together(state.row.writer, writer):
                self.end_row(node)
            if not work_together(state.owner, writer):
                state.owner = None

    def end_row(self, node: Node) -> None:
        """Make the next write to this file a new row."""
        if node.authorship is None or (row := node.authorship.row) is None:
            return
        node.authorship.row = None
        if row.last_write - row.began > ROW_SLACK_SECONDS / 2:
            self.vouch_for(row.writer, row.paths, row.last_write)
        for path in row.paths:
            self._outdate_standby(path, row.writer)

    # The spool

    def vouch_for(self, writer: Writer, paths: list[bytes], until: float) -> None:
        """Say that these files' stat data changed after their rows, so that it is not taken for a gap."""
        if paths:
            self._append(writer, [Lasted(path, until) for path in paths])

    def record(self, writer: Writer | None, writes: list[Write], more: Batch | None = None) -> None:
        """`more` are rows that follow `writes`."""
        if self._stopped:
            return
        for write in writes:
            self._dirty[write.path] = self._epoch
            self.written_since_barrier.add(write.path)
            self._last_outside.discard(write.path)
            self._outdate_standby(write.path, writer)
        if more:
            self._dirty.update(dict.fromkeys(more.paths, self._epoch))
            self.written_since_barrier.update(more.paths)
            self._last_outside.difference_update(more.paths)
            for path in (
                *(self.standby.copies.keys() & more.paths.keys()),
                *islice(more.paths, _MOST_STOOD_BY),
            ):
                self._outdate_standby(path, writer)
        if writer and OWN_STAMP in writer.stamps:
            # tmfs adds its own rows to the ledger. Another project's tmfs cannot, so the next capture looks.
            paths = (*(write.path for write in writes), *(more.paths if more else ()))
            self._suspects.update(p for p in paths if not is_staging(p) and not in_git_directory(p))
        self._append(writer, writes, more.frames if more else ())

    def add_to(self, batch: Batch, writes: list[Write]) -> None:
        batch.paths.update(dict.fromkeys(write.path for write in writes))
        batch.frames.append(self._spool.frame(writes))

    def _append(
        self, writer: Writer | None, events: Sequence[Write | Lasted], frames: Sequence[bytes] = ()
    ) -> None:
        if self._stopped or (writer is not None and OWN_STAMP in writer.stamps):
            return
        try:
            self._spool.append(writer, events, frames)
        except OSError as error:
            # The user's operation is done, and a full state disk must not make it look failed.
            if self._gap_epoch != self._epoch:
                log.warning("writes are going unrecorded: %s", error)
            self.note_gap()
            self._has_lost_writes = True

    def record_outside(self, path: bytes, op: Op, status: os.stat_result | None) -> None:
        """Record a change that went around the mount. Several in a row to one path make one row."""
        if self._stopped or is_staging(path) or self.is_native(split(path)[0]):
            return
        if path in self._last_outside:
            self._outdate_standby(path, None)
            return
        before = before_of(self._held(path)) if self._tree and path not in self._dirty else UNOBSERVED
        if before is UNOBSERVED and (copy := self.standby.take(path)):
            before = self.keeper.from_memory(copy)
        self.record(None, [Write(time.time(), op, path, before, None, None, shared_inode(status))])
        self._last_outside.add(path)

    def _outdate_standby(self, path: bytes, writer: Writer | None) -> None:
        self.standby.take(path)
        if not (writer and writer.building) and path not in self._preserved and not in_git_directory(path):
            self.standby.expect(path)

    def suspect(self, path: bytes) -> None:
        """Have the next capture read `path`, without saying that anyone wrote it."""
        self._dirty[path] = self._epoch
        self._suspects.add(path)
        self._outdate_standby(path, None)

    def note_gap(self) -> None:
        """Some changes went unrecorded, so the last capture no longer says what any file holds."""
        self._tree = None
        self._gap_epoch = self._epoch
        self.standby.reset()

    def barrier(self) -> dict[str, Any]:
        reply = {
            "segment": self._spool.close_segment(),
            "epoch": self._epoch,
            "gap": self._gap_epoch == self._epoch,
            "lost": self._has_lost_writes,
            "suspects": [os.fsdecode(path) for path in self._suspects],
        }
        self._barrier_times[self._epoch] = time.time_ns()
        self._epoch += 1
        self._has_lost_writes = False
        self._suspects.clear()
        self.written_since_barrier.clear()
        self._last_outside.clear()
        return reply

    def captured(self, epoch: int, tree: bytes) -> None:
        """`tree` is durable, and holds every change up to the barrier that ended `epoch`."""
        if epoch >= self._gap_epoch:
            self._note_read(epoch)
            self._tree = tree
        changed, self._dirty = self._dirty, {path: e for path, e in self._dirty.items() if e > epoch}
        self._barrier_times = {e: when for e, when in self._barrier_times.items() if e >= epoch}
        for path in filter(self.is_stored, changed.keys() & self.standby.copies.keys()):
            self.standby.take(path)

    def _note_read(self, epoch: int) -> None:
        began = self._barrier_times[epoch]
        if self._tree is None:  # The first capture after a gap looks at every file.
            self._all_read_at, self._read_at = began, {}
            return
        if len(self._read_at) > _MOST_READINGS_REMEMBERED:
            self._read_at.clear()  # which only costs those files a needless copy
        self._read_at.update(dict.fromkeys(self._dirty, began))

    def stop(self) -> None:
        """The mount is detached. The next mount sees whatever still comes through here as outside changes."""
        self._stopped = True
        self._spool.close_segment()

    # Kinds of path

    def records_inside(self, path: bytes) -> bool:
        """Whether what is at or below `path` has a history. Only caches have none."""
        return not self._preserved.is_cache(path) or self._captures(path)

    def keeps_inside(self, path: bytes) -> bool:
        """Whether the content of files at or below `path` is kept, whoever destroys it."""
        return self.records_inside(path) and not is_staging(path) and not in_git_directory(path)

    def watches_inside(self, directory: bytes) -> bool:
        """Whether to watch a directory from the start. The others are watched once they are read."""
        wanted = directory not in self._preserved or self._captures(directory)
        return wanted and not self.is_native(directory)

    def is_stored(self, path: bytes) -> bool:
        """Whether the last capture holds the file as it is now."""
        held = self._held(path)
        return held is not None and held.has_content

    def is_native(self, directory: bytes) -> bool:
        top = next((top for top in self._native if within(directory, top)), None)
        entry = self._lookup(top) if top else None
        return entry is not None and entry.kind is Kind.IGNORED

    def _captures(self, path: bytes) -> bool:
        entry = self._lookup(path)
        return entry is not None and not entry.is_left_out

    def _held(self, path: bytes) -> Entry | None:
        return None if path in self._dirty else self._lookup(path)

    def _lookup(self, path: bytes) -> Entry | None:
        try:
            return trees.lookup(self._engine, self._tree, path) if self._tree else None
        except TmfsError:
            self.note_gap()  # the store is damaged, so keep everything until the next capture
            return None


def authorship_of(node: Node) -> Authorship:
    if node.authorship is None:
        node.authorship = Authorship()
    return node.authorship


def shared_inode(status: os.stat_result | None) -> int | None:
    if status is None or status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
        return None
    return status.st_ino % (1 << 63)
