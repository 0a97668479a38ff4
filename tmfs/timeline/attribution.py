"""Deciding whose a write is. What cannot be shown to be an agent's is nobody's."""

import functools

from tmfs.ledger.events import Writer
from tmfs.ledger.turns import RUNNING, Call, Turns
from tmfs.ledger.writes import Author, Evidence, Writes
from tmfs.paths import within
from tmfs.system import processes
from tmfs.system.processes import Process


class Attribution:
    """Good for one batch of writes.

    The ledger takes in all pending writes before any call begins or ends. So the calls that are
    running now are the ones that were running when the batch was written.
    """

    def __init__(self, turns: Turns, writes: Writes) -> None:
        self._turns = turns
        self._writes = writes
        self._known: dict[int, tuple[int, Call | None]] = {}

    @functools.cached_property
    def _running(self) -> list[Call]:
        return self._turns.running_calls()

    def of(self, writer: Writer | None, path: bytes) -> Author:
        if writer is None:
            return Author(Evidence.UNOBSERVED)
        if writer.number not in self._known:
            newest = max(filter(None, map(self._turns.call_with_stamp, writer.stamps)), default=None)
            self._known[writer.number] = (self._writes.register(writer), newest)
        id, stamped = self._known[writer.number]
        calls = self._running if stamped is None else self._nested_in(stamped)
        author = self._by_descent(calls, writer, id, path) or self._stamp_author(stamped, id)
        return author or Author(Evidence.FOREIGN, id)

    def _nested_in(self, outer: Call) -> list[Call]:
        """The calls of an agent that `outer` started. It knows more about its writes than `outer` does."""
        return [call for call in self._running if call.pid != outer.pid and call.started >= outer.began]

    def _stamp_author(self, call: Call | None, id: int) -> Author | None:
        if call is None:
            return None
        if call.outcome == RUNNING or call.background:
            return Author(Evidence.STAMP, id, call.turn, call.id)
        return Author(Evidence.OUTLIVED, id, None, call.id)

    def _by_descent(self, running: list[Call], writer: Writer, id: int, path: bytes) -> Author | None:
        calls = [call for call in running if _fits(call, writer, path)]
        named = [call for call in calls if call.targets] or calls
        if len({call.turn for call in named}) != 1:
            return None
        return Author(Evidence.DESCENT, id, named[0].turn, named[0].id if len(named) == 1 else None)

    def without_mount(self) -> Author:
        """With nobody watching writers, a change is the turn's if just one was running."""
        turns = [t for t in self._turns.running_turns() if processes.is_running(Process(t.pid, t.started))]
        running = {call.turn for call in self._running} or {turn.id for turn in turns}
        if len(running) != 1 or not turns:
            return Author(Evidence.UNOBSERVED)
        call = self._running[0].id if len(self._running) == 1 else None
        return Author(Evidence.TURN, None, running.pop(), call)


def _fits(call: Call, writer: Writer, path: bytes) -> bool:
    agent = Process(call.pid, call.started)
    if agent not in writer.lineage:
        return False
    if call.targets:  # a directory above a target may have to be made for it
        return any(within(target, path) for target in call.targets)
    if writer.session_hint:
        return writer.session_hint == call.worker and writer.lineage[0] != agent
    # An older child of the agent, such as a terminal that it opened for the user, is not this call's.
    depth = writer.lineage.index(agent)
    return depth > 0 and writer.lineage[depth - 1].started >= call.began
