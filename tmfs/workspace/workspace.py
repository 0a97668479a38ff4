"""One tracked directory: taking its writes into the ledger, capturing it, and checkpoints."""

import functools
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from tmfs.capture import net_changes, own_writes, unseen
from tmfs.capture.attribution import Attribution
from tmfs.capture.capturer import Capturer, Snapshot
from tmfs.capture.guests import Guests
from tmfs.capture.trackers import Barrier, Tracker
from tmfs.errors import TmfsError
from tmfs.fs.launch import Launch, Layers
from tmfs.git.mirror import Mirror
from tmfs.git.repository import Repository
from tmfs.ledger import catalog, spool
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind, name_of
from tmfs.ledger.events import Op, Was, Write
from tmfs.ledger.workspaces import TrackingMode
from tmfs.ledger.writes import Author
from tmfs.paths import is_staging, within
from tmfs.settings import Settings
from tmfs.store import trees
from tmfs.store.entry import Entry
from tmfs.store.git import GitEngine
from tmfs.system import files, mounts
from tmfs.workspace.project import Project

log = logging.getLogger(__name__)

# Why a workspace in each mode has no mount. One that is tracked without a mount misses nothing.
_GAPS = {TrackingMode.MOUNT: "the file server stopped", TrackingMode.OFF: "tracking was turned off"}


