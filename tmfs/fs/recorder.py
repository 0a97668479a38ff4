"""Recording writes, and keeping the bytes that they are about to destroy."""

import enum
import errno
import logging
import os
import stat
import time
from collections.abc import Iterable
from typing import Any

import msgspec

from tmfs.errors import TmfsError
from tmfs.fs.backing import RealDirectory
from tmfs.fs.deferred import Slow
from tmfs.fs.nodes import Authorship, Node, failure
from tmfs.ledger.events import PRESERVED, UNOBSERVED, Before, Op, Was, Write, Writer, before_of
from tmfs.ledger.spool import SpoolWriter
from tmfs.paths import in_git_directory, is_staging, split, within
from tmfs.settings import PreservedPaths, Settings, native_paths
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind
from tmfs.store.quarantine import NotKept, Quarantine
from tmfs.system import files
from tmfs.system.stamps import OWN_STAMP

log = logging.getLogger(__name__)

_LARGEST_INLINE_COPY = 256 << 10
_OWN = Before(Was.OWN)
_GIT_INTERNAL = Before(Was.LOST, data=b"Git's own data")


class Harm(enum.Enum):
    """What an operation does to a file's present bytes."""

    NONE = enum.auto()
    OVERWRITE = enum.auto()
    REPLACE = enum.auto()  # another file takes its name
    REMOVE = enum.auto()


