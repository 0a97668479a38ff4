"""What the socket and the dashboard share: the open project, the connected agents, and running commands."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any

import trio

from tmfs.agents import authors
from tmfs.agents.hosts import Host
from tmfs.agents.neighbours import Announcer
from tmfs.commands.callers import Caller
from tmfs.commands.context import Context
from tmfs.commands.dispatch import dispatch
from tmfs.commands.render.text import Reply
from tmfs.commands.spec import Command
from tmfs.daemon.agent_link import AgentLink, Conversation
from tmfs.daemon.failures import reporting
from tmfs.errors import TmfsError
from tmfs.protocol.versions import FIRST_PROTOCOL
from tmfs.system import processes, stamps
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces
from tmfs.workspace.signs import Signs
from tmfs.workspace.workspace import Workspace

_AGENTS_MARKS = (
    stamps.RUN_VARIABLE,
    stamps.DSH_VARIABLE,
    stamps.DSH_SESSION_VARIABLE,
    stamps.CODEX_CALL_VARIABLE,
)


class Service:
    """The orchestrator as a request sees it. Commands know it as their context's `orchestrator`."""

    def __init__(self, project: Project, workspaces: Workspaces, dashboard: Callable[[], str | None]) -> None:
        self.project = project
        self.workspaces = workspaces
        self._dashboard = dashboard
        self._announcer = Announcer(workspaces.main)
        self._signs = Signs(workspaces.main)
        self._signs.update()
        # There is one for each open connection, the newest last.
        self.links: list[AgentLink] = []
        # No new connection is served once `stopping` is set, and the process exits once `done` is.
        self.stopping = False
        self.done = trio.Event()
        # That of the user's process that last got the dashboard's address. A browser has none to lend to Git.
        self.opener_environment: dict[str, str] = {}
        self._answering = 0
        self._activity = trio.Event()

    @property
    def dashboard(self) -> str | None:
        return self._dashboard()

    def workspace(self, name: str) -> Workspace:
        return self.workspaces.find(name)

    def host_of(self, timeline: str) -> Host | None:
        link = next((link for link in reversed(self.links) if timeline in link.timelines), None)
        first = link and self.project.ledger.turns.session(timeline)
        return Conversation(link, timeline, self.workspace(first.workspace)) if link and first else None

    @contextmanager
    def working_on(self, name: str, what: str) -> Iterator[Workspace]:
        """Yield a workspace to a worker thread, with fresh settings. Any failure leaves as a TmfsError."""
        with reporting(self.project.state, what):
            self.project.follow_settings()
            try:
                yield self.workspace(name)
            finally:
                self._signs.update()
                self._announcer.update()

    def run(
        self,
        command: Command,
        arguments: dict[str, Any],
        workspace: Workspace,
        *,
        cwd: str,
        pid: int,
        session: str | None,
        caller: Caller,
        logged: bool = False,
    ) -> Reply[dict[str, Any]]:
        """Run a command for any interface. Call this within `working_on`."""
        if command.local or (caller is Caller.AGENT and not command.is_offered_by_agents):
            raise TmfsError("BAD_REQUEST", f"`{command.name}` runs in a terminal only.")
        context, before = Context(workspace, self, cwd, pid, session, caller, logged), set(self.workspaces)
        with authors.naming_programs_only() if logged else nullcontext():
            reply: Reply[dict[str, Any]] = dispatch(command, context, arguments)
        if caller is not Caller.HTTP and reply.data.get("dashboard"):
            environment = processes.environment(pid)
            if environment.keys().isdisjoint(_AGENTS_MARKS):
                self.opener_environment = environment
        self._tell_agents(reply, dropped=not before <= set(self.workspaces))
        return reply

    def _tell_agents(self, reply: Reply[dict[str, Any]], *, dropped: bool) -> None:
        """Agents hear of a move only when it has been committed, so that they never follow one that is rolled back."""
        session = reply.data.get("session") if reply.data.get("forked") else None
        for link in [link for link in self.links if link.can_fork and link.protocol > FIRST_PROTOCOL]:
            if session and (move := link.moves.pop(session, None)):
                link.tell(
                    "moved", session=session, text=Caller.AGENT.respell(reply.render(False)), **move._asdict()
                )
            if dropped:
                link.tell("forks_dropped")

    @contextmanager
    def answering(self) -> Iterator[None]:
        """Keep the process alive until a request has had its reply."""
        self._answering += 1
        try:
            yield
        finally:
            self._answering -= 1
            self.note_activity()
            if self.stopping and not self._answering:
                self.done.set()

    def stop_when_answered(self) -> None:
        self.stopping = True
        self.stop_listening()

    def stop_listening(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self.project.state.socket)

    def next_activity(self) -> trio.Event:
        """Return an event that is set when the history may next have changed."""
        return self._activity

    def note_activity(self) -> None:
        self._activity.set()
        self._activity = trio.Event()
