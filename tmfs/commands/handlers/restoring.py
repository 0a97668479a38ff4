"""The commands that change files back. Each names its aim, and one procedure does the rest."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from tmfs.agents import lifecycle, reflection
from tmfs.commands.context import Context, Host
from tmfs.commands.render import restore_reports
from tmfs.commands.render.text import Reply
from tmfs.errors import TmfsError
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.text import storable
from tmfs.ledger.turns import Position
from tmfs.protocol.replies.restoring import RestoreReply
from tmfs.restore import aims, journal, planner, previews
from tmfs.restore import recover as recovery
from tmfs.restore.aims import Aim
from tmfs.restore.plan import Options, Plan
from tmfs.workspace.workspace import Workspace

_MOST_PATHS_IN_NOTICE = 30


def undo(context: Context, count: int = 1, **flags: Any) -> Reply[RestoreReply]:
    timeline = timeline_of(context, flags)
    return restore_by(context, lambda: aims.undo(context.workspace, timeline, count), **flags)


def redo(context: Context, **flags: Any) -> Reply[RestoreReply]:
    timeline = timeline_of(context, flags) if context.session_name else None
    return restore_by(context, lambda: aims.redo(context.workspace, timeline), **flags)


def revert(
    context: Context, turn: int | None = None, call: str | None = None, all: bool = False, **flags: Any
) -> Reply[RestoreReply]:
    if [turn is not None, call is not None, all].count(True) != 1:
        raise TmfsError("BAD_REQUEST", "Say what to revert.", "Give one of --turn N, --call ID and --all.")
    workspace = context.workspace
    if call is not None:  # which names its own session
        session, name = context.session(), storable(call.strip())
        return restore_by(
            context, lambda: aims.revert_call(workspace, session and session.timeline, name), **flags
        )
    timeline = timeline_of(context, flags)
    return restore_by(context, lambda: aims.revert_turns(workspace, timeline, turn), **flags)


def preview(
    context: Context, checkpoint: str, paths: list[str] | None = None, **flags: Any
) -> Reply[RestoreReply]:
    return _to_checkpoint(
        context,
        RestoreCommand.RESTORE_FILES if paths else RestoreCommand.REWIND,
        checkpoint,
        paths,
        flags | {"preview": True},
    )


def rewind(context: Context, checkpoint: str, **flags: Any) -> Reply[RestoreReply]:
    return _to_checkpoint(context, RestoreCommand.REWIND, checkpoint, None, flags)


def restore(context: Context, checkpoint: str, **flags: Any) -> Reply[RestoreReply]:
    return _to_checkpoint(context, RestoreCommand.RESTORE, checkpoint, None, flags)


def restore_files(context: Context, checkpoint: str, paths: list[str], **flags: Any) -> Reply[RestoreReply]:
    return _to_checkpoint(context, RestoreCommand.RESTORE_FILES, checkpoint, paths, flags)


def recover(context: Context, path: str, preview: bool = False) -> Reply[RestoreReply]:
    workspace, subject = context.workspace, context.path(path)
    with context.project.exclusive():
        journal.recover_interrupted(workspace)
        plan = recovery.make_plan(context.project, workspace, workspace.capture(), subject)
        if preview:
            return restore_reports.previewed(context, plan, None, None)
        return _carry_out(context, plan, None)


def timeline_of(context: Context, flags: dict[str, Any]) -> str | None:
    session = context.session(changes_files=not flags.get("preview"))
    return session and session.timeline


def _to_checkpoint(
    context: Context, command: RestoreCommand, name: str, paths: list[str] | None, flags: dict[str, Any]
) -> Reply[RestoreReply]:
    workspace, timeline = context.workspace, timeline_of(context, flags)
    target, selected = (
        workspace.ledger.checkpoints.resolve(name),
        tuple(sorted(map(context.path, paths or ()))),
    )
    return restore_by(
        context, lambda: aims.to_checkpoint(workspace, timeline, command, target, selected), **flags
    )


def restore_by(
    context: Context,
    take_aim: Callable[[], Aim],
    finish_plan: Callable[[Plan, bool], None] | None = None,
    preview: bool = False,
    plan: str | None = None,
    **options: Any,
) -> Reply[RestoreReply]:
    """`finish_plan` may add notes. Its second argument says whether the plan is about to be carried out."""
    workspace = context.workspace
    with context.project.exclusive():
        promised = None if plan is None else previews.spend(workspace, plan)
        timeline = take_aim().timeline
    host = context.orchestrator.host_of(timeline) if timeline and not preview else None
    # The hold comes before the lock: it waits for the last turn's closing checkpoint, which needs the lock.
    with host.hold() if host else nullcontext(), context.project.exclusive():
        journal.recover_interrupted(workspace)
        lifecycle.close_abandoned(workspace)
        aim = take_aim()
        if not preview:
            _check_idle(workspace, aim.timeline)
        settings = workspace.settings
        default = Options(
            "merge" if aim.surgical else settings.restore_mode,
            settings.preserve_verified_hand_edits_by_default and aim.command is not RestoreCommand.ADOPT,
        )
        chosen = (promised[0] if promised else default)._replace(**options)
        made = planner.make_plan(context.project, workspace, workspace.capture(), aim, chosen)
        if promised and promised[1] != made.fingerprint():
            raise previews.invalid(
                "The files, HEAD, the target or the options are not as they were at the preview."
            )
        if finish_plan:
            finish_plan(made, not preview and not made.refusal())
        if preview:
            return restore_reports.previewed(context, made, *previews.issue(made))
        return _carry_out(context, made, host)


def _check_idle(workspace: Workspace, timeline: str | None) -> None:
    turns = workspace.ledger.turns
    working = [*turns.running_turns(), *(turns.turn(call.turn) for call in turns.running_calls())]
    if busy := next((turn for turn in working if turn and turn.timeline == timeline), None):
        raise TmfsError(
            "SESSION_BUSY",
            f"The session {busy.session} is still working on turn {busy.number}.",
            "Wait for it to end, or stop it, and try again. If it is idle, run `tmfs end-turn`.",
        )


def _carry_out(context: Context, plan: Plan, host: Host | None) -> Reply[RestoreReply]:
    if refusal := plan.refusal():
        raise refusal
    aim, turns = plan.aim, context.ledger.turns
    moves = aim.timeline is not None and aim.position not in (None, turns.position(aim.timeline))
    forks = moves and host is not None and host.can_fork

    def move_conversation(position: Position) -> Position:
        if host is None or not forks:
            return position
        return position._replace(session=host.fork(position.session, position.anchor))

    notices = [None if forks or aim.timeline is None else _notice(plan)]
    if aim.position and aim.command is not RestoreCommand.REDO:
        advisor = reflection.Advisor(context.ledger, context.project.engine, context.project.settings)
        notices.append(advisor.for_model(aim.target, aim.timeline, aim.position))
    outcome = journal.carry_out(plan, move_conversation, list(filter(None, notices)))
    return restore_reports.done(context, plan, outcome, forked=forks)


def _notice(plan: Plan) -> str | None:
    """For a model whose conversation still shows what the files no longer do."""
    paths = [
        f"{os.fsdecode(change.path)!r} ({change.status})" for change in plan.changes if change.is_of_file
    ]
    if not paths:
        return None
    if len(paths) > _MOST_PATHS_IN_NOTICE:
        paths[_MOST_PATHS_IN_NOTICE:] = [f"and {len(paths) - _MOST_PATHS_IN_NOTICE} more"]
    return (
        f"The user ran tmfs {plan.aim.command} ({plan.aim.what}), which changed these files: {', '.join(paths)}. "
        "Read them again before relying on them, and do not redo that work unless asked."
    )
