"""The table of writes."""

import enum
from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

import msgspec

from tmfs.ledger.database import Database, subtree_bounds
from tmfs.ledger.events import Before, Op, Was, Write, Writer

_decode_before = msgspec.msgpack.Decoder(Before).decode
_encode = msgspec.msgpack.Encoder().encode
_COLUMNS = "id, time, op, path, before, other, writer, evidence, turn, call, restore"
# The plus keeps SQLite on the primary key, so the cost follows the number of writes after the position.
_SINCE = f"SELECT {_COLUMNS} FROM writes WHERE id > ? AND +workspace = ?"


class Evidence(enum.StrEnum):
    """How a write's author is known."""

    STAMP = "stamp"  # the writer's environment, or an ancestor's, names the call
    DESCENT = "descent"  # the agent's process or a child of it, during a call that fits
    TURN = "turn"  # no mount: it changed while the turn ran
    RESTORE = "restore"
    # The rest say why a write does not count as an agent's.
    OUTLIVED = "outlived"  # stamped by a call that had ended and was no background job
    FOREIGN = "foreign"
    UNOBSERVED = "unobserved"  # around the mount, or while nothing was watching


class Author(NamedTuple):
    """Who made a write: a process, and the turn, call or restore that it worked for."""

    evidence: Evidence
    writer: int | None = None
    turn: int | None = None
    call: int | None = None
    restore: int | None = None


class WriteRow(NamedTuple):
    """A write as the ledger holds it. schema.sql describes the columns."""

    id: int
    time: float
    op: Op
    path: bytes
    encoded_before: bytes
    other: bytes | None
    writer: int | None
    evidence: Evidence
    turn: int | None
    call: int | None
    restore: int | None

    @property
    def before(self) -> Before:
        return _decode_before(self.encoded_before)

    @property
    def author(self) -> Author:
        return Author(self.evidence, self.writer, self.turn, self.call, self.restore)

    @property
    def is_foreign(self) -> bool:
        return self.turn is None and self.restore is None


# Looking a member up here is several times faster than calling its enum, and rows come by the million.
_OPS = {op.value: op for op in Op}
_EVIDENCE = {evidence.value: evidence for evidence in Evidence}


