"""Turns and calls, worked out from an agent's hooks. Hooks keep no state, and any event may go missing."""

import json
import logging
import os
import threading
import time
from contextlib import suppress
from datetime import datetime

import msgspec

from tmfs.agents import lifecycle
from tmfs.errors import TmfsError
from tmfs.ledger.text import redacted, storable
from tmfs.ledger.turns import Call, Outcome, Turn
from tmfs.ledger.workspaces import TrackingMode
from tmfs.protocol.requests import CallInfo, Event, SessionInfo, Transcript
from tmfs.system import processes, stamps
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_TRANSCRIPT_SECONDS = 0.1
_watched_turns: set[int] = set()


def take(project: Project, workspaces: Workspaces, workspace: Workspace, event: Event) -> list[str]:
    """Act on one event, and return any messages. After a prompt they are for the model, else for the user."""
    with workspace.lock:
        if workspace.ledger.record.read().mode is TrackingMode.OFF and event.kind in ("prompt", "call"):
            return []  # beginning a turn would mount it
        return _Session(project, workspaces, workspace, event).take()


def close(workspace: Workspace, timeline: str, why: str) -> bool:
    """End all that a conversation has under way, its subagents' calls too. False if there was nothing."""
    with workspace.lock:
        calls = _running_calls(workspace, timeline)
        turns = [turn.id for turn in workspace.ledger.turns.running_turns() if turn.timeline == timeline]
        for call in calls:
            lifecycle.end_call(workspace, call.stamp, Outcome.ABORTED)
        for turn in turns:
            lifecycle.end_turn(workspace, turn, Outcome.ABORTED, error=why)
    return bool(turns or calls)


def _running_calls(workspace: Workspace, timeline: str) -> list[Call]:
    turns = workspace.ledger.turns
    return [c for c in turns.running_calls() if (turn := turns.turn(c.turn)) and turn.timeline == timeline]


