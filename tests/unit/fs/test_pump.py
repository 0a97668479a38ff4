"""The stand-in for trio that pyfuse3's request loop runs on."""

import trio
import trio.testing

from tmfs.fs.fuse.pump import BargingLock


async def test_the_holder_keeps_the_lock_until_it_has_to_wait(nursery):
    lock, order = BargingLock(), []

    async def other():
        async with lock:
            order.append("other")

    async with lock:
        nursery.start_soon(other)
        await trio.testing.wait_all_tasks_blocked()
    for _ in range(3):
        async with lock:
            order.append("holder")
            await trio.lowlevel.checkpoint()
    await trio.testing.wait_all_tasks_blocked()
    assert order == ["holder", "holder", "holder", "other"]