def _row(
    id: int,
    time: float,
    op: str,
    path: bytes,
    before: bytes,
    other: Any,
    writer: Any,
    evidence: str,
    *rest: Any,
) -> WriteRow:
    return WriteRow(id, time, _OPS[op], path, before, other, writer, _EVIDENCE[evidence], *rest)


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

    def count(self) -> int:
        """How many writes the whole project has."""
        return int(self._db.value("SELECT count(*) FROM writes"))

    def position(self) -> int:
        """The id of the project's newest write."""
        return int(self._db.value("SELECT seq FROM sqlite_sequence WHERE name = 'writes'") or 0)

    def since(self, position: int) -> list[WriteRow]:
        return self._db.all(_row, f"{_SINCE} ORDER BY id", position, self._workspace)

    def between(self, position: int, last: int) -> list[WriteRow]:
        """The writes after `position`, up to and including `last`."""
        return self._db.all(_row, f"{_SINCE} AND id <= ? ORDER BY id", position, self._workspace, last)

    def arrivals_between(self, position: int, last: int) -> list[WriteRow]:
        """Like `between`, for the writes that gave a file or directory the name `path` from the name `other`."""
        sql = f"{_SINCE} AND id <= ? AND op IN ('rename', 'link') AND other IS NOT NULL ORDER BY id"
        return self._db.all(_row, sql, position, self._workspace, last)

    def between_or_of_turn(self, position: int, last: int, turn: int | None) -> list[WriteRow]:
        """Like `between`, plus what a turn's background jobs wrote later."""
        sql = f"{_SINCE} AND (id <= ? OR turn = ?) ORDER BY id"
        return self._db.all(_row, sql, position, self._workspace, last, turn)

    def of_turn(self, turn: int, position: int, last: int) -> list[WriteRow]:
        """Like `between`, for the writes of one turn."""
        sql = f"{_SINCE} AND id <= ? AND turn = ? ORDER BY id"
        return self._db.all(_row, sql, position, self._workspace, last, turn)

    def last_of_turns(self, position: int, turns: Collection[int]) -> dict[int, int]:
        """The last write after `position` of each of these turns that has one."""
        sql = "SELECT turn, max(id) FROM writes WHERE id > ? AND +workspace = ? AND turn BETWEEN ? AND ? GROUP BY turn"
        rows = self._db.run(sql, position, self._workspace, min(turns), max(turns)).fetchall()
        return {turn: last for turn, last in rows if turn in turns}

    def ended_turns_since(self, position: int) -> list[int]:
        """The turns that are over, and have writes after `position`."""
        sql = """SELECT id FROM turns WHERE +outcome != 'running'
            AND id IN (SELECT turn FROM writes WHERE id > ? AND +workspace = ?)"""
        return self._db.all(int, sql, position, self._workspace)

    def unobserved_since(self, position: int) -> list[WriteRow]:
        return self._db.all(_row, f"{_SINCE} AND evidence = 'unobserved'", position, self._workspace)

    def remove(self, rows: Iterable[WriteRow]) -> None:
        """Only for rows that no capture includes yet, and that are about to be replaced by better ones."""
        self._db.run_many("DELETE FROM writes WHERE id = ?", [(row.id,) for row in rows])

    def created_under(self, directory: bytes, since: int) -> list[WriteRow]:
        """The writes that put a file below `directory`."""
        sql = f"{_SINCE} AND path > ? AND path < ? AND op IN ('create', 'link', 'rename') ORDER BY id"
        return self._db.all(_row, sql, since, self._workspace, *subtree_bounds(directory))

    def paths_since(self, position: int) -> list[bytes]:
        """The path of each write after `position`, with repeats."""
        sql = "SELECT path FROM writes WHERE id > ? AND +workspace = ?"
        return self._db.all(bytes, sql, position, self._workspace)

    def changed_since(self, position: int) -> dict[bytes, int | None]:
        """Each path written after `position`, with its inode if it has other names."""
        sql = "SELECT path, max(shared_inode) FROM writes WHERE id > ? AND +workspace = ? GROUP BY +path"
        return dict(self._db.run(sql, position, self._workspace).fetchall())

    def paths(self) -> list[bytes]:
        return self._db.all(bytes, "SELECT DISTINCT path FROM writes WHERE workspace = ?", self._workspace)

    def quarantined_paths(self, last: int) -> list[bytes]:
        """The paths whose old content a write up to `last` put in the quarantine."""
        marks = [bytes([was]) for was in (Was.KEPT, Was.PATCHED)]
        sql = "SELECT DISTINCT path FROM writes WHERE id <= ? AND +workspace = ? AND substr(before, 2, 1) IN (?, ?)"
        return self._db.all(bytes, sql, last, self._workspace, *marks)

    def last_of_all(self) -> list[WriteRow]:
        """The newest write to each path."""
        newest = "SELECT max(id) FROM writes WHERE workspace = ? GROUP BY path"
        return self._db.all(_row, f"SELECT {_COLUMNS} FROM writes WHERE id IN ({newest})", self._workspace)

    def last_of(self, paths: Iterable[bytes]) -> Iterator[WriteRow]:
        """The newest write to each of `paths` that has one."""
        sql = f"SELECT {_COLUMNS} FROM writes WHERE workspace = ? AND path = ? ORDER BY id DESC"
        return filter(None, (self._db.first(_row, sql, self._workspace, path) for path in paths))

    def on_path(self, path: bytes, since: int = 0) -> list[WriteRow]:
        sql = f"SELECT {_COLUMNS} FROM writes WHERE workspace = ? AND path = ? AND id > ? ORDER BY id"
        return self._db.all(_row, sql, self._workspace, path, since)

    def next_on_path(self, path: bytes, since: int) -> WriteRow | None:
        sql = f"SELECT {_COLUMNS} FROM writes WHERE workspace = ? AND path = ? AND id > ? ORDER BY id"
        return self._db.first(_row, sql, self._workspace, path, since)

    def newest_under(self, path: bytes, limit: int = -1) -> list[WriteRow]:
        """The writes to `path` and below it, newest first."""
        if not path:
            sql = f"SELECT {_COLUMNS} FROM writes WHERE +workspace = ? ORDER BY id DESC LIMIT ?"
            return self._db.all(_row, sql, self._workspace, limit)
        sql = f"""SELECT {_COLUMNS} FROM writes WHERE id IN (
            SELECT id FROM writes WHERE workspace = ?1 AND path = ?2 UNION ALL
            SELECT id FROM writes WHERE workspace = ?1 AND path > ?3 AND path < ?4 ORDER BY id DESC LIMIT ?5
        ) ORDER BY id DESC"""
        return self._db.all(_row, sql, self._workspace, path, *subtree_bounds(path), limit)
