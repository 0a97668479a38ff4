"""`fork`, `adopt` and `reflection`."""

import os
from typing import Any

from tmfs.agents.hosts import Host
from tmfs.agents.reflection import Advisor
from tmfs.agents.turn_paths import changed_paths
from tmfs.commands.callers import Caller
from tmfs.commands.context import Context
from tmfs.commands.handlers.commit import fork_commits
from tmfs.commands.handlers.restoring import restore_by, timeline_of
from tmfs.commands.render import effects
from tmfs.commands.render.text import BOLD, CYAN, DIM, Reply, Styled, plural
from tmfs.effects import detection
from tmfs.errors import TmfsError
from tmfs.git.as_user import Refused
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.turns import Position
from tmfs.protocol.replies.forks import ForkedReply, ForkReply, ReflectionReply
from tmfs.protocol.replies.restoring import RestoreReply
from tmfs.restore import selection
from tmfs.restore.planning.plan import Plan
from tmfs.restore.selection import Selection
from tmfs.review.fork_commits import ForkCommits
from tmfs.system import mounts
from tmfs.workspace import forks, mounting
from tmfs.workspace.fork import Fork


def fork(
    context: Context, checkpoint: str, branch: str, in_place: bool = False, **flags: Any
) -> Reply[ForkReply]:
    workspace, name = context.workspace, branch.strip()
    workspace.ledger.checkpoints.check_new_branch(name)
    base = context.workspaces.source(workspace, checkpoint)
    if in_place:
        timeline = timeline_of(context, flags)

        def select() -> Selection:
            workspace.ledger.checkpoints.check_new_branch(name)
            return selection.to_checkpoint(workspace.ledger, timeline, RestoreCommand.FORK, base)._replace(
                branch=name
            )

        return restore_by(context, select, **flags)
    strict = flags.pop("require_effects_resolved", False) or workspace.settings.require_effects_resolved
    if flags:
        cause = "A separate fork changes no file here, so it has no modes, preview or plan."
        raise TmfsError("BAD_REQUEST", cause, "Leave those flags out, or add --in-place.")
    host, position = _conversation(context, base)
    with context.project.exclusive():
        left = detection.left_behind(workspace.ledger, base)
        if strict and (refusal := left.refusal()):
            raise refusal
        made, notes = forks.create(context.project, context.workspaces, workspace, base, name)
        try:
            session = _open_session(context, made, host, position) if host and position else None
        except BaseException:
            forks.discard(context.project, context.workspaces, name)
            raise
        if advice := Advisor(made.ledger, made.engine, made.settings).for_model(base, position=position):
            made.ledger.turns.add_notice(None, advice)
    reply = Reply[ForkedReply](
        {
            "path": made.path,
            "branch": name,
            "base": base.name,
            "session": session,
            "forked": bool(session),
            "notes": notes,
            **effects.left_behind_json(left),
        }
    )
    reply.line(
        Styled(BOLD, f"Forked {base.name} as {name}."),
        Styled(CYAN, f" Continue in {session}" if session else ""),
    )
    for line in (made.path, *notes):
        reply.line(line)
    effects.show_left_behind(reply, left)
    if advice:
        reply.line(
            Styled(
                DIM,
                f"The model will be told of earlier failures: `{context.spell(f'reflection {base.name}')}`.",
            )
        )
    return reply.line(
        Styled(
            DIM,
            f"`{context.spell(f'adopt {name}')}` merges its work back; `{context.spell(f'drop {name}')}` removes it.",
        )
    )


def _conversation(context: Context, base: Checkpoint) -> tuple[Host | None, Position | None]:
    """The conversation to take along, if a session was named and its agent can do that."""
    session = context.session() if context.session_name else None
    host = context.orchestrator.host_of(session.timeline) if session else None
    if session and host and host.can_fork:
        return host, selection.position_at(context.ledger, session.timeline, base)
    if context.caller is Caller.AGENT:
        raise TmfsError(
            "HOST_UNAVAILABLE",
            "This agent cannot open a session in another directory. Nothing was made.",
            "Run `tmfs fork` in a terminal, and start the agent at the path that it prints.",
        )
    return None, None


