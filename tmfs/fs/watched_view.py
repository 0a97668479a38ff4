"""Updating a view, and the kernel's caches of it, after changes that go around the mount."""

import errno
import os
import time
from collections.abc import Callable, Container
from typing import NoReturn, Protocol

from tmfs.fs import checkpoint_directory
from tmfs.fs.backing import RealDirectory, Result, reopen
from tmfs.fs.nodes import ROOT_NUMBER, Node, Table, failure
from tmfs.fs.recorder import Recorder
from tmfs.fs.view import View
from tmfs.fs.watcher import Seen, Watcher
from tmfs.ledger.events import Op
from tmfs.paths import ancestors, in_git_directory, is_staging, join, split
from tmfs.system import files, mounts

# For this long after a directory was written from beneath, the kernel caches nothing more of it. More
# writes tend to follow, and a reader then has to ask the server, which hears of them first.
_UNSETTLED_SECONDS = 2.0


class KernelCache(Protocol):
    """The kernel's caches. Dropping takes effect later, in a thread that the serving loop never waits for."""

    def drop_entry(self, parent: int, name: bytes) -> None: ...
    def drop_inode(self, number: int, *, content: bool) -> None: ...

    def drop_listing(self, number: int, delay: float) -> None:
        """Drop a directory's listing after `delay` seconds."""

    def tell_watchers(self, changes: list[tuple[bytes, Seen]]) -> None:
        """Raise inotify events inside the mount for these changes beneath it."""

    def await_inodes(self) -> None:
        """Defer the current request until the inodes that were to be dropped are."""

    def await_pending(self) -> None:
        """Defer until all that was asked so far is done. No request of the kernel's may wait for this."""


