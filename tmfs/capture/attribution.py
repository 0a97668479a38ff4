"""Finding the author of a write. A write counts as an agent's only if there is evidence for that."""

import functools

from tmfs.ledger.events import Writer
from tmfs.ledger.turns import Call, Outcome, Turn, Turns
from tmfs.ledger.writes import Author, Evidence, Writes
from tmfs.paths import split, within
from tmfs.system import processes, stamps
from tmfs.system.processes import Process

# Claude Code itself makes these when it runs a shell command in its sandbox.
_SANDBOX_DIRECTORIES = (b".claude", b".cc-writes")


class Attribution:
    """Finds the authors of one batch of writes. Make a new one for each batch.

    The ledger takes in all pending writes before any call begins or ends. So the calls that are
    running now are the ones that were running when the batch was written.
    """

    def __init__(self, turns: Turns, writes: Writes) -> None:
        self._turns = turns
        self._writes = writes
        self._known: dict[int, tuple[int, Call | None]] = {}
        self._call_with_stamp = functools.cache(turns.call_with_stamp)
        self._calls_named = functools.cache(turns.calls_named)

    @functools.cached_property
    def _running(self) -> list[Call]:
        return self._turns.running_calls()

    def of(self, writer: Writer | None, path: bytes) -> Author:
        if writer is None:
            return Author(Evidence.UNOBSERVED)
        if writer.number not in self._known:
            newest = max(filter(None, map(self._call_with_stamp, stamps_of(writer))), default=None)
            self._known[writer.number] = (self._writes.register(writer), newest)
        id, stamped = self._known[writer.number]
        calls = self._running if stamped is None else self._nested_in(stamped)
        author = self._by_descent(calls, writer, id, path) or self._stamp_author(stamped, id)
        return author or self._in_kept_shell(writer, id) or Author(Evidence.FOREIGN, id)

    def _in_kept_shell(self, writer: Writer, id: int) -> Author | None:
        """Codex types into the shells of earlier turns with no hook. Each still carries its first call's name."""
        hint = writer.session_hint or ""
        if not hint.startswith(stamps.CALL_HINT_PREFIX):
            return None
        for call in self._calls_named(hint.removeprefix(stamps.CALL_HINT_PREFIX)):
            agent = Process(call.pid, call.started)
            for turn in self._live_turns if agent in writer.lineage else ():
                if (turn.session, Process(turn.pid, turn.started)) == (call.worker, agent):
                    return Author(Evidence.DESCENT, id, turn.id)
        return None

    def _nested_in(self, outer: Call) -> list[Call]:
        """The running calls of any agent that `outer` started. They say more about a write than `outer` does."""
        return [call for call in self._running if call.pid != outer.pid and call.started >= outer.began]

    def _stamp_author(self, call: Call | None, id: int) -> Author | None:
        if call is None:
            return None
        if call.outcome is Outcome.RUNNING or call.background:
            evidence = Evidence.DESCENT if call.stamp.startswith(stamps.JOB_PREFIX) else Evidence.STAMP
            return Author(evidence, id, call.turn, call.id)
        return Author(Evidence.OUTLIVED, id, None, call.id)

    def _by_descent(self, running: list[Call], writer: Writer, id: int, path: bytes) -> Author | None:
        named = _closest([call for call in running if _fits(call, writer, path)], writer, path)
        if len({call.turn for call in named}) != 1:
            return None
        return Author(Evidence.DESCENT, id, named[0].turn, named[0].id if len(named) == 1 else None)

    def without_mount(self, path: bytes | None = None) -> Author:
        """With no mount the writer is unknown. A change is a turn's if only that turn's calls could have made it.

        A call that names its targets writes nothing else, and a background job may write anything.
        """
        calls = [
            call
            for call in self._running
            if not call.targets or (path and (_is_aimed_at(call, path) or _is_draft_of_target(call, path)))
        ]
        turns = {call.turn for call in calls} or self._turns_with_jobs
        if len(turns) != 1 or not self._live_turns:
            return Author(Evidence.UNOBSERVED)
        calls = _innermost(calls)
        return Author(Evidence.TURN, None, min(turns), calls[0].id if len(calls) == 1 else None)

    @functools.cached_property
    def _live_turns(self) -> list[Turn]:
        return [t for t in self._turns.running_turns() if processes.is_running(Process(t.pid, t.started))]

    @functools.cached_property
    def _turns_with_jobs(self) -> set[int]:
        return {t.id for t in self._live_turns if any(call.background for call in self._turns.calls_of(t.id))}


def stamps_of(writer: Writer) -> tuple[str, ...]:
    """The stamps that it carries, and those that it has by descending from a background job."""
    return (*writer.stamps, *(stamps.of_job(*process) for process in writer.lineage))


def _depth(call: Call, writer: Writer) -> int:
    """How many generations the writer is below the call's agent."""
    return writer.lineage.index(Process(call.pid, call.started))


def _is_named(call: Call, writer: Writer) -> bool:
    return writer.session_hint == stamps.CALL_HINT_PREFIX + call.name


def _is_aimed_at(call: Call, path: bytes) -> bool:
    """Whether `path` is one of the call's targets, or a directory that may have been made to hold one."""
    return any(within(target, path) for target in call.targets)


def _is_draft_of_target(call: Call, path: bytes) -> bool:
    """Whether `path` is an edit tool's temporary file, `name.<random>.tmp` or `name.tmp.<random>`."""
    return any(
        path.startswith(target + b".")
        and b".tmp" in path[len(target) :]
        and split(path)[0] == split(target)[0]
        for target in call.targets
    )


def _fits(call: Call, writer: Writer, path: bytes) -> bool:
    """Whether a writer with no stamp could have been working for the call."""
    if Process(call.pid, call.started) not in writer.lineage:
        return False
    depth, hint = _depth(call, writer), writer.session_hint
    if _is_named(call, writer):
        return True
    if call.targets:
        return _is_aimed_at(call, path) or (depth == 0 and _is_draft_of_target(call, path))
    if depth == 0:
        return call.stamp.startswith(stamps.IN_PROCESS_PREFIX) or split(path)[1] in _SANDBOX_DIRECTORIES
    if hint and not hint.startswith(stamps.CALL_HINT_PREFIX):
        return hint == call.worker
    # An older child of the agent, such as a terminal that it opened for the user, is not this call's.
    return writer.lineage[depth - 1].started >= call.began


def _closest(calls: list[Call], writer: Writer, path: bytes) -> list[Call]:
    """Choose the likeliest of the calls that fit: by the nearest agent, then by name, then by target."""

    def claim(call: Call) -> tuple[int, bool, bool, bool]:
        return -_depth(call, writer), _is_named(call, writer), _is_aimed_at(call, path), bool(call.targets)

    best = max(map(claim, calls), default=None)
    return _innermost([call for call in calls if claim(call) == best])


def _innermost(calls: list[Call]) -> list[Call]:
    """Leave out each call within which another of these is running."""
    enclosing = {(call.turn, call.parent) for call in calls}
    return [call for call in calls if (call.turn, call.name) not in enclosing]
