"""A workspace view with no mount and no processes: a test makes the requests that the kernel would."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path
from typing import NamedTuple

from tmfs.fs.backing import RealDirectory
from tmfs.fs.content_view import NewAttributes
from tmfs.fs.deferred import Deferred
from tmfs.fs.identity import Creator
from tmfs.fs.nodes import Node, Table
from tmfs.fs.recorder import Recorder
from tmfs.fs.watcher import Watcher
from tmfs.fs.workspace_view import WorkspaceView
from tmfs.ledger.events import Was, Write, Writer
from tmfs.ledger.spool import SpoolWriter, read_segment
from tmfs.paths import is_staging
from tmfs.settings import Settings
from tmfs.store.manifest import ManifestEngine
from tmfs.store.quarantine import Quarantine
from tmfs.store.ranges import patched
from tmfs.system import files
from tmfs.system.processes import Process

# The threads that make requests. The last two work for one tool call.
USER, SERVER, AGENT, AGENTS_CHILD = 1, 2, 3, 4
WRITERS = {
    number: Writer(number, "program", (Process(number, 1),), ("call",) if number >= AGENT else ())
    for number in (USER, SERVER, AGENT, AGENTS_CHILD)
}


class Lost(Exception):
    """The rows do not lead to the version that was asked for."""


class _Surroundings:
    """Stands in for /proc and for the kernel's caches."""

    identify = staticmethod(WRITERS.__getitem__)

    def drop_entry(self, parent, name):
        pass

    def drop_inode(self, number, *, content):
        pass

    def drop_listing(self, number, delay):
        pass

    def tell_watchers(self, changes):
        pass

    def await_inodes(self):
        pass

    def await_pending(self):
        pass


class _ListingSpool(SpoolWriter):
    def __init__(self, directory):
        super().__init__(directory, 1, None)
        self.rows = []

    def append(self, writer, writes, framed=()):
        super().append(writer, writes, framed)
        with tempfile.TemporaryDirectory() if any(framed) else contextlib.nullcontext() as directory:
            if directory:
                Path(directory, "1").write_bytes(b"".join(framed))
                writes = [*writes, *(write for _, write in read_segment(directory, 1, None))]
        self.rows += [write for write in writes if isinstance(write, Write) and not is_staging(write.path)]


class Handle(NamedTuple):
    """What the kernel remembers of an open file. The view is never told of it."""

    node: Node
    thread: int
    appends: bool


def request(serve, *arguments, **options):
    """Make a request again after each job that it defers, as the adapter does."""
    while True:
        try:
            return serve(*arguments, **options)
        except Deferred as deferred:
            deferred.job()


class Unmounted:
    """Nothing is ever captured here, so every file counts as ignored."""

    def __init__(self, directory, seal=None, **settings):
        self.path, self.spool = Path(directory, "work"), str(Path(directory, "spool"))
        self.path.mkdir(parents=True)
        os.mkdir(self.spool)
        self._directory = RealDirectory(os.open(self.path, files.DIRECTORY))
        self._spool = _ListingSpool(self.spool)
        self.rows = self._spool.rows
        self.quarantine = Quarantine(f"{directory}/quarantine", Settings(**settings), seal)
        engine = ManifestEngine(f"{directory}/store")
        self.recorder = Recorder(self._directory, self._spool, engine, self.quarantine, Settings(**settings))
        self._watcher = None
        self._serve()

    def _serve(self):
        self.view = WorkspaceView(
            Table(), self._directory, self.recorder, self._watcher, _Surroundings(), None
        )
        self.view.writers = _Surroundings()

    def watch(self):
        """From now on, hear of changes to the real directory."""
        self._watcher = Watcher(self._directory, self.recorder.watches_inside)
        self.recorder.standby.start(self._watcher.watch_tree(b""), lambda: None)
        self._serve()

    def close(self):
        self.view.close_files(list(self.view.table.descriptors))
        for node in self.view.table.nodes.values():
            node.unpin()
        self.recorder.stop()
        if self._watcher:
            self._watcher.close()
        os.close(self._directory.root)

    def node(self, path):
        node = self.view.root
        for name in os.fsencode(path).split(b"/") if path else ():
            node = self.view.lookup(node, name)
            node.lookups += 1
        return node

    def _place(self, path):
        directory, _, name = path.rpartition("/")
        return self.node(directory), os.fsencode(name)

    def open(self, thread, path, flags=os.O_RDWR):
        if not (self.path / path).exists():
            node = request(self.view.create, *self._place(path), 0o644, Creator(thread))
            node.lookups += 1
        elif (node := self.node(path)) and flags & os.O_TRUNC:
            request(self.view.set_attributes, node, NewAttributes(size=0), thread)
        return Handle(node, thread, bool(flags & os.O_APPEND))

    def write(self, handle, offset, content):
        request(self.view.write, handle.node, offset, content, handle.thread, handle.appends)

    def read(self, handle, offset, size):
        return request(self.view.read, handle.node, offset, size, handle.thread)

    def release(self, handle):
        """The server finds, a moment later, that the file is no longer open."""
        self.view.close_files([handle.node])

    def put(self, thread, path, content, offset=None):
        """Replace a file's content, or with `offset` a part of it."""
        handle = self.open(thread, path, os.O_WRONLY | (os.O_TRUNC if offset is None else 0))
        self.write(handle, offset or 0, content)
        self.release(handle)

    def change(self, thread, target, **attributes):
        """Set attributes of a path, or of an open file."""
        is_open = isinstance(target, Handle)
        new = NewAttributes(**attributes, through_file=is_open)
        request(self.view.set_attributes, target.node if is_open else self.node(target), new, thread)

    def mkdir(self, thread, path):
        request(self.view.mkdir, *self._place(path), 0o755, Creator(thread)).lookups += 1

    def link(self, thread, existing, path):
        request(self.view.link, self.node(existing), *self._place(path), thread)

    def remove(self, thread, path):
        is_directory = self.node(path).directory is not None
        request(self.view.remove, *self._place(path), thread, directory=is_directory)

    def rename(self, thread, source, target, flags=0):
        self.node(source)
        request(self.view.rename, *self._place(source), *self._place(target), flags, thread)

    def barrier(self):
        """Returns the position in `rows`."""
        self.view.catch_up()
        self.view.restart_rows()
        self.recorder.barrier()
        return len(self.rows)

    def live(self, path):
        file = self.path / os.fsdecode(path)
        return file.read_bytes() if file.is_file() else None

    def version(self, path, position):
        """What a file held when there were `position` rows, worked out as events.Was describes."""
        path = os.fsencode(path)
        index = next((i for i in range(position, len(self.rows)) if self.rows[i].path == path), None)
        if index is None:
            return self.live(path)
        before = self.rows[index].before
        if before.was is Was.ABSENT or (before.mode and not stat.S_ISREG(before.mode)):
            return None
        if before.was is Was.KEPT:
            return b"".join(self.quarantine.chunks(before.data, before.size, before.modified))
        if before.was is Was.MOVED:
            return self.version(before.data, index + 1 + before.size)
        if before.was is Was.PREFIX:
            return self.version(path, index + 1)[: before.size] if before.size else b""
        if before.was is Was.PATCHED:
            base, ranges = iter([self.version(path, index + 1)]), self.quarantine.ranges(before.data)
            return b"".join(
                patched(base, before.size, ranges, lambda kept: self.quarantine.read_range(before.data, kept))
            )
        raise Lost(before)
