"""pyfuse3's requests as calls on views. The frequent requests never get here: see `frequent`."""

import errno
import functools
import os
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, ParamSpec, TypeVar

import pyfuse3
from pyfuse3 import EntryAttributes, FUSEError, RequestContext

from tmfs.fs.deferred import Deferred
from tmfs.fs.fuse.pump import Pump, errno_of
from tmfs.fs.fuse.wire import Feature
from tmfs.fs.identity import Creator
from tmfs.fs.nodes import Node, failure
from tmfs.fs.workspace_view import WorkspaceView

Arguments = ParamSpec("Arguments")
Reply = TypeVar("Reply")

_STATFS_FIELDS = ("bsize", "frsize", "blocks", "bfree", "bavail", "files", "ffree", "favail", "namemax")
_STAT_FIELDS = ("mode", "nlink", "uid", "gid", "rdev", "size", "blocks", "atime_ns", "mtime_ns", "ctime_ns")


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
                await arguments[0].pump.in_thread(job)
            except Exception as error:
                raise FUSEError(errno_of(error, serve.__name__)) from None

    return handle  # type: ignore[return-value]


def _entry(node: Node) -> EntryAttributes:
    """A reply that gives the kernel one more reference to the node."""
    status, reply = node.view.fresh_status(node), EntryAttributes()
    for field in _STAT_FIELDS:
        setattr(reply, f"st_{field}", getattr(status, f"st_{field}"))
    reply.st_ino, reply.entry_timeout = node.number, node.view.lifetime_of(node)
    # pyfuse3 has one field for the two numbers. Where they differ, the kernel must ask again.
    reply.attr_timeout = reply.entry_timeout if node.number == node.inode else 0
    node.lookups += 1
    return reply


def _creator(ctx: RequestContext) -> Creator:
    return Creator(ctx.pid, ctx.uid, ctx.gid, ctx.umask)


class Adapter(pyfuse3.Operations):
    """Passes each request to the view that its node belongs to.

    There are no handlers for open, create, flush or poll. pyfuse3 answers those with ENOSYS, after which
    the kernel stops asking. It then opens files by itself, keeps their content across opens, and makes
    new ones with MKNOD. So a program that reads what is cached sends no request at all.
    """

    supports_dot_lookup = False

    def __init__(self, workspace: WorkspaceView, pump: Pump) -> None:
        super().__init__()
        self.pump = pump
        self._workspace = workspace
        self._nodes = workspace.table.nodes
        self._writable = workspace.writable

    async def opendir(self, inode: int, ctx: RequestContext) -> int:
        if Feature.NO_OPENDIR_SUPPORT in self.pump.features:
            raise FUSEError(errno.ENOSYS)
        return inode  # Before Linux 5.1, ENOSYS would reach the program.

    async def releasedir(self, fh: int) -> None:
        pass

    async def release(self, fh: int) -> None:
        """Only a file that was made with O_TMPFILE is ever released."""

    @handler
    def readlink(self, inode: int, ctx: RequestContext) -> bytes:
        return self._workspace.link_text(self._nodes[inode], ctx.pid)

    @handler
    def mkdir(self, parent_inode: int, name: bytes, mode: int, ctx: RequestContext) -> EntryAttributes:
        return _entry(self._workspace.mkdir(self._writable(parent_inode), name, mode, _creator(ctx)))

    @handler
    def symlink(self, parent_inode: int, name: bytes, target: bytes, ctx: RequestContext) -> EntryAttributes:
        return _entry(self._workspace.symlink(self._writable(parent_inode), name, target, _creator(ctx)))

    @handler
    def link(
        self, inode: int, new_parent_inode: int, new_name: bytes, ctx: RequestContext
    ) -> EntryAttributes:
        parent, node = self._writable(new_parent_inode), self._nodes[inode]
        if node.view is not self._workspace:
            raise failure(errno.EXDEV)
        return _entry(self._workspace.link(node, parent, new_name, ctx.pid))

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

    async def fsync(self, fh: int, datasync: bool) -> None:
        """The pump has put the node's number in `fh`."""
        try:
            if (node := self._nodes[fh]).view is self._workspace:
                await self.pump.in_thread(self._workspace.prepare_sync(node, datasync))
        except Exception as error:
            raise FUSEError(errno_of(error, "fsync")) from None

    fsyncdir = fsync

    @handler
    def listxattr(self, inode: int, ctx: RequestContext) -> Sequence[bytes]:
        names = self._workspace.extended_attribute_names(self._nodes[inode])
        return [name for name in names if not (ctx.uid and name.startswith(b"trusted."))]

    @handler
    def getxattr(self, inode: int, name: bytes, ctx: RequestContext) -> bytes:
        """pyfuse3 calls this to carry out the flags of `setxattr`."""
        if (value := self._workspace.extended_attribute(self._nodes[inode], name)) is None:
            raise failure(errno.ENODATA)
        return value

    @handler
    def setxattr(self, inode: int, name: bytes, value: bytes, ctx: RequestContext) -> None:
        self._workspace.set_extended_attribute(self._writable(inode), name, value, ctx.pid)

    @handler
    def removexattr(self, inode: int, name: bytes, ctx: RequestContext) -> None:
        self._workspace.set_extended_attribute(self._writable(inode), name, None, ctx.pid)

    @handler
    def statfs(self, ctx: RequestContext) -> pyfuse3.StatvfsData:
        real, reply = os.fstatvfs(self._workspace.directory.root), pyfuse3.StatvfsData()
        for field in _STATFS_FIELDS:
            setattr(reply, f"f_{field}", getattr(real, f"f_{field}"))
        return reply
