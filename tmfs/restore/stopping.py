"""The background jobs of the work that a restore takes out. Left running, they would write it back."""

from collections.abc import Iterable

from tmfs.agents import jobs
from tmfs.agents.authors import shorten
from tmfs.agents.jobs import Job
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.restores import RestoreCommand
from tmfs.ledger.turns import Call
from tmfs.restore.planner.work import SinceCheckpoint, Turns
from tmfs.restore.selection import Selection

_LONGEST_COMMAND = 80
_MOST_PIDS = 4


def doomed(ledger: Ledger, selection: Selection, spared: Iterable[int]) -> list[Job]:
    """Return the jobs that the restore would stop. One that takes out only some paths leaves the work going on."""
    if selection.paths or selection.command is RestoreCommand.FINISH:
        return []
    return jobs.find(ledger.turns, _undone_calls(ledger, selection), spared)


def _undone_calls(ledger: Ledger, selection: Selection) -> list[Call]:
    match selection.work:
        case Turns(turns, calls):
            every = (call for turn in sorted(turns) for call in ledger.turns.calls_of(turn))
            return [call for call in every if calls is None or call.id in calls]
        case SinceCheckpoint() if selection.timeline:
            # A checkpoint within a turn keeps the calls before it, and only a call's own checkpoint says which.
            target = selection.base
            return [
                call
                for turn in reversed(list(ledger.turns.undoable(selection.timeline)))
                for call in ledger.turns.calls_of(turn.id)
                if turn.opening >= target.id
                or (turn.id == target.turn and target.call is not None and call.id >= target.call)
            ]
    return []


def describe(ledger: Ledger, job: Job) -> str:
    turn, pids = ledger.turns.turn(job.call.turn), [str(process.pid) for process in job.processes]
    named = ", ".join(pids[:_MOST_PIDS]) + (", …" if len(pids) > _MOST_PIDS else "")
    command = shorten(job.call.summary or job.call.tool, _LONGEST_COMMAND)
    return f"the background job of turn {turn and turn.number}: {command} (pid {named})"


def stop(ledger: Ledger, found: list[Job]) -> list[str]:
    """Stop the jobs, and return a sentence about each."""
    survivors = {job.call.id for job in jobs.stop(ledger.turns, found)}
    return [
        f"{'Could not stop' if job.call.id in survivors else 'Stopped'} {describe(ledger, job)}"
        for job in found
    ]
