"""One file's history: its changes, the restores that took them out or put them back, and its versions.

A change is a write, and has that write's id. A restore records which changes it took out and put back,
so at every moment there is a set of changes that are *in effect*. The writes by which it did so are
no changes themselves. Where such a record is missing or no longer fits, as after pruning, they count as
changes like anyone else's, which can cause a conflict but never a loss.
"""

import bisect
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple, Protocol

from tmfs.ledger.events import Op
from tmfs.ledger.restores import Reversal, Reversals
from tmfs.ledger.writes import WriteRow
from tmfs.restore.planner.tracks import Place, Track
from tmfs.restore.versions.versions import Unknown, Version, same

# A point in the ledger: the id of a write, then the id of a checkpoint to order what lies between two writes.
Point = tuple[int, int]
Merge = Callable[[Version, Version, Version], Version]
# A rename is two writes in a row.
_OTHER_HALF = {Op.RENAME: 1, Op.MOVE: -1}


class VersionSource(Protocol):
    """Where a history gets its versions. It asks only for the few that a verdict needs."""

    def before(self, row: WriteRow) -> Version: ...

    def live(self, path: bytes) -> Version: ...


class State(NamedTuple):
    """Where a file is, and what it holds."""

    place: Place | None
    version: Version

    def equals(self, other: "State") -> bool:
        return same(self.version, other.version) and (self.version is None or self.place == other.place)


class Run(NamedTuple):
    """Changes that directly followed each other, which lead from moment `start` to moment `end`."""

    start: int
    end: int
    rows: list[WriteRow]


class _Event(NamedTuple):
    point: Point
    # The index of the first passage that had not happened yet.
    passage: int
    added: tuple[int, ...]
    removed: tuple[int, ...] = ()
    restore: int | None = None
    # The writes by which a restore made this event.
    writes: tuple[int, ...] = ()


class ReversalIndex:
    """The restores' records, by the changes that they name."""

    def __init__(self, restores: Iterable[Reversals]) -> None:
        self._by_change: dict[int, list[tuple[Reversals, Reversal]]] = {}
        for restore in restores:
            for reversal in restore.files:
                for id in reversal.changes:
                    self._by_change.setdefault(id, []).append((restore, reversal))

    def within(self, rows: Mapping[int, WriteRow]) -> Iterator[tuple[Reversals, Reversal]]:
        """The records of the file that these writes changed.

        A record may span a rename that is no longer followed, because the old name was used again.
        If it reversed that rename too, each name's part of it is still true.
        """
        found = (each for id in (rows if self._by_change else ()) for each in self._by_change.get(id, ()))
        for restore, reversal in {id(each[1]): each for each in found}.values():
            part = Reversal(*(tuple(id for id in ids if id in rows) for ids in reversal))
            other_halves = {id + _OTHER_HALF.get(rows[id].op, 0) for id in part.changes} - rows.keys()
            if part == reversal or not other_halves.isdisjoint(reversal.changes):
                yield restore, part


