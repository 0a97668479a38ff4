"""`blame`, `agent-writes`, `unattributed` and `tool-mutations`."""

import hashlib
import os
from collections import defaultdict
from typing import NamedTuple

from tmfs.agents.authors import Authors, shorten
from tmfs.commands.context import Context
from tmfs.commands.render.text import CYAN, DIM, GREEN, RED, YELLOW, Reply, Styled, clock, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.events import Op
from tmfs.ledger.turns import Outcome, Turn
from tmfs.ledger.writes import WriteRow
from tmfs.paths import in_git_directory
from tmfs.store import trees
from tmfs.workspace.workspace import Workspace

_MOST_LINES = 100
_MOST_PATHS_OF_A_CALL = 10


def blame(context: Context, path: str, limit: int = 100) -> Reply:
    workspace, subject = context.workspace, context.path(path)
    workspace.capture()  # it adds the rows for what nobody was seen to change
    rows = workspace.ledger.writes.newest_under(subject, limit + 1)
    if not rows and not os.path.lexists(os.path.join(workspace.path, os.fsdecode(subject))):
        raise TmfsError(
            "PATH_NOT_FOUND", f"{path!r} does not exist, and tmfs never saw it.", "Check the name.", [path]
        )
    authors = Authors(workspace.ledger)
    reply = Reply(
        path=os.fsdecode(subject), writes=[authors.to_json(r) for r in rows[:limit]], more=len(rows) > limit
    )
    if not rows:
        return reply.line(subject or b".", " has not changed since tmfs began tracking it.")
    count = plural(len(rows[:limit]), "write")
    reply.line(
        f"The last {count} to " if len(rows) > limit else f"{count} to ", subject or b".", ", newest first:"
    )
    _list_writes(reply, authors, rows[:limit], subject)
    return reply


def _list_writes(reply: Reply, authors: Authors, rows: list[WriteRow], subject: bytes | None = None) -> None:
    def what(row: WriteRow) -> bytes:
        other = b"" if row.other is None else (b" to " if row.op is Op.MOVE else b" from ") + row.other
        return ((b"" if row.path == subject else row.path) + other).lstrip()

    reply.table(
        (
            Styled(DIM, clock(row.time)),
            row.op,
            what(row),
            Styled(YELLOW if row.is_foreign else CYAN, authors.describe(row)),
        )
        for row in rows
    )


class _Period(NamedTuple):
    """A turn, or for a checkpoint that is in none, the time since the checkpoint before."""

    name: str
    checkpoint: Checkpoint
    turn: Turn | None
    rows: list[WriteRow]
    # The last write within it, and the files at its end.
    end: int
    tree: bytes


def _period(context: Context, name: str | None) -> _Period:
    workspace = context.workspace
    live = workspace.capture()
    if name is not None:
        checkpoint = workspace.ledger.checkpoints.resolve(name)
    else:
        session = context.session()
        turn = (
            workspace.ledger.turns.turn(workspace.ledger.turns.position(session.timeline).turn)
            if session
            else None
        )
        checkpoint = (
            workspace.ledger.checkpoints.get(turn.opening)
            if turn
            else workspace.ledger.checkpoints.resolve("latest")
        )
    if turn := workspace.ledger.turns.turn(checkpoint.turn):
        start, label = workspace.ledger.checkpoints.get(turn.opening).captured, f"turn {turn.number}"
        closing = workspace.ledger.checkpoints.find(turn.closing)
    elif name is None:
        start, label, closing = 0, "this workspace", None
    else:
        previous = workspace.ledger.checkpoints.previous(checkpoint)
        start, label, closing = (
            previous.captured if previous else 0,
            f"the time before {checkpoint.name}",
            checkpoint,
        )
    # Asked without an id, "not the agent's" runs up to now.
    end = closing.captured if closing and name is not None else live.position
    rows = workspace.ledger.writes.between_or_of_turn(start, end, checkpoint.turn)
    return _Period(label, checkpoint, turn, rows, end, closing.tree if closing else live.tree)


