"""Starting a new file server in the place of one that has died."""

import logging
import time
from collections import deque
from contextlib import suppress

import trio

from tmfs.capture.trackers import MountTracker
from tmfs.daemon.failures import reporting
from tmfs.daemon.service import Service
from tmfs.errors import TmfsError
from tmfs.ledger.workspaces import TrackingMode
from tmfs.system import background, exits
from tmfs.workspace import mounting
from tmfs.workspace.workspace import Workspace

log = logging.getLogger(__name__)

# A server that keeps dying is left to the next hook or command, which can tell the user.
_MOST_REPLACEMENTS, _WITHIN_SECONDS = 5, 60


class Replacer:
    """Waits for each file server to end. One that was unmounted by hand, or told to stop, is not replaced."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._watched: dict[int, Workspace] = {}
        self._replaced: deque[float] = deque(maxlen=_MOST_REPLACEMENTS)

    @property
    def has_work(self) -> bool:
        return any(map(_wants_mount, self._watched.values()))

    async def run(self) -> None:
        async with trio.open_nursery() as nursery:
            seen: set[MountTracker] = set()
            while True:
                trackers = {
                    t: w for w in self._service.workspaces if isinstance(t := w.tracker, MountTracker)
                }
                for tracker in trackers.keys() - seen:
                    self._watched[tracker.pid] = trackers[tracker]
                    nursery.start_soon(self._watch, tracker.pid)
                seen = set(trackers)
                await self._service.next_activity().wait()

    async def _watch(self, pid: int) -> None:
        try:
            with suppress(ProcessLookupError):
                await exits.wait_for(pid)
            await trio.to_thread.run_sync(self._replace, pid, self._watched[pid])
        except OSError as error:
            log.info("cannot wait for the file server: %s", error)
        finally:
            self._watched.pop(pid, None)
        self._service.note_activity()

    def _replace(self, pid: int, workspace: Workspace) -> None:
        if background.left_in_good_order(pid):
            return
        with (
            suppress(TmfsError),
            reporting(self._service.project.state, "replacing a file server"),
            workspace.lock,
        ):
            if self._service.stopping or not _wants_mount(workspace):
                return
            now = time.monotonic()
            if len(self._replaced) == _MOST_REPLACEMENTS and now - self._replaced[0] < _WITHIN_SECONDS:
                with workspace.synced():  # This clears the dead mount.
                    return
            self._replaced.append(now)
            mounting.ensure(workspace)


def _wants_mount(workspace: Workspace) -> bool:
    row = workspace.ledger.workspaces.find(workspace.name)
    return row is not None and row.mode is TrackingMode.MOUNT
