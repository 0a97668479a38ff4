"""Reading files' histories out of the ledger, as they stood at one moment."""

import functools
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.events import Op, Was
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.writes import WriteRow
from tmfs.restore.planner.history import History, ReversalIndex
from tmfs.restore.planner.merge import Merger
from tmfs.restore.planner.tracks import tracks_of
from tmfs.restore.versions.past import Past
from tmfs.restore.versions.versions import Version
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace


class Reading:
    """One workspace's files and their past, up to the write `position`. It is a history's `VersionSource`."""

    def __init__(self, review: "Review", ledger: Ledger, past: Past, position: int) -> None:
        self.review = review
        self.ledger = ledger
        self.past = past
        self.position = position
        self.before = past.before

    def live(self, path: bytes) -> Version:
        following = self.ledger.writes.next_on_path(path, self.position)
        return self.past.before(following) if following else self.past.live(path)

    def until(self, position: int) -> "Reading":
        return Reading(self.review, self.ledger, self.past, position)

    @functools.cached_property
    def _reversals(self) -> ReversalIndex:
        restores = self.ledger.restores.reversals_since(0)
        return ReversalIndex(each for each in restores if each.position <= self.position)

    def history_of(self, path: bytes) -> History:
        """The history of the file that has, or last had, this name. It reads the writes to no other file."""
        rows, names, pending = list[WriteRow](), {path}, [path]
        while pending:
            found = [row for row in self.ledger.writes.on_path(pending.pop()) if row.id <= self.position]
            others = {row.other for row in found if row.other and _is_plain_rename(row)} - names
            rows += found
            names |= others
            pending += others
        root, _ = tracks_of(sorted(rows), follow_renames=True)
        return History(root.find(path), self._reversals, self)


def _is_plain_rename(row: WriteRow) -> bool:
    """A rename over another file is how editors save, so it is a change to that file."""
    return row.op is Op.MOVE or (row.op is Op.RENAME and row.before.was is Was.ABSENT)


class Review:
    """What one command knows of a workspace. It holds only for as long as the project's lock is held."""

    def __init__(self, project: Project, workspace: Workspace, merger: Merger) -> None:
        self.project = project
        self.workspace = workspace
        self.ledger = workspace.ledger
        self.merge: Callable[[Version, Version, Version], Version] = merger.merge
        self.snapshot = workspace.capture()
        self.now = self._reading(self.ledger, self.snapshot.tree, self.snapshot.position)

    def at(self, checkpoint: Checkpoint) -> Reading:
        """The history up to a checkpoint of any workspace."""
        return self.of_workspace(checkpoint.workspace, checkpoint.tree).until(checkpoint.captured)

    def of_workspace(self, name: str, fallback: bytes) -> Reading:
        """Another workspace is read as of its last capture. `fallback` is the tree for one that has none left."""
        if name == self.workspace.name:
            return self.now
        ledger = self.ledger.of(name)
        row = ledger.workspaces.find(name)
        return self._reading(ledger, (row and row.tree) or fallback, self.snapshot.position)

    def _reading(self, ledger: Ledger, tree: bytes, position: int) -> Reading:
        past = Past(ledger, self.workspace.engine, self.project.quarantine, self.workspace.root, tree)
        return Reading(self, ledger, past, position)


@contextmanager
def reviewing(project: Project, workspace: Workspace) -> Iterator[Review]:
    with project.exclusive(), closing(Merger(project.scratch)) as merger:
        yield Review(project, workspace, merger)
