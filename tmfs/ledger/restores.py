"""The table of restores, which is also the journal that makes each one atomic."""

import enum
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import msgspec

from tmfs.ledger.database import Database
from tmfs.store.entry import Entry

_NAME = re.compile(r"[rR]([0-9]{1,15})")


class RestoreCommand(enum.StrEnum):
    """The command that began a restore. Each is also the kind of the checkpoint that follows it."""

    UNDO = "undo"
    REDO = "redo"
    REVERT = "revert"
    REWIND = "rewind"
    RESTORE = "restore"
    RESTORE_FILES = "restore-files"
    RECOVER = "recover"
    FORK = "fork"
    ADOPT = "adopt"
    FINISH = "finish"


class RestoreState(enum.StrEnum):
    """How far a restore has got. After a crash a committed one is finished, and an earlier one rolled back."""

    STAGING = "staging"
    APPLYING = "applying"
    COMMITTED = "committed"
    DONE = "done"
    FAILED = "failed"


class Action(enum.IntEnum):
    """How a step changes its path. The numbers are part of the store format."""

    REPLACE = 0  # also adding and removing
    CHMOD = 1
    PATCH = 2  # writing ranges into a large file
    RENAME = 3
    DISCARD = 4  # removing a cache, of which nothing is kept


class Step(NamedTuple):
    """One path in the journal. It holds all that a rollback needs."""

    path: bytes
    # These two say how to recognise the old file and the new. Their ids need not be in the store.
    before: Entry | None
    after: Entry | None
    action: Action = Action.REPLACE
    # Where it is before the restore, if that may differ from `path`.
    origin: bytes | None = None
    # For a patch, the quarantine's name for the ranges that it overwrites.
    ranges: bytes = b""
    # For a rename, the inode that moves.
    inode: int = 0

    @property
    def source(self) -> bytes:
        return self.path if self.origin is None else self.origin


_decode_steps = msgspec.msgpack.Decoder(list[Step]).decode


class Reversal(NamedTuple):
    """The writes to one file that a restore took out, and those that it put back."""

    taken_out: tuple[int, ...]
    put_back: tuple[int, ...]
    # The restore's own writes by which it did so. They are no changes in their own right.
    writes: tuple[int, ...] = ()

    @property
    def changes(self) -> tuple[int, ...]:
        return self.taken_out + self.put_back


_decode_reversals = msgspec.msgpack.Decoder(list[Reversal]).decode


class Reversals(NamedTuple):
    """One restore's reversals, and its place among the checkpoints and the writes."""

    id: int
    rescue: int
    position: int
    files: Sequence[Reversal]


def taken_out(restores: Iterable[Reversals]) -> set[int]:
    """The writes that are out of effect after these restores, which come oldest first."""
    out: set[int] = set()
    for reversal in (reversal for restore in restores for reversal in restore.files):
        out.update(reversal.taken_out)
        out.difference_update(reversal.put_back)
    return out


class Restore(NamedTuple):
    """A row of the `restores` table, whose columns schema.sql describes."""

    id: int
    workspace: str
    command: RestoreCommand
    timeline: str | None
    target: int
    rescue: int
    reverses: int | None
    moved: bool
    staging: bytes
    encoded_steps: bytes
    state: RestoreState
    position: int | None
    encoded_reversals: bytes | None
    request: bytes | None
    result: int | None

    @property
    def name(self) -> str:
        return f"r{self.id}"

    @property
    def steps(self) -> list[Step]:
        return _decode_steps(self.encoded_steps) if self.encoded_steps else []


def _restore(*columns: Any) -> Restore:
    row = Restore(*columns)
    return row._replace(
        command=RestoreCommand(row.command), moved=bool(row.moved), state=RestoreState(row.state)
    )


