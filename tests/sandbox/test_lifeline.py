"""A sandbox goes with its owner, and its owner hears when it goes."""

import asyncio
import gc
import os
import sys

import pytest

from sandtower.core.errors import BackendUnavailable, SandboxLost
from tests.support.engines import Relay
from tests.support.sandboxes import Running, shell
from tests.support.waiting import eventually

OWNER = """
import asyncio, os, pathlib, sys
from sandtower.core.readings import Image
from sandtower.sandbox.plugins import open_backend
from tests.support.sandboxes import Running, Yard

async def main():
    folder = pathlib.Path(sys.argv[2])
    async with open_backend(os.environ, folder) as backend:
        yard = Yard(backend, Image.model_validate_json(sys.argv[1]), folder)
        yard.task = sys.argv[3]
        block = await Running.start(await yard.start(), "echo ready; sleep 1000", "sh")
        print("up", flush=True)
        await block.task

asyncio.run(main())
"""


async def test_a_killed_owner_takes_container_and_volume_along(yard, tmp_path, pytestconfig):
    arguments = [yard.image.model_dump_json(), tmp_path, yard.task]
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OWNER, *arguments, stdout=-1, cwd=pytestconfig.rootpath
    )
    try:
        assert await owner.stdout.readline() == b"up\n"
        assert len(yard.remains()) == 2
    finally:
        owner.kill()
        await owner.wait()
    await eventually(lambda: not yard.remains(), "the lifeline")


async def test_a_container_removed_from_outside_is_lost(yard, sandbox):
    block = await Running.start(sandbox, "echo ready; sleep 1000", "sh")
    await yard.engine.call(yard.engine.api.remove_container, sandbox.name, force=True, v=True)
    with pytest.raises(SandboxLost):
        await block.task
    assert "removed from outside" in await sandbox.lost
    for use in (
        shell(sandbox, "true"),
        sandbox.processes(),
        sandbox.drift(),
        sandbox.set_paused(True),
    ):
        with pytest.raises(SandboxLost):
            await use


async def test_a_cut_engine_is_told_from_a_lost_container(yard):
    with Relay() as relay:
        async with yard.reconnect(DOCKER_HOST=relay.host) as backend:
            sandbox = await yard.start(backend=backend)
            block = await Running.start(sandbox, "echo ready; sleep 1000", "sh")
            relay.cut()
            with pytest.raises(BackendUnavailable):
                await block.task
            assert "does not answer" in await sandbox.lost
            await sandbox.close()
            relay.restore()
            await backend.ping()


async def test_a_start_that_is_cancelled_at_any_step_leaves_nothing(yard, monkeypatch):
    honest = yard.engine.call
    # While it is created, attached to, started, and given its first exec.
    for step in (2, 3, 4, 6):
        calls = []

        async def call(*arguments, step=step, calls=calls, **options):
            calls.append(arguments)
            if len(calls) == step:
                asyncio.get_running_loop().call_later(0.001, starting.cancel)  # noqa: B023
            return await honest(*arguments, **options)

        monkeypatch.setattr(yard.engine, "call", call)
        starting = asyncio.create_task(yard.start())
        await asyncio.wait([starting])
        if not starting.cancelled():
            await starting.result().close()
        assert yard.remains() == []


async def test_closing_leaves_no_task_and_no_descriptor(yard):
    async def cycle(backend):
        sandbox = await yard.start(backend=backend)
        await shell(sandbox, "sleep 1000 &")
        service = await sandbox.open_service("import time; time.sleep(1000)")
        block = await Running.start(sandbox, "echo ready; sleep 1000", "sh")
        await asyncio.gather(sandbox.close(), sandbox.close())
        with pytest.raises(SandboxLost, match="closed"):
            await block.task
        assert await service.read() == b""
        assert not sandbox.lost.done()
        assert yard.remains() == []

    def descriptors():
        return len(os.listdir("/dev/fd"))  # noqa: PTH208

    yard.remains()
    gc.collect()
    gc.disable()  # so that nothing is closed by luck
    try:
        before = descriptors()
        async with yard.reconnect() as backend:
            await cycle(backend)
        await yard.close()  # which frees the owner's lock
        await eventually(lambda: len(asyncio.all_tasks()) == 1, "its tasks to end")
        await eventually(lambda: descriptors() <= before, "its descriptors to close")
    finally:
        gc.enable()
