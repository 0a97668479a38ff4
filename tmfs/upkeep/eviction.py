"""Choosing which kept files leave the quarantine: the regenerable, large and old ones first."""

import enum
import math
from collections import defaultdict
from typing import NamedTuple

from tmfs.ledger.checkpoints import CheckpointKind
from tmfs.ledger.events import EVICTED, OLD_DEPENDENCY, Before, Was
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.maintenance import Reference
from tmfs.settings import PreservedPaths
from tmfs.store.quarantine import SMALL

DEPENDENCY_TURNS = 10
_DEPENDENCY_SECONDS = 7 * 24 * 3600
_LAST_TURN_SECONDS = 24 * 3600


class Room(NamedTuple):
    """How far to empty the quarantine, in bytes."""

    wanted: float = math.inf
    # The last turn's large files stay, unless they alone are over this.
    limit: float = math.inf


class _Rank(enum.IntEnum):
    """The order of eviction. Within a rank, the oldest goes first."""

    OLD_DEPENDENCY = enum.auto()
    REGENERABLE = enum.auto()
    LARGE = enum.auto()
    LAST_REGENERABLE = enum.auto()
    LAST_LARGE = enum.auto()
    SMALL = enum.auto()


def choose(
    ledger: Ledger, sizes: dict[bytes, int], preserved: PreservedPaths, room: Room, now: float
) -> dict[int, Before]:
    """The writes whose old content goes, each with what it is to say instead."""
    turn_starts = defaultdict[str, list[float]](lambda: [0.0] * DEPENDENCY_TURNS)
    for checkpoint in ledger.checkpoints.all():
        if checkpoint.kind is CheckpointKind.TURN_START:
            turn_starts[checkpoint.workspace].append(checkpoint.time)

    def rank(row: Reference) -> _Rank:
        starts = turn_starts[row.workspace]
        is_dependency = preserved.dependency_root(row.path) is not None
        if is_dependency and row.time < max(starts[-DEPENDENCY_TURNS], now - _DEPENDENCY_SECONDS):
            return _Rank.OLD_DEPENDENCY
        is_last = row.time >= max(starts[-1], now - _LAST_TURN_SECONDS)
        # A build tool may also run scripts that destroy a small file which nobody can make again.
        if not is_dependency and sizes.get(row.before.data, 0) <= SMALL:
            return _Rank.SMALL
        # Compilers write whole files. Ranges are a database's, such as that of a server which `make` started.
        if is_dependency or (row.building and row.before.was is Was.KEPT):
            return _Rank.LAST_REGENERABLE if is_last else _Rank.REGENERABLE
        return _Rank.LAST_LARGE if is_last else _Rank.LARGE

    rows = [row for row in ledger.maintenance.references() if row.before.is_quarantined]
    # A file with several names has a row for each, and the one that is worth the most decides.
    ranks: dict[bytes, _Rank] = {}
    for row in rows:
        ranks[row.before.data] = max(rank(row), ranks.get(row.before.data, _Rank.OLD_DEPENDENCY))
    going = _over_quota(ranks, sizes, room)
    # A range log is of no use without the newer version that it is written over, so it goes with that.
    for row in reversed(rows) if going else ():
        if row.before.was is Was.PATCHED and ledger.maintenance.base_of(row) in going:
            going.add(row.before.data)
    reasons = {}
    for row in rows:
        if row.before.data in going:
            reason = OLD_DEPENDENCY if preserved.dependency_root(row.path) else EVICTED
            reasons[row.id] = Before(Was.LOST, row.before.mode, reason.data)
    return reasons


def _over_quota(ranks: dict[bytes, _Rank], sizes: dict[bytes, int], room: Room) -> set[bytes]:
    total = sum(sizes.get(name, 0) for name in ranks)
    small = sum(sizes.get(name, 0) for name, rank in ranks.items() if rank is _Rank.SMALL)
    going = set()
    for name in sorted(ranks, key=ranks.__getitem__):
        if ranks[name] is _Rank.SMALL:
            if small <= room.wanted:  # they never make way for larger files
                break
            small -= sizes.get(name, 0)
        elif ranks[name] is not _Rank.OLD_DEPENDENCY and total <= (
            room.limit if ranks[name] is _Rank.LAST_LARGE else room.wanted
        ):
            continue
        going.add(name)
        total -= sizes.get(name, 0)
    return going
