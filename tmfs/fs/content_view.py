"""Changing files in place: each change is kept, done, and recorded, in that order."""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

from tmfs.fs import identity
from tmfs.fs.backing import RealDirectory
from tmfs.fs.descriptors import Descriptor
from tmfs.fs.mapped_writes import MappedWrites
from tmfs.fs.nodes import Node, OpenRow, Remains, Table, failure
from tmfs.fs.recorder import Harm, Recorder, authorship_of, shared_inode
from tmfs.fs.renames import Move
from tmfs.fs.watched_view import KernelCache, WatchedView
from tmfs.fs.watcher import Watcher
from tmfs.fs.writers import Writers
from tmfs.ledger.events import ABSENT, Before, Op, Was, Write, Writer
from tmfs.system import files, syscalls

_SQLITE_ENDINGS = (b"-wal", b"-shm", b"-journal")
_NO_ATTRIBUTE = (errno.ENODATA, errno.EOPNOTSUPP)
_SYMLINK = stat.S_IFLNK >> 12
# One write-back serves a whole run of seeks.
_SEEKING_SECONDS = 0.1


class NewAttributes(NamedTuple):
    """What a request sets. None, or -1 for an owner, leaves that as it is."""

    size: int | None = None
    mode: int | None = None
    uid: int = -1
    gid: int = -1
    atime_ns: int | None = None
    mtime_ns: int | None = None
    # Both times are set to now, which takes only the right to write.
    touches: bool = False
    # The size is set through an open file, and not by O_TRUNC or by name.
    through_file: bool = False


