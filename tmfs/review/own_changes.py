"""What some turns or calls did to each file, without anyone else's edits."""

from collections.abc import Iterator
from typing import NamedTuple

from tmfs.capture import net_changes
from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.writes import WriteRow
from tmfs.paths import in_git_directory
from tmfs.restore.planner.history import History, ReversalIndex, Run
from tmfs.restore.planner.tracks import tracks_of
from tmfs.restore.planner.work import Turns
from tmfs.restore.versions.versions import File, Unknown, Version, is_directory, same
from tmfs.review.reading import Reading, Review


class OwnChange(NamedTuple):
    """A file before and after the work. It has several of these if others' edits in between cannot be taken out."""

    path: bytes
    old_path: bytes
    old: File | None
    new: File | None
    # Why its versions are not known. `old` and `new` are then both None.
    problem: str | None = None


class OwnWork:
    """The writes of some turns or calls, all of which came after the checkpoint `base`."""

    def __init__(self, review: Review, work: Turns, base: Checkpoint) -> None:
        self._review = review
        self._work = work
        self.base = base
        whole = review.of_workspace(base.workspace, base.tree)
        last = whole.ledger.writes.last_of_turns(base.captured, work.turns)
        self._reading: Reading = whole.until(max(last.values(), default=base.captured))
        self._rows = whole.ledger.writes.between(base.captured, self._reading.position)
        # None if the work has been written since the last checkpoint.
        self.end = whole.ledger.checkpoints.first_including(self._reading.position) if last else base
        self._trees = (base.tree, self.end.tree if self.end else review.snapshot.tree)
        paths = {row.path for row in self._rows if work.includes(row) and not in_git_directory(row.path)}
        self._ignored = {p for p in paths if any(whole.past.is_ignored_in(t, p) for t in self._trees)}

    def ignored_paths(self) -> list[bytes]:
        """The ignored files that it changed. A dependency directory counts as one, and a cache as none."""
        rows = (row for row in self._rows if row.path in self._ignored and self._work.includes(row))
        review = self._review
        return sorted(
            net_changes.between(review.workspace.engine, *self._trees, rows, review.project.preserved)
        )

    def changes(self, *, ignored: bool = False) -> list[OwnChange]:
        """The changes to visible files, or else those to the ignored files that are worth keeping."""
        preserved = self._review.project.preserved
        skipped = {path for path in self._ignored if path in preserved} if ignored else self._ignored
        rows = [row for row in self._rows if row.path not in skipped and not in_git_directory(row.path)]
        found: list[OwnChange] = []
        for track in tracks_of(rows, follow_renames=True)[1]:
            own = [passage.row for passage in track.passages if self._work.includes(passage.row)]
            if own and (not ignored or any(row.path in self._ignored for row in own)):
                found += self._of_file(History(track, ReversalIndex(()), self._reading), own)
        return sorted(found, key=lambda change: change.path)

    def _of_file(self, history: History, own: list[WriteRow]) -> Iterator[OwnChange]:
        runs = history.runs(row.id for row in own)
        names = {p.row.id: (p.arrival or p.row).path for p in history.track.passages}
        for rows, old, new in self._pieces(history, runs):
            path, old_path = names[rows[-1].id], rows[0].path
            old, new = (None if is_directory(side) else side for side in (old, new))
            if isinstance(old, Unknown) or isinstance(new, Unknown):
                reason = next(side.reason for side in (old, new) if isinstance(side, Unknown))
                yield OwnChange(path, old_path, None, None, reason)
            elif old is None or new is None:
                if name := (old and old_path) or (new and path):
                    yield OwnChange(name, name, old, new)
            elif path != old_path or not same(old, new):
                yield OwnChange(path, old_path, old, new)

    def _pieces(self, history: History, runs: list[Run]) -> list[tuple[list[WriteRow], Version, Version]]:
        """Each run is joined to the one before it, unless it rests on what somebody else did in between."""
        pieces: list[tuple[list[WriteRow], Version, Version]] = []
        for run in runs:
            before, after = history.state(run.start).version, history.state(run.end).version
            if pieces and not isinstance(both := self._review.merge(before, pieces[-1][2], after), Unknown):
                pieces[-1] = (pieces[-1][0] + run.rows, pieces[-1][1], both)
            else:
                pieces.append((run.rows, before, after))
        return pieces
