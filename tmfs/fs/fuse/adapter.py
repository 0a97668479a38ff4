"""The one place where pyfuse3's requests become calls on views, and errors become errnos."""

import errno
import functools
import logging
import os
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, ParamSpec, TypeVar

import pyfuse3
import trio
from pyfuse3 import EntryAttributes, FileInfo, FUSEError, RequestContext

from tmfs.errors import TmfsError
from tmfs.fs.deferred import Deferred
from tmfs.fs.fuse.pump import Pump
from tmfs.fs.nodes import LONG, Node, failure
from tmfs.fs.workspace_view import NewAttributes, WorkspaceView

log = logging.getLogger(__name__)

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")

_STATFS_FIELDS = ("bsize", "frsize", "blocks", "bfree", "bavail", "files", "ffree", "favail", "namemax")
_DOTS = [b".", b".."]


@functools.cache
def _absence(lifetime: float) -> EntryAttributes:
    reply = EntryAttributes()
    reply.st_ino, reply.entry_timeout = 0, lifetime
    return reply


def handler(serve: Callable[Arguments, Reply]) -> Callable[Arguments, Coroutine[Any, Any, Reply]]:
    """Turn a plain method into a request handler.

    Every exception becomes an errno, because one that escaped would end the mount.
    """

    @functools.wraps(serve)
    async def handle(*arguments: Any) -> Reply:
        while True:
            try:
                try:
                    return serve(*arguments)  # type: ignore[call-arg]
                except Deferred as deferred:
                    job = deferred.job
                await arguments[0].in_thread(job)
            except OSError as error:
                raise FUSEError(error.errno or errno.EIO) from None
            except TmfsError as error:
                log.warning("%s: %s", serve.__name__, error)
                raise FUSEError(errno.EIO) from None
            except Exception:
                log.exception("%s failed", serve.__name__)
                raise FUSEError(errno.EIO) from None

    return handle  # type: ignore[return-value]


def _attributes(node: Node) -> EntryAttributes:
    reply: EntryAttributes | None = node.attributes
    if reply is None:
        status, node.status = node.status or node.view.stat(node), None
        reply = EntryAttributes()
        reply.st_ino = node.number
        reply.entry_timeout = reply.attr_timeout = node.lifetime
        reply.st_mode = status.st_mode
        reply.st_nlink = 0 if node.kept_link else status.st_nlink
        reply.st_uid = status.st_uid
        reply.st_gid = status.st_gid
        reply.st_rdev = status.st_rdev
        reply.st_size = status.st_size
        reply.st_blocks = status.st_blocks
        reply.st_atime_ns = status.st_atime_ns
        reply.st_mtime_ns = status.st_mtime_ns
        reply.st_ctime_ns = status.st_ctime_ns
        if node.lifetime == LONG:
            node.attributes = reply
    return reply


def _entry(node: Node) -> EntryAttributes:
    """A reply that gives the kernel one more reference to the node."""
    reply = _attributes(node)
    node.lookups += 1
    return reply


