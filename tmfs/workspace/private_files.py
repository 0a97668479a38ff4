"""Which files' contents must stay on this machine.

People keep secrets in ignored files. A checkpoint leaves those out, but only by the names and rules of that moment:
once a turn or a restore changes `.gitignore`, or `.env` is renamed, the next checkpoint holds the secret. Such a file
is *exposed*. It can be restored like any other, and it is treated as still ignored by whatever leaves the machine.
"""

import functools
from collections.abc import Iterable
from typing import NamedTuple

from tmfs.errors import TmfsError
from tmfs.ledger.checkpoints import NOWHERE, Checkpoint, CheckpointKind
from tmfs.ledger.events import Op
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.writes import WriteRow, Writes
from tmfs.paths import printable, split, within
from tmfs.store import trees
from tmfs.store.engine import Engine
from tmfs.store.entry import Entry, Kind
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

# Each other kind follows an agent's work or a restore. The kind still says so when the writes have been pruned.
_AFTER_USERS_WORK = (
    CheckpointKind.MOUNT,
    CheckpointKind.MANUAL,
    CheckpointKind.TURN_START,
    CheckpointKind.RESCUE,
    CheckpointKind.DROP,
)
_AFTER_RESTORE = frozenset(CheckpointKind(command) for command in RestoreCommand)
_MOST_NAMED = 5

Paths = frozenset[bytes]


class PrivateFiles:
    """Answers from the history of one project. Make a new one for each command."""

    def __init__(self, project: Project) -> None:
        self._ledger, self._engine = project.ledger, project.engine
        self._exposed = project.ledger.exposures.all()
        # The checkpoints that have been gone through, oldest first, and the last of them in each workspace.
        self._passed: dict[int | None, Checkpoint] = {}
        self._last: dict[str, Checkpoint] = {}

    def exposed(self, checkpoint: Checkpoint) -> Paths:
        """Return the files and directories of a checkpoint that are exposed.

        One stops being exposed when it is ignored again. It is then the user's to make visible.
        """
        if checkpoint.id not in self._exposed:
            self._catch_up(past_damage=False)
        return frozenset(path for path in self._exposed[checkpoint.id] if self._visible(checkpoint, path))

    def of_every_checkpoint(self) -> dict[int, Paths]:
        """Return what has to be remembered before a prune, which removes the evidence."""
        self._catch_up(past_damage=True)
        return self._exposed

    def among(self, paths: Iterable[bytes], checkpoints: list[Checkpoint], live: bytes) -> set[bytes]:
        """Return those of `paths` that are ignored or exposed, in any of the checkpoints or in the tree `live`.

        A path that none of them holds is private too, since nothing shows that it was ever visible.
        """
        exposed = frozenset().union(*map(self.exposed, checkpoints))
        roots = {live, *(checkpoint.tree for checkpoint in checkpoints)}

        def is_private(path: bytes) -> bool:
            entries = list(filter(None, (trees.lookup(self._engine, root, path) for root in roots)))
            visible = any(entry.has_content for entry in entries)
            ignored = any(entry.kind is Kind.IGNORED for entry in entries)
            return ignored or not visible or any(within(path, top) for top in exposed)

        return set(filter(is_private, paths))

    def among_live(
        self, paths: list[bytes], checkpoints: list[Checkpoint], workspace: Workspace
    ) -> set[bytes]:
        """Like `among`, for a workspace's live files, of which some may have been renamed since its last checkpoint."""
        latest, live = workspace.ledger.checkpoints.latest(), workspace.capture()
        if latest is None:
            return self.among(paths, checkpoints, live.tree)
        private = self.among(paths, [*checkpoints, latest], live.tree)
        renamed = self._renamed(latest, live.tree, workspace.ledger.writes, live.position)
        return private | {path for path in paths if any(within(path, top) for top in renamed)}

    def _catch_up(self, *, past_damage: bool) -> None:
        for checkpoint in self._ledger.checkpoints.after(max(filter(None, self._passed), default=0)):
            # The parent of a restore's result is the checkpoint that it went back to, not the files that it found.
            before = self._last.get(checkpoint.workspace) or self._passed.get(checkpoint.parent)
            if checkpoint.id not in self._exposed:
                try:
                    self._exposed[checkpoint.id] = self._step(before, checkpoint) if before else frozenset()
                except TmfsError:
                    if not (past_damage and before):
                        raise
                    # Pruning is the way to be rid of a damaged checkpoint, so it must not depend on reading one.
                    self._exposed[checkpoint.id] = self._exposed[before.id]
            self._passed[checkpoint.id] = checkpoint
            if checkpoint.workspace != NOWHERE:
                self._last[checkpoint.workspace] = checkpoint

    def _step(self, before: Checkpoint, after: Checkpoint) -> Paths:
        changes, writes = (
            _changes(self._engine, before.tree, after.tree),
            self._ledger.of(after.workspace).writes,
        )
        new = self._renamed(before, after.tree, writes, after.captured)
        if changes.shown and not _by_user(writes, before, after):
            new |= changes.shown
        if after.kind in _AFTER_RESTORE:
            # It can bring a file from any checkpoint, where that may or may not have been exposed.
            ever = frozenset().union(*self._exposed.values())
            new |= {top for top in ever if any(within(path, top) for path in changes.filled)}
            new = {path for path in new if not self._was_public(path, self._visible(after, path))}
        return (self._exposed[before.id] - changes.hidden) | new

    def _renamed(self, before: Checkpoint, tree: bytes, writes: Writes, position: int) -> set[bytes]:
        """Return the paths of `tree` that hold what was ignored or exposed at `before`, under another name."""
        filled = _changes(self._engine, before.tree, tree).filled
        arrivals: dict[bytes, list[WriteRow]] = {}
        for row in writes.arrivals_between(before.captured, position) if filled else ():
            arrivals.setdefault(row.path, []).append(row)
        found: set[bytes] = set()
        for path in filled if arrivals else ():
            if any(directory in found for directory in _upwards(path)):
                continue
            if any(self._was_private(before, name, writes) for name in _earlier_names(path, arrivals)):
                found.add(path)
        return found

    def _was_private(self, checkpoint: Checkpoint, path: bytes, writes: Writes) -> bool:
        entry = trees.lookup(self._engine, checkpoint.tree, path)
        is_ignored = entry is not None and entry.kind is Kind.IGNORED
        if not is_ignored and not any(within(path, top) for top in self._exposed[checkpoint.id]):
            return False
        # A tool may draft a file in an ignored directory, and then move it into place.
        first = writes.next_on_path(path, checkpoint.captured)
        return first is None or first.op not in (Op.CREATE, Op.MKDIR)

    def _was_public(self, path: bytes, entry: Entry | None) -> bool:
        return any(
            self._visible(older, path) == entry
            and not any(within(path, top) for top in self._exposed[older.id])
            for older in reversed(self._passed.values())
        )

    def _visible(self, checkpoint: Checkpoint, path: bytes) -> Entry | None:
        entry = trees.lookup(self._engine, checkpoint.tree, path)
        return None if entry is None or entry.is_left_out else entry


