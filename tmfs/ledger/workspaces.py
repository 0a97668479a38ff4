"""Each workspace's own row, and the stat data of its last capture."""

from collections.abc import Iterable
from typing import NamedTuple

from tmfs.ledger.database import Database, subtree_bounds


class WorkspaceRow(NamedTuple):
    name: str
    mode: str
    root: bytes | None
    mount_at: bytes | None
    branch: str
    cursor: int | None
    segment: int
    tree: bytes | None
    repositories: bytes | None
    captured: int
    horizon: int
    parent: str | None
    base: int | None
    lower: bytes | None
    created: float | None
    dropped: float | None


def all_workspaces(database: Database) -> list[WorkspaceRow]:
    return database.all(WorkspaceRow, "SELECT * FROM workspaces ORDER BY rowid")


class WorkspaceRecord:
    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def read(self) -> WorkspaceRow:
        return self._db.all(WorkspaceRow, "SELECT * FROM workspaces WHERE name = ?", self._workspace)[0]

    def update(self, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        sql = f"UPDATE workspaces SET {assignments} WHERE name = ?"
        self._db.run(sql, *columns.values(), self._workspace)


class StatCache:
    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def signature(self, path: bytes) -> bytes | None:
        sql = "SELECT signature FROM files WHERE workspace = ? AND path = ?"
        signature: bytes | None = self._db.value(sql, self._workspace, path)
        return signature

    def page(self, after: bytes, size: int) -> list[tuple[bytes, bytes]]:
        sql = "SELECT path, signature FROM files WHERE workspace = ? AND path > ? ORDER BY path LIMIT ?"
        return list(self._db.run(sql, self._workspace, after, size))

    def names_of(self, inode: int) -> list[bytes]:
        sql = "SELECT path FROM files INDEXED BY files_by_inode WHERE workspace = ? AND inode = ?"
        return self._db.all(bytes, sql, self._workspace, inode)

    def first_size_past(self, total: int) -> int | None:
        """Taking the smallest files first, the size of the one that takes their sum past `total`."""
        sql = """SELECT min(size) FROM (SELECT size, sum(size) OVER (ORDER BY size) AS running
            FROM files WHERE workspace = ?) WHERE running > ?"""
        size: int | None = self._db.value(sql, self._workspace, total)
        return size

    def forget(self, paths: Iterable[bytes]) -> None:
        """Drop these paths and all below them."""
        rows = [(self._workspace, path) for path in paths]
        self._db.run_many("DELETE FROM files WHERE workspace = ? AND path = ?", rows)
        sql = "DELETE FROM files WHERE workspace = ? AND path > ? AND path < ?"
        self._db.run_many(sql, [(workspace, *subtree_bounds(path)) for workspace, path in rows])

    def remember(self, files: Iterable[tuple[bytes, int, int, bytes]]) -> None:
        self._db.run_many("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", ((self._workspace, *f) for f in files))
