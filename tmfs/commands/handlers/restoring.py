"""The commands that change files back. Each says what it selects, and `restore.procedure` does the rest."""

import os
import re
from collections.abc import Callable
from typing import Any

from tmfs.agents import neighbours
from tmfs.commands.context import Context
from tmfs.commands.handlers import fork_points, partial_revert
from tmfs.commands.handlers.show import chosen_work
from tmfs.commands.render import restore_reports, versions
from tmfs.commands.render.text import YELLOW, Reply, Styled
from tmfs.errors import TmfsError
from tmfs.ledger.restores import Restore, RestoreCommand
from tmfs.ledger.text import storable
from tmfs.protocol.replies.restoring import RecoverReply, RestoreReply
from tmfs.restore import previews, procedure, selection
from tmfs.restore.planning.plan import Plan
from tmfs.restore.planning.recover import Versions
from tmfs.restore.selection import Recovery, Selection
from tmfs.restore.versions.past import Past
from tmfs.workspace.fork import Fork


def undo(context: Context, count: int = 1, **flags: Any) -> Reply[RestoreReply]:
    timeline = timeline_of(context, flags)
    return restore_by(context, lambda: selection.undo(context.ledger, timeline, count), **flags)


def redo(context: Context, restore: str | None = None, **flags: Any) -> Reply[RestoreReply]:
    timeline = timeline_of(context, flags) if context.session_name else None
    workspace = context.workspace

    def find() -> Restore | None:
        if restore is not None:
            return _named(context, restore)
        found = [workspace.ledger.restores.last_not_taken_back(timeline)]
        if isinstance(workspace, Fork):  # `adopt`, typed in a fork, is a restore of its parent
            found.append(workspace.parent.ledger.restores.last_not_taken_back(None, adopted=workspace.name))
        return max(filter(None, found), default=None)

    owner = _where(context, find())
    return restore_by(owner, lambda: selection.redo(owner.ledger, find()), **flags)


def finish(
    context: Context, restore: str, paths: list[str] | None = None, **flags: Any
) -> Reply[RestoreReply]:
    unfinished, selected = _named(context, restore), _paths(context, paths)
    owner = _where(context, unfinished)
    return restore_by(owner, lambda: selection.finish(owner.ledger, unfinished, selected), **flags)


def _named(context: Context, name: str) -> Restore:
    if restore := context.ledger.restores.named(name):
        return restore
    hint = (
        f"A restore's output ends with its id, such as r3. `{context.spell('list')}` shows the checkpoints."
    )
    raise TmfsError("RESTORE_NOT_FOUND", f"There is no restore {name[:50]!r}.", hint)


def _where(context: Context, restore: Restore | None) -> Context:
    """The context in the workspace that a restore changed."""
    if restore is None or restore.workspace == context.workspace.name:
        return context
    return context._replace(workspace=context.workspaces.find(restore.workspace), session_name=None)


def revert(
    context: Context,
    paths: list[str] | None = None,
    turn: int | None = None,
    call: str | None = None,
    all: bool = False,
    hunks: list[str] | None = None,
    patch: bool = False,
    **flags: Any,
) -> Reply[RestoreReply]:
    if patch:
        hint = "Here, `tmfs show` gives each hunk's id, and `tmfs revert --hunk ID` takes it out."
        raise TmfsError("BAD_REQUEST", "-p asks questions, so it works only in a terminal.", hint)
    if hunks and all:
        raise TmfsError("BAD_REQUEST", "A hunk belongs to one turn or call.", "Give --turn N or --call ID.")
    if [turn is not None, call is not None, all].count(True) not in ((0, 1) if hunks else (1,)):
        raise TmfsError("BAD_REQUEST", "Say what to revert.", "Give one of --turn N, --call ID and --all.")
    # A call names its own session, so several live ones are no obstacle.
    session = context.session(changes_files=call is None and not flags.get("preview"))
    timeline, selected = session and session.timeline, _paths(context, paths)

    def select() -> Selection:
        if hunks:
            whole = chosen_work(context, timeline, turn, call)._replace(
                paths=selected, merges_by_default=True
            )
            return partial_revert.only_hunks(context, whole, hunks)
        if call is None:
            whole = selection.revert_turns(context.ledger, timeline, turn)
        else:
            whole = selection.revert_call(context.ledger, timeline, storable(call.strip()))
        whole = whole._replace(paths=selected)
        # A plan carries its preview's flags, which may have had --markers.
        return partial_revert.with_edits(context, whole) if flags.keys() & {"markers", "plan"} else whole

    return restore_by(context, select, **flags)


