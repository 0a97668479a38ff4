"""Merging into a plan the changes that were made in another workspace."""

from collections.abc import Iterator

from tmfs.agents.authors import Authors
from tmfs.paths import ancestors, in_git_directory, within
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner import databases
from tmfs.restore.planner.merge import Merger
from tmfs.restore.planner.verdicts import (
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
from tmfs.restore.planning.branch_names import Names, merged_path, renames_in
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.versions import File, Unknown, Version, is_directory, same
from tmfs.settings import PreservedPaths
from tmfs.store import trees
from tmfs.store.entry import Kind

_DATABASE_FILES = (b"", databases.WAL, databases.JOURNAL)


def merge_in(plan: Plan, merger: Merger, mode: Mode, preserved: PreservedPaths) -> None:
    _Incoming(plan, merger, mode).merge()
    if plan.selection.merged is not None and plan.selection.target.workspace != plan.workspace.name:
        for path in _ignored_written(plan, preserved):
            plan.verdicts.setdefault(path, Left(path, f"ignored, so it stays in {plan.selection.what}", None))


class _Incoming:
    """A three-way merge of trees. A *common* path is a file's path in the checkpoint where the sides parted."""

    def __init__(self, plan: Plan, merger: Merger, mode: Mode) -> None:
        assert plan.selection.incoming is not None
        self._plan, self._merger, self._mode = plan, merger, mode
        self._old, self._new = plan.selection.incoming
        self._ours, self._theirs = self._names() if plan.selection.work is None else (Names({}), Names({}))

    def _names(self) -> tuple[Names, Names]:
        """A rename is followed unless the other side has used its new name too."""
        past, ledger, old, new = self._plan.past, self._plan.workspace.ledger, self._old, self._new
        if new.workspace == ledger.workspace:  # two branches of one workspace share their writes
            return Names({}), Names({})

        def was_there(path: bytes) -> bool:
            return self._in(old.tree, path) is not None

        here = dict(renames_in(ledger.writes.since(old.captured), was_there, lambda p: bool(past.live(p))))
        rows = ledger.of(new.workspace).writes.since(old.captured)
        there = dict(renames_in(rows, was_there, lambda path: self._in(new.tree, path) is not None))
        ours = Names({then: now for then, now in here.items() if self._in(new.tree, now) is None})
        theirs = Names({then: now for then, now in there.items() if past.live(ours.now(now)) is None})
        is_tangled = any(merged_path(path, ours, theirs) is None for path in theirs.renames)
        return (Names({}), Names({})) if is_tangled else (ours, theirs)

    def _in(self, tree: bytes, path: bytes) -> Version:
        """Ignored files do not travel."""
        return None if self._plan.past.is_ignored_in(tree, path) else self._plan.past.in_tree(tree, path)

    def merge(self) -> None:
        plan, named = self._plan, self._plan.selection.paths or (b"",)
        changed = sorted({self._theirs.common(path) for path in self._changed_paths()})
        mains = {main for path in changed if self._is_database(main := databases.main_file(path) or path)}
        for common in sorted({*mains, *(path for path in changed if databases.main_file(path) not in mains)}):
            path = self._ours.now(common)
            if any(within(path, each) for each in named) and not isinstance(
                plan.verdicts.get(path), Conflict
            ):
                (self._merge_database if common in mains else self._merge_file)(common)

    def _changed_paths(self) -> Iterator[bytes]:
        """What is no longer ignored counts as new."""
        engine, new = self._plan.workspace.engine, self._new.tree
        for path, before, after in trees.diff(engine, self._old.tree, new):
            if after and after.kind is Kind.IGNORED:
                continue
            yield path
            if before and before.kind is Kind.IGNORED and (entry := trees.lookup(engine, new, path)):
                inside = trees.diff(engine, None, entry.id, path) if entry.is_directory else ()
                yield from (change.path for change in inside if not change.is_left_out)

    def _sides(self, common: bytes) -> tuple[Version, Version, Version]:
        base, theirs = self._in(self._old.tree, common), self._in(self._new.tree, self._theirs.now(common))
        return base, self._plan.outcome_at(self._ours.now(common)), theirs

    def _merge_file(self, common: bytes) -> None:
        base, ours, theirs = self._sides(common)
        path, is_renamed = (
            self._ours.now(common),
            common in self._theirs.renames and common not in self._ours.renames,
        )
        if same(ours, theirs) or same(base, theirs):
            if is_renamed and isinstance(ours, File):
                self._put(common, ours)
        elif same(ours, base) or (is_directory(ours) and theirs is None) or isinstance(theirs, Unknown):
            self._put(common, theirs)
        elif isinstance(merged := self._merger.merge(base, ours, theirs), Unknown):
            if self._goes_ahead(path, merged, ours, theirs):
                self._put(common, theirs)
        elif self._goes_ahead(path, None, ours, theirs):
            self._put(common, theirs if self._mode is Mode.FORCE else merged, merged=True)

    def _is_database(self, main: bytes) -> bool:
        """One with no side file anywhere is an ordinary binary file."""
        has_sides = any(any(self._sides(main + ending)) for ending in databases.SIDE_FILES)
        return has_sides and any(map(databases.is_database, self._sides(main)))

    def _merge_database(self, main: bytes) -> None:
        sides = {ending: self._sides(main + ending) for ending in _DATABASE_FILES}
        base, ours, theirs = ({ending: each[side] for ending, each in sides.items()} for side in range(3))
        if databases.same_rows(base, theirs) or databases.same_rows(ours, theirs):
            return
        is_untouched = databases.same_rows(base, ours) or all(same(base[e], ours[e]) for e in _DATABASE_FILES)
        failure, unit = Unknown("a database, which cannot be merged"), self._ours.now(main)
        if is_untouched or self._goes_ahead(unit, failure, ours[b""], theirs[b""]):
            for ending, version in (theirs | {databases.INDEX: None}).items():
                self._put(main + ending, version, unit=unit)

    def _goes_ahead(self, path: bytes, failure: Unknown | None, ours: Version, theirs: Version) -> bool:
        """Both sides have changed a path. Unless the mode lets the merge go on, this gives it its verdict."""
        plan, mode, why = self._plan, self._mode, _changed_here(self._plan, path)
        if plan.options.preserve_hand_edits:
            plan.verdicts[path] = Left(path, why, FORCE if failure else Finish())
        elif mode.forces or isinstance(ours, Unknown) or (mode is Mode.MERGE and not failure):
            return True
        elif failure and mode is Mode.MERGE:
            plan.verdicts[path] = Conflict(
                path, Obstacle.MERGE, f"{failure.reason}; {why}", False, ours, theirs
            )
        else:
            plan.verdicts[path] = Conflict(path, Obstacle.DRIFT, why, not failure, ours, theirs)
        return False

    def _put(
        self, common: bytes, version: Version, *, merged: bool = False, unit: bytes | None = None
    ) -> None:
        """It records no reversal, so the restore's write is a change of its own."""
        path, destination = self._ours.now(common), merged_path(common, self._ours, self._theirs)
        live = self._plan.past.live(path)
        moves = common in self._theirs.renames and common not in self._ours.renames and bool(live and version)
        is_intact = same(live, version)
        verdict: Verdict = AlreadyOut(path) if is_intact and not moves else replacing(path, live, version)
        if isinstance(verdict, PutBack):
            verdict = verdict._replace(
                destination=destination or path,
                moves=moves,
                is_rename=moves and is_intact,
                merged=merged,
                unit=unit,
                is_database=unit is not None,
            )
        self._plan.verdicts[path] = verdict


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
