"""Verdicts on Git directories that were made, deleted, moved, replaced or broken. Nothing here does I/O."""

from collections.abc import Mapping, Sequence

from tmfs.git import layout
from tmfs.git.planner import AlreadyOut, Left, PutBack, Taking, Verdict, Why, is_fetched, standing
from tmfs.ledger.git_history import BROKEN, WHOLE, GitChange, How, Part, PartKind
from tmfs.paths import within


def judge(history: Sequence[GitChange], taking: Taking, now: Mapping[bytes, bytes]) -> dict[bytes, Verdict]:
    """A verdict for each outermost Git directory that has to go back whole. `now` has those that exist.

    One that is put back becomes what it was just before the first of its verdict's changes.
    """
    chain = standing(history, taking)
    events: dict[bytes, list[GitChange]] = {}
    for change in chain:
        if (
            change.part.kind is PartKind.DIRECTORY
            and taking.includes(change)
            and (change.before or change.after)
        ):
            events.setdefault(change.part.directory, []).append(change)
    verdicts: dict[bytes, Verdict] = {}
    for directory, own in sorted(events.items()):
        if any(within(directory, outer) for outer in verdicts) or _is_mended(own, now.get(directory)):
            continue
        since = [c for c in chain if c.batch >= own[0].batch and within(c.part.directory, directory)]
        verdicts[directory] = _judge_directory(own, since, taking, directory in now)
    for moved in (c for c in chain if c.how is How.RENAMED and not taking.includes(c)):
        # The work has gone along with the repository, to where its history does not follow.
        directory = moved.part.directory
        work = [c for c in chain if c.id < moved.id and c.part.directory == directory and taking.includes(c)]
        if work and directory not in now and not any(within(directory, outer) for outer in verdicts):
            verdicts[directory] = Left(Why.MOVED, tuple(work), moved)
    return verdicts


def _is_mended(events: list[GitChange], now: bytes | None) -> bool:
    """Git could not read it for a while, and it is still the same directory."""
    lapses = all(e.before and e.after and e.before != e.after for e in events)
    return lapses and now is not None and now != BROKEN and events[0].before != BROKEN


def _judge_directory(
    events: list[GitChange], since: list[GitChange], taking: Taking, exists: bool
) -> Verdict:
    first = events[0]
    meaningful = [c for c in since if c.part.kind is not PartKind.FILE]
    changes = (first, *(c for c in meaningful if c is not first and taking.includes(c)))
    if first.before is None and not exists:
        return AlreadyOut(changes)
    if doubtful := next((c for c in events if not c.is_certain), None):
        return Left(Why.MIXED if doubtful.how is How.MIXED else Why.UNOBSERVED, changes)
    others = [c for c in meaningful if not (taking.includes(c) and c.is_certain) and not is_fetched(c)]
    if exists and others:
        return Left(Why.OVERTAKEN, changes, others[-1])
    return PutBack(first.before, changes)


def files_before(history: Sequence[GitChange], event: GitChange) -> dict[bytes, bytes]:
    """The kept files that a Git directory held just before an event, by their paths from it."""
    directory = event.part.directory
    return {
        b"/".join(filter(None, (c.part.directory[len(directory) + 1 :], c.part.name))): c.before
        for c in history
        if c.batch == event.batch and c.part.kind is PartKind.FILE and c.before
        if within(c.part.directory, directory)
    }


def last_loss(history: Sequence[GitChange], directory: bytes) -> GitChange | None:
    """When a working repository last went from a place. One that the user moved aside comes last."""
    part = Part(directory, PartKind.DIRECTORY)
    losses = [change for change in history if change.part == part and change.before == WHOLE]
    return max(losses, key=lambda c: (c.how is not How.RENAMED or c.turn is not None, c.id), default=None)


def is_linked_worktree(directory: bytes) -> bool:
    return layout.common_of(directory) != directory
