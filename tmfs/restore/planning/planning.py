"""Making a plan: reading the ledger for the pure planner, then checking its verdicts against the live system."""

import functools
import os
import time
from contextlib import closing

import msgspec

from tmfs.agents.authors import Authors
from tmfs.agents.jobs import Job
from tmfs.errors import TmfsError
from tmfs.git.authorship import subcommand
from tmfs.git.ignore_rules import Rules
from tmfs.ledger.events import before_of, op_of
from tmfs.ledger.restores import Reversals
from tmfs.ledger.writes import Evidence, WriteRow
from tmfs.paths import ancestors, in_git_directory, join, split
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner import dependencies, planner
from tmfs.restore.planner.judge import Intent
from tmfs.restore.planner.merge import Merger
from tmfs.restore.planner.verdicts import AlreadyOut, PutBack, Remedy
from tmfs.restore.planning import directories, edits, guards, incoming, omissions, recover, repositories
from tmfs.restore.planning.plan import Options, Plan
from tmfs.restore.planning.refusals import force_overwrites_all
from tmfs.restore.selection import Selection
from tmfs.restore.versions.past import Past
from tmfs.restore.versions.versions import Unknown, is_directory, same
from tmfs.store import trees
from tmfs.store.entry import Kind
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

_IGNORE_FILE = b".gitignore"


def make_plan(
    project: Project, workspace: Workspace, selection: Selection, options: Options, jobs: list[Job]
) -> Plan:
    """Call under the project's lock. The plan takes `jobs` to have been stopped by the time it is carried out."""
    snapshot = workspace.capture()
    past = Past(workspace.ledger, workspace.engine, project.quarantine, workspace.root, snapshot.tree)
    plan = Plan(workspace, snapshot, past, selection, options)
    plan.jobs = jobs
    mode = options.mode
    if mode is Mode.FORCE and not force_overwrites_all(plan):
        mode = Mode.FORCE_CONFLICTS
    with closing(Merger(project.scratch)) as merger:
        if selection.work:
            _take_out(plan, project, merger, mode)
        if selection.edits:
            edits.merge_in(plan, merger, mode)
        if selection.incoming:
            incoming.merge_in(plan, merger, mode, project.preserved)
        if selection.recovery and not repositories.recover(plan, selection.recovery, project.scratch):
            recover.bring_back(plan, selection.recovery)
    guards.check_side_files(plan)
    guards.check_open_files(plan)
    if selection.work:
        repositories.take_back(plan, project.scratch)
    directories.make_consistent(plan, project.preserved)
    omissions.name_stale_dependencies(plan)
    repositories.check_operations(plan)
    guards.check_effects(plan)
    return plan


def _take_out(plan: Plan, project: Project, merger: Merger, mode: Mode) -> None:
    selection, options, ledger = plan.selection, plan.options, plan.workspace.ledger
    assert selection.work is not None
    horizon = ledger.record.read().horizon
    start, restores = _window(plan, horizon)
    rows = [row for row in ledger.writes.since(start) if not in_git_directory(row.path)]
    _check_paths(plan, rows)
    unrecorded = _agree_with_checkpoint(plan, rows, horizon) if selection.is_exact else []
    plan.verdicts = planner.decide(
        sorted(unrecorded + rows) if unrecorded else rows,
        restores,
        Intent(
            selection.work,
            mode,
            selection.own_turns,
            selection.paths,
            options.preserve_hand_edits,
            options.delete_new_ignored,
        ),
        _Facts(plan, merger, any(split(row.path)[1] == _IGNORE_FILE for row in rows)),
        project.preserved,
        follow_renames=selection.follows_renames and selection.base.captured >= horizon,
    )
    made_up = {row.id for row in unrecorded}
    for path, verdict in plan.verdicts.items() if made_up else ():
        if (
            isinstance(verdict, PutBack | AlreadyOut)
            and verdict.reversal
            and made_up & {*verdict.reversal.changes}
        ):
            plan.verdicts[path] = verdict._replace(reversal=None)
    omissions.name_unrecorded(plan, rows)
    omissions.name_outlived(plan, rows, project.preserved)
    omissions.name_attributes(plan, rows)
    omissions.name_earlier_restores(plan, rows)
    omissions.name_shelved(plan)
    omissions.name_finishes(plan)


def _window(plan: Plan, horizon: int) -> tuple[int, list[Reversals]]:
    """Where to read the ledger from: far enough back to hold every change that a later restore names."""
    start = plan.selection.base.captured
    while True:
        restores = plan.workspace.ledger.restores.reversals_since(start)
        named = (min(reversal.changes) for restore in restores for reversal in restore.files)
        if (earliest := min((id - 1 for id in named if id > horizon), default=start)) >= start:
            return start, restores
        start = earliest


