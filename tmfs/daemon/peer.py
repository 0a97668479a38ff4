"""One connection: JSON lines, with requests going both ways."""

from __future__ import annotations

import itertools
import json
import os
import socket
import struct
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

import trio

from tmfs import __version__
from tmfs.daemon.failures import reporting
from tmfs.daemon.methods import Methods
from tmfs.errors import TmfsError
from tmfs.state import MAIN
from tmfs.system import processes, streams

if TYPE_CHECKING:
    from tmfs.daemon.orchestrator import Orchestrator


_LONGEST_LINE = 8 << 20
_HOST_SECONDS = 120
_GONE = (trio.BrokenResourceError, trio.ClosedResourceError)


class Peer:
    def __init__(self, orchestrator: Orchestrator, stream: trio.SocketStream) -> None:
        self._orchestrator = orchestrator
        self._stream = stream
        self._sending = trio.Lock()
        self._token = trio.lowlevel.current_trio_token()
        self._serial = itertools.count(1)
        self._awaited: dict[int, trio.MemorySendChannel[dict[str, Any]]] = {}
        self._closed = False
        self.has_asked = False
        self.process = processes.identify(_peer_pid(stream))
        # The conversations that this peer holds, with the sessions of each that it has shown.
        self.timelines: dict[str, set[str]] = {}
        self.can_fork = False

    async def serve(self) -> None:
        await self._send({"pid": os.getpid(), "version": __version__})
        async with trio.open_nursery() as nursery:
            try:
                async for line in streams.lines(self._stream, _LONGEST_LINE):
                    await self._receive(line, nursery)
            except streams.LineTooLong:
                await self._refuse(None, f"A message has at most {_LONGEST_LINE} bytes.")
            except _GONE:
                pass
            finally:
                self._closed = True
                self.timelines.clear()
                for channel in self._awaited.values():
                    channel.close()

    async def _receive(self, line: bytes, nursery: trio.Nursery) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            await self._refuse(None, "Each line must be one JSON object.")
        elif "method" in message:
            self.has_asked = True
            nursery.start_soon(self._answer, message)
        elif isinstance(message.get("id"), int) and (channel := self._awaited.pop(message["id"], None)):
            channel.send_nowait(message)

    async def _refuse(self, id: object, cause: str) -> None:
        await self._send({"id": id, "error": TmfsError("BAD_REQUEST", cause).to_json()})

    async def _answer(self, request: dict[str, Any]) -> None:
        with self._orchestrator.answering():
            reply = await trio.to_thread.run_sync(self._run, request)
            await self._send({"id": request.get("id"), **reply})

    def _run(self, request: dict[str, Any]) -> dict[str, Any]:
        project = self._orchestrator.project
        project.progress_listeners.append(self._report_progress)
        try:
            with reporting(project.state, str(request["method"])):
                project.follow_settings()
                workspace = self._orchestrator.workspace(str(request.get("workspace", MAIN)))
                methods = Methods(self._orchestrator, self, workspace)
                return {"result": methods.call(request["method"], request.get("params", {}))}
        except TmfsError as error:
            return {"error": error.to_json()}
        finally:
            project.progress_listeners.remove(self._report_progress)

    def _report_progress(self, count: int) -> None:
        # Not awaited: a client that has stopped reading must not hold up a checkpoint.
        self._token.run_sync_soon(trio.lowlevel.spawn_system_task, self._send, {"progress": count})

    async def _send(self, message: dict[str, Any]) -> None:
        with suppress(*_GONE):
            async with self._sending:
                await self._stream.send_all(json.dumps(message).encode() + b"\n")

    def ask(self, method: str, **params: object) -> Any:
        """From a worker thread, have the agent at the other end do something."""
        return trio.from_thread.run(self._ask, method, params)

    async def _ask(self, method: str, params: dict[str, object]) -> Any:
        id, (sender, receiver) = next(self._serial), trio.open_memory_channel[dict[str, Any]](1)
        self._awaited[id] = sender
        with suppress(trio.EndOfChannel), trio.move_on_after(0 if self._closed else _HOST_SECONDS):
            await self._send({"id": id, "method": method, "params": params})
            reply = await receiver.receive()
            if "error" in reply:
                raise TmfsError.from_json(reply["error"])
            return reply.get("result")
        raise TmfsError("HOST_UNAVAILABLE", "The agent stopped answering. Nothing was changed.", "Try again.")


class Conversation:
    """A timeline, reached through the peer that holds it."""

    def __init__(self, peer: Peer, timeline: str) -> None:
        self._peer = peer
        self._sessions = peer.timelines.get(timeline, set())
        self.pid = peer.process.pid
        self.can_fork = peer.can_fork

    @contextmanager
    def hold(self) -> Iterator[None]:
        token = self._peer.ask("hold", sessions=sorted(self._sessions))
        try:
            yield
        finally:
            with suppress(TmfsError):  # a hold also ends with its connection
                self._peer.ask("release", token=token)

    def fork(self, session: str, anchor: int | None, cwd: str | None = None) -> str:
        child = self._peer.ask("fork", session=session, anchor=anchor, like=min(self._sessions), cwd=cwd)
        if not isinstance(child, str) or not child:
            raise TmfsError(
                "WORKSPACE_HOST_INVALID_RESULT", "The agent's fork gave no session. Nothing was changed."
            )
        if cwd is None:
            self._sessions.add(child)
        return child


def _peer_pid(stream: trio.SocketStream) -> int:
    if hasattr(socket, "SO_PEERCRED"):
        return int(struct.unpack("3i", stream.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return int(stream.getsockopt(0, 2))  # SOL_LOCAL, LOCAL_PEERPID on macOS
