"""Sessions and their turns, as an agent's own page and other programs ask for them."""

from tmfs.agents.authors import shorten
from tmfs.commands.context import Context
from tmfs.commands.render.text import CYAN, DIM, Reply, Styled, clock, plural
from tmfs.errors import TmfsError
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.text import storable
from tmfs.ledger.turns import Session, Turn
from tmfs.protocol.replies.conversations import (
    ConversationFacts,
    ListedConversation,
    SessionsReply,
    TurnFacts,
)
from tmfs.workspace.workspace import Workspace

_LONGEST_PROMPT = 80


def turn_json(workspace: Workspace, turn: Turn) -> TurnFacts:
    opening, closing = map(workspace.ledger.checkpoints.find, (turn.opening, turn.closing))
    return {
        "turn": turn.number,
        "session": turn.session,
        "before": opening and opening.name,
        "after": closing and closing.name,
        "time": opening and opening.time,
        "outcome": turn.outcome,
        "changed": turn.changed or 0,
        "gap": turn.gap,
        "prompt": shorten(turn.prompt, _LONGEST_PROMPT),
    }


def turn_with_message(workspace: Workspace, message: str) -> Turn:
    if turn := workspace.ledger.turns.turn_with_message(storable(message)):
        return turn
    raise TmfsError(
        "CHECKPOINT_NOT_FOUND",
        "No checkpoint belongs to this message.",
        "Its turn is still running, or ran without tmfs. `tmfs turns` shows the turns that tmfs saw.",
    )


def undo_numbers(ledger: Ledger, session: Session | None) -> dict[int, int]:
    """The N of `undo N` for each turn that can still be undone."""
    numbers, pruned = ledger.turns.undo_numbers(session and session.timeline), ledger.turns.pruned()
    return {turn: number for turn, number in numbers.items() if turn not in pruned}


def sessions_json(workspace: Workspace) -> list[ConversationFacts]:
    """List each conversation under the id of its present session. The last active comes first."""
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


def sessions(context: Context) -> Reply[SessionsReply]:
    listed: list[ListedConversation] = []
    for session in sessions_json(context.workspace):
        count, newest = context.ledger.checkpoints.count_and_last_of(session["timeline"])
        last = context.ledger.checkpoints.find(newest)
        listed.append(
            {**session, "checkpoints": count, "latest": last and last.name, "branch": last and last.branch}
        )
    reply = Reply(SessionsReply(sessions=listed))
    if not listed:
        return reply.line("No session has made a turn here yet.")
    reply.line(f"{plural(len(listed), 'session')}, the last active first:").table(
        (Styled(CYAN, s["id"]), s["agent"], plural(s["turns"], "turn"), Styled(DIM, clock(s["active"])))
        for s in listed
    )
    return reply