class Adapter(pyfuse3.Operations):
    """Passes each request to the view that its node belongs to.

    There are no handlers for flush, extended attributes or poll. pyfuse3 answers those with ENOSYS, after
    which the kernel stops asking.
    """

    supports_dot_lookup = False

    def __init__(self, workspace: WorkspaceView) -> None:
        super().__init__()
        self._workspace = workspace
        self._table = workspace.table
        self._nodes = workspace.table.nodes
        self._handles = workspace.table.handles
        self.pump = Pump(lambda: workspace.hold_open(list(self._handles.values())))

    async def in_thread(self, job: Callable[[], object]) -> None:
        self.pump.deferred += 1
        try:
            await trio.to_thread.run_sync(job, abandon_on_cancel=True)
        finally:
            self.pump.deferred -= 1

    def _writable(self, inode: int) -> Node:
        node = self._nodes[inode]
        if node.view is not self._workspace:
            raise failure(errno.EROFS)
        return node

    @handler
    def lookup(self, parent_inode: int, name: bytes, ctx: RequestContext) -> EntryAttributes:
        parent = self._nodes[parent_inode]
        if node := parent.view.lookup(parent, name):
            return _entry(node)
        if lifetime := parent.view.absence_lifetime(parent, name):
            return _absence(lifetime)
        raise failure(errno.ENOENT)

    async def forget(self, inode_list: Sequence[tuple[int, int]]) -> None:
        for inode, lookups in inode_list:
            if node := self._nodes.get(inode):
                self._table.forget(node, lookups)

    @handler
    def getattr(self, inode: int, ctx: RequestContext) -> EntryAttributes:
        node = self._nodes[inode]
        node.changed()
        return _attributes(node)

    @handler
    def setattr(
        self,
        inode: int,
        attr: EntryAttributes,
        fields: pyfuse3.SetattrFields,
        fh: int | None,
        ctx: RequestContext,
    ) -> EntryAttributes:
        node = self._writable(inode)
        new = NewAttributes(
            attr.st_size if fields.update_size else None,
            attr.st_mode if fields.update_mode else None,
            attr.st_uid if fields.update_uid else -1,
            attr.st_gid if fields.update_gid else -1,
            attr.st_atime_ns if fields.update_atime else None,
            attr.st_mtime_ns if fields.update_mtime else None,
        )
        self._workspace.set_attributes(node, new, self._handles.get(fh or 0), ctx.pid)
        return _attributes(node)

    @handler
    def readlink(self, inode: int, ctx: RequestContext) -> bytes:
        return self._workspace.link_text(self._nodes[inode], ctx.pid)

    @handler
    def mknod(
        self, parent_inode: int, name: bytes, mode: int, rdev: int, ctx: RequestContext
    ) -> EntryAttributes:
        return _entry(self._workspace.mknod(self._writable(parent_inode), name, mode, rdev, ctx.pid))

    @handler
    def mkdir(self, parent_inode: int, name: bytes, mode: int, ctx: RequestContext) -> EntryAttributes:
        return _entry(self._workspace.mkdir(self._writable(parent_inode), name, mode, ctx.pid))

    @handler
    def symlink(self, parent_inode: int, name: bytes, target: bytes, ctx: RequestContext) -> EntryAttributes:
        return _entry(self._workspace.symlink(self._writable(parent_inode), name, target, ctx.pid))

    @handler
    def link(
        self, inode: int, new_parent_inode: int, new_name: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        parent, node = self._writable(new_parent_inode), self._nodes[inode]
        if node.view is not self._workspace:
            raise failure(errno.EXDEV)
        return _entry(self._workspace.link(node, parent, new_name, ctx.pid))

    @handler
    def unlink(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        self._workspace.remove(self._writable(parent_inode), name, ctx.pid, directory=False)

    @handler
    def rmdir(self, parent_inode: int, name: bytes, ctx: RequestContext) -> None:
        self._workspace.remove(self._writable(parent_inode), name, ctx.pid, directory=True)

    @handler
    def rename(
        self,
        parent_inode_old: int,
        name_old: bytes,
        parent_inode_new: int,
        name_new: bytes,
        flags: int,
        ctx: RequestContext,
    ) -> None:
        old, new = self._writable(parent_inode_old), self._writable(parent_inode_new)
        self._workspace.rename(old, name_old, new, name_new, flags, ctx.pid)

    @handler
    def create(
        self, parent_inode: int, name: bytes, mode: int, flags: int, ctx: RequestContext
    ) -> tuple[FileInfo, EntryAttributes]:
        handle = self._workspace.create(self._writable(parent_inode), name, mode, flags, ctx.pid)
        return FileInfo(handle.number), _entry(handle.node)

    @handler
    def open(self, inode: int, flags: int, ctx: RequestContext) -> FileInfo:
        node = self._nodes[inode]
        return FileInfo(node.view.open(node, flags, ctx.pid).number, False, node.lifetime > 0)

    @handler
    def read(self, fh: int, off: int, size: int) -> bytes:
        handle = self._handles[fh]
        return handle.node.view.read(handle, off, size)

    @handler
    def write(self, fh: int, off: int, buf: bytes) -> int:
        return self._workspace.write(self._handles[fh], off, buf)

    @handler
    def release(self, fh: int) -> None:
        handle = self._handles[fh]
        handle.node.view.release(handle)

    async def fsync(self, fh: int, datasync: bool) -> None:
        handle = self._handles[fh]
        try:
            if handle.node.view is self._workspace:
                await self.in_thread(self._workspace.prepare_sync(handle, datasync))
        except OSError as error:
            raise FUSEError(error.errno or errno.EIO) from None

    fsyncdir = fsync
    releasedir = release

    @handler
    def opendir(self, inode: int, ctx: RequestContext) -> int:
        return self._table.open(self._nodes[inode]).number

    @handler
    def readdir(self, fh: int, start_id: int, token: pyfuse3.ReaddirToken) -> None:
        handle = self._handles[fh]
        directory = handle.node
        lookup, reply = directory.view.lookup, pyfuse3.readdir_reply
        if not start_id:
            handle.names = _DOTS + directory.view.names(directory)
        names = handle.names
        for index in range(start_id, len(names)):
            if index < len(_DOTS):  # the kernel takes no reference to these
                node = directory.links[0][0] if index and directory.links else directory
                reply(token, names[index], _attributes(node), index + 1)
                continue
            try:
                # Look again, because a reply would revive a name that was deleted since the listing.
                if (child := lookup(directory, names[index])) is None:
                    continue
                attributes = child.attributes or _attributes(child)
            except (OSError, TmfsError):
                if index == start_id:
                    raise
                return  # The entries so far must reach the kernel, which then asks for the rest.
            if not reply(token, names[index], attributes, index + 1):
                return
            child.lookups += 1

    @handler
    def statfs(self, ctx: RequestContext) -> pyfuse3.StatvfsData:
        real, reply = os.fstatvfs(self._workspace.directory.root), pyfuse3.StatvfsData()
        for field in _STATFS_FIELDS:
            setattr(reply, f"f_{field}", getattr(real, f"f_{field}"))
        return reply
