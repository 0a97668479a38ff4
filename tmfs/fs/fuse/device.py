"""Mounting, which gives the descriptor that the kernel's requests are read from."""

import os
import socket
import subprocess

from tmfs.errors import TmfsError

# Files are never opened through the server, so `default_permissions` is all that checks who may read them.
_OPTIONS = ("default_permissions", "noatime", "subtype=tmfs")


def unavailable(cause: str) -> TmfsError:
    return TmfsError(
        "FUSE_UNAVAILABLE",
        f"The mount failed: {cause}",
        "Run `tmfs mount --no-mount` to track this directory without FUSE.",
    )


def mount(path: str, source: str, *, allow_other: bool) -> int:
    """Have `fusermount3` mount, and pass the device back over a socket, as it does for libfuse."""
    options = ",".join([*_OPTIONS, f"fsname={source}", *["allow_other"] * allow_other])
    ours, theirs = socket.socketpair()
    with ours:
        with theirs:
            done = subprocess.run(
                ["fusermount3", "-o", options, "--", path],
                env=os.environ | {"_FUSE_COMMFD": str(theirs.fileno())},
                pass_fds=[theirs.fileno()],
                capture_output=True,
                text=True,
                errors="replace",
            )
        descriptors = socket.recv_fds(ours, 1, 1)[1]
    if not descriptors:
        raise unavailable(" ".join(done.stderr.split()) or "fusermount3 gave no reason")
    os.set_inheritable(descriptors[0], False)
    # A request may be withdrawn between its announcement and the read.
    os.set_blocking(descriptors[0], False)
    return descriptors[0]
