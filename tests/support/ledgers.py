"""A ledger with no processes behind it, and short ways to fill it."""

import time

import msgspec

from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.database import Database
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import Call, Outcome, Position, Turn
from tmfs.state import MAIN, State

NOTHING = msgspec.msgpack.encode({})


def open_database(directory):
    database = Database(State(str(directory)))
    database.create_or_check(lambda: "manifest")
    database.run("PRAGMA synchronous = OFF")
    Ledger(database, MAIN).workspaces.add_if_missing(MAIN)
    return database


def add_checkpoint(ledger, kind="manual", **columns):
    """It follows the workspace's latest checkpoint unless it is given a `parent`."""
    row = ledger.record.read()
    id, position = ledger.checkpoints.next_id(), ledger.writes.position()
    checkpoint = Checkpoint(
        *(id, row.name, row.branch, row.cursor, CheckpointKind(kind), time.time(), b"tree", None),
        *(NOTHING, position, 0, NOTHING, None, None, None),
    )._replace(**columns)
    ledger.checkpoints.add(checkpoint)
    return checkpoint


def add_turn(ledger, session="s", agent=(1, 1), outcome="success", **of_checkpoints):
    """With its checkpoints, at the end of its conversation."""
    turns = ledger.turns
    previous, opening = turns.turn(turns.position(session).turn), ledger.checkpoints.next_id()
    number = previous.number + 1 if previous else 1
    turn = Turn(
        0, ledger.workspace, session, session, previous and previous.id, number, "", None, *agent, opening
    )
    turn = turns.add(turn)
    add_checkpoint(ledger, "turn-start", turn=turn.id, **of_checkpoints)
    turns.touch_session(session, session, "test")
    turns.move(session, opening + 1, Position(turn.id, session, None))
    if outcome != "running":
        closing = add_checkpoint(ledger, "turn-end", turn=turn.id, **of_checkpoints)
        turns.finish(turn := turn._replace(outcome=Outcome(outcome), closing=closing.id))
    return turn


def add_call(ledger, turn, name, targets=(), began=100, **columns):
    encoded = msgspec.msgpack.encode(list(targets))
    call = Call(
        0, turn.id, name, name, None, turn.session, "bash", "", encoded, False, turn.pid, turn.started, began
    )
    return ledger.turns.add_call(call._replace(**columns))
