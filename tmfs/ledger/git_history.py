"""The tables of the user's repositories: what each part is now, and each change to one, with its author."""

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import msgspec

from tmfs.ledger.database import Database, subtree_bounds


class PartKind(enum.IntEnum):
    """The numbers are part of the store format."""

    # The Git directory itself. A change to it means that it was made, removed, replaced or broken.
    DIRECTORY = 1
    REF = 2  # HEAD too
    STAGED = 3  # one path, where the index differs from HEAD's commit
    STASH = 4
    MODE = 5  # the permission bits of a name in the Git directory; only their changes are recorded
    # The values of the rest say where a file's content is kept.
    FLAGS = 6  # the index entries that are marked skip-worktree or assume-unchanged
    SETTING = 7  # a config, a hook, or a file of an unfinished operation
    # Any other file. Its only changes are an object's deletion, and the end of its Git directory.
    FILE = 8


# The values of a Git directory's own part.
WHOLE = b"whole"
BROKEN = b"broken"  # Git cannot read it


class How(enum.IntEnum):
    """What the writes behind a change say about it. The numbers are part of the store format."""

    PLAINLY = 0
    FETCHED = 1  # a tag that came with a fetch
    BY_HAND = 2  # by a program other than Git
    RENAMED = 3
    # The next two name a turn that may not be the author.
    MIXED = 4  # others wrote the same part between the two captures
    UNOBSERVED = 5  # it changed while the turn ran, and not through the mount


class Part(NamedTuple):
    """Something in a repository that changes, and is taken back, as one."""

    directory: bytes
    kind: PartKind
    name: bytes = b""


class GitChange(NamedTuple):
    """A part going from one value to the next. None means that there is no such part."""

    part: Part
    before: bytes | None
    after: bytes | None
    how: How = How.PLAINLY
    writer: int | None = None
    turn: int | None = None
    call: int | None = None
    restore: int | None = None
    # For a restore's change, the changes that it took back.
    reverses: tuple[int, ...] = ()
    # The ledger fills in the rest. Changes that one capture found share a batch.
    id: int = 0
    batch: int = 0
    checkpoint: int = 0
    position: int = 0

    @property
    def is_certain(self) -> bool:
        return self.how < How.MIXED


class Recorded(NamedTuple):
    """A part's present value. A file's comes with its stat data, and a broken directory's with the cause."""

    value: bytes
    detail: bytes = b""


_COLUMNS = (
    "directory, kind, name, before, after, how, writer, turn, call, restore, reverses,"
    " id, batch, checkpoint, position"
)
_KEPT = f"kind >= {PartKind.FLAGS.value}"
_KEPT_COLUMNS = (("git_parts", "value"), ("git_changes", "before"), ("git_changes", "after"))
_encode = msgspec.msgpack.encode
_decode_ids = msgspec.msgpack.Decoder(tuple[int, ...]).decode


