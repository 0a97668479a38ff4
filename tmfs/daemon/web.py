"""The orchestrator's side of the dashboard: its port and token, and running commands for it."""

import logging
import os
import socket
from contextlib import nullcontext, suppress
from typing import Any

import trio

from tmfs.commands.callers import Caller
from tmfs.commands.spec import Command
from tmfs.daemon.service import Service
from tmfs.settings import Settings
from tmfs.state import MAIN, State
from tmfs.system import files
from tmfs.workspace import mounting

log = logging.getLogger(__name__)

_PORTS_TRIED = 100
_TOKEN_BYTES = 24


class Web:
    """Holds the dashboard's port, and starts its HTTP server for the first visitor."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._nursery: trio.Nursery | None = None
        self._wanted: tuple[str, int] | None = None
        self._serving = trio.CancelScope()
        self._url: str | None = None
        self._revised = trio.Event()
        self.token = ""
        # This changes whenever the history may have. It starts at random, so that a restart changes it too.
        self.revision = int.from_bytes(os.urandom(4))

    @property
    def settings(self) -> Settings:
        return self._service.project.settings

    @property
    def url(self) -> str | None:
        """The address with its token, or None if the dashboard is off. Read it from a worker thread."""
        trio.from_thread.run_sync(self._follow_settings)
        return self._url

    async def serve(self) -> None:
        """Follow the settings and count revisions, until the orchestrator stops."""
        async with trio.open_nursery() as self._nursery:
            while True:
                self._follow_settings()
                await self._service.next_activity().wait()
                self.revision += 1
                self._revised.set()
                self._revised = trio.Event()

    async def next_revision(self) -> None:
        await self._revised.wait()

    async def run(
        self,
        command: Command,
        arguments: dict[str, Any],
        workspace: str,
        session: str | None,
        *,
        changes_history: bool,
    ) -> dict[str, Any]:
        def run() -> dict[str, Any]:
            with self._service.working_on(workspace, command.name) as place:
                return self._service.run(
                    command,
                    arguments,
                    place,
                    cwd=place.path,
                    pid=os.getpid(),
                    session=session,
                    caller=Caller.HTTP,
                ).data

        # A page asks again after each activity, so its own questions must not count as one.
        with self._service.answering() if changes_history else nullcontext():
            return await trio.to_thread.run_sync(run)

    def _follow_settings(self) -> None:
        """Hold a port for just as long as the workspace is tracked and the dashboard is wanted."""
        settings = self.settings
        on = settings.enable_web_ui and mounting.is_on(self._service.workspace(MAIN))
        wanted = (settings.web_host, settings.web_port) if on else None
        if wanted == self._wanted or self._nursery is None:
            return
        self._serving.cancel()
        self._wanted, self._serving, self._url = wanted, trio.CancelScope(), None
        if wanted is None:
            return
        try:
            self.token = _load_token(self._service.project.state)
            listener = _listen(*wanted)
        except OSError as error:
            log.warning("the dashboard is off: %s", error)
            return
        host = f"[{wanted[0]}]" if ":" in wanted[0] else wanted[0]
        self._url = f"http://{host}:{listener.getsockname()[1]}/?token={self.token}"
        self._nursery.start_soon(self._serve_http, listener, self._serving)

    async def _serve_http(self, listener: socket.socket, scope: trio.CancelScope) -> None:
        with listener, scope:
            # Most orchestrators are never visited, and the HTTP stack would add half to their size.
            await trio.lowlevel.wait_readable(listener)
            try:
                serve = await trio.to_thread.run_sync(_load_dashboard)
                await serve(self, listener)
            except Exception:  # Checkpoints must go on without it.
                log.exception("the dashboard failed")
                self._wanted = self._url = None
        self._follow_settings()  # After a failure, the next visitor gets a new server.


def _load_dashboard() -> Any:
    from importlib.metadata import entry_points

    return entry_points(group="tmfs.web")["dashboard"].load()


def _load_token(state: State) -> str:
    path = f"{state.directory}/dashboard-token"
    with suppress(FileNotFoundError, ValueError), open(path) as file:
        if len(kept := bytes.fromhex(file.read())) == _TOKEN_BYTES:
            return kept.hex()
    token = os.urandom(_TOKEN_BYTES).hex()
    files.save(path, token.encode())
    return token


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    for candidate in range(port, min(port + _PORTS_TRIED, 1 << 16)):
        with suppress(OSError):
            return socket.create_server((host, candidate), family=family)
    return socket.create_server((host, 0), family=family)
