"""Taking requests from the kernel without a trip through trio's scheduler for each.

Most of a request's time goes to waking an idle core and to scheduling. So after each request the
pump polls for the next for a moment, and gives trio a turn only every few milliseconds. It stands in
for the `trio` module that pyfuse3 uses, as `pyfuse3.asyncio` does. An idle mount sleeps.
"""

import os
import select
from collections.abc import Callable
from time import monotonic

import trio

_SPIN = 0.0003
_LONGEST_RUN = 0.005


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
    """Offers the parts of trio that pyfuse3 uses, with a faster wait for the next request."""

    Lock = BargingLock
    ClosedResourceError = trio.ClosedResourceError
    open_nursery = staticmethod(trio.open_nursery)
    current_task = staticmethod(trio.lowlevel.current_task)
    current_trio_token = staticmethod(trio.lowlevel.current_trio_token)
    notify_closing = staticmethod(trio.lowlevel.notify_closing)

    def __init__(self, before_sleep: Callable[[], None]) -> None:
        self.lowlevel = self
        self._before_sleep = before_sleep
        self._poll: Callable[[int], object] | None = None
        self._yield_at = 0.0
        # With one core, spinning only keeps the caller from running.
        self._spin = _SPIN if len(os.sched_getaffinity(0)) > 1 else 0
        # How many requests wait for a thread. Spinning would keep the GIL from that thread.
        self.deferred = 0

    async def wait_readable(self, descriptor: int) -> None:
        if (poll := self._poll) is None:
            poller = select.poll()
            poller.register(descriptor, select.POLLIN)
            poll = self._poll = poller.poll
        now = monotonic()
        if now < self._yield_at and not self.deferred:
            give_up = now + self._spin
            while not poll(0):
                if monotonic() > give_up:
                    self._before_sleep()
                    break
            else:
                return
        await trio.lowlevel.wait_readable(descriptor)
        self._yield_at = monotonic() + _LONGEST_RUN
