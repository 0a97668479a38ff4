"""Updating a view, and the kernel's caches of it, after changes that go around the mount."""

import os
from collections.abc import Container
from typing import Protocol

from tmfs.fs import checkpoint_directory
from tmfs.fs.backing import RealDirectory
from tmfs.fs.nodes import ROOT_NUMBER, Node, Table
from tmfs.fs.recorder import Recorder
from tmfs.fs.view import View
from tmfs.fs.watcher import Seen, Watcher
from tmfs.ledger.events import Op
from tmfs.paths import split


class KernelCache(Protocol):
    """The kernel's caches. Dropping takes effect later, in a thread that the serving loop never waits for."""

    def drop_entry(self, parent: int, name: bytes) -> None: ...
    def drop_inode(self, number: int, *, content: bool) -> None: ...

    def await_pending(self) -> None:
        """Defer the current request until what was asked so far is done."""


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

    def lookup(self, parent: Node, name: bytes) -> Node | None:
        node = super().lookup(parent, name)
        # Found by name and never listed, so that no tool's walk of the project enters it.
        return (
            self._past if node is None and parent is self.root and name == checkpoint_directory.NAME else node
        )

    def catch_up(self, own: Container[bytes] = ()) -> None:
        """Take in what inotify has queued.

        It is called before and after each of the view's own operations. So an event is the view's own
        exactly if it comes with the second call and names a path in `own`.
        """
        watcher = self._watcher
        if watcher is None or not watcher.pending():
            return
        for path, seen in watcher.read(own):
            status = self._refresh(path)
            if seen is Seen.CLOSE:
                self.recorder.suspect(path)
            # Setting the times of an open file that has been deleted is reported under its old name.
            elif status is not None or seen is not Seen.ATTRIBUTES:
                self.recorder.record_outside(path, Op(seen.value), status)
        if watcher.overflowed:
            watcher.overflowed = False
            self.recorder.note_gap()
            self._purge(self.root)
        if watcher.exhausted:
            self.go_blind()

    def go_blind(self) -> None:
        """Stop caching anything, because without watches nothing reports outside changes."""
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
            node = self.table.nodes.get(self.directory.number(status))
            being_written = node and node.authorship and node.authorship.row
            return not (being_written or self.blind or self.recorder.is_stored(path))

        self.catch_up()
        self.recorder.standby.read_quiet(is_wanted)

    def distrust(self, path: bytes) -> None:
        """Drop what is cached of a file that has changed without an inotify event."""
        self._refresh(path)
        self.recorder.suspect(path)

    def _refresh(self, path: bytes) -> os.stat_result | None:
        directory, name = split(path)
        parent: Node | None = self.root
        for step in directory.split(b"/") if directory else ():
            parent = parent.directory.children.get(step) if parent and parent.directory else None
        try:
            if parent is None or parent.directory is None:
                status = self.directory.lstat(path)
                node = self.table.nodes.get(self.directory.number(status)) if status else None
            else:
                old = parent.directory.children.get(name)
                node = self.load(parent, name, path)
                status = node.status if node else None
                if node is not old:
                    self._kernel.drop_entry(parent.number, name)
                    self._outdate(parent, content=False)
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
        for handle in node.handles:
            handle.offsets_stale = True
        if node.lookups or node is self.root:
            self._kernel.drop_inode(node.number, content=content)

    def _purge(self, top: Node) -> None:
        """Forget all that is cached at and below a node."""
        pending = [top]
        while pending:
            node = pending.pop()
            self._outdate(node, content=True)
            if entries := node.directory:
                entries.complete = entries.watched = False
                for name in (*entries.children, *entries.absent):
                    self._kernel.drop_entry(node.number, name)
                entries.absent.clear()
                for child in entries.children.values():
                    child.doubted = True
                    pending.append(child)

    def _found_again(self, node: Node, parent: Node, status: os.stat_result) -> None:
        super()._found_again(node, parent, status)
        if node.directory is not None or (not node.links and node.pin is None):
            self._purge(node)  # it was moved, or its number reused, outside the mount

    def _lifetime(self, path: bytes) -> float:
        return 0 if self.blind else self.directory.lifetime(path)

    def _before_reading(self, directory: Node) -> None:
        self.catch_up()
        if self._watcher is not None and not self.blind and not directory.entries.watched:
            directory.entries.watched = self._watcher.watch(directory.path()) is not None
            if self._watcher.exhausted:
                self.go_blind()
