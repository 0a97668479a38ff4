"""Bind mounts that need no privilege, in namespaces that one process and its children have to themselves."""

import os
from pathlib import Path

from tmfs.system import syscalls


def bind_privately(source: str, target: str, paths: list[str]) -> None:
    """Show each of `paths` below `source` at the same path below `target`. The process must have one thread."""
    uid, gid, cwd = os.getuid(), os.getgid(), os.getcwd()
    # A working directory is carried into the new namespace, even one that a mount covers. A descriptor is not.
    os.chdir(source)
    syscalls.enter_new_namespaces()
    for name, text in (("setgroups", "deny"), ("uid_map", f"{uid} {uid} 1"), ("gid_map", f"{gid} {gid} 1")):
        Path("/proc/self", name).write_text(text)
    for path in paths:
        syscalls.bind(os.fsencode(path), os.fsencode(f"{target}/{path}"))
    os.chdir(cwd)
