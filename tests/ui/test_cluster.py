"""The console over a back end of many machines."""

import pytest

from tests.support.endpoint import shell
from tests.support.memory.cluster import OVER_QUOTA, WEAKER, MemoryCluster
from tests.support.operator import console


@pytest.fixture
def memory():
    return MemoryCluster()


async def test_nodes_pending_sandboxes_and_weaker_walls_show(memory_tower, memory):
    tower, memory.quota = memory_tower, 2
    for name in ("first", "second"):
        await tower.request(await tower.start(shell("echo"), approve="ask", name=name))
    async with console(tower.home, (140, 44)) as operator:
        await operator.sees("1 weaker")
        await operator.press("]", "]", "]", "]", "]")
        await operator.sees("Weaker than the default back end", WEAKER, "worker-")
        await tower.start(shell("echo"), name="third")
        await operator.press("4")
        await operator.sees("NODE", "worker-1", "worker-2", "2 nodes", "0.0 cores", "pending 0:")
        await operator.sees(f"1 sandbox pending, waiting for quota: {OVER_QUOTA}")
        await operator.type("/worker-1")
        await operator.press("enter")
        await operator.sees("1 of 1", "second")
    async with console(tower.home, (72, 24)) as operator:
        await operator.press("4")
        await operator.sees("2 nodes", "TOKENS")
        assert "NODE" not in operator.screen
        await operator.press("G", "w")
        await operator.sees("Why: third", "Its sandbox is waiting for quota")
