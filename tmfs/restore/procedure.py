"""The one procedure behind every restoring command: hold the agent, plan, then preview or carry out."""

import os
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

from tmfs.agents import branches, lifecycle
from tmfs.agents.hosts import Host
from tmfs.agents.reflection import Advisor
from tmfs.errors import TmfsError
from tmfs.git import wording
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.turns import Position
from tmfs.paths import printable
from tmfs.protocol.restore_modes import Mode
from tmfs.restore import previews, stopping
from tmfs.restore.journal import journal
from tmfs.restore.journal.journal import Outcome
from tmfs.restore.planner.verdicts import Obstacle
from tmfs.restore.planning.changes import shown_changes
from tmfs.restore.planning.plan import Options, Plan
from tmfs.restore.planning.planning import make_plan
from tmfs.restore.planning.refusals import refusal
from tmfs.restore.selection import Selection, turns_taken_by
from tmfs.restore.versions.sources import Interfered
from tmfs.store.quarantine import NotKept
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

_MOST_PATHS_IN_NOTICE = 30


class Request(NamedTuple):
    """A restoring command, as its handler has understood it."""

    # Called under the project's lock, since the history may move until then.
    select: Callable[[], Selection]
    # The fields of `Options` that the user gave.
    flags: Mapping[str, Any]
    # The id of a preview's plan, which the restore must match.
    plan: str | None = None
    # Runs once the plan is known to go ahead, before any file changes. It may add notes.
    prepare: Callable[[Plan], None] | None = None
    # The process that asked. A job that it is a part of is not stopped.
    asker: int | None = None


class Restored(NamedTuple):
    """What a restore did. `forked` says whether the agent opened a new session for it."""

    plan: Plan
    outcome: Outcome
    forked: bool


@contextmanager
def previewed(project: Project, workspace: Workspace, request: Request) -> Iterator[Plan]:
    """The plan's versions can be read for as long as the block runs."""
    with project.exclusive(), _reporting_races():
        promise = None if request.plan is None else previews.spend(workspace.ledger, request.plan)
        plan = _plan(project, workspace, request, promise, for_real=False)
        plan.notes += [f"It would stop {stopping.describe(workspace.ledger, job)}" for job in plan.jobs]
        yield plan


def restore(
    project: Project, workspace: Workspace, request: Request, host_of: Callable[[str], Host | None]
) -> Restored:
    with project.exclusive():
        promise = None if request.plan is None else previews.spend(workspace.ledger, request.plan)
        timeline = request.select().timeline
    host = host_of(timeline) if timeline else None
    # The hold comes before the lock: it waits for the last turn's closing checkpoint, which needs the lock.
    with host.hold() if host else nullcontext(), project.exclusive(), _reporting_races():
        plan = _plan(project, workspace, request, promise, for_real=True)
        if error := refusal(plan):
            raise error
        if plan.jobs:
            plan = _without_jobs(project, plan, host)
        if request.prepare:
            request.prepare(plan)
        turns = _turns_concerned(plan)
        restored = _carry_out(project, plan, host)
        for other in branches.sharing(workspace.ledger, timeline, turns):
            if notice := _notice(plan):
                branches.tell(workspace.ledger, other, notice, host_of(other))
        return restored


def _turns_concerned(plan: Plan) -> Collection[int]:
    """The turns whose work a restore takes out or, as a redo, puts back."""
    selection, ledger = plan.selection, plan.workspace.ledger
    if earlier := ledger.restores.find(selection.reverses):
        return taken.turns if (taken := turns_taken_by(earlier)) else ()
    if selection.is_exact:
        return [
            t.id for t in ledger.turns.undoable(selection.timeline) if (t.closing or 0) > selection.base.id
        ]
    return selection.turns or ()


@contextmanager
def _reporting_races() -> Iterator[None]:
    try:
        yield
    except Interfered as error:
        cause = f"{printable(error.args[0])} changed while the restore ran, so it was rolled back."
        raise TmfsError(Obstacle.DRIFT, cause, "Try again.", [os.fsdecode(error.args[0])]) from None
    except NotKept as reason:
        cause = f"An old version cannot be read: {reason}. Nothing was changed."
        hint = "`tmfs fsck` names the file. `tmfs revert --turn N PATH...` takes the work out of the others."
        raise TmfsError("STORE_DAMAGED", cause, hint) from None


