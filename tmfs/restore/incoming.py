"""Merging into a plan the changes that were made in another workspace."""

from collections.abc import Iterator

from tmfs.agents.authors import Authors
from tmfs.paths import within
from tmfs.restore.merge import Merger
from tmfs.restore.past import Unknown, version_of
from tmfs.restore.plan import DRIFT, MERGE_CONFLICT, Conflict, Plan
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Kind
from tmfs.store.trees import Change


def merge_incoming(plan: Plan, merger: Merger, old: bytes, new: bytes) -> None:
    options = plan.options
    for path, before, after in _changes(plan.workspace.engine, old, new):
        if path in plan.conflicts or not any(within(path, selected) for selected in plan.aim.paths):
            continue
        base, ours, theirs = version_of(before), plan.outcome_at(path), version_of(after)
        if ours == theirs:
            continue
        both = ours != base and not (
            ours and not isinstance(ours, Unknown) and ours.is_directory and theirs is None
        )
        if both and options.preserve_hand_edits:
            plan.left[path] = _changed_here(plan, path)
        elif (
            ours == base
            or options.mode == "force"
            or isinstance(ours, Unknown)
            or isinstance(theirs, Unknown)
        ):
            plan.want(path, theirs)
        elif both and options.mode == "safe":
            plan.conflicts[path] = Conflict(DRIFT, _changed_here(plan, path))
        elif isinstance(merged := merger.merge(base, ours, theirs), Unknown):
            plan.conflicts[path] = Conflict(MERGE_CONFLICT, f"{merged.reason}; {_changed_here(plan, path)}")
        else:
            plan.want(path, merged)


def _changes(engine: Engine, old: bytes, new: bytes) -> Iterator[Change]:
    """Ignored files do not travel. What is no longer ignored counts as new."""
    for change in trees.diff(engine, old, new):
        if change.after and change.after.kind is Kind.IGNORED:
            continue
        if not change.before or change.before.kind is not Kind.IGNORED:
            yield change
        elif entry := trees.lookup(engine, new, change.path):
            yield change._replace(before=None)
            if entry.is_directory:
                yield from (c for c in trees.diff(engine, None, entry.id, change.path) if not c.is_left_out)


def _changed_here(plan: Plan, path: bytes) -> str:
    rows = plan.workspace.ledger.writes.newest_under(path, 1)
    return "changed here too" + (f", by {Authors(plan.workspace.ledger).describe(rows[0])}" if rows else "")
