"""A file's history as steps, each of which is one author's."""

import functools
import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from tmfs.git.authorship import subcommand
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.writes import WriteRow
from tmfs.restore.planner.history import History, State
from tmfs.restore.versions.versions import File, Unknown, Version
from tmfs.review.weave import Weave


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


def steps_of(ledger: Ledger, history: History) -> list[Step]:
    """Oldest first. They cover every moment of the history."""
    state = functools.cache(history.state)
    is_git = functools.cache(lambda writer: subcommand(ledger.writes.process(writer)[1] or "") is not None)
    steps: list[Step] = []

    def add(start: int, end: int, rows: list[WriteRow]) -> None:
        if rows and steps and steps[-1].rows and _goes_on(steps[-1], rows[0]):
            earlier = steps.pop()
            start, rows = earlier.start, earlier.rows + rows
        last = rows[-1] if rows else None
        restore = ledger.restores.find(last.restore) if last and last.restore else None
        brings_back = (
            restore.command is not RestoreCommand.ADOPT if restore else not last or is_git(last.writer)
        )
        steps.append(Step(start, end, rows, state(start), state(end), brings_back))

    for _, rows in itertools.groupby(history.changes.values(), _author):
        for run in history.runs(row.id for row in rows):
            if (reached := steps[-1].end if steps else 0) < run.start:
                add(reached, run.start, [])
            add(*run)
    if (reached := steps[-1].end if steps else 0) < history.now:
        add(reached, history.now, [])
    return steps


def _author(row: WriteRow) -> object:
    return row.turn, row.call, row.restore, None if row.turn else row.writer


def _goes_on(step: Step, row: WriteRow) -> bool:
    """Saving can take two programs or calls: one empties or removes the file, and the next fills it."""
    last, version = step.rows[-1], step.after.version
    is_halfway = not isinstance(version, File) or not version.content.size
    return (last.turn, last.restore) == (row.turn, row.restore) and is_halfway and not step.brings_back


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