class _Session:
    """The session that an event belongs to, for as long as it takes to act on that event."""

    def __init__(self, project: Project, workspaces: Workspaces, workspace: Workspace, event: Event) -> None:
        self._project = project
        self._workspaces = workspaces
        self._workspace = workspace
        self._event = event
        self._agent = processes.identify(event.pid)
        self._id = storable(event.session)
        known = workspace.ledger.turns.session(self._id)
        if known and known.workspace != workspace.name:  # resumed in a fork
            self._id = f"{workspace.name}:{self._id}"
            known = workspace.ledger.turns.session(self._id)
        self._timeline = known.timeline if known else self._id
        self._worker = event.worker or self._id

    def take(self) -> list[str]:
        workspace, event, turn = self._workspace, self._event, self._running_turn()
        notices: list[str] = []
        if event.kind == "prompt" and not (event.joins and turn):
            turn, notices = self._begin_turn(event.prompt)
        elif event.kind == "call" and event.call:
            turn = self._begin_call(turn or self._turn_for_stray_call(), event.call)
        elif event.kind == "result" and event.call:
            self._end_call(event.call)
        elif event.kind == "idle":
            self._abort(self._calls())
        elif event.kind == "stop" and turn:
            ended = lifecycle.end_turn(
                workspace, turn.id, Outcome(event.outcome), error=event.error, answer=event.mark
            )
            notices = list(filter(None, [lifecycle.gap_warning(workspace, ended)]))
        elif event.kind == "exit" and (turn or self._calls(any_worker=True)):
            close(workspace, self._timeline, "The agent's session ended.")
        if turn and event.transcript and event.kind in ("prompt", "call") and turn.id not in _watched_turns:
            _watched_turns.add(turn.id)
            watch = _InterruptionWatch(workspace, turn.id, event.transcript)
            threading.Thread(target=watch.run, daemon=True).start()
        return notices

    def _running_turn(self) -> Turn | None:
        turns = self._workspace.ledger.turns.running_turns()
        return next((t for t in turns if t.session == self._id and (t.pid, t.started) == self._agent), None)

    def _calls(self, *, any_worker: bool = False) -> list[Call]:
        calls = _running_calls(self._workspace, self._timeline)
        return [c for c in calls if c.pid == self._agent.pid and (any_worker or c.worker == self._worker)]

    def _abort(self, calls: list[Call]) -> None:
        for call in calls:
            lifecycle.end_call(self._workspace, call.stamp, Outcome.ABORTED)

    def _begin_turn(self, prompt: str) -> tuple[Turn, list[str]]:
        info = SessionInfo(self._id, self._event.agent)
        return lifecycle.begin_turn(
            self._project, self._workspaces, self._workspace, info, prompt, self._agent, self._event.mark
        )

    def _turn_for_stray_call(self) -> Turn:
        """Find or begin a turn for a call that arrives outside any.

        That happens when a subagent outlives its turn, and when another hook refuses the agent's stop.
        """
        turns = self._workspace.ledger.turns
        last = turns.turn(turns.position(self._timeline).turn)
        if self._event.worker and last and (last.pid, last.started) == self._agent:
            return last
        turn, notices = self._begin_turn("(continued)")
        for notice in notices:  # they wait for a prompt, where every agent takes them
            turns.add_notice(turn.timeline, notice)
        return turn

    def _begin_call(self, turn: Turn, info: CallInfo) -> Turn:
        running = self._calls()
        if not any(call.name == info.name for call in running):  # or the hooks are installed twice
            self._abort([c for c in running if c.tool == self._event.solitary_tool and c.parent is None])
            name = info.name or f"call_{os.urandom(4).hex()}"
            info = msgspec.structs.replace(info, name=name, worker=self._worker)
            lifecycle.begin_call(
                self._workspace, turn.id, info, self._agent, in_process=self._event.in_process
            )
        return turn

    def _end_call(self, info: CallInfo) -> None:
        workspace, event, calls = self._workspace, self._event, self._calls()
        if info.name:
            calls = [call for call in calls if call.name == info.name]
        else:  # another hook may have rewritten the arguments meanwhile
            calls = [call for call in calls if call.tool == info.tool]
            same = [call for call in calls if call.summary == redacted(info.summary)]
            calls = same or (calls if len(calls) == 1 else [])
        if not calls:
            return
        call = calls[-1]
        job = (
            next((c for c in processes.children(event.pid) if c.pid == event.job), None)
            if event.job
            else None
        )
        stamp = call.stamp
        if job and not workspace.ledger.turns.call_with_stamp(stamps.of_job(*job)):
            stamp = stamps.of_job(*job)
            workspace.ledger.turns.restamp(call.stamp, stamp)
        lifecycle.end_call(workspace, stamp, Outcome(event.outcome), event.error, background=job is not None)


class _InterruptionWatch:
    """Ends a turn that the user interrupts, which would otherwise block undo and claim their own commands."""

    def __init__(self, workspace: Workspace, turn: int, transcript: Transcript) -> None:
        self._workspace = workspace
        self._turn = turn
        self._path = transcript.path
        self._marker = transcript.interruption.encode()
        self._since = time.time()
        self._offset = os.path.getsize(self._path) if os.path.isfile(self._path) else 0

    def run(self) -> None:
        try:
            while (turn := self._workspace.ledger.turns.turn(self._turn)) and turn.outcome is Outcome.RUNNING:
                if any(map(self._interrupts, self._new_lines())):
                    lifecycle.end_turn(
                        self._workspace, turn.id, Outcome.ABORTED, error="The user interrupted it."
                    )
                time.sleep(_TRANSCRIPT_SECONDS)
        except (TmfsError, OSError) as error:
            log.warning("could not watch for an interruption: %s", error)
        finally:
            _watched_turns.discard(self._turn)

    def _new_lines(self) -> list[bytes]:
        if not os.path.isfile(self._path):  # a new session's appears with its first message
            return []
        with open(self._path, "rb") as file:
            file.seek(self._offset)
            lines = [line for line in file if line.endswith(b"\n")]
        self._offset += sum(map(len, lines))
        return lines

    def _interrupts(self, line: bytes) -> bool:
        """Whether a line of the log says that this turn was interrupted.

        Agents write lines late and quote them later, so the time and type are checked as well as the text.
        """
        if self._marker in line:
            with suppress(ValueError, LookupError, TypeError):
                entry = json.loads(line)
                said = datetime.fromisoformat(entry["timestamp"]).timestamp()
                return entry["type"] in ("user", "info") and said >= self._since
        return False
