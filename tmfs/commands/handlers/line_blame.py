"""`blame PATH:LINE` and `blame --lines`."""

import os
import re

from tmfs.agents.authors import Authors, short_session, shorten
from tmfs.commands.context import Context
from tmfs.commands.render.changes import Sides
from tmfs.commands.render.checkpoints import first_line
from tmfs.commands.render.contents import WITHHELD, Contents
from tmfs.commands.render.text import CYAN, DIM, YELLOW, Reply, Styled, clock, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint, name_of
from tmfs.protocol.replies.history import BlamedLine, LineBlameReply
from tmfs.restore.planner.history import History
from tmfs.restore.versions.versions import File, is_regular
from tmfs.review.blame import Blamed, blame_lines
from tmfs.review.lines import split_lines, text_of
from tmfs.review.reading import Reading, reviewing

_PLACE = re.compile(r"(.+):([0-9]{1,9})(?:[-,]([0-9]{1,9}))?", re.DOTALL)
_LONGEST_PROMPT = 200


def split_place(context: Context, given: str) -> tuple[str, range | None]:
    """Take the line numbers off `PATH:LINE` or `PATH:FIRST-LAST`, unless a file has that very name."""
    match = _PLACE.fullmatch(given)
    if match is None or os.path.lexists(os.path.join(context.cwd, given)):
        return given, None
    return match[1], range(int(match[2]) - 1, int(match[3] or match[2]))


def line_blame(context: Context, given: str, wanted: range | None, at: str | None) -> Reply[LineBlameReply]:
    then = [] if at is None else [context.ledger.checkpoints.resolve(at)]
    path = context.path(given)
    with reviewing(context.project, context.workspace) as review:
        reading = review.at(then[0]) if then else review.now
        if (file := reading.live(path)) is None:
            hint = "Check the name. Without a line, `tmfs blame PATH` also knows deleted files."
            raise TmfsError("PATH_NOT_FOUND", f"{given!r} does not exist.", hint, [given])
        if not is_regular(file) or (text := text_of(file)) is None:
            cause = f"{given!r} has no lines: it is not a text file of up to 4 MB."
            raise TmfsError("BAD_REQUEST", cause, "Without a line, `tmfs blame PATH` lists its writes.")
        count = len(split_lines(text))
        if wanted is not None and not (wanted and 0 <= wanted.start < count):
            hint = "Give a line, or a range such as 10-20. The first line is 1."
            raise TmfsError("BAD_REQUEST", f"{given!r} has {plural(count, 'line')}.", hint)
        history = reading.history_of(path)
        blamed = blame_lines(reading, history, text, range(count)[slice(*_ends(wanted))])
        withheld = context.logged and _is_withheld(context, reading, history, file, then)
    authors = Authors(context.ledger)
    reply = Reply(
        LineBlameReply(path=os.fsdecode(path), lines=[_facts(authors, b, withheld) for b in blamed])
    )
    previous = None
    for line, facts in zip(blamed, reply.data["lines"], strict=True):
        if (author := line.commit or (line.row and line.row.author)) != previous or line is blamed[0]:
            _name_author(reply, authors, line, facts)
        reply.line(Styled(DIM, f"{line.number:>6}  "), (facts["text"] or "").removesuffix("\r"))
        previous = author
    return reply.line(WITHHELD) if withheld else reply


def _is_withheld(
    context: Context, reading: Reading, history: History, file: File, then: list[Checkpoint]
) -> bool:
    """A file is no less secret for having been renamed, as by `mv .env notes`."""
    names, checkpoints = [history.track.path], [*then]
    for row in (passage.row for passage in history.track.passages if passage.arrival):
        before = reading.ledger.checkpoints.last_before(row.id)
        if before and reading.past.in_tree(before.tree, row.path):
            names.append(row.path)
            checkpoints.append(before)
    return Contents(context, [Sides(name, None, file) for name in names], checkpoints).withholds(names[0])


def _ends(wanted: range | None) -> tuple[int, int | None]:
    return (0, None) if wanted is None else (wanted.start, wanted.stop)


def _facts(authors: Authors, line: Blamed, withheld: bool) -> BlamedLine:
    row, commit = line.row, line.commit
    turn = authors.turn(row.turn) if row else None
    author = authors.facts(row.author) if row else None
    return {
        "line": line.number,
        "text": None if withheld else os.fsdecode(line.text.removesuffix(b"\n")),
        "session": turn and turn.session,
        "turn": turn and turn.number,
        "call": author["call"] if author else None,
        "tool": author["tool"] if author else None,
        "prompt": turn and turn.prompt,
        "checkpoint": name_of(turn.closing or turn.opening) if turn else None,
        "command": author["command"] if author and not turn else None,
        "commit": commit and commit.id,
        "author": commit and commit.author,
        "summary": commit and commit.summary,
        "time": commit.time if commit else row and row.time,
    }


def _name_author(reply: Reply[object], authors: Authors, line: Blamed, facts: BlamedLine) -> None:
    if commit := line.commit:
        who = Styled(DIM, f"commit {commit.id[:8]} by {commit.author}: {shorten(commit.summary, 70)}")
    elif facts["session"]:
        call = f", {facts['tool']} {facts['call']}" if facts["call"] else ""
        who = Styled(CYAN, f"{short_session(facts['session'])} turn {facts['turn']}{call}")
    elif line.row:
        who = Styled(YELLOW, f"not an agent: {authors.describe(line.row)}")
    else:
        who = Styled(DIM, "older than tmfs's history, and in no commit")
    reply.line(who, Styled(DIM, f"  {clock(facts['time'])}" if facts["time"] else ""))
    if prompt := first_line(facts["prompt"] or "", _LONGEST_PROMPT):
        reply.line(f'  "{prompt}"')
