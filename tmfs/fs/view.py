"""The reading half of a file system. It is synchronous, and knows nothing of FUSE."""

import errno
import os
import stat
from contextlib import suppress

from tmfs.errors import TmfsError
from tmfs.fs.backing import Backing
from tmfs.fs.deferred import Deferred
from tmfs.fs.nodes import LONG, Directory, Handle, Node, Table, failure

_MOST_ABSENT_NAMES = 4096


class View:
    """Answers the requests that read a backing, and caches what it has found in nodes."""

    def __init__(self, table: Table, backing: Backing, root_number: int) -> None:
        self.table = table
        self.backing = backing
        self.root = table.nodes[root_number] = Node(root_number, self, backing.lifetime(b""))
        self.root.directory = Directory()

    def lookup(self, parent: Node, name: bytes) -> Node | None:
        entries = parent.entries
        node = entries.children.get(name)
        if node is not None and node.lifetime == LONG and not node.doubted:
            return node
        if node is None and entries.complete:
            return None
        self._before_reading(parent)
        return self.load(parent, name, parent.child_path(name))

    def absence_lifetime(self, parent: Node, name: bytes) -> float:
        absent = parent.entries.absent
        if parent.lifetime == LONG:
            if len(absent) >= _MOST_ABSENT_NAMES:
                return 0
            absent.add(name)
        return parent.lifetime

    def names(self, directory: Node) -> list[bytes]:
        entries = directory.entries
        if entries.complete:
            return list(entries.children)
        self._before_reading(directory)
        names = list(self.backing.names(directory.path()))
        # Nodes are loaded as the listing is read, so that no single request takes long. So a directory
        # is marked complete only by a later listing, which finds them all loaded.
        entries.complete = directory.lifetime == LONG and entries.children.keys() == set(names)
        return names

    def load(self, parent: Node, name: bytes, path: bytes) -> Node | None:
        """Look at the backing, and bring this name's node into line with it."""
        status = self.backing.lstat(path)
        if status is None:
            self._unlink_node(parent, name)
            return None
        return self._adopt(parent, name, path, status)

    def _adopt(self, parent: Node, name: bytes, path: bytes, status: os.stat_result) -> Node:
        number = self.backing.number(status)
        node = self.table.nodes.get(number)
        known = node is not None and parent.entries.children.get(name) is node
        if node is None:
            node = self.table.nodes[number] = Node(number, self, self._lifetime(path))
        elif not known:
            self._found_again(node, parent, status)
            node.kept_link = None
        if not stat.S_ISDIR(status.st_mode):
            node.directory = None
        elif node.directory is None:
            node.directory = Directory()
        if not known:
            self._unlink_node(parent, name)
            parent.attach(name, node)
        node.attributes, node.status, node.doubted = None, status, False
        return node

    def _found_again(self, node: Node, parent: Node, status: os.stat_result) -> None:
        """Called when a known inode turns up under a new name. A directory may not contain itself."""
        above: Node | None = parent
        while above is not None:
            if above is node:
                raise failure(errno.ELOOP)
            above = above.links[0][0] if above.links else None

    def _unlink_node(self, parent: Node, name: bytes) -> None:
        if (node := parent.detach(name)) and not node.links:
            self.table.forget(node, 0)

    def _lifetime(self, path: bytes) -> float:
        return self.backing.lifetime(path)

    def _before_reading(self, directory: Node) -> None:
        """Called before anything in `directory` is cached."""

    def stat(self, node: Node) -> os.stat_result:
        if not node.links and node is not self.root:
            return os.fstat(self._nameless(node))
        status = self.backing.lstat(node.path())
        if status is None or (node is not self.root and self.backing.number(status) != node.number):
            return os.fstat(self._nameless(node))
        return status

    def _nameless(self, node: Node) -> int:
        """A descriptor of a file that no longer has the name that it was known by."""
        for descriptor in (node.pin, *(handle.descriptor for handle in node.handles)):
            if descriptor is not None:
                return descriptor
        raise failure(errno.ESTALE)

    def readlink(self, node: Node) -> bytes:
        return self.backing.readlink(node.path())

    def open(self, node: Node, flags: int, thread: int) -> Handle:
        if flags & (os.O_ACCMODE | os.O_TRUNC):
            raise failure(errno.EROFS)
        return self.table.open(node)

    def descriptor(self, handle: Handle) -> int:
        if handle.descriptor is None:
            handle.descriptor = self._open_node(handle.node, os.O_RDONLY)
        return handle.descriptor

    def _open_node(self, node: Node, flags: int) -> int:
        if not node.links and node is not self.root:
            return os.open(f"/proc/self/fd/{self._nameless(node)}", flags)
        return self.backing.open(node.path(), flags)

    def read(self, handle: Handle, offset: int, size: int) -> bytes:
        return os.pread(self.descriptor(handle), size, offset)

    def release(self, handle: Handle) -> None:
        self.table.close(handle)

    def hold_open(self, handles: "tuple[Handle, ...] | list[Handle]") -> None:
        """Open the files whose opening was put off, while their names and modes still allow it."""
        for handle in handles:
            if handle.descriptor is None and handle.node.directory is None:
                with suppress(OSError, Deferred, TmfsError):
                    handle.node.view.descriptor(handle)
