"""Sessions, their turns and tool calls, and where each conversation stands."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from tmfs.ledger.database import Database

RUNNING = "running"


class Session(NamedTuple):
    id: str
    timeline: str
    workspace: str
    agent: str
    active: float


class Turn(NamedTuple):
    id: int
    workspace: str
    timeline: str
    session: str
    parent: int | None
    number: int
    prompt: str
    anchor: int | None
    pid: int
    started: int
    opening: int
    closing: int | None
    changed: int | None
    outcome: str
    error: str | None
    question: str | None
    answer: str | None
    gap: str | None = None


class Call(NamedTuple):
    id: int
    turn: int
    stamp: str
    name: str
    parent: str | None
    worker: str
    tool: str
    summary: str
    encoded_targets: bytes
    background: int
    pid: int
    started: int
    began: int
    outcome: str
    error: str | None

    @property
    def targets(self) -> list[bytes]:
        return msgspec.msgpack.decode(self.encoded_targets, type=list[bytes])


class Position(NamedTuple):
    """A point in a conversation: its last turn, and the place in a session's log that shows it."""

    turn: int | None
    session: str
    anchor: int | None


class Turns:
    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def session(self, id: str) -> Session | None:
        return self._db.first(Session, "SELECT * FROM sessions WHERE id = ?", id)

    def sessions(self) -> list[Session]:
        """This workspace's sessions, the last active first."""
        sql = "SELECT * FROM sessions WHERE workspace = ? ORDER BY active DESC"
        return self._db.all(Session, sql, self._workspace)

    def touch_session(self, id: str, timeline: str, agent: str) -> None:
        sql = "INSERT INTO sessions VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET active = excluded.active"
        self._db.run(sql, id, timeline, self._workspace, agent, time.time())

    def turn(self, id: int | None) -> Turn | None:
        return self._db.first(Turn, "SELECT * FROM turns WHERE id = ?", id)

    def lineage(self, last: int | None) -> Iterator[Turn]:
        """A turn and those before it in its conversation, newest first."""
        while turn := self.turn(last):
            yield turn
            last = turn.parent

    def of_timeline(self, timeline: str) -> list[Turn]:
        return self._db.all(Turn, "SELECT * FROM turns WHERE timeline = ? ORDER BY id", timeline)

    def has_turns(self, timeline: str) -> bool:
        return self._db.value("SELECT 1 FROM turns WHERE timeline = ? LIMIT 1", timeline) is not None

    def running_turns(self) -> list[Turn]:
        sql = "SELECT * FROM turns WHERE workspace = ? AND outcome = 'running'"
        return self._db.all(Turn, sql, self._workspace)

    def call(self, id: int | None) -> Call | None:
        return self._db.first(Call, "SELECT * FROM calls WHERE id = ?", id)

    def _calls(self, condition: str, *values: object) -> list[Call]:
        sql = "SELECT calls.* FROM calls CROSS JOIN turns ON turn = turns.id WHERE workspace = ?"
        return sorted(self._db.all(Call, f"{sql} AND {condition}", self._workspace, *values))

    def call_with_stamp(self, stamp: str) -> Call | None:
        return next(iter(self._calls("stamp = ?", stamp)), None)

    def calls_named(self, name: str) -> list[Call]:
        return self._calls("name = ?", name)

    def calls_of(self, turn: int) -> list[Call]:
        return self._db.all(Call, "SELECT * FROM calls WHERE turn = ? ORDER BY id", turn)

    def running_calls(self) -> list[Call]:
        return self._calls("calls.outcome = 'running'")

    def position(self, timeline: str, checkpoint: int | None = None) -> Position:
        """Where a conversation stands, or stood at a checkpoint."""
        sql = """SELECT turn, session, anchor FROM positions
            WHERE timeline = ?1 AND (?2 IS NULL OR checkpoint <= ?2) ORDER BY id DESC"""
        return self._db.first(Position, sql, timeline, checkpoint) or Position(None, timeline, None)

    def move(self, timeline: str, checkpoint: int, position: Position) -> None:
        self._db.insert("positions", timeline=timeline, checkpoint=checkpoint, **position._asdict())

    def add_notice(self, timeline: str | None, text: str) -> None:
        self._db.insert("notices", workspace=self._workspace, timeline=timeline, text=text)

    def take_notices(self, timeline: str, *, general: bool) -> list[str]:
        """With `general`, also those that wait for any agent in this workspace."""
        rows = "FROM notices WHERE timeline = ? OR (? AND timeline IS NULL AND workspace = ?)"
        notices = self._db.all(str, f"SELECT text {rows} ORDER BY id", timeline, general, self._workspace)
        self._db.run(f"DELETE {rows}", timeline, general, self._workspace)
        return notices
