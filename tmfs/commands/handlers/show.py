"""`show`."""

import os
from collections.abc import Sequence

from tmfs.agents.authors import short_session
from tmfs.commands.context import Context
from tmfs.commands.render.own_diff import file_diffs, is_named
from tmfs.commands.render.stats import show_stat
from tmfs.commands.render.text import BOLD, DIM, YELLOW, Part, Reply, Styled
from tmfs.errors import TmfsError
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.text import storable
from tmfs.paths import within
from tmfs.protocol.replies.restoring import GitFacts
from tmfs.protocol.replies.review import PassedOver, ShowReply
from tmfs.restore import selection
from tmfs.restore.planner.work import Turns
from tmfs.restore.selection import Selection
from tmfs.review.git_operations import git_operations
from tmfs.review.own_changes import OwnWork
from tmfs.review.reading import reviewing

_MOST_LISTED = 40


def chosen_work(context: Context, timeline: str | None, turn: int | None, call: str | None) -> Selection:
    """A turn or a call, as `revert` would take it. With neither, it is the conversation's last turn."""
    ledger = context.ledger
    if turn is not None and call is not None:
        raise TmfsError("BAD_REQUEST", "A call belongs to one turn.", "Give --turn N or --call ID, not both.")
    if call is not None:
        return selection.revert_call(ledger, timeline, storable(call.strip()))
    last = ledger.turns.turn(ledger.turns.position(timeline).turn) if timeline and turn is None else None
    if turn is None and last is None:
        raise TmfsError("TURN_NOT_FOUND", "This session has no turns.", "`tmfs log` shows the turns.")
    found, base = selection.one_turn(ledger, timeline, last.number if last else turn or 0)
    return Selection(
        RestoreCommand.REVERT, f"turn {found.number}", timeline, base, Turns(frozenset([found.id]))
    )


def show(
    context: Context,
    paths: list[str] | None = None,
    turn: int | None = None,
    call: str | None = None,
    stat: bool = False,
) -> Reply[ShowReply]:
    session, named = context.session(), tuple(map(context.path, paths or ()))
    with reviewing(context.project, context.workspace) as review:
        chosen = chosen_work(context, session and session.timeline, turn, call)
        assert isinstance(chosen.work, Turns)
        shown = context.ledger.turns.turn(max(chosen.work.turns))
        assert shown is not None
        work = OwnWork(review, chosen.work, chosen.base)
        changes = work.changes()
        diffs = [diff for diff in file_diffs(context, work, changes) if is_named(diff.change, named)]
        facts = [diff.facts() for diff in diffs]
        ignored = [path for path in work.ignored_paths() if any(within(path, n) for n in named or (b"",))]
    in_git = [] if named else dict.fromkeys(git_operations(context.ledger, chosen.work, chosen.base))
    reply = Reply(
        ShowReply(
            session=shown.session,
            turn=shown.number,
            call=call and call.strip(),
            prompt=shown.prompt,
            changes=facts,
            hunks=[hunk for diff in diffs for hunk in diff.hunk_facts()],
            added=sum(each.get("added", 0) for each in facts),
            removed=sum(each.get("removed", 0) for each in facts),
            ignored=list(map(os.fsdecode, ignored)),
            notKept=[
                PassedOver(path=os.fsdecode(change.path), reason=change.problem)
                for change in changes
                if change.problem and is_named(change, named)
            ],
            git=[GitFacts(path=os.fsdecode(directory), summary=summary) for directory, summary in in_git],
        )
    )
    reply.line(Styled(BOLD, f"{chosen.what[0].upper()}{chosen.what[1:]} of {short_session(shown.session)}"))
    for line in shown.prompt.strip().splitlines():
        reply.line("    ", line)
    _name_the_rest(reply.line())
    if stat and diffs:
        show_stat(reply, facts)
    for diff in () if stat else diffs:
        diff.show(reply)
    return reply


def _name_the_rest(reply: Reply[ShowReply]) -> None:
    data = reply.data
    sections: dict[str, Sequence[Sequence[Part]]] = {
        "Ignored files:": [(path,) for path in data["ignored"]],
        "Git:": [(each["summary"], Styled(DIM, each["path"].removesuffix(".git"))) for each in data["git"]],
        "Changed, but not kept:": [(each["path"], Styled(DIM, each["reason"])) for each in data["notKept"]],
    }
    for heading, rows in sections.items():
        if rows:
            reply.line(Styled(YELLOW, heading)).table(rows[:_MOST_LISTED], "  ")
        if len(rows) > _MOST_LISTED:
            reply.line(Styled(DIM, f"  and {len(rows) - _MOST_LISTED:,} more; --json lists them all"))
    if not data["changes"] and not any(sections.values()):
        reply.line("No changes.")
