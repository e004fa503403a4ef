"""Waiting on conditions. The deadline only turns a hang into a failure."""

import asyncio
import inspect
import time

DEADLINE = 90


def until(condition, what="the condition"):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return value


async def eventually(condition, what="the condition"):
    """As `until`, on the event loop. `condition` may return an awaitable."""
    deadline = time.monotonic() + DEADLINE
    while True:
        value = condition()
        if inspect.isawaitable(value):
            value = await value
        if value:
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.03)


async def promptly(work):
    """The result of work that must not wait for what the test holds up."""
    return await asyncio.wait_for(work, DEADLINE)
