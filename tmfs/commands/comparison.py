"""The two sides of a comparison, and the writes that lie between them. `diff` and the dashboard share this."""

from collections.abc import Iterator
from typing import NamedTuple

from tmfs.commands.context import Context
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.writes import WriteRow
from tmfs.workspace.fork import make_readable
from tmfs.workspace.workspace import Workspace


class Side(NamedTuple):
    """The files of a checkpoint, or a workspace's live files."""

    tree: bytes
    workspace: str
    # The last write that it includes.
    position: int
    # None for live files.
    checkpoint: Checkpoint | None


def _live(workspace: Workspace) -> Side:
    snapshot = workspace.capture()
    return Side(snapshot.tree, workspace.name, snapshot.position, None)


def _stored(checkpoint: Checkpoint) -> Side:
    return Side(checkpoint.tree, checkpoint.workspace, checkpoint.captured, checkpoint)


def side(context: Context, name: str | None, *, against_live: bool = False) -> Side:
    """No name means the live files. So do `latest` and the name of a branch that a workspace is on.

    Against a workspace's own live files, those names mean its last checkpoint.
    """
    if name is None:
        return _live(context.workspace)
    owner = context.workspaces.standing_for(context.workspace, name)
    if owner is None or (against_live and owner is context.workspace):
        return _stored(context.ledger.checkpoints.resolve(name))
    make_readable(owner)
    return _live(owner)


def sides(context: Context, old: str, new: str | None) -> tuple[Side, Side]:
    return side(context, old, against_live=new is None), side(context, new)


def _descent(ledger: Ledger, end: Side) -> dict[str, int]:
    """For a side's workspace and each one that it was forked from, the last write that the side includes."""
    positions, name = {end.workspace: end.position}, end.workspace
    while (row := ledger.workspaces.find(name)) and (base := ledger.checkpoints.find(row.base)):
        name = base.workspace
        positions[name] = base.captured
    return positions


def writes_between(ledger: Ledger, one: Side, other: Side) -> Iterator[tuple[str, WriteRow]]:
    """The writes that only one of the sides includes, each with the workspace that it was made in."""
    ours, theirs = _descent(ledger, one), _descent(ledger, other)
    for name in ours | theirs:
        first, last = sorted((ours.get(name, 0), theirs.get(name, 0)))
        yield from ((name, row) for row in ledger.of(name).writes.between(first, last))