class Restores:
    """The restores of one workspace."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def begin(
        self,
        command: RestoreCommand,
        *,
        timeline: str | None,
        target: int,
        rescue: int,
        reverses: int | None,
        moved: bool,
        staging: bytes,
        steps: list[Step],
    ) -> Restore:
        id = self._db.insert(
            "restores",
            workspace=self._workspace,
            command=command,
            timeline=timeline,
            target=target,
            rescue=rescue,
            reverses=reverses,
            moved=moved,
            staging=staging,
            steps=msgspec.msgpack.encode(steps),
            state=RestoreState.STAGING,
        )
        return self._db.all(_restore, "SELECT * FROM restores WHERE id = ?", id)[0]

    def commit(self, id: int, position: int, reversals: Sequence[Reversal], request: bytes) -> None:
        """`position` is the last write before the restore's own."""
        sql = "UPDATE restores SET state = 'committed', position = ?, reversals = ?, request = ? WHERE id = ?"
        self._db.run(sql, position, msgspec.msgpack.encode(reversals), request, id)

    def set_result(self, id: int, checkpoint: int) -> None:
        self._db.run("UPDATE restores SET result = ? WHERE id = ?", checkpoint, id)

    def reversals_since(self, position: int) -> list[Reversals]:
        sql = "SELECT id, rescue, position, reversals FROM restores WHERE workspace = ? AND position >= ? ORDER BY id"
        rows = self._db.run(sql, self._workspace, position).fetchall()
        return [Reversals(id, rescue, at, _decode_reversals(files)) for id, rescue, at, files in rows]

    def named(self, name: str) -> Restore | None:
        """A finished restore of any workspace, by an id such as r7."""
        restore = self.find(int(match[1])) if (match := _NAME.fullmatch(name.strip())) else None
        return restore if restore and restore.state is RestoreState.DONE else None

    def done_anywhere(self, since_checkpoint: int) -> list[Restore]:
        """The finished restores of every workspace whose rescue is that checkpoint or a later one."""
        sql = "SELECT * FROM restores WHERE state = 'done' AND rescue >= ?"
        return self._db.all(_restore, sql, since_checkpoint)

    def of_command(self, command: RestoreCommand) -> list[Restore]:
        sql = "SELECT * FROM restores WHERE workspace = ? AND command = ? AND state = 'done' ORDER BY id"
        return self._db.all(_restore, sql, self._workspace, command)

    def advance(self, id: int, state: RestoreState) -> None:
        """A finished restore no longer needs its steps, so they are emptied."""
        sql = (
            "UPDATE restores SET state = ?1, steps = iif(?1 IN ('done', 'failed'), x'', steps) WHERE id = ?2"
        )
        self._db.run(sql, state, id)

    def find(self, id: int | None) -> Restore | None:
        return self._db.first(_restore, "SELECT * FROM restores WHERE id = ?", id)

    def unfinished(self) -> list[Restore]:
        return [restore for restore in self.unfinished_anywhere() if restore.workspace == self._workspace]

    def unfinished_anywhere(self) -> list[Restore]:
        """The restores of every workspace that are running, or that a crash interrupted."""
        return self._db.all(_restore, "SELECT * FROM restores WHERE state NOT IN ('done', 'failed')")

    def taken_back_by(self, id: int) -> Restore | None:
        """The redo that has taken a restore back, unless that redo has itself been taken back."""
        sql = "SELECT * FROM restores WHERE reverses = ? AND state = 'done' ORDER BY id DESC"
        redo, is_in_force = self._db.first(_restore, sql, id), True
        later = redo
        while later and (later := self._db.first(_restore, sql, later.id)):
            is_in_force = not is_in_force
        return redo if is_in_force else None

    def last_not_taken_back(self, timeline: str | None, adopted: str | None = None) -> Restore | None:
        """The restore that a plain `redo` takes back.

        With a `timeline`, it passes over other conversations' restores. With `adopted`, it finds only an
        adopt of that fork.
        """
        sql = """SELECT * FROM restores WHERE workspace = ?1 AND state = 'done' AND reverses IS NULL
            AND (?2 IS NULL OR timeline IS NULL OR timeline = ?2)
            AND (?3 IS NULL OR command = 'adopt' AND ?3 = (SELECT workspace FROM checkpoints WHERE id = target))
            ORDER BY id DESC"""
        restores = self._db.all(_restore, sql, self._workspace, timeline, adopted)
        return next((restore for restore in restores if not self.taken_back_by(restore.id)), None)