class History:
    """Moment N lies just before the Nth event, and the last moment is now."""

    def __init__(self, track: Track, reversals: ReversalIndex, source: VersionSource) -> None:
        self.track = track
        self._source = source
        self._events: list[_Event] = []
        self._moment_of: dict[int, int] = {}
        self._arrivals = {p.row.id: p.arrival.id for p in track.passages if p.arrival}
        self.changes: dict[int, WriteRow] = {}
        self.in_effect: set[int] = set()
        self._read_events(reversals)

    def _read_events(self, reversals: ReversalIndex) -> None:
        passages, arrivals = self.track.passages, set(self._arrivals.values())
        records: dict[int, _Event] = {}
        rows = {row.id: row for passage in passages for row in (passage.row, passage.arrival) if row}
        for restore, (out, back, writes) in reversals.within(rows):
            event = records.get(restore.id) or _Event(
                (restore.position, restore.rescue), 0, (), (), restore.id
            )
            records[restore.id] = event._replace(
                added=(*event.added, *(id for id in back if id not in arrivals)),
                writes=(*event.writes, *writes),
                removed=(*event.removed, *(id for id in out if id not in arrivals)),
            )
        pending, explained = sorted(records.values(), reverse=True), set[int]()
        for index, passage in enumerate([*passages, None]):
            while pending and (passage is None or pending[-1].point < (passage.row.id, 0)):
                if self._fits(event := pending.pop()):
                    self._add(event._replace(passage=index))
                    explained.update(event.writes)
            if passage and (row := passage.row).id not in explained:
                self.changes[row.id], self._moment_of[row.id] = row, len(self._events)
                self._add(_Event((row.id, 0), index, (row.id,)))

    def _fits(self, event: _Event) -> bool:
        is_out = (id in self.changes and id not in self.in_effect for id in event.added)
        return self.in_effect.issuperset(event.removed) and all(is_out)

    def _add(self, event: _Event) -> None:
        self._events.append(event)
        self.in_effect.difference_update(event.removed)
        self.in_effect.update(event.added)

    @property
    def now(self) -> int:
        return len(self._events)

    def moment_at(self, point: Point) -> int:
        return bisect.bisect_left(self._events, point, key=lambda event: event.point)

    def in_effect_at(self, moment: int) -> set[int]:
        changes: set[int] = set()
        for event in self._events[:moment]:
            changes.difference_update(event.removed)
            changes.update(event.added)
        return changes

    def toggled_by(self, restore: int) -> tuple[set[int], set[int]]:
        """The changes that a restore put into effect, its own among them, and those that it took out."""
        own = {id for id, row in self.changes.items() if row.restore == restore}
        event = next((event for event in self._events if event.restore == restore), None)
        return (own.union(event.added), set(event.removed)) if event else (own, set())

    def state(self, moment: int) -> State:
        passages = self.track.passages
        index = self._events[moment].passage if moment < self.now else len(passages)
        if index == len(passages):
            return State(self.track.place, self._source.live(self.track.path))
        return State(passages[index].place, self._source.before(passages[index].row))

    def runs(self, changes: Iterable[int]) -> list[Run]:
        runs: list[Run] = []
        for id in sorted(changes):
            moment = self._moment_of[id]
            start, _, rows = runs.pop() if runs and runs[-1].end == moment else Run(moment, moment, [])
            rows.append(self.changes[id])
            runs.append(Run(start, moment + 1, rows))
        return runs

    def rebuild(self, wanted: set[int], merge: Merge) -> State:
        """The file with just these changes in effect. Its version is Unknown if they do not merge.

        It starts from a moment at which the first of them were in effect, and merges the rest onto that
        in their order. Reversing changes on the live file instead could revive work that is already out.
        """
        ordered = sorted(wanted)
        moment, count = self._longest_prefix(ordered)
        place, version = self.state(moment)
        for run in self.runs(ordered[count:]):
            before, after = self.state(run.start), self.state(run.end)
            if isinstance(version := merge(before.version, version, after.version), Unknown):
                break
            place = place if before.place == after.place else after.place
        return State(place, version)

    def _longest_prefix(self, ordered: list[int]) -> tuple[int, int]:
        """The last moment at which the most of the first of `ordered`, and no others, were in effect."""
        rank = {id: index for index, id in enumerate(ordered)}
        best, count, total = (0, 0), 0, 0
        for moment, event in enumerate(self._events, 1):
            for sign, ids in ((1, event.added), (-1, event.removed)):
                count += sign * len(ids)
                total += sign * sum(rank.get(id, len(ordered) + len(self.changes)) for id in ids)
            # Distinct ranks have the smallest possible sum only if they are the first ones.
            if total == count * (count - 1) // 2 and count >= best[1]:
                best = moment, count
        return best

    def reversal_to(self, wanted: set[int]) -> Reversal | None:
        """The record of a restore that leaves just these changes in effect."""

        def rows(ids: set[int]) -> tuple[int, ...]:
            return tuple(sorted(ids | {self._arrivals[id] for id in ids if id in self._arrivals}))

        if wanted == self.in_effect:
            return None
        return Reversal(rows(self.in_effect - wanted), rows(wanted - self.in_effect))
