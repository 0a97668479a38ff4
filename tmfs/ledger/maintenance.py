"""Work that spans the ledger's tables: pruning rows, and renaming the objects that rows refer to."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec

from tmfs.ledger.checkpoints import Checkpoint
from tmfs.ledger.database import Database
from tmfs.ledger.events import Before, Was

_decode_before = msgspec.msgpack.Decoder(Before).decode
_encode = msgspec.msgpack.encode

# Gives the new id of a stored object.
Renamer = Callable[[bytes], bytes]


class Reference(NamedTuple):
    """A write whose old content lies outside the ledger."""

    id: int
    workspace: str
    path: bytes
    time: float
    before: Before
    # Whether a build tool made the write.
    building: bool


class Maintenance:
    """Changes to the whole project's ledger. A new table must be given its place in these methods."""

    def __init__(self, database: Database) -> None:
        self._db = database

    def references(self) -> Iterator[Reference]:
        """The writes whose old content is in the store or the quarantine, oldest first."""
        # The first byte is the number of fields, which has grown since format 1. The second is `was`.
        marks = [bytes([was]) for was in (Was.STORED, Was.KEPT, Was.PATCHED)]
        sql = """SELECT writes.id, workspace, path, time, before, building FROM writes
            LEFT JOIN writers ON writers.id = writer WHERE substr(before, 2, 1) IN (?, ?, ?) ORDER BY writes.id"""
        for id, workspace, path, time, before, building in self._db.run(sql, *marks):
            yield Reference(id, workspace, path, time, _decode_before(before), bool(building))

    def base_of(self, patched: Reference) -> bytes | None:
        """The quarantine file that holds the version which a range log is written over, if one does."""
        sql = "SELECT id, before FROM writes WHERE workspace = ? AND path = ? AND id > ? ORDER BY id LIMIT 1"
        path, position = patched.path, patched.id
        while rows := self._db.run(sql, patched.workspace, path, position).fetchall():
            position, before = rows[0][0], _decode_before(rows[0][1])
            if before.was is Was.MOVED:
                path, position = before.data, position + before.size
            elif before.was is not Was.PREFIX:
                return before.data if before.is_quarantined else None
        return None

    def replace_before(self, write: int, before: Before) -> None:
        self._db.run("UPDATE writes SET before = ? WHERE id = ?", _encode(before), write)

    def remove_checkpoints(self, going: list[Checkpoint]) -> None:
        """Delete checkpoints, and join their children to the nearest ancestor that stays."""
        heirs: dict[int | None, int | None] = {}
        # The newest adoption among the checkpoints that go, which their next descendant takes over.
        adopted: dict[int | None, int | None] = {}
        for checkpoint in sorted(going):
            heirs[checkpoint.id] = heirs.get(checkpoint.parent, checkpoint.parent)
            adopted[checkpoint.id] = checkpoint.merged or adopted.get(checkpoint.parent)
        for id, parent, own in self._db.run("SELECT id, parent, merged FROM checkpoints").fetchall():
            if id not in heirs and (parent in heirs or own in heirs):
                merged = own or adopted.get(parent)
                sql = "UPDATE checkpoints SET parent = ?, merged = ? WHERE id = ?"
                self._db.run(sql, heirs.get(parent, parent), heirs.get(merged, merged), id)
        self._db.run_many("DELETE FROM checkpoints WHERE id = ?", [(id,) for id in heirs])
        self._db.run_many("DELETE FROM effects WHERE checkpoint = ?", [(id,) for id in heirs])

    def remove_writes(self, workspace: str, horizon: int) -> None:
        """Delete a workspace's writes up to and including `horizon`."""
        self._db.run("DELETE FROM writes WHERE id <= ? AND +workspace = ?", horizon, workspace)
        self._db.run("UPDATE workspaces SET horizon = max(horizon, ?) WHERE name = ?", horizon, workspace)

    def remove_unreferenced(self) -> None:
        """Delete the rows that only pruned checkpoints and writes referred to.

        A restore stays as long as any earlier write does, since it may be the record that one was taken out.
        """
        self._db.run(
            """DELETE FROM writes WHERE workspace IN (SELECT name FROM workspaces WHERE dropped IS NOT NULL)
                AND workspace NOT IN (SELECT workspace FROM checkpoints);
            DELETE FROM turns WHERE outcome != 'running'
                AND id NOT IN (SELECT turn FROM checkpoints WHERE turn IS NOT NULL)
                AND id NOT IN (SELECT turn FROM writes WHERE turn IS NOT NULL)
                AND id NOT IN (SELECT turn FROM git_changes WHERE turn IS NOT NULL)
                AND id NOT IN (SELECT turn FROM calls WHERE outcome = 'running')
                AND id NOT IN (SELECT coalesce(turn, 0) FROM positions
                    WHERE id IN (SELECT max(id) FROM positions GROUP BY timeline));
            DELETE FROM calls WHERE turn NOT IN (SELECT id FROM turns);
            DELETE FROM turn_paths WHERE turn NOT IN (SELECT id FROM turns);
            DELETE FROM restores WHERE state IN ('done', 'failed') AND rescue NOT IN (SELECT id FROM checkpoints)
                AND id NOT IN (SELECT restore FROM writes WHERE restore IS NOT NULL)
                AND id NOT IN (SELECT restore FROM git_changes WHERE restore IS NOT NULL)
                AND id NOT IN (SELECT restores.id FROM restores JOIN (
                    SELECT workspace, min(id) AS oldest FROM writes GROUP BY workspace
                ) USING (workspace) WHERE position >= oldest);
            DELETE FROM writers WHERE id NOT IN (SELECT writer FROM writes WHERE writer IS NOT NULL)
                AND id NOT IN (SELECT writer FROM git_changes WHERE writer IS NOT NULL);
            DELETE FROM plans"""
        )

    def remove_workspace(self, name: str) -> None:
        """Delete a fork and all that it recorded."""
        with self._db.transaction():
            for table in (
                "checkpoints",
                "files",
                "writes",
                "restores",
                "plans",
                "notices",
                "git_parts",
                "git_changes",
            ):
                self._db.run(f"DELETE FROM {table} WHERE workspace = ?", name)
            self._db.run("DELETE FROM workspaces WHERE name = ?", name)

    def compact(self) -> None:
        """Give the space of deleted rows back to the disk. Call outside any transaction."""
        self._db.run("PRAGMA incremental_vacuum; PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def move_to_engine(self, engine: str, tree: Renamer, file: Renamer) -> None:
        """Point every reference to a stored object at its copy in another engine. Call in a transaction."""

        def before(encoded: bytes) -> bytes:
            old = _decode_before(encoded)
            stored = old.was is Was.STORED
            return _encode(msgspec.structs.replace(old, data=file(old.data))) if stored else encoded

        columns = (
            ("checkpoints", "tree", tree),
            ("workspaces", "tree", tree),
            ("workspaces", "lower", tree),
            ("writes", "before", before),
        )
        for table, column, convert in columns:
            rows = self._db.run(f"SELECT rowid, {column} FROM {table} WHERE length({column})").fetchall()
            for row, old in rows:
                if (new := convert(old)) != old:
                    self._db.run(f"UPDATE {table} SET {column} = ? WHERE rowid = ?", new, row)
        self._db.run("UPDATE checkpoints SET git_commit = NULL; DELETE FROM plans")
        self._db.run("UPDATE project SET engine = ?", engine)
