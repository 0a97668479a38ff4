"""One connection to the orchestrator's socket: JSON lines, with requests going both ways."""

import functools
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import trio

from tmfs import __version__
from tmfs.daemon import old_servers
from tmfs.daemon.agent_link import AgentLink
from tmfs.daemon.chores import Chores
from tmfs.daemon.methods import Methods
from tmfs.daemon.service import Service
from tmfs.errors import TmfsError
from tmfs.protocol import versions
from tmfs.protocol.messages import Greeting
from tmfs.state import MAIN
from tmfs.system import channel, processes, redaction, streams

_LONGEST_LINE = 8 << 20
_GONE = (trio.BrokenResourceError, trio.ClosedResourceError)


class Peer:
    """Reads one client's requests, and answers each from a worker thread."""

    def __init__(self, service: Service, chores: Chores, stream: trio.SocketStream) -> None:
        self._service = service
        self._chores = chores
        self._stream = stream
        self._sending = trio.Lock()
        self._token = trio.lowlevel.current_trio_token()
        self.has_asked = False
        self.link = AgentLink(processes.identify(channel.peer_pid(stream)), self._send)

    async def serve(self) -> None:
        await self._send(
            Greeting(
                pid=os.getpid(),
                version=__version__,
                protocol=versions.CLIENT_PROTOCOL,
                oldest_protocol=versions.OLDEST_CLIENT_PROTOCOL,
                outdated=bool(old_servers.outdated(list(self._service.workspaces))),
            )
        )
        async with trio.open_nursery() as nursery:
            try:
                async for line in streams.lines(self._stream, _LONGEST_LINE):
                    await self._receive(line, nursery)
            except streams.LineTooLong:
                await self._refuse(f"A message has at most {_LONGEST_LINE} bytes.")
            except _GONE:
                pass
            finally:
                self.link.close()

    async def _receive(self, line: bytes, nursery: trio.Nursery) -> None:
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            message = None
        if not isinstance(message, dict):
            await self._refuse("Each line must be one JSON object.")
        elif "method" in message:
            self.has_asked = True
            nursery.start_soon(self._answer, message)
        else:
            self.link.take_reply(message)

    async def _refuse(self, cause: str) -> None:
        await self._send({"id": None, "error": TmfsError("BAD_REQUEST", cause).to_json()})

    async def _answer(self, request: dict[str, Any]) -> None:
        with self._service.answering():
            reply = await trio.to_thread.run_sync(self._run, request)
            await self._send({"id": request.get("id"), **reply})

    def _run(self, request: dict[str, Any]) -> dict[str, Any]:
        service, method = self._service, request["method"]
        service.project.progress_listeners.append(self._report_progress)
        try:
            protocol = request.get("protocol", versions.FIRST_PROTOCOL)
            versions.check_client(protocol)
            self.link.protocol = protocol
            with (
                service.working_on(str(request.get("workspace", MAIN)), str(method)) as workspace,
                redaction.knowing(self._secrets),
            ):
                methods = Methods(service, self._chores, self.link, workspace)
                return {"result": methods.call(method, request.get("params", {}))}
        except TmfsError as error:
            return {"error": error.to_json()}
        finally:
            service.project.progress_listeners.remove(self._report_progress)

    @functools.cached_property
    def _secrets(self) -> tuple[str, ...]:
        """Reading a process's environment may block, so this is for worker threads."""
        return redaction.secrets_in(processes.environment(self.link.process.pid))

    def _report_progress(self, count: int) -> None:
        # This is not awaited, since a client that has stopped reading must not hold up a checkpoint.
        self._token.run_sync_soon(trio.lowlevel.spawn_system_task, self._send, {"progress": count})

    async def _send(self, message: Mapping[str, object]) -> None:
        with suppress(*_GONE):
            async with self._sending:
                await self._stream.send_all(json.dumps(message).encode() + b"\n")
