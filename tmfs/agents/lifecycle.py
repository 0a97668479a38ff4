"""The life of sessions, turns and tool calls, and the checkpoints around them."""

import os

import msgspec

from tmfs.capture.trackers import Method
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import CheckpointKind, name_of
from tmfs.ledger.text import redacted, storable
from tmfs.ledger.turns import RUN, Call, Outcome, Position, Session, Turn
from tmfs.protocol.requests import CallInfo, SessionInfo
from tmfs.system import processes, stamps
from tmfs.system.processes import Process
from tmfs.upkeep import retention
from tmfs.workspace import mounting
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces
from tmfs.workspace.workspace import Workspace


def register(workspace: Workspace, info: SessionInfo) -> Session:
    """Find a session, or add it. One that the agent branched from another inherits that one's turns."""
    turns = workspace.ledger.turns
    if known := turns.session(info.id):
        if known.workspace != workspace.name:
            raise TmfsError(
                "WORKSPACE_ROUTE_MISMATCH",
                f"The session {info.id} belongs to the workspace {known.workspace}.",
                "Use another session name here.",
            )
        return known
    with workspace.lock, workspace.ledger.transaction():
        if turns.session(info.id) is None:
            turns.touch_session(info.id, info.id, info.agent)
            parent = turns.session(info.parent) if info.parent else None
            inherited = None
            if parent and parent.workspace == workspace.name:
                lineage = turns.lineage(turns.position(parent.timeline).turn)
                inherited = next((turn.id for turn in lineage if turn.number <= (info.turns or 0)), None)
            turns.move(info.id, 0, Position(inherited, info.id, info.anchor))
        session = turns.session(info.id)
    assert session is not None
    return session


def begin_turn(
    project: Project,
    workspaces: Workspaces,
    workspace: Workspace,
    info: SessionInfo,
    prompt: str,
    agent: Process,
    answer: str | None = None,
) -> tuple[Turn, list[str]]:
    """Take the opening checkpoint. Also returns what the model should be told. `answer` is as for `end_turn`."""
    turns = workspace.ledger.turns
    with workspace.lock:
        mounting.ensure(workspace)
        close_abandoned(workspace)
        session = register(workspace, info)
        for turn in turns.running_turns():
            if turn.session == info.id and (turn.pid, turn.started) == agent:
                end_turn(workspace, turn.id, Outcome.ABORTED)  # its closing event went missing
            elif turn.timeline == session.timeline:
                raise TmfsError(
                    "SESSION_BUSY",
                    f"The session {turn.session} is in the middle of turn {turn.number}.",
                    "Wait for it to end, or use another session.",
                )
        retention.make_room(project, workspaces)
        with workspace.synced():
            snapshot = workspace.capturer.capture()
            retention.check_complete(project, snapshot)
            position = turns.position(session.timeline)
            previous = turns.turn(position.turn)
            number = (info.turns if info.turns is not None else previous.number if previous else 0) + 1
            opening = workspace.ledger.checkpoints.next_id()
            begun = turns.add(
                Turn(
                    id=0,
                    workspace=workspace.name,
                    timeline=session.timeline,
                    session=info.id,
                    parent=position.turn,
                    number=number,
                    prompt=redacted(prompt),
                    anchor=info.anchor,
                    pid=agent.pid,
                    started=agent.started,
                    opening=opening,
                    answer=answer and storable(answer),
                )
            )
            workspace.record_checkpoint(snapshot, CheckpointKind.TURN_START, turn=begun.id)
            turns.move(session.timeline, opening, Position(position.turn, info.id, info.anchor))
            # A checkpoint inside the turn has some of its files, and none of its conversation.
            turns.move(session.timeline, opening + 1, Position(begun.id, info.id, info.anchor))
            turns.touch_session(info.id, session.timeline, info.agent)
            notices = turns.take_notices(session.timeline, general=info.agent != RUN)
            if position.session != info.id:
                notices.append(
                    "The user moved the files to another point of this conversation with tmfs. Changes "
                    "described above may no longer be on disk: read files again before relying on them."
                )
    return begun, notices


