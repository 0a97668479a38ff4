"""Reasons, beyond the files' own history, to leave a file alone or to refuse."""

import os
import shlex

from tmfs.agents.authors import Authors
from tmfs.effects import detection
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import RepositoryState
from tmfs.paths import ancestors, printable, within
from tmfs.restore.plan import DRIFT, Conflict, Plan
from tmfs.restore.spans import Role
from tmfs.system import processes

_OBJECTS = b".git/objects/"


def check_open_files(plan: Plan, ignored: set[bytes]) -> None:
    """A process that has a replaced file open would go on writing to nowhere."""
    workspace = plan.workspace
    replaced = {change.path for change in plan.changes if change.before and change.before.has_content}
    writing = workspace.last_barrier.writing
    if not replaced or (writing is not None and replaced.isdisjoint((*ignored, *writing))):
        return
    for file in processes.open_files(workspace.path, workspace.real_path):
        path = os.fsencode(file.path)
        if path in replaced and path in ignored:
            replaced.remove(path)
            plan.drop(path)
            plan.left[path] = f"ignored, and open in {processes.describe(file.pid)}"
        elif path in replaced and file.writable and plan.options.mode != "force":
            plan.conflicts[path] = Conflict(DRIFT, f"open for writing in {processes.describe(file.pid)}")


def check_staged(plan: Plan) -> None:
    """Someone who staged the agent's version has made it theirs.

    `git status` rewrites the index too, so the evidence is who added the staged object.
    """
    workspace, aim = plan.workspace, plan.aim
    if plan.options.mode != "safe" or not plan.changes:
        return
    added = {
        row.path[len(_OBJECTS) :].replace(b"/", b""): row
        for row in workspace.ledger.writes.created_under(_OBJECTS[:-1], aim.base.captured)
        if row.is_foreign and aim.role_of(row) is Role.DRIFT
    }
    repository = workspace.capturer.repository(b"") if added else None
    for change in plan.changes if repository else ():
        assert repository is not None
        if row := added.get((repository.staged_object(change.path) or "").encode()):
            why = f"staged by {Authors(workspace.ledger).describe(row)}"
            if plan.options.preserve_hand_edits:
                plan.drop(change.path)
                plan.left[change.path] = why
            else:
                plan.conflicts[change.path] = Conflict(DRIFT, why)


def check_repositories(plan: Plan) -> None:
    """Files from one branch must not land on another, nor in the middle of a merge."""
    now = plan.snapshot.repositories
    then = now if plan.aim.merged else plan.aim.base.repositories  # a merge may go onto any branch
    touched = {top for change in plan.changes for top in ancestors(change.path) if top in now}
    touched |= {top for top in now if any(within(path, top) for path in plan.conflicts)}
    for top in sorted(touched | ({b""} & now.keys())):
        git = f"git -C {shlex.quote(printable(top))}" if top else "git"
        plan.blocker = plan.blocker or _blocker(git, then.get(top), now[top])
        if top in then and then[top].head != now[top].head:
            where = f" of {printable(top)}" if top else ""
            plan.notes.append(
                f"HEAD{where} has moved since {plan.aim.base.name}: files go back, and commits stay."
            )


def _blocker(git: str, then: RepositoryState | None, now: RepositoryState) -> TmfsError | None:
    if now.operation:
        cause = f"A {now.operation} is in progress."
        hint = f"End it with `{git} {now.operation} --continue` or `{git} {now.operation} --abort`, then try again."
    elif then is not None and then.branch != now.branch and not then.operation:
        cause = (
            f"The branch was {then.branch or 'a detached HEAD'} then, and is {now.branch or 'detached'} now."
        )
        target = shlex.quote(then.branch) if then.branch else f"--detach {then.head}"
        hint = f"Run `{git} switch {target}`, then try again."
    else:
        return None
    return TmfsError("UNSUPPORTED_WORKSPACE_STATE", f"{cause} Nothing was changed.", hint)


def check_effects(plan: Plan) -> None:
    aim = plan.aim
    if aim.merged is None:  # adopting takes nothing back
        plan.effects = detection.left_behind(plan.workspace.ledger, aim.target, aim.turns, aim.calls)
    if plan.options.require_effects_resolved or plan.workspace.settings.require_effects_resolved:
        plan.blocker = plan.blocker or plan.effects.refusal()
