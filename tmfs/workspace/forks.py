"""Forks: workspaces of their own over a checkpoint, and their lives."""

import logging
import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from tmfs.capture.capturer import Snapshot
from tmfs.capture.live_files import read_path
from tmfs.capture.trackers import MountTracker, Tracker
from tmfs.errors import TmfsError
from tmfs.fs.launch import Layers
from tmfs.fs.stored_files import stored_number
from tmfs.git.repository import Repository
from tmfs.ledger.checkpoints import LATEST, Checkpoint, id_of
from tmfs.ledger.workspaces import all_workspaces
from tmfs.paths import join, split
from tmfs.state import MAIN
from tmfs.store import trees
from tmfs.store.entry import Entry, Kind
from tmfs.system import files, mounts, processes, syscalls
from tmfs.workspace import fork_repositories, mounting
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_NAME = re.compile(r"(?!.*\.\.)(?!.*/\.?(?:/|\Z))[A-Za-z0-9][A-Za-z0-9._/-]{0,127}")
_CLOSED = -1
# Its files are dated this much earlier, so that any edit shows to tools that compare whole seconds.
_BACKDATED_SECONDS = 2


class Fork(Workspace):
    """Its files exist only through its mount, so that is where captures read."""

    def __init__(self, project: Project, name: str) -> None:
        super().__init__(project, name, _CLOSED, project.state.fork_path(name))
        row = self.record.read()
        assert row.parent is not None and row.lower is not None and row.created is not None
        self.parent = project.workspaces[row.parent]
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

    def release_files(self) -> None:
        if self._root != _CLOSED:
            root, self._root = self._root, _CLOSED
            os.close(root)

    def use(self, tracker: Tracker) -> None:
        self.release_files()
        super().use(tracker)

    def prepare_mount(self) -> tuple[str, Layers]:
        parent, layered = self.parent, isinstance(self.parent, Fork)
        if layered:
            mounting.ensure(parent)
        os.makedirs(self.real_path, exist_ok=True)
        lenders = tuple(tuple(map(str, paths)) for paths in fork_repositories.lenders_of(self).values())
        source = parent.path if layered else f"/proc/{os.getpid()}/fd/{parent.root}"
        known_as = tuple({parent.path, parent.real_path})
        return self.upper, Layers(self.lower, self.created, source, not layered, known_as, lenders)

    def find_repository(self) -> Repository | None:
        return Repository(self.real_path) if os.path.lexists(f"{self.upper}/.git") else None

    def unchanged(self, path: bytes, status: os.stat_result) -> Entry | None:
        # Any change at or below a path puts it in the upper directory, and a move changes its path.
        if status.st_ino != stored_number(path) or files.lstat_or_none(join(os.fsencode(self.upper), path)):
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
        """With its file server gone, a fork has no files. So that one is started again."""
        with self.project.lock:
            if not self._mounting and self.record.read().mode == "mount":
                self._mounting = True
                try:
                    mounting.ensure(self)
                finally:
                    self._mounting = False
            with super().synced():
                yield


def reopen_all(project: Project) -> None:
    state = project.state
    for row in all_workspaces(project.database):
        if row.parent is not None and row.dropped is None:
            fork = Fork(project, row.name)
            with suppress(ConnectionError):
                tracker = MountTracker(state.server_socket(row.name), state.project, row.name)
                os.close(tracker.root)
                fork.use(tracker)
                fork.capturer.trust_ledger()
            mounts.clear_if_dead(state.project, row.name)


def find(project: Project, name: str) -> Workspace:
    if workspace := project.workspaces.get(name):
        return workspace
    if any(row.name == name for row in all_workspaces(project.database)):
        hint = f"Its checkpoints remain: `tmfs fork {name} NEW-NAME` in the project opens them again."
        raise TmfsError("BRANCH_NOT_FOUND", f"The fork {name} was dropped.", hint)
    raise TmfsError("BRANCH_NOT_FOUND", f"There is no fork named {name!r}.", "`tmfs tree` shows the forks.")


def descendants(workspace: Workspace) -> list[Fork]:
    """Its forks and theirs, each after its parent."""
    found: list[Fork] = []
    for other in list(workspace.project.workspaces.values()):
        if isinstance(other, Fork) and other.parent in (workspace, *found):
            found.append(other)
    return found


def check_new_branch(workspace: Workspace, name: str) -> None:
    if not _NAME.fullmatch(name) or name == LATEST or id_of(name) is not None:
        raise TmfsError(
            "BAD_BRANCH_NAME",
            f"{name[:200]!r} cannot be the name of a branch.",
            "Use up to 128 letters, digits and ._/- and start with a letter or digit. "
            "It may not hold `..`, end in `/`, or look like a checkpoint's id.",
        )
    labels = workspace.database.all(str, "SELECT label FROM checkpoints WHERE label = ?", name)
    for used in (MAIN, *workspace.checkpoints.branch_heads(), *labels):
        if (used + "/").startswith(name + "/") or name.startswith(used + "/"):
            raise TmfsError(
                "BRANCH_EXISTS", f"The name {used!r} is in use.", "Choose another; `tmfs tree` shows them."
            )


