"""The checkpoint table, and the names that users give checkpoints."""

import enum
import re
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger.database import Database
from tmfs.ledger.turns import Turn
from tmfs.paths import within, without_surrogates
from tmfs.state import MAIN

LATEST = "latest"
# The workspace of checkpoints that were imported or salvaged, for which the ledger has no writes.
NOWHERE = ""
_ID = re.compile(r"[cC]?([0-9]{1,15})")
_BRANCH_NAME = re.compile(r"(?!.*\.\.)(?!.*/\.?(?:/|\Z))[A-Za-z0-9][A-Za-z0-9._/-]{0,127}")


class CheckpointKind(enum.StrEnum):
    """Why a checkpoint was taken."""

    MOUNT = "mount"
    MANUAL = "manual"
    TURN_START = "turn-start"
    TURN_END = "turn-end"
    CALL = "call"  # just before a tool call
    RESCUE = "rescue"  # just before a restore
    RECOVERY = "recovery"  # after the repair of an interrupted restore
    DROP = "drop"
    SALVAGED = "salvaged"
    FORK = "fork"
    # The rest follow a restore, and are named for its command.
    UNDO = "undo"
    REDO = "redo"
    REVERT = "revert"
    REWIND = "rewind"
    RESTORE = "restore"
    RESTORE_FILES = "restore-files"
    RECOVER = "recover"
    ADOPT = "adopt"
    FINISH = "finish"


class RepositoryState(msgspec.Struct, array_like=True, frozen=True):
    """Where a Git repository's HEAD was, and any merge or rebase that was under way."""

    head: str | None
    branch: str | None
    operation: str | None


# By the path of each repository's working directory. One that encloses the workspace is at b"".
Repositories = dict[bytes, RepositoryState]


def decode_repositories(encoded: bytes | None) -> Repositories:
    return msgspec.msgpack.decode(encoded, type=Repositories) if encoded else {}


def name_of(id: int) -> str:
    return f"c{id}"


def id_of(name: str) -> int | None:
    return int(match[1]) if (match := _ID.fullmatch(name)) else None


class Checkpoint(NamedTuple):
    """A workspace's files at one moment. schema.sql describes the columns."""

    id: int
    workspace: str
    branch: str
    parent: int | None
    kind: CheckpointKind
    time: float
    tree: bytes
    git_commit: bytes | None
    encoded_repositories: bytes
    captured: int
    changed: int
    encoded_incomplete: bytes
    label: str | None
    turn: int | None
    call: int | None
    merged: int | None = None

    @property
    def name(self) -> str:
        return name_of(self.id)

    @property
    def repositories(self) -> Repositories:
        return decode_repositories(self.encoded_repositories)

    @property
    def incomplete(self) -> dict[bytes, str]:
        return msgspec.msgpack.decode(self.encoded_incomplete, type=dict[bytes, str])


class Link(NamedTuple):
    """Just enough of a checkpoint to place it in the graph."""

    id: int
    parent: int | None
    kind: CheckpointKind
    changed: int


def _checkpoint(id: int, workspace: str, branch: str, parent: Any, kind: str, *rest: Any) -> Checkpoint:
    return Checkpoint(id, workspace, branch, parent, CheckpointKind(kind), *rest)


def _link(id: int, parent: int | None, kind: str, changed: int) -> Link:
    return Link(id, parent, CheckpointKind(kind), changed)


