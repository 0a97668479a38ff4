"""The inodes and open files that the kernel knows about."""

from __future__ import annotations

import errno
import itertools
import os
import time
from collections.abc import Iterator
from typing import Any, Protocol

from tmfs.fs.deferred import Slow
from tmfs.fs.overwritten import Overwritten
from tmfs.ledger.events import Before, Writer

ROOT_NUMBER = 1
# How long the kernel may cache what tmfs is sure to hear about when it changes.
LONG = 24 * 3600.0
# How long it may cache what a fork reads from its parent, whose changes the fork does not hear about.
SHORT = 2.0


def failure(code: int) -> OSError:
    return OSError(code, os.strerror(code))


class NodeView(Protocol):
    """The view that a node belongs to, which answers the requests that only read it."""

    root: Node

    def lookup(self, parent: Node, name: bytes) -> Node | None: ...
    def absence_lifetime(self, parent: Node, name: bytes) -> float: ...
    def names(self, directory: Node) -> list[bytes]: ...
    def stat(self, node: Node) -> os.stat_result: ...
    def readlink(self, node: Node) -> bytes: ...
    def open(self, node: Node, flags: int, thread: int) -> Handle: ...
    def descriptor(self, handle: Handle) -> int: ...
    def read(self, handle: Handle, offset: int, size: int) -> bytes: ...
    def release(self, handle: Handle) -> None: ...


class Node:
    """One inode: a file, a directory or a link, with the names by which the kernel has found it."""

    __slots__ = (
        "attributes",
        "authorship",
        "directory",
        "doubted",
        "handles",
        "kept_link",
        "lifetime",
        "links",
        "lookups",
        "number",
        "pin",
        "status",
        "view",
    )

    def __init__(self, number: int, view: NodeView, lifetime: float) -> None:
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
        # Set once its only link is the quarantine's. Later writes keep what they overwrite here.
        self.kept_link: Overwritten | None = None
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

    __slots__ = ("absent", "children", "complete", "watched")

    def __init__(self) -> None:
        self.children: dict[bytes, Node] = {}
        self.complete = False
        # The names that the kernel was told do not exist.
        self.absent: set[bytes] = set()
        self.watched = False


class OpenRow:
    """A file's last row, for as long as it also covers the same writer's further writes."""

    __slots__ = ("began", "last_write", "overwritten", "paths", "unkept", "writer")

    def __init__(
        self, writer: Writer, paths: list[bytes], unkept: int = 0, overwritten: Overwritten | None = None
    ) -> None:
        self.writer = writer
        self.paths = paths
        # The row depends on the first `unkept` bytes. A write to them needs `overwritten`, or a new row.
        self.unkept = unkept
        self.overwritten = overwritten
        self.began = self.last_write = time.time()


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


class Handle:
    """An open file or directory. `writer` is set if it is open for writing."""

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
    """The nodes and handles of every view in one mount, by the numbers that the kernel uses."""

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
