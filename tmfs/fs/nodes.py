"""The inodes that the kernel knows about."""

from __future__ import annotations

import errno
import itertools
import os
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol

from tmfs.fs.deferred import Slow
from tmfs.fs.descriptors import Descriptor, Descriptors
from tmfs.fs.listing import Listing
from tmfs.fs.overwritten import Overwritten
from tmfs.ledger.events import Before, Writer

ROOT_NUMBER = 1
# How long the kernel may cache what tmfs is sure to hear about when it changes.
LONG = 24 * 3600
# How long it may cache what a fork reads from its parent, whose changes the fork does not hear about.
SHORT = 2
# The numbers of nodes whose inode number is still taken by a file that was deleted beneath the mount.
_SPARE_NUMBERS = 1 << 61


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class NodeView(Protocol):
    """The view that a node belongs to, which answers the requests that only read it."""

    root: Node

    def lookup(self, parent: Node, name: bytes) -> Node | None: ...
    def child(self, parent: Node, name: bytes) -> Node | None: ...
    def lifetime_of(self, node: Node) -> int: ...
    def absence_lifetime(self, parent: Node, name: bytes) -> int: ...
    def listing(self, directory: Node, position: int) -> Listing: ...
    def stat(self, node: Node) -> os.stat_result: ...
    def fresh_status(self, node: Node) -> os.stat_result: ...
    def readlink(self, node: Node) -> bytes: ...
    def descriptor(self, node: Node, thread: int) -> Descriptor: ...
    def read(self, node: Node, offset: int, size: int, thread: int) -> bytes: ...
    def close_files(self, nodes: list[Node]) -> None: ...


class Remains(NamedTuple):
    """A file that a fork has deleted without ever copying it, and that a program may still have open."""

    status: os.stat_result
    open: Callable[[], int]
    # Makes a nameless copy that can be written, and returns its descriptor.
    copy: Callable[[], int]


class Node:
    """One inode: a file, a directory or a link, with the names by which the kernel has found it."""

    __slots__ = (
        "authorship",
        "directory",
        "doubted",
        "has_pages",
        "inode",
        "kept_link",
        "kind",
        "lifetime",
        "links",
        "lookups",
        "modified",
        "number",
        "pin",
        "status",
        "view",
    )

    def __init__(self, number: int, view: NodeView, lifetime: int, kind: int) -> None:
        # The number that the kernel knows it by, and the one that programs see. They seldom differ.
        self.number = self.inode = number
        # The type bits of its mode, shifted as in a listing. 0 once its inode is known to be another file's.
        self.kind = kind
        self.modified = 0
        # Whether the kernel may have cached some of its content.
        self.has_pages = False
        self.view = view
        self.lifetime = lifetime
        # Its known names. The root of a view has none.
        self.links: tuple[tuple[Node, bytes], ...] = ()
        self.lookups = 0
        # Set when its names may be out of date, until the next look at the backing.
        self.doubted = False
        self.directory: Directory | None = None
        # Holds a file that has lost its last name, for as long as the kernel refers to it.
        self.pin: int | Remains | None = None
        # Set once its only link is the quarantine's. Later writes keep what they overwrite here.
        self.kept_link: Overwritten | None = None
        # Stat data that has just been read, until a reply has used it.
        self.status: os.stat_result | None = None
        self.authorship: Authorship | None = None

    def changed(self) -> None:
        self.status = None

    def unpin(self) -> None:
        if isinstance(self.pin, int):
            os.close(self.pin)
        self.pin = None

    def path(self) -> bytes:
        names = []
        node = self
        while node.links:
            node, name = node.links[0]
            names.append(name)
        if node is not self.view.root:
            raise failure(errno.ESTALE)  # the kernel answers this by looking the path up again
        return b"/".join(names[::-1])

    def child_path(self, name: bytes) -> bytes:
        return self.path() + b"/" + name if self is not self.view.root else name

    def paths(self) -> list[bytes]:
        found = []
        for parent, name in self.links:
            try:
                found.append(parent.child_path(name))
            except OSError:
                continue
        return found

    def subtree(self) -> Iterator[Node]:
        """This node and the known nodes below it."""
        pending = [self]
        while pending:
            yield (node := pending.pop())
            pending += node.directory.children.values() if node.directory else ()

    @property
    def entries(self) -> Directory:
        if self.directory is None:
            raise failure(errno.ENOTDIR)
        return self.directory

    def detach(self, name: bytes) -> Node | None:
        """Take one name out of this directory."""
        child = self.entries.children.pop(name, None)
        if child is not None:
            child.links = tuple([link for link in child.links if link != (self, name)])
        return child

    def attach(self, name: bytes, child: Node) -> None:
        self.detach(name)
        if child.directory is not None and child.links:
            child.links[0][0].detach(child.links[0][1])
        self.entries.children[name] = child
        self.entries.absent.discard(name)
        child.links = (*child.links, (self, name))


