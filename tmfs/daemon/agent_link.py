"""Asking a connected agent to hold or fork its sessions."""

import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import trio

from tmfs.errors import TmfsError
from tmfs.ledger.turns import Position
from tmfs.protocol.versions import FIRST_PROTOCOL
from tmfs.system.processes import Process
from tmfs.workspace.workspace import Workspace

_ANSWER_SECONDS = 120


class Move(NamedTuple):
    """Why a session was made: to take over from `left`, or to go on beside it in a fork."""

    left: str
    replaced: bool


class AgentLink:
    """The half of a connection on which the orchestrator asks and the client answers."""

    def __init__(self, process: Process, send: Callable[[dict[str, Any]], Awaitable[None]]) -> None:
        self.process = process
        # The conversations that this agent holds, each with the sessions of it that the agent has announced.
        self.timelines: dict[str, set[str]] = {}
        self.can_fork = False
        self.protocol = FIRST_PROTOCOL
        # The sessions that it has forked for a command that is still running, by their ids.
        self.moves: dict[str, Move] = {}
        self._send = send
        self._serial = itertools.count(1)
        self._awaited: dict[int, trio.MemorySendChannel[dict[str, Any]]] = {}
        self._closed = False

    def ask(self, method: str, **params: object) -> Any:
        """Have the agent do something, and return its result. Call this from a worker thread."""
        return trio.from_thread.run(self._ask, method, params)

    def tell(self, method: str, **params: object) -> None:
        """Like `ask`, for news that needs no answer."""
        trio.from_thread.run(self._send, {"method": method, "params": params})

    async def _ask(self, method: str, params: dict[str, object]) -> Any:
        id, (sender, receiver) = next(self._serial), trio.open_memory_channel[dict[str, Any]](1)
        self._awaited[id] = sender
        with suppress(trio.EndOfChannel), trio.move_on_after(0 if self._closed else _ANSWER_SECONDS):
            await self._send({"id": id, "method": method, "params": params})
            reply = await receiver.receive()
            if "error" in reply:
                raise TmfsError.from_json(reply["error"])
            return reply.get("result")
        raise TmfsError("HOST_UNAVAILABLE", "The agent stopped answering. Nothing was changed.", "Try again.")

    def take_reply(self, message: dict[str, Any]) -> None:
        if isinstance(message.get("id"), int) and (channel := self._awaited.pop(message["id"], None)):
            channel.send_nowait(message)

    def close(self) -> None:
        self._closed = True
        self.timelines.clear()
        for channel in self._awaited.values():
            channel.close()


class Conversation:
    """One conversation, reached through the agent that holds it. Commands know it as a `Host`."""

    def __init__(self, link: AgentLink, timeline: str, workspace: Workspace) -> None:
        self._link = link
        self._timeline = timeline
        self._workspace = workspace
        self._turns = workspace.ledger.turns
        self._sessions = link.timelines.get(timeline, set())
        self.pid = link.process.pid
        self.can_fork = link.can_fork

    @contextmanager
    def hold(self) -> Iterator[None]:
        token = self._link.ask("hold", sessions=sorted(self._sessions))
        try:
            yield
        finally:
            with suppress(TmfsError):  # A hold also ends with its connection.
                self._link.ask("release", token=token)

    def show(self, text: str) -> None:
        if self.can_fork and self._link.protocol > FIRST_PROTOCOL:
            self._link.tell("show", session=self._turns.live_session(self._timeline), text=text)

    def expect_stopped(self, stamps: list[str]) -> None:
        if self._link.protocol > FIRST_PROTOCOL:
            self._link.ask("expect_stopped", stamps=stamps)

    def _lacks_end(self, position: Position) -> bool:
        """Tell whether the agent was stopped in the position's turn, so that its anchor is still that turn's start."""
        turn = self._turns.turn(position.turn)
        if turn is None or turn.closing is None or position.anchor != turn.anchor:
            return False
        return self._turns.position(turn.timeline, turn.closing).anchor == turn.anchor

    def fork(self, position: Position, cwd: str | None = None) -> str:
        session = position.session
        live = self._turns.live_session(self._timeline)
        # The plugin of the first release can only be pointed at a session that it has announced.
        like = live if live in self._sessions or self._link.protocol > FIRST_PROTOCOL else min(self._sessions)
        child = self._link.ask(
            "fork",
            session=session,
            anchor=position.anchor,
            finish=self._lacks_end(position),
            like=like,
            cwd=cwd,
        )
        if not isinstance(child, str) or not child:
            raise TmfsError(
                "WORKSPACE_HOST_INVALID_RESULT", "The agent's fork gave no session. Nothing was changed."
            )
        self._link.moves[child] = Move(live, replaced=cwd is None)
        if cwd is None:
            self._sessions.add(child)
            if (source := self._turns.session(session)) and source.workspace != self._workspace.name:
                # The log now ends before the fork, and so before the model was told of it.
                self._turns.add_notice(
                    self._timeline,
                    f"This conversation was forked with tmfs, and the project is now in {self._workspace.path}. "
                    "Paths above are the original's: use the new path, and read files again before editing.",
                )
        return child
