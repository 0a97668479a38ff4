"""`log` and `turns`."""

import heapq
import itertools
import json
import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Literal
from weakref import WeakKeyDictionary

from tmfs.agents.authors import short_session
from tmfs.agents.turn_paths import changed_paths
from tmfs.commands.context import Context
from tmfs.commands.handlers.conversations import turn_json, turn_with_message
from tmfs.commands.handlers.dashboard_restores import reverted_turns
from tmfs.commands.render.checkpoints import first_line
from tmfs.commands.render.stats import counts
from tmfs.commands.render.text import BOLD, CYAN, DIM, RED, YELLOW, Reply, Styled, clock, plural
from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.turns import Outcome, Turn
from tmfs.protocol.replies.conversations import TurnFacts, TurnsReply
from tmfs.restore.planner.work import Turns
from tmfs.review.blame import names_of
from tmfs.review.hunks import line_counts
from tmfs.review.own_changes import OwnWork
from tmfs.review.periods import moment_of
from tmfs.review.reading import reviewing
from tmfs.workspace.project import Project

_DEFAULT_LIMIT = 20
_LONGEST_PROMPT = 200
_MOST_PATHS = 8
# The lines that each turn added and removed, by the turn and its last write. Counting them takes a diff of each file.
_counted: WeakKeyDictionary[Project, dict[tuple[int, int], tuple[int, int]]] = WeakKeyDictionary()


def turns(
    context: Context,
    path: str | None = None,
    since: str | None = None,
    limit: int | None = None,
    message: str | None = None,
    page: bool = False,
) -> Reply[TurnsReply]:
    if path and path.isdecimal() and len(path) < 10 and int(path) and limit is None:
        limit, path = int(path), None
    if message is not None:
        found = [turn_with_message(context.workspace, message)]
    else:
        session = context.session()
        found = _chosen(context, [session.timeline] if session else [], path, since, limit)
    if page:  # DSH hands its page a command's text, and nothing else
        reply = Reply(TurnsReply(turns=_briefly(context, found)))
        return reply.line(json.dumps(reply.data))
    return _listed(context, found, is_filtered=path is not None or since is not None)


def log(
    context: Context, path: str | None = None, since: str | None = None, limit: int | None = None
) -> Reply[TurnsReply]:
    named = context.session() if context.session_name is not None else None
    timelines = {session.timeline for session in ([named] if named else context.ledger.turns.sessions())}
    found = _chosen(context, timelines, path, since, limit)
    return _listed(context, found, is_filtered=path is not None or since is not None)


def _chosen(
    context: Context, timelines: Iterable[str], path: str | None, since: str | None, limit: int | None
) -> list[Turn]:
    """The turns that the conversations still have, newest first. Conversations may share their first turns."""
    ledger = context.ledger
    lines = [ledger.turns.lineage(ledger.turns.position(timeline).turn) for timeline in timelines]
    found: Iterator[Turn] = (turn for turn, _ in itertools.groupby(heapq.merge(*lines, reverse=True)))
    if since is not None:
        start = moment_of(since, datetime.now())

        def is_recent(turn: Turn) -> bool:
            ending = ledger.checkpoints.find(turn.closing)
            return turn.outcome is Outcome.RUNNING or (ending is not None and ending.time >= start)

        found = filter(is_recent, found)
    if path is not None and (subject := context.path(path)):
        changing = _turns_changing(context, subject, path)
        oldest = min(changing, default=0)
        recent = itertools.takewhile(lambda turn: bool(changing) and turn.id >= oldest, found)
        found = (turn for turn in recent if turn.id in changing)
    return list(itertools.islice(found, limit or (_DEFAULT_LIMIT if since is None else None)))


def _turns_changing(context: Context, path: bytes, given: str) -> set[int]:
    with reviewing(context.project, context.workspace) as review:
        names = names_of(review.now.history_of(path))
        found = {turn for name in names for turn in context.ledger.turns.changing(name)}
        if not found and review.now.live(path) is None and not context.ledger.writes.newest_under(path, 1):
            cause = f"{given!r} does not exist, and tmfs never saw it."
            raise TmfsError("PATH_NOT_FOUND", cause, "Check the name. To limit the list, use -n N.", [given])
    return found


