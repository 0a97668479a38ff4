"""Whose a new file is. The server makes it with its own identity, which another user must not gain."""

import errno
import os
import stat
from collections.abc import Callable
from typing import NamedTuple, TypeVar

from tmfs.fs.nodes import failure

Made = TypeVar("Made")

_PRIVILEGE = stat.S_ISUID | stat.S_ISGID
_UID, _GID = os.geteuid(), os.getegid()
IS_ROOT = _UID == 0


class Creator(NamedTuple):
    """The thread that asks for a new file, as the kernel describes it."""

    thread: int
    uid: int = _UID
    gid: int = _GID
    umask: int = 0

    @property
    def is_server(self) -> bool:
        return self.uid == _UID and self.gid == _GID

    def make(self, make: Callable[[], Made]) -> Made:
        """Call `make` under the creator's umask, which a default ACL may overrule."""
        if is_guest(self.uid) and not IS_ROOT:
            raise failure(errno.EACCES)  # only root could give the file away
        own = os.umask(self.umask)
        try:
            return make()
        finally:
            os.umask(own)

    def first_mode(self, mode: int) -> int:
        """A file is not setuid or setgid until it is the creator's."""
        return mode if self.is_server else mode & ~_PRIVILEGE

    def take(self, descriptor: int, parent: os.stat_result, mode: int) -> None:
        """Make a new file the creator's, as far as the server may. `descriptor` may be an O_PATH one."""
        path = f"/proc/self/fd/{descriptor}"
        try:
            os.chown(path, self.uid if IS_ROOT else -1, -1 if parent.st_mode & stat.S_ISGID else self.gid)
        except PermissionError:
            if is_guest(self.uid):
                raise
        if mode & _PRIVILEGE:
            os.chmod(path, stat.S_IMODE(os.fstat(descriptor).st_mode) | mode & _PRIVILEGE)


def is_guest(uid: int) -> bool:
    """Whether a user is neither root nor the one who mounted."""
    return uid not in (_UID, 0)


def without_privilege(mode: int) -> int:
    """A file's mode after someone without CAP_FSETID has written it."""
    return mode & ~(_PRIVILEGE if mode & stat.S_IXGRP else stat.S_ISUID)
