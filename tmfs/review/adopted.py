"""One write can bring the work of many authors from another history, as an adopt does. Each gets their own steps."""

from collections.abc import Iterator
from dataclasses import replace

from tmfs.ledger.events import Op
from tmfs.paths import join
from tmfs.restore.planner.history import History, State
from tmfs.restore.versions.versions import Unknown, Version, same
from tmfs.review.reading import Reading
from tmfs.review.steps import Step, known_steps, steps_of, turn_of


def fork_of(reading: Reading, step: Step) -> Reading | None:
    """The history that a step merged in, if it is an adopt."""
    id = step.rows[-1].restore if step.rows and not step.brings_back else None
    adopt = reading.ledger.restores.find(id) if id else None
    head = adopt and reading.ledger.checkpoints.find(adopt.target)
    return reading.review.at(head) if head else None


def steps_through_forks(reading: Reading, history: History) -> Iterator[Step]:
    """The file's steps, with those of the fork in place of each adopt."""
    for step in steps_of(reading.ledger, history):
        fork = fork_of(reading, step)
        yield from _replayed(fork, step) if fork else [step]


def before_rename(reading: Reading, steps: list[Step]) -> tuple[History, list[Step]] | None:
    """If the steps begin with an agent's rename, the history under the old name, and all the steps from its start.

    A history stops at a rename once the old name has been used again, as it is for as long as a stash lasts.
    """
    first = steps[0]
    row = first.rows[0] if turn_of(first) and first.before.version is None else None
    if not (row and row.op is Op.RENAME and row.other) or reading.live(row.other) is not None:
        return None
    earlier = reading.until(row.id - 1)
    history = earlier.history_of(row.other)
    older = [
        replace(step, start=0, end=0) for step in known_steps(list(steps_through_forks(earlier, history)))
    ]
    before = history.state(history.now)
    return (
        None
        if isinstance(before.version, Unknown)
        else (history, [*older, replace(first, before=before), *steps[1:]])
    )


def _replayed(fork: Reading, adopt: Step) -> list[Step]:
    history = fork.history_of(adopt.rows[-1].path)
    theirs = known_steps(list(steps_through_forks(fork, history)))
    turns = [
        turn_of(step) if step.rows and step.rows[-1].id in history.in_effect else None for step in theirs
    ]

    def signed(turn: int | None) -> Step:
        return replace(adopt, rows=[row._replace(turn=turn) for row in adopt.rows])

    # An earlier adopt may have brought the first of them.
    for first in range(len(theirs)):
        if states := _states(fork, adopt, theirs[first:]):
            steps = [
                replace(
                    signed(turn), end=adopt.start, before=before, after=after, brings_back=step.brings_back
                )
                for step, turn, before, after in zip(
                    theirs[first:], turns[first:], states, states[1:], strict=False
                )
            ]
            return [*steps[:-1], replace(steps[-1], end=adopt.end)]
    if agents := list(filter(None, turns)):
        by_hand = any(turn_of(step) is None and not step.brings_back for step in theirs)
        return [replace(signed(agents[-1]), is_blend=by_hand)]
    return [adopt]


def _states(fork: Reading, adopt: Step, theirs: list[Step]) -> list[State] | None:
    """The file as it would be had each of these steps been adopted in turn. None if they do not add up to the adopt."""
    places = {_path(state): state.place for state in (adopt.before, adopt.after)}

    def version(state: State) -> Version:
        return state.version if _path(state) in places else None

    def merged(step: Step) -> State:
        result = fork.review.merge(version(theirs[0].before), adopt.before.version, version(step.after))
        return State(places.get(_path(step.after), adopt.after.place), result)

    if not same(merged(theirs[-1]).version, adopt.after.version):
        return None
    between = list(map(merged, theirs[:-1]))
    is_known = not any(isinstance(state.version, Unknown) for state in between)
    return [adopt.before, *between, adopt.after] if is_known else None


def _path(state: State) -> bytes | None:
    return join(state.place.directory.path, state.place.name) if state.place else None
