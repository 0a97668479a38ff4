"""What can be asked over the socket. Each method runs in a worker thread."""

from __future__ import annotations

import functools
import inspect
import shlex
import typing
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

import msgspec
import trio

from tmfs.agents import hook_events, lifecycle
from tmfs.agents.lifecycle import CallInfo, Number, PathText, SessionInfo
from tmfs.commands import parse
from tmfs.commands.callers import Caller
from tmfs.commands.context import Context
from tmfs.commands.spec import Command
from tmfs.commands.table import agent_commands
from tmfs.errors import TmfsError
from tmfs.ledger import turns
from tmfs.workspace.workspace import Workspace

if TYPE_CHECKING:
    from tmfs.daemon.orchestrator import Orchestrator
    from tmfs.daemon.peer import Peer

_METHODS = ("command", "slash", "announce", "begin_turn", "end_turn", "begin_call", "end_call", "hook")

Outcome = Literal["success", "failed", "aborted"]


class Methods:
    def __init__(self, orchestrator: Orchestrator, peer: Peer, workspace: Workspace) -> None:
        self._orchestrator = orchestrator
        self._peer = peer
        self._workspace = workspace

    def call(self, name: object, params: object) -> Any:
        if not isinstance(name, str) or name not in _METHODS:
            raise TmfsError(
                "BAD_REQUEST", f"There is no method {name!r}.", f"The methods are {', '.join(_METHODS)}."
            )
        try:
            checked = msgspec.convert(params, _parameters(getattr(Methods, name)))
        except (msgspec.ValidationError, UnicodeError) as error:
            raise TmfsError("BAD_REQUEST", f"{name}: {error}.") from None
        try:
            return getattr(self, name)(**msgspec.structs.asdict(checked))
        except UnicodeEncodeError as error:
            raise TmfsError("BAD_REQUEST", f"{name}: {error.object[:100]!r} is not valid Unicode.") from None

    def command(
        self,
        name: str,
        cwd: PathText,
        arguments: dict[str, Any] | None = None,
        session: str | None = None,
        color: bool = False,
    ) -> dict[str, Any]:
        """A command of the table, with its arguments by name."""
        command = parse.find_command(name)
        if command.local:
            raise TmfsError("BAD_REQUEST", f"`{name}` runs in a terminal only.")
        parse.check_arguments(command, arguments or {})
        return self._run(command, arguments or {}, self._context(cwd, session, Caller.TERMINAL), color)

    def slash(self, name: str, line: str, cwd: PathText, session: SessionInfo) -> dict[str, Any]:
        """A command as it was typed inside an agent."""
        command = parse.find_command(name)
        if command not in agent_commands():
            raise TmfsError("BAD_REQUEST", f"`{name}` runs in a terminal only.")
        try:
            arguments = parse.parse_arguments(command, shlex.split(line), Caller.AGENT)
        except ValueError as error:
            raise TmfsError(
                "BAD_REQUEST", f"{error}.", 'Quote a word with spaces or quotes: "it\'s here".'
            ) from None
        except parse.Help as text:
            return {"data": {}, "text": str(text)}
        parse.check_arguments(command, arguments)
        self.announce(session)
        return self._run(command, arguments, self._context(cwd, session.id, Caller.AGENT), False)

    def _context(self, cwd: str, session: str | None, caller: Caller) -> Context:
        return Context(self._workspace, self._orchestrator, cwd, self._peer.process.pid, session, caller)

    def _run(
        self, command: Command, arguments: dict[str, Any], context: Context, color: bool
    ) -> dict[str, Any]:
        reply = command.load()(context, **arguments)
        return {"data": reply.data, "text": reply.render(color)}

    def announce(self, session: SessionInfo) -> None:
        """An agent that can be asked to hold or fork its sessions says that it has this one."""
        timeline = lifecycle.register(self._workspace, session).timeline
        if session.host is not None:
            self._peer.timelines.setdefault(timeline, set()).add(session.id)
            self._peer.can_fork = session.host == "fork"

    def begin_turn(self, session: SessionInfo, prompt: str = "") -> dict[str, Any]:
        turn, notices = lifecycle.begin_turn(
            self._orchestrator.project,
            self._orchestrator.workspaces,
            self._workspace,
            session,
            prompt,
            self._peer.process,
        )
        self.announce(session)
        trio.from_thread.run_sync(self._orchestrator.turn_began)
        return {"turn": turn.id, "number": turn.number, "notices": notices}

    def end_turn(
        self,
        turn: Number,
        outcome: Outcome,
        anchor: Number | None = None,
        error: str | None = None,
        question: str | None = None,
        answer: str | None = None,
    ) -> None:
        lifecycle.end_turn(
            self._workspace, turn, turns.Outcome(outcome), anchor, error, question=question, answer=answer
        )
        trio.from_thread.run_sync(self._orchestrator.turn_ended, self._workspace)

    def begin_call(
        self, turn: Number, call: CallInfo, checkpoint: bool = True, in_process: bool = False
    ) -> str:
        """With `in_process`, what the caller's own process writes meanwhile is the call's too."""
        stamp = lifecycle.begin_call(self._workspace, turn, call, self._peer.process, checkpoint, in_process)
        trio.from_thread.run_sync(self._orchestrator.turn_began)
        return stamp

    def end_call(
        self, stamp: str, outcome: Outcome, error: str | None = None, background: bool = False
    ) -> None:
        lifecycle.end_call(self._workspace, stamp, turns.Outcome(outcome), error, background)

    def hook(self, event: hook_events.Event) -> list[str]:
        """An event of an agent that reports through short-lived hooks. Returns what to tell its model."""
        notices = hook_events.take(
            self._orchestrator.project, self._orchestrator.workspaces, self._workspace, event
        )
        if event.kind in ("prompt", "call"):
            trio.from_thread.run_sync(self._orchestrator.turn_began)
        elif event.kind in ("stop", "exit"):
            trio.from_thread.run_sync(self._orchestrator.turn_ended, self._workspace)
        return notices


@functools.cache
def _parameters(method: Callable[..., Any]) -> Any:
    """A type that checks JSON against a method's signature."""
    hints = typing.get_type_hints(method, include_extras=True)
    fields = [
        (name, hints[name])
        if parameter.default is parameter.empty
        else (name, hints[name], parameter.default)
        for name, parameter in list(inspect.signature(method).parameters.items())[1:]
    ]
    return msgspec.defstruct(method.__name__, fields, forbid_unknown_fields=True)
