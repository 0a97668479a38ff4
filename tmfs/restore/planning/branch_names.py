"""Matching up the paths of two workspaces that have each renamed things since they parted."""

from collections.abc import Callable, Iterator, Sequence

from tmfs.ledger.writes import WriteRow
from tmfs.paths import in_git_directory, split, translated
from tmfs.restore.planner.tracks import Track, tracks_of

Exists = Callable[[bytes], bool]


class Names:
    """One side's renames, from the paths that the two sides had in common to those that it has now."""

    def __init__(self, renames: dict[bytes, bytes]) -> None:
        self.renames = renames
        self._back = {now: then for then, now in renames.items()}

    def now(self, common: bytes) -> bytes:
        return translated(common, self.renames)

    def common(self, now: bytes) -> bytes:
        return translated(now, self._back)


def renames_in(
    rows: Sequence[WriteRow], was_there: Exists, is_there: Exists
) -> Iterator[tuple[bytes, bytes]]:
    """The old and the present path of each file that `rows` have renamed, to a name that was free."""
    for track in tracks_of([row for row in rows if not in_git_directory(row.path)], follow_renames=True)[1]:
        if track.departures and track.passages[0].place != track.place:
            then, now = _first_path(track), track.path
            if was_there(then) and is_there(now) and not was_there(now):
                yield then, now


def _first_path(track: Track) -> bytes:
    names = []
    while place := track.passages[0].place if track.passages else track.place:
        track, name = place
        names.append(name)
    return b"/".join(reversed(names))


def merged_path(common: bytes, ours: Names, theirs: Names) -> bytes | None:
    """Where a path ends up under both sides' renames. None if each side has moved it into the other."""
    names: dict[bytes, bytes] = {}
    while common and common not in names:
        side = ours if common in ours.renames else theirs if common in theirs.renames else None
        directory, names[common] = split(side.now(common) if side else common)
        common = side.common(directory) if side else directory
    return None if common else b"/".join(reversed(names.values()))
