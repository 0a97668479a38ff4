"""Telling the other mounted projects about this one's turns, and asking what those wrote there."""

import logging
import threading
import time
from collections.abc import Iterable
from contextlib import closing
from typing import Any

import msgspec

from tmfs.capture.guests import GUEST, Visit
from tmfs.errors import TmfsError
from tmfs.ledger.text import redacted
from tmfs.ledger.turns import Turn
from tmfs.protocol import versions
from tmfs.state import MAIN, State, state_home
from tmfs.system import mounts, processes
from tmfs.system.channel import Channel
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)

# A neighbour that is busy gets the message later. Turns here do not wait for it any longer than this.
_TELLING_SECONDS = 1
_ASKING_SECONDS = 10
# DSH's one process also runs the user's terminals, so being below it shows nothing.
_NOT_ANNOUNCED = (GUEST, "dsh")


class Announcer:
    """Keeps the neighbours up to date with the turns that run in a project's own directory."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._visits: dict[int, Visit] = {}

    def update(self) -> None:
        turns, state = self._workspace.ledger.turns, self._workspace.state
        with self._lock:
            running = [
                turn
                for turn in turns.running_turns()
                if (session := turns.session(turn.session)) and session.agent not in _NOT_ANNOUNCED
            ]
            if {turn.id for turn in running} == self._visits.keys():
                return
            self._visits = {turn.id: self._visits.get(turn.id) or self._visit(turn) for turn in running}
            visits = msgspec.json.encode(list(self._visits.values())).decode()
        _ask_all(state, "visit", {"project": state.project, "visits": visits}, _TELLING_SECONDS)

    def _visit(self, turn: Turn) -> Visit:
        key, home = _key(self._workspace.state, turn.id), self._workspace.path
        now = time.time(), processes.ticks_since_boot()
        return Visit(key, turn.session, turn.number, redacted(home), turn.pid, turn.started, *now)


def written_by(state: State, turns: Iterable[int]) -> dict[str, str]:
    """The other projects that still have writes of these turns, each with the command that takes them out."""
    keys = [_key(state, turn) for turn in turns]
    replies = _ask_all(state, "visited", {"keys": keys}, _ASKING_SECONDS) if keys else []
    return {reply["path"]: reply["command"] for reply in replies if reply["command"]}


def _key(state: State, turn: int) -> str:
    return f"{state.project}:{turn}"


def _ask_all(own: State, name: str, arguments: dict[str, Any], seconds: float) -> list[Any]:
    """Run a command in each other mounted project whose orchestrator is running. None is started for it."""
    replies: list[Any] = []

    def ask(project: str) -> None:
        params = {"name": name, "arguments": arguments, "cwd": "/"}
        request = {"id": 1, "protocol": versions.CLIENT_PROTOCOL, "method": "command", "params": params}
        try:
            with closing(Channel(State(f"{state_home()}/{project}").socket)) as channel:
                channel.send(request | {"workspace": MAIN})
                while "progress" in (message := channel.receive()):
                    pass
            if "error" in message:
                raise TmfsError.from_json(message["error"])
            replies.append(message["result"]["data"])
        except (OSError, TmfsError) as error:
            log.info("the project %s did not take `%s`: %s", project, name, repr(error))

    others = {mount.project for mount in mounts.tmfs_mounts() if mount.workspace == MAIN} - {own.project}
    threads = [
        threading.Thread(target=ask, args=(project,), daemon=True)
        for project in others
        if State(f"{state_home()}/{project}").exists()
    ]
    for thread in threads:
        thread.start()
    deadline = time.monotonic() + seconds
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return list(replies)
