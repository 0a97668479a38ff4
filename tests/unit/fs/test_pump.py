"""The stand-in for trio that pyfuse3's request loop runs on."""

import os

import trio
import trio.testing

from tmfs.fs.fuse.pump import BargingLock, Pump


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


async def test_a_busy_pump_lets_other_tasks_run_and_an_idle_one_sleeps(nursery):
    readable, writable = os.pipe()
    pump, ran = Pump(before_sleep=lambda: None), trio.Event()

    async def other():
        await trio.sleep(0.02)
        ran.set()

    nursery.start_soon(other)
    os.write(writable, b"x")
    while not ran.is_set():
        await pump.wait_readable(readable)
    os.read(readable, 1)
    with trio.move_on_after(0.05) as idle:
        await pump.wait_readable(readable)
    assert idle.cancelled_caught
    os.close(readable)
    os.close(writable)
