"""Why a plan cannot be carried out, with only the advice that would get past it."""

import os

from tmfs.errors import TmfsError
from tmfs.ledger.restores import RestoreCommand
from tmfs.paths import printable
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner.merge import OVERLAP
from tmfs.restore.planner.verdicts import FORCE, Conflict, Obstacle
from tmfs.restore.planning.plan import Plan

_MOST_NAMED = 40
_HEADINGS = {
    Obstacle.IN_THE_WAY: "Something that tmfs must not remove is in the way:",
    Obstacle.DRIFT: "This would destroy changes that are not part of the work:",
    Obstacle.MERGE: "These files cannot be merged:",
}


def refusal(plan: Plan) -> TmfsError | None:
    if plan.blocker or not (conflicts := plan.conflicts):
        return plan.blocker
    obstacle = next(each for each in _HEADINGS if any(conflict.obstacle is each for conflict in conflicts))
    if obstacle is Obstacle.IN_THE_WAY:
        conflicts = [conflict for conflict in conflicts if conflict.obstacle is obstacle]
    lines = _listed(
        [f"{printable(conflict.path or b'.')}: {printable(conflict.reason)}" for conflict in conflicts]
    )
    hint = "Move it aside, and try again." if obstacle is Obstacle.IN_THE_WAY else _advice(plan, conflicts)
    cause = "\n".join([_HEADINGS[obstacle], *lines, "Nothing was changed."])
    return TmfsError(obstacle, cause, hint, (os.fsdecode(conflict.path) for conflict in conflicts))


def _listed(items: list[str]) -> list[str]:
    more = (
        [f"and {len(items) - _MOST_NAMED:,} more; --json lists them all"] if len(items) > _MOST_NAMED else []
    )
    return [f"  {item}" for item in (*items[:_MOST_NAMED], *more)]


def _advice(plan: Plan, conflicts: list[Conflict]) -> str:
    closing = "Stop the programs that have them open, and try again."
    if plan.selection.recovery:
        return closing
    # After a merge, --force could also overwrite files that have merged and so are not named above.
    reaches_further = plan.options.mode is Mode.MERGE and force_overwrites_all(plan)
    force = "--force-conflicts" if reaches_further else "--force"
    ways = [
        *(["--merge to keep them line by line"] if all(conflict.mergeable for conflict in conflicts) else []),
        *(["--markers to get conflict markers"] if _markers_help(plan, conflicts) else []),
        "--preserve-hand-edits to leave those files as they are",
        f"or {force} to overwrite them (`redo` brings them back).",
    ]
    instead = plan.options.mode is Mode.MERGE and not plan.selection.merges_by_default
    lines = [f"{'In place of --merge, use' if instead else 'Add'} {', '.join(ways)}"]
    if all(conflict.is_open for conflict in conflicts):
        lines.insert(0, closing)
    if reaches_further and (also := _kept_by_merging(plan)):
        lines += ["--force would also overwrite others' changes in:", *_listed(list(map(printable, also)))]
    return "\n".join(lines)


def _kept_by_merging(plan: Plan) -> list[bytes]:
    paths = [v.path for v in plan.put_backs if v.merged] + [v.path for v in plan.left if v.remedy == FORCE]
    return sorted(path for path in paths if not plan.past.is_ignored_in(plan.snapshot.tree, path))


def _markers_help(plan: Plan, conflicts: list[Conflict]) -> bool:
    is_revert = plan.selection.command is RestoreCommand.REVERT and not plan.options.markers
    return is_revert and all(
        each.obstacle is Obstacle.MERGE and OVERLAP.reason in each.reason for each in conflicts
    )


def force_overwrites_all(plan: Plan) -> bool:
    """`--force` overwrites what the command would refuse without it, and a rewind becomes exact."""
    merges = plan.selection.merges_by_default or Mode(plan.workspace.settings.restore_mode) is Mode.MERGE
    return plan.selection.is_exact or not merges