def no_longer_ignored(engine: Engine, before: Checkpoint, after: Checkpoint) -> list[str]:
    """Return a warning if there are files that are ignored in one checkpoint and not in the next."""
    try:
        names = list(map(printable, sorted(_changes(engine, before.tree, after.tree).shown)))
    except TmfsError as error:
        return [f"Could not check whether the same files are ignored as before. {error.cause}"]
    more = f" and {len(names) - _MOST_NAMED:,} more" if names[_MOST_NAMED:] else ""
    return [f"No longer ignored, so Git may commit: {', '.join(names[:_MOST_NAMED])}{more}"] if names else []


def _by_user(writes: Writes, before: Checkpoint, after: Checkpoint) -> bool:
    return after.kind in _AFTER_USERS_WORK and all(
        write.is_foreign and write.call is None for write in writes.between(before.captured, after.captured)
    )


def _upwards(path: bytes) -> Iterable[bytes]:
    while path:
        yield path
        path = split(path)[0]


def _earlier_names(path: bytes, arrivals: dict[bytes, list[WriteRow]]) -> set[bytes]:
    """Follow a path back through renames and links, its directories' too.

    Every file that arrived there counts, and not only the last, since an editor replaces a file to change it.
    """
    reached: dict[bytes, float] = {}
    pending = [(path, float("inf"))]
    while pending:
        name, until = pending.pop()
        for top in _upwards(name):
            for row in arrivals.get(top, ()):
                source = (row.other or b"") + name[len(top) :]
                if reached.get(source, 0) < row.id < until:
                    reached[source] = row.id
                    pending.append((source, row.id))
    return set(reached)


class _Changes(NamedTuple):
    """The paths that stop being ignored from one tree to the next, those that start, and all that are new or changed."""

    shown: Paths
    hidden: Paths
    # Directories come before what they hold.
    filled: tuple[bytes, ...]


@functools.lru_cache(1 << 14)
def _changes(engine: Engine, old: bytes, new: bytes) -> _Changes:
    shown, hidden, filled = set(), set(), []
    for path, before, after in trees.diff(engine, old, new):
        if after and after.kind is Kind.IGNORED:
            hidden.add(path)
        elif after:
            filled.append(path)
            if before and before.kind is Kind.IGNORED:
                shown.add(path)
    return _Changes(frozenset(shown), frozenset(hidden), tuple(filled))
