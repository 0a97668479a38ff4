"""Merging given edits into the live files. This is how a part of a change is taken out.

No reversal is recorded, since the change stays partly in effect. The restore's write is a change of its own.
"""

from tmfs.paths import printable
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner.merge import Merger
from tmfs.restore.planner.verdicts import AlreadyOut, Conflict, Left, Obstacle, PutBack, Verdict, replacing
from tmfs.restore.planning.plan import Plan
from tmfs.restore.selection import Edit
from tmfs.restore.versions.versions import Unknown, same

_CHANGED = "changed since"


def merge_in(plan: Plan, merger: Merger, mode: Mode) -> None:
    """Where the selection has work too, its edits are only for the files in which that work conflicts."""
    stuck = {conflict.path for conflict in plan.conflicts if conflict.obstacle is Obstacle.MERGE}
    failed, marked = set[bytes](), set[bytes]()
    for edit in plan.selection.edits:
        if edit.path not in failed and (edit.path in stuck or not plan.selection.work):
            plan.verdicts[edit.path] = _verdict(plan, merger, mode, edit, marked)
            if isinstance(plan.verdicts[edit.path], Left | Conflict):
                failed.add(edit.path)
    plan.notes += [f"Resolve the conflict markers in {printable(path)}." for path in sorted(marked - failed)]


def _verdict(plan: Plan, merger: Merger, mode: Mode, edit: Edit, marked: set[bytes]) -> Verdict:
    path, base, theirs = edit
    live, ours = plan.past.live(path), plan.outcome_at(path)
    result = merger.merge(base, ours, theirs)
    if not (same(ours, base) or same(ours, result)):
        if plan.options.preserve_hand_edits:
            return Left(path, _CHANGED, None)  # `finish` cannot go on, since the ledger keeps no edits
        if mode is Mode.SAFE:
            return Conflict(path, Obstacle.DRIFT, _CHANGED, not isinstance(result, Unknown), ours, theirs)
    if isinstance(result, Unknown) and plan.options.markers:
        result = merger.with_markers(base, ours, theirs, f"without {plan.selection.what}")
        marked.update([] if isinstance(result, Unknown) else [path])
    forced = isinstance(result, Unknown)
    if isinstance(result, Unknown) and not mode.forces:
        return Conflict(path, Obstacle.MERGE, f"{result.reason}; {_CHANGED}", False, ours, theirs)
    version = merger.forced(base, ours, theirs) if forced else result
    verdict = AlreadyOut(path) if same(live, version) else replacing(path, live, version)
    return verdict._replace(forced=forced) if isinstance(verdict, PutBack) else verdict
