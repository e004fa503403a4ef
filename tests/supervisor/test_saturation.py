"""Real blocks on a host whose every core is taken."""

import asyncio
from collections import defaultdict

import pytest

from sandtower.client.connection import Connection
from sandtower.core.spec import Budget, SandboxSpec
from sandtower.core.verdicts import SILENCE
from sandtower.protocol import commands as cmd
from sandtower.protocol.pushes import Pulse
from tests.support.endpoint import python, shell
from tests.support.waiting import DEADLINE, eventually

# Each is busy and silent for longer than its timeout, and than it takes to be called stuck.
TIMEOUT, SECONDS = 14, int(SILENCE) + 2
UNTIL = f"import time\nend = time.time() + {SECONDS}\n"
SPIN = "def spin():\n    while time.time() < end: pass\n"
THREADS = "for _ in range(8): __import__('threading').Thread(target=spin).start()"
STARVING = {
    "pandas": python(f"{UNTIL}{SPIN}import pandas\nspin()"),
    "threads": python(f"{UNTIL}{SPIN}{THREADS}"),
    "children": shell(f"while [ $SECONDS -lt {SECONDS} ]; do python -c pass; done"),
}
ENDLESS = python(f"import time\nend = 1e99\n{SPIN}{THREADS}")


@pytest.fixture
def hog(client, backend, image):
    """Spins on every core, in one container, which weighs on other tests no more than need be."""
    cores = backend.info.cpus
    spin = f"for n in $(seq {cores}); do while :; do :; done & done; sleep {2 * DEADLINE}"
    container = client.containers.run(
        image.reference,
        entrypoint=["sh", "-c", spin],
        cpu_shares=512 * cores,
        network_mode="none",
        auto_remove=True,
        detach=True,
    )
    yield
    container.remove(force=True)


async def watch(console, seen):
    async for push in console.pushes():
        if isinstance(push, Pulse):
            for task, vitals in push.vitals.items():
                seen[task].add((vitals.stuck, vitals.delay))


@pytest.mark.heavy
async def test_only_waiting_for_the_host_is_excused(tower, client, request):
    async def start(code, seconds, cpus=1.0, shares=128):
        """With few shares, a sandbox loses against the hog however many cores there are."""
        spec = {"budget": Budget(block_timeout=seconds), "sandbox": SandboxSpec(cpus=cpus)}
        task = await tower.start(code, approve="ask", **spec)
        requests.append(await tower.request(task))
        client.api.update_container((await tower.task(task)).container, cpu_shares=shares)
        return task

    async def diagnosed(task, verdict):
        async def found():
            why = await tower.call(cmd.Why(task=task))
            assert why.verdict != "ended", f"it was never {verdict}"
            return why.verdict == verdict and why

        return await eventually(found, verdict)

    async def status_is_saturated():
        """The status takes its figure from the sandboxes once a second, so it follows `why`."""
        host = (await tower.call(cmd.GetStatus())).host
        return host and host.saturated

    requests, seen = [], defaultdict(set)
    *starving, asleep, endless, limited = await asyncio.gather(
        *(start(code, TIMEOUT) for code in STARVING.values()),
        start(python("import time; time.sleep(999)"), SECONDS + 3),
        start(ENDLESS, 2),
        start(ENDLESS, SECONDS + 3, cpus=0.05, shares=1024),
    )
    request.getfixturevalue("hog")
    async with await Connection.open(tower.home) as console:
        await console.call(cmd.Attach())
        watching = asyncio.create_task(watch(console, seen))
        for asked in requests:
            await tower.decide(asked)
        why, *_ = await asyncio.gather(
            diagnosed(starving[0], "starved"),
            diagnosed(limited, "cpu"),
            diagnosed(asleep, "blocked"),
        )
        assert why.evidence[0].startswith("The host is saturated")
        await eventually(status_is_saturated, "the status to say that the host is saturated")
        for task in (*starving, asleep, endless, limited):
            await tower.reaches(task, "done")
        watching.cancel()

    for task in starving:
        assert [block.outcome for block in await tower.blocks(task)] == ["ok"]
        assert (None, "starved") in seen[task]
        assert not [stuck for stuck, _ in seen[task] if stuck]
    for task in (asleep, endless, limited):
        assert [block.outcome for block in await tower.blocks(task)] == ["timeout"]
    for task in (asleep, limited):
        assert "saturated" not in (await tower.blocks(task))[0].output
    assert {stuck for stuck, _ in seen[asleep]} == {None, "blocked"}
    assert {stuck for stuck, _ in seen[limited]} == {None, "cpu"}
