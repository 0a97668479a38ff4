"""Keeping storage bounded: by age in the background, and by quota before a checkpoint."""

import os
import time

from tmfs.capture.capturer import Snapshot
from tmfs.errors import TmfsError
from tmfs.git import vault
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.store import trees
from tmfs.store.entry import Kind
from tmfs.system import files
from tmfs.upkeep import pruning
from tmfs.upkeep.eviction import Room
from tmfs.upkeep.pruning import Removal, Survey
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces

# The newest checkpoints are kept whatever their age, so a project that was left alone still has some.
KEEP = 20
_INTERVAL_SECONDS = 6 * 3600
_RETRY_SECONDS = 60
_FULL, _ROOMY = 0.9, 0.6


def usage(project: Project) -> dict[str, tuple[int, int]]:
    """The number of bytes and files in each part of the state."""
    state = project.state
    parts = {
        "checkpoints": [project.engine.directory],
        "ledger": [project.database.path + ending for ending in ("", "-wal")],
        "quarantine": [state.quarantine],
        "forks": [os.path.dirname(state.of_workspace("any"))],
        "log": [state.log, state.log + ".old"],
    }
    measured = {name: list(map(files.disk_usage, paths)) for name, paths in parts.items()}
    measured["checkpoints"].append(vault.usage(state.vault))
    return {
        name: (sum(size for size, _ in each), sum(count for _, count in each))
        for name, each in measured.items()
    }


def used_bytes(project: Project) -> int:
    """The size of the history. Forks' working files do not count, since no prune could free them."""
    if project.measured is None:
        parts = usage(project)
        project.measured = parts["checkpoints"][0] - project.engine.bytes_written
    others = (project.database.path, project.state.quarantine)
    return project.measured + project.engine.bytes_written + sum(files.disk_usage(path)[0] for path in others)


def is_due(project: Project) -> bool:
    settings, since = project.settings, time.time() - project.ledger.project.tidied()
    ages = (settings.retention_max_age_ms, settings.ledger_max_age_ms, settings.tool_checkpoint_max_age_ms)
    if since > min(_INTERVAL_SECONDS, *(age / 1000 for age in ages if age), _INTERVAL_SECONDS):
        return True
    return (
        settings.auto_prune
        and since > _RETRY_SECONDS
        and (_disk_is_low(project) or _quarantine_is_full(project))
    )


def _disk_is_low(project: Project) -> bool:
    return files.free_space(project.state.directory) < project.settings.min_free_bytes


def _quarantine_is_full(project: Project) -> bool:
    return 0 < project.settings.max_quarantine_bytes * _FULL < project.quarantine.estimate()


def tidy(project: Project, workspaces: Workspaces) -> None:
    """Remove what has outlived its age limit, and make room if the disk or the quarantine is nearly full."""
    with project.lock:
        settings, survey, now = project.settings, Survey(project.ledger), time.time()
        pressed = settings.auto_prune and _disk_is_low(project)

        def is_old(checkpoint: Checkpoint) -> bool:
            ages = [
                settings.retention_max_age_ms,
                settings.tool_checkpoint_max_age_ms * (checkpoint.kind is CheckpointKind.CALL),
            ]
            return any(0 < age / 1000 < now - checkpoint.time for age in ages) or (
                pressed and checkpoint.kind is CheckpointKind.CALL
            )

        going = survey.removable(KEEP, is_old)
        horizons = (
            survey.horizons_before(now - settings.ledger_max_age_ms / 1000)
            if settings.ledger_max_age_ms
            else {}
        )
        rows = {row.name: row.horizon for row in project.ledger.workspaces.all()}
        horizons = {name: horizon for name, horizon in horizons.items() if horizon > rows.get(name, horizon)}
        full = settings.auto_prune and _quarantine_is_full(project)
        room = Room(settings.max_quarantine_bytes * _ROOMY, settings.max_quarantine_bytes) if full else Room()
        unfinished = not project.ledger.project.tidied()
        if going or horizons or full or unfinished or pruning.evictions(project, room):
            pruning.remove(project, workspaces, Removal(going, horizons, room))
        else:
            project.ledger.project.set_tidied(now)


def make_room(project: Project, workspaces: Workspaces) -> None:
    """Prune until one more checkpoint fits the quotas, or refuse. Restores skip this, so they always work."""
    project.check_settings()
    settings = project.settings
    if not (settings.max_snapshots or settings.max_storage_bytes):
        return
    for step in (_thin_calls, _halve_quarantine, *[_remove_oldest] * 8) if settings.auto_prune else ():
        if _excess(project) is None:
            return
        if removal := step(project, Survey(project.ledger)):
            pruning.remove(project, workspaces, removal, repack=bool(settings.max_storage_bytes))
    if excess := _excess(project):
        hint = "Run `tmfs storage` and `tmfs prune`, or raise that setting. Restores still work."
        raise TmfsError("STORAGE_QUOTA_EXCEEDED", f"No checkpoint was taken: {excess}.", hint)


def _surplus(project: Project) -> int:
    """How many checkpoints must go for one more to fit."""
    limit = project.settings.max_snapshots
    return max(0, project.ledger.checkpoints.count() - limit + 1) if limit else 0


def _is_too_large(project: Project) -> bool:
    limit = project.settings.max_storage_bytes
    return bool(limit) and used_bytes(project) >= limit


def _excess(project: Project) -> str | None:
    if _surplus(project):
        return f"there are already maxSnapshots, {project.settings.max_snapshots:,}"
    return (
        f"the history takes maxStorageBytes, {project.settings.max_storage_bytes:,}"
        if _is_too_large(project)
        else None
    )


def _thin_calls(project: Project, survey: Survey) -> Removal | None:
    going = survey.removable(chosen=lambda checkpoint: checkpoint.kind is CheckpointKind.CALL)
    return Removal(going, {}) if going else None


def _halve_quarantine(project: Project, survey: Survey) -> Removal | None:
    most = project.settings.max_storage_bytes // 2
    too_full = _is_too_large(project) and project.quarantine.measure() > most
    return Removal([], {}, Room(most, most)) if too_full else None


def _remove_oldest(project: Project, survey: Survey) -> Removal | None:
    # The last turn stays, so that making room for a checkpoint never takes away the latest undo.
    candidates = survey.removable(1)
    going = candidates[: max(_surplus(project), (len(candidates) + 1) // 2 * _is_too_large(project))]
    return Removal(going, survey.horizons(going)) if going else None


def check_complete(project: Project, snapshot: Snapshot) -> None:
    """Refuse a snapshot that left files out for their size, unless the settings allow that."""
    entries = {path: trees.lookup(project.engine, snapshot.tree, path) for path in snapshot.incomplete}
    omitted = sorted(
        os.fsdecode(path) for path, entry in entries.items() if entry and entry.kind is Kind.OMITTED
    )
    if omitted and not project.settings.allow_partial_snapshots:
        raise TmfsError(
            "SNAPSHOT_SIZE_LIMIT",
            f"No checkpoint was taken: {omitted[0]!r} is over maxSnapshotFileBytes, or does not fit in maxSnapshotBytes.",
            "Have Git ignore it, raise the limit, or run `tmfs config allowPartialSnapshots true`.",
            omitted,
        )