def _open_session(context: Context, made: Fork, host: Host, position: Position) -> str:
    if made.tracker.mount not in mounts.tmfs_mounts(host.pid):
        raise TmfsError(
            "HOST_UNAVAILABLE",
            "This agent runs in a mount namespace that new mounts do not reach. Nothing was made.",
            "Start it without nativePaths; or run `tmfs fork` in a terminal, and start another agent there.",
        )
    inside = os.path.join(made.path, os.fsdecode(context.path("."))).rstrip("/")
    session = host.fork(position, inside if os.path.isdir(inside) else made.path)
    source = made.ledger.turns.session(position.session)
    with made.ledger.transaction():
        made.ledger.turns.touch_session(session, session, source.agent if source else "")
        made.ledger.turns.move(session, 0, position._replace(session=session))
        made.ledger.turns.add_notice(
            session,
            f"This conversation was forked with tmfs, and the project is now in {made.path}. Paths above under "
            f"{context.workspace.path} are the original's: use the new path, and read files again before editing.",
        )
    return session


def adopt(context: Context, branch: str, commits: bool = False, **flags: Any) -> Reply[RestoreReply]:
    name = branch.strip()
    if isinstance(context.workspace, Fork) and context.workspace.name == name:
        context = context._replace(workspace=context.workspace.parent, session_name=None)
    workspace = context.workspace
    source = context.workspaces.get(name)
    if workspace.ledger.checkpoints.head_of(name) is None:
        context.workspaces.find(name)
    if name == workspace.ledger.record.read().branch:
        raise TmfsError(
            "BAD_REQUEST",
            f"This workspace is on {name} already.",
            f"Name a fork; `{context.spell('tree')}` shows them.",
        )
    if source is workspace:
        source = None  # its files are on another branch now

    def select() -> Selection:
        if isinstance(source, Fork):
            mounting.ensure(source)
        if source and not flags.get("preview"):
            source.checkpoint_if_changed(CheckpointKind.MANUAL)
        head = source.ledger.checkpoints.latest() if source else workspace.ledger.checkpoints.head_of(name)
        assert head is not None
        live = head._replace(tree=source.capture().tree) if source else head
        return selection.adopt(workspace.ledger, name, live)

    pending: list[ForkCommits] = []

    def keep_commits(plan: Plan) -> None:
        plan.notes += [
            f"Its commits are kept at {reference}." for reference in forks.keep_commits(workspace, name)
        ]
        head = plan.selection.target
        if commits and (found := fork_commits(context, head, plan.snapshot.repositories)):
            pending.append(found)

    reply = restore_by(context, select, keep_commits, **flags)
    if commits and not flags.get("preview"):
        try:
            made = [line for each in pending for line in each.put_on_branch()]
        except Refused as refusal:
            cause = f"The files were adopted, but not all of the commits. {refusal.cause}"
            raise TmfsError("COMMIT_FAILED", cause, "Put that right, and run the command again.") from None
        workspace.capture()
        for note in [f"Committed {line}" for line in made] or ["It has no commits that this branch lacks."]:
            reply.line(note).data["notes"].append(note)
    return reply


def reflection(context: Context, checkpoint: str | None = None) -> Reply[ReflectionReply]:
    workspace = context.workspace
    start = workspace.ledger.checkpoints.resolve(checkpoint or "latest")
    advisor = Advisor(workspace.ledger, workspace.engine, workspace.settings)
    attempts = advisor.attempts_from(start)
    found, left = advisor.failures(attempts), advisor.effects_of(attempts)
    text = advisor.advisory(attempts)
    note = f"{plural(len(found), 'attempt')} from {start.name} had failures."
    reply = Reply(
        ReflectionReply(
            checkpoint=start.name,
            hasPastFailures=bool(found),
            failedNodeCount=len(found),
            hasExternalEffects=bool(left),
            externalEffectCount=len(left),
            summaryNote=note,
            suggestedPromptPrefix=text,
            failures=[
                {
                    "session": turn.session,
                    "workspace": turn.workspace,
                    "turn": turn.number,
                    "prompt": turn.prompt,
                    "outcome": turn.outcome,
                    "error": turn.error,
                    "tools": [
                        {"call": c.name, "tool": c.tool, "summary": c.summary, "error": c.error}
                        for c in calls
                    ],
                    "files": changed_paths(workspace.ledger, workspace.engine, turn),
                }
                for turn, calls in found
            ],
        )
    ).line(note)
    for line in text.splitlines():
        reply.line(line)
    return reply
