"""The way to a pod breaks, or its node does."""

import asyncio
import contextlib
import hashlib
import random

import pytest

from sandtower.core.errors import SandboxLost
from sandtower.core.units import MIB
from sandtower.protocol import commands as cmd
from sandtower.sandbox.backends.kubernetes.link import PodLink
from tests.cluster.steps import COUNTING, is_empty
from tests.support.sandboxes import Running, shell, tar_of
from tests.support.waiting import eventually

pytestmark = pytest.mark.disruptive

TICKING = """
    import itertools, os, sys, time
    print("ready")
    for number in itertools.count():
        print(number)
        if os.path.exists("stop"):
            sys.exit(3)
        time.sleep(0.02)
"""


@contextlib.asynccontextmanager
async def in_thread(manager):
    await asyncio.to_thread(manager.__enter__)
    try:
        yield
    finally:
        await asyncio.to_thread(manager.__exit__, None, None, None)


async def test_a_block_runs_on_through_a_cut_and_restarts_and_loses_no_output(cluster, site):
    async with site.open() as sandbox:
        block = await Running.start(sandbox, TICKING)
        node = sandbox.receipt.node
        for fault in (
            cluster.cut_streams,
            cluster.restart_api_server,
            lambda: cluster.restart_kubelet(node),
        ):
            await asyncio.to_thread(fault)
            heard = len(block.pieces)
            await eventually(lambda heard=heard: len(block.pieces) > heard + 5, "more output")
        await sandbox.put_archive(tar_of({"stop": b""}))
        result = await block.task
    numbers = result.output.split()[1:]
    assert (result.exit_code, numbers) == (3, [str(n) for n in range(len(numbers))])


async def test_files_arrive_whole_through_cuts(cluster, site):
    noise = random.Random(1).randbytes(24 * MIB)
    (tar,) = tar_of({"noise": noise})

    def cut_as_it_goes():
        for start in range(0, len(tar), 6 * MIB):
            cluster.cut_streams()
            yield tar[start : start + 6 * MIB]

    def read_through_cuts(stream):
        data = b""
        while piece := stream.read(6 * MIB):
            cluster.cut_streams()
            data += piece
        return data

    async with site.open() as sandbox:
        await sandbox.put_archive(cut_as_it_goes())
        digest = (await shell(sandbox, "sha256sum noise")).output.split()[0]
        assert digest == hashlib.sha256(noise).hexdigest()
        assert noise in await sandbox.read_archive(read_through_cuts)


async def test_a_cut_that_lasts_is_never_taken_for_success(cluster, site, monkeypatch):
    keep = PodLink.keep
    monkeypatch.setattr(PodLink, "keep", lambda link: keep(link, patience=6))
    async with site.open() as sandbox:
        await sandbox.put_archive(tar_of({"noise": bytes(16 * MIB)}))
        opened = await sandbox.open_shell(None)
        block = await Running.start(sandbox, "echo ready; sleep 2", "sh")
        with contextlib.ExitStack() as outage:

            def read_into_an_outage(stream):
                stream.read(MIB)
                outage.enter_context(cluster.api_down())
                stream.read()

            with pytest.raises(SandboxLost, match="could not be reached"):
                await sandbox.read_archive(read_into_an_outage)
            with pytest.raises(SandboxLost):
                await block.task
            with pytest.raises(SandboxLost):
                await opened.exit_status()


async def test_a_task_goes_on_elsewhere_when_its_node_is_lost(cluster, space, tower):
    task = await tower.start(*COUNTING)
    await tower.printed(task, "begun")
    node = (await tower.task(task)).receipt.node
    async with in_thread(cluster.node_lost(node)):
        done = await tower.ended(task)
        assert await is_empty(space)
    assert (done.state, done.answer.split()[-1]) == ("done", "1")
    assert done.receipt.node != node


async def test_a_task_waits_out_a_long_outage_as_of_a_closed_laptop(cluster, space, tower):
    task = await tower.start(*COUNTING)
    await tower.printed(task, "begun")

    async def waits():
        return (await tower.task(task)).detail == "waiting for Kubernetes"

    async with in_thread(cluster.api_down()):
        await eventually(lambda: is_empty(space), "the cluster to clear the pod away")
        await eventually(waits)
        assert (await tower.call(cmd.Why(task=task))).verdict == "sandbox"
    done = await tower.ended(task)
    assert (done.state, done.answer.split()[-1]) == ("done", "1")
