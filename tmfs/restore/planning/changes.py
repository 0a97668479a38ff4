"""A plan's changes as people want to see them."""

import enum
from typing import NamedTuple

from tmfs.paths import split
from tmfs.restore.planner.verdicts import PutBack
from tmfs.restore.planning.plan import Plan
from tmfs.restore.versions.versions import File
from tmfs.store.entry import Kind


class Status(enum.StrEnum):
    """What a restore does to a path."""

    ADDED = "added"
    DELETED = "deleted"
    MODIFIED = "modified"
    RENAMED = "renamed"


class ShownChange(NamedTuple):
    """One line of a restore's output. `origin` is set if the file had another name."""

    path: bytes
    status: Status
    before: File | None
    after: File | None
    origin: bytes | None
    is_ignored: bool

    @property
    def kind(self) -> Kind:
        file = self.after or self.before
        assert file is not None
        return file.kind

    @property
    def is_of_file(self) -> bool:
        return any(side and side.kind is not Kind.DIRECTORY for side in (self.before, self.after))


def shown_changes(plan: Plan) -> list[ShownChange]:
    """It leaves out the directories that come or go only with their contents. Dependencies come last."""
    put_backs = sorted(plan.put_backs, key=lambda verdict: bool(verdict.unit) and not verdict.is_database)
    changes = [_shown(plan, verdict) for verdict in put_backs]
    parents = {split(change.path)[0] for change in changes}
    return [
        change
        for change in changes
        if change.is_of_file
        or change.status in (Status.MODIFIED, Status.RENAMED)
        or change.path not in parents
    ]


def _shown(plan: Plan, verdict: PutBack) -> ShownChange:
    live, version = verdict.live, verdict.version
    assert isinstance(live, File | None) and isinstance(version, File | None)
    trees = (plan.snapshot.tree, plan.selection.base.tree)
    ignored = any(plan.past.is_ignored_in(tree, path) for tree in trees for path in verdict[:2])
    if version is None:
        return ShownChange(verdict.path, Status.DELETED, live, None, None, ignored)
    status = (
        Status.ADDED
        if live is None
        else Status.RENAMED
        if verdict.moves or verdict.new_place
        else Status.MODIFIED
    )
    origin = verdict.path if status is Status.RENAMED else None
    return ShownChange(verdict.destination, status, live, version, origin, ignored)