def _briefly(context: Context, found: list[Turn]) -> list[TurnFacts]:
    ledger, numbers = context.ledger, dict[int, int]()
    for timeline in {turn.timeline for turn in found}:
        reached = min(turn.id for turn in found)
        numbers |= ledger.turns.undo_numbers(timeline, reached)
    horizon = ledger.record.read().horizon

    def undo(turn: Turn) -> int | None:
        opening = ledger.checkpoints.find(turn.opening)
        return numbers.get(turn.id) if opening and opening.captured >= horizon else None

    marks: dict[int, Literal["wholly", "partly"]] = {
        each["turnId"]: "wholly" if each["wholly"] else "partly" for each in reverted_turns(ledger, numbers)
    }
    return [
        {**turn_json(context.workspace, turn), "undo": undo(turn), "reverted": marks.get(turn.id)}
        for turn in found
    ]


def _line_counts(context: Context, found: list[Turn]) -> dict[int, tuple[int, int]]:
    """By turn. One whose writes have been pruned has none."""
    ledger, known = context.ledger, _counted.setdefault(context.project, {})
    keys: dict[tuple[int, int], Checkpoint] = {}
    for name in {turn.workspace for turn in found}:
        row = ledger.workspaces.find(name)
        openings = {t.id: ledger.checkpoints.find(t.opening) for t in found if t.workspace == name}
        kept = {id: c for id, c in openings.items() if c and row and c.captured >= row.horizon}
        start = min((opening.captured for opening in kept.values()), default=None)
        last = {} if start is None else ledger.of(name).writes.last_of_turns(start, kept)
        keys |= {(id, last.get(id, 0)): opening for id, opening in kept.items()}
    # A running turn may go on writing to a file that is open, which adds no row.
    running = {turn.id for turn in found if turn.outcome is Outcome.RUNNING}
    counted = {key[0]: known[key] for key in keys if key in known}
    if missing := [key for key in keys if key not in known]:
        with reviewing(context.project, context.workspace) as review:
            for key in missing:
                changes = OwnWork(review, Turns(frozenset(key[:1])), keys[key]).changes()
                each = [line_counts(change.old, change.new) for change in changes]
                counted[key[0]] = sum(added for added, _ in each), sum(removed for _, removed in each)
        known |= {key: counted[key[0]] for key in missing if key[0] not in running}
    return counted


def _listed(context: Context, found: list[Turn], *, is_filtered: bool) -> Reply[TurnsReply]:
    reply, counted = Reply(TurnsReply(turns=_briefly(context, found))), _line_counts(context, found)
    if not found:
        return reply.line("No turn matches." if is_filtered else "There are no turns yet.")
    reply.line(f"{plural(len(found), 'turn')}, newest first:")
    for turn, facts in zip(found, reply.data["turns"], strict=True):
        paths = changed_paths(context.ledger, context.workspace.engine, turn)
        added, removed = counted.get(turn.id, (None, None))
        facts.update({"prompt": turn.prompt, "paths": paths, "added": added, "removed": removed})
        reply.line().line(
            Styled(BOLD, f"turn {turn.number}"),
            f"  {short_session(turn.session)}  ",
            Styled(DIM, f"{clock(facts['time'])}  " if facts["time"] else ""),
            Styled(CYAN, f"{facts['before'] or ''}..{facts['after'] or ''}"),
            Styled(RED, "" if turn.outcome is Outcome.SUCCESS else f"  {turn.outcome}"),
            f"  {plural(facts['changed'], 'file')}" + (", not fully recorded" if turn.gap else ""),
            *counts(added or 0, removed or 0),
            Styled(RED, f"  {facts['reverted']} reverted" if facts.get("reverted") else ""),
            Styled(YELLOW, f"  undo {facts['undo']}" if facts.get("undo") else ""),
        )
        if turn.prompt.strip():
            reply.line("    ", first_line(turn.prompt, _LONGEST_PROMPT))
        if paths:
            more = f", and {len(paths) - _MOST_PATHS:,} more" if len(paths) > _MOST_PATHS else ""
            reply.line("    ", Styled(DIM, os.fsencode(", ".join(paths[:_MOST_PATHS]) + more)))
    return reply
