"""Holding a project's workspaces open, and serving the socket for as long as there is a reason to."""

import logging
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import trio

from tmfs.agents import lifecycle
from tmfs.commands.context import Host
from tmfs.daemon.failures import reporting
from tmfs.daemon.peer import Conversation, Peer
from tmfs.daemon.web import Web
from tmfs.errors import TmfsError
from tmfs.git.repository import Repository
from tmfs.restore import journal
from tmfs.state import MAIN, State
from tmfs.system import background, streams
from tmfs.upkeep import encryption, retention, salvage
from tmfs.workspace import mounting
from tmfs.workspace.project import Project
from tmfs.workspace.registry import Workspaces
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_FIRST_CLIENT_SECONDS = 10
_LIVENESS_SECONDS = 1
_SWEEP_DELAY_SECONDS = 2


def _open(state: State, root: str | None) -> tuple[Project, Workspaces]:
    project = Project(state, in_git=lambda: root is not None and Repository.enclosing(root) is not None)
    workspaces = Workspaces(project, root)
    salvage.take_missing_checkpoints(workspaces.main)
    return project, workspaces


class Orchestrator:
    def __init__(self, state: State, root: str | None) -> None:
        self._state = state
        self.project, self.workspaces = _open(state, root)
        while encryption.migrate(self.project, self.workspaces):
            self.project, self.workspaces = _open(state, root)
        self._peers: list[Peer] = []
        self._stopping = False
        self._answering = 0
        self._done = trio.Event()
        self._turn_began = trio.Event()
        self._turn_ended = trio.Event()
        self._to_sweep: set[Workspace] = set()
        self._activity = trio.Event()
        self._web = Web(self)
        for workspace in self.workspaces:
            try:
                journal.recover_interrupted(workspace)
            except (TmfsError, OSError) as error:
                log.warning(
                    "an interrupted restore is not finished yet: %s", error
                )  # the next restore says so

    def workspace(self, name: str) -> Workspace:
        return self.workspaces.find(name)

    def host_of(self, timeline: str) -> Host | None:
        peer = next((peer for peer in reversed(self._peers) if timeline in peer.timelines), None)
        return Conversation(peer, timeline) if peer else None

    def stop_when_answered(self) -> None:
        self._stopping = True
        self._stop_listening()

    def _stop_listening(self) -> None:
        with suppress(FileNotFoundError):
            os.unlink(self._state.socket)

    @contextmanager
    def answering(self) -> Iterator[None]:
        self._answering += 1
        try:
            yield
        finally:
            self._answering -= 1
            self._note_activity()
            if self._stopping and not self._answering:
                self._done.set()

    @property
    def dashboard(self) -> str | None:
        return self._web.url

    def next_activity(self) -> trio.Event:
        """Set when the history may next have changed."""
        return self._activity

    def _note_activity(self) -> None:
        self._activity.set()
        self._activity = trio.Event()

    def turn_began(self) -> None:
        self._turn_began.set()

    def turn_ended(self, workspace: Workspace) -> None:
        if workspace.name == MAIN:  # nothing goes around a fork's mount
            self._to_sweep.add(workspace)
        self._turn_ended.set()

    async def serve(self) -> None:
        listener = await streams.listen(self._state.socket)
        log.info("serving %s", self.workspaces.main.real_path)
        background.report_start()
        async with trio.open_nursery() as nursery:
            nursery.start_soon(trio.serve_listeners, self._serve_peer, [listener])
            for task in (
                self._stop_on_signal,
                self._stop_if_unneeded,
                self._exit_if_state_is_deleted,
                self._reap_turns,
                self._sweep,
                self._tidy,
                self._web.serve,
            ):
                nursery.start_soon(task)
            await self._done.wait()
            self._stop_listening()
            nursery.cancel_scope.cancel()  # work that is under way in a thread is finished first
        with suppress(OSError):
            self.project.engine.settle()
        log.info("stopped")

    async def _serve_peer(self, stream: trio.SocketStream) -> None:
        if self._stopping or self._done.is_set():
            return
        peer = Peer(self, stream)
        self._peers.append(peer)
        try:
            await peer.serve()
        finally:
            self._peers.remove(peer)
            if peer.has_asked and not self._stopping and not self._is_needed():
                self._done.set()

    def _is_needed(self) -> bool:
        return bool(self._peers) or any(map(mounting.is_on, self.workspaces))

    async def _stop_if_unneeded(self) -> None:
        await trio.sleep(_FIRST_CLIENT_SECONDS)
        if not self._is_needed():
            self._done.set()

    async def _exit_if_state_is_deleted(self) -> None:
        """Nobody could reach this process again, and its paths may soon be another's."""
        with suppress(ImportError, OSError):
            from inotify_simple import INotify, flags  # on Linux only

            with INotify() as watch:
                watch.add_watch(self._state.lock, flags.ATTRIB)
                while os.path.exists(self._state.lock):
                    await trio.lowlevel.wait_readable(watch)
                    watch.read()
            os._exit(0)

    async def _stop_on_signal(self) -> None:
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            await anext(signals)
            self._done.set()

    async def _reap_turns(self) -> None:
        """While any turn runs, check that its agent is alive."""

        def reap() -> bool:
            with suppress(TmfsError), reporting(self._state, "closing abandoned turns"):
                return sum(map(lifecycle.close_abandoned, self.workspaces)) > 0
            return False

        while True:
            self._turn_began = trio.Event()
            running = await trio.to_thread.run_sync(reap)
            self._note_activity()
            if running:
                await trio.sleep(_LIVENESS_SECONDS)
            else:
                await self._turn_began.wait()

    async def _sweep(self) -> None:
        while True:
            await self._turn_ended.wait()
            await trio.sleep(_SWEEP_DELAY_SECONDS)
            self._turn_ended = trio.Event()
            while self._to_sweep:
                workspace = self._to_sweep.pop()
                with suppress(TmfsError), reporting(self._state, "the sweep"):
                    await trio.to_thread.run_sync(workspace.capturer.sweep, self._done.is_set)

    async def _tidy(self) -> None:
        """Retention runs a moment after a request, if it is due and no turn is running."""

        def tidy() -> bool:
            with suppress(TmfsError), reporting(self._state, "retention"):
                self.project.check_settings()
                idle = not any(workspace.ledger.turns.running_turns() for workspace in self.workspaces)
                if idle and retention.is_due(self.project):
                    retention.tidy(self.project, self.workspaces)
                    return True
            return False

        while True:
            await self.next_activity().wait()
            await trio.sleep(_SWEEP_DELAY_SECONDS)
            if await trio.to_thread.run_sync(tidy):
                self._note_activity()
