"""Removing checkpoints, ledger rows and kept files, and then whatever only they referred to.

The ledger changes first, in one transaction. Files go afterwards, so a crash leaves only garbage.
"""

import shutil
import time
from collections.abc import Callable
from typing import NamedTuple

from tmfs.ledger import catalog
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.events import Before, Was
from tmfs.ledger.ledger import Ledger
from tmfs.store.engine import Roots
from tmfs.system.fault_points import Point, reach
from tmfs.upkeep import eviction
from tmfs.upkeep.eviction import Room
from tmfs.workspace.private_files import PrivateFiles
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces

RECENT_RESCUE_SECONDS = 7 * 24 * 3600
# A kept file that no row names is left alone for this long, since its row may be on its way.
_UNRECORDED_SECONDS = 5


class Removal(NamedTuple):
    """What one prune removes."""

    checkpoints: list[Checkpoint]
    # By workspace, the last ledger row to go.
    horizons: dict[str, int]
    # Old dependencies always go. Other kept files go only to make this room.
    room: Room = Room()


class Survey:
    """A project's checkpoints, and which of them must stay. Use it under the project's lock."""

    def __init__(self, ledger: Ledger) -> None:
        self.checkpoints = ledger.checkpoints.all()
        self._by_id = {checkpoint.id: checkpoint for checkpoint in self.checkpoints}
        self._live = [row for row in ledger.workspaces.all() if row.dropped is None]
        recent = time.time() - RECENT_RESCUE_SECONDS
        # The checkpoints that an undo or a redo may start from. They need the ledger's rows from then on.
        self._in_use = {
            *(row.cursor for row in self._live),
            *(c.id for c in self.checkpoints if c.kind is CheckpointKind.RESCUE and c.time > recent),
            *(turn.opening for row in self._live for turn in ledger.of(row.name).turns.running_turns()),
            *(restore.rescue for restore in ledger.restores.unfinished_anywhere()),
        }
        forks = {row.name for row in self._live}
        self._pinned = {
            *self._in_use,
            *(row.base for row in self._live),
            *(
                c.id
                for c in self.checkpoints
                if c.label or (c.kind is CheckpointKind.FORK and c.workspace == c.branch in forks)
            ),
            *(effect.checkpoint for effect in ledger.effects.outstanding()),
        }
        heads = {c.branch: c.id for c in self.checkpoints}
        # Where a branch ends, began or was last adopted. Merging it needs all three.
        self._of_branches = {
            *heads.values(),
            *(c.parent for c in self.checkpoints if c.kind is CheckpointKind.FORK),
            *{self._by_id[c.merged].branch: c.merged for c in self.checkpoints if c.merged}.values(),
        }

    def removable(
        self, keep: int = 0, chosen: Callable[[Checkpoint], bool] = lambda _: True
    ) -> list[Checkpoint]:
        """The `chosen` checkpoints that may go while the newest `keep` stay, oldest first.

        If any of those newest is part of a turn, the turn's opening checkpoint stays, since undo needs it.
        """
        newest = self.checkpoints[-keep:] if keep else []
        staying, turns = (
            {*self._pinned, *self._of_branches, *(c.id for c in newest)},
            {c.turn for c in newest},
        )
        return [
            c
            for c in self.checkpoints
            if c.id not in staying
            and not (c.kind is CheckpointKind.TURN_START and c.turn in turns)
            and chosen(c)
        ]

    def abandoned(self) -> list[Checkpoint]:
        """The checkpoints that are not ancestors of any workspace's latest one."""
        reached = {row.cursor for row in self._live}
        for checkpoint in reversed(self.checkpoints):
            if checkpoint.id in reached:
                reached |= {checkpoint.parent, checkpoint.merged}
        return [c for c in self.checkpoints if c.id not in reached and c.id not in self._pinned]

    def horizons(self, going: list[Checkpoint]) -> dict[str, int]:
        """For each workspace, the last write that can go along with these checkpoints.

        Writes stay from the oldest remaining checkpoint on. One that remains only for a label, a fork or
        a branch does not count, since nothing is undone from there.
        """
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
        """For each workspace, the last write before `moment` that no undo or redo still needs."""
        horizons, stopped = {}, set()
        for checkpoint in self.checkpoints:
            if checkpoint.time < moment and checkpoint.workspace not in stopped:
                horizons[checkpoint.workspace] = checkpoint.captured
            if checkpoint.id in self._in_use:
                stopped.add(checkpoint.workspace)
        return horizons


def remove(project: Project, workspaces: Workspaces, removal: Removal, *, repack: bool = False) -> None:
    """Carry out a removal. Call under the project's lock, outside any transaction."""
    ledger, began = project.ledger, time.time()
    workspaces.take_pending_writes()  # the spool refers to objects and kept files too
    with ledger.transaction():
        kept_before = _quarantined(ledger)
        exposed = PrivateFiles(project).of_every_checkpoint()
        ledger.maintenance.remove_checkpoints(removal.checkpoints)
        ledger.exposures.remember(exposed)
        for name, horizon in removal.horizons.items():
            ledger.maintenance.remove_writes(name, horizon)
        ledger.git.remove_unreachable()
        ledger.maintenance.remove_unreferenced()
        for write, before in evictions(project, removal.room).items():
            ledger.maintenance.replace_before(write, before)
        ledger.project.set_tidied(0)
        reach(Point.ROWS_REMOVED)
    reach(Point.PRUNE_COMMITTED)
    kept = _quarantined(ledger)
    for kept_name, status in project.quarantine.contents().items():
        if kept_name not in kept and (
            kept_name in kept_before or status.st_ctime < began - _UNRECORDED_SECONDS
        ):
            project.quarantine.discard(kept_name)
    if mirror := workspaces.main.mirror():
        mirror.remove(removal.checkpoints)
    for workspace in workspaces:
        workspace.tracker.pruned()
    workspaces.take_pending_writes()  # this waits until `.tm/` has stopped showing what goes next
    roots = _roots(ledger)
    roots.files.update(project.vault.collect(ledger.git.kept_values()))
    reach(Point.BEFORE_COLLECT)
    project.engine.collect(roots, repack=repack)
    catalog.rewrite(project.state.catalog, ledger.checkpoints.all())
    reach(Point.COLLECTED)
    _remove_dropped_forks(project)
    ledger.project.set_tidied(time.time())
    ledger.maintenance.compact()
    project.measured = None


def _quarantined(ledger: Ledger) -> set[bytes]:
    """An interrupted restore needs the ranges that it overwrote, to be rolled back."""
    patches = {step.ranges for restore in ledger.restores.unfinished_anywhere() for step in restore.steps}
    return patches | {row.before.data for row in ledger.maintenance.references() if row.before.is_quarantined}


def evictions(project: Project, room: Room) -> dict[int, Before]:
    return eviction.choose(project.ledger, project.quarantine.sizes(), project.preserved, room, time.time())


def _roots(ledger: Ledger) -> Roots:
    checkpoints, rows = ledger.checkpoints.all(), ledger.workspaces.all()
    trees = {c.tree for c in checkpoints} | {
        t for r in rows if r.dropped is None for t in (r.tree, r.lower) if t
    }
    stored = {row.before.data for row in ledger.maintenance.references() if row.before.was is Was.STORED}
    return Roots(trees, stored, {f"checkpoints/{c.name}": c.git_commit for c in checkpoints if c.git_commit})


def _remove_dropped_forks(project: Project) -> None:
    while names := project.ledger.workspaces.unneeded():
        for name in names:
            shutil.rmtree(project.state.of_workspace(name), ignore_errors=True)
            project.ledger.maintenance.remove_workspace(name)
