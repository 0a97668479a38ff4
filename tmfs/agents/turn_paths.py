"""Listing the paths that a turn changed."""

import itertools
import os

from tmfs.errors import TmfsError
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import Turn
from tmfs.store import trees
from tmfs.store.engine import Engine


def changed_paths(ledger: Ledger, engine: Engine, turn: Turn, most: int | None = None) -> list[str]:
    """The paths that the turn's own writes left changed, in order."""
    paths = ledger.turns.paths(turn.id, most)
    if turn.changed and not paths:
        paths = _differing(ledger, engine, turn, most)
    return list(map(os.fsdecode, paths))


def _differing(ledger: Ledger, engine: Engine, turn: Turn, most: int | None) -> list[bytes]:
    """A turn from format 1 or from a bundle has no list of its own, so its two checkpoints are compared."""
    opening, closing = map(ledger.checkpoints.find, (turn.opening, turn.closing))
    changes = trees.diff(engine, opening.tree, closing.tree) if opening and closing else ()
    try:
        return list(itertools.islice((change.path for change in changes if change.is_of_file), most))
    except TmfsError:
        return []  # a damaged checkpoint must not hide the others, and fsck reports it
