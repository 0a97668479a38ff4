"""Private unix sockets that carry lines."""

import os
from collections.abc import AsyncIterator
from contextlib import suppress

import trio


class LineTooLong(Exception):
    """The peer sent more than the limit without ending the line."""


async def listen(path: str) -> trio.SocketListener:
    """Listen on a unix socket. The mode of the directory that holds it keeps other users out."""
    with suppress(FileNotFoundError):
        os.unlink(path)
    listener = trio.socket.socket(trio.socket.AF_UNIX)
    await listener.bind(path)
    os.chmod(path, 0o600)
    listener.listen(128)
    return trio.SocketListener(listener)


class lines(AsyncIterator[bytes]):
    """Iterates over the lines that arrive on a stream."""

    def __init__(self, stream: trio.SocketStream, limit: int | None) -> None:
        self._stream = stream
        self._limit = limit
        self._buffer = bytearray()

    async def __anext__(self) -> bytes:
        searched = 0
        while (end := self._buffer.find(b"\n", searched)) < 0:
            searched = len(self._buffer)
            if self._limit is not None and searched > self._limit:
                raise LineTooLong
            if not (received := await self._stream.receive_some()):
                raise StopAsyncIteration
            self._buffer += received
        line = bytes(self._buffer[:end])
        del self._buffer[: end + 1]
        return line
