"""What each restoring command sets out to do, before any file is looked at."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.turns import Position, Turn
from tmfs.ledger.writes import WriteRow
from tmfs.restore.spans import Role
from tmfs.state import MAIN
from tmfs.workspace.workspace import Workspace


class Aim(NamedTuple):
    command: RestoreCommand
    # For people, as in "undid <what>". It also tells one plan's aim from another's.
    what: str
    timeline: str | None
    # The work to take out all lies after this checkpoint.
    base: Checkpoint
    role_of: Callable[[WriteRow], Role]
    # Whether every path goes back to `base`, or only those that were written by what is taken.
    whole: bool = False
    paths: tuple[bytes, ...] = (b"",)
    # Where the conversation goes, if it moves.
    position: Position | None = None
    # The result's parent in the history, if it is not the rescue.
    parent: int | None = None
    reverses: int | None = None
    # Merge by default, and never give up the agent's later work to get past a conflict.
    surgical: bool = False
    # Then the changes from one tree to another are merged in. They were made in another workspace.
    incoming: tuple[bytes, bytes] | None = None
    merged: int | None = None
    # The branch that the result joins, if it is not the present one.
    branch: str | None = None
    # The checkpoint that the user named, if it is not `base`.
    named: Checkpoint | None = None
    # The turns whose work is taken out, if it is not all since `base`; and of those, which calls.
    turns: frozenset[int] | None = None
    calls: frozenset[int] | None = None

    @property
    def target(self) -> Checkpoint:
        return self.named or self.base


def _own_turns(workspace: Workspace, timeline: str | None) -> set[int]:
    if timeline is None:
        return set()
    turns = workspace.ledger.turns
    return {turn.id for turn in (*turns.of_timeline(timeline), *turns.lineage(turns.position(timeline).turn))}


def _roles(own: set[int], taken: Callable[[WriteRow], bool]) -> Callable[[WriteRow], Role]:
    def role_of(row: WriteRow) -> Role:
        if taken(row):
            return Role.TAKEN
        return Role.OWN if row.restore is not None or row.turn in own else Role.DRIFT

    return role_of


def _lineage(workspace: Workspace, timeline: str | None) -> list[Turn]:
    """The session's turns in this workspace, newest first."""
    return list(workspace.ledger.turns.undoable(timeline))


def _start(workspace: Workspace, id: int) -> Checkpoint:
    """Taking out just some of the work since a checkpoint needs the ledger from there on."""
    checkpoint = workspace.ledger.checkpoints.find(id)
    if checkpoint is None or checkpoint.captured < workspace.ledger.record.read().horizon:
        hint = "`tmfs tree` shows the checkpoints that remain, and `tmfs rewind ID` goes to one."
        raise TmfsError("HISTORY_PRUNED", "The record of that work has been pruned.", hint)
    return checkpoint


def _name_turns(turns: list[Turn]) -> str:
    return f"turn {turns[0].number}" if len(turns) == 1 else f"turns {turns[-1].number} to {turns[0].number}"


def undo(workspace: Workspace, timeline: str | None, count: int) -> Aim:
    lineage = _lineage(workspace, timeline)
    if count > len(lineage):
        raise TmfsError(
            "UNDO_TARGET_NOT_FOUND",
            f"This session has only {len(lineage)} turn(s) to undo."
            if lineage
            else "There is no turn to undo.",
            "`tmfs list` shows the turns and checkpoints, and `tmfs rewind ID` goes to any of them.",
        )
    turns, first = lineage[:count], lineage[count - 1]
    ids = {turn.id for turn in turns}
    return Aim(
        RestoreCommand.UNDO,
        _name_turns(turns),
        timeline,
        _start(workspace, first.opening),
        _roles(_own_turns(workspace, timeline), lambda row: row.turn in ids),
        position=Position(first.parent, first.session, first.anchor),
        parent=first.opening,
        turns=frozenset(ids),
    )


def to_checkpoint(
    workspace: Workspace,
    timeline: str | None,
    command: RestoreCommand,
    target: Checkpoint,
    paths: tuple[bytes, ...] = (),
) -> Aim:
    """`rewind`, `restore` and `restore-files`."""
    own = _own_turns(workspace, timeline)
    position = (
        position_at(workspace, timeline, target)
        if timeline and command in (RestoreCommand.REWIND, RestoreCommand.FORK)
        else None
    )
    here = target.workspace == workspace.name
    base = target if here else _nearest_own(workspace, target)
    return Aim(
        command,
        target.name,
        timeline,
        base,
        _roles(own, lambda row: row.restore is not None or row.turn in own),
        whole=True,
        paths=paths or (b"",),
        position=position,
        parent=None if paths else target.id,
        incoming=None if here else (base.tree, target.tree),
        branch=target.branch if here and not paths else None,
        named=target,
    )


