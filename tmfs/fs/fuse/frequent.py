"""The requests that are answered without libfuse: the frequent ones, and those that pyfuse3 lacks."""

import errno
import os
import stat
from collections.abc import Callable

from tmfs.errors import TmfsError
from tmfs.fs.content_view import NewAttributes
from tmfs.fs.fuse import wire
from tmfs.fs.fuse.wire import Opcode, Request
from tmfs.fs.identity import Creator
from tmfs.fs.listing import DOTS
from tmfs.fs.nodes import LONG, Node, Remains
from tmfs.fs.stored_files import make_status
from tmfs.fs.workspace_view import WorkspaceView

# The reply, or an errno. None for the requests that have no reply.
Answer = bytes | int | None

_SECOND = 10**9
# The kernel is left to copy more than this, in pieces between which others are served.
_LARGEST_COPY = 4 << 20
_DOT = wire.entry(0, 0, 0, wire.NO_ATTRIBUTES)
_DIRECTORY = stat.S_IFDIR >> 12
# Stands in for a file that was deleted beneath the mount, so that the companion can delete it again.
_GHOST = make_status(b"\0ghost", stat.S_IFREG | 0o600, 0, 0)


class Frequent:
    """Passes each of these requests to the view that its node belongs to."""

    def __init__(self, workspace: WorkspaceView, companion: int) -> None:
        self._workspace = workspace
        self._companion = companion
        self._table = workspace.table
        self._nodes = workspace.table.nodes
        # Set while a request is made again. It then waits for no more invalidations, which may never end.
        self.is_repeat = False
        handlers: dict[Opcode, Callable[..., Answer]] = {
            Opcode.LOOKUP: self._lookup,
            Opcode.FORGET: self._forget,
            Opcode.BATCH_FORGET: self._forget_many,
            Opcode.GETATTR: self._getattr,
            Opcode.SETATTR: self._setattr,
            Opcode.GETXATTR: self._getxattr,
            Opcode.READDIRPLUS: self._readdir,
            Opcode.MKNOD: self._mknod,
            Opcode.TMPFILE: self._tmpfile,
            Opcode.UNLINK: self._unlink,
            Opcode.READ: self._read,
            Opcode.WRITE: self._write,
            Opcode.LSEEK: self._lseek,
            Opcode.FALLOCATE: self._fallocate,
            Opcode.COPY_FILE_RANGE: self._copy_file_range,
            Opcode.IOCTL: lambda request: errno.ENOTTY,  # Python asks of every file whether it is a terminal.
        }
        self.handlers = {int(opcode): handler for opcode, handler in handlers.items()}

    def _attributes(self, node: Node) -> bytes:
        status, is_deleted = node.view.fresh_status(node), node.kept_link or isinstance(node.pin, Remains)
        return wire.attributes(status, node.inode, 0 if is_deleted else status.st_nlink)

    def _entry(self, node: Node) -> bytes:
        """A reply that gives the kernel one more reference to the node."""
        lifetime = node.view.lifetime_of(node)
        reply = wire.entry(node.number, lifetime, lifetime, self._attributes(node))
        node.lookups += 1
        return reply

    # Names

    def _lookup(self, request: Request, name: bytes) -> Answer:
        parent = self._nodes[request.node]
        self._workspace.catch_up()
        if node := parent.view.lookup(parent, name):
            if not node.lifetime and not self.is_repeat:
                self._workspace.forget_content(node)
            return self._entry(node)
        if request.thread == self._companion:
            return wire.entry(_GHOST.st_ino, 0, LONG, wire.attributes(_GHOST, _GHOST.st_ino, 1))
        if lifetime := parent.view.absence_lifetime(parent, name):
            return wire.entry(0, lifetime, 0, wire.NO_ATTRIBUTES)
        return errno.ENOENT

    def _forget(self, request: Request, lookups: int) -> None:
        if node := self._nodes.get(request.node):
            self._table.forget(node, lookups)

    def _forget_many(self, request: Request, count: int, forgotten: list[tuple[int, int]]) -> None:
        for number, lookups in forgotten:
            if node := self._nodes.get(number):
                self._table.forget(node, lookups)

    def _readdir(self, request: Request, position: int, room: int) -> Answer:
        directory, parts = self._nodes[request.node], []
        view = directory.view
        self._workspace.catch_up()
        for after, name in view.listing(directory, position).after(position):
            if (room := room - wire.listed_size(name)) < 0:
                break
            if after <= len(DOTS):  # the kernel takes no reference to these
                node = directory.links[0][0] if name == b".." and directory.links else directory
                parts.append(wire.listed(_DOT, node.inode, _DIRECTORY, name, after))
                continue
            try:
                # Look again, because a reply would revive a name that was deleted since the listing.
                if child := view.child(directory, name):
                    parts.append(wire.listed(self._entry(child), child.inode, child.kind, name, after))
                else:
                    room += wire.listed_size(name)
            except (OSError, TmfsError) as error:
                if isinstance(error, OSError) and error.errno == errno.ESTALE:
                    continue  # it has just gone from beneath the mount
                if not parts:
                    raise
                break  # The entries so far must reach the kernel, which then asks for the rest.
        if not parts and directory.lifetime != LONG:
            self._workspace.forget_listing(directory)
        return b"".join(parts)

    def _mknod(self, request: Request, mode: int, device: int, umask: int, name: bytes) -> Answer:
        workspace, creator = self._workspace, Creator(request.thread, request.uid, request.gid, umask)
        parent = workspace.writable(request.node)
        if stat.S_ISREG(mode):
            return self._entry(workspace.create(parent, name, mode, creator))
        return self._entry(workspace.mknod(parent, name, mode, device, creator))

    def _tmpfile(self, request: Request, mode: int, umask: int) -> Answer:
        workspace, creator = self._workspace, Creator(request.thread, request.uid, request.gid, umask)
        node = workspace.create_nameless(workspace.writable(request.node), mode, creator)
        # The kernel counts the links down to none itself, so these attributes are not to be cached.
        packed = wire.attributes(workspace.fresh_status(node), node.inode, 1)
        node.lookups += 1
        return wire.entry(node.number, 0, 0, packed) + wire.NO_HANDLE

    def _unlink(self, request: Request, name: bytes) -> Answer:
        parent = self._workspace.writable(request.node)
        if request.thread == self._companion:
            return errno.EPERM if self._workspace.lookup(parent, name) else b""
        self._workspace.remove(parent, name, request.thread, directory=False)
        return b""

    # Attributes

    def _getattr(self, request: Request) -> Answer:
        node = self._nodes[request.node]
        if not self.is_repeat:
            self._workspace.await_current(node)
        node.changed()
        return wire.cached_for(node.view.lifetime_of(node), self._attributes(node))

    def _setattr(self, request: Request, fields: int, *values: int) -> Answer:
        if request.thread == self._companion:
            return self._getattr(request)
        node = self._workspace.writable(request.node)
        size, accessed, modified, accessed_ns, modified_ns, mode, uid, gid = values
        new = NewAttributes(
            size if fields & wire.SET_SIZE else None,
            mode if fields & wire.SET_MODE else None,
            uid if fields & wire.SET_UID else -1,
            gid if fields & wire.SET_GID else -1,
            accessed * _SECOND + accessed_ns if fields & wire.SET_ATIME else None,
            modified * _SECOND + modified_ns if fields & wire.SET_MTIME else None,
            fields & wire.SET_TIMES_TO_NOW == wire.SET_TIMES_TO_NOW,
            bool(fields & wire.SET_THROUGH_FILE),
        )
        self._workspace.set_attributes(node, new, request.thread)
        if fields & wire.SET_DROPS_PRIVILEGE and fields & wire.SET_SIZE:
            self._workspace.drop_privilege(node, request.thread)
        return wire.cached_for(node.view.lifetime_of(node), self._attributes(node))

    def _getxattr(self, request: Request, room: int, name: bytes) -> Answer:
        value = self._workspace.extended_attribute(self._nodes[request.node], name)
        if value is None:
            return errno.ENODATA
        return wire.size(len(value)) if not room else value if len(value) <= room else errno.ERANGE

    # Content

    def _read(self, request: Request, offset: int, size: int) -> Answer:
        node = self._nodes[request.node]
        return node.view.read(node, offset, size, request.thread)

    def _write(
        self, request: Request, offset: int, size: int, flags: int, open_flags: int, data: memoryview
    ) -> Answer:
        workspace, node = self._workspace, self._nodes[request.node]
        if node.view is not workspace:
            workspace.refuse_write(node)
        if flags & wire.WRITTEN_BACK:
            return wire.size(workspace.write_back(node, offset, data, request.thread))
        if flags & wire.WRITE_DROPS_PRIVILEGE:
            workspace.drop_privilege(node, request.thread)
        return wire.size(workspace.write(node, offset, data, request.thread, bool(open_flags & os.O_APPEND)))

    def _lseek(self, request: Request, offset: int, whence: int) -> Answer:
        node = self._nodes[request.node]
        if not self.is_repeat:
            self._workspace.before_seeking(node, request.thread)
        return wire.offset(os.lseek(node.view.descriptor(node, request.thread).number, offset, whence))

    def _fallocate(self, request: Request, offset: int, length: int, mode: int) -> Answer:
        self._workspace.allocate(self._workspace.writable(request.node), mode, offset, length, request.thread)
        return b""

    def _copy_file_range(self, request: Request, offset: int, to: int, to_offset: int, size: int) -> Answer:
        source, target = self._nodes[request.node], self._workspace.writable(to)
        size = min(size, max(0, source.view.stat(source).st_size - offset))
        if size > _LARGEST_COPY:
            return errno.EOPNOTSUPP
        data = source.view.read(source, offset, size, request.thread)
        return wire.size(self._workspace.write(target, to_offset, data, request.thread) if data else 0)
