"""Finding and removing tmfs mounts."""

import errno
import os
import re
from typing import NamedTuple

FILE_SYSTEM_TYPE = b"fuse.tmfs"


class Mount(NamedTuple):
    """A tmfs mount, as the system's mount table shows it."""

    path: str
    device: int
    project: str
    workspace: str

    def is_dead(self) -> bool:
        try:
            os.statvfs(self.path)
        except OSError as error:
            return error.errno in (errno.ENOTCONN, errno.ECONNABORTED)
        return False


def source_name(project: str, workspace: str) -> str:
    """What the mount table shows as the mount's source, which is how a directory finds its state."""
    return f"{project}:{workspace}"


def tmfs_mounts(seen_by: int | str = "self") -> list[Mount]:
    try:
        with open(f"/proc/{seen_by}/mountinfo", "rb") as table:
            lines = table.read().splitlines()
    except FileNotFoundError:
        return []
    mounts = []
    for line in lines:
        head, _, tail = line.partition(b" - ")
        if tail.startswith(FILE_SYSTEM_TYPE + b" "):
            _, _, device, _, path, *_ = head.split(b" ")
            path = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), path)
            project, _, workspace = tail.split(b" ")[1].decode().partition(":")
            mounts.append(
                Mount(os.fsdecode(path), os.makedev(*map(int, device.split(b":"))), project, workspace)
            )
    return mounts


def find(project: str, workspace: str) -> Mount | None:
    return next((m for m in tmfs_mounts() if (m.project, m.workspace) == (project, workspace)), None)


def clear_if_dead(project: str, workspace: str) -> None:
    if (mount := find(project, workspace)) and mount.is_dead():
        detach(mount.path)


def detach(path: str) -> None:
    """Unmount lazily: processes that are inside go on until they leave."""
    import subprocess  # only this rare path pays for the import

    done = subprocess.run(["fusermount3", "-u", "-z", "--", path], capture_output=True, text=True)
    if done.returncode and any(mount.path == path for mount in tmfs_mounts()):
        raise OSError(errno.EBUSY, done.stderr.strip(), path)
