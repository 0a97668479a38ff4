"""The rows for changes that no file server saw, with renames told as the file server would tell them."""

from collections.abc import Iterator

from tmfs.ledger.events import Before, Op, Was, Write, before_of, op_of
from tmfs.paths import ancestors, within
from tmfs.store.entry import Entry
from tmfs.store.trees import Change


def writes_for(changes: list[Change], renamed_from: dict[bytes, bytes], now: float) -> list[Write]:
    """Writes that lead from each change's first version to its second. `changes` has parents first.

    `renamed_from` maps a path to the one whose inode it now has. A rename that cannot be told in one
    step, such as half of a swap, is told as plain changes.
    """
    replay, writes = _Replay(changes, now), list[Write]()
    for change in changes:
        source = renamed_from.get(change.path)
        if source is not None and replay.can_rename(source, change):
            writes += replay.rename(source, change.path)
        elif renamed_from and change.after and change.after.is_directory:
            writes += replay.settle(change.path)  # something may be renamed into it
    for path in list(replay.holds):
        writes += replay.settle(path)
    return writes


class _Replay:
    """What each changed path holds after the writes that have been told so far."""

    def __init__(self, changes: list[Change], now: float) -> None:
        self._now = now
        self._changes = {change.path: change for change in changes}
        self.holds = {change.path: change.before for change in changes}
        # Where each original file is now, and which original each path holds.
        self._place = {change.path: change.path for change in changes if change.before}
        self._original = dict(self._place)
        self._below: dict[bytes, list[bytes]] = {}
        for path in self._place:
            for directory in ancestors(path):
                self._below.setdefault(directory, []).append(path)

    def can_rename(self, original: bytes, target: Change) -> bool:
        source, displaced = self._place.get(original), self.holds[target.path]
        if source is None or within(target.path, source) or within(source, target.path):
            return False
        before, after = self._changes[original][1:]
        if before is None or target.after is None or before.kind is not target.after.kind:
            return False
        if before.is_directory:
            # If another directory has taken its name, `changes` lacks whatever the two have in common.
            return displaced is None and not (after and after.is_directory)
        return displaced is None or displaced.has_content

    def rename(self, original: bytes, target: bytes) -> Iterator[Write]:
        source = self._place[original]
        yield from self._pair(source, target)
        for inner in self._below.get(original, ()):
            if (place := self._place.get(inner)) and within(place, source):
                yield from self._pair(place, target + place[len(source) :])

    def _pair(self, source: bytes, target: bytes) -> Iterator[Write]:
        entry, displaced = self.holds[source], self.holds.get(target)
        known = entry is not None and not entry.is_left_out
        yield Write(self._now, Op.RENAME, target, before_of(displaced), None, source)
        yield Write(
            self._now,
            Op.MOVE,
            source,
            before_of(entry) if known else Before(Was.MOVED, data=target),
            None,
            target,
        )
        self._put(target, entry)
        self.holds[source], original = None, self._original.pop(source)
        self._place[original], self._original[target] = target, original

    def settle(self, path: bytes) -> Iterator[Write]:
        """Tell whatever still differs at `path` as a plain change."""
        change = Change(path, self.holds[path], self._changes[path].after if path in self._changes else None)
        if change.before != change.after:
            yield Write(self._now, op_of(change), path, before_of(change.before), None)
            self._put(path, change.after)

    def _put(self, path: bytes, entry: Entry | None) -> None:
        self.holds[path] = entry
        if (displaced := self._original.pop(path, None)) is not None:
            del self._place[displaced]
