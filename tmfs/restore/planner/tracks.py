"""Sorting the ledger's writes by the file that they changed, following renames.

A rename is followed only if no other file has used either name. Editors and installers save by moving
the old file aside and putting a new one in its place, and there it is the name that people mean.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tmfs.ledger.events import REMOVALS, Op, Was
from tmfs.ledger.writes import WriteRow
from tmfs.paths import split


class Place(NamedTuple):
    """A name in a directory. It stays the same place when that directory is renamed."""

    directory: "Track"
    name: bytes


class Passage(NamedTuple):
    """One write in a track, with the place where the file was just before it."""

    row: WriteRow
    place: Place | None
    # A rename has a second row, for the name that it gave.
    arrival: WriteRow | None = None


class Track:
    """The writes to one file or directory, under all the names that it has had."""

    __slots__ = ("children", "departures", "passages", "place")

    def __init__(self, place: Place | None) -> None:
        # Where it is now. The root has no place.
        self.place = place
        self.passages: list[Passage] = []
        # A renamed child is here under each of its names.
        self.children: dict[bytes, Track] = {}
        # The rename by which it last left each of its earlier places.
        self.departures: dict[Place, int] = {}

    @property
    def path(self) -> bytes:
        names, track = [], self
        while track.place:
            track, name = track.place
            names.append(name)
        return b"/".join(reversed(names))

    def find(self, path: bytes) -> "Track":
        """The track at a path below this directory, under any name that it has had. It is made if need be."""
        track = self
        for name in path.split(b"/") if path else ():
            if name not in track.children:
                track.children[name] = Track(Place(track, name))
            track = track.children[name]
        return track

    @property
    def is_gone(self) -> bool:
        last = self.passages[-1] if self.passages else None
        return last is not None and last.arrival is None and last.row.op in REMOVALS


def tracks_of(rows: Sequence[WriteRow], *, follow_renames: bool) -> tuple[Track, list[Track]]:
    """The root, and a track for each file that `rows` changed. The rows come oldest first."""
    unfollowed = set() if follow_renames else {row.id for row in rows if row.op is Op.RENAME}
    while True:
        sorter = _Sorter(unfollowed)
        sorter.take(rows)
        if not sorter.ambiguous:
            return sorter.root, sorter.written
        unfollowed |= sorter.ambiguous


class _Sorter:
    """One pass over the rows. It notes the renames whose old name turns out to be used again."""

    def __init__(self, unfollowed: set[int]) -> None:
        self._unfollowed = unfollowed
        self.root = Track(None)
        self._directories: dict[bytes, Track] = {}
        self.written: list[Track] = []
        self.ambiguous: set[int] = set()

    def take(self, rows: Sequence[WriteRow]) -> None:
        for row, departure in _paired(rows):
            if departure is None or row.id in self._unfollowed or not self._follow(row, departure):
                for each in (row, departure) if departure else (row,):
                    self._add(each)

    def _follow(self, arrival: WriteRow, departure: WriteRow) -> bool:
        source, target = self._place(departure.path), self._place(arrival.path)
        if source == target:
            return True  # it only moved along with its directory
        track = self._occupant(source, departure)
        if target.directory.children.setdefault(target.name, track) is not track:
            return False
        self._append(track, Passage(departure, track.place, arrival))
        track.place = target
        track.departures[source] = arrival.id
        return True

    def _add(self, row: WriteRow) -> None:
        if not row.path:
            self._append(self.root, Passage(row, None))
            return
        place = self._place(row.path)
        track = self._occupant(place, row)
        self._append(track, Passage(row, track.place))
        track.place = place

    def _append(self, track: Track, passage: Passage) -> None:
        if not track.passages:
            self.written.append(track)
        track.passages.append(passage)

    def _occupant(self, place: Place, row: WriteRow) -> Track:
        track = place.directory.children.get(place.name)
        # Only a restore brings a deleted file back under an earlier name.
        if track and (track.place == place or (track.is_gone and row.restore is not None)):
            return track
        if track:
            # If it was a restore that left the place, the renames that linked the two are the doubtful ones.
            self.ambiguous.update(
                [track.departures[place]] if place in track.departures else track.departures.values()
            )
            self._directories.clear()
        track = place.directory.children[place.name] = Track(place)
        return track

    def _place(self, path: bytes) -> Place:
        """An old name of a directory leads to it too, since nothing else has that name."""
        above, name = split(path)
        if (directory := self._directories.get(above)) is None:
            directory = self._directories[above] = self.root.find(above)
        return Place(directory, name)


def _paired(rows: Sequence[WriteRow]) -> Iterator[tuple[WriteRow, WriteRow | None]]:
    """Each row. One that renames a file to a free name comes with the row for the name that it left."""
    index = 0
    while index < len(rows):
        row = rows[index]
        following = rows[index + 1] if row.op is Op.RENAME and index + 1 < len(rows) else None
        if (
            following
            and (following.op, following.path, following.other) == (Op.MOVE, row.other, row.path)
            and row.before.was is Was.ABSENT
        ):
            yield row, following
            index += 2
        else:
            yield row, None
            index += 1
