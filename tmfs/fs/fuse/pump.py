"""Taking requests from the kernel, and handing each to `frequent` or to pyfuse3.

libfuse does not read the device. It is given one end of a socket pair as its mount point, and the pump
passes requests and replies along. The pump runs where pyfuse3 waits for its next request, by standing in
for the `trio` module as `pyfuse3.asyncio` does, so that no request needs a trip through trio's scheduler.

Most of a request's time goes to waking an idle core. So after each request the pump spins for a moment,
unless that has lately been in vain, and it gives trio a turn only every few milliseconds, or when trio has
something to read. An idle mount sleeps.
"""

import errno
import logging
import os
import select
import socket
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import Protocol

import trio

from tmfs.errors import TmfsError
from tmfs.fs.deferred import Deferred
from tmfs.fs.fuse import wire
from tmfs.fs.fuse.wire import Feature, Opcode, Request

log = logging.getLogger(__name__)

_SPIN = 0.0001
# When no core is free, spinning keeps the caller from running. It is then tried only once in so many waits.
_MOST_SKIPPED_SPINS = 64
_LONGEST_RUN = 0.005
_LONGEST_REPLY = 1 << 17
_HANDSHAKE_SECONDS = 20
# No more requests than this can be queued ahead of a write that the kernel has already issued.
_DEEPEST_QUEUE = 512
_FSYNCS = (Opcode.FSYNC, Opcode.FSYNCDIR)
_WRITE = int(Opcode.WRITE)


def errno_of(error: Exception, request: object) -> int:
    """What a program is told when its request has failed."""
    if isinstance(error, OSError):
        # After ENOSYS, the kernel would never send such a request again.
        return errno.EOPNOTSUPP if error.errno == errno.ENOSYS else error.errno or errno.EIO
    if isinstance(error, TmfsError):
        log.warning("request %s: %s", request, error)
    else:
        log.error("request %s failed", request, exc_info=error)
    return errno.EIO


class Handlers(Protocol):
    """Answers some kinds of request, with a reply, an errno, or None if the request has no reply."""

    is_repeat: bool

    @property
    def handlers(self) -> Mapping[int, Callable[..., bytes | int | None]]: ...


class BargingLock:
    """A lock that its last holder may take again at once.

    pyfuse3's workers take turns under it. The one that is running keeps serving, and another takes
    over only when that one has to wait.
    """

    def __init__(self) -> None:
        self._held = False
        self._waiters = trio.lowlevel.ParkingLot()
        self._waking = False

    async def __aenter__(self) -> None:
        while self._held:
            try:
                await self._waiters.park()
            finally:
                self._waking = False
        self._held = True

    async def __aexit__(self, *error: object) -> None:
        self._held = False
        if not self._waking and self._waiters:
            self._waking = True
            self._waiters.unpark()


