"""Each workspace's own row, and the stat data of its last capture."""

import enum
from collections.abc import Iterable
from typing import Any, NamedTuple

from tmfs.ledger.database import Database, subtree_bounds
from tmfs.paths import without_surrogates

# In the stat cache, this marks a directory. Only its inode is kept.
DIRECTORY_SIGNATURE = b"/"


class TrackingMode(enum.StrEnum):
    """How the user asked for a workspace to be tracked."""

    MOUNT = "mount"
    NO_MOUNT = "no-mount"
    OFF = "off"


class WorkspaceRow(NamedTuple):
    """A row of the `workspaces` table, whose columns schema.sql describes."""

    name: str
    mode: TrackingMode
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


def _row(*columns: Any) -> WorkspaceRow:
    row = WorkspaceRow(*columns)
    return row._replace(mode=TrackingMode(row.mode))


class WorkspaceRows:
    """All of a project's workspaces, dropped forks included."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def all(self) -> list[WorkspaceRow]:
        """Each fork comes after its parent."""
        return self._db.all(_row, "SELECT * FROM workspaces ORDER BY rowid")

    def find(self, name: str) -> WorkspaceRow | None:
        return self._db.first(_row, "SELECT * FROM workspaces WHERE name = ?", without_surrogates(name))

    def forks_above(self, name: str) -> list[str]:
        """The names of a fork and of the forks that it descends from, nearest first."""
        chain = []
        while (row := self.find(name)) and row.parent:
            chain.append(name)
            name = row.parent
        return chain

    def unneeded(self) -> list[str]:
        """The dropped forks that have no checkpoints and no forks of their own left."""
        sql = """SELECT name FROM workspaces WHERE dropped IS NOT NULL
            AND name NOT IN (SELECT workspace FROM checkpoints)
            AND name NOT IN (SELECT parent FROM workspaces WHERE parent IS NOT NULL)"""
        return self._db.all(str, sql)

    def add_if_missing(self, name: str) -> None:
        self._db.run("INSERT OR IGNORE INTO workspaces (name, branch) VALUES (?1, ?1)", name)

    def add_fork(
        self, name: str, parent: str, base: int, lower: bytes, created: float, position: int
    ) -> None:
        """Add a fork whose files are the tree `lower`, as of the write `position`."""
        sql = """INSERT INTO workspaces (name, branch, parent, base, cursor, lower, tree, created, captured)
            VALUES (?1, ?1, ?2, ?3, ?3, ?4, ?4, ?5, ?6)"""
        self._db.run(sql, name, parent, base, lower, created, position)


class WorkspaceRecord:
    """One workspace's own row."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def read(self) -> WorkspaceRow:
        return self._db.all(_row, "SELECT * FROM workspaces WHERE name = ?", self._workspace)[0]

    def update(self, **columns: object) -> None:
        assignments = ", ".join(f"{column} = ?" for column in columns)
        sql = f"UPDATE workspaces SET {assignments} WHERE name = ?"
        self._db.run(sql, *columns.values(), self._workspace)


class StatCache:
    """The stat data of the files in a workspace's last capture, so that a scan need not read them again."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def signature(self, path: bytes) -> bytes | None:
        sql = "SELECT signature FROM files WHERE workspace = ? AND path = ?"
        signature: bytes | None = self._db.value(sql, self._workspace, path)
        return signature

    def inode(self, path: bytes) -> int | None:
        sql = "SELECT inode FROM files WHERE workspace = ? AND path = ?"
        inode: int | None = self._db.value(sql, self._workspace, path)
        return inode

    def page(self, after: bytes, size: int) -> list[tuple[bytes, bytes]]:
        """The next few files with their signatures, in the order of their paths."""
        sql = """SELECT path, signature FROM files WHERE workspace = ? AND path > ? AND signature != ?
            ORDER BY path LIMIT ?"""
        return list(self._db.run(sql, self._workspace, after, DIRECTORY_SIGNATURE, size))

    def names_of(self, inode: int) -> list[bytes]:
        sql = "SELECT path FROM files INDEXED BY files_by_inode WHERE workspace = ? AND inode = ?"
        return self._db.all(bytes, sql, self._workspace, inode)

    def first_size_past(self, total: int) -> int | None:
        """Add up the files from the smallest, and return the size of the one that takes the sum past `total`."""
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

    def clear(self) -> None:
        self._db.run("DELETE FROM files WHERE workspace = ?", self._workspace)

    def remember(self, files: Iterable[tuple[bytes, int, int, bytes]]) -> None:
        self._db.run_many("REPLACE INTO files VALUES (?, ?, ?, ?, ?)", ((self._workspace, *f) for f in files))
