"""Three ways to learn what has changed: a file server, inotify, or looking at everything."""

import enum
import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from tmfs.capture.server_link import ServerLink
from tmfs.protocol import control, versions
from tmfs.settings import Settings
from tmfs.system import files, mounts, syscalls

# Past this many files, looking through every process is quicker than asking about each file.
_MOST_ASKED_ABOUT = 500


class Method(enum.StrEnum):
    """How a tracker learns what has changed."""

    MOUNT = "mount"
    WATCH = "watch"
    SCAN = "scan"


class Barrier(NamedTuple):
    """A point in time. Each change before it is in the spool or in `suspects`, unless a scan is asked for."""

    segment: int | None = None  # the last closed one; None if nothing is writing the spool
    epoch: int = 0
    scan: bool = False
    gap: bool = False  # writes may have gone unrecorded
    suspects: Iterable[bytes] = ()
    lost: bool = False  # the file server saw writes that it could not put in the spool


class Tracker:
    """The simplest tracker: nothing watches the files, so each capture compares their stat data."""

    method = Method.SCAN
    # The file server's, if there is one.
    pid = 0

    @property
    def mount(self) -> mounts.Mount | None:
        return None

    def barrier(self, agents: list[int]) -> Barrier:
        return Barrier(scan=True)

    def written_since_barrier(self, paths: list[bytes]) -> set[bytes]:
        """Return those of `paths` whose writes the next barrier will bring."""
        return set()

    def may_be_open_for_writing(self, paths: Collection[bytes]) -> bool:
        """False only if it is known that none of these files is."""
        return True

    def captured(self, barrier: Barrier, tree: bytes) -> None:
        pass

    def distrust(self, paths: list[bytes]) -> None:
        pass

    def configure(self, settings: Settings) -> None:
        pass

    def pruned(self) -> None:
        pass

    def close(self) -> None:
        pass


class WatchTracker(Tracker):
    """Reads inotify's queue at each barrier. If the queue has overflowed, a scan makes up for it."""

    method = Method.WATCH

    def __init__(self, root: int) -> None:
        from tmfs.fs.backing import RealDirectory
        from tmfs.fs.watcher import Watcher  # inotify is on Linux only

        self._watcher = Watcher(RealDirectory(root), lambda path: b"/.git/objects/" not in b"/" + path)
        self._watcher.watch_tree(b"")

    @classmethod
    def or_scan(cls, root: int) -> Tracker:
        with suppress(OSError, ImportError):
            if not mounts.is_shared(os.fstat(root).st_dev):
                return cls(root)
        return Tracker()

    def barrier(self, agents: list[int]) -> Barrier:
        suspects = {path for path, _ in self._watcher.read()}
        scan = self._watcher.overflowed or self._watcher.exhausted
        self._watcher.overflowed = False
        return Barrier(scan=scan, suspects=suspects)

    def close(self) -> None:
        self._watcher.close()


class MountTracker(Tracker):
    """A file server records each write. The methods raise ConnectionError once the server is gone."""

    method = Method.MOUNT

    def __init__(self, address: str, project: str, workspace: str) -> None:
        self._names = (project, workspace)
        self.version = ""
        self._link = ServerLink(address, self._nudge)
        self.pid, self.root, self.version = self._link.pid, self._link.root, self._link.identity.version

    @property
    def mount(self) -> mounts.Mount | None:
        return mounts.find(*self._names)

    def barrier(self, agents: list[int]) -> Barrier:
        if self._link.identity.protocol > versions.FIRST_PROTOCOL:
            self._write_back_mappings()
        first = last = self._link.ask(control.CloseSegment(agents), control.SegmentClosed)
        if first.writing and (mount := self.mount):
            # An older server. Closing a file makes the kernel write back what others changed through mappings.
            for path in first.writing:
                with suppress(OSError), files.opened(f"{mount.path}/{path}", files.READ):
                    pass
            last = self._link.ask(control.CloseSegment(agents), control.SegmentClosed)
        suspects = [os.fsencode(path) for path in {*first.suspects, *last.suspects}]
        return Barrier(
            last.segment,
            last.epoch,
            last.blind,
            first.gap or last.gap,
            suspects,
            first.lost or last.lost,
        )

    def _write_back_mappings(self) -> None:
        # Asking first also shows that the server answers, which opening its mount could wait for without end.
        self._link.ask(control.Flush(), bool)
        if mount := self.mount:
            # A server that has just died, or a root that may not be read, is the barrier's to notice.
            with suppress(OSError), files.opened(mount.path, files.DIRECTORY) as root:
                if os.fstat(root).st_dev == mount.device:
                    syscalls.sync_file_system(root)

    def written_since_barrier(self, paths: list[bytes]) -> set[bytes]:
        request = control.ListWritten([os.fsdecode(path) for path in paths])
        return set(map(os.fsencode, self._link.ask(request, list[str])))

    def may_be_open_for_writing(self, paths: Collection[bytes]) -> bool:
        if len(paths) > _MOST_ASKED_ABOUT or (mount := self.mount) is None:
            return True
        return not all(files.has_no_writer(os.fsencode(mount.path) + b"/" + path) for path in paths)

    def captured(self, barrier: Barrier, tree: bytes) -> None:
        self._link.tell(control.Captured(barrier.epoch, tree.hex()))

    def distrust(self, paths: list[bytes]) -> None:
        self._link.tell(control.Distrust([os.fsdecode(path) for path in paths]))

    def take_over(self, path: bytes) -> None:
        """Have a fork's server copy what `path` inherits from the parent."""
        if self._link.identity.protocol > versions.FIRST_PROTOCOL:
            while not self._link.ask(control.TakeOver(os.fsdecode(path)), bool):
                pass  # The server waits a while before each such reply.

    def configure(self, settings: Settings) -> None:
        values = msgspec.to_builtins(settings)
        if self._link.identity.protocol == versions.FIRST_PROTOCOL:
            values = {name: values[name] for name in control.FIRST_PROTOCOL_SETTINGS}
        self._link.tell(control.Configure(values))

    def pruned(self) -> None:
        self._link.tell(control.Pruned())

    def detach(self) -> None:
        """Unmount, and wait until the server has stopped recording."""
        with suppress(ConnectionError):
            self._link.ask(control.Detach(), object)

    def close(self) -> None:
        self._link.close()

    def _nudge(self) -> None:
        """An older server blocks in read() if a request is withdrawn once announced. Any new one frees it."""
        if self.version == versions.FIRST_VERSION and (mount := self.mount):
            mount.is_dead()
