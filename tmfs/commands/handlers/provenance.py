"""`blame`, `agent-writes`, `unattributed` and `tool-mutations`."""

import hashlib
import os
from collections import defaultdict
from typing import NamedTuple

from tmfs.agents.authors import Authors, shorten
from tmfs.agents.placeholders import without_placeholders
from tmfs.commands.context import Context
from tmfs.commands.handlers.dashboard_calls import listed_calls
from tmfs.commands.handlers.line_blame import line_blame, split_place
from tmfs.commands.render.checkpoints import first_line
from tmfs.commands.render.text import CYAN, DIM, GREEN, RED, YELLOW, Reply, Styled, clock, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import LATEST, Checkpoint
from tmfs.ledger.events import Op
from tmfs.ledger.turns import Outcome, Turn
from tmfs.ledger.writes import WriteRow
from tmfs.paths import in_git_directory
from tmfs.protocol.replies.history import (
    AgentWrite,
    AgentWritesReply,
    AnyBlameReply,
    BlameReply,
    ToolMutationsReply,
    UnattributedReply,
)
from tmfs.store import trees
from tmfs.workspace.workspace import Workspace

_MOST_LINES = 100
_LONGEST_PROMPT = 60
_MOST_PATHS_OF_A_CALL = 10


def blame(
    context: Context, path: str, limit: int = 100, lines: bool = False, checkpoint: str | None = None
) -> Reply[AnyBlameReply]:
    path, wanted = split_place(context, path)
    if lines or wanted is not None or checkpoint is not None:
        return line_blame(context, path, wanted, checkpoint)
    workspace, subject = context.workspace, context.path(path)
    workspace.capture()  # this records the changes that went around the mount
    rows = workspace.ledger.writes.newest_under(subject, limit + 1)
    if not rows and not os.path.lexists(os.path.join(workspace.path, os.fsdecode(subject))):
        raise TmfsError(
            "PATH_NOT_FOUND", f"{path!r} does not exist, and tmfs never saw it.", "Check the name.", [path]
        )
    authors = Authors(workspace.ledger)
    reply = Reply(
        BlameReply(
            path=os.fsdecode(subject),
            writes=[authors.to_json(r) for r in rows[:limit]],
            more=len(rows) > limit,
        )
    )
    if not rows:
        return reply.line(subject or b".", " has not changed since tmfs began tracking it.")
    count = plural(len(rows[:limit]), "write")
    reply.line(
        f"The last {count} to " if len(rows) > limit else f"{count} to ", subject or b".", ", newest first:"
    )
    _list_writes(reply, authors, rows[:limit], subject)
    return reply


def _list_writes(
    reply: Reply[object], authors: Authors, rows: list[WriteRow], subject: bytes | None = None
) -> None:
    def what(row: WriteRow) -> bytes:
        other = b"" if row.other is None else (b" to " if row.op is Op.MOVE else b" from ") + row.other
        return ((b"" if row.path == subject else row.path) + other).lstrip()

    def prompt(row: WriteRow) -> str:
        turn = authors.turn(row.turn) if subject is not None else None
        return f'"{first_line(turn.prompt, _LONGEST_PROMPT)}"' if turn and turn.prompt.strip() else ""

    reply.table(
        (
            Styled(DIM, clock(row.time)),
            row.op,
            what(row),
            Styled(YELLOW if row.is_foreign else CYAN, authors.describe(row)),
            Styled(DIM, prompt(row)),
        )
        for row in rows
    )


class _Period(NamedTuple):
    """The stretch of history that a question is about: a turn, or else the time since the previous checkpoint."""

    name: str
    checkpoint: Checkpoint
    turn: Turn | None
    rows: list[WriteRow]
    # The last write within it, and the files at its end.
    end: int
    tree: bytes


def _opening(context: Context, turn: Turn) -> Checkpoint:
    """Without this check, a turn whose writes have been pruned would seem to have written nothing."""
    if turn.id in context.ledger.of(turn.workspace).turns.pruned():
        cause = f"The record of turn {turn.number} has been pruned, so its writes are no longer known."
        raise TmfsError(
            "HISTORY_PRUNED", cause, f"`{context.spell('list')}` shows the checkpoints that remain."
        )
    return context.ledger.checkpoints.get(turn.opening)


