"""What each restoring command sets out to do, before any file is looked at."""

import itertools
from typing import NamedTuple

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger import restores
from tmfs.ledger.adopts import parting_point
from tmfs.ledger.checkpoints import Checkpoint, name_of
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.turns import Position, Turn
from tmfs.restore.planner.work import Restore, SinceCheckpoint, Turns, Work
from tmfs.restore.versions.versions import Version
from tmfs.state import MAIN


class Recovery(msgspec.Struct, frozen=True):
    """A path to recover, and the version that is wanted: that before a write, or that in a checkpoint."""

    path: bytes
    before_write: int | None = None
    checkpoint: int | None = None


class Edit(NamedTuple):
    """The change from `base` to `theirs`, to be merged into the file that is at `path` now."""

    path: bytes
    base: Version
    theirs: Version


class Selection(NamedTuple):
    """The work that a restore takes out or brings in, and where the history and the conversation go."""

    command: RestoreCommand
    # For people, as in "undid <what>".
    what: str
    timeline: str | None
    # The work to take out all lies after this checkpoint.
    base: Checkpoint
    work: Work | None = None
    # The conversation's turns, whose later changes are no hand edits.
    own_turns: frozenset[int] = frozenset()
    # The paths that were named. With none, it is all of them.
    paths: tuple[bytes, ...] = ()
    follows_renames: bool = True
    merges_by_default: bool = False
    # The changes from the first checkpoint to the second are merged in. They are another workspace's.
    incoming: tuple[Checkpoint, Checkpoint] | None = None
    recovery: Recovery | None = None
    # For `finish`, the restore that it goes on with.
    finishes: int | None = None
    # Where the conversation goes, if it moves.
    position: Position | None = None
    # The checkpoint that the history returns to, if nothing that came after it stays.
    parent: Checkpoint | None = None
    # The checkpoint that an adopt merges, and the branch that the result joins if it is another.
    merged: int | None = None
    branch: str | None = None
    edits: tuple[Edit, ...] = ()
    # The diff of the hunks that are taken out, for the model.
    rejected: str = ""

    @property
    def target(self) -> Checkpoint:
        return self.incoming[1] if self.incoming else self.base

    @property
    def turns(self) -> frozenset[int] | None:
        """The turns that are taken out, unless it is all that came after `base`."""
        return self.work.turns if isinstance(self.work, Turns) else None

    @property
    def is_exact(self) -> bool:
        """Whether the files are to be as they were at a checkpoint."""
        return isinstance(self.work, SinceCheckpoint)

    @property
    def reverses(self) -> int | None:
        return (
            self.work.id if isinstance(self.work, Restore) and self.command is RestoreCommand.REDO else None
        )

    def encoded(self) -> bytes:
        incoming = self.incoming and (self.incoming[0].id, self.incoming[1].id)
        saved = _Saved(
            self.what,
            self.base.id,
            self.work,
            self.paths,
            self.follows_renames,
            incoming,
            self.recovery,
            self.finishes,
        )
        return msgspec.msgpack.encode(saved)


class _Saved(msgspec.Struct):
    """What the ledger keeps of a selection. This shape is part of the store format."""

    what: str
    base: int
    work: Work | None
    paths: tuple[bytes, ...]
    follows_renames: bool
    incoming: tuple[int, int] | None
    recovery: Recovery | None
    finishes: int | None = None


def _saved(restore: restores.Restore) -> _Saved | None:
    return msgspec.msgpack.decode(restore.request, type=_Saved) if restore.request else None


def recovery_of(restore: restores.Restore) -> Recovery | None:
    saved = _saved(restore)
    return saved.recovery if saved else None


class TakenTurns(NamedTuple):
    """The turns that an undo or a revert was of. It is `partial` if only some calls or paths were named."""

    turns: frozenset[int]
    partial: bool


def turns_taken_by(restore: restores.Restore) -> TakenTurns | None:
    saved = _saved(restore)
    if saved is None or not isinstance(saved.work, Turns):
        return None
    return TakenTurns(saved.work.turns, bool(saved.paths) or saved.work.calls is not None)


def finished_by(restore: restores.Restore) -> int | None:
    saved = _saved(restore)
    return saved.finishes if saved else None


def describe(restore: restores.Restore) -> str:
    """A restore in words, such as "the undo of turn 3 (r7)"."""
    saved = _saved(restore)
    joint = "to" if restore.command is RestoreCommand.REWIND else "of"
    subject = f"{joint} {saved.what}" if saved else f"after {name_of(restore.rescue)}"
    is_nested = restore.command in (RestoreCommand.REDO, RestoreCommand.FINISH)
    return (
        f"the {restore.command} {restore.name}"
        if is_nested
        else f"the {restore.command} {subject} ({restore.name})"
    )


