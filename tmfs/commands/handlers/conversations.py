"""Sessions and their turns, as an agent's own page and other programs ask for them."""

import itertools
import json
from typing import Any

from tmfs.agents.authors import shorten
from tmfs.agents.lifecycle import storable
from tmfs.commands.context import Context
from tmfs.commands.render.text import CYAN, DIM, GREEN, RED, YELLOW, Reply, Styled, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import name_of
from tmfs.ledger.turns import Turn
from tmfs.workspace.workspace import Workspace

_LONGEST_PROMPT = 80


def _turn_json(workspace: Workspace, turn: Turn) -> dict[str, Any]:
    opening = workspace.checkpoints.find(turn.opening)
    return {
        "turn": turn.number,
        "session": turn.session,
        "before": opening and opening.name,
        "after": name_of(turn.closing) if turn.closing and workspace.checkpoints.find(turn.closing) else None,
        "time": opening and opening.time,
        "outcome": turn.outcome,
        "changed": turn.changed or 0,
        "prompt": shorten(turn.prompt, _LONGEST_PROMPT),
    }


def _turn_with_message(workspace: Workspace, message: str) -> Turn:
    sql = "SELECT * FROM turns WHERE ?1 IN (question, answer) ORDER BY id DESC"
    if turn := workspace.database.first(Turn, sql, storable(message)):
        return turn
    raise TmfsError(
        "CHECKPOINT_NOT_FOUND",
        "No checkpoint belongs to this message.",
        "Its turn is still running, or ran without tmfs. `tmfs turns` shows the turns that tmfs saw.",
    )


def turns(context: Context, limit: int = 20, message: str | None = None, page: bool = False) -> Reply:
    workspace, session = context.workspace, context.session()
    if message is not None:
        shown = [_turn_json(workspace, _turn_with_message(workspace, message))]
    else:
        lineage = workspace.turns.lineage(session and workspace.turns.position(session.timeline).turn)
        shown = [
            _turn_json(workspace, turn) | {"undo": count if turn.workspace == workspace.name else None}
            for count, turn in enumerate(itertools.islice(lineage, limit), 1)
        ]
    reply = Reply(turns=shown)
    if page:  # DSH hands its page a command's text, and nothing else
        return reply.line(json.dumps(reply.data))
    if not shown:
        return reply.line("This session has no turns yet.")
    reply.line(f"{plural(len(shown), 'turn')}, newest first:").table(
        (
            f"turn {turn['turn']}",
            Styled(CYAN, f"{turn['before'] or ''}..{turn['after'] or ''}"),
            Styled(GREEN if turn["outcome"] in ("success", "running") else RED, turn["outcome"]),
            plural(turn["changed"], "file"),
            Styled(YELLOW, f"undo {turn['undo']}" if turn.get("undo") else ""),
            Styled(DIM, turn["prompt"]),
        )
        for turn in shown
    )
    return reply


def checkpoint_for_message(context: Context, message: str) -> Reply:
    turn = _turn_json(context.workspace, _turn_with_message(context.workspace, message))
    return Reply(checkpoint={"id": turn["before"], **turn}).line(turn["before"] or "")


def sessions_json(workspace: Workspace) -> list[dict[str, Any]]:
    """One for each conversation, under the id that it goes by now. The last active comes first."""
    sql = """SELECT timeline, max(agent), max(active),
        (SELECT count(*) FROM turns WHERE turns.timeline = sessions.timeline) AS turn_count
        FROM sessions WHERE workspace = ? GROUP BY timeline HAVING turn_count ORDER BY 3 DESC"""
    return [
        {
            "id": workspace.turns.position(timeline).session,
            "timeline": timeline,
            "workspace": workspace.name,
            "agent": agent,
            "active": active,
            "turns": count,
        }
        for timeline, agent, active, count in workspace.database.all(lambda *row: row, sql, workspace.name)
    ]


def sessions(context: Context) -> Reply:
    workspace = context.workspace
    sql = """SELECT count(*), max(checkpoints.id) FROM checkpoints JOIN turns ON turn = turns.id
        WHERE timeline = ?"""
    reply = Reply(sessions=sessions_json(workspace))
    for session in reply.data["sessions"]:
        count, latest = workspace.database.all(lambda *row: row, sql, session["timeline"])[0]
        branch = workspace.checkpoints.get(latest).branch if latest else None
        session |= {"checkpoints": count, "latest": latest and name_of(latest), "branch": branch}
    reply.table((s["id"], s["agent"], plural(s["turns"], "turn")) for s in reply.data["sessions"])
    return reply
