"""Getting the directories of `nativePaths` ready to be bound to the disk."""

import os
import stat
from contextlib import suppress

from tmfs.capture.trackers import Barrier
from tmfs.paths import in_git_directory, split
from tmfs.settings import native_paths
from tmfs.store import trees
from tmfs.store.entry import Kind
from tmfs.system import files
from tmfs.workspace.fork import Fork
from tmfs.workspace.workspace import Workspace


def prepare_native_paths(workspace: Workspace, pid: int) -> dict[str, bool]:
    """Say for each native path whether it can be bound. None can in a fork, whose files exist only in its mount."""
    if workspace.tracker.mount is None or isinstance(workspace, Fork):
        return {}
    return {os.fsdecode(path): _provide(workspace, path, pid) for path in native_paths(workspace.settings)}


def _provide(workspace: Workspace, path: bytes, pid: int) -> bool:
    """Make the directory if it is missing, and say whether it is one that checkpoints leave out."""
    directory, name = split(path)
    with (
        suppress(OSError),
        workspace.lock,
        workspace.opened_for_writing() as root,
        files.directory_at(root, directory) as parent,
    ):
        if missing := files.lstat_or_none(name, parent) is None:
            with workspace.creating(path, pid):
                os.mkdir(name, dir_fd=parent)
                os.chmod(name, stat.S_IMODE(os.fstat(parent).st_mode), dir_fd=parent)
        entry = trees.lookup(workspace.engine, workspace.capture().tree, path)
        if entry and entry.kind is Kind.IGNORED and not in_git_directory(path):
            return stat.S_ISDIR(os.lstat(name, dir_fd=parent).st_mode)
        if missing:
            os.rmdir(name, dir_fd=parent)
            workspace.capturer.note(Barrier(suspects=[path]))
            workspace.capture()
    return False