class GitHistory:
    """The repositories of one workspace."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def directories(self) -> dict[bytes, Recorded]:
        """Each Git directory that is there now."""
        sql = "SELECT directory, value, detail FROM git_parts WHERE workspace = ? AND kind = ?"
        rows = self._db.run(sql, self._workspace, PartKind.DIRECTORY).fetchall()
        return {directory: Recorded(value, detail) for directory, value, detail in rows}

    def parts(self, directory: bytes, kind: PartKind, under: bytes = b"") -> dict[bytes, Recorded]:
        """By name, at or below `under`."""
        sql = "SELECT name, value, detail FROM git_parts WHERE workspace = ? AND kind = ? AND directory = ?"
        key = (self._workspace, kind, directory)
        rows = self._db.run(f"{sql} AND name = ?", *key, under).fetchall()
        rows += self._db.run(f"{sql} AND name > ? AND name < ?", *key, *subtree_bounds(under)).fetchall()
        return {name: Recorded(value, detail) for name, value, detail in rows}

    def values(self, directory: bytes, *kinds: PartKind) -> dict[Part, bytes]:
        return {
            Part(directory, kind, name): recorded.value
            for kind in kinds
            for name, recorded in self.parts(directory, kind).items()
        }

    def update(self, parts: Mapping[Part, Recorded | None]) -> None:
        self._db.run_many(
            "DELETE FROM git_parts WHERE workspace = ? AND directory = ? AND kind = ? AND name = ?",
            [(self._workspace, *part) for part, recorded in parts.items() if recorded is None],
        )
        self._db.run_many(
            "INSERT OR REPLACE INTO git_parts (workspace, directory, kind, name, value, detail)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            [(self._workspace, *part, *recorded) for part, recorded in parts.items() if recorded is not None],
        )

    def add(self, changes: Iterable[GitChange], checkpoint: int, position: int) -> None:
        """One batch. `checkpoint` is the first that includes it."""
        batch = (self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'git_changes'") or 0) + 1
        self._db.run_many(
            f"INSERT INTO git_changes (workspace, {_COLUMNS}) VALUES ({', '.join('?' * 16)})",
            [
                (self._workspace, *c.part, *c[1:8], _encode(c.reverses), None, batch, checkpoint, position)
                for c in changes
            ],
        )

    def since(self, checkpoint: int) -> list[GitChange]:
        """The changes that a checkpoint does not include, oldest first."""
        sql = f"SELECT {_COLUMNS} FROM git_changes WHERE workspace = ? AND checkpoint > ? ORDER BY +id"
        return [
            GitChange(
                Part(row[0], PartKind(row[1]), row[2]), row[3], row[4], How(row[5]), *row[6:10]
            )._replace(
                reverses=_decode_ids(row[10]), id=row[11], batch=row[12], checkpoint=row[13], position=row[14]
            )
            for row in self._db.run(sql, self._workspace, checkpoint).fetchall()
        ]

    def save_restore(self, restore: int, steps: bytes) -> None:
        self._db.run("INSERT OR REPLACE INTO git_restores VALUES (?, ?, ?)", restore, self._workspace, steps)

    def unfinished_restores(self) -> dict[int, bytes]:
        sql = "SELECT restore, steps FROM git_restores WHERE workspace = ?"
        return dict(self._db.run(sql, self._workspace).fetchall())

    def end_restore(self, restore: int) -> None:
        self._db.run("DELETE FROM git_restores WHERE restore = ?", restore)

    # The rest concern every workspace of the project.

    def remove_unreachable(self) -> None:
        """Delete the changes that no restore can reach any more, and all that is recorded of dropped forks."""
        self._db.run(
            """DELETE FROM git_parts WHERE workspace NOT IN (SELECT name FROM workspaces WHERE dropped IS NULL);
            DELETE FROM git_changes WHERE workspace NOT IN (SELECT name FROM workspaces WHERE dropped IS NULL);
            DELETE FROM git_changes WHERE checkpoint <= (
                SELECT min(id) FROM checkpoints WHERE checkpoints.workspace = git_changes.workspace
                AND captured >= (SELECT horizon FROM workspaces WHERE name = git_changes.workspace))"""
        )

    def kept_values(self) -> Iterator[bytes]:
        """Every value that says where a file's content is kept."""
        for table, column in _KEPT_COLUMNS:
            yield from self._db.all(
                bytes, f"SELECT {column} FROM {table} WHERE {_KEPT} AND {column} NOT NULL"
            )

    def kept_files(self) -> list[tuple[bytes, bytes]]:
        """The path and value of each file that the repositories have now."""
        sql = f"SELECT directory, name, value FROM git_parts WHERE kind >= {PartKind.SETTING.value}"
        return [(b"/".join(filter(None, row[:2])), row[2]) for row in self._db.run(sql).fetchall()]

    def convert_kept_values(self, convert: Callable[[bytes], bytes]) -> None:
        new = {old: convert(old) for old in set(self.kept_values())}
        for (table, column), key in zip(
            _KEPT_COLUMNS, ("workspace, kind, directory, name", "id", "id"), strict=True
        ):
            rows = self._db.run(f"SELECT {column}, {key} FROM {table} WHERE {_KEPT} AND {column} NOT NULL")
            marks = ", ".join("?" * len(key.split()))
            self._db.run_many(
                f"UPDATE {table} SET {column} = ? WHERE ({key}) = ({marks})",
                [(new[old], *rest) for old, *rest in rows.fetchall()],
            )