class Pump:
    """Serves one device. To pyfuse3 it offers the parts of trio that it uses."""

    Lock = BargingLock
    ClosedResourceError = trio.ClosedResourceError
    open_nursery = staticmethod(trio.open_nursery)
    current_task = staticmethod(trio.lowlevel.current_task)
    current_trio_token = staticmethod(trio.lowlevel.current_trio_token)
    notify_closing = staticmethod(trio.lowlevel.notify_closing)

    def __init__(self, device: int, frequent: Handlers, nursery: trio.Nursery) -> None:
        self.lowlevel = self
        self.features = Feature(0)
        # The users whose threads have made requests.
        self.users: set[int] = set()
        self._device = device
        self._frequent = frequent
        self._handlers = frequent.handlers
        self._nursery = nursery
        self._socket, self.libfuse_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._socket.setblocking(False)
        self._buffer = memoryview(bytearray(wire.BUFFER_BYTES))
        self._poll, self._has_reply = _poller(device), _poller(self._socket.fileno())
        # Tells of requests, and of whatever trio's tasks are waiting to read.
        self._events = select.poll()
        self._events.register(device, select.POLLIN)
        self._spins_to_skip = self._skipped_spins = 0
        self._yield_at = 0.0
        # How many tasks wait for a thread or for a turn. Spinning would hold them up.
        self._waiting = 0
        self._init_passed, self._init_answered = trio.Event(), trio.Event()
        self._is_relied_on = False
        # For `drain`: mapped writes that wait for a thread, and requests since the last such write.
        self._written_back_waiting = self._since_written_back = 0

    async def shake_hands(self, *, cache_symlinks: bool) -> None:
        """Settle the features with the kernel, and check what is assumed of it, of libfuse and of pyfuse3.

        `pyfuse3.main` must be running.
        """
        with trio.move_on_after(_HANDSHAKE_SECONDS):
            await trio.lowlevel.wait_readable(self._device)
            message = self._buffer[: os.readv(self._device, [self._buffer])]
            if (init := wire.parse(message)).opcode != Opcode.INIT:
                raise wire.Unsupported(f"the kernel began with request {init.opcode}")
            self.features = wire.accept(init, cache_symlinks=cache_symlinks)
            self._socket.send(wire.init_for_libfuse(message, self.features))
            self._init_passed.set()
            await trio.lowlevel.wait_readable(self._socket)
            if not self._is_relied_on:
                raise wire.Unsupported("pyfuse3 no longer waits for requests in the way that tmfs knows")
            self._send(wire.init_for_kernel(self._socket.recv(_LONGEST_REPLY), init, self.features))
            self._init_answered.set()
            self._nursery.start_soon(self._return_late_replies)
            return
        raise wire.Unsupported("the kernel or libfuse did not finish the handshake")

    async def wait_readable(self, _: int) -> None:
        """Serve requests until there is one for pyfuse3."""
        if not self._is_relied_on:
            self._is_relied_on = True
            await self._init_passed.wait()
            return
        if not self._init_answered.is_set():
            await self._init_answered.wait()
        self._return_replies()
        poll, device, buffers = self._events.poll, self._device, [self._buffer]
        only_a_request = [(device, select.POLLIN)]
        while True:
            if not (events := poll(0)):
                self._since_written_back = _DEEPEST_QUEUE
                events = [] if self._waiting else self._await_events()
            if events != only_a_request or self._waiting or monotonic() > self._yield_at:
                await trio.lowlevel.wait_readable(device)
                self._yield_at = monotonic() + _LONGEST_RUN
            try:
                message = self._buffer[: os.readv(device, buffers)]
            except (BlockingIOError, FileNotFoundError):
                continue  # the request was withdrawn
            except OSError as error:
                if error.errno in (errno.ENODEV, errno.ECONNABORTED):
                    raise trio.ClosedResourceError from None  # it has been unmounted
                raise
            request = wire.parse(message)
            self._since_written_back += 1
            if request.thread:
                self.users.add(request.uid)
            if request.opcode not in self._handlers:
                self._socket.send(wire.with_node_as_handle(message) if request.opcode in _FSYNCS else message)
                return
            if job := self._answer(request):
                self._waiting += 1
                self._written_back_waiting += _is_written_back(request)
                self._nursery.start_soon(self._answer_later, wire.parse(memoryview(message.tobytes())), job)

    def _await_events(self) -> list[tuple[int, int]]:
        poll = self._events.poll
        if self._skipped_spins < self._spins_to_skip:
            self._skipped_spins += 1
        else:
            give_up = monotonic() + _SPIN
            while monotonic() < give_up:
                if events := poll(0):
                    self._spins_to_skip = self._skipped_spins = 0
                    return events
            self._spins_to_skip, self._skipped_spins = (
                min(2 * self._spins_to_skip + 1, _MOST_SKIPPED_SPINS),
                0,
            )
        return poll(_LONGEST_RUN * 1000)

    @contextmanager
    def yielding_to(self, descriptor: int) -> Iterator[None]:
        """Give trio a turn as soon as `descriptor` is readable."""
        self._events.register(descriptor, select.POLLIN)
        try:
            yield
        finally:
            self._events.unregister(descriptor)

    def _answer(self, request: Request) -> Callable[[], object] | None:
        """Returns the job that must be done first, if the request has been deferred."""
        if request.opcode == _WRITE and _is_written_back(request):
            self._since_written_back = 0
        try:
            answer = self._handlers[request.opcode](request, *request.arguments)
        except Deferred as deferred:
            return deferred.job
        except Exception as error:
            answer = errno_of(error, request.opcode)
        if isinstance(answer, bytes):
            self._send(wire.header(request.unique, len(answer)), answer)
        elif answer is not None:
            self._send(wire.header(request.unique, 0, answer))
        return None

    async def _answer_later(self, request: Request, job: Callable[[], object] | None) -> None:
        while job:
            try:
                await trio.to_thread.run_sync(job, abandon_on_cancel=True)
            except Exception as error:
                self._send(wire.header(request.unique, 0, errno_of(error, request.opcode)))
                break
            self._frequent.is_repeat = True
            job = self._answer(request)
            self._frequent.is_repeat = False
        self._waiting -= 1
        self._written_back_waiting -= _is_written_back(request)

    def _send(self, *parts: bytes) -> None:
        try:  # noqa: SIM105, since `suppress` would cost every request a microsecond
            os.writev(self._device, parts)
        except FileNotFoundError:
            pass  # The kernel no longer waits for it.

    def _return_replies(self) -> None:
        while self._has_reply(0):
            self._send(self._socket.recv(_LONGEST_REPLY))

    async def _return_late_replies(self) -> None:
        while True:
            await trio.lowlevel.wait_readable(self._socket)
            self._return_replies()

    async def in_thread(self, job: Callable[[], object]) -> None:
        self._waiting += 1
        try:
            await trio.to_thread.run_sync(job, abandon_on_cancel=True)
        finally:
            self._waiting -= 1

    async def drain(self) -> None:
        """Wait until the mapped writes that the kernel has issued are done. Not every kernel's syncfs does."""
        self._since_written_back = 0
        self._waiting += 1
        try:
            while self._written_back_waiting or (self._since_written_back < _DEEPEST_QUEUE and self._poll(0)):
                await trio.sleep(0.001 if self._written_back_waiting else 0)
        finally:
            self._waiting -= 1


def _is_written_back(request: Request) -> bool:
    return request.opcode == _WRITE and bool(request.arguments[2] & wire.WRITTEN_BACK)


def _poller(descriptor: int) -> Callable[[int], object]:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return poller.poll