class ContentView(WatchedView):
    """Writes content and attributes. `thread` is always the one that made the request."""

    def __init__(
        self,
        table: Table,
        directory: RealDirectory,
        recorder: Recorder,
        watcher: Watcher | None,
        kernel: KernelCache,
        past: Node,
    ) -> None:
        super().__init__(table, directory, recorder, watcher, kernel, past)
        self.writers = Writers()
        self.mapped_writes = MappedWrites(self.writers)
        # The renames of directories whose rows are being prepared.
        self._moves: dict[tuple[Node, bytes], Move] = {}

    def writable(self, number: int) -> Node:
        node = self.table.nodes[number]
        if node.view is not self:
            raise failure(errno.EROFS)
        return node

    def _begin(self, thread: int) -> Writer:
        writer = self.writers.identify(thread)
        self._make_room()
        self.catch_up()
        return writer

    def _await_moves(self, paths: Iterable[bytes]) -> None:
        for move in self._moves.values():
            move.hold_back(paths)

    def _interrupt_database(self, parent: Node, name: bytes, writer: Writer) -> None:
        """Keep all of a SQLite database's files when one of them gets a new author.

        They only make sense together, so a version of one is of no use without the others of that moment.
        """
        base = name.rpartition(b"-")[0] if name.endswith(_SQLITE_ENDINGS) else name
        children = parent.entries.children
        for ending in (b"", *_SQLITE_ENDINGS):
            if sibling := children.get(base + ending):
                self.recorder.interrupt(sibling, writer)

    # Content

    def write(
        self, node: Node, offset: int, data: bytes | memoryview, thread: int, appends: bool = False
    ) -> int:
        return self._write(node, offset, data, self._begin(thread), appends)

    def write_back(self, node: Node, offset: int, data: memoryview, thread: int) -> int:
        """Write what was changed through a mapping."""
        writer = self.mapped_writes.writer(node, thread, self.recorder.last_writer(node))
        self._make_room()
        self.catch_up()
        return self._write(node, offset, data, writer, False)

    def _write(self, node: Node, offset: int, data: bytes | memoryview, writer: Writer, appends: bool) -> int:
        held = self._for_writing(node, writer)
        descriptor, start = held.number, offset
        if appends:
            # The kernel picks an append's offset from its cached size, which a write from beneath makes stale.
            start = os.fstat(descriptor).st_size
        if appends != held.appends:  # Portable builds of Python lack RWF_APPEND.
            fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND * appends)
            held.appends = appends
        written = 0

        def write() -> None:
            nonlocal written
            written = os.pwrite(descriptor, data, start)

        self._change_content(node, writer, write, start, start + len(data))
        node.has_pages = True
        if start != offset:
            self._kernel.drop_inode(node.number, content=True)
        return written

    def allocate(self, node: Node, mode: int, offset: int, length: int, thread: int) -> None:
        writer = self._begin(thread)
        if mode & ~(syscalls.FALLOCATE_KEEP_SIZE | syscalls.FALLOCATE_ZEROING):
            raise failure(errno.EOPNOTSUPP)
        descriptor = self._for_writing(node, writer).number
        start = (
            offset
            if mode & syscalls.FALLOCATE_ZEROING
            else max(offset + length, os.fstat(descriptor).st_size)
        )
        self._change_content(
            node, writer, lambda: syscalls.allocate(descriptor, mode, offset, length), start, offset + length
        )

    def _change_content(
        self, node: Node, writer: Writer, change: Callable[[], None], start: int, end: int
    ) -> None:
        """`change` destroys whatever lies from `start` to `end`. One row covers a run of a writer's changes."""
        if node.kept_link:
            self._guard_kept_link(node, start, max(start, end))
        state = authorship_of(node)
        row = state.row
        if row and row.writer is writer and (row.overwritten or start >= row.unkept):
            if row.overwritten and start < row.unkept:
                row.overwritten.keep(lambda: self._open_node(node, os.O_RDONLY), start, end)
            self._within_row(node, row, change)
        else:
            harm = Harm.NONE if start >= self.stat(node).st_size else Harm.OVERWRITE
            row = self._alter(Op.WRITE, node, writer, harm, change, (start, end))
            authorship_of(node).row = row

    def _within_row(self, node: Node, row: OpenRow, change: Callable[[], None]) -> None:
        change()
        row.last_write = time.time()
        node.changed()
        self.catch_up(row.paths)

    def _for_writing(self, node: Node, writer: Writer, *, content: bool = True) -> Descriptor:
        if self._moves:
            self._await_moves(node.paths())
        descriptors = self.table.descriptors
        held = descriptors.get(node)
        if held is None or not held.writable:
            self._make_writable(node, content=content)
            held = descriptors.add(node, self._open_node(node, os.O_RDWR), writable=True)
        return descriptors.use(held, writer.lineage[0].pid)

    def _truncate(self, node: Node, size: int, writer: Writer, op: Op) -> None:
        def truncate() -> None:
            # Only now, so that a fork's old content is still there to be kept, and is never copied.
            os.ftruncate(self._for_writing(node, writer, content=size > 0).number, size)

        harm = Harm.OVERWRITE if size < self.stat(node).st_size else Harm.NONE
        if size or isinstance(node.pin, Remains):
            self._make_writable(node)
        self._guard_kept_link(node, size, None)
        row = self._alter(op, node, writer, harm, truncate, (size, None))
        if not size:
            authorship_of(node).row = OpenRow(writer, row.paths, row.began)

    def before_seeking(self, node: Node, thread: int) -> None:
        """What looks like a hole may hold data that a mapping has not yet written back."""
        held = node.view.descriptor(node, thread)
        if node.view is self and time.monotonic() > held.written_back + _SEEKING_SECONDS:
            held.written_back = time.monotonic()
            size = os.fstat(held.number).st_size
            if size and os.lseek(held.number, 0, os.SEEK_HOLE) < size:
                self._kernel.drop_inode(node.number, content=True)
                self._kernel.await_inodes()

    def prepare_sync(self, node: Node, data_only: bool) -> Callable[[], None]:
        """The part of an fsync that is slow, to be run in a thread."""
        held = self.table.descriptors.get(node)
        if not (held and held.writable) and not self._is_on_disk(node):
            return self.directory.sync_layout
        # Not a copy of one that is open for writing: closing that would look like a write from beneath.
        descriptor = self._open_node(node, os.O_RDONLY)

        def sync() -> None:
            try:
                (os.fdatasync if data_only else os.fsync)(descriptor)
                self.directory.sync_layout()
            finally:
                os.close(descriptor)

        return sync

    def _is_on_disk(self, node: Node) -> bool:
        if node.links or node is self.root:
            return self.directory.is_on_disk(node.path())
        return isinstance(node.pin, int)

    # Attributes

    def set_attributes(self, node: Node, new: NewAttributes, thread: int) -> None:
        writer = self._begin(thread)
        if self._moves:
            self._await_moves(node.paths())
        if new.size is not None:
            self._truncate(node, new.size, writer, Op.TRUNCATE if new.size or new.through_file else Op.WRITE)
            if new.mode is None:
                return  # the times that come with it are "now", which truncating has set
        owners, has_times = (new.uid, new.gid), new.atime_ns is not None or new.mtime_ns is not None
        if new.mode is None and owners == (-1, -1) and not has_times:
            return
        if new.mode is not None and node.kind == _SYMLINK:
            raise failure(errno.EOPNOTSUPP)

        def change() -> None:
            target, follow = self._address(node)
            if owners != (-1, -1):
                os.chown(target, *owners, follow_symlinks=follow)
            if new.mode is not None:
                os.chmod(target, stat.S_IMODE(new.mode))
            if new.touches:
                os.utime(target, follow_symlinks=follow)
            elif has_times:
                atime = self.stat(node).st_atime_ns if new.atime_ns is None else new.atime_ns
                mtime = self.stat(node).st_mtime_ns if new.mtime_ns is None else new.mtime_ns
                os.utime(target, ns=(atime, mtime), follow_symlinks=follow)

        self._change_attributes(Op.TOUCH if new.mode is None else Op.CHMOD, node, writer, change)

    def _change_attributes(self, op: Op, node: Node, writer: Writer, change: Callable[[], None]) -> None:
        self._make_writable(node)
        self._guard_kept_link(node, 0, 0)
        row = node.authorship.row if node.authorship else None
        if row and row.writer is writer:
            self._within_row(node, row, change)
        else:
            self._alter(op, node, writer, Harm.NONE, change)

    def _address(self, node: Node) -> tuple[int | bytes, bool]:
        """What to give a system call that takes a path or a descriptor, and whether it must follow links."""
        if (held := self.table.descriptors.get(node)) and held.writable:
            return held.number, True
        if node.links:
            return b"/proc/self/fd/%d/%s" % (self.directory.root, node.path()), False
        return b"/proc/self/fd/%d" % (
            self.directory.root if node is self.root else self._nameless(node)
        ), True

    def drop_privilege(self, node: Node, thread: int) -> None:
        """The disk does this when an ordinary user writes, but it sees only the server, which may be root."""
        if identity.IS_ROOT and (mode := self.stat(node).st_mode) != identity.without_privilege(mode):
            self.set_attributes(node, NewAttributes(mode=identity.without_privilege(mode)), thread)

    def extended_attribute_names(self, node: Node) -> list[bytes]:
        """Checkpoints hold none, so nor does `.tm`, or a file that a fork has not changed."""
        if not self._has_extended_attributes(node):
            return []
        target, follow = self._address(node)
        return list(map(os.fsencode, os.listxattr(target, follow_symlinks=follow)))

    def extended_attribute(self, node: Node, name: bytes) -> bytes | None:
        if not self._has_extended_attributes(node):
            return None
        target, follow = self._address(node)
        try:
            return os.getxattr(target, name, follow_symlinks=follow)
        except OSError as error:
            if error.errno in _NO_ATTRIBUTE:
                return None
            raise failure(errno.ESTALE) if error.errno in files.MISSING else error from None

    def _has_extended_attributes(self, node: Node) -> bool:
        return node.view is self and (self.directory.is_exposed or self._is_on_disk(node))

    def set_extended_attribute(self, node: Node, name: bytes, value: bytes | None, thread: int) -> None:
        """With no `value`, remove it. The row has the old attributes, as every row has."""
        writer = self._begin(thread)
        self._await_moves(node.paths())

        def change() -> None:
            target, follow = self._address(node)
            if value is None:
                os.removexattr(target, name, follow_symlinks=follow)
            else:
                os.setxattr(target, name, value, follow_symlinks=follow)

        self._change_attributes(Op.CHMOD, node, writer, change)

    # Keeping and recording

    def _guard_kept_link(self, node: Node, start: int, end: int | None) -> None:
        """Call before changing a file. One that was deleted while open is the quarantine's own copy."""
        if node.kept_link:
            node.kept_link.keep(lambda: self._open_node(node, os.O_RDONLY), start, end)

    def _alter(
        self,
        op: Op,
        node: Node,
        writer: Writer,
        harm: Harm,
        change: Callable[[], None],
        span: tuple[int, int | None] = (0, None),
    ) -> OpenRow:
        """Change a file in place, which changes it under all of its names."""
        paths = [b""] if node is self.root else node.paths()
        status = self.stat(node)
        # The content is kept if any of the file's names calls for that.
        path = max(paths, key=self.recorder.keeps_inside) if len(paths) > 1 else next(iter(paths), None)
        before = ABSENT if path is None else self.recorder.before(node, path, status, writer, harm, span)
        overwritten = authorship_of(node).overwritten if before.was is Was.PATCHED else None
        self._attempt(change, [before], node)
        node.changed()
        self.catch_up(paths)
        self.recorder.settle_owner(node, writer, before)
        for parent, name in node.links:
            self._interrupt_database(parent, name, writer)
        row = OpenRow(
            writer,
            paths,
            time.time(),
            before.size if before.was in (Was.PREFIX, Was.PATCHED) else 0,
            overwritten,
        )
        inode = shared_inode(status)
        self.recorder.record(
            writer, [Write(row.began, op, p, before, writer.number, None, inode) for p in paths]
        )
        return row

    def _attempt(self, change: Callable[[], None], kept: list[Before], node: Node) -> None:
        try:
            change()
        except Exception:
            authorship_of(node).overwritten = None
            for before in kept:
                self.recorder.keeper.abandon(before)
            raise

    def _make_writable(self, node: Node, *, content: bool = True) -> None:
        if isinstance(node.pin, Remains):
            node.pin = node.pin.copy()
        elif (
            self.directory.is_exposed
            or not node.links
            or not self.directory.make_writable(node.path(), content=content)
        ):
            return
        self._follow_copy(node)

    def _follow_copy(self, node: Node) -> None:
        node.changed()
        self.table.descriptors.close(node)

    def restart_rows(self) -> None:
        """Make the next write to each open file a new row, so that it is in the next changed set."""
        for node in self.table.descriptors:
            self.recorder.end_row(node)
