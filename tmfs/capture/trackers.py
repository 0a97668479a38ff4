"""Three ways to learn what has changed: a file server, inotify, or looking at everything."""

import enum
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from tmfs.capture.server_link import ServerLink
from tmfs.protocol import control, versions
from tmfs.settings import Settings
from tmfs.system import files, mounts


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
    writing: Iterable[bytes] | None = None  # files that are open for writing, if that is known
    lost: bool = False  # the file server saw writes that it could not put in the spool


class Tracker:
    """The simplest tracker: nothing watches the files, so each capture compares their stat data."""

    method = Method.SCAN

    @property
    def mount(self) -> mounts.Mount | None:
        return None

    def barrier(self, agents: list[int]) -> Barrier:
        return Barrier(scan=True)

    def written_since_barrier(self, paths: list[bytes]) -> set[bytes]:
        """Return those of `paths` whose writes the next barrier will bring."""
        return set()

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
        self._link = ServerLink(address, self._nudge)
        self.pid, self.root, self.version = self._link.pid, self._link.root, self._link.identity.version

    @property
    def mount(self) -> mounts.Mount | None:
        return mounts.find(*self._names)

    def barrier(self, agents: list[int]) -> Barrier:
        first = last = self._link.ask(control.CloseSegment(agents), control.SegmentClosed)
        if first.writing and (mount := self.mount):
            # Closing a file makes the kernel write back what others have changed through mappings.
            for path in first.writing:
                with suppress(OSError), files.opened(f"{mount.path}/{path}", files.READ):
                    pass
            last = self._link.ask(control.CloseSegment(agents), control.SegmentClosed)
        suspects = [os.fsencode(path) for path in {*first.suspects, *last.suspects}]
        writing = [os.fsencode(path) for path in last.writing]
        return Barrier(
            last.segment,
            last.epoch,
            last.blind,
            first.gap or last.gap,
            suspects,
            writing,
            first.lost or last.lost,
        )

    def written_since_barrier(self, paths: list[bytes]) -> set[bytes]:
        request = control.ListWritten([os.fsdecode(path) for path in paths])
        return set(map(os.fsencode, self._link.ask(request, list[str])))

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
        """libfuse blocks in read() if a request is withdrawn just after it was announced. Any new one frees it."""
        if mount := self.mount:
            mount.is_dead()