def _own_turns(ledger: Ledger, timeline: str | None) -> frozenset[int]:
    if timeline is None:
        return frozenset()
    turns = ledger.turns
    return frozenset(
        t.id for t in (*turns.of_timeline(timeline), *turns.lineage(turns.position(timeline).turn))
    )


def _checkpoint(ledger: Ledger, id: int, *, with_writes: bool = True) -> Checkpoint:
    """Taking out just some of the work since a checkpoint needs the ledger from there on."""
    checkpoint = ledger.checkpoints.find(id)
    if checkpoint is None or (with_writes and checkpoint.captured < ledger.record.read().horizon):
        hint = "`tmfs tree` shows the checkpoints that remain, and `tmfs rewind ID` goes to one."
        raise TmfsError("HISTORY_PRUNED", "The record of that work has been pruned.", hint)
    return checkpoint


def _of_turns(
    ledger: Ledger, command: RestoreCommand, newest_first: list[Turn], timeline: str | None
) -> Selection:
    first, last = newest_first[-1], newest_first[0]
    return Selection(
        command,
        f"turn {last.number}" if first is last else f"turns {first.number} to {last.number}",
        timeline,
        _checkpoint(ledger, first.opening),
        Turns(frozenset(turn.id for turn in newest_first)),
        _own_turns(ledger, timeline),
        merges_by_default=command is RestoreCommand.REVERT,
    )


def undo(ledger: Ledger, timeline: str | None, count: int) -> Selection:
    turns = list(itertools.islice(ledger.turns.undoable(timeline), count))
    if len(turns) < count:
        raise TmfsError(
            "UNDO_TARGET_NOT_FOUND",
            f"This session has only {len(turns)} turn(s) to undo." if turns else "There is no turn to undo.",
            "`tmfs list` shows the turns and checkpoints, and `tmfs rewind ID` goes to any of them.",
        )
    chosen, first = _of_turns(ledger, RestoreCommand.UNDO, turns, timeline), turns[-1]
    return chosen._replace(position=Position(first.parent, first.session, first.anchor), parent=chosen.base)


def revert_turns(ledger: Ledger, timeline: str | None, number: int | None) -> Selection:
    """One turn, or with no number all of them. A number that the conversation lacks may be an undone turn's."""
    turns = _numbered(ledger, timeline, number)
    return _of_turns(ledger, RestoreCommand.REVERT, turns, timeline)


def one_turn(ledger: Ledger, timeline: str | None, number: int) -> tuple[Turn, Checkpoint]:
    """The turn that `revert_turns` would take, and the checkpoint before it."""
    [turn] = _numbered(ledger, timeline, number)
    return turn, _checkpoint(ledger, turn.opening)


def _numbered(ledger: Ledger, timeline: str | None, number: int | None) -> list[Turn]:
    if number is None:
        turns = list(ledger.turns.undoable(timeline))
    else:
        turns = list(filter(None, [ledger.turns.numbered(timeline, number)]))
    if not turns and timeline and number is not None:
        turns = [turn for turn in reversed(ledger.turns.of_timeline(timeline)) if turn.number == number]
    if not turns:
        cause = "This session has no turns." if number is None else f"This session has no turn {number}."
        raise TmfsError("TURN_NOT_FOUND", cause, "`tmfs list` shows the turns.")
    return turns if number is None else turns[:1]


def revert_call(ledger: Ledger, timeline: str | None, name: str) -> Selection:
    own = _own_turns(ledger, timeline)
    call = max(ledger.turns.calls_named(name), key=lambda c: (c.turn in own, c.id), default=None)
    turn = ledger.turns.turn(call.turn) if call else None
    if call is None or turn is None:
        raise TmfsError(
            "CALL_NOT_FOUND",
            f"There is no tool call {name!r}.",
            "`tmfs tool-mutations` and `tmfs blame PATH` show the ids of calls.",
        )
    names, ids = {call.name}, {call.id}
    for later in ledger.turns.calls_of(turn.id):  # with all that ran within it
        if later.id > call.id and later.parent in names:
            names.add(later.name)
            ids.add(later.id)
    return _of_turns(ledger, RestoreCommand.REVERT, [turn], turn.timeline)._replace(
        what=f"the {call.tool} call {call.name} of turn {turn.number}",
        work=Turns(frozenset([turn.id]), frozenset(ids)),
    )


def to_checkpoint(
    ledger: Ledger,
    timeline: str | None,
    command: RestoreCommand,
    target: Checkpoint,
    paths: tuple[bytes, ...] = (),
) -> Selection:
    """`rewind`, `restore`, `restore-files` and `fork --in-place`."""
    own, here = _own_turns(ledger, timeline), target.workspace == ledger.workspace
    base = target if here else _nearest_own(ledger, target)
    moves = command in (RestoreCommand.REWIND, RestoreCommand.FORK)
    return Selection(
        command,
        target.name,
        timeline,
        base,
        SinceCheckpoint((base.captured, base.id), own),
        own,
        paths,
        follows_renames=here and not paths,  # or it would touch paths that were not named
        incoming=None if here else (base, target),
        position=position_at(ledger, timeline, target) if timeline and moves else None,
        parent=None if paths else target,
        branch=target.branch if here and not paths else None,
    )


