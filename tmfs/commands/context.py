"""What a handler is given: the workspace, the caller's place in it, and a way to reach live agents."""

import os
from typing import NamedTuple, Protocol

from tmfs.agents.hosts import Host
from tmfs.commands.callers import Caller
from tmfs.errors import TmfsError
from tmfs.ledger.ledger import Ledger
from tmfs.ledger.text import storable
from tmfs.ledger.turns import Session
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces
from tmfs.workspace.workspace import Workspace


class Orchestrator(Protocol):
    """What handlers need from the process that runs them."""

    @property
    def dashboard(self) -> str | None: ...

    @property
    def project(self) -> Project: ...

    @property
    def workspaces(self) -> Workspaces: ...

    @property
    def opener_environment(self) -> dict[str, str]: ...

    def host_of(self, timeline: str) -> Host | None: ...
    def stop_when_answered(self) -> None: ...


class Context(NamedTuple):
    """The first argument of every handler: where the command runs, and who asked for it."""

    workspace: Workspace
    orchestrator: Orchestrator
    cwd: str
    # The process that asked.
    pid: int
    session_name: str | None = None
    caller: Caller = Caller.TERMINAL
    # The output goes into an agent's log, which the agent may send to its model's provider.
    logged: bool = False

    def spell(self, line: str) -> str:
        """Turn a line such as "undo 2" into what this caller has to type."""
        return self.caller.spell(line)

    @property
    def project(self) -> Project:
        return self.orchestrator.project

    @property
    def workspaces(self) -> Workspaces:
        return self.orchestrator.workspaces

    @property
    def ledger(self) -> Ledger:
        return self.workspace.ledger

    def path(self, given: str) -> bytes:
        path = self.workspace.relative(os.path.expanduser(given), self.cwd) if "\0" not in given else None
        if path is None:
            raise TmfsError(
                "PATH_OUTSIDE_WORKSPACE",
                f"{given!r} is outside the workspace {self.workspace.path}.",
                "Give a path inside it.",
                [given],
            )
        return path

    def typed_path(self, path: bytes) -> str:
        """How this caller would give a path of the workspace as an argument."""
        here = self.workspace.relative(".", self.cwd)
        if here is None:
            return os.path.join(self.workspace.path, os.fsdecode(path))
        typed = os.fsdecode(os.path.relpath(b"/" + path, b"/" + here))
        return f"./{typed}" if typed.startswith(("-", "~")) else typed

    def outside_path(self, given: str) -> str:
        """An absolute path, which need not be in the workspace."""
        if "\0" in given or not given:
            raise TmfsError("BAD_REQUEST", f"{given!r} is not a path.", "Check the argument.")
        return os.path.normpath(os.path.join(self.cwd, os.path.expanduser(given)))

    def session(self, *, changes_files: bool = False) -> Session | None:
        """The session that was named, or else the one last active."""
        sessions = self.workspace.ledger.turns.sessions()
        if self.session_name is not None:
            return self._named(sessions, storable(self.session_name.strip()))
        turns = self.workspace.ledger.turns
        sessions = [s for s in sessions if turns.has_turns(s.timeline)]
        if changes_files:
            running = {turn.timeline for turn in turns.running_turns()}
            timelines = dict.fromkeys(session.timeline for session in sessions)
            live = [t for t in timelines if t in running or self.orchestrator.host_of(t)]
            if len(live) > 1:
                names = ", ".join(turns.position(timeline).session for timeline in live)
                raise TmfsError(
                    "SESSION_AMBIGUOUS",
                    f"Several sessions are live here: {names}.",
                    "Choose one with --session.",
                )
        return next(iter(sessions), None)

    def _named(self, sessions: list[Session], name: str) -> Session:
        exact = [session for session in sessions if session.id == name]
        found = exact or [
            s
            for s in sessions
            if name and s.id.removeprefix("session-").startswith(name.removeprefix("session-"))
        ]
        if len({session.timeline for session in found}) != 1:
            known = ", ".join(session.id for session in sessions[:5]) or "none yet"
            raise TmfsError(
                "SESSION_NOT_FOUND",
                f"{name!r} names {'several sessions' if found else 'no session'} in this workspace.",
                f"The latest are: {known}.",
            )
        return found[0]
