"""Starting and stopping the tracking of a workspace."""

import importlib.util
import os
import shutil
from contextlib import AbstractContextManager, suppress

import msgspec

from tmfs.capture.trackers import MountTracker, Tracker, WatchTracker
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import CheckpointKind
from tmfs.ledger.workspaces import TrackingMode
from tmfs.paths import within
from tmfs.state import MAIN, State, state_of
from tmfs.store.git import GitEngine
from tmfs.system import background, files, mounts, processes
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

SERVER_MODULE = "tmfs.fs.fuse.server"
# An index has about 100 bytes for each file.
_SMALLEST_INDEX_TO_BORROW = 200_000
_PACK_BYTES_PER_INDEX_BYTE = 700
_WITHOUT_FUSE = "Or run `tmfs mount --no-mount` to track this directory without FUSE."


def check_fuse() -> None:
    if importlib.util.find_spec("pyfuse3") is None:
        cause, remedy = "pyfuse3 is not installed", "Mounting needs Linux."
    elif not os.path.exists("/dev/fuse"):
        cause, remedy = (
            "there is no /dev/fuse",
            "Load the fuse module, or give the container `--device /dev/fuse`.",
        )
    elif not os.access("/dev/fuse", os.R_OK | os.W_OK):
        cause, remedy = "you may not open /dev/fuse", "Ask an administrator to give it the usual mode, 0666."
    elif shutil.which("fusermount3") is None:
        cause, remedy = "fusermount3 is not on the PATH", "Install the fuse3 package."
    else:
        return
    raise TmfsError("FUSE_UNAVAILABLE", f"Cannot mount: {cause}.", f"{remedy} {_WITHOUT_FUSE}")


def reopen(project: Project, root: str | None) -> Workspace:
    """Open the project's own workspace as the last orchestrator left it. Its file server may still run."""
    state, name, record = project.state, MAIN, project.ledger.record
    try:
        tracker = MountTracker(state.server_socket(name), state.project, name)
    except ConnectionError:
        mounts.clear_if_dead(state.project, name)
        path = _find_root(project, [root, os.fsdecode(record.read().root or b"")])
        workspace = Workspace(project, name, os.open(path, files.DIRECTORY), path)
        if record.read().mode is TrackingMode.NO_MOUNT:
            workspace.use(WatchTracker.or_scan(workspace.root))
    else:
        workspace = Workspace(project, name, tracker.root, root or "")
        workspace.use(tracker)
        workspace.capturer.trust_ledger()
    record.update(root=os.fsencode(workspace.real_path))
    return workspace


def _find_root(project: Project, candidates: list[str | None]) -> str:
    for path in candidates:
        if path and os.path.isdir(path) and state_of(path).project == project.state.project:
            return path
    raise TmfsError(
        "WORKSPACE_MISSING",
        f"The project's directory is no longer at {candidates[-1]}, or its file server is not answering.",
        "Run `tmfs mount` where the project is now; its forks come back with it.",
    )


def is_on(workspace: Workspace) -> bool:
    return workspace.tracker.mount is not None or workspace.ledger.record.read().mode is TrackingMode.NO_MOUNT


def spawn_server(state: State, lock: AbstractContextManager[object], workspace: str) -> background.Starting:
    """Start a file server's process. It waits to be told what to mount."""

    def uncover() -> None:
        # The server's companion does this too, unless it was killed along with the server.
        with suppress(OSError), lock:
            mounts.clear_if_dead(state.project, workspace)

    return background.Starting(SERVER_MODULE, state.log, uncover)


def start(
    workspace: Workspace, *, mounted: bool, at: str | None = None, server: background.Starting | None = None
) -> None:
    """Track the workspace in the given way, and take a checkpoint of how it stands."""
    with workspace.lock:
        with workspace.synced():  # notices a dead server, and takes in what it left
            row = workspace.ledger.record.read()
        if row.tree is None:
            _borrow_packs(workspace)
        if mounted and workspace.tracker.mount:
            if at is not None and at != workspace.path:
                raise _already_mounted(workspace)
            if row.cursor is not None and row.mode is TrackingMode.MOUNT:
                return
        elif mounted:
            release(workspace)
            _mount(workspace, at or workspace.real_path, server)
        elif workspace.tracker.mount:
            raise _already_mounted(workspace)
        elif row.mode is TrackingMode.NO_MOUNT and row.cursor is not None:
            return
        else:
            release(workspace)
            workspace.use(WatchTracker.or_scan(workspace.root))
        where = workspace.path
        mount_at = None if where == workspace.real_path else os.fsencode(where)
        workspace.ledger.record.update(
            mode=TrackingMode.MOUNT if mounted else TrackingMode.NO_MOUNT, mount_at=mount_at
        )
        workspace.checkpoint_if_changed(CheckpointKind.MOUNT)


