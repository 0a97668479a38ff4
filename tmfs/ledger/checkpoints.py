"""The checkpoint table, and the names that users give checkpoints."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from tmfs.errors import TmfsError
from tmfs.ledger.database import Database

LATEST = "latest"
# The workspace of checkpoints that were imported or salvaged, for which the ledger has no writes.
NOWHERE = ""
_ID = re.compile(r"[cC]?([0-9]{1,15})")


class RepositoryState(msgspec.Struct, array_like=True, frozen=True):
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
    id: int
    workspace: str
    branch: str
    parent: int | None
    kind: str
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


class Checkpoints:
    """All of a project's checkpoints, as seen from one workspace."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def _first(self, condition: str, *values: object) -> Checkpoint | None:
        return self._db.first(Checkpoint, f"SELECT * FROM checkpoints WHERE {condition}", *values)

    def find(self, id: int | None) -> Checkpoint | None:
        return self._first("id = ?", id)

    def get(self, id: int) -> Checkpoint:
        return self.resolve(name_of(id))

    def resolve(self, name: str) -> Checkpoint:
        """An id, `latest`, a branch or a label, in that order."""
        name = name.strip()
        found = (
            self.find(id_of(name))
            or (self.latest() if name == LATEST else None)
            or self.head_of(name)
            or self._first("label = ? ORDER BY id DESC", name.encode(errors="replace").decode())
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
        return self._first("branch = ? ORDER BY id DESC", branch.encode(errors="replace").decode())

    def branch_heads(self) -> dict[str, int]:
        return dict(self._db.run("SELECT branch, max(id) FROM checkpoints GROUP BY branch").fetchall())

    def previous(self, checkpoint: Checkpoint) -> Checkpoint | None:
        return self._first("+workspace = ? AND id < ? ORDER BY id DESC", checkpoint.workspace, checkpoint.id)

    def lineage(self, checkpoint: Checkpoint | None) -> Iterator[Checkpoint]:
        """A checkpoint and its ancestors, nearest first."""
        while checkpoint:
            yield checkpoint
            checkpoint = self.find(checkpoint.parent)

    def descendants(self, checkpoint: Checkpoint, kind: str) -> list[Checkpoint]:
        sql = """WITH RECURSIVE below (id) AS (
            SELECT ? UNION ALL SELECT checkpoints.id FROM checkpoints JOIN below ON parent = below.id
        ) SELECT checkpoints.* FROM below CROSS JOIN checkpoints USING (id) WHERE kind = ? ORDER BY id"""
        return self._db.all(Checkpoint, sql, checkpoint.id, kind)

    def common_ancestor(self, one: Checkpoint, other: Checkpoint) -> Checkpoint | None:
        """The newest, counting adoptions. A parent's id is always lower than its child's."""
        sides = {one.id: 1}
        sides[other.id] = sides.get(other.id, 0) | 2
        while sides:
            newest = self.get(max(sides))
            if (side := sides.pop(newest.id)) == 3:
                return newest
            for parent in filter(None, (newest.parent, newest.merged)):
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

    def newest(self, limit: int, condition: str = "1") -> list[Checkpoint]:
        sql = f"SELECT * FROM checkpoints WHERE +workspace = ? AND {condition} ORDER BY id DESC LIMIT ?"
        return self._db.all(Checkpoint, sql, self._workspace, limit)

    def all(self) -> list[Checkpoint]:
        return self._db.all(Checkpoint, "SELECT * FROM checkpoints ORDER BY id")

    def ids(self) -> list[int]:
        return self._db.all(int, "SELECT id FROM checkpoints ORDER BY id")

    def next_id(self) -> int:
        return int(self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'checkpoints'") or 0) + 1

    def add(self, checkpoint: Checkpoint) -> None:
        self._db.run(f"INSERT INTO checkpoints VALUES ({', '.join('?' * len(checkpoint))})", *checkpoint)
        self._db.run("UPDATE workspaces SET cursor = ? WHERE name = ?", checkpoint.id, checkpoint.workspace)
