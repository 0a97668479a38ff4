"""Removing checkpoints, ledger rows and kept files, and then whatever only they referred to.

The ledger changes first, in one transaction. Files go afterwards, so a crash leaves only garbage.
"""

import shutil
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from tmfs.ledger import catalog
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.events import Before, Was
from tmfs.ledger.workspaces import all_workspaces
from tmfs.state import MAIN
from tmfs.store.engine import Roots
from tmfs.store.trees import Change
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

RECENT_RESCUE_SECONDS = 7 * 24 * 3600
# The file server names a kept file in the spool this soon after it last wrote to it, at the latest.
_UNRECORDED_SECONDS = 5
_EVICTED = msgspec.msgpack.encode(Before(Was.LOST, data=b"pruned from the quarantine"))
_decode_before = msgspec.msgpack.Decoder(Before).decode


class Removal(NamedTuple):
    checkpoints: list[Checkpoint]
    # By workspace, the last ledger row to go.
    horizons: dict[str, int]
    # Kept files go, oldest first, until the rest take no more than this.
    quarantine_bytes: int | None = None


class Survey:
    """A project's checkpoints, and which of them must stay. Use it under the project's lock."""

    def __init__(self, project: Project) -> None:
        database = project.database
        self.checkpoints = project.workspaces[MAIN].checkpoints.all()
        self._by_id = {checkpoint.id: checkpoint for checkpoint in self.checkpoints}
        self._live = [row for row in all_workspaces(database) if row.dropped is None]
        recent = time.time() - RECENT_RESCUE_SECONDS
        # Those that an undo or a redo may start from. They need the ledger's rows from then on.
        self._in_use = {
            *(row.cursor for row in self._live),
            *(c.id for c in self.checkpoints if c.kind == "rescue" and c.time > recent),
            *database.all(int, "SELECT opening FROM turns WHERE outcome = 'running'"),
            *database.all(int, "SELECT rescue FROM restores WHERE state NOT IN ('done', 'failed')"),
        }
        forks = {row.name for row in self._live}
        self._pinned = {
            *self._in_use,
            *(row.base for row in self._live),
            *(
                c.id
                for c in self.checkpoints
                if c.label or (c.kind == "fork" and c.workspace == c.branch in forks)
            ),
            *database.all(int, "SELECT checkpoint FROM effects WHERE status IN ('unresolved', 'unknown')"),
        }
        heads = {c.branch: c.id for c in self.checkpoints}
        # Where a branch ends, began or was last adopted. Merging it needs all three.
        self._of_branches = {
            *heads.values(),
            *(c.parent for c in self.checkpoints if c.kind == "fork"),
            *{self._by_id[c.merged].branch: c.merged for c in self.checkpoints if c.merged}.values(),
        }

    def removable(
        self, keep: int = 0, chosen: Callable[[Checkpoint], bool] = lambda _: True
    ) -> list[Checkpoint]:
        """Oldest first. A turn that keeps any of the newest checkpoints keeps its opening one, to be undone by."""
        newest = self.checkpoints[-keep:] if keep else []
        staying, turns = (
            {*self._pinned, *self._of_branches, *(c.id for c in newest)},
            {c.turn for c in newest},
        )
        return [
            c
            for c in self.checkpoints
            if c.id not in staying and not (c.kind == "turn-start" and c.turn in turns) and chosen(c)
        ]

    def abandoned(self) -> list[Checkpoint]:
        """Those that no workspace's present state came from."""
        reached = {row.cursor for row in self._live}
        for checkpoint in reversed(self.checkpoints):
            if checkpoint.id in reached:
                reached |= {checkpoint.parent, checkpoint.merged}
        return [c for c in self.checkpoints if c.id not in reached and c.id not in self._pinned]

    def horizons(self, going: list[Checkpoint]) -> dict[str, int]:
        """The rows that lead up to the oldest checkpoint that stays for its own sake go too."""
        gone, passed, horizons = {c.id for c in going}, set(), dict[str, int]()
        for checkpoint in self.checkpoints:
            landmark = checkpoint.id in self._pinned or checkpoint.id in self._of_branches
            if checkpoint.id in gone:
                passed.add(checkpoint.workspace)
            elif checkpoint.id in self._in_use or not landmark:
                horizons.setdefault(
                    checkpoint.workspace, checkpoint.captured * (checkpoint.workspace in passed)
                )
        return horizons

    def horizons_before(self, moment: float) -> dict[str, int]:
        horizons, stopped = {}, set()
        for checkpoint in self.checkpoints:
            if checkpoint.time < moment and checkpoint.workspace not in stopped:
                horizons[checkpoint.workspace] = checkpoint.captured
            if checkpoint.id in self._in_use:
                stopped.add(checkpoint.workspace)
        return horizons


