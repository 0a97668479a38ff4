"""Three ways to learn what has changed: a file server, inotify, or looking at everything."""

import json
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from tmfs.settings import Settings
from tmfs.system import files, mounts

_PATIENCE_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 60


class Barrier(NamedTuple):
    """All that happened before it is in the spool, in `suspects`, or can only be found by a scan."""

    segment: int | None = None  # the last closed one; None if nothing is writing the spool
    epoch: int = 0
    scan: bool = False
    gap: bool = False  # writes may have gone unrecorded
    suspects: Iterable[bytes] = ()
    writing: Iterable[bytes] | None = None  # files that are open for writing, if that is known


class Tracker:
    """Nothing is watching, so each capture compares stat data."""

    method = "scan"

    @property
    def mount(self) -> mounts.Mount | None:
        return None

    def barrier(self, agents: list[int]) -> Barrier:
        return Barrier(scan=True)

    def written_since_barrier(self, paths: list[bytes]) -> set[bytes]:
        """Those of `paths` whose rows will come with the next barrier."""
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
    """inotify, read only at barriers. If its queue overflows between two, a scan makes up for it."""

    method = "watch"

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
    """The connection to a file server. Raises ConnectionError once the server is gone."""

    method = "mount"

    def __init__(self, address: str, project: str, workspace: str) -> None:
        self._names = (project, workspace)
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_LONGEST_WAIT_SECONDS)
        try:
            self._socket.connect(address)
            pid, descriptors, _, _ = socket.recv_fds(self._socket, 10, 1, socket.MSG_CMSG_CLOEXEC)
            if not descriptors:
                raise ConnectionResetError
        except OSError:
            self._socket.close()
            raise ConnectionError from None
        self._socket.settimeout(_PATIENCE_SECONDS)
        self.pid, self.root = int(pid), descriptors[0]

    @property
    def mount(self) -> mounts.Mount | None:
        return mounts.find(*self._names)

    def barrier(self, agents: list[int]) -> Barrier:
        reply = self._ask(do="barrier", agents=agents)
        if reply["writing"] and (mount := self.mount):
            # Closing a file makes the kernel write back what others have changed through mappings.
            for path in reply["writing"]:
                with suppress(OSError), files.opened(f"{mount.path}/{path}", files.READ):
                    pass
            first, reply = reply, self._ask(do="barrier", agents=agents)
            reply["gap"] |= first["gap"]
            reply["suspects"] += first["suspects"]
        suspects, writing = ([os.fsencode(path) for path in reply[key]] for key in ("suspects", "writing"))
        return Barrier(reply["segment"], reply["epoch"], reply["blind"], reply["gap"], suspects, writing)

    def written_since_barrier(self, paths: list[bytes]) -> set[bytes]:
        return set(map(os.fsencode, self._ask(do="written", paths=list(map(os.fsdecode, paths)))))

    def captured(self, barrier: Barrier, tree: bytes) -> None:
        self._tell(do="captured", epoch=barrier.epoch, tree=tree.hex())

    def distrust(self, paths: list[bytes]) -> None:
        self._tell(do="distrust", paths=[os.fsdecode(path) for path in paths])

    def configure(self, settings: Settings) -> None:
        self._tell(do="configure", settings=msgspec.to_builtins(settings))

    def pruned(self) -> None:
        self._tell(do="pruned")

    def detach(self) -> None:
        """Unmount, and wait until the server has stopped recording."""
        with suppress(ConnectionError):
            self._ask(do="detach")

    def close(self) -> None:
        self._socket.close()

    def _tell(self, **request: object) -> None:
        with suppress(OSError):  # the next barrier notices
            self._socket.sendall(json.dumps(request).encode() + b"\n")

    def _ask(self, **request: object) -> Any:
        self._tell(**request)
        reply, waited = b"", 0.0
        while not reply.endswith(b"\n"):
            try:
                received = self._socket.recv(1 << 16)
            except TimeoutError:
                waited += _PATIENCE_SECONDS
                if waited > _LONGEST_WAIT_SECONDS:
                    raise
                # libfuse blocks in read() if a request is withdrawn just after it was announced.
                # Any new request frees it.
                if mount := self.mount:
                    mount.is_dead()
                continue
            if not received:
                raise ConnectionResetError
            reply += received
        return json.loads(reply)