def _last_of_each_path(rows: list[WriteRow]) -> list[WriteRow]:
    return sorted(
        {row.path: row for row in rows}.values(), key=lambda row: (in_git_directory(row.path), row.path)
    )


def _writes_reply(workspace: Workspace, key: str, rows: list[WriteRow], heading: str) -> Reply:
    authors = Authors(workspace.ledger)
    reply = Reply(**{key: [authors.to_json(row) for row in rows]}).line(heading + ":."[not rows])
    _list_writes(reply, authors, rows[:_MOST_LINES])
    if len(rows) > _MOST_LINES:
        reply.line(Styled(DIM, f"and {len(rows) - _MOST_LINES:,} more; --json has them all"))
    return reply


def agent_writes(context: Context, checkpoint: str | None = None) -> Reply:
    workspace, period = context.workspace, _period(context, checkpoint)
    mine = [
        row for row in period.rows if row.turn is not None and (not period.turn or row.turn == period.turn.id)
    ]
    rows = _last_of_each_path(mine)
    reply = _writes_reply(
        workspace, "writes", rows, f"The agent wrote {plural(len(rows), 'path')} in {period.name}"
    )
    for row, facts in zip(rows, reply.data["writes"], strict=True):
        following = workspace.ledger.writes.next_on_path(row.path, row.id)
        closing = workspace.ledger.checkpoints.first_including(row.id)
        # A hash is given only of content that a checkpoint holds just as the agent left it.
        as_left = closing and (following is None or following.id > closing.captured)
        entry = trees.lookup(workspace.engine, closing.tree, row.path) if closing and as_left else None
        facts["sha256"] = _sha256(workspace, entry.id) if entry and entry.has_content else None
    return reply


def _sha256(workspace: Workspace, id: bytes) -> str:
    digest = hashlib.sha256()
    for chunk in workspace.engine.chunks(id):
        digest.update(chunk)
    return digest.hexdigest()


def unattributed(context: Context, checkpoint: str | None = None) -> Reply:
    period = _period(context, checkpoint)
    rows = _last_of_each_path(
        [row for row in period.rows if row.is_foreign and not in_git_directory(row.path)]
    )
    when = f"since {period.name} began" if checkpoint is None and period.turn else f"in {period.name}"
    return _writes_reply(
        context.workspace, "changes", rows, f"Others changed {plural(len(rows), 'path')} {when}"
    )


def tool_mutations(context: Context, checkpoint: str | None = None) -> Reply:
    workspace, period = context.workspace, _period(context, checkpoint)
    calls = workspace.ledger.turns.calls_of(period.turn.id) if period.turn else []
    calls = [call for call in calls if period.checkpoint.call in (None, call.id)]
    written: dict[int | None, list[WriteRow]] = defaultdict(list)
    for row in period.rows:
        if row.turn is not None:
            written[row.call].append(row)
    reply = Reply(mutations=[]).line(
        f"{plural(len(calls), 'tool call')} that could write in {period.name}" + ":."[not calls]
    )
    for call in calls:
        rows = _last_of_each_path(written[call.id])
        reply.data["mutations"].append(
            {
                "call": call.name,
                "tool": call.tool,
                "summary": call.summary,
                "status": call.outcome,
                "error": call.error,
                "paths": [os.fsdecode(row.path) for row in rows],
            }
        )
        outcome = Styled(GREEN if call.outcome == Outcome.SUCCESS else RED, call.outcome)
        reply.line(Styled(CYAN, call.name), f"  {call.tool}  ", outcome, f"  {shorten(call.summary, 70)}")
        if call.error:
            reply.line(Styled(RED, f"    {shorten(call.error, 200)}"))
        reply.table([(row.op, row.path) for row in rows[:_MOST_PATHS_OF_A_CALL]], "    ")
        if len(rows) > _MOST_PATHS_OF_A_CALL:
            reply.line(Styled(DIM, f"    and {len(rows) - _MOST_PATHS_OF_A_CALL:,} more"))
    return reply
