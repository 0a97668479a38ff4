"""The writing half of a file system: each change is kept, done, and recorded, in that order."""

import errno
import fcntl
import os
import stat
import time
from collections.abc import Callable
from typing import NamedTuple

from tmfs.fs import checkpoint_directory, renames
from tmfs.fs.nodes import Handle, Node, OpenRow, failure
from tmfs.fs.recorder import Harm, authorship_of, shared_inode
from tmfs.fs.watched_view import WatchedView
from tmfs.fs.writers import Writers
from tmfs.ledger.events import ABSENT, Before, Op, Was, Write, Writer
from tmfs.paths import join
from tmfs.system.stamps import OWN_STAMP
from tmfs.system.syscalls import RENAME_EXCHANGE, RENAME_NOREPLACE

# The kernel has already applied the other flags, or they would move the writes that it sends.
_PASSED_FLAGS = os.O_ACCMODE | os.O_SYNC | os.O_DSYNC
_SQLITE_ENDINGS = (b"-wal", b"-shm", b"-journal")


class NewAttributes(NamedTuple):
    """What a request sets. None, or -1 for an owner, leaves that as it is."""

    size: int | None = None
    mode: int | None = None
    uid: int = -1
    gid: int = -1
    atime_ns: int | None = None
    mtime_ns: int | None = None