def _borrow_packs(workspace: Workspace) -> None:
    """Share the repository's packs with the store, to spare the first checkpoint from copying a large tree.

    A history that is far larger than the tree is not worth holding on to. A failure only costs time.
    """
    with suppress(OSError):
        index = os.stat(".git/index", dir_fd=workspace.root).st_size
        if isinstance(workspace.engine, GitEngine) and index > _SMALLEST_INDEX_TO_BORROW:
            with files.opened(".git/objects/pack", files.DIRECTORY, workspace.root) as packs:
                workspace.engine.borrow_packs(packs, index * _PACK_BYTES_PER_INDEX_BYTE)


def ensure(workspace: Workspace) -> None:
    """Track the workspace as the user last asked; if they never did, or unmounted it, mount it in place."""
    with workspace.lock:
        row, mount = workspace.ledger.record.read(), workspace.tracker.mount
        if row.cursor is None or not (row.mode is TrackingMode.NO_MOUNT or (mount and not mount.is_dead())):
            at = os.fsdecode(row.mount_at) if row.mount_at and row.mode is TrackingMode.MOUNT else None
            start(workspace, mounted=row.mode is not TrackingMode.NO_MOUNT, at=at)


def stop(workspace: Workspace) -> None:
    with workspace.lock:
        workspace.ledger.record.update(mode=TrackingMode.OFF)
        release(workspace)
        with workspace.synced():
            pass


def release(workspace: Workspace) -> None:
    """Unmount, or stop watching, and leave the recorded mode as it is."""
    workspace.release_files()
    if isinstance(workspace.tracker, MountTracker):
        workspace.tracker.detach()
    workspace.use(Tracker())


def _already_mounted(workspace: Workspace) -> TmfsError:
    return TmfsError(
        "ALREADY_MOUNTED",
        f"This workspace is already mounted at {workspace.path}.",
        "Run `tmfs unmount` first to track it another way.",
    )


def _mount(workspace: Workspace, mount_point: str, server: background.Starting | None) -> None:
    check_fuse()
    root, state = workspace.real_path, workspace.state
    if mount_point != root:
        _prepare_mount_point(root, mount_point)
    locks = [file for file in processes.open_files(root) if file.locked]
    if locks and mount_point == root:
        holders = ", ".join(sorted({processes.describe(file.pid) for file in locks}))
        raise TmfsError(
            "WORKSPACE_LOCKED",
            f"{holders} holds a file lock in {root}. Locks do not cross the mount, so the file could be corrupted.",
            "Stop that program, mount, and start it again.",
            sorted({file.path for file in locks}),
        )
    launch = workspace.launch_at(mount_point)
    server = server or spawn_server(state, workspace.lock, workspace.name)
    server.begin(msgspec.to_builtins(launch))
    tracker = MountTracker(state.server_socket(workspace.name), state.project, workspace.name)
    os.close(tracker.root)
    workspace.use(tracker)


def _prepare_mount_point(root: str, mount_point: str) -> None:
    if within(mount_point, root) or within(root, mount_point):
        cause = f"{mount_point} and the workspace {root} lie one inside the other."
    elif os.path.lexists(mount_point) and (not os.path.isdir(mount_point) or os.listdir(mount_point)):
        cause = f"{mount_point} is not an empty directory, and mounting there would hide what it holds."
    elif os.path.ismount(mount_point):
        cause = f"Something is already mounted at {mount_point}."
    else:
        os.makedirs(mount_point, exist_ok=True)
        return
    raise TmfsError("BAD_MOUNT_POINT", cause, "Give --at a new or empty directory outside the workspace.")