def end_turn(
    workspace: Workspace,
    id: int,
    outcome: Outcome,
    anchor: int | None = None,
    error: str | None = None,
    question: str | None = None,
    answer: str | None = None,
) -> Turn | None:
    """Take the closing checkpoint. `question` and `answer` are the agent's ids of the turn's first and last message."""
    with workspace.synced():
        turn = workspace.ledger.turns.turn(id)
        if turn is None or turn.outcome is not Outcome.RUNNING:
            return turn
        closing = workspace.record_checkpoint(workspace.capturer.capture(), CheckpointKind.TURN_END, turn=id)
        workspace.count_for_turn(id, workspace.ledger.checkpoints.get(turn.opening), closing)
        turn = turn._replace(
            outcome=outcome,
            error=error and redacted(error),
            closing=closing.id,
            question=question and storable(question),
            answer=storable(answer) if answer else turn.answer,
        )
        workspace.ledger.turns.finish(turn)
        position = Position(id, turn.session, turn.anchor if anchor is None else anchor)
        workspace.ledger.turns.move(turn.timeline, closing.id, position)
        workspace.ledger.turns.touch_session(turn.session, turn.timeline, "")
        return workspace.ledger.turns.turn(id)


def gap_warning(workspace: Workspace, turn: Turn | None) -> str | None:
    """What to tell the user at the end of a turn that was not fully recorded."""
    if turn is None or turn.gap is None:
        return None
    warning = (
        f"Part of turn {turn.number} went unrecorded, because {turn.gap}. What changed meanwhile has no "
        f"author, so undo will leave it. `tmfs diff {name_of(turn.opening)}` shows the changes since the turn began."
    )
    return warning if mounting.is_on(workspace) else f"{warning} `tmfs mount` starts recording again."


def begin_call(
    workspace: Workspace,
    turn_id: int,
    info: CallInfo,
    agent: Process,
    checkpoint: bool = True,
    in_process: bool = False,
) -> str:
    """Take a checkpoint, and return the stamp that the call's processes must carry.

    With `in_process`, what the agent's own process writes meanwhile is the call's too.
    """
    stamp = (stamps.IN_PROCESS_PREFIX if in_process else "") + os.urandom(12).hex()
    # A target outside the workspace still says that the call writes nothing else.
    targets = [workspace.relative(path, "/", follow=True) or b"/" for path in info.targets]
    with workspace.lock:
        mounting.ensure(workspace)
        with workspace.synced():
            if (turn := workspace.ledger.turns.turn(turn_id)) is None:
                raise TmfsError("BAD_REQUEST", f"There is no turn {turn_id}.", "Begin a turn before a call.")
            snapshot = workspace.capturer.capture() if checkpoint else None
            call = Call(
                id=0,
                turn=turn_id,
                stamp=stamp,
                name=storable(info.name),
                parent=info.parent and storable(info.parent),
                worker=storable(info.worker or turn.session),
                tool=storable(info.tool),
                summary=redacted(info.summary),
                encoded_targets=msgspec.msgpack.encode(targets),
                background=False,
                pid=agent.pid,
                started=agent.started,
                began=processes.ticks_since_boot(),
            )
            id = workspace.ledger.turns.add_call(call).id
            if snapshot and _wants_checkpoint(workspace, turn, info.tool):
                workspace.record_checkpoint(snapshot, CheckpointKind.CALL, turn=turn_id, call=id)
            workspace.engine.flush()
    return stamp


def _wants_checkpoint(workspace: Workspace, turn: Turn, tool: str) -> bool:
    settings = workspace.settings
    if not settings.auto_pre_command_snapshot or tool not in (settings.pre_command_tools or [tool]):
        return False
    most = settings.pre_command_max_per_turn
    return not most or workspace.ledger.checkpoints.count_before_calls(turn) < most


def end_call(
    workspace: Workspace, stamp: str, outcome: Outcome, error: str | None = None, background: bool = False
) -> None:
    """End a call. With `background`, its processes go on as a job, and their writes stay the call's."""
    with workspace.synced():
        # With no mount, that is the only way to learn what the call changed. And a repository is
        # recorded now so that the call's work in it is told from whatever the user does next.
        if workspace.tracker.method is not Method.MOUNT or workspace.capturer.has_unrecorded_git_work():
            workspace.capturer.capture()
            workspace.engine.flush()
        workspace.ledger.turns.finish_call(stamp, outcome, error and redacted(error), background)


def close_abandoned(workspace: Workspace) -> bool:
    """End the turns and calls of agents that have died. True if any others are still running."""
    turns, calls = workspace.ledger.turns.running_turns(), workspace.ledger.turns.running_calls()
    agents = {Process(t.pid, t.started) for t in turns} | {Process(c.pid, c.started) for c in calls}
    alive = set(filter(processes.is_running, agents))
    for turn in turns:
        if (turn.pid, turn.started) not in alive:
            end_turn(workspace, turn.id, Outcome.ABORTED, error="The agent's process ended.")
    for call in calls:
        if (call.pid, call.started) not in alive:
            end_call(workspace, call.stamp, Outcome.ABORTED)
    return bool(alive)
