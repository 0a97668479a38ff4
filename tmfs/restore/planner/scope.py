"""Which files a command means by the paths that it was given."""

from collections.abc import Callable, Iterator

from tmfs.restore.planner.tracks import Track


class Scope:
    """A path means a file under any name that it has had, so advice still works after a later rename."""

    def __init__(self, paths: tuple[bytes, ...], root: Track, stands_alone: Callable[[Track], bool]) -> None:
        """A directory for which `stands_alone` is true is meant without what is in it."""
        self._is_everything = not paths
        self._named = set(map(root.find, paths))
        self._with_contents = {track for track in self._named if not stands_alone(track)}
        self._above = {above for track in self._named for above in _directories_above(track)}

    def __contains__(self, track: Track) -> bool:
        if self._is_everything or track in self._named:
            return True
        earlier = (place.directory for place in track.departures)
        directories = (above for each in (track, *earlier) for above in (each, *_directories_above(each)))
        return not self._with_contents.isdisjoint(directories)

    def is_below(self, directory: Track) -> bool:
        """Whether something that was named lies in the directory."""
        return directory in self._above


def _directories_above(track: Track) -> Iterator[Track]:
    while track.place:
        yield (track := track.place.directory)
