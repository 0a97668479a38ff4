"""Waiting for a process that need not be a child of this one."""

import ctypes
import os

import trio

# Portable builds of Python lack `os.pidfd_open`. The call has this number on every architecture in use.
_PIDFD_OPEN = 434


async def wait_for(pid: int) -> None:
    if (descriptor := ctypes.CDLL(None, use_errno=True).syscall(_PIDFD_OPEN, pid, 0)) < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    try:
        await trio.lowlevel.wait_readable(descriptor)
    finally:
        os.close(descriptor)