class Checkpoints:
    """All of a project's checkpoints, as seen from one workspace."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def _first(self, condition: str, *values: object) -> Checkpoint | None:
        return self._db.first(_checkpoint, f"SELECT * FROM checkpoints WHERE {condition}", *values)

    def find(self, id: int | None) -> Checkpoint | None:
        return self._first("id = ?", id)

    def get(self, id: int) -> Checkpoint:
        return self.resolve(name_of(id))

    def resolve(self, name: str) -> Checkpoint:
        """Find a checkpoint by its id, `latest`, a branch or a label, tried in that order."""
        name = name.strip()
        found = (
            self.find(id_of(name))
            or (self.latest() if name == LATEST else None)
            or self.head_of(name)
            or self._first("label = ? ORDER BY id DESC", without_surrogates(name))
        )
        if found is None:
            raise TmfsError(
                "CHECKPOINT_NOT_FOUND",
                f"There is no checkpoint, label or branch named {name!r}.",
                "Run `tmfs list` to see the checkpoints.",
            )
        return found

    def latest(self) -> Checkpoint | None:
        return self._first("id = (SELECT cursor FROM workspaces WHERE name = ?)", self._workspace)

    def head_of(self, branch: str) -> Checkpoint | None:
        return self._first("branch = ? ORDER BY id DESC", without_surrogates(branch))

    def branch_heads(self) -> dict[str, int]:
        return dict(self._db.run("SELECT branch, max(id) FROM checkpoints GROUP BY branch").fetchall())

    def check_new_branch(self, name: str) -> None:
        """Refuse a name that a branch cannot have, or that could be confused with one in use."""
        if not _BRANCH_NAME.fullmatch(name) or name == LATEST or id_of(name) is not None:
            raise TmfsError(
                "BAD_BRANCH_NAME",
                f"{name[:200]!r} cannot be the name of a branch.",
                "Use up to 128 letters, digits and ._/- and start with a letter or digit. "
                "It may not hold `..`, end in `/`, or look like a checkpoint's id.",
            )
        labels = [name] if self._first("label = ?", name) else []
        for used in (MAIN, *self.branch_heads(), *labels):
            if within(used, name) or within(name, used):
                hint = "Choose another; `tmfs tree` shows them."
                raise TmfsError("BRANCH_EXISTS", f"The name {used!r} is in use.", hint)

    def previous(self, checkpoint: Checkpoint) -> Checkpoint | None:
        return self._first("+workspace = ? AND id < ? ORDER BY id DESC", checkpoint.workspace, checkpoint.id)

    def lineage(self, checkpoint: Checkpoint | None) -> Iterator[Checkpoint]:
        """A checkpoint and its ancestors, nearest first."""
        while checkpoint:
            yield checkpoint
            checkpoint = self.find(checkpoint.parent)

    def descendants(self, checkpoint: Checkpoint, kind: CheckpointKind) -> list[Checkpoint]:
        sql = """WITH RECURSIVE below (id) AS (
            SELECT ? UNION ALL SELECT checkpoints.id FROM checkpoints JOIN below ON parent = below.id
        ) SELECT checkpoints.* FROM below CROSS JOIN checkpoints USING (id) WHERE kind = ? ORDER BY id"""
        return self._db.all(_checkpoint, sql, checkpoint.id, kind)

    def common_ancestor(
        self, one: Checkpoint, other: Checkpoint, unmerged: Container[int] = ()
    ) -> Checkpoint | None:
        """The newest ancestor of both. Adopts count, except those that ended in the checkpoints `unmerged`."""
        # A parent's id is always lower than its child's.
        sides = {one.id: 1}
        sides[other.id] = sides.get(other.id, 0) | 2
        while sides:
            newest = self.get(max(sides))
            if (side := sides.pop(newest.id)) == 3:
                return newest
            for parent in filter(None, (newest.parent, None if newest.id in unmerged else newest.merged)):
                sides[parent] = sides.get(parent, 0) | side
        return None

    def first(self) -> Checkpoint | None:
        return self._first("workspace = ? ORDER BY captured, id", self._workspace)

    def last_before(self, write: int) -> Checkpoint | None:
        return self._first(
            "workspace = ? AND captured < ? ORDER BY captured DESC, id DESC", self._workspace, write
        )

    def first_including(self, write: int) -> Checkpoint | None:
        return self._first("workspace = ? AND captured >= ? ORDER BY captured, id", self._workspace, write)

    def newest(self, limit: int, *, with_calls: bool) -> list[Checkpoint]:
        sql = "SELECT * FROM checkpoints WHERE +workspace = ? AND (? OR kind != 'call') ORDER BY id DESC LIMIT ?"
        return self._db.all(_checkpoint, sql, self._workspace, with_calls, limit)

    def of_turn(self, turn: Turn) -> list[Checkpoint]:
        """A turn's opening checkpoint, those before its calls, and its closing one."""
        sql = "SELECT * FROM checkpoints WHERE id >= ? AND turn = ? ORDER BY id"
        return self._db.all(_checkpoint, sql, turn.opening, turn.id)

    def count_before_calls(self, turn: Turn) -> int:
        sql = "SELECT count(*) FROM checkpoints WHERE id > ? AND turn = ? AND kind = 'call'"
        return int(self._db.value(sql, turn.opening, turn.id))

    def count_and_last_of(self, timeline: str) -> tuple[int, int | None]:
        """How many checkpoints a conversation's turns have, and the id of the newest."""
        sql = """SELECT count(*), max(checkpoints.id) FROM checkpoints JOIN turns ON turn = turns.id
            WHERE timeline = ?"""
        count, last = self._db.run(sql, timeline).fetchall()[0]
        return count, last

    def after(self, id: int) -> list[Checkpoint]:
        return self._db.all(_checkpoint, "SELECT * FROM checkpoints WHERE id > ? ORDER BY id", id)

    def links(self) -> list[Link]:
        return self._db.all(_link, "SELECT id, parent, kind, changed FROM checkpoints ORDER BY id")

    def count(self, up_to: int | None = None) -> int:
        return int(self._db.value("SELECT count(*) FROM checkpoints WHERE ?1 IS NULL OR id <= ?1", up_to))

    def all(self) -> list[Checkpoint]:
        return self._db.all(_checkpoint, "SELECT * FROM checkpoints ORDER BY id")

    def ids(self) -> list[int]:
        return self._db.all(int, "SELECT id FROM checkpoints ORDER BY id")

    def next_id(self) -> int:
        return int(self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'checkpoints'") or 0) + 1

    def add(self, checkpoint: Checkpoint) -> None:
        self._db.insert_row("checkpoints", checkpoint)
        self._db.run("UPDATE workspaces SET cursor = ? WHERE name = ?", checkpoint.id, checkpoint.workspace)
