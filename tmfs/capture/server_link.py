"""The orchestrator's end of a file server's control socket."""

import json
import logging
import os
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import msgspec

from tmfs.errors import TmfsError
from tmfs.protocol import control, versions

log = logging.getLogger(__name__)

_PATIENCE_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 60
_FIRST_RELEASE = control.Identity(versions.FIRST_VERSION, versions.FIRST_PROTOCOL, versions.FIRST_PROTOCOL)

Reply = TypeVar("Reply")


class ServerLink:
    """A connection to one file server. It raises ConnectionError once the server is gone."""

    def __init__(self, address: str, nudge: Callable[[], None]) -> None:
        """`nudge` is called each second that a reply is late."""
        self._nudge = nudge
        self._received = b""
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(_LONGEST_WAIT_SECONDS)
        try:
            self._socket.connect(address)
            greeted, descriptors, _, _ = socket.recv_fds(
                self._socket, control.GREETING_BYTES, 1, socket.MSG_CMSG_CLOEXEC
            )
            if not descriptors:
                raise ConnectionResetError
        except OSError:
            self._socket.close()
            raise ConnectionError from None
        self._socket.settimeout(_PATIENCE_SECONDS)
        self.pid, self.root = int(greeted), descriptors[0]
        try:
            self.identity = self._identify(greeted)
        except BaseException:
            os.close(self.root)
            self.close()
            raise

    def _identify(self, greeted: bytes) -> control.Identity:
        if not control.answers_hello(greeted):
            return _FIRST_RELEASE
        identity = self.ask(control.Hello(), control.Identity)
        if identity.oldest_protocol > versions.CONTROL_PROTOCOL:
            raise versions.too_new("file server", identity.version)
        return identity

    def tell(self, request: control.Request) -> None:
        with suppress(OSError):  # The next barrier notices that the server is gone.
            self._socket.sendall(json.dumps(msgspec.to_builtins(request)).encode() + b"\n")

    def ask(self, request: control.Request, reply_type: type[Reply]) -> Reply:
        self.tell(request)
        while isinstance(reply := json.loads(self._read_line()), dict) and "error" in reply:
            refusal = msgspec.convert(reply, control.Refusal)
            error = TmfsError.from_json(refusal.error)
            if refusal.request == request.__struct_config__.tag:
                raise error
            log.warning("the file server refused %s: %s", refusal.request, error)
        return msgspec.convert(reply, reply_type)

    def close(self) -> None:
        self._socket.close()

    def _read_line(self) -> bytes:
        waited = 0.0
        while b"\n" not in self._received:
            try:
                received = self._socket.recv(1 << 16)
            except TimeoutError:
                waited += _PATIENCE_SECONDS
                if waited > _LONGEST_WAIT_SECONDS:
                    raise
                self._nudge()
                continue
            if not received:
                raise ConnectionResetError
            self._received += received
        line, _, self._received = self._received.partition(b"\n")
        return line
