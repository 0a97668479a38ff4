"""A file's history as steps, each of which is one author's."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from tmfs.git.authorship import subcommand
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.writes import WriteRow
from tmfs.restore.planner.history import History, State
from tmfs.restore.versions.versions import File, Unknown, Version, same
from tmfs.review.lines import distance, text_of
from tmfs.review.weave import Weave

# With these subcommands Git only does what `rm` and `mv` do.
_EDITING = (None, "rm", "mv")
_REFILLING = (None, "checkout", "restore")
_DISCARDING = ("checkout", "restore", "reset")


@dataclass(eq=False, slots=True)
class Step:
    """Changes by one author that directly followed each other. A restore that only reverses others has no `rows`."""

    start: int
    end: int
    rows: list[WriteRow]
    before: State
    after: State
    # Whether it is a restore or Git, which bring lines back and write none of their own. An adopt is neither.
    brings_back: bool
    # The last subcommand, if Git made any of it.
    git: str | None = None
    # Whether it is an adopt in which the user's work cannot be told from an agent's.
    is_blend: bool = False


def turn_of(step: Step | None) -> int | None:
    return step.rows[-1].turn if step and step.rows else None


def steps_of(ledger: Ledger, history: History) -> list[Step]:
    """Oldest first. They cover every moment of the history."""
    state = functools.cache(history.state)
    git_of = functools.cache(lambda writer: subcommand(ledger.writes.process(writer)[1] or ""))
    steps: list[Step] = []

    def author(row: WriteRow) -> object:
        return row.restore or (row.turn, row.call, git_of(row.writer) if row.turn else row.writer)

    def add(start: int, end: int, rows: list[WriteRow]) -> None:
        if rows and steps and steps[-1].rows and _goes_on(steps[-1], rows[0], git_of(rows[0].writer)):
            earlier = steps.pop()
            start, rows = earlier.start, earlier.rows + rows
        last = rows[-1] if rows else None
        restore = ledger.restores.find(last.restore) if last and last.restore else None
        git = None if restore else next(filter(None, (git_of(row.writer) for row in reversed(rows))), None)
        brings_back = (
            restore.command is not RestoreCommand.ADOPT
            if restore
            else not last or git_of(last.writer) not in _EDITING
        )
        steps.append(Step(start, end, rows, state(start), state(end), brings_back, git))

    for _, rows in itertools.groupby(history.changes.values(), author):
        for run in history.runs(row.id for row in rows):
            if (reached := steps[-1].end if steps else 0) < run.start:
                add(reached, run.start, [])
            add(*run)
    if (reached := steps[-1].end if steps else 0) < history.now:
        add(reached, history.now, [])
    return list(with_returns(steps))


def with_returns(steps: Iterable[Step]) -> Iterator[Step]:
    """Whoever discards edits with Git may have kept a copy. Putting that back becomes a step that writes no line."""
    discard: Step | None = None
    for step in steps:
        if step.brings_back:
            if step.git in _DISCARDING and not step.before.equals(step.after):
                discard = step
            elif discard and (not step.git or _returns_to(discard, step)):
                discard = None
        elif discard and _returns_to(discard, step):
            copy = step.after._replace(version=discard.before.version)
            yield replace(step, end=step.start, after=copy, brings_back=True)
            step, discard = replace(step, before=copy), None
        yield step


def _returns_to(discard: Step, step: Step) -> bool:
    """Whether the step's file is more like the one that was discarded than like the one that it replaced."""
    versions = discard.before.version, step.before.version, step.after.version
    is_same_side = (turn_of(discard) is None) == (turn_of(step) is None)
    if step.rows[-1].restore or not (is_same_side or step.git):
        return False
    copy, old, new = map(text_of, versions)
    if copy is None or old is None or new is None:
        return isinstance(versions[0], File) and same(versions[0], versions[2])
    return distance(copy, new) < distance(old, new)


def _goes_on(step: Step, row: WriteRow, git: str | None) -> bool:
    """Saving can take two programs or calls: one empties or removes the file, and the next fills it."""
    last, version = step.rows[-1], step.after.version
    if isinstance(version, Unknown) and row.turn and not row.restore:
        # A version that lasts only within one call is not kept.
        return (last.turn, last.call, last.restore) == (row.turn, row.call, None)
    is_halfway = not isinstance(version, File) or not version.content.size
    is_same_author = (last.turn, last.restore) == (row.turn, row.restore)
    return is_same_author and is_halfway and not step.brings_back and git in _REFILLING


def known_steps(steps: list[Step]) -> list[Step]:
    """The steps since the last version that tmfs does not have."""
    lost = [
        index
        for index, step in enumerate(steps)
        if isinstance(step.before.version, Unknown) or isinstance(step.after.version, Unknown)
    ]
    return steps[lost[-1] + 1 :] if lost else steps


def woven(first: Version, steps: Iterable[Step], read: Callable[[Version], bytes]) -> Weave[Step]:
    weave = Weave[Step](read(first))
    for step in steps:
        (weave.bring_back if step.brings_back else weave.write)(read(step.after.version), step)
    return weave
