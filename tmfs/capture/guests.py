"""Turns that run in another project, and write in this one too.

Each project tells the others which turns it has running. One of those becomes a turn here, a guest turn, only once
it has written here. So it costs a project nothing that an agent is at work next door.
"""

import msgspec

from tmfs.ledger.events import Writer
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.text import redacted, storable
from tmfs.ledger.turns import Position, Turn
from tmfs.ledger.writes import Author, Evidence
from tmfs.system.processes import Process

# The `agent` of a guest turn's session.
GUEST = "guest"


class Visit(msgspec.Struct, frozen=True):
    """A turn that is running in another project. `key` names it among the turns of all projects."""

    key: str
    session: str
    number: int
    home: str
    pid: int
    started: int
    # When it began, by the clock and in ticks since boot.
    time: float
    ticks: int


class Guests:
    """The visits that other projects have announced to one workspace."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self.announced: dict[str, list[Visit]] = {}

    def claim(self, author: Author, writer: Writer | None, time: float) -> Author:
        """Give a write that is nobody's here to the one visiting turn that its writer worked for."""
        if writer is None or author.evidence is not Evidence.FOREIGN:
            return author
        visits = [v for each in list(self.announced.values()) for v in each if _fits(v, writer, time)]
        turn = self._turn_for(visits[0]) if len(visits) == 1 else None
        return author if turn is None else Author(Evidence.DESCENT, author.writer, turn.id)

    def _turn_for(self, visit: Visit) -> Turn | None:
        """It opens at the last checkpoint, since the write has already happened."""
        turns, opening = self._ledger.turns, self._ledger.record.read().cursor
        for running in turns.running_turns():
            if (running.pid, running.started) == (visit.pid, visit.started):
                # An agent that serves a turn here as well may have been working for that one.
                return running if running.answer == visit.key else None
        if opening is None:
            return None
        session = storable(f"{visit.session}@{visit.key.partition(':')[0]}")
        turns.touch_session(session, session, GUEST)
        previous = turns.turn(turns.position(session).turn)
        begun = turns.add(
            Turn(
                id=0,
                workspace=self._ledger.workspace,
                timeline=session,
                session=session,
                parent=previous and previous.id,
                number=previous.number + 1 if previous else 1,
                prompt=redacted(f"Part of turn {visit.number} in {visit.home}"),
                anchor=None,
                pid=visit.pid,
                started=visit.started,
                opening=opening,
                answer=visit.key,
            )
        )
        turns.move(session, opening + 1, Position(begun.id, session, None))
        return begun


def _fits(visit: Visit, writer: Writer, time: float) -> bool:
    """Whether the writer is the turn's agent, or is below a child that the agent started during the turn."""
    agent = Process(visit.pid, visit.started)
    if time < visit.time or agent not in writer.lineage:
        return False
    depth = writer.lineage.index(agent)
    return depth == 0 or writer.lineage[depth - 1].started >= visit.ticks