def preview(
    context: Context, checkpoint: str, paths: list[str] | None = None, **flags: Any
) -> Reply[RestoreReply]:
    command = RestoreCommand.RESTORE_FILES if paths else RestoreCommand.REWIND
    return _to_checkpoint(context, command, checkpoint, paths, flags | {"preview": True})


def rewind(context: Context, checkpoint: str, **flags: Any) -> Reply[RestoreReply]:
    return _to_checkpoint(context, RestoreCommand.REWIND, checkpoint, None, flags)


def restore(context: Context, checkpoint: str, **flags: Any) -> Reply[RestoreReply]:
    return _to_checkpoint(context, RestoreCommand.RESTORE, checkpoint, None, flags)


def restore_files(context: Context, checkpoint: str, paths: list[str], **flags: Any) -> Reply[RestoreReply]:
    return _to_checkpoint(context, RestoreCommand.RESTORE_FILES, checkpoint, paths, flags)


def _to_checkpoint(
    context: Context, command: RestoreCommand, name: str, paths: list[str] | None, flags: dict[str, Any]
) -> Reply[RestoreReply]:
    ledger, timeline, selected = context.ledger, timeline_of(context, flags), _paths(context, paths)
    target = context.workspaces.target(context.workspace, name)
    return restore_by(
        context, lambda: selection.to_checkpoint(ledger, timeline, command, target, selected), **flags
    )


def recover(
    context: Context, path: str, list: bool = False, at: str | None = None, **flags: Any
) -> Reply[RecoverReply]:
    workspace, recovery = context.workspace, Recovery(context.path(path))
    if list and (at is not None or flags):
        raise TmfsError("BAD_REQUEST", "--list changes nothing, so it takes no other flag.", "Leave one out.")
    if list:
        with context.project.exclusive():
            tree = workspace.capture().tree
            past = Past(workspace.ledger, workspace.engine, context.project.quarantine, workspace.root, tree)
            return versions.listed(context, recovery.path, Versions(workspace.ledger, past, recovery.path))
    what = os.fsdecode(recovery.path) or "."
    if version := re.fullmatch(r"[vV]([0-9]{1,15})", (at or "").strip()):
        recovery, what = Recovery(recovery.path, int(version[1])), f"{what} as v{version[1]}"
    elif at is not None:
        checkpoint = context.ledger.checkpoints.resolve(at)
        recovery, what = Recovery(recovery.path, checkpoint=checkpoint.id), f"{what} as of {checkpoint.name}"
    return restore_by(context, lambda: selection.recover(context.ledger, what, recovery), **flags)


def timeline_of(context: Context, flags: dict[str, Any]) -> str | None:
    session = context.session(changes_files=not flags.get("preview"))
    return session and session.timeline


def _paths(context: Context, given: list[str] | None) -> tuple[bytes, ...]:
    return tuple(sorted(map(context.path, given or ())))


def restore_by(
    context: Context,
    select: Callable[[], Selection],
    prepare: Callable[[Plan], None] | None = None,
    preview: bool = False,
    plan: str | None = None,
    **flags: Any,
) -> Reply[RestoreReply]:
    request = procedure.Request(select, flags, plan, prepare, context.pid)
    if preview:
        with procedure.previewed(context.project, context.workspace, request) as made:
            return restore_reports.previewed(context, made, previews.issue(made))
    restored = procedure.restore(context.project, context.workspace, request, context.orchestrator.host_of)
    reply = restore_reports.done(context, restored)
    reply.data["forkPoint"] = fork_points.after(context.ledger, restored.plan.selection)
    if restored.plan.selection.command in (RestoreCommand.UNDO, RestoreCommand.REVERT):
        reply.data["elsewhere"] = neighbours.written_by(
            context.project.state, restored.plan.selection.turns or ()
        )
    for path, command in reply.data["elsewhere"].items():
        reply.line(Styled(YELLOW, f"That work also wrote in {path}, where `{command}` takes it back."))
    return reply