def remove(project: Project, removal: Removal, *, repack: bool = False) -> None:
    """Call under the project's lock, outside any transaction."""
    database, workspaces, began = project.database, list(project.workspaces.values()), time.time()
    for workspace in workspaces:
        with Workspace.synced(workspace):  # the spool refers to objects and kept files too
            pass
    with database.transaction():
        kept_before = {before.data for _, before in _references(project) if before.is_quarantined}
        _remove_checkpoints(project, removal.checkpoints)
        _remove_rows(project, removal.horizons)
        if removal.quarantine_bytes is not None:
            _evict(project, removal.quarantine_bytes)
        database.run("UPDATE project SET tidied = 0")
    kept = {before.data for _, before in _references(project) if before.is_quarantined}
    for name, status in project.quarantine.contents().items():
        if name not in kept and (name in kept_before or status.st_ctime < began - _UNRECORDED_SECONDS):
            project.quarantine.discard(name, status.st_size)
    if mirror := workspaces[0].mirror():
        mirror.remove(removal.checkpoints)
    for workspace in workspaces:
        workspace.tracker.pruned()
        with Workspace.synced(workspace):  # so that `.tm/` has stopped showing what goes next
            pass
    project.engine.collect(_roots(project), repack=repack)
    catalog.rewrite(project.state.catalog, workspaces[0].checkpoints.all())
    _remove_dropped_forks(project)
    database.run("UPDATE project SET tidied = ?", time.time())
    database.run("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
    project.measured = None


def _references(project: Project) -> Iterator[tuple[int, Before]]:
    """The rows that hold content elsewhere, oldest first."""
    marks = [msgspec.msgpack.encode(Before(was))[1:2] for was in (Was.STORED, Was.KEPT, Was.PATCHED)]
    sql = "SELECT id, before FROM writes WHERE substr(before, 2, 1) IN (?, ?, ?) ORDER BY id"
    return ((id, _decode_before(before)) for id, before in project.database.run(sql, *marks))


def _remove_checkpoints(project: Project, going: list[Checkpoint]) -> None:
    """Their children are joined to the nearest ancestor that stays."""
    database = project.database
    for checkpoint in sorted(going, reverse=True):
        database.run(
            "UPDATE checkpoints SET merged = coalesce(merged, ?) WHERE parent = ?",
            checkpoint.merged,
            checkpoint.id,
        )
    heirs: dict[int | None, int | None] = {}
    for checkpoint in sorted(going):
        heirs[checkpoint.id] = heirs.get(checkpoint.parent, checkpoint.parent)
    for id, parent, merged in database.run("SELECT id, parent, merged FROM checkpoints").fetchall():
        if id not in heirs and (parent in heirs or merged in heirs):
            sql = "UPDATE checkpoints SET parent = ?, merged = ? WHERE id = ?"
            database.run(sql, heirs.get(parent, parent), heirs.get(merged, merged), id)
    database.run_many("DELETE FROM checkpoints WHERE id = ?", [(id,) for id in heirs])
    database.run_many("DELETE FROM effects WHERE checkpoint = ?", [(id,) for id in heirs])


def _remove_rows(project: Project, horizons: dict[str, int]) -> None:
    database = project.database
    for name, horizon in horizons.items():
        database.run("DELETE FROM writes WHERE id <= ? AND +workspace = ?", horizon, name)
        database.run("UPDATE workspaces SET horizon = max(horizon, ?) WHERE name = ?", horizon, name)
    database.run(
        """DELETE FROM writes WHERE workspace IN (SELECT name FROM workspaces WHERE dropped IS NOT NULL)
            AND workspace NOT IN (SELECT workspace FROM checkpoints);
        DELETE FROM turns WHERE outcome != 'running'
            AND id NOT IN (SELECT turn FROM checkpoints WHERE turn IS NOT NULL)
            AND id NOT IN (SELECT turn FROM writes WHERE turn IS NOT NULL)
            AND id NOT IN (SELECT turn FROM calls WHERE outcome = 'running')
            AND id NOT IN (SELECT coalesce(turn, 0) FROM positions
                WHERE id IN (SELECT max(id) FROM positions GROUP BY timeline));
        DELETE FROM calls WHERE turn NOT IN (SELECT id FROM turns);
        DELETE FROM restores WHERE state IN ('done', 'failed') AND rescue NOT IN (SELECT id FROM checkpoints)
            AND id NOT IN (SELECT restore FROM writes WHERE restore IS NOT NULL);
        DELETE FROM writers WHERE id NOT IN (SELECT writer FROM writes WHERE writer IS NOT NULL);
        DELETE FROM plans"""
    )


def _evict(project: Project, most_bytes: int) -> None:
    kept = [(id, before.size) for id, before in _references(project) if before.was is Was.KEPT]
    excess = sum(size for _, size in kept) - most_bytes
    for id, size in kept:
        if excess <= 0:
            break
        project.database.run("UPDATE writes SET before = ? WHERE id = ?", _EVICTED, id)
        excess -= size


def _roots(project: Project) -> Roots:
    checkpoints, rows = project.workspaces[MAIN].checkpoints.all(), all_workspaces(project.database)
    trees = {c.tree for c in checkpoints} | {
        t for r in rows if r.dropped is None for t in (r.tree, r.lower) if t
    }
    stored = {before.data for _, before in _references(project) if before.was is Was.STORED}
    for steps in project.database.all(bytes, "SELECT steps FROM restores WHERE length(steps)"):
        changes = msgspec.msgpack.decode(steps, type=list[Change])
        stored |= {entry.id for c in changes for entry in (c.before, c.after) if entry and entry.has_content}
    return Roots(trees, stored, {f"checkpoints/{c.name}": c.git_commit for c in checkpoints if c.git_commit})


def _remove_dropped_forks(project: Project) -> None:
    sql = """SELECT name FROM workspaces WHERE dropped IS NOT NULL AND name NOT IN (SELECT workspace FROM checkpoints)
        AND name NOT IN (SELECT parent FROM workspaces WHERE parent IS NOT NULL)"""
    while names := project.database.all(str, sql):
        for name in names:
            shutil.rmtree(project.state.of_workspace(name), ignore_errors=True)
            project.database.run("DELETE FROM workspaces WHERE name = ?", name)
