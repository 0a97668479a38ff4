"""The file server process: one mount, and a control socket for the orchestrator."""

import functools
import json
import logging
import os
import resource
import signal
import sys
import warnings
from importlib.machinery import BuiltinImporter, FrozenImporter

import msgspec
import pyfuse3
import trio

from tmfs.errors import TmfsError, from_os_error
from tmfs.fs.backing import RealDirectory
from tmfs.fs.checkpoint_directory import CHECKPOINTS, History
from tmfs.fs.deferred import Deferred
from tmfs.fs.fuse import control
from tmfs.fs.fuse.adapter import Adapter
from tmfs.fs.fuse.invalidator import Invalidator
from tmfs.fs.launch import Launch
from tmfs.fs.nodes import Table
from tmfs.fs.overlay.links import Outside
from tmfs.fs.overlay.lower_layer import Lower
from tmfs.fs.overlay.upper_layer import Overlay
from tmfs.fs.recorder import Recorder
from tmfs.fs.standby import QUIET_SECONDS
from tmfs.fs.stored_files import StoredFiles
from tmfs.fs.view import View
from tmfs.fs.watcher import Watcher
from tmfs.fs.workspace_view import WorkspaceView
from tmfs.ledger.checkpoints import Checkpoints
from tmfs.ledger.database import Database
from tmfs.ledger.spool import SpoolWriter
from tmfs.protocol import control as messages
from tmfs.settings import Settings
from tmfs.state import State
from tmfs.store.engines import open_engine
from tmfs.store.keyring import seal_of
from tmfs.store.quarantine import Quarantine
from tmfs.system import background, files, mounts, processes, streams

log = logging.getLogger(__name__)

_LINGER_CHECK_SECONDS = 1.0
# During a long copy, the orchestrator hears this often that the server is alive.
_COPY_REPORT_SECONDS = 10


