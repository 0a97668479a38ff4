"""`calls`: a turn's tool calls, each with the two checkpoints that show what it changed."""

import functools

from tmfs.capture import net_changes
from tmfs.commands.context import Context
from tmfs.commands.render.text import Reply, plural
from tmfs.ledger.checkpoints import Checkpoint, CheckpointKind
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.turns import RUN, Call, Outcome, Turn
from tmfs.ledger.writes import WriteRow
from tmfs.protocol.replies.browsing import CallFacts, CallsReply
from tmfs.workspace.project import Project


def spans_turn(call: Call) -> bool:
    """Whether this is the call that `tmfs run` and the Python API put around a whole turn."""
    return call.tool == RUN and call.name == f"{RUN}_{call.turn}"


def listed_calls(ledger: Ledger, turn: Turn) -> list[Call]:
    """For `tmfs run`, the call around the turn is the user's command. For the Python API it is only bookkeeping."""
    session = ledger.turns.session(turn.session)
    is_run = session is not None and session.agent == RUN
    return [call for call in ledger.turns.calls_of(turn.id) if is_run or not spans_turn(call)]


class _TurnRecord:
    """What remains of a turn. Checkpoints before its calls may have been pruned, or never taken."""

    def __init__(self, project: Project, turn: Turn) -> None:
        self._project, self._ledger, self._turn = project, project.ledger.of(turn.workspace), turn
        self._checkpoints = self._ledger.checkpoints.of_turn(turn)
        self._writes = functools.cache(self._read_writes)

    def _read_writes(self, old: Checkpoint, new: Checkpoint | None) -> list[WriteRow]:
        writes = self._ledger.writes
        return writes.between(old.captured, new.captured if new else writes.position())

    def _around(self, call: Call) -> tuple[Checkpoint | None, Checkpoint | None]:
        """The nearest checkpoints before and after a call."""
        earlier, later = [], []
        for checkpoint in self._checkpoints:
            if checkpoint.kind is CheckpointKind.TURN_START or (checkpoint.call or call.id + 1) <= call.id:
                earlier.append(checkpoint)
            elif checkpoint.kind is CheckpointKind.TURN_END or not spans_turn(call):
                later.append(checkpoint)
        return next(reversed(earlier), None), next(iter(later), None)

    def _can_tell_apart(self, call: Call, old: Checkpoint, new: Checkpoint | None) -> bool:
        """Whether the ledger shows that no other call between these checkpoints wrote this call's files."""
        if old.captured < self._ledger.record.read().horizon:
            return False
        rows = [row for row in self._writes(old, new) if row.turn == self._turn.id]
        own = {row.path for row in rows if row.call == call.id}
        return not any(row.call is None or (row.call != call.id and row.path in own) for row in rows)

    def _count_files(self, call: Call, old: Checkpoint, new: Checkpoint) -> int | None:
        """Others' changes do not count, and nor do files that the call made and removed again."""
        if old.captured < self._ledger.record.read().horizon:
            return None
        own = [row for row in self._writes(old, new) if row.call == call.id and row.turn is not None]
        project = self._project
        return len(net_changes.between(project.engine, old.tree, new.tree, own, project.preserved))

    def facts(self, call: Call, following: Call | None) -> CallFacts:
        old, new = self._around(call)
        before = old if old and (old.call == call.id or spans_turn(call)) else None
        adjoins = spans_turn(call) or (new and new.call) == (following and following.id)
        has_end = new is not None or self._turn.outcome is Outcome.RUNNING
        known = old and has_end and ((before and adjoins) or self._can_tell_apart(call, old, new))
        return {
            "call": call.name,
            "tool": call.tool,
            "summary": call.summary,
            "outcome": call.outcome,
            "error": call.error,
            "time": before and before.time,
            "before": before and before.name,
            "after": new.name if before and new else None,
            "old": old.name if known and old else None,
            "new": new.name if known and new else None,
            "changed": self._count_files(call, old, new) if known and old and new else None,
        }


def calls(context: Context, checkpoint: str) -> Reply[CallsReply]:
    turn = context.ledger.turns.turn(context.ledger.checkpoints.resolve(checkpoint).turn)
    if turn is None:
        return Reply(CallsReply(calls=[])).line(f"{checkpoint} is not part of a turn.")
    record, listed = (
        _TurnRecord(context.project, turn),
        listed_calls(context.ledger, turn),
    )
    found = [
        record.facts(call, following) for call, following in zip(listed, [*listed[1:], None], strict=False)
    ]
    return Reply(CallsReply(calls=found)).line(plural(len(found), "tool call"))
