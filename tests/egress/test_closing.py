"""A gateway that is closed, at any moment of its life, stays closed."""

import asyncio

import pytest

from sandtower.core.errors import SandboxLost, SandtowerError
from sandtower.egress.gateway import Gateway
from tests.egress.relays import READY, ScriptedRelay
from tests.support.network import ListPolicy
from tests.support.waiting import eventually


class ScriptedSandbox:
    """Opens a relay only when a test lets it. `when_cancelled` is what a cancelled opening does."""

    def __init__(self, when_cancelled="is cancelled"):
        self.environment, self.relays, self.openings = {}, [], 0
        self.lost = asyncio.get_running_loop().create_future()
        self.may_open = asyncio.Event()
        self._when_cancelled = when_cancelled

    async def open_service(self, _program):
        self.openings += 1
        try:
            await self.may_open.wait()
        except asyncio.CancelledError:
            if self._when_cancelled == "fails":
                raise SandboxLost("The sandbox is gone.") from None
            if self._when_cancelled == "is cancelled":
                raise
        self.relays.append(ScriptedRelay([READY], ends=False))
        return self.relays[-1]


def other_tasks():
    return asyncio.all_tasks() - {asyncio.current_task()}


async def test_a_gateway_that_is_closed_before_its_start_never_starts():
    sandbox = ScriptedSandbox()
    gateway = Gateway(sandbox, ListPolicy(), {})
    assert not other_tasks()
    await gateway.close()
    with pytest.raises(SandtowerError, match="closed before it was ready"):
        await gateway.start()
    assert sandbox.openings == 0


@pytest.mark.parametrize("when_cancelled", ["is cancelled", "fails", "finishes"])
async def test_closing_while_the_relay_is_opened(when_cancelled):
    sandbox, reports = ScriptedSandbox(when_cancelled), []
    gateway = Gateway(sandbox, ListPolicy(), {}, reports.append)
    starting = asyncio.create_task(gateway.start())
    await eventually(lambda: sandbox.openings)
    await gateway.close()
    with pytest.raises(SandtowerError, match="closed before it was ready"):
        await starting
    await eventually(lambda: not other_tasks())
    assert (sandbox.openings, sandbox.environment, reports) == (1, {}, [])
    assert all(relay.closed for relay in sandbox.relays)


@pytest.mark.parametrize("when_cancelled", ["is cancelled", "fails", "finishes"])
async def test_closing_while_the_relay_is_restarted(when_cancelled):
    sandbox, reports = ScriptedSandbox(when_cancelled), []
    sandbox.may_open.set()
    gateway = Gateway(sandbox, ListPolicy(), {}, reports.append)
    await gateway.start()
    assert sandbox.environment["HTTPS_PROXY"] == "http://127.0.0.1:3128"
    sandbox.may_open.clear()
    sandbox.relays[0].end()
    await eventually(lambda: sandbox.openings == 2)
    await gateway.close()
    assert not other_tasks()
    assert (sandbox.openings, len(reports)) == (2, 1)
    assert all(relay.closed for relay in sandbox.relays)
