"""The file server's end of its control socket. Nothing that arrives here can end the mount."""

import json
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

import msgspec
import trio

from tmfs import __version__
from tmfs.errors import TmfsError
from tmfs.protocol import control, versions
from tmfs.system import streams

log = logging.getLogger(__name__)

# Carries out a request, and returns its reply if it has one.
Obey = Callable[[control.Request], Awaitable[object]]

IDENTITY = control.Identity(__version__, versions.CONTROL_PROTOCOL, versions.FIRST_PROTOCOL)


async def serve(root: int, obey: Obey, stream: trio.SocketStream) -> None:
    """Serve one connection. `root` is handed over, since the mount hides the real directory's name."""
    with suppress(trio.BrokenResourceError, ConnectionError):
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, root.to_bytes(4, sys.byteorder))
        await stream.socket.sendmsg([control.greeting(os.getpid())], [rights])
        async for line in streams.lines(stream, limit=None):
            if (reply := await _answer(line, obey)) is not None:
                await stream.send_all(json.dumps(msgspec.to_builtins(reply)).encode() + b"\n")


async def _answer(line: bytes, obey: Obey) -> object:
    name = None
    try:
        fields = json.loads(line.decode())  # Guessing at an encoding would import its codec.
        if isinstance(fields, dict) and isinstance(fields.get("do"), str):
            name = fields["do"]
        request = msgspec.convert(fields, control.Request)
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        cause = f"The file server of tmfs {__version__} cannot read this request: {error}."
        return control.Refusal(TmfsError("BAD_REQUEST", cause).to_json(), name)
    try:
        return await obey(request)
    except Exception as error:
        log.exception("the control request %s failed", name)
        cause = f"The file server could not carry out `{name}`: {error!r}."
        return control.Refusal(TmfsError("FILE_SERVER_FAILED", cause).to_json(), name)
