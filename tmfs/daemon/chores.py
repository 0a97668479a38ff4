"""What the orchestrator does unasked: closing abandoned turns, sweeping for unseen writes, and retention."""

from contextlib import suppress

import trio

from tmfs.agents import lifecycle
from tmfs.daemon.failures import reporting
from tmfs.daemon.service import Service
from tmfs.errors import TmfsError
from tmfs.review import throwaway_mount
from tmfs.state import MAIN
from tmfs.upkeep import retention
from tmfs.workspace.workspace import Workspace

_LIVENESS_SECONDS = 1
_DELAY_SECONDS = 2


class Chores:
    """Background tasks that sleep until a turn or a request gives them something to do."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._state = service.project.state
        self._turn_began = trio.Event()
        self._turn_ended = trio.Event()
        self._to_sweep: set[Workspace] = set()

    def turn_began(self) -> None:
        self._turn_began.set()

    def turn_ended(self, workspace: Workspace) -> None:
        if workspace.name == MAIN:  # Nothing goes around a fork's mount.
            self._to_sweep.add(workspace)
        self._turn_ended.set()

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            for task in (self._reap_turns, self._sweep, self._tidy):
                nursery.start_soon(task)

    async def _reap_turns(self) -> None:
        """While any turn runs, check that its agent is alive."""

        def reap() -> bool:
            with suppress(TmfsError), reporting(self._state, "closing abandoned turns"):
                return sum(map(lifecycle.close_abandoned, self._service.workspaces)) > 0
            return False

        while True:
            self._turn_began = trio.Event()
            running = await trio.to_thread.run_sync(reap)
            self._service.note_activity()
            if running:
                await trio.sleep(_LIVENESS_SECONDS)
            else:
                await self._turn_began.wait()

    async def _sweep(self) -> None:
        """A moment after each turn, look for writes that inotify cannot report."""
        while True:
            await self._turn_ended.wait()
            await trio.sleep(_DELAY_SECONDS)
            self._turn_ended = trio.Event()
            while self._to_sweep:
                workspace = self._to_sweep.pop()
                with suppress(TmfsError), reporting(self._state, "the sweep"):
                    await trio.to_thread.run_sync(workspace.capturer.sweep, self._service.done.is_set)

    async def _tidy(self) -> None:
        """Run retention a moment after a request, if it is due and no turn or throwaway fork needs the history."""
        project = self._service.project

        def tidy() -> bool:
            with suppress(TmfsError), reporting(self._state, "retention"):
                project.check_settings()
                idle = not any(
                    workspace.ledger.turns.running_turns() for workspace in self._service.workspaces
                )
                if idle and not throwaway_mount.names(self._state) and retention.is_due(project):
                    retention.tidy(project, self._service.workspaces)
                    return True
            return False

        while True:
            await self._service.next_activity().wait()
            await trio.sleep(_DELAY_SECONDS)
            if await trio.to_thread.run_sync(tidy):
                self._service.note_activity()
