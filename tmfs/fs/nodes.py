"""The inodes and open files that the kernel knows about."""

from __future__ import annotations

import errno
import itertools
import os
from typing import TYPE_CHECKING, Any

from tmfs.fs.deferred import Slow
from tmfs.ledger.events import Before, Writer

if TYPE_CHECKING:
    from tmfs.fs.view import View

ROOT_NUMBER = 1
# How long the kernel may cache what tmfs is sure to hear about when it changes.
LONG = 24 * 3600.0
# And what a fork reads from its parent, whose changes it does not hear about.
SHORT = 2.0


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class Node:
    __slots__ = (
        "attributes",
        "authorship",
        "directory",
        "doubted",
        "handles",
        "lifetime",
        "links",
        "lookups",
        "number",
        "pin",
        "quarantined",
        "status",
        "view",
    )

    def __init__(self, number: int, view: View, lifetime: float) -> None:
        self.number = number
        self.view = view
        self.lifetime = lifetime
        # Its known names. The root of a view has none.
        self.links: tuple[tuple[Node, bytes], ...] = ()
        self.lookups = 0
        # Set when its names may be out of date, until the next look at the backing.
        self.doubted = False
        self.directory: Directory | None = None
        self.handles: tuple[Handle, ...] = ()
        # Holds a file that has lost its last name, so that its number is not given to another.
        self.pin: int | None = None
        # Whether its one remaining link is the quarantine's.
        self.quarantined = False
        # The adapter's reply for this node, and fresh stat data from which to build the next one.
        self.attributes: Any = None
        self.status: os.stat_result | None = None
        self.authorship: Authorship | None = None

    def changed(self) -> None:
        self.attributes = self.status = None

    def unpin(self) -> None:
        if self.pin is not None:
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
    __slots__ = ("absent", "children", "complete", "watched")

    def __init__(self) -> None:
        self.children: dict[bytes, Node] = {}
        self.complete = False
        # The names that the kernel was told do not exist.
        self.absent: set[bytes] = set()
        self.watched = False


class Authorship:
    """What the recorder remembers about a file between requests."""

    __slots__ = ("copy", "epoch", "last", "owner", "unkept")

    def __init__(self) -> None:
        # Who put all of the present bytes there, and between which barriers.
        self.owner: Writer | None = None
        self.epoch = 0
        # The open file whose writes the last row covers, except for those below `unkept` bytes.
        self.last: Handle | None = None
        self.unkept = 0
        self.copy: Slow[Before] | None = None


class Handle:
    __slots__ = (
        "appends",
        "descriptor",
        "descriptor_appends",
        "names",
        "node",
        "number",
        "offsets_stale",
        "writer",
    )

    def __init__(self, number: int, node: Node, descriptor: int | None, writer: Writer | None) -> None:
        self.number = number
        self.node = node
        # None until the first read: a file that the kernel has cached is never read.
        self.descriptor = descriptor
        self.writer = writer
        self.appends = self.descriptor_appends = False
        self.offsets_stale = False
        self.names: list[bytes] = []


class Table:
    def __init__(self) -> None:
        self.nodes: dict[int, Node] = {}
        self.handles: dict[int, Handle] = {}
        self._handle_numbers = itertools.count(1)

    def open(self, node: Node, descriptor: int | None = None, writer: Writer | None = None) -> Handle:
        handle = Handle(next(self._handle_numbers), node, descriptor, writer)
        self.handles[handle.number] = handle
        node.handles += (handle,)
        return handle

    def close(self, handle: Handle) -> None:
        del self.handles[handle.number]
        node = handle.node
        node.handles = tuple([h for h in node.handles if h is not handle]) if len(node.handles) > 1 else ()
        if handle.descriptor is not None:
            os.close(handle.descriptor)

    def forget(self, node: Node, lookups: int) -> None:
        """Drop a node once the kernel holds no reference to it."""
        node.lookups -= lookups
        if node.lookups > 0 or node is node.view.root:
            return
        for parent, name in node.links:
            parent.detach(name)
            parent.entries.complete = False
        node.unpin()
        for name in list(node.directory.children) if node.directory else ():
            if (child := node.detach(name)) and not child.links:
                self.forget(child, 0)
        if self.nodes.get(node.number) is node:
            del self.nodes[node.number]