def _plan(
    project: Project,
    workspace: Workspace,
    request: Request,
    promise: previews.Promise | None,
    *,
    for_real: bool,
) -> Plan:
    journal.recover_interrupted(project, workspace)
    lifecycle.close_abandoned(workspace)
    selection, settings = request.select(), project.settings
    if for_real:
        _check_idle(workspace.ledger, selection.timeline)
    is_deliberate = selection.command in (RestoreCommand.ADOPT, RestoreCommand.FINISH)
    default = Options(
        Mode.MERGE if selection.merges_by_default else Mode(settings.restore_mode),
        settings.preserve_verified_hand_edits_by_default and not is_deliberate,
        keep_git=settings.keep_git,
    )
    options = (promise.options if promise else default)._replace(**request.flags)
    doomed = stopping.doomed(workspace.ledger, selection, filter(None, [request.asker]))
    plan = make_plan(project, workspace, selection, options._replace(mode=Mode(options.mode)), doomed)
    if promise and promise.fingerprint != plan.fingerprint():
        raise previews.invalid(
            "The files, HEAD, the target or the options are not as they were at the preview."
        )
    return plan


def _without_jobs(project: Project, draft: Plan, host: Host | None) -> Plan:
    """Stop the jobs of a plan that is to go ahead, and plan again, since they may have written until then."""
    ledger = draft.workspace.ledger
    if host:
        host.expect_stopped([job.call.stamp for job in draft.jobs])
    said = stopping.stop(ledger, draft.jobs)
    plan = make_plan(project, draft.workspace, draft.selection, draft.options, [])
    if error := refusal(plan):
        raise TmfsError.from_json(error.to_json() | {"cause": "\n".join([error.cause, *said])})
    plan.notes += said
    return plan


def _check_idle(ledger: Ledger, timeline: str | None) -> None:
    turns = ledger.turns
    working = [*turns.running_turns(), *(turns.turn(call.turn) for call in turns.running_calls())]
    if busy := next((turn for turn in working if turn and turn.timeline == timeline), None):
        raise TmfsError(
            "SESSION_BUSY",
            f"The session {busy.session} is still working on turn {busy.number}.",
            "Wait for it to end, or stop it, and try again. If it is idle, run `tmfs end-turn`.",
        )


def _carry_out(project: Project, plan: Plan, host: Host | None) -> Restored:
    selection, ledger = plan.selection, plan.workspace.ledger
    timeline = selection.timeline
    moves = timeline is not None and selection.position not in (None, ledger.turns.position(timeline))
    forks = moves and host is not None and host.can_fork

    def move_conversation(position: Position) -> Position:
        if host is None or not forks:
            return position
        return position._replace(session=host.fork(position))

    notices = [None if forks or timeline is None else _notice(plan)]
    if selection.position and selection.command is not RestoreCommand.REDO:
        advisor = Advisor(ledger, project.engine, project.settings)
        notices.append(advisor.for_model(selection.target, timeline, selection.position))
    return Restored(
        plan, journal.carry_out(project, plan, move_conversation, list(filter(None, notices))), forks
    )


def _notice(plan: Plan) -> str | None:
    """For a model whose conversation still shows what the files no longer do."""
    paths = [f"{os.fsdecode(change.path)!r} ({change.status})" for change in shown_changes(plan)]
    in_git = [f"{os.fsdecode(path)!r}: {summary}" for path, summary in wording.done(plan.git)]
    if not (paths := in_git + paths):
        return None
    rejected = plan.selection.rejected
    if len(paths) > _MOST_PATHS_IN_NOTICE:
        paths[_MOST_PATHS_IN_NOTICE:] = [f"and {len(paths) - _MOST_PATHS_IN_NOTICE} more"]
    return (
        f"The user ran tmfs {plan.selection.command} ({plan.selection.what}), which changed these files: "
        f"{', '.join(paths)}. Read them again before relying on them, and do not redo that work unless asked."
    ) + (rejected and f" The user rejected this part of it:\n{rejected}")
