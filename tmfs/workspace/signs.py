"""Small files in the state that tell hooks and shells about a project when no orchestrator is running."""

import logging
import os
import threading
from contextlib import suppress

from tmfs.errors import TmfsError
from tmfs.ledger.workspaces import TrackingMode, WorkspaceRow
from tmfs.system import files, pnpm
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)


class Signs:
    """The signs of a project's own directory. Forks have none."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._shown: object = None

    def update(self) -> None:
        """Make them agree with the ledger. After a failure, such as a full disk, the next call tries again."""
        workspace = self._workspace
        with self._lock:
            row = workspace.ledger.record.read()
            if (facts := (row.mode, row.mount_at, workspace.tracker, workspace.real_path)) != self._shown:
                try:
                    self._write(row)
                    self._shown = facts
                except (OSError, TmfsError) as error:
                    log.warning("could not note where the project is tracked: %s", error)

    def _write(self, row: WorkspaceRow) -> None:
        workspace, is_on = self._workspace, row.mode is not TrackingMode.OFF
        state, root = workspace.state, workspace.real_path
        _save(state.place, f"{os.fstat(workspace.root).st_dev} {root}")
        _save(state.tracked, os.fsdecode(row.mount_at or root) if is_on else "")
        if is_on:
            with suppress(FileNotFoundError):
                os.unlink(state.unclaimed)
        if workspace.tracker.mount or row.mode is not TrackingMode.MOUNT:
            _save(
                state.variables, "".join(f"{name}={value}\0" for name, value in variables(workspace).items())
            )


def variables(workspace: Workspace) -> dict[str, str]:
    """What programs need in their environment in order to behave on the mount as they do on the disk."""
    if workspace.tracker.mount is None:
        return {}
    main = workspace.main
    return git_variables(workspace) | pnpm.variables(main.root, main.real_path)


def git_variables(workspace: Workspace) -> dict[str, str]:
    """What Git needs in order to find a repository that the mounted directory is only a part of."""
    repository = workspace.find_repository()
    is_covered = workspace.tracker.mount is not None and workspace.path == workspace.real_path
    return {"GIT_DISCOVERY_ACROSS_FILESYSTEM": "1"} if repository and repository.prefix and is_covered else {}


def _save(path: str, text: str) -> None:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        if file.read() == os.fsencode(text):
            return
    files.save(path, os.fsencode(text))
