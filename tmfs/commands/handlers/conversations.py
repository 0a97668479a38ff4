"""Sessions and their turns, as an agent's own page and other programs ask for them."""

import itertools
import json
from typing import Any

from tmfs.agents.authors import shorten
from tmfs.commands.context import Context
from tmfs.commands.render.text import CYAN, DIM, GREEN, RED, YELLOW, Reply, Styled, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import name_of
from tmfs.ledger.text import storable
from tmfs.ledger.turns import Outcome, Turn
from tmfs.workspace.workspace import Workspace

_LONGEST_PROMPT = 80


def _turn_json(workspace: Workspace, turn: Turn) -> dict[str, Any]:
    opening = workspace.ledger.checkpoints.find(turn.opening)
    return {
        "turn": turn.number,
        "session": turn.session,
        "before": opening and opening.name,
        "after": name_of(turn.closing)
        if turn.closing and workspace.ledger.checkpoints.find(turn.closing)
        else None,
        "time": opening and opening.time,
        "outcome": turn.outcome,
        "changed": turn.changed or 0,
        "prompt": shorten(turn.prompt, _LONGEST_PROMPT),
    }


def _turn_with_message(workspace: Workspace, message: str) -> Turn:
    if turn := workspace.ledger.turns.turn_with_message(storable(message)):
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
        lineage = workspace.ledger.turns.lineage(
            session and workspace.ledger.turns.position(session.timeline).turn
        )
        numbers = workspace.ledger.turns.undo_numbers(session and session.timeline)
        shown = [
            _turn_json(workspace, turn) | {"undo": numbers.get(turn.id)}
            for turn in itertools.islice(lineage, limit)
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
            Styled(GREEN if turn["outcome"] in (Outcome.SUCCESS, Outcome.RUNNING) else RED, turn["outcome"]),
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
    return [
        {
            "id": workspace.ledger.turns.position(timeline).session,
            "timeline": timeline,
            "workspace": workspace.name,
            "agent": agent,
            "active": active,
            "turns": count,
        }
        for timeline, agent, active, count in workspace.ledger.turns.conversations()
    ]


def sessions(context: Context) -> Reply:
    workspace = context.workspace
    reply = Reply(sessions=sessions_json(workspace))
    for session in reply.data["sessions"]:
        count, latest = workspace.ledger.checkpoints.count_and_last_of(session["timeline"])
        branch = workspace.ledger.checkpoints.get(latest).branch if latest else None
        session |= {"checkpoints": count, "latest": latest and name_of(latest), "branch": branch}
    reply.table((s["id"], s["agent"], plural(s["turns"], "turn")) for s in reply.data["sessions"])
    return reply
