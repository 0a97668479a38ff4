"""Sessions, their turns and tool calls, and where each conversation stands."""

import enum
import time
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

import msgspec

from tmfs.ledger.database import Database, subtree_bounds

# The agent's name in the sessions of `tmfs run`, and the tool's name in their calls.
RUN = "run"
# The agent's name in the sessions of the Python API, whose turns have such a call too.
_PYTHON = "python"
# While this is set, a command that the user gave to `tmfs run` is read as its program's name alone.
programs_only = ContextVar("programs_only", default=False)

_CALLS = "SELECT calls.* FROM calls CROSS JOIN turns ON turn = turns.id WHERE workspace = ?"


class Outcome(enum.StrEnum):
    """How a turn or a call ended, if it has."""

    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"
    ABORTED = "aborted"


class Session(NamedTuple):
    """One log of an agent. `timeline` names the conversation that it is part of."""

    id: str
    timeline: str
    workspace: str
    agent: str
    active: float


class Conversation(NamedTuple):
    """A summary of the sessions that make up one conversation."""

    timeline: str
    agent: str
    active: float
    turns: int


class Turn(NamedTuple):
    """One prompt and the work that answered it. schema.sql describes the columns."""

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
    closing: int | None = None
    changed: int | None = None
    outcome: Outcome = Outcome.RUNNING
    error: str | None = None
    question: str | None = None
    answer: str | None = None
    gap: str | None = None


class Call(NamedTuple):
    """One use of a tool within a turn. schema.sql describes the columns."""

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
    outcome: Outcome = Outcome.RUNNING
    error: str | None = None

    @property
    def targets(self) -> list[bytes]:
        return msgspec.msgpack.decode(self.encoded_targets, type=list[bytes])


class Position(NamedTuple):
    """A point in a conversation: its last turn, and the place in a session's log that shows it."""

    turn: int | None
    session: str
    anchor: int | None


def program_of(command: str) -> str:
    return command.partition(" ")[0]


