"""Making forks, and dropping them."""

import os
import shutil
import time
from contextlib import suppress

from tmfs.capture.capturer import Snapshot
from tmfs.capture.live_files import read_path
from tmfs.errors import TmfsError
from tmfs.git import fork_repositories, lending
from tmfs.git.repository import Repository
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.paths import ancestors, join, printable, split
from tmfs.settings import PreservedPaths
from tmfs.state import State
from tmfs.store import trees
from tmfs.store.entry import Entry, Kind
from tmfs.system import files, processes
from tmfs.workspace import mounting
from tmfs.workspace.fork import Fork, lenders_for, make_readable
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces
from tmfs.workspace.workspace import Workspace

# A fork's files are dated this much earlier, so that any edit shows to tools that compare whole seconds.
BACKDATED_SECONDS = 2


def create(
    project: Project, workspaces: Workspaces, workspace: Workspace, base: Checkpoint, name: str
) -> tuple[Fork, list[str]]:
    """Make a fork and mount it. Also returns notes for the user. Call under the project's lock."""
    ledger = workspace.ledger
    ledger.checkpoints.check_new_branch(name)
    mounting.check_fuse()
    parent = workspaces.get(base.workspace) or workspace
    make_readable(parent)
    _remove_directories(project.state, name)  # an earlier attempt may have been cut short
    server = mounting.spawn_server(project.state, project.lock, name)
    try:
        lower = trees.with_entries(project.engine, base.tree, _newly_ignored(parent, base, project.preserved))
        os.makedirs(upper := project.state.upper(name))
        os.chmod(upper, 0o755)
        created = time.time() - BACKDATED_SECONDS
        notes = create_repositories(parent, base, upper, lasting=project.keys.store is None)
        with ledger.transaction():
            position = ledger.writes.position()
            ledger.workspaces.add_fork(name, parent.name, base.id, lower, created, position)
            fork = workspaces.open_fork(name, parent)
            snapshot = Snapshot(lower, base.repositories, position, base.incomplete)
            fork.record_checkpoint(snapshot, CheckpointKind.FORK)
        mounting.start(fork, mounted=True, server=server)
    except BaseException:
        discard(project, workspaces, name)
        server.abandon()
        raise
    return fork, notes


def create_repositories(parent: Workspace, base: Checkpoint, upper: str, *, lasting: bool) -> list[str]:
    """Give the fork a repository for each that the checkpoint recorded. Returns notes on those that start empty."""
    notes, main = [], parent.main
    # A fork that is not `lasting` only borrows. With an encrypted store, no object may outlive the project's copy.
    for path, sources in lenders_for(parent, base, upper).items() if lasting else ():
        if not lending.secure(upper, path, sources, main.real_path, main.root):
            notes.append(
                f"The repository{_where(path)} is too large to copy to the state directory's file system. "
                "The fork borrows its objects, and needs them to stay."
            )
    for index, (path, lenders) in enumerate(lenders_for(parent, base, upper).items()):
        source, state = parent.capturer.repository(path), base.repositories[path]
        if problem := fork_repositories.create(source, state, upper, path, index, lenders):
            notes.append(f"The repository{_where(path)} starts empty: {problem}")
    for path in sorted({p for top in base.repositories for p in (top, *ancestors(top)) if p}, reverse=True):
        if entry := trees.lookup(parent.engine, base.tree, path):
            os.chmod(os.path.join(upper, os.fsdecode(path)), entry.mode or 0o755)
    return notes


def keep_commits(workspace: Workspace, fork: str) -> list[str]:
    """Copy the commits made in a fork to the workspace's repositories. Returns the refs that hold them."""
    state, rows, checkpoints = workspace.state, workspace.ledger.workspaces, workspace.ledger.checkpoints
    row, head = rows.find(fork), checkpoints.head_of(fork)
    if row is None or row.base is None or head is None:
        return []
    top = state.upper(fork) if row.dropped else state.fork_path(fork)
    began, prefix = checkpoints.get(row.base).repositories, f"{workspace.settings.ref_prefix}/forks/{fork}"
    kept = []
    for path in head.repositories:
        source, target = Repository(os.path.join(top, os.fsdecode(path))), workspace.capturer.repository(path)
        if target and os.path.lexists(f"{target.top}/.git"):
            references = fork_repositories.keep_commits(source, target, began.get(path), prefix)
            kept += [reference + _where(path) for reference in references]
        else:  # the project has no such repository, so they are kept where they are
            kept.append(printable(f"{source.top.rstrip('/')}/.git"))
    return kept


