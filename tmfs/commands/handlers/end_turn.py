"""`tmfs end-turn`, for when an agent that is still running never sent its closing event."""

from tmfs.agents import hook_events
from tmfs.commands.context import Context
from tmfs.commands.render.text import Reply
from tmfs.protocol.replies.conversations import EndTurnReply


def end_turn(context: Context) -> Reply[EndTurnReply]:
    session = context.session(changes_files=True)
    ended = bool(
        session and hook_events.close(context.workspace, session.timeline, "Ended with `tmfs end-turn`.")
    )
    reply = Reply(EndTurnReply(session=session and session.id, ended=ended))
    if session is None:
        return reply.line("There is no session here.")
    return reply.line(f"Ended the turn of {session.id}." if ended else f"{session.id} is not in a turn.")
