"""A blocking connection to an orchestrator, which tells one that is busy from one that is stopped."""

import json
import select
import socket
import struct
from typing import Any

from tmfs.errors import TmfsError

_CHECK_SECONDS = 1.0
# A debugger or a profiler may stop a process for a moment, so it has to be found stopped this many times.
_CHECKS_WHILE_STOPPED = 2
# The greeting needs no lock and no disk. A process that neither gives it nor uses the CPU is frozen.
_CHECKS_WITHOUT_GREETING = 8


class Channel:
    """JSON lines over a unix socket. The methods raise ConnectionError once the other end is gone."""

    def __init__(self, address: str) -> None:
        """Connect, and read the greeting."""
        self._received = bytearray()
        self._greeted = False
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.setblocking(False)
        try:
            self._connect(address)
            self.greeting = self.receive()
        except BaseException:
            self.close()
            raise
        self._greeted = True

    def _connect(self, address: str) -> None:
        try:
            self._socket.connect(address)
        except FileNotFoundError:
            raise ConnectionRefusedError from None
        except BlockingIOError:  # Its queue is full of earlier callers.
            raise TmfsError(
                "ORCHESTRATOR_NOT_ANSWERING",
                "The orchestrator is not taking connections. It may be stopped.",
                "Find it with `pgrep -af tmfs.daemon`, and let it go on with `kill -CONT PID`.",
            ) from None

    def send(self, message: object) -> None:
        unsent = memoryview(json.dumps(message).encode() + b"\n")
        while unsent:
            self._wait_for(select.POLLOUT)
            unsent = unsent[self._socket.send(unsent) :]

    def receive(self) -> Any:
        searched = 0
        while (end := self._received.find(b"\n", searched)) < 0:
            searched = len(self._received)
            self._wait_for(select.POLLIN)
            if not (received := self._socket.recv(1 << 16)):
                raise ConnectionResetError
            self._received += received
        line, self._received = self._received[:end], self._received[end + 1 :]
        return json.loads(line)

    def close(self) -> None:
        self._socket.close()

    def _wait_for(self, event: int) -> None:
        """Wait for as long as the other end is able to work.

        This polls, since catching a socket's timeout would also catch a TimeoutError from the caller's own alarm.
        """
        poller = select.poll()
        poller.register(self._socket, event)
        stopped = idle = 0
        used = None
        while not poller.poll(_CHECK_SECONDS * 1000):
            from tmfs.system import processes  # Only a slow answer pays for this import.

            pid = peer_pid(self._socket)
            fields = processes.stat_fields(pid)
            stopped = stopped + 1 if fields[:1] in ([b"T"], [b"t"]) else 0
            idle, used = idle + 1 if fields[11:13] == used else 0, fields[11:13]  # These are its CPU times.
            if stopped >= _CHECKS_WHILE_STOPPED:
                raise _not_answering(pid, "is stopped", f"Let it go on with `kill -CONT {pid}`.")
            if idle >= _CHECKS_WITHOUT_GREETING and not self._greeted:
                raise _not_answering(pid, "does not answer", "If it is frozen, thaw it.")


def _not_answering(pid: int, state: str, remedy: str) -> TmfsError:
    return TmfsError(
        "ORCHESTRATOR_NOT_ANSWERING",
        f"The orchestrator (pid {pid}) {state}.",
        f"{remedy} Or end it with `kill -9 {pid}`: nothing is lost, and the next command starts another.",
    )


def peer_pid(connection: Any) -> int:
    """Return the pid at the other end of a unix socket, or of trio's stream around one."""
    if hasattr(socket, "SO_PEERCRED"):
        return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return int(connection.getsockopt(0, 2))  # These are SOL_LOCAL and LOCAL_PEERPID on macOS.