def create(workspace: Workspace, base: Checkpoint, name: str) -> tuple[Fork, list[str]]:
    """Make a fork and mount it. Also returns what the user should know. Call under the project's lock."""
    project, engine = workspace.project, workspace.engine
    check_new_branch(workspace, name)
    mounting.check_fuse()
    parent = project.workspaces.get(base.workspace, workspace)
    if isinstance(parent, Fork):
        mounting.ensure(parent)
    _remove_directories(project, name)  # of an attempt that was cut short
    server = mounting.spawn_server(project, name)
    try:
        lower = trees.with_entries(engine, base.tree, _newly_ignored(parent, base))
        os.makedirs(upper := project.state.upper(name))
        os.chmod(upper, 0o755)
        created = time.time() - _BACKDATED_SECONDS
        notes = fork_repositories.create_all(parent, base, upper)
        with project.database.transaction():
            columns = {"branch": name, "parent": parent.name, "base": base.id, "cursor": base.id}
            position = workspace.writes.position()
            project.database.insert(
                "workspaces",
                name=name,
                lower=lower,
                tree=lower,
                created=created,
                captured=position,
                **columns,
            )
            fork = Fork(project, name)
            fork.record_checkpoint(Snapshot(lower, base.repositories, position, base.incomplete), "fork")
        mounting.start(fork, mounted=True, server=server)
    except BaseException:
        discard(project, name)
        server.abandon()
        raise
    return fork, notes


def _newly_ignored(parent: Workspace, base: Checkpoint) -> dict[bytes, Entry]:
    """What the parent has installed or built since the checkpoint is of use too."""
    changes = list(trees.diff(parent.engine, base.tree, parent.capture().tree))
    same_rules = not any(split(change.path)[1] == b".gitignore" for change in changes)
    return {
        path: after
        for path, before, after in changes
        if before is None and after and after.kind is Kind.IGNORED and split(path)[1] != b".git"
        if same_rules or path in parent.project.preserved
    }


def discard(project: Project, name: str) -> None:
    """Take away every trace of a fork that was never handed over."""
    if fork := project.workspaces.pop(name, None):
        with suppress(IndexError):  # its row was rolled back
            mounting.stop(fork)
        if first := fork.checkpoints.first():
            project.engine.unpublish(f"checkpoints/{first.name}")
    with project.database.transaction():
        for table in ("checkpoints", "files", "writes", "notices"):
            project.database.run(f"DELETE FROM {table} WHERE workspace = ?", name)
        project.database.run("DELETE FROM workspaces WHERE name = ?", name)
    _remove_directories(project, name)


def _remove_directories(project: Project, name: str) -> None:
    shutil.rmtree(project.state.of_workspace(name), ignore_errors=True)
    with suppress(OSError):
        os.rmdir(project.state.fork_path(name))


def drop(fork: Fork, caller: int) -> Checkpoint:
    """Unmount a fork for good. Its last checkpoint, and what is left of its upper directory, hold all of it."""
    _check_unused(fork, caller)
    mounting.ensure(fork)
    last = fork.checkpoint_if_changed("drop")
    mounting.stop(fork)
    fork_repositories.borrow_directly(fork)
    with fork.database.transaction():
        fork.record.update(dropped=time.time())
        fork.database.run("DELETE FROM files WHERE workspace = ?", fork.name)
    del fork.project.workspaces[fork.name]
    with suppress(OSError):
        os.rmdir(fork.real_path)
    with files.opened(fork.upper, files.DIRECTORY) as upper:
        _thin(fork, upper, b"", last.tree)
    return last


def _check_unused(fork: Fork, caller: int) -> None:
    inside = {*processes.working_in(fork.path), *(file.pid for file in processes.open_files(fork.path))}
    if children := descendants(fork):
        cause, hint = (
            f"has forks of its own: {', '.join(child.name for child in children)}",
            "Drop those first.",
        )
    elif running := fork.turns.running_turns():
        cause, hint = (
            f"is in use by the session {running[0].session}",
            "Wait for its turn to end, or stop it.",
        )
    elif others := inside - {caller, os.getpid()}:
        cause = f"is in use by {', '.join(map(processes.describe, sorted(others)[:8]))}"
        hint = "Leave its directory, or stop those programs, and try again."
    else:
        return
    raise TmfsError("FORK_IN_USE", f"The fork {fork.name} {cause}.", hint)


def _thin(fork: Fork, upper: int, directory: bytes, tree: bytes) -> None:
    """Remove from an upper directory what `tree` holds, and what is regenerable."""
    for name, is_directory in files.list_directory(upper, directory).items():
        path = join(directory, name)
        if (held := trees.lookup(fork.engine, tree, path)) is None:
            continue
        with suppress(OSError):  # whatever cannot be removed stays
            if held.is_left_out and is_directory and path in fork.project.preserved:
                shutil.rmtree(path, dir_fd=upper)
            elif held.is_directory and is_directory:
                _thin(fork, upper, path, tree)
                os.rmdir(path, dir_fd=upper)
            elif (
                held.has_content
                and (reading := read_path(upper, path, fork.engine.hash))
                and reading.entry == held
            ):
                os.unlink(path, dir_fd=upper)
