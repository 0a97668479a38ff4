"""The guard for work that the user has staged. Their staging never moves, so it would go into their next commit."""

import functools
import os
import shlex
from collections.abc import Callable, Iterator

from tmfs.errors import TmfsError
from tmfs.ledger.git_history import GitChange, Part, PartKind
from tmfs.paths import ancestors, join, printable
from tmfs.protocol.restore_modes import Mode
from tmfs.restore.planner.verdicts import Conflict, Finish, Left, Obstacle, PutBack, ShellCommand
from tmfs.restore.planner.work import Restore
from tmfs.restore.planning.plan import Plan

_MOST_NAMED = 40


def check_staged(plan: Plan, staging: list[GitChange], describe: Callable[[GitChange], str]) -> None:
    """`staging` are the changes to what is staged that stand, oldest first."""
    other_conflicts = plan.conflicts
    for put_back, change in list(_staged_by_users(plan, staging)):
        path, reason = put_back.path, f"staged by {describe(change)}"
        if plan.options.preserve_hand_edits:
            plan.overrule(put_back, Left(path, reason, Finish()))
        elif plan.options.mode is Mode.SAFE:
            plan.overrule(put_back, Conflict(path, Obstacle.DRIFT, reason, True))
        else:
            # The file itself keeps its verdict, so this one goes under the index's name.
            left = Left(
                path, f"the index still has the work, {reason}", _unstaging(path, _top_of(plan, path) or b"")
            )
            plan.verdicts[join(b".git/index", path)] = left
    if plan.conflicts and not other_conflicts:
        plan.blocker = _refusal(plan.conflicts)


def _staged_by_users(plan: Plan, staging: list[GitChange]) -> Iterator[tuple[PutBack, GitChange]]:
    """The files that were staged after the work had written them."""
    workspace, last = plan.workspace, {change.part: change for change in staging}
    staged = {part: c for part, c in last.items() if c.after and c.turn is None and c.restore is None}

    @functools.cache
    def index_of(top: bytes) -> tuple[bytes, bytes]:
        """Its Git directory, and the path from the top of its working tree down to `top`."""
        repository = workspace.capturer.repository(top)
        assert repository is not None
        directory = repository.git.directory
        return workspace.relative(directory, "/") or os.fsencode(directory), repository.prefix

    for put_back in plan.put_backs if staged and not isinstance(plan.selection.work, Restore) else ():
        path = put_back.path
        if (top := _top_of(plan, path)) is None:
            continue
        directory, prefix = index_of(top)
        if change := staged.get(Part(directory, PartKind.STAGED, prefix + path[len(top) :].lstrip(b"/"))):
            rows = workspace.ledger.writes.on_path(path, plan.selection.base.captured)
            if any(row.turn is not None and row.id <= change.position for row in rows):
                yield put_back, change


def _top_of(plan: Plan, path: bytes) -> bytes | None:
    return next((above for above in ancestors(path) if above in plan.snapshot.repositories), None)


def _unstaging(path: bytes, top: bytes) -> ShellCommand:
    inside = shlex.quote(os.fsdecode(path[len(top) :].lstrip(b"/")))
    return ShellCommand(top, f"git --literal-pathspecs reset -q -- {inside}")


def _refusal(conflicts: list[Conflict]) -> TmfsError:
    lines = [f"  {printable(each.path)}: {printable(each.reason)}" for each in conflicts[:_MOST_NAMED]]
    lines += [f"  and {len(conflicts) - _MOST_NAMED:,} more"] * (len(conflicts) > _MOST_NAMED)
    heading = "This work has been staged since, so it would still go into the next commit:"
    return TmfsError(
        Obstacle.DRIFT,
        "\n".join([heading, *lines, "Nothing was changed."]),
        "Unstage it with `git reset -- PATH` and try again, or add --merge to take it out of the files alone.",
        (os.fsdecode(conflict.path) for conflict in conflicts),
    )