def _where(path: bytes) -> str:
    return f" in {printable(path)}" if path else ""


def _newly_ignored(parent: Workspace, base: Checkpoint, preserved: PreservedPaths) -> dict[bytes, Entry]:
    """The ignored paths that the parent has gained since the checkpoint, such as packages. The fork gets them too."""
    changes = list(trees.diff(parent.engine, base.tree, parent.capture().tree))
    same_rules = not any(split(change.path)[1] == b".gitignore" for change in changes)
    return {
        path: after
        for path, before, after in changes
        if before is None and after and after.kind is Kind.IGNORED and split(path)[1] != b".git"
        if same_rules or path in preserved
    }


def discard(project: Project, workspaces: Workspaces, name: str) -> None:
    """Remove every trace of a fork that was never handed over to the user."""
    if fork := workspaces.forget(name):
        if project.ledger.workspaces.find(name):  # its row may have been rolled back
            mounting.stop(fork)
        if first := fork.ledger.checkpoints.first():
            project.engine.unpublish(f"checkpoints/{first.name}")
    project.ledger.maintenance.remove_workspace(name)
    _remove_directories(project.state, name)


def _remove_directories(state: State, name: str) -> None:
    shutil.rmtree(state.of_workspace(name), ignore_errors=True)
    with suppress(OSError):
        os.rmdir(state.fork_path(name))


def prepare_drop(workspaces: Workspaces, fork: Fork, caller: int) -> None:
    """Refuse if the fork is in use. Otherwise mount it, since its files can be read only that way."""
    _check_unused(fork, workspaces.descendants(fork), caller)
    mounting.ensure(fork)


def drop(project: Project, workspaces: Workspaces, fork: Fork) -> Checkpoint:
    """Unmount a fork for good. Its last checkpoint, and what is left of its upper directory, hold all of it.

    Call `prepare_drop` first, under the same hold of the project's lock.
    """
    last = fork.checkpoint_if_changed(CheckpointKind.DROP)
    mounting.stop(fork)
    lending.borrow_directly(fork.upper, fork.lenders())
    with fork.ledger.transaction():
        fork.ledger.record.update(dropped=time.time())
        fork.ledger.stat_cache.clear()
    workspaces.forget(fork.name)
    with suppress(OSError):
        os.rmdir(fork.real_path)
    with files.opened(fork.upper, files.DIRECTORY) as upper:
        _thin(project, upper, b"", last.tree)
    return last


def _check_unused(fork: Fork, children: list[Fork], caller: int) -> None:
    inside = {*processes.working_in(fork.path), *(file.pid for file in processes.open_files(fork.path))}
    if children:
        cause, hint = (
            f"has forks of its own: {', '.join(child.name for child in children)}",
            "Drop those first.",
        )
    elif running := fork.ledger.turns.running_turns():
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


def _thin(project: Project, upper: int, directory: bytes, tree: bytes) -> None:
    """Remove from an upper directory what `tree` holds, and what is regenerable."""
    for name, is_directory in files.list_directory(upper, directory).items():
        path = join(directory, name)
        if (held := trees.lookup(project.engine, tree, path)) is None:
            continue
        with suppress(OSError):  # whatever cannot be removed stays
            if held.is_left_out and is_directory and path in project.preserved:
                shutil.rmtree(path, dir_fd=upper)
            elif held.is_directory and is_directory:
                _thin(project, upper, path, tree)
                os.rmdir(path, dir_fd=upper)
            elif (
                held.has_content
                and (reading := read_path(upper, path, project.engine.hash))
                and reading.entry == held
            ):
                os.unlink(path, dir_fd=upper)
