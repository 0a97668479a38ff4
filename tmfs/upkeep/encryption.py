"""Encrypting a history that was plain. Each step can be cut short, and is taken up again at the next start."""

import functools
import glob
import os
import shutil
from contextlib import suppress

from tmfs.errors import TmfsError
from tmfs.git import lending
from tmfs.ledger import catalog
from tmfs.store.engines import open_engine
from tmfs.store.trees import Copier
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces


def migrate(project: Project, workspaces: Workspaces) -> bool:
    """Encrypt what the settings ask for, unless something is mounted. True if the project must be opened anew."""
    wanted = project.wanted_keys
    # An interrupted restore knows its files by the hashes of the plain store, so it has to end first.
    is_busy = project.ledger.restores.unfinished_anywhere() or any(each.tracker.mount for each in workspaces)
    if wanted == project.keys or is_busy:
        _remove_plain_copies(project)
        return False
    workspaces.take_pending_writes()
    if wanted.quarantine and not project.keys.quarantine:
        project.quarantine.seal_all()
        project.ledger.project.mark_quarantine_sealed()
    if wanted.store and not project.keys.store:
        _seal_store(project, wanted.store)
    if wanted.state and not project.keys.state:
        for log in glob.glob(glob.escape(project.state.log) + "*"):
            os.truncate(log, 0)
        project.database.write_sealed_copy(wanted.state)
    for workspace in workspaces:
        workspace.close()
    project.database.close()
    return True


def _remove_plain_copies(project: Project) -> None:
    if project.keys.store and os.path.exists(project.state.store):
        catalog.rewrite(project.state.catalog, project.ledger.checkpoints.all())
        shutil.rmtree(project.state.vault, ignore_errors=True)
        for row in project.ledger.workspaces.all():
            lending.give_back(project.state.upper(row.name))
        shutil.rmtree(project.state.store, ignore_errors=True)
    for ending in ("-wal", "-shm", "") if project.keys.state else ():
        with suppress(FileNotFoundError):
            os.unlink(project.state.ledger + ending)


class _Sealer(Copier):
    """Copies objects to the sealed store. A damaged one gets a random id, so it does not stop the rest."""

    def tree(self, id: bytes) -> bytes:
        try:
            return super().tree(id)
        except TmfsError:
            return os.urandom(32)

    def file(self, id: bytes) -> bytes:
        try:
            return super().file(id)
        except TmfsError:
            return os.urandom(32)


def _seal_store(project: Project, key: bytes) -> None:
    """Every object gets a new name, so the ledger's references change in one transaction."""
    sealed = open_engine("sealed", project.state, key)
    sealed.prepare()
    copier = _Sealer(project.engine, sealed)
    with project.ledger.transaction():
        project.ledger.maintenance.move_to_engine(sealed.name, copier.tree, copier.file)
        project.ledger.git.convert_kept_values(functools.partial(project.vault.copy_to, sealed))
        sealed.flush()
