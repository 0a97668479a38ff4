"""Carrying out the requests that arrive on the socket. All of this runs in worker threads."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from typing import assert_never

import trio

from tmfs.agents import hook_events, lifecycle
from tmfs.commands import parse
from tmfs.commands.callers import Caller
from tmfs.daemon import old_servers
from tmfs.daemon.agent_link import AgentLink
from tmfs.daemon.chores import Chores
from tmfs.daemon.service import Service
from tmfs.errors import TmfsError
from tmfs.ledger.turns import Outcome
from tmfs.protocol import requests
from tmfs.protocol.messages import Announced, CommandResult, TurnBegun, TurnEnded
from tmfs.workspace.workspace import Workspace


class Methods:
    """The methods of the socket, for one client and one workspace."""

    def __init__(self, service: Service, chores: Chores, link: AgentLink, workspace: Workspace) -> None:
        self._service = service
        self._chores = chores
        self._link = link
        self._workspace = workspace

    def call(self, method: object, params: object) -> object:
        request = requests.decode(method, params)
        try:
            return self._carry_out(request)
        except UnicodeEncodeError as error:
            raise TmfsError(
                "BAD_REQUEST", f"{method}: {error.object[:100]!r} is not valid Unicode."
            ) from None

    def _carry_out(self, request: requests.Request) -> object:
        match request:
            case requests.RunCommand():
                return self._command(request)
            case requests.RunSlash():
                with _advising_agent():
                    return self._slash(request)
            case requests.Announce(info):
                return self._announce(info)
            case requests.BeginTurn():
                return self._begin_turn(request)
            case requests.EndTurn():
                return self._end_turn(request)
            case requests.BeginCall():
                return self._begin_call(request)
            case requests.EndCall(stamp, outcome, error, background):
                lifecycle.end_call(self._workspace, stamp, Outcome(outcome), error, background)
            case requests.Hook(event):
                return self._hook(event)
            case requests.Upgrade(insist):
                return old_servers.replace(
                    self._service.project, list(self._service.workspaces), insist=insist
                )
            case _:
                assert_never(request)
        return None

    def _command(self, request: requests.RunCommand) -> CommandResult:
        reply = self._service.run(
            parse.find_command(request.name),
            request.arguments or {},
            self._workspace,
            cwd=request.cwd,
            pid=self._link.process.pid,
            session=request.session,
            caller=Caller.TERMINAL,
        )
        return CommandResult(data=reply.data, text=reply.render(request.color))

    def _slash(self, request: requests.RunSlash) -> CommandResult:
        command = parse.find_command(request.name)
        try:
            arguments = parse.parse_arguments(command, shlex.split(request.line), Caller.AGENT)
        except ValueError as error:
            raise TmfsError(
                "BAD_REQUEST", f"{error}.", 'Quote a word with spaces or quotes: "it\'s here".'
            ) from None
        except parse.Help as text:
            return CommandResult(data={}, text=str(text))
        self._require_live(request.session)
        reply = self._service.run(
            command,
            arguments,
            self._workspace,
            cwd=request.cwd,
            pid=self._link.process.pid,
            session=request.session.id,
            caller=Caller.AGENT,
            logged=request.logged,
        )
        return CommandResult(data=reply.data, text=reply.render(False))

    def _announce(self, session: requests.SessionInfo) -> Announced:
        timeline = lifecycle.register(self._workspace, session).timeline
        if session.host is not None:
            self._link.timelines.setdefault(timeline, set()).add(session.id)
            self._link.can_fork = session.host == "fork"
        return Announced(live=self._workspace.ledger.turns.live_session(timeline))

    def _require_live(self, session: requests.SessionInfo) -> None:
        """A replaced session shows other turns than the conversation has, so nothing may be done from it."""
        live = self._announce(session)["live"]
        if session.host == "fork" and live != session.id:
            raise TmfsError(
                "SESSION_REPLACED",
                "A restore replaced this session, so it no longer shows the turns that are in the files.",
                f"Continue in {live}",
            )

    def _begin_turn(self, request: requests.BeginTurn) -> TurnBegun:
        project, workspaces = self._service.project, self._service.workspaces
        self._require_live(request.session)
        turn, notices = lifecycle.begin_turn(
            project, workspaces, self._workspace, request.session, request.prompt, self._link.process
        )
        trio.from_thread.run_sync(self._chores.turn_began)
        return TurnBegun(turn=turn.id, number=turn.number, notices=notices)

    def _end_turn(self, request: requests.EndTurn) -> TurnEnded:
        turn = lifecycle.end_turn(
            self._workspace,
            request.turn,
            Outcome(request.outcome),
            request.anchor,
            request.error,
            question=request.question,
            answer=request.answer,
        )
        trio.from_thread.run_sync(self._chores.turn_ended, self._workspace)
        return TurnEnded(gap=turn.gap if turn else None, warning=lifecycle.gap_warning(self._workspace, turn))

    def _begin_call(self, request: requests.BeginCall) -> str:
        stamp = lifecycle.begin_call(
            self._workspace,
            request.turn,
            request.call,
            self._link.process,
            request.checkpoint,
            request.in_process,
        )
        trio.from_thread.run_sync(self._chores.turn_began)
        return stamp

    def _hook(self, event: requests.Event) -> list[str]:
        notices = hook_events.take(self._service.project, self._service.workspaces, self._workspace, event)
        if event.kind in ("prompt", "call"):
            trio.from_thread.run_sync(self._chores.turn_began)
        elif event.kind in ("stop", "exit"):
            trio.from_thread.run_sync(self._chores.turn_ended, self._workspace)
        return notices


@contextmanager
def _advising_agent() -> Iterator[None]:
    """Most refusals are raised where the caller is not known, so they spell their advice for a terminal."""
    try:
        yield
    except TmfsError as error:
        respelled = {part: Caller.AGENT.respell(getattr(error, part)) for part in ("cause", "hint")}
        raise TmfsError.from_json(error.to_json() | respelled) from None
