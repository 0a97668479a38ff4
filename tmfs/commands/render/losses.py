"""Saying in words what a prune or a drop takes away."""

from collections.abc import Sequence

from tmfs.agents.authors import short_session
from tmfs.commands.render.text import CYAN, DIM, RED, YELLOW, Part, Reply, Styled, clock, plural
from tmfs.protocol.replies.losses import ForkWork, LostTurn, PruneLosses

_MOST_LISTED = 15


def _section(reply: Reply[object], heading: Styled, rows: Sequence[Sequence[Part]]) -> None:
    if rows:
        reply.line(heading).table(rows[:_MOST_LISTED], "  ")
    if len(rows) > _MOST_LISTED:
        reply.line(Styled(DIM, f"  and {len(rows) - _MOST_LISTED:,} more"))


def _turn_rows(turns: list[LostTurn]) -> list[tuple[Part, ...]]:
    return [(f"turn {t['turn']}", Styled(DIM, short_session(t["session"])), t["prompt"]) for t in turns]


def show_fork_work(reply: Reply[object], work: ForkWork, style: str = YELLOW) -> None:
    name, commits = work["branch"], [(tip["branch"], tip["summary"]) for tip in work["commits"]]
    _section(
        reply, Styled(style, f"Changes in {name} that were not adopted:"), [[p] for p in work["changes"]]
    )
    _section(reply, Styled(style, f"Ignored paths written only in {name}:"), [[p] for p in work["ignored"]])
    _section(reply, Styled(style, f"Git branches with commits that are only in {name}:"), commits)


def show_prune_losses(reply: Reply[object], lost: PruneLosses) -> None:
    """The headings are true both before a prune and after it."""
    for work in lost["forks"]:
        reply.line(Styled(RED, f"This work of the dropped fork {work['branch']} goes for good."))
        show_fork_work(reply, work, RED)
    gone = Styled(RED, "Turns whose work is not in your files, and goes for good:")
    _section(reply, gone, _turn_rows(lost["turnsLeftBehind"]))
    _section(reply, Styled(YELLOW, "Turns that lose their undo and revert:"), _turn_rows(lost["turns"]))
    kept = Styled(YELLOW, "Files that no checkpoint holds, and whose earlier content goes:")
    _section(reply, kept, [[path] for path in lost["keptFiles"]])
    if lost["rescues"]:
        reply.line(Styled(YELLOW, f"Redo is lost for {plural(lost['rescues'], 'restore')}."))


def offer_plan(reply: Reply[object], command: str, expires: float | None) -> None:
    until = f" until {clock(expires)}" if expires else ""
    reply.line("To do exactly this, run ", Styled(CYAN, command), f" (once{until}).")
