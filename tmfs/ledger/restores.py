"""The table of restores, which is also the journal that makes each one atomic."""

import enum
from typing import Any, NamedTuple

import msgspec

from tmfs.ledger.database import Database
from tmfs.store.trees import Change

decode_steps = msgspec.msgpack.Decoder(list[Change]).decode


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
    def steps(self) -> list[Change]:
        return decode_steps(self.encoded_steps) if self.encoded_steps else []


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
        steps: list[Change],
    ) -> int:
        return self._db.insert(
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

    def last_not_taken_back(self, timeline: str | None) -> Restore | None:
        """The restore that `redo` would take back: of one conversation, or with None of any."""
        sql = """SELECT * FROM restores
            WHERE workspace = ?1 AND state = 'done' AND reverses IS NULL AND (?2 IS NULL OR timeline = ?2)
            AND id NOT IN (SELECT reverses FROM restores WHERE reverses IS NOT NULL AND state = 'done')
            ORDER BY id DESC"""
        return self._db.first(_restore, sql, self._workspace, timeline)
