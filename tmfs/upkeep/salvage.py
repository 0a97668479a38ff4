"""Going on after damage to the ledger. The checkpoints' files survive it; who wrote what does not."""

import glob
import logging
import os
import tempfile

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger import catalog
from tmfs.ledger.checkpoints import NOWHERE, Checkpoint, CheckpointKind
from tmfs.state import State
from tmfs.system import mounts
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)

CODE = "LEDGER_DAMAGED"


def damaged(problem: object) -> TmfsError:
    return TmfsError(
        CODE,
        f"The ledger is damaged ({problem}). Your files are intact.",
        "`tmfs fsck --repair` sets it aside, and starts a new one that has the checkpoints but no authors.",
    )


def set_aside(state: State) -> str:
    """Unmount, and move away the ledger and the kept files that only it can name. Returns where they are."""
    for mount in mounts.tmfs_mounts():
        if mount.project == state.project:
            mounts.detach(mount.path)
    aside = tempfile.mkdtemp(prefix="damaged-", dir=state.directory)
    # The database goes last, so that this can be cut short and run again.
    for path in (
        state.quarantine,
        *sorted(glob.glob(f"{glob.escape(state.directory)}/ledger.*"), reverse=True),
    ):
        if os.path.exists(path):
            os.rename(path, f"{aside}/{os.path.basename(path)}")
    return aside


def take_missing_checkpoints(workspace: Workspace) -> None:
    """Add the checkpoints that the catalog lists and the ledger has lost.

    This must run at the start, before their ids are reused or their objects collected.
    """
    first, nothing = workspace.ledger.checkpoints.next_id(), msgspec.msgpack.encode({})
    if not (missing := [each for each in catalog.read(workspace.state.catalog) if each.id >= first]):
        return
    log.warning("the ledger had lost %d checkpoints, which are back without their authors", len(missing))
    with workspace.ledger.transaction():
        for id, time, tree, branch in missing:
            parent = workspace.ledger.checkpoints.head_of(branch)
            commit = workspace.engine.commit(tree, None, "salvaged", time)
            facts = (time, tree, commit, nothing, 0, workspace.count_changes(parent, tree), nothing)
            workspace.add_checkpoint(
                Checkpoint(
                    id,
                    NOWHERE,
                    branch,
                    parent.id if parent else None,
                    CheckpointKind.SALVAGED,
                    *facts,
                    None,
                    None,
                    None,
                )
            )
        workspace.engine.flush()
