"""The table of writes."""

import enum
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from tmfs.ledger.database import Database, subtree_bounds
from tmfs.ledger.events import Before, Write, Writer

_decode_before = msgspec.msgpack.Decoder(Before).decode
_encode = msgspec.msgpack.Encoder().encode
_COLUMNS = "id, time, op, path, before, other, writer, evidence, turn, call, restore"


class Evidence(enum.StrEnum):
    STAMP = "stamp"  # the writer's environment, or an ancestor's, names the call
    DESCENT = "descent"  # the agent's process or a child of it, during a call that fits
    TURN = "turn"  # no mount: it changed while the turn ran
    RESTORE = "restore"
    # The rest say why a write is nobody's.
    OUTLIVED = "outlived"  # stamped by a call that had ended and was no background job
    FOREIGN = "foreign"
    UNOBSERVED = "unobserved"  # around the mount, or while nothing was watching


class Author(NamedTuple):
    evidence: Evidence
    writer: int | None = None
    turn: int | None = None
    call: int | None = None
    restore: int | None = None


class WriteRow(NamedTuple):
    id: int
    time: float
    op: str
    path: bytes
    encoded_before: bytes
    other: bytes | None
    writer: int | None
    evidence: str
    turn: int | None
    call: int | None
    restore: int | None

    @property
    def before(self) -> Before:
        return _decode_before(self.encoded_before)

    @property
    def author(self) -> Author:
        return Author(Evidence(self.evidence), self.writer, self.turn, self.call, self.restore)

    @property
    def is_foreign(self) -> bool:
        return self.turn is None and self.restore is None


class Writes:
    """The writes of one workspace. Positions in the ledger are write ids."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def add(self, writes: Iterable[tuple[Write, Author]]) -> None:
        self._db.run_many(
            "INSERT INTO writes (workspace, time, op, path, before, other, shared_inode,"
            " evidence, writer, turn, call, restore) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (self._workspace, w.time, w.op, w.path, _encode(w.before), w.other, w.shared_inode, *author)
                for w, author in writes
            ),
        )

    def register(self, writer: Writer) -> int:
        key = (*writer.lineage[0], writer.command)
        known = self._db.value("SELECT id FROM writers WHERE pid = ? AND started = ? AND command = ?", *key)
        columns = dict(zip(("pid", "started", "command"), key, strict=True), building=writer.building)
        return int(known or self._db.insert("writers", **columns))

    def is_building(self, writer: int | None) -> bool:
        """Whether a writer is a build tool or a compiler, or runs below one."""
        return bool(self._db.value("SELECT building FROM writers WHERE id = ?", writer))

    def process(self, writer: int | None) -> tuple[int, str] | tuple[None, None]:
        """A writer's pid and command line."""
        rows = self._db.run("SELECT pid, command FROM writers WHERE id = ?", writer).fetchall()
        return rows[0] if rows else (None, None)

    def position(self) -> int:
        return int(self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'writes'") or 0)

    def since(self, position: int, condition: str = "1", *values: object) -> list[WriteRow]:
        # The plus keeps SQLite on the primary key, so the cost follows what came after `position`.
        sql = f"SELECT {_COLUMNS} FROM writes WHERE id > ? AND +workspace = ? AND {condition} ORDER BY id"
        return self._db.all(WriteRow, sql, position, self._workspace, *values)

    def changed_since(self, position: int) -> dict[bytes, int | None]:
        """Each path written after `position`, with its inode if it has other names."""
        sql = "SELECT path, max(shared_inode) FROM writes WHERE id > ? AND +workspace = ? GROUP BY +path"
        return dict(self._db.run(sql, position, self._workspace).fetchall())

    def paths(self) -> list[bytes]:
        return self._db.all(bytes, "SELECT DISTINCT path FROM writes WHERE workspace = ?", self._workspace)

    def on_path(self, path: bytes, since: int = 0) -> list[WriteRow]:
        sql = f"SELECT {_COLUMNS} FROM writes WHERE workspace = ? AND path = ? AND id > ? ORDER BY id"
        return self._db.all(WriteRow, sql, self._workspace, path, since)

    def next_on_path(self, path: bytes, since: int) -> WriteRow | None:
        sql = f"SELECT {_COLUMNS} FROM writes WHERE workspace = ? AND path = ? AND id > ? ORDER BY id"
        return self._db.first(WriteRow, sql, self._workspace, path, since)

    def newest_under(self, path: bytes, limit: int = -1) -> list[WriteRow]:
        """The writes to `path` and below it, newest first."""
        if not path:
            sql = f"SELECT {_COLUMNS} FROM writes WHERE +workspace = ? ORDER BY id DESC LIMIT ?"
            return self._db.all(WriteRow, sql, self._workspace, limit)
        sql = f"""SELECT {_COLUMNS} FROM writes WHERE id IN (
            SELECT id FROM writes WHERE workspace = ?1 AND path = ?2 UNION ALL
            SELECT id FROM writes WHERE workspace = ?1 AND path > ?3 AND path < ?4 ORDER BY id DESC LIMIT ?5
        ) ORDER BY id DESC"""
        return self._db.all(WriteRow, sql, self._workspace, path, *subtree_bounds(path), limit)