def position_at(ledger: Ledger, timeline: str, target: Checkpoint) -> Position:
    """Where a conversation stood at a checkpoint."""
    turns = ledger.turns
    turn = turns.turn(target.turn)
    # An inherited turn has its positions under the conversation that it came from.
    inherited = turn is not None and turn.id in _own_turns(ledger, timeline)
    position = turns.position(turn.timeline if turn and inherited else timeline, target.id)
    for later in itertools.takewhile(lambda t: t.opening >= target.id, turns.lineage(position.turn)):
        position = Position(later.parent, later.session, later.anchor)  # it was branched off after `target`
    return position


def _nearest_own(ledger: Ledger, target: Checkpoint) -> Checkpoint:
    """A workspace's writes reach back only to its own checkpoints."""
    checkpoints = ledger.checkpoints
    ancestor = next((c for c in checkpoints.lineage(target) if c.workspace == ledger.workspace), None)
    found = ancestor or (checkpoints.latest() if ledger.workspace == MAIN else checkpoints.first())
    assert found is not None
    return found


def adopt(ledger: Ledger, name: str, head: Checkpoint) -> Selection:
    """Merge in what a branch has done since it parted from this one."""
    latest = ledger.checkpoints.latest()
    parted = latest and parting_point(ledger, head)
    if latest is None or parted is None:
        raise TmfsError(
            "NO_COMMON_HISTORY",
            f"The branch {head.branch} has no checkpoint in common with this one.",
            f"`tmfs restore {head.branch}` takes its files whole, and `tmfs fork {head.branch} NAME` opens them.",
        )
    return Selection(
        RestoreCommand.ADOPT,
        name,
        None,
        latest,
        merges_by_default=True,
        incoming=(parted, head),
        merged=head.id,
    )


def redo(ledger: Ledger, restore: restores.Restore | None) -> Selection:
    if restore is None:
        raise TmfsError(
            "NOTHING_TO_REDO",
            "There is no restore to take back.",
            "`tmfs list` shows the rescue checkpoints, and `tmfs rewind ID` returns to one.",
        )
    _check_standing(ledger, restore, "NOTHING_TO_REDO")
    rescue, timeline = _checkpoint(ledger, restore.rescue), restore.timeline
    # A conversation that has gone on since, or back again, stays where it is, as the files do.
    stands_there = timeline and restore.moved and _has_not_moved(ledger, timeline, restore)
    position = restore.position if restore.position is not None else rescue.captured
    return Selection(
        RestoreCommand.REDO,
        describe(restore),
        timeline,
        rescue,
        Restore(restore.id, (position, rescue.id)),
        position=ledger.turns.position(timeline, rescue.id) if timeline and stands_there else None,
        parent=rescue,
        branch=rescue.branch,
    )


def _has_not_moved(ledger: Ledger, timeline: str, restore: restores.Restore) -> bool:
    return ledger.turns.position(timeline).turn == ledger.turns.position(timeline, restore.rescue + 1).turn


def _check_standing(ledger: Ledger, restore: restores.Restore, code: str) -> None:
    if later := ledger.restores.taken_back_by(restore.id):
        cause = f"{restore.name} has already been taken back, by {later.name}. Nothing was changed."
        raise TmfsError(code, cause, f"`tmfs redo {later.name}` does it again.")


def finish(ledger: Ledger, restore: restores.Restore, paths: tuple[bytes, ...]) -> Selection:
    """Try again what a restore left in the files. The conversation and the history stay where they are."""
    _check_standing(ledger, restore, "RESTORE_NOT_FOUND")
    if (saved := _saved(restore)) is None:
        cause = f"{restore.name} was made by tmfs 0.1.0, which did not record what it was asked."
        raise TmfsError("RESTORE_NOT_FOUND", cause, "Use `tmfs revert --turn N PATH` or `tmfs recover PATH`.")
    sides = [_checkpoint(ledger, id, with_writes=False) for id in saved.incoming or ()]
    return Selection(
        RestoreCommand.FINISH,
        describe(restore),
        restore.timeline,
        _checkpoint(ledger, saved.base, with_writes=isinstance(saved.work, Turns | Restore)),
        saved.work,
        _own_turns(ledger, restore.timeline),
        paths or saved.paths,
        saved.follows_renames,
        merges_by_default=True,
        incoming=(sides[0], sides[1]) if sides else None,
        recovery=saved.recovery,
        finishes=restore.id,
    )


def recover(ledger: Ledger, what: str, recovery: Recovery) -> Selection:
    latest = ledger.checkpoints.latest()
    assert latest is not None
    return Selection(RestoreCommand.RECOVER, what, None, latest, recovery=recovery)
