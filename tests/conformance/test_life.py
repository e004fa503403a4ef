"""A container's life, from its start to whatever ends it, and what the reaper sees of it."""

import asyncio
from pathlib import Path

import pytest

from sandtower.core.errors import SandboxKilled, SandboxLost, UsageError
from sandtower.core.spec import Limits, SandboxSpec
from sandtower.reaper.reaper import Reaper
from sandtower.sandbox.owner import claimed
from tests.support.sandboxes import Running, shell, tar_of
from tests.support.waiting import eventually


async def test_it_describes_itself_and_its_image(site):
    backend = site.backend
    await backend.ping()
    if backend.info.cpus is not None:  # it is one machine
        assert backend.info.cpus >= 1
        assert backend.info.memory > SandboxSpec().workspace
    assert await backend.find_image(None) == site.image
    assert await backend.build_image((), False, print) == site.image
    assert await backend.find_image("example.com/absent:1") is None
    assert "PATH" in await backend.image_variables(site.image)
    findings = await backend.doctor()
    assert findings
    assert all(finding.fix for finding in findings if finding.status != "ok")


async def test_what_it_cannot_honour_is_refused_by_name(site):
    site.backend.validate(SandboxSpec())
    with pytest.raises(UsageError, match="absent"):
        async with site.open(runtime="absent"):
            pass


async def test_nothing_is_left_once_it_is_closed(site):
    async with site.open() as sandbox:
        block = await Running.start(sandbox, "echo ready; sleep 1000", "sh")
    assert await site.is_clean()
    with pytest.raises(SandboxLost):
        await block.task
    assert not sandbox.lost.done()


async def test_nothing_is_left_of_a_start_that_is_cancelled(site):
    async def hold():
        async with site.open():
            await asyncio.Event().wait()

    for seconds in (0, 0.002, 0.02, 0.2):  # to meet different steps; any must do
        holding = asyncio.create_task(hold())
        await asyncio.wait([holding], timeout=seconds)
        holding.cancel()
        await asyncio.wait([holding])
        assert holding.cancelled()
        assert await site.is_clean()


async def test_a_container_goes_when_its_lifeline_closes(site):
    async with claimed(site.owners) as owner:
        container = await site.backend.start(SandboxSpec(), site.image, site.task, owner, Limits())
        assert not await site.is_clean()
        container.lifeline.close()
        await eventually(site.is_clean, "the lifeline")
        assert type(await container.lost()) is SandboxLost


async def test_a_kill_from_outside_is_told_from_a_failed_block(site, sandbox):
    block = await Running.start(sandbox, "echo ready; sleep 1000", "sh")
    (remnant,) = await site.remnants()
    await remnant.kill()
    with pytest.raises(SandboxLost):
        await block.task
    assert await sandbox.lost
    assert isinstance(await sandbox.cause_of_loss(), SandboxKilled)
    with pytest.raises(SandboxLost):
        await shell(sandbox, "true")


async def test_a_live_owners_sandbox_is_listed_and_never_reaped(site, sandbox, tmp_path):
    (remnant,) = await site.remnants()
    assert (remnant.name, remnant.kind, remnant.alive) == (sandbox.name, "container", True)
    assert remnant.removal_command
    assert (await remnant.capacity())[0] == SandboxSpec().workspace
    assert (await remnant.usage())[1] > 0
    assert [found.id for found in await site.backend.leftovers(remnant.id)] == [remnant.id]
    assert not await site.backend.leftovers(remnant.id[:-1])
    (spared,) = await Reaper(site.backend, tmp_path).act([remnant.id], "remove")
    assert (spared.status, spared.removed) == ("owned", False)
    assert (await shell(sandbox, "true")).outcome == "ok"


async def test_an_orphans_files_are_rescued_before_it_is_reaped(site, tmp_path):
    async with claimed(site.owners) as owner:
        container = await site.backend.start(SandboxSpec(), site.image, site.task, owner, Limits())
        await container.put_archive(tar_of({"note": b"unsaved"}))
    (reaped,) = await Reaper(site.backend, tmp_path / "rescued").sweep(site.owners)
    container.lifeline.close()
    assert (reaped.status, reaped.removed) == ("orphan", True)
    assert await asyncio.to_thread(Path(reaped.rescued_to, "note").read_bytes) == b"unsaved"
    assert await site.is_clean()
