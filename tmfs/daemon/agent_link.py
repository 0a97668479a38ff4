"""Asking a connected agent to hold or fork its sessions."""

import itertools
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import trio

from tmfs.errors import TmfsError
from tmfs.system.processes import Process

_ANSWER_SECONDS = 120


class AgentLink:
    """The half of a connection on which the orchestrator asks and the client answers."""

    def __init__(self, process: Process, send: Callable[[dict[str, Any]], Awaitable[None]]) -> None:
        self.process = process
        # The conversations that this agent holds, each with the sessions of it that the agent has announced.
        self.timelines: dict[str, set[str]] = {}
        self.can_fork = False
        self._send = send
        self._serial = itertools.count(1)
        self._awaited: dict[int, trio.MemorySendChannel[dict[str, Any]]] = {}
        self._closed = False

    def ask(self, method: str, **params: object) -> Any:
        """Have the agent do something, and return its result. Call this from a worker thread."""
        return trio.from_thread.run(self._ask, method, params)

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

    def __init__(self, link: AgentLink, timeline: str) -> None:
        self._link = link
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

    def fork(self, session: str, anchor: int | None, cwd: str | None = None) -> str:
        child = self._link.ask("fork", session=session, anchor=anchor, like=min(self._sessions), cwd=cwd)
        if not isinstance(child, str) or not child:
            raise TmfsError(
                "WORKSPACE_HOST_INVALID_RESULT", "The agent's fork gave no session. Nothing was changed."
            )
        if cwd is None:
            self._sessions.add(child)
        return child