def _period(context: Context, name: str | None) -> _Period:
    workspace, turns = context.workspace, context.ledger.turns
    live = workspace.capture()
    session = context.session() if name is None else None
    last = turns.turn(turns.position(session.timeline).turn) if session else None
    checkpoint = (
        _opening(context, last)
        if last
        else context.ledger.checkpoints.resolve(LATEST if name is None else name)
    )
    if turn := turns.turn(checkpoint.turn):
        start, label = _opening(context, turn).captured, f"turn {turn.number}"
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
    # Without an id, the period runs up to now.
    end = closing.captured if closing and name is not None else live.position
    rows = workspace.ledger.writes.between_or_of_turn(start, end, checkpoint.turn)
    rows = without_placeholders(workspace.ledger.writes, rows)
    return _Period(label, checkpoint, turn, rows, end, closing.tree if closing else live.tree)


def _last_of_each_path(context: Context, period: _Period, rows: list[WriteRow]) -> list[WriteRow]:
    """Source files come first, then ignored ones, then dependencies and caches, and then Git's own."""

    def rank(row: WriteRow) -> tuple[int, bytes]:
        if in_git_directory(row.path):
            return 3, row.path
        if row.path in context.project.preserved:
            return 2, row.path
        entry = trees.lookup(context.workspace.engine, period.tree, row.path)
        return int(entry is not None and entry.is_left_out), row.path

    return sorted({row.path: row for row in rows}.values(), key=rank)


def _show_writes(reply: Reply[object], authors: Authors, rows: list[WriteRow], heading: str) -> None:
    reply.line(heading + ":."[not rows])
    _list_writes(reply, authors, rows[:_MOST_LINES])
    if len(rows) > _MOST_LINES:
        reply.line(Styled(DIM, f"and {len(rows) - _MOST_LINES:,} more; --json has them all"))


def agent_writes(context: Context, checkpoint: str | None = None) -> Reply[AgentWritesReply]:
    period, authors = _period(context, checkpoint), Authors(context.ledger)
    mine = [
        row for row in period.rows if row.turn is not None and (not period.turn or row.turn == period.turn.id)
    ]
    rows = _last_of_each_path(context, period, mine)
    writes: list[AgentWrite] = [
        {**authors.to_json(row), "sha256": _sha256(context.workspace, row)} for row in rows
    ]
    reply = Reply(AgentWritesReply(writes=writes))
    _show_writes(reply, authors, rows, f"The agent wrote {plural(len(rows), 'path')} in {period.name}")
    return reply


def _sha256(workspace: Workspace, row: WriteRow) -> str | None:
    """There is a hash only if a checkpoint holds the content just as this write left it."""
    following = workspace.ledger.writes.next_on_path(row.path, row.id)
    closing = workspace.ledger.checkpoints.first_including(row.id)
    if closing is None or (following and following.id <= closing.captured):
        return None
    entry = trees.lookup(workspace.engine, closing.tree, row.path)
    if entry is None or not entry.has_content:
        return None
    digest = hashlib.sha256()
    for chunk in workspace.engine.chunks(entry.id):
        digest.update(chunk)
    return digest.hexdigest()


def unattributed(context: Context, checkpoint: str | None = None) -> Reply[UnattributedReply]:
    period, authors = _period(context, checkpoint), Authors(context.ledger)
    foreign = [row for row in period.rows if row.is_foreign and not in_git_directory(row.path)]
    rows = _last_of_each_path(context, period, foreign)
    when = f"since {period.name} began" if checkpoint is None and period.turn else f"in {period.name}"
    reply = Reply(UnattributedReply(changes=[authors.to_json(row) for row in rows]))
    _show_writes(reply, authors, rows, f"Others changed {plural(len(rows), 'path')} {when}")
    return reply


def tool_mutations(context: Context, checkpoint: str | None = None) -> Reply[ToolMutationsReply]:
    workspace, period = context.workspace, _period(context, checkpoint)
    calls = workspace.ledger.turns.calls_of(period.turn.id) if period.turn else []
    listed = listed_calls(context.ledger, period.turn) if period.turn else []
    written: dict[int | None, list[WriteRow]] = defaultdict(list)
    for row in period.rows:
        if row.turn is not None:
            written[row.call].append(row)
    calls = [c for c in calls if period.checkpoint.call in (None, c.id) and (c in listed or written[c.id])]
    reply = Reply(ToolMutationsReply(mutations=[])).line(
        f"{plural(len(calls), 'tool call')} that could write in {period.name}" + ":."[not calls]
    )
    for call in calls:
        rows = _last_of_each_path(context, period, written[call.id])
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
