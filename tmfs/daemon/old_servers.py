"""Replacing the file servers of an earlier release.

A mount cannot be handed from one process to another, so this unmounts and mounts again. A process that stayed
in the old mount would write with no author and nothing kept, and its file locks would not hold against the
new mount. So the old servers go on, under the new orchestrator, until no process uses any of the mounts.
"""

import os

from tmfs import __version__
from tmfs.capture.trackers import MountTracker
from tmfs.ledger.checkpoints import CheckpointKind
from tmfs.protocol import versions
from tmfs.protocol.messages import Upgraded
from tmfs.state import MAIN
from tmfs.system import processes
from tmfs.workspace import mounting
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

_MOST_NAMED = 8


def outdated(workspaces: list[Workspace]) -> list[MountTracker]:
    return [server for server in _servers(workspaces) if versions.is_older(server.version)]


def replace(project: Project, workspaces: list[Workspace], *, insist: bool) -> Upgraded:
    """Replace the servers together, since a fork's reads its parent's mount.

    With `insist`, a process whose only tie is its working directory in the project is left behind, as it is
    by a first mount. A fork is never left to two servers, which would both write its upper directory.
    """
    # The first look is without the lock, so that `status` does not wait for a checkpoint only to hear this.
    if (waiting := _Users(workspaces).obstacle(insist)) is not None:
        return waiting
    with project.exclusive():
        users = _Users(workspaces)
        if (waiting := users.obstacle(insist)) is not None:
            return waiting
        mounting.check_fuse()
        mounted = [workspace for workspace in workspaces if workspace.tracker.mount]
        for workspace in reversed(mounted):
            workspace.checkpoint_if_changed(CheckpointKind.MOUNT)
            mounting.release(workspace)
        for workspace in mounted:
            mounting.ensure(workspace)
    note = f"Replaced the file server of tmfs {users.version} with {__version__}."
    if users.visitors:
        note += f' Still in the old mount, where writes have no author: {_named(users.visitors)}. In a shell, run: cd "$PWD"'
    return Upgraded(replaced=True, note=note)


class _Users:
    """The turns and processes that use a project's mounts at this moment."""

    def __init__(self, workspaces: list[Workspace]) -> None:
        self.version = next((server.version for server in outdated(workspaces)), None)
        self.in_turn = any(
            w.ledger.turns.running_turns() or w.ledger.turns.running_calls() for w in workspaces
        )
        # Visitors only have their working directory in the project's own mount. All others are holders.
        self.visitors: set[int] = set()
        self.holders: set[int] = set()
        if self.version is None or self.in_turn:
            return
        for workspace in workspaces:
            if mount := workspace.tracker.mount:
                inside = self.visitors if workspace.name == MAIN else self.holders
                inside.update(processes.working_on(mount.device))
                self.holders.update(processes.holding_files_on(mount.device))
        # A lock in the directory underneath would make the new mount fail.
        self.holders.update(file.pid for file in processes.open_files(workspaces[0].real_path) if file.locked)
        own = {os.getpid(), *(server.pid for server in _servers(workspaces))}
        self.visitors -= own
        self.holders -= own

    def obstacle(self, insist: bool) -> Upgraded | None:
        """Say why nothing is to be replaced now. None means go ahead."""
        if self.version is None:
            return Upgraded(replaced=False, note="")
        if self.in_turn:
            why = "a turn is running"
        elif self.holders or (self.visitors and not insist):
            why = f"the mount is in use by {_named(self.holders or self.visitors)}"
        else:
            return None
        note = (
            f"The file server of tmfs {self.version} goes on protecting this project, because {why}. "
            "The first command that finds the mount unused replaces it."
        )
        if not self.in_turn and not self.holders:
            note += ' To do that now, close any agent here and run: tmfs mount && cd "$PWD"'
        return Upgraded(replaced=False, note=note)


def _servers(workspaces: list[Workspace]) -> list[MountTracker]:
    return [workspace.tracker for workspace in workspaces if isinstance(workspace.tracker, MountTracker)]


def _named(pids: set[int]) -> str:
    return ", ".join(map(processes.describe, sorted(pids)[:_MOST_NAMED]))
