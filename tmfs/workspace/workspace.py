"""One tracked directory: taking its writes into the ledger, capturing it, and checkpoints."""

import functools
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import msgspec

from tmfs.capture.attribution import Attribution
from tmfs.capture.capturer import Capturer, Snapshot
from tmfs.capture.trackers import Barrier, Tracker
from tmfs.errors import TmfsError
from tmfs.fs.launch import Layers
from tmfs.git.mirror import Mirror
from tmfs.git.repository import Repository
from tmfs.ledger import catalog, spool
from tmfs.ledger.checkpoints import Checkpoint, Checkpoints, name_of
from tmfs.ledger.events import Was, Write
from tmfs.ledger.turns import Turns
from tmfs.ledger.workspaces import WorkspaceRecord
from tmfs.ledger.writes import Author, Writes
from tmfs.paths import is_staging
from tmfs.state import MAIN
from tmfs.store import trees
from tmfs.store.entry import Entry
from tmfs.store.git import GitEngine
from tmfs.system import files, mounts
from tmfs.workspace.project import Project

log = logging.getLogger(__name__)


class Workspace:
    def __init__(self, project: Project, name: str, root: int, path: str) -> None:
        """`root` is a descriptor of the directory from which captures read."""
        self.project = project
        self.name = name
        self._root = root
        self._opened_at = path
        self.engine = project.engine
        self.database = database = project.database
        self.record = WorkspaceRecord(database, name)
        self.checkpoints = Checkpoints(database, name)
        self.writes = Writes(database, name)
        self.turns = Turns(database, name)
        self.tracker = Tracker()
        self.last_barrier = Barrier()
        self.capturer = Capturer(self)
        self._spool = project.state.spool(name)
        os.makedirs(self._spool, exist_ok=True)
        project.workspaces[name] = self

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

    def prepare_mount(self) -> tuple[str, Layers | None]:
        """The directory that a file server is to write, and what lies under it."""
        return self.real_path, None

    def release_files(self) -> None:
        """Let go of whatever would keep the mount alive."""

    def find_repository(self) -> Repository | None:
        return Repository.enclosing(self.real_path)

    def unchanged(self, path: bytes, status: os.stat_result) -> Entry | None:
        """What is at `path`, if that is known without reading it."""
        return None

    def sync(self, paths: list[bytes]) -> None:
        files.sync(paths, self.root)

    @contextmanager
    def opened_for_writing(self) -> Iterator[int]:
        """The root through the mount, so that the kernel's caches stay right and watchers hear of it."""
        mount = self.tracker.mount
        with files.opened(mount.path if mount else ".", files.DIRECTORY, self.root) as root:
            if mount and os.fstat(root).st_dev != mount.device:
                raise TmfsError(
                    "MOUNT_COVERED", f"Another mount covers {mount.path}.", "Unmount that one first."
                )
            yield root

    def relative(self, path: str, cwd: str, *, follow: bool = False) -> bytes | None:
        """A path as a user or agent gave it, from the root. None if it leads outside."""
        whole = os.path.join(cwd, path).rstrip("/") or "/"
        directory, name = os.path.split(whole)
        if follow or name in (".", "..") or os.path.realpath(whole) in (self.path, self.real_path):
            resolved = os.path.realpath(whole)
        else:
            resolved = os.path.join(os.path.realpath(directory), name)
        for root in (self.path, self.real_path):
            if (resolved + "/").startswith(root + "/"):
                return os.fsencode(resolved[len(root) + 1 :])
        return None

    def close(self) -> None:
        self.tracker.close()
        if self._root >= 0:
            os.close(self._root)

    def use(self, tracker: Tracker) -> None:
        self.tracker.close()
        self.tracker = tracker
        mounts.clear_if_dead(self.project.state.project, self.name)
        self.capturer.note(Barrier(gap=True))

    @contextmanager
    def synced(self) -> Iterator[None]:
        """Hold the lock and a transaction in which the ledger has every write up to now."""
        with self.project.lock, self.database.transaction():
            agents = {turn.pid for turn in self.turns.running_turns()}
            try:
                self.last_barrier = self.tracker.barrier(sorted(agents))
            except ConnectionError:
                log.warning("the file server of %s has gone", self.name)
                self.use(Tracker())
                self.last_barrier = self.tracker.barrier([])
            self.capturer.note(self.last_barrier)
            self._take_spool(self.last_barrier.segment)
            yield

    def _take_spool(self, last: int | None) -> None:
        taken = self.record.read().segment
        for segment in spool.segments(self._spool):
            if last is not None and segment > last:
                break
            if segment > taken:
                kept: list[bytes] = []
                self.writes.add(self._attributed(segment, kept))
                self.project.quarantine.sync(kept)
                self.record.update(segment=segment)
            self.database.after_commit(functools.partial(_remove, f"{self._spool}/{segment}"))

    def _attributed(self, segment: int, kept: list[bytes]) -> list[tuple[Write, Author]]:
        attribution = Attribution(self.turns, self.writes)
        rows = []
        for writer, write in spool.read_segment(self._spool, segment, self.project.state_seal):
            if is_staging(write.path):
                continue
            if write.other and is_staging(write.other) and write.op != "move":
                op = "create" if write.before.was is Was.ABSENT else "write"
                write = msgspec.structs.replace(write, op=op, other=None)
            if write.before.is_quarantined:
                kept.append(write.before.data)
            rows.append((write, attribution.of(writer, write.path)))
        return rows

    def capture(self) -> Snapshot:
        """The live files as a durable tree, without making a checkpoint of it."""
        with self.synced():
            snapshot = self.capturer.capture()
            self.engine.flush()
        return snapshot

    def checkpoint(self, kind: str, *, merged: int | None = None) -> Checkpoint:
        with self.synced():
            return self.record_checkpoint(self.capturer.capture(), kind, merged=merged)

    def checkpoint_if_changed(self, kind: str) -> Checkpoint:
        with self.synced():
            snapshot, latest = self.capturer.capture(), self.checkpoints.latest()
            self.engine.flush()
            return (
                latest if latest and latest.tree == snapshot.tree else self.record_checkpoint(snapshot, kind)
            )

    def record_checkpoint(
        self,
        snapshot: Snapshot,
        kind: str,
        label: str | None = None,
        turn: int | None = None,
        call: int | None = None,
        merged: int | None = None,
    ) -> Checkpoint:
        """Objects first, then the row."""
        with self.database.transaction():
            row = self.record.read()
            previous = self.checkpoints.find(row.cursor)
            id, now = self.checkpoints.next_id(), time.time()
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
        return checkpoint

    def add_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Call within a transaction, with its objects flushed."""
        self.checkpoints.add(checkpoint)
        name = f"checkpoints/{checkpoint.name}"
        self.database.after_commit(lambda: self.engine.publish(name, checkpoint.tree, checkpoint.git_commit))
        self.database.after_commit(lambda: catalog.append(self.project.state.catalog, checkpoint))
        if not self.project.settings.shadow_store and (mirror := self.mirror()):
            self.database.after_commit(lambda: mirror.add(checkpoint))

    def mirror(self) -> Mirror | None:
        repository = self.project.workspaces[MAIN].capturer.repository(b"")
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
