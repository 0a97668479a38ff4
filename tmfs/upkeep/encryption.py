"""Encrypting a history that was plain. Each step can be cut short, and is taken up again at the next start."""

import glob
import os
import shutil
from contextlib import suppress

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger import catalog
from tmfs.ledger.events import Before, Was
from tmfs.state import MAIN
from tmfs.store.engines import open_engine
from tmfs.store.entry import Entry
from tmfs.store.trees import Change, Copier
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace


def migrate(project: Project) -> bool:
    """True if the project must be opened anew. It waits for a start at which nothing is mounted."""
    wanted, workspaces = project.wanted_keys, list(project.workspaces.values())
    if wanted == project.keys or any(workspace.tracker.mount for workspace in workspaces):
        _remove_plain_copies(project)
        return False
    for workspace in workspaces:
        with Workspace.synced(workspace):  # empties its spool, and mounts no fork
            pass
    if wanted.quarantine and not project.keys.quarantine:
        project.quarantine.seal_all()
        project.database.run("UPDATE project SET quarantine_sealed = 1")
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
        catalog.rewrite(project.state.catalog, project.workspaces[MAIN].checkpoints.all())
        shutil.rmtree(project.state.store, ignore_errors=True)
    for ending in ("-wal", "-shm", "") if project.keys.state else ():
        with suppress(FileNotFoundError):
            os.unlink(project.state.ledger + ending)


class _Sealer(Copier):
    """What was damaged stays damaged, under a name that says nothing, and does not stop the rest."""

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
    database, sealed = project.database, open_engine("sealed", project.state, key)
    sealed.prepare()
    copier = _Sealer(project.engine, sealed)

    def entry(old: Entry | None) -> Entry | None:
        return old._replace(id=copier.file(old.id)) if old and old.has_content else old

    def steps(encoded: bytes) -> bytes:
        changes = msgspec.msgpack.decode(encoded, type=list[Change])
        return msgspec.msgpack.encode([Change(c.path, entry(c.before), entry(c.after)) for c in changes])

    def before(encoded: bytes) -> bytes:
        old = msgspec.msgpack.decode(encoded, type=Before)
        stored = old.was is Was.STORED
        return (
            msgspec.msgpack.encode(msgspec.structs.replace(old, data=copier.file(old.data)))
            if stored
            else encoded
        )

    columns = (
        ("checkpoints", "tree", copier.tree),
        ("workspaces", "tree", copier.tree),
        ("workspaces", "lower", copier.tree),
        ("restores", "steps", steps),
        ("writes", "before", before),
    )
    with database.transaction():
        for table, column, convert in columns:
            for row, old in database.run(
                f"SELECT rowid, {column} FROM {table} WHERE length({column})"
            ).fetchall():
                if (new := convert(old)) != old:
                    database.run(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", new, row)
            sealed.flush()
        database.run(
            "UPDATE checkpoints SET git_commit = NULL; DELETE FROM plans; UPDATE project SET engine = 'sealed'"
        )
