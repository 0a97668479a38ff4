"""What one project's orchestrator asks of another's, about turns that write in both."""

import shlex

import msgspec

from tmfs.agents import lifecycle
from tmfs.capture.guests import Visit
from tmfs.commands.context import Context
from tmfs.commands.render.text import Reply
from tmfs.errors import TmfsError
from tmfs.ledger.text import storable
from tmfs.ledger.turns import Outcome
from tmfs.protocol.replies.tracking import VisitReply


def visit(context: Context, project: str, visits: str) -> Reply[VisitReply]:
    """Take the turns that now run in another project. Those that it named before and names no more have ended."""
    try:
        running = msgspec.json.decode(visits, type=list[Visit])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise TmfsError("BAD_REQUEST", f"Those are not turns: {error}.") from None
    workspace = context.workspace
    announced = workspace.guests.announced
    ended = [visit for visit in announced.get(project, ()) if visit not in running]
    announced[project] = [*ended, *running]
    if ended:
        with workspace.lock:
            with workspace.synced():  # Their last writes are still theirs.
                announced[project] = [visit for visit in announced[project] if visit not in ended]
            for turn in workspace.ledger.turns.running_turns():
                if any(turn.answer == visit.key for visit in ended):
                    lifecycle.end_turn(workspace, turn.id, Outcome.SUCCESS)
    return Reply(VisitReply(path=workspace.path, command=None))


def visited(context: Context, keys: list[str]) -> Reply[VisitReply]:
    """Say how to take out what those turns wrote here, unless it has been undone."""
    workspace, turns = context.workspace, context.ledger.turns
    with context.project.exclusive():  # The last of them may just be ending.
        found = filter(None, (turns.turn_with_message(storable(key)) for key in keys))
        live = sorted((t for t in found if t.id in turns.undo_numbers(t.timeline)), reverse=True)
        if not live:
            return Reply(VisitReply(path=workspace.path, command=None))
        count = turns.undo_numbers(live[-1].timeline)[live[-1].id]
    start = shlex.join(["tmfs", "-C", workspace.path, "--session", live[0].session])
    steps = [f"undo {count}"] if count == len(live) else [f"revert --turn {turn.number}" for turn in live]
    return Reply(VisitReply(path=workspace.path, command=" && ".join(f"{start} {step}" for step in steps)))
