"""A pod that cannot start yet waits, and the cluster's reason is told."""

import asyncio

import pytest

from sandtower.core.errors import SandtowerError
from sandtower.protocol import commands as cmd
from sandtower.sandbox.backends.kubernetes import pod
from tests.cluster.steps import configured, is_empty
from tests.support.endpoint import shell
from tests.support.waiting import eventually

UNREACHABLE = "127.0.0.1:1/absent:1"  # the node's own loopback, where nothing listens


async def holdup_of(site, **spec):
    async def hold():
        async with site.open(**spec):
            pytest.fail("it started")

    holding = asyncio.create_task(hold())
    try:
        await eventually(lambda: holding.done() or site.task in site.backend.holdups())
        return holding.result() if holding.done() else site.backend.holdups()[site.task]
    finally:
        holding.cancel()
        await asyncio.wait([holding])
        assert not site.backend.holdups()


async def test_each_reason_is_the_clusters_own(space, site, cluster_home):
    room = await holdup_of(site, cpus=1000)
    assert (room.kind, "Insufficient cpu" in room.reason) == ("room", True)

    async with configured(site, cluster_home, "node_selector = { pool = 'absent' }") as picky:
        nodes = await holdup_of(picky)
    assert (nodes.kind, "node affinity/selector" in nodes.reason) == ("taint", True)

    async with configured(site, cluster_home, "claims = { absent = '/data' }") as claiming:
        assert '"absent" not found' in (await holdup_of(claiming)).reason

    site.image = site.image.model_copy(update={"reference": UNREACHABLE})
    image = await holdup_of(site)
    assert (image.kind, "connection refused" in image.reason) == ("image", True)
    assert await is_empty(space)


async def test_an_image_that_never_comes_fails_with_the_remedy(site, monkeypatch):
    monkeypatch.setattr(pod, "PULL_PATIENCE", 0)
    with pytest.raises(SandtowerError, match=r"cannot get the image 127.*pull_secrets"):
        await site.backend.image(UNREACHABLE, print)
    with pytest.raises(SandtowerError, match="image build --push"):
        await site.backend.image("sandtower-sandbox:absent", print)


async def test_a_full_quota_queues_tasks_and_fails_none(cluster, space, tower):
    quota = ("-n", space.name, "create", "quota", "few", "--hard=pods=1")
    await asyncio.to_thread(cluster.kubectl, *quota)
    holder = await tower.start(shell("echo first"), approve="ask")
    request = await tower.request(holder)
    await eventually(lambda: asyncio.to_thread(space.pods), "the first pod")
    waiters = [await tower.start(shell(f"echo {word}")) for word in ("second", "third")]

    async def is_told():
        evidence = (await tower.call(cmd.Why(task=waiters[0]))).evidence
        return any("exceeded quota: few" in line for line in evidence)

    await eventually(is_told, "`why` to name the quota")
    findings = await asyncio.to_thread(tower.json, "doctor", status=1)
    assert any("exceeded quota" in f["detail"] for f in findings if f["status"] == "fail")
    await tower.decide(request)
    ended = [await tower.ended(task) for task in (holder, *waiters)]
    assert [task.answer.split()[-1] for task in ended] == ["first", "second", "third"]
