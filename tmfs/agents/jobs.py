"""Finding and stopping the processes that tool calls have left running.

A process is a call's only if it shows so as a writer would: by the call's stamp or name, in its own environment or an
ancestor's, or by descending from the call's recorded job. Nothing is stopped on a guess.
"""

import os
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from tmfs.capture.attribution import stamps_of
from tmfs.fs.writers import Writers
from tmfs.ledger.events import Writer
from tmfs.ledger.turns import Call, Turns
from tmfs.system import processes, stamps
from tmfs.system.processes import Process

_GRACE_SECONDS = 2


class Job(NamedTuple):
    """The running processes of one tool call."""

    call: Call
    processes: list[Process]


def find(turns: Turns, calls: list[Call], spared: Iterable[int] = ()) -> list[Job]:
    """Return what still runs of `calls`.

    A call's processes are left alone if one of `spared`, or an agent that is in a turn, is or runs below one of
    them. That is so when a turn has started the terminal that the user is typing in, or a server that agents share.
    """
    if not calls:
        return []
    writers, earliest = Writers(), min(call.began for call in calls)
    found: dict[int, list[Process]] = {call.id: [] for call in calls}
    for process in map(processes.identify, processes.all_pids()):
        if process.started >= earliest and processes.is_running(process):
            owner = _owner(turns, writers.of_process(process.pid))
            if owner and owner.id in found:
                found[owner.id].append(process)
    needed = (*spared, *(turn.pid for turn in turns.running_turns()))
    in_use = {ancestor for pid in needed for ancestor in writers.of_process(pid).lineage}
    return [
        Job(call, found[call.id]) for call in calls if found[call.id] and in_use.isdisjoint(found[call.id])
    ]


def _owner(turns: Turns, writer: Writer) -> Call | None:
    """Of the calls that a process has a mark of, the newest is the innermost."""
    if stamps.OWN_STAMP in writer.stamps:
        return None
    marked = list(filter(None, map(turns.call_with_stamp, stamps_of(writer))))
    if (writer.session_hint or "").startswith(stamps.CALL_HINT_PREFIX):
        marked += turns.calls_named(str(writer.session_hint).removeprefix(stamps.CALL_HINT_PREFIX))
    return max(marked, default=None)


def stop(turns: Turns, jobs: list[Job]) -> list[Job]:
    """Ask the jobs to end, then kill what is left and whatever it has started meanwhile. Return the survivors."""
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGKILL):
        running = [process for job in jobs for process in job.processes]
        for process in filter(processes.is_running, running):
            # What has ended needs no signal. What `sudo` started takes none, and is among the survivors.
            with suppress(ProcessLookupError, PermissionError):
                os.kill(process.pid, number)
        deadline = time.monotonic() + _GRACE_SECONDS
        while any(map(processes.is_running, running)) and time.monotonic() < deadline:
            time.sleep(0.01)
        if not (jobs := find(turns, [job.call for job in jobs])):
            break
    return jobs
