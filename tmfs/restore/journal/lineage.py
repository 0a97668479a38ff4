"""Choosing the parent of the checkpoint that follows a restore.

Checkpoints that no workspace descends from are drawn as left behind, and can be pruned as abandoned. So the
history branches off at an earlier checkpoint only if none of the work since is still in the files.
"""

from tmfs.ledger import restores
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.events import Op
from tmfs.paths import in_git_directory
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.versions import same


def parent_of_result(plan: Plan) -> Checkpoint | None:
    """None if it is to be the rescue."""
    parent = plan.selection.parent
    if parent is None or parent.workspace != plan.workspace.name:
        return parent
    return None if _has_other_turns(plan, parent) or _has_work_in_files(plan, parent) else parent


def _has_other_turns(plan: Plan, parent: Checkpoint) -> bool:
    """Whether another conversation stands on a later turn, which it may still want to undo."""
    turns, own = plan.workspace.ledger.turns, plan.selection.timeline
    if plan.selection.is_exact and plan.options.mode.forces:
        return False
    timelines = {session.timeline for session in turns.sessions()} - {own}
    lasts = (turns.turn(turns.position(timeline).turn) for timeline in timelines)
    return any(last and last.workspace == parent.workspace and last.opening > parent.id for last in lasts)


def _has_work_in_files(plan: Plan, parent: Checkpoint) -> bool:
    """Hand edits count only if the user took a checkpoint of them. Others are in the result all the same."""
    ledger, past = plan.workspace.ledger, plan.past
    since = (c for c in ledger.checkpoints.after(parent.id) if c.workspace == parent.workspace)
    saved = max((c.captured for c in since if c.kind is CheckpointKind.MANUAL), default=0)
    adopts = {restore.id for restore in ledger.restores.of_command(restores.RestoreCommand.ADOPT)}
    planned = restores.Reversals(0, 0, 0, plan.reversals)
    out = restores.taken_out([*ledger.restores.reversals_since(parent.captured), planned])
    for row in ledger.writes.since(parent.captured):
        is_work = row.restore in adopts if row.restore else row.turn is not None or row.id <= saved
        if not is_work or row.id in out or row.op in (Op.TOUCH, Op.MKDIR) or in_git_directory(row.path):
            continue
        is_ignored = any(past.is_ignored_in(tree, row.path) for tree in (parent.tree, plan.snapshot.tree))
        if not is_ignored and not same(plan.outcome_at(row.path), past.in_tree(parent.tree, row.path)):
            return True
    return False
