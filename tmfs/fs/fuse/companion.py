"""A small process beside each file server, for the two things that the server cannot do itself.

It removes the mount when the server dies, which libfuse before 3.15 fails to do for an ordinary user.
And it acts out, through the mount, the changes that were made beneath it, since nothing else makes the
kernel tell file watchers. The server knows its pid, and only pretends to carry out its requests.
"""

import enum
import os
import signal
import socket
import stat
import subprocess
import sys
from contextlib import suppress

from tmfs.paths import split
from tmfs.system import files, mounts, syscalls

_LONGEST_MESSAGE = 1 << 16


class Echo(bytes, enum.Enum):
    """What watchers are to hear of a path."""

    MODIFIED = b"m"
    CLOSED = b"c"
    DELETED = b"d"


class Companion:
    """The file server's end. It never reaps the process, so that no other can come by its pid."""

    def __init__(self, project: str, workspace: str) -> None:
        self._socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", "-m", __name__, project, workspace]
            self._process = subprocess.Popen(
                command, stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
            )
        self.pid = self._process.pid

    def await_start(self) -> None:
        self._socket.recv(1)

    def echo(self, changes: list[tuple[Echo, bytes]]) -> None:
        """What does not fit is dropped, as it is from the queue of a watcher that cannot keep up."""
        message = b"".join([echo.value + path + b"\0" for echo, path in changes])
        with suppress(OSError):
            self._socket.send(message[:_LONGEST_MESSAGE], socket.MSG_DONTWAIT)


def _act_out(echo: Echo, path: bytes, root: int, device: int) -> None:
    directory, name = split(path)
    with files.directory_at(root, directory) as parent:
        # On any other file system, these calls would do what they say.
        if os.fstat(parent).st_dev != device:
            return
        if echo is Echo.DELETED:
            os.unlink(name, dir_fd=parent)
        elif (status := os.lstat(name, dir_fd=parent)).st_dev != device:
            return
        elif echo is Echo.MODIFIED:
            syscalls.mark_modified(parent, name)
        elif stat.S_ISREG(status.st_mode):
            os.close(os.open(name, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent))


def main(project: str, workspace: str) -> None:
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)  # whatever ends the server must leave this to tidy up
    with suppress(ConnectionError):
        os.write(0, b"!")
        while message := os.read(0, _LONGEST_MESSAGE):
            if mount := mounts.find(project, workspace):
                with suppress(OSError), files.opened(mount.path, files.DIRECTORY) as root:
                    for change in message.split(b"\0")[:-1]:
                        with suppress(OSError):  # it has changed again, and that has its own echo
                            _act_out(Echo(change[:1]), change[1:], root, mount.device)
    mounts.clear_if_dead(project, workspace)


if __name__ == "__main__":
    main(*sys.argv[1:])