class WatchedView(View):
    """A view of a real directory that other programs may change from beneath the mount."""

    def __init__(
        self,
        table: Table,
        directory: RealDirectory,
        recorder: Recorder,
        watcher: Watcher | None,
        kernel: KernelCache,
        past: Node,
    ) -> None:
        super().__init__(table, directory, ROOT_NUMBER)
        self.directory = directory
        self.recorder = recorder
        self._watcher = watcher
        self._kernel = kernel
        self._past = past
        self.blind = False
        self._unsettled: dict[Node, float] = {}
        # The files that the server has closed since it last read the queue.
        self._closed: set[bytes] = set()
        self._devices: set[int] = set()

    def lookup(self, parent: Node, name: bytes) -> Node | None:
        node = self.child(parent, name)
        # Found by name and never listed, so that no tool's walk of the project enters it.
        return (
            self._past if node is None and parent is self.root and name == checkpoint_directory.NAME else node
        )

    def lifetime_of(self, node: Node) -> int:
        if unsettled := self._unsettled:
            now = time.monotonic()
            if unsettled.get(node, 0) > now or any(unsettled.get(up, 0) > now for up, _ in node.links):
                return 0
            if unsettled[next(reversed(unsettled))] <= now:
                unsettled.clear()
        return node.lifetime

    def catch_up(self, own: Container[bytes] = ()) -> None:
        """Take in what inotify has queued.

        It is called before and after each of the view's own operations. So an event is the view's own
        exactly if it comes with the second call and names a path in `own`.
        """
        watcher = self._watcher
        closed = self._closed
        if closed:
            self._closed = set()
        if watcher is None or not watcher.poll(0):
            return
        if changes := watcher.read(own, closed):
            self._take_in(changes)
        if watcher.overflowed:
            watcher.overflowed = False
            self.recorder.note_gap()
            self._purge(self.root)
        if watcher.exhausted:
            self.go_blind()

    def _take_in(self, changes: list[tuple[bytes, Seen]]) -> None:
        for path, seen in changes:
            status = self._refresh(path)
            if seen is Seen.CLOSE:
                self.recorder.suspect(path)
            # Setting the times of an open file that has been deleted is reported under its old name.
            elif status is not None or seen is not Seen.ATTRIBUTES:
                self.recorder.record_outside(path, Op(seen.value), status)
        if shown := [change for change in changes if self._may_be_watched(change[0])]:
            self._kernel.tell_watchers(shown)

    def _may_be_watched(self, path: bytes) -> bool:
        """A watch keeps its directory in the kernel's cache."""
        directory = split(path)[0]
        is_bulk = is_staging(path) or self.recorder.is_native(directory)
        is_bulk = is_bulk or (in_git_directory(path) and b"/objects/" in path)
        return not is_bulk and self._known(directory) is not None

    def await_current(self, node: Node) -> None:
        """Call before telling the kernel a node's attributes, after which it trusts the pages that it has."""
        self.catch_up()
        if node.has_pages or self._unsettled:
            self._kernel.await_inodes()

    def forget_content(self, node: Node) -> None:
        """Call when a file that may not be cached is looked up, as it is whenever it is opened."""
        if node.has_pages:
            node.has_pages = False
            if (held := self.table.descriptors.get(node)) and not held.writable:
                self.table.descriptors.close(node)  # NFS looks for changes only when a file is opened
            self._kernel.drop_inode(node.number, content=True)
            self._kernel.await_inodes()

    def forget_listing(self, directory: Node) -> None:
        """The kernel would keep it until the directory's time changed, which it need not."""
        self._kernel.drop_listing(directory.number, directory.lifetime)

    def refuse_write(self, node: Node) -> NoReturn:
        """The kernel lets a program open and map any file for writing, and has already changed its pages."""
        self._kernel.drop_inode(node.number, content=True)
        raise failure(errno.EROFS)

    def check_device(self, device: int) -> None:
        """Go blind if part of the workspace is on a file system that other machines change too."""
        if device not in self._devices:
            self._devices.add(device)
            if mounts.is_shared(device):
                self.recorder.trusts_times = False
                self.go_blind()

    def go_blind(self) -> None:
        """Stop caching anything, because nothing reports all outside changes."""
        if not self.blind:
            self.blind = True
            self.recorder.note_gap()
            for node in self.table.nodes.values():
                if node.view is self:
                    node.lifetime = 0
            self._purge(self.root)

    def stand_by(self) -> None:
        """Hold copies of the small files that have gone quiet and that no checkpoint has."""

        def is_wanted(path: bytes, status: os.stat_result) -> bool:
            node = self.table.find(self.directory.number(status))
            being_written = node and node.authorship and node.authorship.row
            return not (being_written or self.blind or self.recorder.is_stored(path))

        self.catch_up()
        self.recorder.standby.read_quiet(is_wanted)

    def distrust(self, path: bytes) -> None:
        """Drop what is cached of a file that has changed without an inotify event."""
        self._refresh(path)
        self.recorder.suspect(path)

    def _known(self, path: bytes) -> Node | None:
        node: Node | None = self.root
        for step in path.split(b"/") if path else ():
            node = node.directory.children.get(step) if node and node.directory else None
        return node

    def _refresh(self, path: bytes) -> os.stat_result | None:
        directory, name = split(path)
        parent = self._known(directory)
        try:
            if parent is None or parent.directory is None:
                status = self.directory.lstat(path)
                node = self.table.find(self.directory.number(status)) if status else None
            else:
                self._unsettled.pop(parent, None)
                self._unsettled[parent] = time.monotonic() + _UNSETTLED_SECONDS
                old = parent.directory.children.get(name)
                node = self.load(parent, name, path)
                status = node.status if node else None
                if node is not old:
                    self._kernel.drop_entry(parent.number, name)
                    self._outdate(parent, content=True)
                    if old is not None:
                        self._outdate(old, content=False)
        except OSError:
            return None  # under a directory that may not be searched
        if node is not None:
            self._outdate(node, content=True)
        return status

    def _outdate(self, node: Node, *, content: bool) -> None:
        node.changed()
        self.recorder.end_row(node)
        node.authorship = None
        if node.lookups or node is self.root:
            self._kernel.drop_inode(node.number, content=content)

    def _purge(self, top: Node) -> None:
        """Forget all that is cached at and below a node.

        A name that is still right stays. Dropping it would detach whatever a sandbox has mounted there.
        """
        pending = [top]
        while pending:
            node = pending.pop()
            self._outdate(node, content=True)
            if entries := node.directory:
                entries.complete = entries.watched = False
                for name in entries.absent:
                    self._kernel.drop_entry(node.number, name)
                entries.absent.clear()
                directory = next(iter(node.paths()), b"" if node is self.root else None)
                for name, child in list(entries.children.items()):
                    child.doubted = True
                    if directory is None or not self._leads_to(join(directory, name), child):
                        self._kernel.drop_entry(node.number, name)
                    pending.append(child)

    def _leads_to(self, path: bytes, node: Node) -> bool:
        try:
            status = self.directory.lstat(path)
        except OSError:
            return False
        return status is not None and self._is_of(node, status)

    def _found_again(self, node: Node, parent: Node, status: os.stat_result) -> None:
        super()._found_again(node, parent, status)
        if node.directory is not None or (not node.links and node.pin is None):
            self._purge(node)  # it was moved, or its number reused, outside the mount

    def _lost_name(self, node: Node) -> None:
        parent, name = node.links[0]
        parent.entries.complete, node.doubted = False, True
        self._kernel.drop_entry(parent.number, name)

    def _lstat(self, path: bytes) -> os.stat_result | None:
        try:
            return self.directory.lstat(path)
        except PermissionError:
            return self._unlocked(path, lambda: self.directory.lstat(path))

    def _open_named(self, node: Node, flags: int) -> int:
        path = node.path()
        try:
            # A FIFO that has taken the file's place must not hang the server.
            descriptor = self.directory.open(path, flags | os.O_NONBLOCK)
        except FileNotFoundError:
            raise failure(errno.ESTALE) from None
        except PermissionError:
            if not self.directory.is_on_disk(path):
                raise
            descriptor = self._unlocked(path, lambda: self._open_whatever_its_mode(path, flags))
        if (
            self.directory.is_exposed
            and node is not self.root
            and not self._is_of(node, os.fstat(descriptor))
        ):
            os.close(descriptor)
            raise failure(errno.ESTALE)
        return descriptor

    def _open_whatever_its_mode(self, path: bytes, flags: int) -> int:
        with files.opened(path or b".", os.O_PATH | os.O_NOFOLLOW, self.directory.root) as descriptor:
            return reopen(descriptor, flags)

    def _unlocked(self, path: bytes, work: Callable[[], Result]) -> Result:
        """The kernel allowed the file to be opened. A mode that has changed since must not matter."""
        try:
            return self.directory.unlocked(path, work)
        finally:
            self.catch_up({path, *ancestors(path)})

    def close_files(self, nodes: list[Node]) -> None:
        descriptors = self.table.descriptors
        for node in nodes:
            if (held := descriptors.get(node)) and held.writable:
                self._closed.update(node.paths())
            descriptors.close(node)
            self.recorder.end_row(node)

    def _lifetime(self, path: bytes) -> int:
        return 0 if self.blind else self.directory.lifetime(path)

    def _before_reading(self, directory: Node) -> None:
        if self._watcher is not None and not self.blind and not directory.entries.watched:
            self.catch_up()
            path = directory.path()
            directory.entries.watched = self._watcher.watch(path) is not None
            if self._watcher.exhausted:
                self.go_blind()
            elif status := self.directory.lstat(path):
                self.check_device(status.st_dev)
