"""Making, removing and moving names: each change is kept, done, and recorded, in that order."""

import errno
import os
import stat
import time
from collections.abc import Callable

from tmfs.fs import checkpoint_directory, renames
from tmfs.fs.content_view import ContentView
from tmfs.fs.deferred import Deferred
from tmfs.fs.identity import Creator
from tmfs.fs.nodes import LONG, Node, OpenRow, failure
from tmfs.fs.recorder import Harm, authorship_of
from tmfs.ledger.events import ABSENT, Before, Op, Was, Write, Writer
from tmfs.paths import join
from tmfs.system import files
from tmfs.system.stamps import OWN_STAMP
from tmfs.system.syscalls import RENAME_EXCHANGE, RENAME_NOREPLACE


class WorkspaceView(ContentView):
    """The view in which users and agents work."""

    def link_text(self, node: Node, thread: int) -> bytes:
        """A fork redirects some symlinks. tmfs itself gets the stored text, which is what checkpoints hold."""
        stored = node.view.readlink(node)
        path = node.path() if node.view is self else join(checkpoint_directory.NAME, node.path())
        shown = self.directory.shown_link(path, stored)
        return stored if shown == stored or OWN_STAMP in self.writers.identify(thread).stamps else shown

    # New names

    def create(self, parent: Node, name: bytes, mode: int, creator: Creator) -> Node:
        writer = self._begin(creator.thread)
        path = self._new_path(parent, name)
        try:
            descriptor = creator.make(lambda: self.directory.create(path, creator.first_mode(mode)))
        except FileExistsError:
            # It was made outside the mount a moment ago. Have the kernel look again.
            raise failure(errno.ESTALE) from None
        began = time.time()
        try:
            self._hand_over(parent, path, mode, creator)
            node = self._added(Op.CREATE, parent, name, path, writer, os.fstat(descriptor))
        except BaseException:
            os.close(descriptor)
            raise
        self.table.descriptors.add(node, descriptor, writable=True)
        self._for_writing(node, writer)
        authorship_of(node).row = OpenRow(writer, [path], began)
        return node

    def create_nameless(self, parent: Node, mode: int, creator: Creator) -> Node:
        """For O_TMPFILE. The file has no row until it gets a name."""
        self.catch_up()
        descriptor = creator.make(
            lambda: self.directory.create_nameless(parent.path(), creator.first_mode(mode))
        )
        try:
            if not creator.is_server:
                creator.take(descriptor, self.stat(parent), mode)
            status = os.fstat(descriptor)
        except OSError:
            os.close(descriptor)
            raise
        lifetime = 0 if self.blind else LONG
        node = self.table.add(Node(self.directory.number(status), self, lifetime, status.st_mode >> 12))
        node.pin = descriptor
        return node

    def mkdir(self, parent: Node, name: bytes, mode: int, creator: Creator) -> Node:
        return self._make(Op.MKDIR, parent, name, creator, lambda path: self.directory.mkdir(path, mode))

    def mknod(self, parent: Node, name: bytes, mode: int, device: int, creator: Creator) -> Node:
        return self._make(
            Op.MKNOD, parent, name, creator, lambda path: self.directory.mknod(path, mode, device)
        )

    def symlink(self, parent: Node, name: bytes, target: bytes, creator: Creator) -> Node:
        return self._make(
            Op.SYMLINK, parent, name, creator, lambda path: self.directory.symlink(path, target)
        )

    def link(self, node: Node, parent: Node, name: bytes, thread: int) -> Node:
        writer = self._begin(thread)
        path = self._new_path(parent, name)
        self._await_moves(node.paths())
        self._make_writable(node)
        if node.links:
            self.directory.link(path, node.path())
            return self._added(Op.LINK, parent, name, path, writer, self._made(path), node)
        self.directory.give_name(path, self._nameless(node))
        self.close_files([node])  # its descriptor is still that of a file with no name
        return self._added(Op.CREATE, parent, name, path, writer, self._made(path))

    def _make(
        self, op: Op, parent: Node, name: bytes, creator: Creator, make: Callable[[bytes], None]
    ) -> Node:
        writer = self._begin(creator.thread)
        path = self._new_path(parent, name)
        creator.make(lambda: make(path))
        self._hand_over(parent, path, 0, creator)
        return self._added(op, parent, name, path, writer, self._made(path))

    def _hand_over(self, parent: Node, path: bytes, mode: int, creator: Creator) -> None:
        """Make a new file its creator's, or else remove it."""
        if creator.is_server:
            return
        with files.opened(path, os.O_PATH | os.O_NOFOLLOW, self.directory.root) as descriptor:
            try:
                creator.take(descriptor, self.stat(parent), mode)
            except OSError:
                is_directory = stat.S_ISDIR(os.fstat(descriptor).st_mode)
                (self.directory.rmdir if is_directory else self.directory.unlink)(path)
                self.catch_up((path,))
                raise

    def _made(self, path: bytes) -> os.stat_result:
        if (status := self.directory.lstat(path)) is None:
            raise failure(errno.ESTALE)
        return status

    def _new_path(self, parent: Node, name: bytes) -> bytes:
        path = parent.child_path(name)
        self._await_moves((path,))
        if not parent.entries.watched:
            self._before_reading(parent)
        return path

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

    def take_over(self, path: bytes) -> None:
        """In a fork, copy what `path` inherits from the parent's live files."""

        def copied(path: bytes) -> None:
            status = self.directory.lstat(path)
            if status and (node := self.table.find(self.directory.number(status))):
                self._follow_copy(node)
                self._kernel.drop_inode(node.number, content=True)

        self.directory.take_over(path, copied)
        self._kernel.await_pending()

    # Names that go away

    def remove(self, parent: Node, name: bytes, thread: int, *, directory: bool) -> None:
        writer = self._begin(thread)
        path = parent.child_path(name)
        self._await_moves((path,))
        self._close_unless_in_use(parent, name)
        node, status = self._existing(parent, name, path)
        before = self.recorder.before(node, path, status, writer, Harm.REMOVE)
        remove = self.directory.rmdir if directory else self.directory.unlink
        self._take_name(node, path, status, lambda: remove(path), before)
        self.catch_up((path,))
        self._unlink_node(parent, name)
        parent.changed()
        self._interrupt_database(parent, name, writer)
        op = Op.RMDIR if directory else Op.UNLINK
        self.recorder.record(writer, [Write(time.time(), op, path, before, writer.number)])
        self.recorder.vouch_for(writer, node.paths(), time.time())  # its other names have a new ctime

    def _close_unless_in_use(self, parent: Node, name: bytes) -> None:
        """NFS and its like do not delete an open file, but give it a hidden name that keeps its directory."""
        node = parent.entries.children.get(name) if self.blind else None
        if node and (held := self.table.descriptors.get(node)):
            if not held.checked:
                raise Deferred(lambda: held.check(name))
            if not held.in_use and held.checked == held.used:
                self.close_files([node])
            held.checked = 0

    def _existing(self, parent: Node, name: bytes, path: bytes) -> tuple[Node, os.stat_result]:
        node = self.load(parent, name, path)
        if node is None or node.status is None:
            raise failure(errno.EROFS if self.lookup(parent, name) else errno.ENOENT)
        return node, node.status

    def _take_name(
        self, node: Node, path: bytes, status: os.stat_result, change: Callable[[], None], before: Before
    ) -> None:
        def pin_and_change() -> None:
            if len(node.links) == 1 and node.pin is None:
                node.pin = self.directory.pin(path)
            try:
                change()
            except OSError:
                node.unpin()
                raise

        self._attempt(pin_and_change, [before], node)
        self.recorder.end_row(node)
        authorship_of(node).owner = None  # Any other names start afresh.
        if before.is_quarantined and status.st_nlink == 1:
            node.kept_link = self.recorder.keeper.guard(before)
        node.changed()

    def rename(self, parent: Node, name: bytes, to: Node, new_name: bytes, flags: int, thread: int) -> None:
        writer = self._begin(thread)
        key, exchange = (parent, name), bool(flags & RENAME_EXCHANGE)
        move = self._moves.pop(key, None)
        try:
            source, target = parent.child_path(name), self._new_path(to, new_name)
            self._await_moves((source,))
            if move and (move.source, move.target) != (source, target):
                self._end_move(move)  # a directory above was moved from beneath the mount
                move = None
            movers = [self.child(parent, name), self.child(to, new_name) if exchange else None]
            if move is None and any(mover and mover.directory for mover in movers):
                move = renames.Move(self.directory, self.recorder, source, target, writer, exchange)
            if move:
                move.prepare()
            self._rename(parent, name, to, new_name, flags, writer, move)
        except Deferred:
            if move:
                self._moves[key], move = move, None
            raise
        finally:
            if move:
                self._end_move(move)

    def _end_move(self, move: renames.Move) -> None:
        for before in move.kept:  # There are none left if the rename went through.
            self.recorder.keeper.abandon(before)
        move.ended.set()

    def _rename(
        self,
        parent: Node,
        name: bytes,
        to: Node,
        new_name: bytes,
        flags: int,
        writer: Writer,
        move: renames.Move | None,
    ) -> None:
        source, target = parent.child_path(name), to.child_path(new_name)
        self._close_unless_in_use(to, new_name)
        node, status = self._existing(parent, name, source)
        other = self.load(to, new_name, target)
        if other is None and self.lookup(to, new_name):
            raise failure(errno.EROFS)
        if other is not None and flags & RENAME_NOREPLACE:
            raise failure(errno.EEXIST)
        if other is node:
            return
        exchange, replaced = bool(flags & RENAME_EXCHANGE), other.status if other else None
        moving = self.recorder.before(node, source, status, writer, Harm.NONE)
        self._make_writable(node)
        if other is not None and exchange:
            self._make_writable(other)
            displaced = renames.before_move(self.directory, self.recorder, target, source, writer, 1)
        elif replaced:
            displaced = self.recorder.before(other, target, replaced, writer, Harm.REPLACE)
        else:
            displaced = ABSENT
        if moving.was not in (Was.STORED, Was.LINK, Was.DIRECTORY):
            moving = renames.before_move(self.directory, self.recorder, source, target, writer)
        movers = (node, other) if exchange and other else (node,)

        def rename() -> None:
            if other is None or replaced is None or exchange:
                self.directory.rename(source, target, flags)
            else:
                self._take_name(
                    other, target, replaced, lambda: self.directory.rename(source, target, flags), displaced
                )

        self._attempt(rename, [moving, displaced], node)
        if move:
            move.kept.clear()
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
        now = move.time if move else time.time()
        writes = [
            Write(now, Op.RENAME, target, displaced, writer.number, source),
            Write(now, Op.RENAME if exchange else Op.MOVE, source, moving, writer.number, target),
        ]
        self.recorder.record(writer, writes, move.rows if move else None)