class FileServer:
    """Serves one workspace's mount, and carries out the orchestrator's requests."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._state = state = State(launch.state)
        keys = launch.keys
        if keys.state:
            background.log_no_values()
        database = Database(state, keys.state)
        engine = open_engine(database.engine, state, keys.store)
        stored = StoredFiles(engine, state.scratch)
        self._quarantine = quarantine = Quarantine(
            state.quarantine, launch.settings, seal_of(keys.quarantine)
        )
        quarantine.measure()
        directory = RealDirectory(root := os.open(launch.root, files.DIRECTORY))
        lenders, outside = [], None
        if launch.layers:
            lower = Lower(launch.layers, stored, launch.mount_point)
            lenders = lower.lenders()
            directory = Overlay(root, lower, state.of_workspace(launch.workspace))
            outside = Outside(directory.links)
        spool = SpoolWriter(state.spool(launch.workspace), launch.first_segment, seal_of(keys.state))
        self._recorder = Recorder(directory, spool, engine, quarantine, launch.settings)
        self._written = trio.Event()
        # Nothing else writes a fork's upper directory.
        self._watcher = None if launch.layers else self._watch(directory)
        table = Table()
        self._history = history = History(Checkpoints(database, launch.workspace), stored, lenders, outside)
        self._past = past = View(table, history, history.root_number()).root
        self._kernel = Invalidator()
        self._view = WorkspaceView(table, directory, self._recorder, self._watcher, self._kernel, past)
        if not launch.layers and (self._watcher is None or self._watcher.exhausted):
            self._view.go_blind()
        self._adapter = Adapter(self._view)
        self._detached = trio.Event()

    def _watch(self, directory: RealDirectory) -> Watcher | None:
        try:
            watcher = Watcher(directory, self._recorder.watches_inside)
        except OSError as error:
            log.warning("no inotify (%s): raise fs.inotify.max_user_instances to avoid full scans", error)
            return None
        self._recorder.standby.start(watcher.watch_tree(b""), lambda: self._written.set())
        return watcher

    def mount(self) -> None:
        source = mounts.source_name(self._state.project, self._launch.workspace)
        options = {"default_permissions", "auto_unmount", "noatime", "subtype=tmfs", f"fsname={source}"}
        pyfuse3.trio = self._adapter.pump  # type: ignore[attr-defined]
        try:
            pyfuse3.init(self._adapter, self._launch.mount_point, options)
        except RuntimeError:
            with open(self._state.log, errors="replace") as file:
                said = [line.strip() for line in file.readlines()[-3:] if line.startswith("fuse")]
            raise TmfsError(
                "FUSE_UNAVAILABLE",
                f"The mount failed: {' '.join(said) or 'libfuse gave no reason'}",
                "Run `tmfs mount --no-mount` to track this directory without FUSE.",
            ) from None

    async def serve(self) -> None:
        listener = await streams.listen(self._state.server_socket(self._launch.workspace))
        self.mount()
        mount = mounts.find(self._state.project, self._launch.workspace)
        assert mount is not None
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with trio.open_nursery() as nursery:

                async def serve_requests() -> None:
                    await pyfuse3.main()
                    nursery.cancel_scope.cancel()

                async def detach_on_signal() -> None:
                    await anext(signals)
                    self._detached.set()

                nursery.start_soon(serve_requests)
                nursery.start_soon(self._follow_watcher)
                nursery.start_soon(self._stand_by)
                nursery.start_soon(detach_on_signal)
                _forbid_imports()
                background.report_start()
                async with trio.open_nursery() as connections:
                    serve = functools.partial(control.serve, self._view.directory.root, self._obey)
                    connections.start_soon(trio.serve_listeners, serve, [listener])
                    await self._detached.wait()
                    await self._stop_recording()
                    connections.cancel_scope.cancel()
                await self._linger(mount.device)
                nursery.cancel_scope.cancel()

    async def _follow_watcher(self) -> None:
        while self._watcher is not None:
            await trio.lowlevel.wait_readable(self._watcher.fileno())
            self._view.catch_up()

    async def _stand_by(self) -> None:
        """Wakes only after writes, so that an idle mount takes no processor time."""
        while True:
            await self._written.wait()
            while self._recorder.standby.waiting:
                await trio.sleep(QUIET_SECONDS)
                self._view.stand_by()
            self._written = trio.Event()

    async def _obey(self, request: messages.Request) -> object:
        """Carry out one of the orchestrator's requests, and return its reply if it has one."""
        match request:
            case messages.Hello():
                return control.IDENTITY
            case messages.CloseSegment(agents):
                return await self._close_segment(agents)
            case messages.ListWritten(paths):
                self._view.catch_up()
                return [path for path in paths if os.fsencode(path) in self._recorder.written_since_barrier]
            case messages.Captured(epoch, tree):
                self._recorder.captured(epoch, bytes.fromhex(tree))
            case messages.Distrust(paths):
                for path in paths:
                    self._view.distrust(os.fsencode(path))
            case messages.TakeOver(path):
                return await self._take_over(os.fsencode(path))
            case messages.Configure(settings):
                self._configure(msgspec.convert(settings, Settings))
            case messages.Pruned():
                await self._forget_pruned()
            case messages.Detach():
                self._detached.set()
        return None

    async def _close_segment(self, agents: list[int]) -> messages.SegmentClosed:
        self._view.catch_up()
        try:
            self._kernel.await_pending()
        except Deferred as deferred:
            await self._adapter.in_thread(deferred.job)
        self._view.restart_rows()
        self._view.writers.note_agents(agents)
        writing = [os.fsdecode(path) for path in self._view.open_for_writing()]
        return messages.SegmentClosed(**self._recorder.barrier(), blind=self._view.blind, writing=writing)

    async def _take_over(self, path: bytes) -> bool:
        try:
            self._view.take_over(path)
        except Deferred as deferred:
            with trio.move_on_after(_COPY_REPORT_SECONDS):
                await trio.to_thread.run_sync(deferred.job, abandon_on_cancel=True)
            return False
        return True

    def _configure(self, settings: Settings) -> None:
        self._quarantine.settings = settings
        self._recorder.configure(settings)
        self._recorder.note_gap()
        if self._watcher:
            self._watcher.watch_tree(b"")

    async def _forget_pruned(self) -> None:
        self._history.forget()
        if listed := self._past.entries.children.get(CHECKPOINTS):
            for name in set(listed.entries.children) - set(self._history.names(CHECKPOINTS)):
                listed.detach(name)
                self._kernel.drop_entry(listed.number, name)
        await self._adapter.in_thread(self._quarantine.measure)

    async def _stop_recording(self) -> None:
        if mount := mounts.find(self._state.project, self._launch.workspace):
            await trio.to_thread.run_sync(mounts.detach, mount.path)
        self._view.restart_rows()
        self._recorder.stop()

    async def _linger(self, device: int) -> None:
        """Serve the processes that are still inside the detached mount.

        The kernel ends the connection when the last one leaves, unless a sandbox's copy of the mount
        table keeps the mount alive. So this checks for itself.
        """
        while len(self._view.table.handles) > 0 or await trio.to_thread.run_sync(
            processes.any_working_on, device
        ):
            await trio.sleep(_LINGER_CHECK_SECONDS)


def _forbid_imports() -> None:
    # tmfs may be installed inside the workspace. An import would then wait for this very process.
    sys.meta_path[:] = [BuiltinImporter, FrozenImporter]


def main() -> None:
    if not (arguments := sys.stdin.read()):
        return  # the orchestrator has died
    launch = msgspec.convert(json.loads(arguments), Launch)
    background.log_to(State(launch.state).log, "files")
    warnings.simplefilter("ignore")  # Printing a warning reads source files, maybe through this mount.
    os.umask(0)  # The kernel has already applied the caller's umask.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        trio.run(FileServer(launch).serve)
    except TmfsError as error:
        background.report_start(error)
    except OSError as error:  # It failed to start. Later errors come in an exception group.
        background.report_start(from_os_error(error))
    except BaseException:
        log.exception("the file server failed")
    # Closing the descriptor unmounts; an orderly exit could wait for a thread that is in the kernel.
    os._exit(0)


if __name__ == "__main__":
    main()