class WorkspaceView(WatchedView):
    """The view in which users and agents work. `thread` is always the one that made the request."""

    writers = Writers()

    def _begin(self, thread: int) -> Writer:
        writer = self.writers.identify(thread)
        self.catch_up()
        return writer

    def _interrupt_database(self, parent: Node, name: bytes, writer: Writer) -> None:
        """Keep all of a SQLite database's files when one of them gets a new author.

        They only make sense together, so a version of one is of no use without the others of that moment.
        """
        base = name.rpartition(b"-")[0] if name.endswith(_SQLITE_ENDINGS) else name
        children = parent.entries.children
        for ending in (b"", *_SQLITE_ENDINGS):
            if sibling := children.get(base + ending):
                self.recorder.interrupt(sibling, writer)

    def link_text(self, node: Node, thread: int) -> bytes:
        """A fork redirects some symlinks. tmfs itself gets the stored text, which is what checkpoints hold."""
        stored = node.view.readlink(node)
        path = node.path() if node.view is self else join(checkpoint_directory.NAME, node.path())
        shown = self.directory.shown_link(path, stored)
        return stored if shown == stored or OWN_STAMP in self.writers.identify(thread).stamps else shown

    # New names

    def create(self, parent: Node, name: bytes, mode: int, flags: int, thread: int) -> Handle:
        writer = self._begin(thread)
        path = self._new_path(parent, name)
        try:
            descriptor = self.directory.create(path, flags & _PASSED_FLAGS, mode)
        except FileExistsError:
            # It was made outside the mount a moment ago. Have the kernel look again and open it.
            raise failure(errno.EEXIST if flags & os.O_EXCL else errno.ESTALE) from None
        node = self._added(Op.CREATE, parent, name, path, writer, os.fstat(descriptor))
        authorship_of(node).row = OpenRow(writer, [path])
        return self._open_for_writing(node, descriptor, flags, writer)

    def mkdir(self, parent: Node, name: bytes, mode: int, thread: int) -> Node:
        return self._make(Op.MKDIR, parent, name, thread, lambda path: self.directory.mkdir(path, mode))

    def mknod(self, parent: Node, name: bytes, mode: int, device: int, thread: int) -> Node:
        return self._make(
            Op.MKNOD, parent, name, thread, lambda path: self.directory.mknod(path, mode, device)
        )

    def symlink(self, parent: Node, name: bytes, target: bytes, thread: int) -> Node:
        return self._make(Op.SYMLINK, parent, name, thread, lambda path: self.directory.symlink(path, target))

    def link(self, node: Node, parent: Node, name: bytes, thread: int) -> Node:
        def link(path: bytes) -> None:
            self._make_writable(node)
            self.directory.link(path, node.path())

        return self._make(Op.LINK, parent, name, thread, link, node)

    def _make(
        self,
        op: Op,
        parent: Node,
        name: bytes,
        thread: int,
        make: Callable[[bytes], None],
        existing: Node | None = None,
    ) -> Node:
        writer = self._begin(thread)
        path = self._new_path(parent, name)
        make(path)
        if (status := self.directory.lstat(path)) is None:
            raise failure(errno.ESTALE)
        return self._added(op, parent, name, path, writer, status, existing)

    def _new_path(self, parent: Node, name: bytes) -> bytes:
        if not parent.entries.watched:
            self._before_reading(parent)
        return parent.child_path(name)

    def _added(
        self,
        op: Op,
        parent: Node,
        name: bytes,
        path: bytes,
        writer: Writer,
        status: os.stat_result,
        existing: Node | None = None,
    ) -> Node:
        self.catch_up((path,))
        other = existing.path() if existing else None
        node = self._adopt(parent, name, path, status)
        parent.changed()
        self.recorder.settle_owner(node, writer, Before(Was.MOVED) if existing else ABSENT)
        self._interrupt_database(parent, name, writer)
        self.recorder.record(writer, [Write(time.time(), op, path, ABSENT, writer.number, other)])
        return node

    # Content and attributes

    def open(self, node: Node, flags: int, thread: int) -> Handle:
        if not flags & (os.O_ACCMODE | os.O_TRUNC):
            # Whoever changed the file outside the mount, and now reads it inside, must see the change.
            self.catch_up()
            self._kernel.await_pending()
            if not node.links:
                self._nameless(node)
            return self.table.open(node)
        writer = self._begin(thread)
        if flags & os.O_TRUNC:
            self._truncate(node, 0, None, writer, Op.WRITE)
        self._make_writable(node)
        handle = self._open_for_writing(node, self._open_node(node, flags & _PASSED_FLAGS), flags, writer)
        if flags & os.O_TRUNC:
            authorship_of(node).row = OpenRow(writer, node.paths())
        return handle

    def _open_for_writing(self, node: Node, descriptor: int, flags: int, writer: Writer) -> Handle:
        handle = self.table.open(node, descriptor, writer)
        handle.appends = bool(flags & os.O_APPEND)
        return handle

    def write(self, handle: Handle, offset: int, data: bytes) -> int:
        self.catch_up()
        node, descriptor, writer = handle.node, self.descriptor(handle), handle.writer
        assert writer is not None
        # The kernel picks an append's offset from its cached size, which an outside write makes stale.
        to_end = handle.appends and (handle.offsets_stale or offset == os.fstat(descriptor).st_size)
        written = 0

        def write() -> None:
            nonlocal written
            if to_end != handle.descriptor_appends:  # Portable builds of Python lack RWF_APPEND.
                fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_APPEND * to_end)
                handle.descriptor_appends = to_end
            written = os.pwrite(descriptor, data, offset)

        if node.kept_link:
            start = os.fstat(descriptor).st_size if to_end else offset
            self._guard_kept_link(node, start, start + len(data))
        row = authorship_of(node).row
        needs_keeping = row is not None and not to_end and offset < row.unkept
        if row and row.writer is writer and (row.overwritten or not needs_keeping):
            if needs_keeping and row.overwritten:
                row.overwritten.keep(lambda: self._open_node(node, os.O_RDONLY), offset, offset + len(data))
            write()
            row.last_write = time.time()
            node.changed()
            self.catch_up(node.paths())
        else:
            harm = Harm.NONE if to_end or offset >= os.fstat(descriptor).st_size else Harm.OVERWRITE
            row = self._alter(Op.WRITE, node, writer, harm, write, (offset, offset + len(data)))
            authorship_of(node).row = row
        if to_end and handle.offsets_stale:
            self._kernel.drop_inode(node.number, content=True)
        return written

    def prepare_sync(self, handle: Handle, data_only: bool) -> Callable[[], None]:
        """The part of an fsync that is slow, to be run in a thread."""
        node = handle.node
        if handle.descriptor is not None:
            descriptor = os.dup(handle.descriptor)
        elif (node.links or node is self.root) and self.directory.is_on_disk(node.path()):
            descriptor = self._open_node(node, os.O_RDONLY)
        else:
            return self.directory.sync_layout

        def sync() -> None:
            try:
                (os.fdatasync if data_only else os.fsync)(descriptor)
                self.directory.sync_layout()
            finally:
                os.close(descriptor)

        return sync

    def release(self, handle: Handle) -> None:
        if handle.writer is None:
            self.table.close(handle)
            return
        self.catch_up()
        self.table.close(handle)
        row = authorship_of(handle.node).row
        if row and not any(other.writer is row.writer for other in handle.node.handles):
            self.recorder.end_row(handle.node)
        self.catch_up(handle.node.paths())

    def set_attributes(self, node: Node, new: NewAttributes, handle: Handle | None, thread: int) -> None:
        writer = self._begin(thread)
        if new.size is not None:
            self._truncate(node, new.size, handle, writer, Op.TRUNCATE)
            if new.mode is None:
                return  # the times that come with it are "now", which truncating has set
        if new.mode is not None and (new.mode & 0o500 != 0o500 if node.directory else not new.mode & 0o400):
            self.hold_open(list(self.table.handles.values()))
        self._make_writable(node)

        def change() -> None:
            named = bool(node.links) or node is self.root
            path = node.path() or b"." if named else b"/proc/self/fd/%d" % self._nameless(node)
            root = self.directory.root
            if (new.uid, new.gid) != (-1, -1):
                os.chown(path, new.uid, new.gid, dir_fd=root, follow_symlinks=not named)
            if new.mode is not None:
                os.chmod(path, stat.S_IMODE(new.mode), dir_fd=root)
            if new.atime_ns is not None or new.mtime_ns is not None:
                now = self.stat(node)
                atime = now.st_atime_ns if new.atime_ns is None else new.atime_ns
                mtime = now.st_mtime_ns if new.mtime_ns is None else new.mtime_ns
                os.utime(path, ns=(atime, mtime), dir_fd=root, follow_symlinks=not named)

        self._guard_kept_link(node, 0, 0)
        row = node.authorship.row if node.authorship else None
        if row and row.writer is writer:
            change()  # the row of the writer's open file covers it
            row.last_write = time.time()
            node.changed()
            self.catch_up(node.paths())
        else:
            self._alter(Op.TOUCH if new.mode is None else Op.CHMOD, node, writer, Harm.NONE, change)

    def _truncate(self, node: Node, size: int, handle: Handle | None, writer: Writer, op: Op) -> None:
        def truncate() -> None:
            if handle is not None:
                os.ftruncate(self.descriptor(handle), size)
                return
            self._make_writable(node, content=size > 0)
            descriptor = self._open_node(node, os.O_WRONLY)
            try:
                os.ftruncate(descriptor, size)
            finally:
                os.close(descriptor)

        harm = Harm.OVERWRITE if size < self.stat(node).st_size else Harm.NONE
        if size:
            self._make_writable(node)
        self._guard_kept_link(node, size, None)
        self._alter(op, node, writer, harm, truncate, (size, None))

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
            writer, paths, before.size if before.was in (Was.PREFIX, Was.PATCHED) else 0, overwritten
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
        if node.links and self.directory.make_writable(node.path(), content=content):
            self._follow_copy(node)

    def _follow_copy(self, node: Node) -> None:
        node.changed()
        for handle in node.handles:
            if handle.descriptor is not None:
                os.close(handle.descriptor)
                handle.descriptor = None

    def take_over(self, path: bytes) -> None:
        """In a fork, copy what `path` inherits from the parent's live files."""

        def copied(path: bytes) -> None:
            status = self.directory.lstat(path)
            if status and (node := self.table.nodes.get(self.directory.number(status))):
                self._follow_copy(node)
                self._kernel.drop_inode(node.number, content=True)

        self.directory.take_over(path, copied)
        self._kernel.await_pending()

    # Names that go away

    def remove(self, parent: Node, name: bytes, thread: int, *, directory: bool) -> None:
        writer = self._begin(thread)
        path = parent.child_path(name)
        node, status = self._existing(parent, name, path)
        before = self.recorder.before(node, path, status, writer, Harm.REMOVE)
        remove = self.directory.rmdir if directory else self.directory.unlink
        self._take_name(node, path, lambda: remove(path), before)
        self.catch_up((path,))
        self._unlink_node(parent, name)
        parent.changed()
        self._interrupt_database(parent, name, writer)
        op = Op.RMDIR if directory else Op.UNLINK
        self.recorder.record(writer, [Write(time.time(), op, path, before, writer.number)])
        self.recorder.vouch_for(writer, node.paths(), time.time())  # its other names have a new ctime

    def _existing(self, parent: Node, name: bytes, path: bytes) -> tuple[Node, os.stat_result]:
        node = self.load(parent, name, path)
        if node is None or node.status is None:
            raise failure(errno.EROFS if self.lookup(parent, name) else errno.ENOENT)
        return node, node.status

    def _take_name(self, node: Node, path: bytes, change: Callable[[], None], before: Before) -> None:

        def pin_and_change() -> None:
            if len(node.links) == 1 and node.pin is None:
                if node.handles:
                    self._make_writable(node)
                node.pin = self.directory.pin(path)
            try:
                change()
            except OSError:
                node.unpin()
                raise

        self._attempt(pin_and_change, [before], node)
        self.recorder.end_row(node)
        authorship_of(node).owner = None  # Any other names start afresh.
        if node.pin is not None and before.is_quarantined and os.fstat(node.pin).st_nlink == 1:
            node.kept_link = self.recorder.keeper.guard(before)
        node.changed()

    def rename(self, parent: Node, name: bytes, to: Node, new_name: bytes, flags: int, thread: int) -> None:
        writer = self._begin(thread)
        source, target = parent.child_path(name), self._new_path(to, new_name)
        node, status = self._existing(parent, name, source)
        other = self.load(to, new_name, target)
        if other is None and self.lookup(to, new_name):
            raise failure(errno.EROFS)
        if other is not None and flags & RENAME_NOREPLACE:
            raise failure(errno.EEXIST)
        if other is node:
            return
        exchange = bool(flags & RENAME_EXCHANGE)
        moving = self.recorder.before(node, source, status, writer, Harm.NONE)
        self._make_writable(node)
        if other is not None and exchange:
            self._make_writable(other)
            displaced = renames.before_move(self.directory, self.recorder, target, source, writer, 1)
        elif other is not None:
            displaced = self.recorder.before(other, target, self.stat(other), writer, Harm.REPLACE)
        else:
            displaced = ABSENT
        if moving.was not in (Was.STORED, Was.LINK, Was.DIRECTORY):
            moving = renames.before_move(self.directory, self.recorder, source, target, writer)
        movers = (node, other) if exchange and other else (node,)
        inside = []
        if any(mover.directory for mover in movers):
            inside = renames.moved_contents(self.directory, self.recorder, source, target, writer, exchange)

        def rename() -> None:
            if other is None or exchange:
                self.directory.rename(source, target, flags)
            else:
                self._take_name(
                    other, target, lambda: self.directory.rename(source, target, flags), displaced
                )

        self._attempt(rename, [moving, displaced, *(write.before for write in inside)], node)
        parent.detach(name)
        if other is not None and exchange:
            to.detach(new_name)
            parent.attach(name, other)
        self._unlink_node(to, new_name)
        to.attach(new_name, node)
        self.catch_up((source, target))
        for mover in movers:
            mover.changed()
            for moved in mover.subtree():
                if moved.authorship:
                    self.recorder.settle_owner(moved, writer, Before(Was.MOVED))
        for directory, entry in ((parent, name), (to, new_name)):
            directory.changed()
            self._interrupt_database(directory, entry, writer)
        now = time.time()
        writes = [
            Write(now, Op.RENAME, target, displaced, writer.number, source),
            Write(now, Op.RENAME if exchange else Op.MOVE, source, moving, writer.number, target),
        ]
        self.recorder.record(writer, writes + inside)

    # The orchestrator's barrier

    def open_for_writing(self) -> list[bytes]:
        return [
            path for handle in self.table.handles.values() if handle.writer for path in handle.node.paths()
        ]

    def restart_rows(self) -> None:
        """Make the next write to each open file a new row, so that it is in the next changed set."""
        for handle in self.table.handles.values():
            self.recorder.end_row(handle.node)
