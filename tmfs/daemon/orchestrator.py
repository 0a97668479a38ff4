"""Opening a project, and serving its socket for as long as there is a reason to."""

import logging
import os
import signal
from contextlib import suppress

import trio

from tmfs.daemon.chores import Chores
from tmfs.daemon.peer import Peer
from tmfs.daemon.replacing import Replacer
from tmfs.daemon.service import Service
from tmfs.daemon.web import Web
from tmfs.errors import TmfsError
from tmfs.git.repository import Repository
from tmfs.restore.journal import journal
from tmfs.review import throwaway_mount
from tmfs.state import State
from tmfs.system import background, streams
from tmfs.upkeep import encryption, salvage
from tmfs.workspace import mounting
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces

log = logging.getLogger(__name__)

_FIRST_CLIENT_SECONDS = 10


def _open(state: State, root: str | None) -> tuple[Project, Workspaces]:
    project = Project(state, in_git=lambda: root is not None and Repository.enclosing(root) is not None)
    workspaces = Workspaces(project, root)
    salvage.take_missing_checkpoints(workspaces.main)
    return project, workspaces


class Orchestrator:
    """The process that writes a project's ledger and store. It exits once nothing is tracked or connected."""

    def __init__(self, state: State, root: str | None) -> None:
        self._state = state
        throwaway_mount.remove_all(state)
        project, workspaces = _open(state, root)
        while encryption.migrate(project, workspaces):
            project, workspaces = _open(state, root)
        self._service = Service(project, workspaces, dashboard=lambda: self._web.url)
        self._web: Web = Web(self._service)
        self._chores = Chores(self._service)
        self._replacer = Replacer(self._service)
        for workspace in workspaces:
            try:
                journal.recover_interrupted(project, workspace)
            except (TmfsError, OSError) as error:  # The next restore tries again, and tells its user.
                log.warning("an interrupted restore is not finished yet: %s", error)

    async def serve(self) -> None:
        service = self._service
        listener = await streams.listen(self._state.socket)
        log.info("serving %s", service.workspaces.main.real_path)
        background.report_start()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, self._serve_peer, [listener])
            for task in (
                self._stop_on_signal,
                self._stop_if_unneeded,
                self._exit_if_state_is_deleted,
                self._chores.run,
                self._replacer.run,
                self._web.serve,
            ):
                nursery.start_soon(task)
            await service.done.wait()
            service.stop_listening()
            nursery.cancel_scope.cancel()  # Work that is under way in a thread is finished first.
        with suppress(OSError):
            service.project.engine.settle()
        throwaway_mount.remove_all(self._state)
        log.info("stopped")

    async def _serve_peer(self, stream: trio.SocketStream) -> None:
        service = self._service
        if service.stopping or service.done.is_set():
            return
        peer = Peer(service, self._chores, stream)
        service.links.append(peer.link)
        try:
            await peer.serve()
        finally:
            service.links.remove(peer.link)
            if peer.has_asked and not service.stopping and not self._is_needed():
                service.done.set()

    def _is_needed(self) -> bool:
        service = self._service
        return bool(service.links) or any(map(mounting.is_on, service.workspaces)) or self._replacer.has_work

    async def _stop_if_unneeded(self) -> None:
        await trio.sleep(_FIRST_CLIENT_SECONDS)
        if not self._is_needed():
            self._service.done.set()

    async def _exit_if_state_is_deleted(self) -> None:
        """Without its state nobody can reach this process, and its paths may soon be another's."""
        with suppress(ImportError, OSError):
            from inotify_simple import INotify, flags  # This exists on Linux only.

            with INotify() as watch:
                watch.add_watch(self._state.lock, flags.ATTRIB)
                while os.path.exists(self._state.lock):
                    await trio.lowlevel.wait_readable(watch)
                    watch.read()
            os._exit(0)

    async def _stop_on_signal(self) -> None:
        """Requests that are under way still get their replies. A later release stops this one that way."""
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async for _ in signals:
                with self._service.answering():
                    self._service.stop_when_answered()
