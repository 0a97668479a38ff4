"""Finding and removing tmfs mounts."""

import errno
import os
import re
from typing import NamedTuple

FILE_SYSTEM_TYPE = b"fuse.tmfs"
FUSE_SETTINGS = "/etc/fuse.conf"
# File systems that other machines change too, with no inotify event here. Any FUSE one may be such.
_SHARED_TYPES = re.compile(
    rb"nfs4?|cifs|smb3|9p|virtiofs|vboxsf|prl_fs|vmhgfs|drvfs|fakeowner|ceph|afs|coda|lustre|gfs2|ocfs2|gpfs"
    rb"|beegfs|fuse(\..*)?"
)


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


def is_shared(device: int) -> bool:
    """Whether the files on a device can change without this kernel knowing."""
    number = b"%d:%d" % (os.major(device), os.minor(device))
    with open("/proc/self/mountinfo", "rb") as table:
        types = [line.partition(b" - ")[2].split()[0] for line in table if line.split()[2] == number]
    return any(map(_SHARED_TYPES.fullmatch, types))


def others_may_enter() -> bool:
    """Whether `fusermount3` lets this user open a mount to other users."""
    try:
        with open(FUSE_SETTINGS, "rb") as settings:
            is_allowed = any(line.partition(b"#")[0].strip() == b"user_allow_other" for line in settings)
    except (FileNotFoundError, PermissionError):
        is_allowed = False
    return is_allowed or os.getuid() == 0


def clear_if_dead(project: str, workspace: str) -> None:
    if (mount := find(project, workspace)) and mount.is_dead():
        detach(mount.path)


def detach(path: str) -> None:
    """Unmount lazily: processes that are inside go on until they leave."""
    import subprocess  # only this rare path pays for the import

    done = subprocess.run(["fusermount3", "-u", "-z", "--", path], capture_output=True, text=True)
    if done.returncode and any(mount.path == path for mount in tmfs_mounts()):
        raise OSError(errno.EBUSY, done.stderr.strip(), path)
