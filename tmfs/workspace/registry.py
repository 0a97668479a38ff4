"""The set of a project's open workspaces."""

import os
from collections.abc import Iterator
from contextlib import suppress

from tmfs.capture.trackers import MountTracker
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import LATEST, Checkpoint, CheckpointKind
from tmfs.state import MAIN
from tmfs.system import mounts
from tmfs.workspace import mounting
from tmfs.workspace.fork import Fork, make_readable
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace


class Workspaces:
    """A project's own directory, and each of its forks that has not been dropped."""

    def __init__(self, project: Project, root: str | None) -> None:
        """Open them as the last orchestrator left them. `root` is where the caller found the project."""
        self._project = project
        self.main = mounting.reopen(project, root)
        self._open = {MAIN: self.main}
        for row in project.ledger.workspaces.all():
            if row.parent is not None and row.dropped is None:
                _reconnect(self.open_fork(row.name, self._open[row.parent]))
        project.keeping_listeners.append(self._follow_settings)

    def __iter__(self) -> Iterator[Workspace]:
        """Each comes after its parent. Another thread may add or drop a fork meanwhile."""
        return iter(list(self._open.values()))

    def get(self, name: str) -> Workspace | None:
        return self._open.get(name)

    def find(self, name: str) -> Workspace:
        if workspace := self.get(name):
            return workspace
        if self._project.ledger.workspaces.find(name):
            hint = f"Its checkpoints remain: `tmfs fork {name} NEW-NAME` in the project opens them again."
            raise TmfsError("BRANCH_NOT_FOUND", f"The fork {name} was dropped.", hint)
        raise TmfsError(
            "BRANCH_NOT_FOUND", f"There is no fork named {name!r}.", "`tmfs tree` shows the forks."
        )

    def source(self, here: Workspace, name: str) -> Checkpoint:
        """The checkpoint to take files from. If `name` stands for live files, one is taken of them first."""
        if (owner := self.standing_for(here, name)) is None:
            return here.ledger.checkpoints.resolve(name)
        with self._project.exclusive():
            make_readable(owner)
            return owner.checkpoint_if_changed(CheckpointKind.MANUAL)

    def target(self, here: Workspace, name: str) -> Checkpoint:
        """Like `source`, for a restore of `here`. A name for its own live files means its last checkpoint."""
        own = self.standing_for(here, name) is here
        return here.ledger.checkpoints.resolve(name) if own else self.source(here, name)

    def standing_for(self, here: Workspace, name: str) -> Workspace | None:
        """`latest` stands for the live files of `here`, and a branch for those of the workspace that is on it."""
        if (name := name.strip()) == LATEST:
            return here
        return next((workspace for workspace in self if workspace.ledger.record.read().branch == name), None)

    def descendants(self, workspace: Workspace) -> list[Fork]:
        """A workspace's forks and theirs, each after its parent."""
        found: list[Fork] = []
        for other in self:
            if isinstance(other, Fork) and other.parent in (workspace, *found):
                found.append(other)
        return found

    def open_fork(self, name: str, parent: Workspace) -> Fork:
        fork = self._open[name] = Fork(self._project, name, parent)
        return fork

    def forget(self, name: str) -> Workspace | None:
        return self._open.pop(name, None)

    def take_pending_writes(self) -> None:
        """Bring the ledger up to date with every spool, without mounting any fork."""
        for workspace in self:
            with Workspace.synced(workspace):
                pass

    def _follow_settings(self) -> None:
        for workspace in self:
            workspace.tracker.configure(workspace.settings)
            workspace.capturer.rescan()


def _reconnect(fork: Fork) -> None:
    """Pick up the fork's file server, if it is still running."""
    state = fork.state
    with suppress(ConnectionError):
        tracker = MountTracker(state.server_socket(fork.name), state.project, fork.name)
        os.close(tracker.root)
        fork.use(tracker)
        fork.capturer.trust_ledger()
    mounts.clear_if_dead(state.project, fork.name)