class Workspace:
    """The live files of one directory, and the way from them into the ledger and the store."""

    def __init__(self, project: Project, name: str, root: int, path: str) -> None:
        """`root` is a descriptor of the directory from which captures read."""
        self._project = project
        self._root = root
        self._opened_at = path
        self.name = name
        self.state = project.state
        self.engine = project.engine
        self.lock = project.lock
        self.ledger = project.ledger.of(name)
        self.tracker = Tracker()
        self.guests = Guests(self.ledger)
        self.last_barrier = Barrier()
        # Set from a barrier that reports lost writes until the ledger has taken note, which a full disk delays.
        self._has_lost_writes = False
        self.capturer = Capturer(self.ledger, self.engine, self, project)
        self._spool = self.state.spool(name)
        os.makedirs(self._spool, exist_ok=True)

    @property
    def settings(self) -> Settings:
        return self._project.settings

    @property
    def main(self) -> "Workspace":
        """The project's own directory, from which every fork descends."""
        return self

    @property
    def root(self) -> int:
        return self._root

    @property
    def real_path(self) -> str:
        """Where the directory is now, even if it has been moved."""
        with suppress(OSError):
            return os.readlink(f"/proc/self/fd/{self.root}")
        return self._opened_at

    @property
    def path(self) -> str:
        """Where users and agents work."""
        mount = self.tracker.mount
        return mount.path if mount else self.real_path

    def launch_at(self, mount_point: str) -> Launch:
        """What a new file server for this workspace is to be started with."""
        self._project.check_settings()
        with self.synced():  # a server that was just detached may have left a segment
            segment = self.ledger.record.read().segment + 1
        written, layers = self._layers()
        keys = self._project.keys
        return Launch(
            self.state.directory, self.name, written, mount_point, segment, self.settings, keys, layers
        )

    def _layers(self) -> tuple[str, Layers | None]:
        """The directory that a file server is to write, and what lies under it."""
        return self.real_path, None

    def release_files(self) -> None:
        """Let go of whatever would keep the mount alive."""

    def find_repository(self) -> Repository | None:
        return Repository.enclosing(self.real_path)

    def unchanged(self, path: bytes, status: os.stat_result) -> Entry | None:
        """What is at `path`, if that is known without reading it."""
        return None

    def take_over(self, path: bytes, *, directory: bool) -> None:
        """A capture is about to read `path`. From now on it must not depend on another workspace."""

    def sync(self, paths: list[bytes]) -> None:
        files.sync(paths, self.root)

    @contextmanager
    def opened_for_writing(self) -> Iterator[int]:
        """Open the root through the mount, so that the kernel's caches stay right and watchers hear of it."""
        mount = self.tracker.mount
        with files.opened(mount.path if mount else ".", files.DIRECTORY, self.root) as root:
            if mount and os.fstat(root).st_dev != mount.device:
                raise TmfsError(
                    "MOUNT_COVERED", f"Another mount covers {mount.path}.", "Unmount that one first."
                )
            yield root

    @contextmanager
    def creating(self, path: bytes, pid: int) -> Iterator[None]:
        """Record what tmfs creates at `path` within this block as the work of the process `pid`."""
        with self.synced():
            replaced = files.lstat_or_none(path, self.root)
            yield
            own_writes.record_created(self.ledger, self.root, path, replaced, pid)

    def relative(self, path: str, cwd: str, *, follow: bool = False) -> bytes | None:
        """Turn a path that a user or agent gave into a workspace path, or None if it leads outside."""
        whole = os.path.join(cwd, path).rstrip("/") or "/"
        directory, name = os.path.split(whole)
        if follow or name in (".", "..") or os.path.realpath(whole) in (self.path, self.real_path):
            resolved = os.path.realpath(whole)
        else:
            resolved = os.path.join(os.path.realpath(directory), name)
        for root in (self.path, self.real_path):
            if within(resolved, root):
                return os.fsencode(resolved[len(root) + 1 :])
        return None

    def close(self) -> None:
        self.tracker.close()
        if self._root >= 0:
            os.close(self._root)

    def use(self, tracker: Tracker) -> None:
        self.tracker.close()
        self.tracker = tracker
        mounts.clear_if_dead(self.state.project, self.name)
        self.capturer.note(Barrier(gap=True))

    @contextmanager
    def synced(self) -> Iterator[None]:
        """Hold the lock and a transaction in which the ledger has every write up to now."""
        with self.lock, self.ledger.transaction():
            agents = {turn.pid for turn in self.ledger.turns.running_turns()}
            try:
                self.last_barrier = self.tracker.barrier(sorted(agents))
            except ConnectionError:
                log.warning("the file server of %s has gone", self.name)
                self.use(Tracker())
                self.last_barrier = self.tracker.barrier([])
            self.capturer.note(self.last_barrier)
            self._has_lost_writes |= self.last_barrier.lost
            if agents and (reason := self._reason_for_gap()):
                self.ledger.turns.note_gap(reason)
            self.ledger.after_commit(self._forget_lost_writes)
            self._take_spool(self.last_barrier.segment)
            yield

    def _reason_for_gap(self) -> str | None:
        """Why the writes of a running turn may have gone unrecorded, if they may."""
        if self.tracker.mount:
            return "the file server could not write to the state directory" if self._has_lost_writes else None
        return _GAPS.get(self.ledger.record.read().mode)

    def _forget_lost_writes(self) -> None:
        self._has_lost_writes = False

    def _take_spool(self, last: int | None) -> None:
        taken = self.ledger.record.read().segment
        for segment in spool.segments(self._spool):
            if last is not None and segment > last:
                break
            if segment > taken:
                kept: list[bytes] = []
                rows = self._attributed(segment, kept)
                if self.capturer.may_have_missed_changes:
                    rows = list(unseen.with_unseen(self.ledger.writes, rows))
                self.ledger.writes.add(rows)
                self._project.quarantine.sync(kept)
                self.ledger.record.update(segment=segment)
            self.ledger.after_commit(functools.partial(_remove, f"{self._spool}/{segment}"))

    def _attributed(self, segment: int, kept: list[bytes]) -> list[tuple[Write, Author]]:
        attribution = Attribution(self.ledger.turns, self.ledger.writes)
        rows = []
        for writer, write in spool.read_segment(self._spool, segment, self._project.state_seal):
            if is_staging(write.path):
                continue
            if write.other and is_staging(write.other) and write.op is not Op.MOVE:
                op = Op.CREATE if write.before.was is Was.ABSENT else Op.WRITE
                write = msgspec.structs.replace(write, op=op, other=None)
            if write.before.is_quarantined:
                kept.append(write.before.data)
            rows.append((write, self.guests.claim(attribution.of(writer, write.path), writer, write.time)))
        return rows

    def capture(self) -> Snapshot:
        """Store the live files as a durable tree, without making a checkpoint of it."""
        with self.synced():
            snapshot = self.capturer.capture()
            self.engine.flush()
        return snapshot

    def checkpoint(self, kind: CheckpointKind, *, merged: int | None = None) -> Checkpoint:
        with self.synced():
            return self.record_checkpoint(self.capturer.capture(), kind, merged=merged)

    def checkpoint_if_changed(self, kind: CheckpointKind) -> Checkpoint:
        with self.synced():
            snapshot, latest = self.capturer.capture(), self.ledger.checkpoints.latest()
            self.engine.flush()
            if latest and (latest.tree, latest.repositories) == (snapshot.tree, snapshot.repositories):
                return latest
            return self.record_checkpoint(snapshot, kind)

    def record_checkpoint(
        self,
        snapshot: Snapshot,
        kind: CheckpointKind,
        label: str | None = None,
        turn: int | None = None,
        call: int | None = None,
        merged: int | None = None,
    ) -> Checkpoint:
        """Make a checkpoint of a snapshot. Its objects become durable before its row does."""
        with self.ledger.transaction():
            row = self.ledger.record.read()
            previous = self.ledger.checkpoints.find(row.cursor)
            id, now = self.ledger.checkpoints.next_id(), time.time()
            parent_commit = previous.git_commit if previous else None
            commit = self.engine.commit(snapshot.tree, parent_commit, f"{name_of(id)} {kind}", now)
            self.engine.flush()
            checkpoint = Checkpoint(
                id,
                self.name,
                row.branch,
                previous.id if previous else None,
                kind,
                now,
                snapshot.tree,
                commit,
                msgspec.msgpack.encode(snapshot.repositories),
                snapshot.position,
                self.count_changes(previous, snapshot.tree),
                msgspec.msgpack.encode(snapshot.incomplete),
                label,
                turn,
                call,
                merged,
            )
            self.add_checkpoint(checkpoint)
            self._count_late_writes(checkpoint)
        return checkpoint

    def count_for_turn(self, turn: int, start: Checkpoint, end: Checkpoint) -> None:
        """Add to a turn's paths those that it changed between two checkpoints."""
        rows, paths = self.ledger.writes.of_turn(turn, start.captured, end.captured), set()
        try:
            paths = net_changes.between(self.engine, start.tree, end.tree, rows, self._project.preserved)
        except TmfsError as error:  # damage to an old checkpoint must not stop new ones
            log.warning("could not count the changes since %s: %s", start.name, error)
        self.ledger.turns.add_paths(turn, paths)

    def _count_late_writes(self, checkpoint: Checkpoint) -> None:
        """A turn's background jobs and subagents may write after it has ended."""
        if previous := self.ledger.checkpoints.previous(checkpoint):
            for turn in self.ledger.writes.ended_turns_since(previous.captured):
                self.count_for_turn(turn, previous, checkpoint)

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Add a checkpoint whose objects are already flushed. Call within a transaction."""
        self.ledger.checkpoints.add(checkpoint)
        name = f"checkpoints/{checkpoint.name}"
        self.ledger.after_commit(lambda: self.engine.publish(name, checkpoint.tree, checkpoint.git_commit))
        self.ledger.after_commit(lambda: catalog.append(self.state.catalog, checkpoint))
        if not self.settings.shadow_store and (mirror := self.mirror()):
            self.ledger.after_commit(lambda: mirror.add(checkpoint))

    def mirror(self) -> Mirror | None:
        repository = self.main.capturer.repository(b"")
        return Mirror(self.engine, repository) if repository and isinstance(self.engine, GitEngine) else None

    def count_changes(self, previous: Checkpoint | None, tree: bytes) -> int:
        try:
            changes = trees.diff(self.engine, previous.tree if previous else None, tree)
            return sum(change.is_of_file and not change.is_left_out for change in changes)
        except TmfsError:
            return 0  # damage to an old checkpoint must not stop new ones


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
