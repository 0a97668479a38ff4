"""Merging into a plan the changes that were made in another workspace."""

from collections.abc import Iterator

from tmfs.agents.authors import Authors
from tmfs.paths import ancestors, in_git_directory, within
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.merge import Merger
from tmfs.restore.plan import Plan
from tmfs.restore.verdicts import (
    FORCE,
    AlreadyOut,
    Conflict,
    Finish,
    Left,
    Obstacle,
    PutBack,
    Verdict,
    replacing,
)
from tmfs.restore.versions import Unknown, Version, is_directory, same
from tmfs.settings import PreservedPaths
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Kind
from tmfs.store.trees import Change


def merge_in(plan: Plan, merger: Merger, mode: Mode, preserved: PreservedPaths) -> None:
    assert plan.selection.incoming is not None
    (old, new), named = plan.selection.incoming, plan.selection.paths or (b"",)
    for path, before, after in _changes(plan.workspace.engine, old.tree, new.tree):
        if any(within(path, each) for each in named) and not isinstance(plan.verdicts.get(path), Conflict):
            base, theirs = plan.past.of_entry(before), plan.past.of_entry(after)
            if not same(plan.outcome_at(path), theirs):
                plan.verdicts[path] = _verdict(plan, merger, mode, path, base, theirs)
    if plan.selection.merged is not None and new.workspace != plan.workspace.name:
        for path in _ignored_written(plan, preserved):
            plan.verdicts[path] = Left(path, f"ignored, so it stays in {plan.selection.what}", None)


def _verdict(plan: Plan, merger: Merger, mode: Mode, path: bytes, base: Version, theirs: Version) -> Verdict:
    ours = plan.outcome_at(path)
    if same(ours, base) or (is_directory(ours) and theirs is None) or isinstance(theirs, Unknown):
        return _put(plan, path, theirs)
    merged, why = merger.merge(base, ours, theirs), _changed_here(plan, path)
    failure = merged if isinstance(merged, Unknown) else None
    if plan.options.preserve_hand_edits:
        return Left(path, why, FORCE if failure else Finish())
    if mode is Mode.FORCE or (failure and mode.forces) or isinstance(ours, Unknown):
        return _put(plan, path, theirs)
    if mode is Mode.SAFE:
        return Conflict(path, Obstacle.DRIFT, why, not failure, ours, theirs)
    if failure:
        return Conflict(path, Obstacle.MERGE, f"{failure.reason}; {why}", False, ours, theirs)
    verdict = _put(plan, path, merged)
    return verdict._replace(merged=True) if isinstance(verdict, PutBack) else verdict


def _put(plan: Plan, path: bytes, version: Version) -> Verdict:
    """It records no reversal, so the restore's write is a change of its own."""
    live = plan.past.live(path)
    return AlreadyOut(path) if same(live, version) else replacing(path, live, version)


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


def _ignored_written(plan: Plan, preserved: PreservedPaths) -> set[bytes]:
    """The topmost ignored paths that were written in the fork and are worth keeping."""
    head, found = plan.selection.target, set()
    for path in plan.workspace.ledger.of(head.workspace).writes.paths():
        if not in_git_directory(path) and path not in preserved:
            found.update([p for p in (path, *ancestors(path)) if plan.past.is_ignored_in(head.tree, p)][-1:])
    return found
