"""The reading half of a file system. It is synchronous, and knows nothing of FUSE."""

import errno
import os
import stat

from tmfs.fs.backing import Backing, reopen
from tmfs.fs.descriptors import Descriptor
from tmfs.fs.listing import Listing
from tmfs.fs.nodes import LONG, Directory, Node, Remains, Table, failure

_DIRECTORY, _SYMLINK = stat.S_IFDIR >> 12, stat.S_IFLNK >> 12
_MOST_ABSENT_NAMES = 4096


class View:
    """Answers the requests that read a backing, and caches what it has found in nodes."""

    def __init__(self, table: Table, backing: Backing, root_number: int) -> None:
        self.table = table
        self.backing = backing
        self.root = table.add(Node(root_number, self, backing.lifetime(b""), _DIRECTORY))
        self.root.directory = Directory()

    def lookup(self, parent: Node, name: bytes) -> Node | None:
        return self.child(parent, name)

    def child(self, parent: Node, name: bytes) -> Node | None:
        """Like `lookup`, but only for names that are listed."""
        entries = parent.entries
        node = entries.children.get(name)
        if node is not None and node.lifetime == LONG and not node.doubted:
            return node
        if node is None and entries.complete:
            return None
        self._before_reading(parent)
        return self.load(parent, name, parent.child_path(name))

    def lifetime_of(self, node: Node) -> int:
        """For how many seconds the kernel may cache the node's name and attributes, from now."""
        return node.lifetime

    def absence_lifetime(self, parent: Node, name: bytes) -> int:
        absent, lifetime = parent.entries.absent, self.lifetime_of(parent)
        if lifetime == LONG:
            if len(absent) >= _MOST_ABSENT_NAMES:
                return 0
            absent.add(name)
        return lifetime

    def listing(self, directory: Node, position: int) -> Listing:
        """It is brought up to date for a reader who starts at the beginning."""
        entries = directory.entries
        if entries.listing is None or not position:
            names = self.names(directory)
            entries.listing = entries.listing or Listing()
            entries.listing.update(names)
        return entries.listing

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
        inode, kind = self.backing.number(status), status.st_mode >> 12
        node, old = self.table.find(inode), parent.entries.children.get(name)
        if node is None or not _is_same_file(node, status):
            node = self.table.add(Node(inode, self, self._lifetime(path), kind))
            node.directory = Directory() if kind == _DIRECTORY else None
        elif node is not old:
            self._found_again(node, parent, status)
            node.kept_link = None
            node.unpin()
        if node is not old:
            if old is not None:
                self._unlink_node(parent, name)
            parent.attach(name, node)
        node.status, node.doubted = status, False
        self._note(node, status)
        return node

    def _note(self, node: Node, status: os.stat_result) -> None:
        if node.modified != status.st_mtime_ns:
            node.modified = status.st_mtime_ns
            if node.lifetime != LONG and (held := self.table.descriptors.get(node)) and not held.writable:
                self.table.descriptors.close(node)  # a fork's parent may have put another file there

    def _found_again(self, node: Node, parent: Node, status: os.stat_result) -> None:
        """Called when a known inode turns up under a new name. A directory may not contain itself."""
        above: Node | None = parent
        while above is not None:
            if above is node:
                raise failure(errno.ELOOP)
            above = above.links[0][0] if above.links else None

    def _unlink_node(self, parent: Node, name: bytes) -> None:
        if (node := parent.detach(name)) and not node.links:
            if node.pin is None and (held := self.table.descriptors.get(node)):
                node.pin = os.dup(held.number)
            self.table.forget(node, 0)

    def _lifetime(self, path: bytes) -> int:
        return self.backing.lifetime(path)

    def _before_reading(self, directory: Node) -> None:
        """Called before anything in `directory` is cached."""

    def fresh_status(self, node: Node) -> os.stat_result:
        """The stat data for a reply: what the request has just read, if it has."""
        status, node.status = node.status or self.stat(node), None
        self._note(node, status)
        return status

    def stat(self, node: Node) -> os.stat_result:
        held = self.table.descriptors.get(node)
        if held and held.writable:
            return os.fstat(held.number)
        if node is self.root or (node.links and node.kind):
            status = self._lstat(node.path())
            if status and (node is self.root or self._is_of(node, status)):
                return status
            self._lost_name(node)
        if isinstance(node.pin, Remains):
            return node.pin.status
        return os.fstat(self._nameless(node))

    def _lstat(self, path: bytes) -> os.stat_result | None:
        return self.backing.lstat(path)

    def _is_of(self, node: Node, status: os.stat_result) -> bool:
        return self.backing.number(status) == node.inode and status.st_mode >> 12 == node.kind

    def _lost_name(self, node: Node) -> None:
        """Called when a node's name turns out to lead elsewhere."""

    def _nameless(self, node: Node) -> int:
        """A descriptor of a file that no longer has the name that it was known by."""
        if isinstance(node.pin, int):
            return node.pin
        if held := self.table.descriptors.get(node):
            return held.number
        raise failure(errno.ESTALE)  # the kernel answers this by looking the path up again

    def readlink(self, node: Node) -> bytes:
        return self.backing.readlink(node.path())

    def descriptor(self, node: Node, thread: int) -> Descriptor:
        descriptors = self.table.descriptors
        if (held := descriptors.get(node)) is None:
            self._make_room()
            held = descriptors.add(node, self._open_node(node, os.O_RDONLY), writable=False)
        return descriptors.use(held, held.user if held.writable else thread)

    def _make_room(self) -> None:
        """Call before an operation that may open a file, and never in the middle of one."""
        if len(self.table.descriptors) >= self.table.descriptors.most:
            self.table.close_files(self.table.descriptors.least_needed())

    def close_files(self, nodes: list[Node]) -> None:
        for node in nodes:
            self.table.descriptors.close(node)

    def _open_node(self, node: Node, flags: int) -> int:
        if node is self.root or (node.links and node.kind):
            return self._open_named(node, flags)
        if isinstance(node.pin, Remains):
            return node.pin.open()
        return reopen(self._nameless(node), flags)

    def _open_named(self, node: Node, flags: int) -> int:
        return self.backing.open(node.path(), flags)

    def read(self, node: Node, offset: int, size: int, thread: int) -> bytes:
        node.has_pages = True
        return os.pread(self.descriptor(node, thread).number, size, offset)


def _is_same_file(node: Node, status: os.stat_result) -> bool:
    """Whether a node is the file that now has its inode. A deleted file's inode is soon given to another."""
    if node.kind != status.st_mode >> 12:
        return False
    # A symlink's text is cached for good. A file that comes back untouched was only moved.
    is_in_doubt = node.kind == _SYMLINK or not (node.links or node.directory or node.pin is not None)
    return not is_in_doubt or node.modified == status.st_mtime_ns