def _check_paths(plan: Plan, rows: list[WriteRow]) -> None:
    target, engine = plan.selection.target, plan.workspace.engine
    for path in plan.selection.paths:
        is_there = any(trees.lookup(engine, tree, path) for tree in (plan.snapshot.tree, target.tree))
        # A deleted file may have been written only while a directory above it had another name.
        if not is_there and not any(split(row.path)[1] == split(path)[1] for row in rows):
            raise TmfsError(
                "PATH_NOT_FOUND",
                f"{os.fsdecode(path)!r} is neither in {target.name} nor in the workspace.",
                f"Look in .tm/checkpoints/{target.name}/ for its name.",
                [os.fsdecode(path)],
            )


def _agree_with_checkpoint(plan: Plan, rows: list[WriteRow], horizon: int) -> list[WriteRow]:
    """Have the history start from what the checkpoint holds, and make up a write for each pruned change."""
    base, past, engine = plan.selection.base, plan.past, plan.workspace.engine
    firsts = {row.path: row for row in reversed(rows) if row.id > base.captured and row.path}
    differing = {change.path: change for change in trees.diff(engine, base.tree, plan.snapshot.tree)}
    unrecorded = []
    for path in sorted({*firsts, *differing}):
        then, first = past.in_tree(base.tree, path), firsts.get(path)
        ignored = any(past.is_ignored_in(tree, path) for tree in (base.tree, plan.snapshot.tree))
        if in_git_directory(path) or (ignored and (first is None or then is None)):
            continue
        if first and (
            isinstance(then, Unknown) or base.captured >= horizon or same(past.before(first), then)
        ):
            if not isinstance(then, Unknown):
                past.pin(first, then)
            continue
        change = trees.Change(
            path, trees.lookup(engine, base.tree, path), differing[path].after if path in differing else None
        )
        id, before = (
            horizon if first else plan.snapshot.position + 1,
            msgspec.msgpack.encode(before_of(change.before)),
        )
        unrecorded.append(
            WriteRow(
                id,
                time.time(),
                op_of(change),
                path,
                before,
                None,
                None,
                Evidence.UNOBSERVED,
                None,
                None,
                None,
            )
        )
    return unrecorded


class _Facts:
    """The planner's view of a real workspace."""

    def __init__(self, plan: Plan, merger: Merger, rules_changed: bool) -> None:
        self._plan = plan
        self._rules_changed = rules_changed
        self.before = plan.past.before
        self.live = plan.past.live
        self.merge = merger.merge
        self.describe = Authors(plan.workspace.ledger).describe
        self.ignored_top = functools.cache(self._ignored_top)
        writes = plan.workspace.ledger.writes
        self._is_git = functools.cache(lambda writer: subcommand(writes.process(writer)[1] or "") is not None)
        self._is_building = functools.cache(plan.workspace.ledger.writes.is_building)

    def is_building(self, row: WriteRow) -> bool:
        return self._is_building(row.writer)

    def is_by_git(self, row: WriteRow) -> bool:
        return self._is_git(row.writer)

    def install_command(self, directory: bytes) -> Remedy | None:
        base = self._plan.selection.base.tree
        return dependencies.install_command(directory, lambda path: bool(self._plan.past.in_tree(base, path)))

    def _ignored_top(self, path: bytes) -> bytes | None:
        plan = self._plan
        if not path or (top := self.ignored_top(split(path)[0])):
            return top if path else None
        sides = (plan.snapshot.tree, plan.selection.base.tree)
        ignored = any(plan.past.is_ignored_in(tree, path) for tree in sides)
        return path if ignored or (self._rules_changed and self._was_ignorable(path)) else None

    def _was_ignorable(self, path: bytes) -> bool:
        """Whether the old rules would have ignored a new file that today's rules do not."""
        engine, tree, rules = self._plan.workspace.engine, self._plan.selection.base.tree, Rules()
        if trees.lookup(engine, tree, path):
            return False
        for directory in reversed(list(ancestors(path))):
            rules = rules.inside(split(directory)[1]) if directory else rules
            entry = trees.lookup(engine, tree, join(directory, _IGNORE_FILE))
            if entry is not None and entry.kind is Kind.FILE:
                rules = rules.adding(engine.read(entry.id))
        return rules.ignore(split(path)[1], is_directory(self.live(path)))