class Turns:
    """What agents have done in one workspace. Lookups by id reach the whole project."""

    def __init__(self, database: Database, workspace: str) -> None:
        self._db = database
        self._workspace = workspace

    def _turn(self, *columns: Any) -> Turn:
        turn = Turn(*columns)
        prompt = program_of(turn.prompt) if self.hides_arguments(turn.id) else turn.prompt
        return turn._replace(outcome=Outcome(turn.outcome), prompt=prompt)

    def _call(self, *columns: Any) -> Call:
        call = Call(*columns)
        summary = program_of(call.summary) if self.hides_arguments(call.turn) else call.summary
        return call._replace(outcome=Outcome(call.outcome), summary=summary)

    def hides_arguments(self, turn: int | None) -> bool:
        """Whether `programs_only` is set, and this is no turn or one of `tmfs run`, which may use any session."""
        if not programs_only.get():
            return False
        sql = """SELECT agent = ?2 OR (agent != ?3 AND EXISTS (
            SELECT 1 FROM calls WHERE turn = ?1 AND tool = ?2 AND name = ?2 || '_' || ?1
        )) FROM turns JOIN sessions ON sessions.id = session WHERE turns.id = ?1"""
        return turn is None or bool(self._db.value(sql, turn, RUN, _PYTHON))

    # Sessions and conversations

    def session(self, id: str) -> Session | None:
        return self._db.first(Session, "SELECT * FROM sessions WHERE id = ?", id)

    def sessions(self) -> list[Session]:
        """This workspace's sessions, the last active first."""
        sql = "SELECT * FROM sessions WHERE workspace = ? ORDER BY active DESC"
        return self._db.all(Session, sql, self._workspace)

    def conversations(self) -> list[Conversation]:
        """This workspace's conversations that have turns, the last active first."""
        sql = """SELECT timeline, max(agent), max(active),
            (SELECT count(*) FROM turns WHERE turns.timeline = sessions.timeline) AS turn_count
            FROM sessions WHERE workspace = ? GROUP BY timeline HAVING turn_count ORDER BY 3 DESC"""
        return self._db.all(Conversation, sql, self._workspace)

    def timelines(self) -> list[str]:
        """This workspace's conversations, with those that have only inherited turns."""
        return self._db.all(
            str, "SELECT DISTINCT timeline FROM sessions WHERE workspace = ?", self._workspace
        )

    def count_conversations(self) -> int:
        """How many conversations the whole project has."""
        return int(self._db.value("SELECT count(DISTINCT timeline) FROM sessions"))

    def live_session(self, timeline: str) -> str:
        """The session in which a conversation goes on: the last that was made for it, or that had a turn."""
        sql = """SELECT session FROM (
            SELECT session, opening AS checkpoint FROM turns WHERE timeline = ?1 UNION ALL
            SELECT session, min(checkpoint) FROM positions WHERE timeline = ?1 GROUP BY session
        ) JOIN sessions ON sessions.id = session AND timeline = ?1 ORDER BY checkpoint DESC LIMIT 1"""
        return str(self._db.value(sql, timeline) or timeline)

    def touch_session(self, id: str, timeline: str, agent: str) -> None:
        """Add a session, or mark a known one as active now."""
        sql = "INSERT INTO sessions VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET active = excluded.active"
        self._db.run(sql, id, timeline, self._workspace, agent, time.time())

    def position(self, timeline: str, checkpoint: int | None = None) -> Position:
        """Where a conversation stands, or stood at a checkpoint."""
        sql = """SELECT turn, session, anchor FROM positions
            WHERE timeline = ?1 AND (?2 IS NULL OR checkpoint <= ?2) ORDER BY id DESC"""
        return self._db.first(Position, sql, timeline, checkpoint) or Position(None, timeline, None)

    def move(self, timeline: str, checkpoint: int, position: Position) -> None:
        """Record that a conversation stands at `position` from a checkpoint on."""
        self._db.insert("positions", timeline=timeline, checkpoint=checkpoint, **position._asdict())

    # Turns

    def turn(self, id: int | None) -> Turn | None:
        return self._db.first(self._turn, "SELECT * FROM turns WHERE id = ?", id)

    def turn_with_message(self, message: str) -> Turn | None:
        """The turn whose first or last message has this id."""
        sql = "SELECT * FROM turns WHERE ?1 IN (question, answer) ORDER BY id DESC"
        return self._db.first(self._turn, sql, message)

    def starting_at(self, id: int | None) -> list[Turn]:
        """The turn with this id and all later ones, in every workspace."""
        return self._db.all(self._turn, "SELECT * FROM turns WHERE id >= ?", id)

    def lineage(self, last: int | None) -> Iterator[Turn]:
        """A turn and those before it in its conversation, newest first."""
        while turn := self.turn(last):
            yield turn
            last = turn.parent

    def undo_numbers(self, timeline: str | None, oldest: int = 0) -> dict[int, int]:
        """For each turn that a conversation can undo, the N of the `undo N` that goes back to before it.

        The keys are turn ids from `oldest` on, newest first. A fork cannot undo the turns that it inherited.
        """
        sql = """WITH RECURSIVE line (id, parent) AS (
            SELECT id, parent FROM turns WHERE id = ?1 AND workspace = ?2 UNION ALL
            SELECT turns.id, turns.parent FROM turns JOIN line ON turns.id = line.parent
            WHERE workspace = ?2 AND turns.id >= ?3
        ) SELECT id FROM line ORDER BY id DESC"""
        last = self.position(timeline).turn if timeline else None
        ids = self._db.all(int, sql, last, self._workspace, oldest)
        return {id: number for number, id in enumerate(ids, 1)}

    def undoable(self, timeline: str | None) -> Iterator[Turn]:
        """The turns of `undo_numbers`, newest first."""
        return filter(None, map(self.turn, self.undo_numbers(timeline)))

    def pruned(self) -> set[int]:
        """The ids of the turns that cannot be undone, because their opening checkpoint or their writes are gone."""
        sql = """SELECT turns.id FROM turns LEFT JOIN checkpoints ON checkpoints.id = opening
            WHERE turns.workspace = ?1 AND coalesce(captured, -1) < (SELECT horizon FROM workspaces WHERE name = ?1)"""
        return set(self._db.all(int, sql, self._workspace))

    def of_timeline(self, timeline: str) -> list[Turn]:
        return self._db.all(self._turn, "SELECT * FROM turns WHERE timeline = ? ORDER BY id", timeline)

    def has_turns(self, timeline: str) -> bool:
        return self._db.value("SELECT 1 FROM turns WHERE timeline = ? LIMIT 1", timeline) is not None

    def running_turns(self) -> list[Turn]:
        sql = "SELECT * FROM turns WHERE workspace = ? AND outcome = 'running'"
        return self._db.all(self._turn, sql, self._workspace)

    def add(self, turn: Turn) -> Turn:
        """Store a turn under a new id, and return it with that id."""
        return turn._replace(id=self._db.insert_row("turns", (None, *turn[1:])))

    def finish(self, turn: Turn) -> None:
        """Store how a turn ended, and abort its session's calls. A subagent's calls may outlive the turn."""
        self._db.run(
            "UPDATE turns SET outcome = ?, error = ?, closing = ?, question = ?, answer = ? WHERE id = ?",
            *(turn.outcome, turn.error, turn.closing, turn.question, turn.answer, turn.id),
        )
        sql = "UPDATE calls SET outcome = 'aborted' WHERE turn = ? AND worker = ? AND outcome = 'running'"
        self._db.run(sql, turn.id, turn.session)

    def note_gap(self, reason: str) -> None:
        """Mark the running turns as not fully recorded. Each keeps the first reason that it is given."""
        sql = "UPDATE turns SET gap = ? WHERE workspace = ? AND outcome = 'running' AND gap IS NULL"
        self._db.run(sql, reason, self._workspace)

    def add_paths(self, turn: int, paths: Iterable[bytes]) -> None:
        """Add to the paths that a turn has changed, and bring its count up to date."""
        self._db.run_many("INSERT OR IGNORE INTO turn_paths VALUES (?, ?)", ((turn, path) for path in paths))
        sql = "UPDATE turns SET changed = (SELECT count(*) FROM turn_paths WHERE turn = ?1) WHERE id = ?1"
        self._db.run(sql, turn)

    def paths(self, turn: int, most: int | None = None) -> list[bytes]:
        sql = "SELECT path FROM turn_paths WHERE turn = ? ORDER BY path LIMIT ?"
        return self._db.all(bytes, sql, turn, -1 if most is None else most)

    def changing(self, path: bytes) -> list[int]:
        """The turns that changed `path`, or something below it."""
        sql = "SELECT DISTINCT turn FROM turn_paths WHERE path = ? OR (path > ? AND path < ?)"
        return self._db.all(int, sql, path, *subtree_bounds(path))

    def numbered(self, timeline: str | None, number: int) -> Turn | None:
        """The turn with this number among those of `undo_numbers`."""
        sql = """WITH RECURSIVE line (id, parent, number) AS (
            SELECT id, parent, number FROM turns WHERE id = ?1 AND workspace = ?2 UNION ALL
            SELECT turns.id, turns.parent, turns.number FROM turns JOIN line ON turns.id = line.parent
            WHERE workspace = ?2 AND line.number != ?3
        ) SELECT turns.* FROM line JOIN turns USING (id) WHERE line.number = ?3"""
        last = self.position(timeline).turn if timeline else None
        return self._db.first(self._turn, sql, last, self._workspace, number)

    # Calls

    def call(self, id: int | None) -> Call | None:
        return self._db.first(self._call, "SELECT * FROM calls WHERE id = ?", id)

    def call_with_stamp(self, stamp: str) -> Call | None:
        return self._db.first(self._call, f"{_CALLS} AND stamp = ?", self._workspace, stamp)

    def calls_named(self, name: str) -> list[Call]:
        return sorted(self._db.all(self._call, f"{_CALLS} AND name = ?", self._workspace, name))

    def calls_of(self, turn: int) -> list[Call]:
        return self._db.all(self._call, "SELECT * FROM calls WHERE turn = ? ORDER BY id", turn)

    def whole_summary(self, call: Call) -> str:
        """A call's summary whatever `programs_only` says. It is to be examined, and not shown."""
        return str(self._db.value("SELECT summary FROM calls WHERE id = ?", call.id))

    def running_calls(self) -> list[Call]:
        return sorted(self._db.all(self._call, f"{_CALLS} AND calls.outcome = 'running'", self._workspace))

    def add_call(self, call: Call) -> Call:
        """Store a call under a new id, and return it with that id."""
        return call._replace(id=self._db.insert_row("calls", (None, *call[1:])))

    def finish_call(self, stamp: str, outcome: Outcome, error: str | None, background: bool) -> None:
        sql = "UPDATE calls SET outcome = ?, error = ?, background = ? WHERE stamp = ?"
        self._db.run(sql, outcome, error, background, stamp)

    def restamp(self, old: str, new: str) -> None:
        self._db.run("UPDATE calls SET stamp = ? WHERE stamp = ?", new, old)

    # Notices, which the model gets with its next prompt

    def add_notice(self, timeline: str | None, text: str) -> None:
        self._db.insert("notices", workspace=self._workspace, timeline=timeline, text=text)

    def take_notices(self, timeline: str, *, general: bool) -> list[str]:
        """Return and delete a conversation's notices; with `general`, also those for any agent here."""
        rows = "FROM notices WHERE timeline = ? OR (? AND timeline IS NULL AND workspace = ?)"
        notices = self._db.all(str, f"SELECT text {rows} ORDER BY id", timeline, general, self._workspace)
        self._db.run(f"DELETE {rows}", timeline, general, self._workspace)
        return notices
