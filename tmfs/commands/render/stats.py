"""Showing how many lines changed."""

from tmfs.commands.render.text import GREEN, RED, Part, Reply, Styled, plural
from tmfs.protocol.replies.common import ChangeFacts


def counts(added: int, removed: int) -> tuple[Part, Part]:
    return Styled(GREEN, f" +{added:,}" if added else ""), Styled(RED, f" -{removed:,}" if removed else "")


def show_stat(reply: Reply[object], changes: list[ChangeFacts]) -> None:
    """A line for each change, and the totals."""
    lines = [(each.get("added", 0), each.get("removed", 0)) for each in changes]
    names = [f"{c['renamedFrom']} -> {c['path']}" if "renamedFrom" in c else c["path"] for c in changes]
    rows = zip(changes, names, lines, strict=True)
    reply.table([(change["status"], name, *counts(*each)) for change, name, each in rows], "  ")
    files = plural(len({change["path"] for change in changes}), "file")
    reply.line(files, *counts(sum(added for added, _ in lines), sum(removed for _, removed in lines)))
