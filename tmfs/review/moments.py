"""A workspace's files at any point of its history, ignored files and dependencies included."""

from collections.abc import Iterable
from contextlib import closing
from typing import NamedTuple

import msgspec

from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.events import Op
from tmfs.ledger.writes import WriteRow
from tmfs.paths import in_git_directory
from tmfs.restore.planner.merge import Merger
from tmfs.restore.versions.past import Past
from tmfs.restore.versions.versions import File, Unknown, Version
from tmfs.store import trees
from tmfs.workspace.project import Project
from tmfs.workspace.workspace import Workspace

# The id of the stand-in for a checkpoint of the live files. Taking a real one would change the history.
_LIVE = 0


class Moment(NamedTuple):
    """A checkpoint's files, with the writes after it up to and including `position`."""

    checkpoint: Checkpoint
    position: int
    # Changes that the moment had, and that are to be left out of it.
    without: tuple["Omission", ...] = ()

    @classmethod
    def of(cls, checkpoint: Checkpoint) -> "Moment":
        return cls(checkpoint, checkpoint.captured)

    @property
    def is_live(self) -> bool:
        return self.checkpoint.id == _LIVE

    @property
    def is_checkpoint(self) -> bool:
        return not self.is_live and self.position == self.checkpoint.captured

    @property
    def name(self) -> str:
        if self.is_live:
            return "the present files"
        return self.checkpoint.name if self.is_checkpoint else f"a moment after {self.checkpoint.name}"


class Omission(NamedTuple):
    """The change to a path from one moment to another, of which `write` was the last."""

    path: bytes
    before: Moment
    after: Moment
    write: int


class Unbuildable(Exception):
    """A moment needs a version that was not kept, or one that cannot be merged."""


def present(workspace: Workspace) -> Moment:
    """The live files, as the child of the latest checkpoint."""
    snapshot, latest = workspace.capture(), workspace.ledger.checkpoints.resolve("latest")
    return Moment.of(
        latest._replace(
            id=_LIVE,
            workspace=workspace.name,
            parent=latest.id,
            tree=snapshot.tree,
            encoded_repositories=msgspec.msgpack.encode(snapshot.repositories),
            captured=snapshot.position,
            turn=None,
            call=None,
        )
    )


class Versions:
    """What each path held at any moment. It is true while the project's lock is held."""

    def __init__(self, project: Project, workspace: Workspace) -> None:
        snapshot = workspace.capture()
        self._project = project
        self._workspace = workspace
        self._writes = workspace.ledger.writes
        self._past = Past(workspace.ledger, project.engine, project.quarantine, workspace.root, snapshot.tree)
        self.tree = snapshot.tree
        self._touched: dict[Moment, set[bytes]] = {}
        self.position = snapshot.position
        # The ignored paths whose version was asked for and not kept, so that today's was given.
        self.not_kept: set[bytes] = set()

    def at(self, moment: Moment, path: bytes) -> Version:
        """It is Unknown only for what no fork can show, such as a socket."""
        version = self._recorded(moment, path)
        for omitted in (omitted for omitted in reversed(moment.without) if omitted.path == path):
            with closing(Merger(self._project.scratch)) as merger:
                version = merger.merge(self.at(omitted.after, path), version, self.at(omitted.before, path))
            if isinstance(version, Unknown):
                raise Unbuildable(path)
        return version

    def _recorded(self, moment: Moment, path: bytes) -> Version:
        stored = self._past.in_tree(moment.checkpoint.tree, path)
        if not isinstance(stored, Unknown) and path not in self._written_after_checkpoint(moment):
            return stored
        row = self._writes.next_on_path(path, moment.position) if self._is_own(moment) else None
        version = self._past.before(row) if row else self._past.live(path)
        if row and isinstance(version, Unknown):
            if isinstance(stored, File):
                raise Unbuildable(path)
            self.not_kept.add(path)
            return self._past.live(path)
        return version

    def _is_own(self, moment: Moment) -> bool:
        """The writes of a dropped fork or an imported branch do not lead to this workspace's files."""
        return moment.checkpoint.workspace == self._workspace.name

    def _written_after_checkpoint(self, moment: Moment) -> set[bytes]:
        if moment not in self._touched:
            self._touched[moment] = {
                row.path for row in self.work(moment.checkpoint.captured, moment.position)
            }
        return self._touched[moment]

    def work(self, position: int, last: int) -> list[WriteRow]:
        """The writes after `position`, up to `last`, that a command could notice."""
        return [
            row
            for row in self._writes.between(position, last)
            if row.op is not Op.TOUCH and not in_git_directory(row.path) and not self.is_cache(row.path)
        ]

    def is_cache(self, path: bytes) -> bool:
        return self._project.preserved.is_cache(path) and not self._is_captured(path)

    def _is_captured(self, path: bytes) -> bool:
        entry = trees.lookup(self._project.engine, self.tree, path)
        return entry is not None and not entry.is_left_out

    def is_left_out(self, moment: Moment, path: bytes) -> bool:
        entry = trees.lookup(self._project.engine, moment.checkpoint.tree, path)
        return entry is not None and entry.is_left_out

    def departures(self, moment: Moment) -> set[bytes]:
        """The paths at which a moment may differ from its checkpoint."""
        return self._written_after_checkpoint(moment) | {omitted.path for omitted in moment.without}

    def ignored_writes(self, moment: Moment, spans: Iterable[tuple[int, int]]) -> set[bytes]:
        """The paths that the moment's checkpoint leaves out, of those written between each two positions."""
        if not self._is_own(moment):
            return set()
        written = {row.path for span in spans for row in self.work(*sorted(span))}
        return {path for path in written if self.is_left_out(moment, path)}