class Directory:
    """What is known of the names in a directory."""

    __slots__ = ("absent", "children", "complete", "listing", "watched")

    def __init__(self) -> None:
        self.children: dict[bytes, Node] = {}
        self.complete = False
        # The names that the kernel was told do not exist.
        self.absent: set[bytes] = set()
        self.watched = False
        self.listing: Listing | None = None


class OpenRow:
    """A file's last row, for as long as it also covers the same writer's further writes."""

    __slots__ = ("began", "last_write", "overwritten", "paths", "unkept", "writer")

    def __init__(
        self,
        writer: Writer,
        paths: list[bytes],
        began: float,
        unkept: int = 0,
        overwritten: Overwritten | None = None,
    ) -> None:
        self.writer = writer
        self.paths = paths
        # The row depends on the first `unkept` bytes. A write to them needs `overwritten`, or a new row.
        self.unkept = unkept
        self.overwritten = overwritten
        # No later than the time on the row, or a write after a pause would pass for an unrecorded one.
        self.began = self.last_write = began


class Authorship:
    """What the recorder remembers about a file between requests."""

    __slots__ = ("copy", "epoch", "overwritten", "owner", "row")

    def __init__(self) -> None:
        # Who may destroy the present bytes without keeping them, and between which barriers.
        self.owner: Writer | None = None
        self.epoch = 0
        self.row: OpenRow | None = None
        # What is being kept for a change that has not happened yet.
        self.copy: Slow[Before] | None = None
        self.overwritten: Overwritten | None = None


class _Nodes(dict[int, Node]):
    def __missing__(self, number: int) -> Node:
        raise failure(errno.ESTALE)


class Table:
    """The nodes of every view in one mount, by the numbers that the kernel uses, and their open files."""

    def __init__(self) -> None:
        self.nodes: dict[int, Node] = _Nodes()
        self.descriptors: Descriptors[Node] = Descriptors()
        self._renumbered: dict[int, Node] = {}
        self._spare_numbers = itertools.count(_SPARE_NUMBERS)

    def find(self, inode: int) -> Node | None:
        return self._renumbered.get(inode) or self.nodes.get(inode)

    def add(self, node: Node) -> Node:
        """If an earlier file had the same inode, a program that still has it open must not reach this one."""
        if earlier := self.find(node.inode):
            earlier.kind = 0
            node.number, self._renumbered[node.inode] = next(self._spare_numbers), node
        self.nodes[node.number] = node
        return node

    def close_unused(self, moment: int, open_names: set[tuple[int, bytes]]) -> None:
        """Close the files that have not been used since `moment`, unless their users have them open."""
        unused = self.descriptors.unused_since(moment)
        for node in unused:
            held = self.descriptors[node]
            held.in_use = any((held.user, name) in open_names for _, name in node.links)
        self.close_files([node for node in unused if not self.descriptors[node].in_use])

    def close_files(self, nodes: list[Node]) -> None:
        for view in {node.view for node in nodes}:
            view.close_files([node for node in nodes if node.view is view])

    def forget(self, node: Node, lookups: int) -> None:
        """Drop a node once the kernel holds no reference to it."""
        node.lookups -= lookups
        if node.lookups > 0 or node is node.view.root:
            return
        if node in self.descriptors:
            node.view.close_files([node])
        for parent, name in node.links:
            parent.detach(name)
            parent.entries.complete = False
        node.unpin()
        for name in list(node.directory.children) if node.directory else ():
            if (child := node.detach(name)) and not child.links:
                self.forget(child, 0)
        if self.nodes.get(node.number) is node:
            del self.nodes[node.number]
        if self._renumbered.get(node.inode) is node:
            del self._renumbered[node.inode]
