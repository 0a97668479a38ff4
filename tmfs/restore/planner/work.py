"""The work that a restore takes out, as a rule for which of a file's changes stay in effect."""

from typing import NamedTuple

import msgspec

from tmfs.ledger.writes import WriteRow
from tmfs.restore.planner.history import History, Point


class Wish(NamedTuple):
    """What a restore wants of one file."""

    changes: set[int]
    # The point to go back to, if the changes since cannot stay.
    fallback: Point


class Turns(msgspec.Struct, frozen=True, tag=True):
    """What some turns wrote, or only some of their calls. This is `undo` and `revert`."""

    turns: frozenset[int]
    calls: frozenset[int] | None = None

    def includes(self, row: WriteRow) -> bool:
        # An adopted write has the fork's turn, and is the work of the adopt.
        return (
            row.restore is None and row.turn in self.turns and (self.calls is None or row.call in self.calls)
        )

    def wish(self, history: History) -> Wish | None:
        taken = {id for id in history.in_effect if self.includes(history.changes[id])}
        return Wish(history.in_effect - taken, (min(taken), 0)) if taken else None


class SinceCheckpoint(msgspec.Struct, frozen=True, tag=True):
    """All that one conversation and tmfs have done since a checkpoint. This is `rewind` and `restore`."""

    point: Point
    turns: frozenset[int]

    def wish(self, history: History) -> Wish | None:
        then = history.in_effect_at(history.moment_at(self.point))
        if then == history.in_effect:
            return None
        rows = (history.changes[id] for id in history.in_effect - then)
        others = {row.id for row in rows if row.restore is None and row.turn not in self.turns}
        return Wish(then | others, self.point)


class Restore(msgspec.Struct, frozen=True, tag=True):
    """What one restore did. This is `redo`."""

    id: int
    point: Point

    def wish(self, history: History) -> Wish | None:
        added, removed = history.toggled_by(self.id)
        wanted = (history.in_effect - added) | removed
        return Wish(wanted, self.point) if wanted != history.in_effect else None


Work = Turns | SinceCheckpoint | Restore