class Recorder:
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
        self._quarantine = quarantine
        self.configure(settings)
        self._epoch = 0  # counts barriers
        self._barrier_times: dict[int, int] = {}
        self._agents: frozenset[int] = frozenset()
        # The last capture, the barrier that it followed, and the epoch of each path's last change.
        self._tree: bytes | None = None
        self._tree_time = 0
        self._dirty: dict[bytes, int] = {}
        self.written_since_barrier: set[bytes] = set()
        self._last_outside: set[bytes] = set()
        self._suspects: set[bytes] = set()
        self._gap_epoch = -1
        self._stopped = False

    def configure(self, settings: Settings) -> None:
        self._preserved, self._native = PreservedPaths(settings), native_paths(settings)

    def before(self, node: Node, path: bytes, status: os.stat_result, writer: Writer, harm: Harm) -> Before:
        """Say where what is at `path` can be found after the operation, keeping it if need be."""
        before = self._content(node, path, status, writer, harm)
        if before is PRESERVED:
            return before
        attributes = files.extended_attributes(self._directory.root, path)
        return msgspec.structs.replace(before, modified=status.st_mtime_ns, attributes=attributes)

    def _content(self, node: Node, path: bytes, status: os.stat_result, writer: Writer, harm: Harm) -> Before:
        mode = status.st_mode
        if stat.S_ISDIR(mode):
            return Before(Was.DIRECTORY, mode)
        if stat.S_ISLNK(mode):
            return Before(Was.LINK, mode, self._directory.readlink(path))
        if not stat.S_ISREG(mode):
            return Before(Was.LOST, mode, b"not a regular file")
        if self._stopped or OWN_STAMP in writer.stamps:
            return _OWN
        if status.st_nlink == 1 and status.st_ctime_ns < self._tree_time:
            held = self._held(path)
            if held and held.has_content:
                return Before(Was.STORED, mode, held.id)
        if path in self._preserved and not self._captures(path):
            return PRESERVED
        if harm is Harm.NONE or not status.st_size:
            return Before(Was.PREFIX, mode, size=status.st_size)
        if in_git_directory(path):
            if harm is Harm.OVERWRITE and status.st_nlink > 1 and path.startswith(b".git/objects/pack/"):
                raise failure(errno.EACCES)  # the store shares it; its mode says as much to all but root
            # Git replaces its files all day long. Only a deletion by some other program is a loss.
            by_git = path.startswith(b".git/") and os.path.basename(writer.command.split(" ")[0])[:3] == "git"
            if harm is not Harm.REMOVE or by_git or (node.authorship and node.authorship.owner is writer):
                return _GIT_INTERNAL
        elif self._owns(writer, node) or is_staging(path):
            return _OWN
        return self._keep(node, path, status, harm)

    def _keep(self, node: Node, path: bytes, status: os.stat_result, harm: Harm) -> Before:
        size = status.st_size

        def keep(descriptor: int | None) -> Before:
            try:
                if descriptor is not None:
                    return Before(Was.KEPT, status.st_mode, self._quarantine.copy(descriptor, size), size)
                name = self._quarantine.adopt(self._directory.root, path, size)
                return Before(Was.KEPT, status.st_mode, name, size) if name else _OWN
            except NotKept as reason:
                return Before(Was.LOST, status.st_mode, str(reason).encode())
            finally:
                if descriptor is not None:
                    os.close(descriptor)

        authorship = authorship_of(node)
        if authorship.copy is None:
            alone = status.st_nlink == 1 and not any(handle.writer for handle in node.handles)
            going = harm is not Harm.OVERWRITE and alone and self._directory.is_on_disk(path)
            if going and (kept := keep(None)) is not _OWN:
                return kept
            try:
                descriptor = self._directory.open(path, os.O_RDONLY)
            except OSError as error:
                return Before(Was.LOST, status.st_mode, str(error.strerror).encode())
            if size <= _LARGEST_INLINE_COPY:
                return keep(descriptor)
            authorship.copy = Slow(lambda: keep(descriptor))
        kept = authorship.copy.result()
        authorship.copy = None
        return kept

    def abandon(self, before: Before) -> None:
        """The operation failed, so what was kept for it is not needed."""
        if before.was is Was.KEPT:
            self._quarantine.discard(before.data, before.size)

    def settle_owner(self, node: Node, writer: Writer, before: Before) -> None:
        """A writer owns a file once everyone else's bytes in it are safe."""
        authorship = authorship_of(node)
        authorship.last = authorship.copy = None
        if before.was not in (Was.PREFIX, Was.MOVED):
            authorship.owner, authorship.epoch = writer, self._epoch
        elif not self._owns(writer, node):
            authorship.owner = None

    def _owns(self, writer: Writer, node: Node) -> bool:
        if node.authorship is None or (owner := node.authorship.owner) is None:
            return False
        # An agent's own process, or its persistent shell, works for another call after each barrier.
        # So may a stamped one: `tmfs run` stamps a whole agent, whose hooks report its turns.
        same_work = node.authorship.epoch == self._epoch
        if writer.stamps:
            return same_work and writer.stamps == owner.stamps
        return owner is writer and (same_work or self._agents.isdisjoint(p.pid for p in writer.lineage))

    def record(self, writer: Writer | None, writes: list[Write]) -> None:
        if self._stopped:
            return
        for write in writes:
            self._dirty[write.path] = self._epoch
            self.written_since_barrier.add(write.path)
            self._last_outside.discard(write.path)
        if writer is not None and OWN_STAMP in writer.stamps:
            return
        try:
            self._spool.append(writer, writes)
        except OSError as error:
            # The user's operation is done, and a full state disk must not make it look failed.
            if self._gap_epoch != self._epoch:
                log.warning("writes are going unrecorded: %s", error)
            self.note_gap()

    def record_outside(self, path: bytes, op: str, status: os.stat_result | None) -> None:
        if path in self._last_outside or is_staging(path) or self._is_native(split(path)[0]):
            return
        held = self._held(path)
        before = before_of(held) if self._tree is not None and path not in self._dirty else UNOBSERVED
        self.record(None, [Write(time.time(), Op(op), path, before, None, None, shared_inode(status))])
        self._last_outside.add(path)

    def suspect(self, path: bytes) -> None:
        """Have the next capture read `path`, without saying that anyone wrote it."""
        self._dirty[path] = self._epoch
        self._suspects.add(path)

    def note_gap(self) -> None:
        """Some changes went unrecorded, so the last capture vouches for nothing."""
        self._tree = None
        self._gap_epoch = self._epoch

    def barrier(self, agents: Iterable[int]) -> dict[str, Any]:
        reply = {
            "segment": self._spool.close_segment(),
            "epoch": self._epoch,
            "gap": self._gap_epoch == self._epoch,
            "suspects": [os.fsdecode(path) for path in self._suspects],
        }
        self._barrier_times[self._epoch] = time.time_ns()
        self._epoch += 1
        self._agents = frozenset(agents)
        self._suspects.clear()
        self.written_since_barrier.clear()
        self._last_outside.clear()
        return reply

    def captured(self, epoch: int, tree: bytes) -> None:
        """`tree` is durable, and holds every change up to the barrier that ended `epoch`."""
        if epoch >= self._gap_epoch:
            self._tree, self._tree_time = tree, self._barrier_times[epoch]
        self._dirty = {path: changed for path, changed in self._dirty.items() if changed > epoch}
        self._barrier_times = {e: when for e, when in self._barrier_times.items() if e >= epoch}

    def stop(self) -> None:
        """The mount is detached. To the next one, whatever still comes through here is outside it."""
        self._stopped = True
        self._spool.close_segment()

    def tracks_inside(self, directory: bytes) -> bool:
        return directory not in self._preserved or self._captures(directory)

    def watches_inside(self, directory: bytes) -> bool:
        return self.tracks_inside(directory) and not self._is_native(directory)

    def _is_native(self, directory: bytes) -> bool:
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
            self.note_gap()  # the store is damaged; keep everything until the next capture
            return None


def authorship_of(node: Node) -> Authorship:
    if node.authorship is None:
        node.authorship = Authorship()
    return node.authorship


def shared_inode(status: os.stat_result | None) -> int | None:
    if status is None or status.st_nlink < 2 or not stat.S_ISREG(status.st_mode):
        return None
    return status.st_ino % (1 << 63)
