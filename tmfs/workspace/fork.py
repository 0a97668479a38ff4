"""A fork: a workspace of its own, laid over a checkpoint."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tmfs.capture.trackers import MountTracker, Tracker
from tmfs.errors import TmfsError
from tmfs.fs.launch import Layers
from tmfs.fs.stored_files import stored_number
from tmfs.git import lending
from tmfs.git.repository import Repository
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.workspaces import TrackingMode
from tmfs.paths import join, within
from tmfs.store import trees
from tmfs.store.entry import Entry
from tmfs.system import files, syscalls
from tmfs.workspace import mounting
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

_CLOSED = -1


class Fork(Workspace):
    """A workspace whose files exist only through its mount, so that is where captures read them."""

    def __init__(self, project: Project, name: str, parent: Workspace) -> None:
        super().__init__(project, name, _CLOSED, project.state.fork_path(name))
        row = self.ledger.record.read()
        assert row.lower is not None and row.created is not None
        self.parent = parent
        self.upper = project.state.upper(name)
        self.lower, self.created = row.lower, row.created
        self._mounting = False

    @property
    def root(self) -> int:
        if self._root == _CLOSED:
            if (mount := self.tracker.mount) is None:
                hint = f"Run `tmfs -C {self.real_path} mount`."
                raise TmfsError("NOT_MOUNTED", f"The fork {self.name} is not mounted.", hint)
            root = os.open(mount.path, files.DIRECTORY)
            if os.fstat(root).st_dev != mount.device:  # the bare mount point would read as an empty tree
                os.close(root)
                raise ConnectionAbortedError
            self._root = root
        return self._root

    @property
    def real_path(self) -> str:
        return self._opened_at

    @property
    def main(self) -> Workspace:
        return self.parent.main

    def lenders(self) -> dict[bytes, list[Path]]:
        return lenders_for(
            self.parent, self.ledger.checkpoints.get(self.ledger.record.read().base or 0), self.upper
        )

    def release_files(self) -> None:
        if self._root != _CLOSED:
            root, self._root = self._root, _CLOSED
            os.close(root)

    def use(self, tracker: Tracker) -> None:
        self.release_files()
        super().use(tracker)

    def _layers(self) -> tuple[str, Layers]:
        make_readable(self.parent)
        os.makedirs(self.real_path, exist_ok=True)
        return self.upper, layers_over(self.parent, self.lower, self.created, self.lenders())

    def relative(self, path: str, cwd: str, *, follow: bool = False) -> bytes | None:
        """tmfs itself sees a fork's symlinks as they are stored, so following one may end in an ancestor."""
        if (found := super().relative(path, cwd, follow=follow)) is not None:
            return found
        if not within(os.path.normpath(os.path.join(cwd, path)), self.real_path):
            return None
        return self.main.relative(path, cwd, follow=follow)

    def take_over(self, path: bytes, *, directory: bool) -> None:
        if isinstance(self.tracker, MountTracker) and (directory or not self._is_in_upper(path)):
            self.tracker.take_over(path)

    def _is_in_upper(self, path: bytes) -> bool:
        return files.lstat_or_none(join(os.fsencode(self.upper), path)) is not None

    def find_repository(self) -> Repository | None:
        return Repository(self.real_path) if os.path.lexists(f"{self.upper}/.git") else None

    def unchanged(self, path: bytes, status: os.stat_result) -> Entry | None:
        # Any change at or below a path puts it in the upper directory, and a move changes its path.
        if status.st_ino != stored_number(path) or self._is_in_upper(path):
            return None
        return trees.lookup(self.engine, self.lower, path)

    def sync(self, paths: list[bytes]) -> None:
        if len(paths) <= files.MOST_SINGLE_SYNCS:
            super().sync(paths)
            return
        with files.opened(self.upper, files.DIRECTORY) as upper:  # a syncfs does not pass through FUSE
            syscalls.sync_file_system(upper)

    @contextmanager
    def synced(self) -> Iterator[None]:
        """A fork has no files without its file server, so a dead one is started again first."""
        with self.lock:
            if not self._mounting and self.ledger.record.read().mode is TrackingMode.MOUNT:
                self._mounting = True
                try:
                    mounting.ensure(self)
                finally:
                    self._mounting = False
            with super().synced():
                yield


def make_readable(workspace: Workspace) -> None:
    """A fork has no files unless it is mounted, so this mounts one that is not."""
    if isinstance(workspace, Fork):
        mounting.ensure(workspace)


def layers_over(parent: Workspace, tree: bytes, created: float, lenders: dict[bytes, list[Path]]) -> Layers:
    """What lies under a fork of `parent` whose files are `tree`. The parent must be readable."""
    layered = isinstance(parent, Fork)
    source = parent.path if layered else f"/proc/{os.getpid()}/fd/{parent.root}"
    known_as = tuple({parent.path, parent.real_path})
    objects = tuple(tuple(map(str, paths)) for paths in lenders.values())
    return Layers(tree, created, source, not layered, known_as, objects, _paths_down_to(parent))


def _paths_down_to(workspace: Workspace) -> tuple[str, ...]:
    above = _paths_down_to(workspace.parent) if isinstance(workspace, Fork) else ()
    return tuple(dict.fromkeys((*above, workspace.path, workspace.real_path)))


def lenders_for(parent: Workspace, base: Checkpoint, upper: str) -> dict[bytes, list[Path]]:
    """For each repository of a fork of `base`, the directories from which it borrows Git objects."""
    rows = parent.ledger.workspaces
    above = [
        parent.state.upper(name)
        for name in (*rows.forks_above(base.workspace), *rows.forks_above(parent.name))
    ]
    original = parent.main.capturer.repository
    return {path: lending.lenders(original(path), upper, above, path) for path in sorted(base.repositories)}
