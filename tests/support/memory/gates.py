"""Where a test can hold up, or fail, the calls that a back end gets."""

import asyncio
import contextlib

from tests.support.waiting import DEADLINE


class Gate:
    def __init__(self):
        self.arrived = asyncio.Event()
        self.opened = asyncio.Event()

    async def reached(self):
        await asyncio.wait_for(self.arrived.wait(), DEADLINE)


class Gates:
    def __init__(self):
        self._held = {}
        self._faults = {}

    @contextlib.contextmanager
    def hold(self, call):
        """The next call of that name waits until the `with` is left. Later ones pass."""
        gate = self._held[call] = Gate()
        try:
            yield gate
        finally:
            self._held.pop(call, None)
            gate.opened.set()

    def fail(self, call, error, times=1):
        self._faults[call] = [error] * times

    async def pass_through(self, call):
        await asyncio.sleep(0)  # as every real call lets others run
        if gate := self._held.pop(call, None):
            gate.arrived.set()
            await gate.opened.wait()
        if self._faults.get(call):
            raise self._faults[call].pop()
