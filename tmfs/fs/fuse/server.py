"""The file server process: one mount, and a control socket for the orchestrator."""

import fcntl
import json
import logging
import math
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
from tmfs.fs.descriptors import names_open_in
from tmfs.fs.fuse import control, device, wire
from tmfs.fs.fuse.adapter import Adapter
from tmfs.fs.fuse.companion import Companion
from tmfs.fs.fuse.frequent import Frequent
from tmfs.fs.fuse.invalidator import Invalidator
from tmfs.fs.fuse.pump import Pump
from tmfs.fs.identity import IS_ROOT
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
from tmfs.paths import within
from tmfs.protocol import control as messages
from tmfs.settings import Settings
from tmfs.state import State
from tmfs.store.engines import open_engine
from tmfs.store.keyring import seal_of
from tmfs.store.quarantine import Quarantine
from tmfs.system import background, files, mounts, processes, streams

log = logging.getLogger(__name__)

_LINGER_CHECK_SECONDS = 1.0
# How soon an unused file is closed, and the longest wait for one that a program still has open.
_CLOSING_SECONDS, _LAST_CLOSING_SECONDS = 0.05, 4.0
# During a long copy, the orchestrator hears this often that the server is alive.
_COPY_REPORT_SECONDS = 10


class FileServer:
    """Serves one workspace's mount, and carries out the orchestrator's requests."""

    def __init__(self, launch: Launch) -> None:
        self._launch = launch
        self._state = state = State(launch.state)
        self._companion = Companion(state.project, launch.workspace)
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
        # Once there are threads, each growth of the descriptor table would stall a request for milliseconds.
        os.close(fcntl.fcntl(root, fcntl.F_DUPFD, 2 * table.descriptors.most))
        self._history = history = History(Checkpoints(database, launch.workspace), stored, lenders, outside)
        self._past = past = View(table, history, history.root_number()).root
        self._kernel = Invalidator(self._companion)
        self._view = WorkspaceView(table, directory, self._recorder, self._watcher, self._kernel, past)
        if not launch.layers and (self._watcher is None or self._watcher.exhausted):
            self._view.go_blind()
        if not launch.layers:
            self._view.check_device(os.fstat(root).st_dev)
        self._opened = trio.Event()
        table.descriptors.opened = lambda: self._opened.set()
        self._detached = trio.Event()

    def _watch(self, directory: RealDirectory) -> Watcher | None:
        try:
            watcher = Watcher(directory, self._recorder.watches_inside)
        except OSError as error:
            log.warning("no inotify (%s): raise fs.inotify.max_user_instances to avoid full scans", error)
            return None
        self._recorder.standby.start(watcher.watch_tree(b""), lambda: self._written.set())
        return watcher

    def _mount(self) -> int:
        launch = self._launch
        if any(within(os.path.realpath(path), launch.mount_point) for path in (sys.prefix, __file__)):
            self._companion.await_start()  # Its own files are about to be covered.
        # A mount somewhere else could lead other users past the directories above the real one.
        allow_other = (bool(launch.layers) or launch.root == launch.mount_point) and mounts.others_may_enter()
        source = mounts.source_name(self._state.project, launch.workspace)
        return device.mount(launch.mount_point, source, allow_other=allow_other)

    async def _start_serving(self, descriptor: int, nursery: trio.Nursery) -> None:
        async def serve_requests() -> None:
            await pyfuse3.main()
            nursery.cancel_scope.cancel()

        self._kernel.start(descriptor)
        self._pump = pump = Pump(descriptor, Frequent(self._view, self._companion.pid), nursery)
        pyfuse3.trio = pump  # type: ignore[attr-defined]
        try:
            pyfuse3.init(Adapter(self._view, pump), f"/dev/fd/{pump.libfuse_end.fileno()}", set())
            nursery.start_soon(serve_requests)
            # A fork shows a symlink's text differently to tmfs and to others.
            await pump.shake_hands(cache_symlinks=not self._launch.layers)
        except (RuntimeError, wire.Unsupported, wire.Malformed) as error:
            mounts.detach(self._launch.mount_point)
            background.report_start(device.unavailable(f"{error}."))
            os._exit(0)

    async def serve(self) -> None:
        listener = await streams.listen(self._state.server_socket(self._launch.workspace))
        # Requests may wait in threads for one that needs a thread too.
        trio.to_thread.current_default_thread_limiter().total_tokens = math.inf
        descriptor = self._mount()
        with trio.open_signal_receiver(signal.SIGTERM, signal.SIGINT) as signals:
            async with trio.open_nursery() as nursery:

                async def detach_on_signal() -> None:
                    await anext(signals)
                    self._detached.set()

                await self._start_serving(descriptor, nursery)
                mount = mounts.find(self._state.project, self._launch.workspace)
                assert mount is not None
                self._view.mapped_writes.device = mount.device
                nursery.start_soon(self._follow_watcher)
                nursery.start_soon(self._stand_by)
                nursery.start_soon(self._close_unused_files)
                nursery.start_soon(detach_on_signal)
                _forbid_imports()
                background.report_start()
                async with trio.open_nursery() as connections:
                    connections.start_soon(trio.serve_listeners, self._serve_connection, [listener])
                    await self._detached.wait()
                    await self._stop_recording()
                    connections.cancel_scope.cancel()
                await self._linger(mount.device)
                nursery.cancel_scope.cancel()

    async def _close_unused_files(self) -> None:
        """Looks less and less often at files that stay open, so that an idle mount takes no processor time."""
        descriptors = self._view.table.descriptors
        while True:
            await self._opened.wait()
            self._opened, patience = trio.Event(), _CLOSING_SECONDS
            while descriptors and patience <= _LAST_CLOSING_SECONDS and not self._opened.is_set():
                since = descriptors.clock()
                await trio.sleep(_CLOSING_SECONDS)
                await self._close_unused_since(since)
                with trio.move_on_after(patience):
                    await self._opened.wait()
                if all(held.in_use for held in descriptors.values()):
                    patience *= 2

    async def _close_unused_since(self, moment: int) -> None:
        table = self._view.table
        if users := {table.descriptors[node].user for node in table.descriptors.unused_since(moment)}:
            table.close_unused(moment, await trio.to_thread.run_sync(names_open_in, users))

    async def _serve_connection(self, stream: trio.SocketStream) -> None:
        with self._pump.yielding_to(stream.socket.fileno()):
            await control.serve(self._view.directory.root, self._obey, stream)

    async def _follow_watcher(self) -> None:
        if self._watcher is not None:
            with self._pump.yielding_to(self._watcher.fileno()):
                while True:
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
            case messages.Flush():
                self._view.mapped_writes.is_flushing = True
                return True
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
        await self._pump.drain()
        self._view.mapped_writes.is_flushing = False
        self._view.catch_up()
        try:
            self._kernel.await_pending()
        except Deferred as deferred:
            await self._pump.in_thread(deferred.job)
        self._view.restart_rows()
        self._view.writers.note_agents(agents)
        if self._view.table.descriptors:
            self._opened.set()
        return messages.SegmentClosed(**self._recorder.barrier(), blind=self._view.blind)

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
        await self._pump.in_thread(self._quarantine.measure)

    async def _stop_recording(self) -> None:
        if mount := mounts.find(self._state.project, self._launch.workspace):
            await trio.to_thread.run_sync(mounts.detach, mount.path)
        self._view.restart_rows()
        self._recorder.stop()

    async def _linger(self, device: int) -> None:
        """Serve the processes that are still inside the detached mount.

        The kernel ends the connection when the last one leaves, unless a sandbox's copy of the mount
        table keeps the mount alive. So this checks for itself, unless there are users whom it cannot see.
        """
        while True:
            has_unseen_users = not IS_ROOT and self._pump.users - {os.geteuid()}
            if not has_unseen_users and not await trio.to_thread.run_sync(processes.any_using, device):
                return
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
    os.umask(0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    try:
        trio.run(FileServer(launch).serve)
    except TmfsError as error:
        background.report_start(error)
    except OSError as error:  # It failed to start. Later errors come in an exception group.
        background.report_start(from_os_error(error))
    except BaseException:
        log.exception("the file server failed")
        os._exit(1)  # so that the orchestrator replaces it
    # The companion unmounts. An orderly exit could wait for a thread that is in the kernel.
    os._exit(0)


if __name__ == "__main__":
    main()
