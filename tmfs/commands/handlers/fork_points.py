"""The orchestrator's part in forking a conversation of Claude Code or Codex. tmfs.cli.conversations has the rest."""

from tmfs.commands.context import Context
from tmfs.commands.render.text import Reply
from tmfs.errors import TmfsError
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.text import storable
from tmfs.protocol.replies.restoring import ForkPoint
from tmfs.protocol.replies.tracking import ContinueReply
from tmfs.restore.selection import Selection

_AGENTS = ("claude", "codex")


def after(ledger: Ledger, selection: Selection) -> ForkPoint | None:
    """The end of the last turn that an undo or a rewind has left whole, if the conversation went further."""
    timeline, position, turns = selection.timeline, selection.position, ledger.turns
    if selection.command not in (RestoreCommand.UNDO, RestoreCommand.REWIND) or not (timeline and position):
        return None
    whole = (t for t in turns.lineage(position.turn) if t.closing and t.closing <= selection.target.id)
    kept = next(whole, None)
    if kept is None or kept.answer is None or all(t.id <= kept.id for t in turns.of_timeline(timeline)):
        return None
    if (session := turns.session(kept.session)) is None or session.agent not in _AGENTS:
        return None
    own_id = kept.session.removeprefix(f"{kept.workspace}:")
    return ForkPoint(agent=session.agent, session=own_id, mark=kept.answer, turn=kept.number)


def continue_in(context: Context, new: str) -> Reply[ContinueReply]:
    """Make a session that the agent has just forked part of the same conversation."""
    turns, new = context.ledger.turns, storable(new)
    with context.project.exclusive(), context.ledger.transaction():
        old, latest = context.session(), context.ledger.checkpoints.latest()
        if old is None or latest is None or turns.session(new):
            raise TmfsError("BAD_REQUEST", "That is not a new session of a known conversation.")
        turns.touch_session(new, old.timeline, old.agent)
        turns.move(old.timeline, latest.id, turns.position(old.timeline)._replace(session=new))
    return Reply(ContinueReply(session=new))