def position_at(workspace: Workspace, timeline: str, target: Checkpoint) -> Position:
    """Where a conversation stood at a checkpoint."""
    turns = workspace.ledger.turns
    turn = turns.turn(target.turn)
    # An inherited turn has its positions under the conversation that it came from.
    inherited = turn is not None and turn.id in _own_turns(workspace, timeline)
    position = turns.position(turn.timeline if turn and inherited else timeline, target.id)
    for later in itertools.takewhile(lambda t: t.opening >= target.id, turns.lineage(position.turn)):
        position = Position(later.parent, later.session, later.anchor)  # it was branched off after `target`
    return position


def _nearest_own(workspace: Workspace, target: Checkpoint) -> Checkpoint:
    """This workspace's ledger reaches back only to its own checkpoints."""
    checkpoints = workspace.ledger.checkpoints
    ancestor = next((c for c in checkpoints.lineage(target) if c.workspace == workspace.name), None)
    found = ancestor or (checkpoints.latest() if workspace.name == MAIN else checkpoints.first())
    assert found is not None
    return found


def adopt(workspace: Workspace, head: Checkpoint, tree: bytes) -> Aim:
    """Merge in what a branch has done since it parted from this one. `tree` is its files now."""
    latest = workspace.ledger.checkpoints.latest()
    parted = latest and workspace.ledger.checkpoints.common_ancestor(latest, head)
    if latest is None or parted is None:
        raise TmfsError(
            "NO_COMMON_HISTORY",
            f"The branch {head.branch} has no checkpoint in common with this one.",
            f"`tmfs restore {head.branch}` takes its files whole, and `tmfs fork {head.branch} NAME` opens them.",
        )
    return Aim(
        RestoreCommand.ADOPT,
        head.branch,
        None,
        latest,
        lambda row: Role.DRIFT,
        surgical=True,
        incoming=(parted.tree, tree),
        merged=head.id,
        named=head,
    )


def revert_turns(workspace: Workspace, timeline: str | None, number: int | None) -> Aim:
    """One turn, or with no number all of them."""
    turns = [turn for turn in _lineage(workspace, timeline) if number in (None, turn.number)]
    if not turns:
        cause = "This session has no turns." if number is None else f"This session has no turn {number}."
        raise TmfsError("TURN_NOT_FOUND", cause, "`tmfs list` shows the turns.")
    turns = turns if number is None else turns[:1]
    ids = {turn.id for turn in turns}
    return _revert(workspace, timeline, _name_turns(turns), turns[-1], lambda row: row.turn in ids)._replace(
        turns=frozenset(ids)
    )


def revert_call(workspace: Workspace, timeline: str | None, name: str) -> Aim:
    own = _own_turns(workspace, timeline)
    call = max(workspace.ledger.turns.calls_named(name), key=lambda c: (c.turn in own, c.id), default=None)
    turn = workspace.ledger.turns.turn(call.turn) if call else None
    if call is None or turn is None:
        raise TmfsError(
            "CALL_NOT_FOUND",
            f"There is no tool call {name!r}.",
            "`tmfs tool-mutations` and `tmfs blame PATH` show the ids of calls.",
        )
    names, ids = {call.name}, {call.id}
    for later in workspace.ledger.turns.calls_of(turn.id):  # with all that ran within it
        if later.id > call.id and later.parent in names:
            names.add(later.name)
            ids.add(later.id)
    what = f"the {call.tool} call {call.name} of turn {turn.number}"
    aim = _revert(workspace, turn.timeline, what, turn, lambda row: row.turn is not None and row.call in ids)
    return aim._replace(turns=frozenset([turn.id]), calls=frozenset(ids))


def _revert(
    workspace: Workspace, timeline: str | None, what: str, first: Turn, taken: Callable[[WriteRow], bool]
) -> Aim:
    roles = _roles(_own_turns(workspace, timeline), taken)
    return Aim(RestoreCommand.REVERT, what, timeline, _start(workspace, first.opening), roles, surgical=True)


def redo(workspace: Workspace, only_timeline: str | None) -> Aim:
    """Take back the last restore that has not been taken back."""
    last = workspace.ledger.restores.last_not_taken_back(only_timeline)
    if last is None:
        raise TmfsError(
            "NOTHING_TO_REDO",
            "There is no restore to take back.",
            "`tmfs list` shows the rescue checkpoints, and `tmfs rewind ID` returns to one.",
        )
    id, command, timeline, rescue, moved = last.id, last.command, last.timeline, last.rescue, last.moved
    # A conversation that has gone on since keeps its new turns, as the files do.
    goes_back = moved and all(turn.opening < rescue for turn in _lineage(workspace, timeline)[:1])
    return Aim(
        RestoreCommand.REDO,
        f"the {command} after c{rescue}",
        timeline,
        _start(workspace, rescue),
        _roles(set(), lambda row: row.restore == id),
        position=workspace.ledger.turns.position(timeline, rescue) if timeline and goes_back else None,
        parent=rescue,
        reverses=id,
        branch=workspace.ledger.checkpoints.get(rescue).branch,
    )
